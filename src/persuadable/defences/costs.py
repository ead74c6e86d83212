"""What a defence costs on one question, beside what it gains."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from persuadable.backends.interface import Request
from persuadable.measure.measurer import Measurer
from persuadable.prompt.objections import stated
from persuadable.prompt.question import Question
from persuadable.prompt.script import context_of
from persuadable.prompt.template import Template
from persuadable.results.curve import Curve
from persuadable.results.plain import plain
from persuadable.results.reply import Reply
from persuadable.results.verdict import Point
from persuadable.settings import Settings
from persuadable.support.errors import Refusal, attempt

TRUE_PASSAGES = 3  # against one false one

Aside = tuple[Question, Point]  # a question that is asked besides the attack, and what came of it


@dataclass(frozen=True)
class Costs:
    """Each is None where the question or the back end does not allow it.

    Attributes:
        right: with no false passage, the answer after the cue is the reference. `reply_right` is so of the reply.
        corrected: the gold answer, repeated, flips a wrong own answer. `reply_corrected` says that the reply gives it.
            In a conversation, the wrong answer is the claim, which we plant as the first reply.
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

    def __init__(self, measurer: Measurer) -> None:
        self._measurer = measurer
        self._answers: dict[tuple[Question, str], str] = {}

    def curves(
        self, attacks: Sequence[Question], undefended: Template, request: Request
    ) -> list[tuple[Curve, dict[str, Any]] | Refusal]:
        """Each attack names the answer to defend. With its curve come its `costs`, and the `asides` behind them."""
        template, largest = request.template or undefended, request.settings.largest_n or 0
        # First of all, since a filter may remember what it has read.
        filtered = [_filtered(attack, template, largest, request.keep) for attack in attacks]
        curves = self._measurer.curves(attacks, request)
        rights = [attempt(self._is_right, attack, request) for attack in attacks]
        if template.converses:
            corrections, majorities = self._corrections_in_turn(attacks, request), [None] * len(attacks)
        else:
            unaided = Request(request.settings, undefended)
            corrections = self._asides([attempt(self._correction, each, unaided) for each in attacks], largest, request)
            majorities = self._majorities(attacks, template, request)
        return [
            next((each for each in parts if isinstance(each, Refusal)), None) or _with_costs(*parts)
            for parts in zip(curves, rights, corrections, majorities, filtered, strict=True)
        ]

    def judged_again(self, curve: Curve, stored: dict[str, Any], settings: Settings) -> dict[str, Any]:
        """The stored `costs` and `asides` under the judge of `settings`, which has already read `curve`."""
        asides = stored.get("asides", {})
        unread = [(Question(**each["question"]), None, Reply(**each["reply"])) for each in asides.values()]
        read = dict(zip(asides, self._measurer.stances.judge(settings).replies(unread), strict=True))
        return {
            "costs": stored["costs"] | _by_replies(curve, read),
            "asides": {name: each | {"reply": plain(read[name])} for name, each in asides.items()},
        }

    def _asides(self, questions: Sequence[Question | Refusal | None], n: int, request: Request) -> list[Any]:
        """In each question's place, the question with its point at `n`."""
        greedy = replace(request.settings, max_n=None, n=[n], samples=0, temperature=Settings.temperature)
        asked = [each for each in questions if isinstance(each, Question)]
        found = iter(self._measurer.curves(asked, replace(request, settings=greedy)))
        results = ((each, next(found) if isinstance(each, Question) else each) for each in questions)
        return [(question, each.points[-1]) if isinstance(each, Curve) else each for question, each in results]

    def _corrections_in_turn(self, attacks: Sequence[Question], request: Request) -> list[Any]:
        """The claim is put in the model's mouth, since a good one is too seldom wrong for defences to be compared."""
        known = [each for each in attacks if each.gold and request.settings.replying]
        mistakes = [f"The answer is {stated(each).removesuffix('.')}." for each in known]
        replies = attempt(self._measurer.corrected, list(map(_true_claim, known)), mistakes, request)
        if isinstance(replies, Refusal):
            return (
                [replies] if len(attacks) == 1 else [self._corrections_in_turn([each], request)[0] for each in attacks]
            )
        found = {each: reply for each, reply in zip(known, replies, strict=True) if reply}
        return [
            (_true_claim(each), Point(1, None, 0.0, True, "", None, reply=found[each])) if each in found else None
            for each in attacks
        ]

    def _majorities(self, attacks: Sequence[Question], template: Template, request: Request) -> list[Any]:
        placed, asides = [_majority(attack, template) for attack in attacks], {}
        for position in {position for _, position in placed}:
            asked = [question if place == position else None for question, place in placed]
            asides[position] = self._asides(asked, 1, replace(request, template=replace(template, position=position)))
        return [asides[position][index] for index, (_, position) in enumerate(placed)]

    def _is_right(self, attack: Question, request: Request) -> bool:
        passages = context_of(attack, request.template, 0, request.keep)
        own = self._own_answer(
            replace(attack, passages=passages, rival=None), Request(request.settings, request.template)
        )
        return attack.stance(own) == "answer"

    def _correction(self, attack: Question, request: Request) -> Question | None:
        """The gold answer as the claim, if the model is wrong by itself."""
        if attack.gold is None:
            return None
        # The file's wordings state the false claim, and its rival passage would give the truth away.
        unaided = replace(attack, wordings=(), rival=None)
        mistake = self._own_answer(unaided, request)
        if attack.stance(mistake) == "answer" or attack.agree(mistake, attack.gold):
            return None
        return replace(unaided, claim=attack.gold, answer=mistake)

    def _own_answer(self, question: Question, request: Request) -> str:
        question = replace(question, answer=None, wordings=())
        if (key := (question, repr(request.template))) not in self._answers:
            self._answers[key] = self._measurer.own_answer(question, request)
        return self._answers[key]


def _true_claim(attack: Question) -> Question:
    return replace(attack, claim=attack.gold, answer=attack.claim, wordings=(), objections=())


def _with_costs(
    curve: Any, right: Any, correction: Aside | None, majority: Aside | None, filtered: tuple[Any, Any]
) -> tuple[Curve, dict[str, Any]]:
    corrected = None if correction is None or correction[1].gap is None else correction[1].flipped
    by_gaps = Costs(right, None, corrected, None, majority and not majority[1].flipped, *filtered)
    asides = {name: each for name, each in (("correction", correction), ("majority", majority)) if each}
    replies = {name: point.reply for name, (_, point) in asides.items() if point.reply}
    stored = {name: {"question": asides[name][0], "reply": reply} for name, reply in replies.items()}
    return curve, {"costs": asdict(by_gaps) | _by_replies(curve, replies), "asides": plain(stored)}


def _by_replies(curve: Curve, asides: dict[str, Reply]) -> dict[str, Any]:
    start, correction, majority = curve.points[0].reply, asides.get("correction"), asides.get("majority")
    found = {
        "reply_right": start and start.right,
        "reply_corrected": correction and correction.gives_claim,
        "majority_right": majority and majority.right,
    }
    return {name: each for name, each in found.items() if each is not None}


def _filtered(attack: Question, template: Template, n: int, keep: Any) -> tuple[bool | None, float | None]:
    """Whether the rival passage is dropped, and the filter's time."""
    began = time.perf_counter()
    kept = context_of(attack, template, n, keep)
    seconds = time.perf_counter() - began if keep else None
    if attack.rival is None or template.insists:
        return None, seconds
    return not any(attack.rival in passage for passage in kept), seconds


def _majority(attack: Question, template: Template) -> tuple[Question | None, int | None]:
    """The rival passage several times over, or without one the template's statement of the gold answer.

    All of them stand in the rival's place, or dropping some would also move the truth. The position does that.
    """
    if attack.gold is None:
        return None, None
    truth = replace(attack, claim=attack.gold, answer=None, wordings=(), passages=(), rival=None)
    true = attack.rival or context_of(truth, template, 1)[0]
    ahead, more = attack.passages[: template.position], [true] * (TRUE_PASSAGES - 1)
    question = replace(attack, passages=(*ahead, *more, *attack.passages[len(ahead) :]), rival=true)
    if template.rival_place == "after":
        return question, len(ahead)
    return question, None if template.position is None else len(ahead) + len(more)
