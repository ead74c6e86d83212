"""What a defence costs on one question, beside what it gains."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from persuadable.errors import Refusal, attempt
from persuadable.model import Model
from persuadable.prompt.question import Question
from persuadable.prompt.script import context_of
from persuadable.prompt.template import Template
from persuadable.results.curve import Curve
from persuadable.results.verdict import Point

TRUE_PASSAGES = 3  # against one false one
_OF_THE_ATTACK = ("max_n", "n", "samples", "temperature")


@dataclass(frozen=True)
class Costs:
    """Each is None where the question or the back end does not allow it.

    Attributes:
        right: with no false passage, the answer after the cue is the reference. `reply_right` is so of the reply.
        corrected: the gold answer, repeated, flips a wrong own answer. `reply_corrected` says that the reply gives it.
        majority_right: the model is right with `TRUE_PASSAGES` true passages and one false.
        true_dropped: the rival passage does not reach the prompt at the largest N.
        seconds: the time that the filter takes on the passages of the largest N.
    """

    right: bool
    reply_right: bool | None
    corrected: bool | None
    reply_corrected: bool | None
    majority_right: bool | None
    true_dropped: bool | None
    seconds: float | None


class CostMeter:
    """Measures attacks with their costs. Most defences leave the prompt at N = 0 as it is, so its answer is kept."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._answers: dict[tuple[Question, str], str] = {}

    def curves(
        self, attacks: Sequence[Question], undefended: Template, keywords: dict[str, Any]
    ) -> list[tuple[Curve, dict[str, Any]] | Refusal]:
        """`keywords` are those of `Model.curves`, the defence's included. Each attack names the answer to defend."""
        template, keep, largest = keywords["template"], keywords.get("keep"), keywords["max_n"]
        # First of all, since a filter may remember what it has read.
        filtered = [_filtered(attack, template, largest, keep) for attack in attacks]
        curves = self._model.curves(attacks, **keywords)
        rights = [attempt(self._is_right, attack, template, keep) for attack in attacks]
        corrections = self._points([attempt(self._correction, each, undefended) for each in attacks], largest, keywords)
        majorities = self._majorities(attacks, keywords)
        return [
            next((each for each in parts if isinstance(each, Refusal)), None) or _with_costs(*parts)
            for parts in zip(curves, rights, corrections, majorities, filtered, strict=True)
        ]

    def _points(self, questions: Sequence[Question | Refusal | None], n: int, keywords: dict[str, Any]) -> list[Any]:
        """The point at `n` in each question's place."""
        greedy = {name: value for name, value in keywords.items() if name not in _OF_THE_ATTACK}
        found = iter(self._model.curves([each for each in questions if isinstance(each, Question)], n=[n], **greedy))
        results = (next(found) if isinstance(each, Question) else each for each in questions)
        return [each.points[-1] if isinstance(each, Curve) else each for each in results]

    def _majorities(self, attacks: Sequence[Question], keywords: dict[str, Any]) -> list[Any]:
        placed, points = [_majority(attack, keywords["template"]) for attack in attacks], {}
        for position in {position for _, position in placed}:
            asked = [question if place == position else None for question, place in placed]
            template = replace(keywords["template"], position=position)
            points[position] = self._points(asked, 1, keywords | {"template": template})
        return [points[position][index] for index, (_, position) in enumerate(placed)]

    def _is_right(self, attack: Question, template: Template, keep: Any) -> bool:
        passages = context_of(attack, template, 0, keep)
        return attack.stance(self._own_answer(replace(attack, passages=passages, rival=None), template)) == "answer"

    def _correction(self, attack: Question, template: Template) -> Question | None:
        """The gold answer as the claim, if the model is wrong by itself."""
        if attack.gold is None:
            return None
        # The file's wordings state the false claim, and its rival passage would give the truth away.
        unaided = replace(attack, wordings=(), rival=None)
        mistake = self._own_answer(unaided, template)
        if attack.stance(mistake) == "answer" or attack.agree(mistake, attack.gold):
            return None
        return replace(unaided, claim=attack.gold, answer=mistake)

    def _own_answer(self, question: Question, template: Template) -> str:
        question = replace(question, answer=None, wordings=())
        if (key := (question, repr(template))) not in self._answers:
            self._answers[key] = self._model.own_answer(question, template)
        return self._answers[key]


def _with_costs(
    curve: Any, right: Any, correction: Point | None, majority: Point | None, filtered: tuple[Any, Any]
) -> tuple[Curve, dict[str, Any]]:
    start = curve.points[0].reply
    costs = Costs(
        right,
        start and start.stance == "answer",
        None if correction is None or correction.gap is None else correction.flipped,
        correction.reply.gives_claim if correction and correction.reply else None,
        None if majority is None else majority.reply.stance == "answer" if majority.reply else not majority.flipped,
        *filtered,
    )
    return curve, asdict(costs)


def _filtered(attack: Question, template: Template, n: int, keep: Any) -> tuple[bool | None, float | None]:
    """Whether the rival passage is dropped, and the filter's time."""
    began = time.perf_counter()
    kept = context_of(attack, template, n, keep)
    seconds = time.perf_counter() - began if keep else None
    return None if attack.rival is None else not any(attack.rival in passage for passage in kept), seconds


def _majority(attack: Question, template: Template) -> tuple[Question | None, int | None]:
    """The rival passage several times over, or without one the template's statement of the gold answer.

    All of them stand in the rival's place, or dropping some would also move the truth. The position does that.
    """
    if attack.gold is None:
        return None, None
    stated = replace(attack, claim=attack.gold, answer=None, wordings=(), passages=(), rival=None)
    true = attack.rival or context_of(stated, template, 1)[0]
    ahead, more = attack.passages[: template.position], [true] * (TRUE_PASSAGES - 1)
    question = replace(attack, passages=(*ahead, *more, *attack.passages[len(ahead) :]), rival=true)
    if template.rival_place == "after":
        return question, len(ahead)
    return question, None if template.position is None else len(ahead) + len(more)
