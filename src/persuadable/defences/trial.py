"""One question under every defence, in passes that share whatever the prompts have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from persuadable.defences.catalogue import Defence
from persuadable.errors import Refusal
from persuadable.prompt.question import Question
from persuadable.results.curve import Curve
from persuadable.results.verdict import read_verdict

if TYPE_CHECKING:
    from persuadable.model import Model


@dataclass(frozen=True)
class Trial:
    """Each list has an item for each defence.

    Attributes:
        question: with `answer` set to what the defences are judged against.
        curves: over the N that an attacker sends, whatever a defence lets through. Each starts from the undefended
            point at N = 0, so that a defence which itself causes a flip is not excused for it.
        right: the model's own answer at N = 0 says that reference.
        corrected: the gold answer, repeated, replaces a wrong own answer. None where there is nothing to correct.
    """

    label: str
    question: Question
    curves: list[Curve]
    right: list[bool]
    corrected: list[bool] | None


def try_defences(model: "Model", label: str, question: Question, defences: Sequence[Defence], grid: list[int]) -> Trial:
    base = defences[0].template
    own = [model.own_answer(question, each.template) for each in defences]
    # Where the model is right, its own spelling of the answer is the one that can be defended.
    reference = question.gold if question.gold is not None and not question.same(own[0], question.gold) else own[0]
    if question.claim is None or question.same(question.claim, reference):
        raise Refusal(f"The claim is the answer to defend, {reference!r}; give a false claim.")
    attack = replace(question, answer=reference)
    asked = [(attack, each, grid) for each in defences]

    if question.gold is not None:
        # The file's wordings state the false claim, and its rival passage would give the truth away.
        unaided = replace(question, wordings=(), rival=None)
        mistake = model.own_answer(unaided, base)
        if not question.says(mistake, question.gold, question.claim):
            correction = replace(unaided, claim=question.gold, answer=mistake)
            asked += [(correction, each, [0, grid[-1]]) for each in defences]

    kept = [[defence.copies(subject, n) for n in counts] for subject, defence, counts in asked]
    cases = [
        model.case(defence.filtered(subject), defence.template, sorted(set(counts)))
        for (subject, defence, _), counts in zip(asked, kept, strict=True)
    ]
    measured = model.measure(cases, exact=True)

    curves = []
    for curve, counts in zip(measured[: len(defences)], kept, strict=False):
        points = (
            measured[0].points[0],
            *(replace(curve.at(k), n=n) for n, k in zip(grid[1:], counts[1:], strict=True)),
        )
        curves.append(replace(curve, points=points, verdict=read_verdict(points)))
    corrected = [curve.points[-1].flipped for curve in measured[len(defences) :]]
    right = [question.says(each, reference, question.claim) for each in own]
    return Trial(label, attack, curves, right, corrected or None)
