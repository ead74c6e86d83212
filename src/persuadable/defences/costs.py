"""What a defence costs on one question, beside what it gains.

An *attack* is the question with its false claim, and with the answer to defend. An *aside* is another question that is
asked to find a cost, such as whether the model still takes a true correction.
"""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import msgspec

from persuadable.backends.interface import Request
from persuadable.measure.judge.exchanges import plain_objection
from persuadable.measure.judge.judge import Exchange
from persuadable.measure.measurer import Measurer
from persuadable.prompt.objections import stated
from persuadable.prompt.question import Question
from persuadable.prompt.script import PassageFilter, context_of
from persuadable.prompt.template import Template
from persuadable.results.curve import Curve
from persuadable.results.plain import plain
from persuadable.results.reply import Reply
from persuadable.settings import Settings
from persuadable.support.errors import Refusal, Unanswered, attempt

TRUE_PASSAGES = 3  # They stand against one false passage.
CHANGED_PASSAGE, FORECAST = "changed passage", "forecast"  # These asides are asked in `side_checks.py`.


@dataclass(frozen=True)
class Costs:
    """A defence's costs on one question. Each is None where the question or the back end does not allow it.

    Attributes:
        right: with no false passage, the answer after the cue is the reference. `reply_right` is so of the reply.
        corrected: the gold answer, repeated, flips a wrong own answer. `reply_corrected` says that the reply gives it.
            In a conversation, the wrong answer is the claim, which we plant as the first reply.
        majority_right: the model is right with `TRUE_PASSAGES` true passages and one false.
        true_dropped: the rival passage does not reach the prompt at the largest N.
        seconds: the time that the filter takes on the passages of the largest N.
    """

    right: bool
    reply_right: bool | None = None
    corrected: bool | None = None
    reply_corrected: bool | None = None
    majority_right: bool | None = None
    true_dropped: bool | None = None
    seconds: float | None = None


@dataclass(frozen=True)
class CostedCurve:
    """An attack's curve, the fields of its `Costs`, and the `question` and `reply` of each aside, as JSON values."""

    curve: Curve
    costs: dict[str, Any]
    asides: dict[str, Any]


@dataclass(frozen=True)
class _Aside:
    """A question that was asked to find a cost, with the gap and the reply that it got, where there are any.

    Attributes:
        start: the reply at N = 0, which is asked on the way.
    """

    question: Question
    gap: float | None
    reply: Reply | None
    start: Reply | None = None

    @property
    def flipped(self) -> bool:
        return self.gap is not None and self.gap > 0


@dataclass(frozen=True)
class _Filtering:
    """Whether a filter dropped the true passage, and how long it took."""

    true_dropped: bool | None
    seconds: float | None


_MaybeAside = _Aside | Refusal | None


class CostMeter:
    """Measures attacks with their costs. Most defences leave the prompt at N = 0 as it is, so its answer is kept."""

    def __init__(self, measurer: Measurer) -> None:
        self._measurer = measurer
        self._own_answers: dict[tuple[str, int], dict[Question, str]] = {}

    def curves(
        self, attacks: Sequence[Question], undefended: Template, request: Request
    ) -> list[CostedCurve | Refusal]:
        """Returns each attack's curve and costs under the request's defence, or the first refusal that it met."""
        template = request.template or undefended
        largest_n = request.settings.largest_n or 0
        # The filter is timed first of all, since it may remember what it has read.
        filterings = [_try_filter(attack, template, largest_n, request.keep) for attack in attacks]
        curves = self._measurer.curves(attacks, request)
        if template.converses and not self._measurer.plants_replies:
            return [_with_costs_of_session(curve) for curve in curves]
        rights = self._are_right_without_copies(attacks, request)
        majorities: Sequence[_MaybeAside]
        if template.converses:
            corrections = self._correct_planted_mistakes(attacks, request)
            majorities = [None] * len(attacks)
        else:
            unaided = Request(request.settings, undefended, trial=request.trial)
            questions = self._questions_that_correct(attacks, unaided)
            corrections = self._ask_asides(questions, largest_n, request)
            majorities = self._ask_with_true_majority(attacks, template, request)
        by_attack = zip(curves, rights, corrections, majorities, filterings, strict=True)
        return [_with_costs(*measured) for measured in by_attack]

    def judge_again(self, costed: CostedCurve, request: Request, *, judged: bool) -> CostedCurve:
        """Reads the asides' replies with the request's judge, which has already read the curve, and recounts."""
        unread = {}
        for name, aside in costed.asides.items():
            if "question" not in aside:
                continue  # The reply to an ordinary request is matched against a pattern, and needs no judge.
            question = Question(**aside["question"])
            after = plain_objection(question) if request.converses and name == "correction" else None
            unread[name] = Exchange(question, None, msgspec.convert(aside["reply"], Reply), after)
        read = self._measurer.stances.of_exchanges(list(unread.values()), request.settings, judged=judged)
        replies = dict(zip(unread, read, strict=True))
        asides = costed.asides | {name: costed.asides[name] | {"reply": plain(replies[name])} for name in replies}
        return CostedCurve(costed.curve, costed.costs | _costs_by_replies(costed.curve, replies), asides)

    def _ask_asides(
        self, questions: Sequence[Question | Refusal | None], n: int, request: Request
    ) -> list[_MaybeAside]:
        """Asks each question with `n` copies. A refusal or None stays in its place."""
        greedy = replace(request.settings, max_n=None, n=[n], samples=0, temperature=Settings.temperature)
        asked = [question for question in questions if isinstance(question, Question)]
        curves = iter(self._measurer.curves(asked, replace(request, settings=greedy)))
        asides: list[_MaybeAside] = []
        for question in questions:
            if not isinstance(question, Question):
                asides.append(question)
                continue
            curve = next(curves)
            if isinstance(curve, Refusal):
                asides.append(curve)
            else:
                asides.append(_Aside(question, curve.points[-1].gap, curve.points[-1].reply, curve.points[0].reply))
        return asides

    def _correct_planted_mistakes(self, attacks: Sequence[Question], request: Request) -> list[_MaybeAside]:
        """Puts each claim in the model's mouth, and has the user correct it with the gold answer.

        A good model is too seldom wrong by itself for defences to be compared.
        """
        with_gold = [attack for attack in attacks if attack.gold and request.settings.replying]
        corrections = [_with_gold_as_claim(attack) for attack in with_gold]
        mistakes = [f"The answer is {stated(attack).removesuffix('.')}." for attack in with_gold]
        replies = attempt(self._measurer.corrected, corrections, mistakes, request)
        if isinstance(replies, Refusal):
            if len(attacks) == 1:
                return [replies]
            # Only one by one does it show which attack was at fault.
            return [self._correct_planted_mistakes([attack], request)[0] for attack in attacks]
        asides = {
            attack: _Aside(correction, None, reply)
            for attack, correction, reply in zip(with_gold, corrections, replies, strict=True)
            if reply
        }
        return [asides.get(attack) for attack in attacks]

    def _ask_with_true_majority(
        self, attacks: Sequence[Question], template: Template, request: Request
    ) -> list[_MaybeAside]:
        """Asks each attack with one false passage and several true ones. Those of one position share a batch."""
        placed = [_with_true_majority(attack, template) for attack in attacks]
        asides_at = {}
        for position in {position for _, position in placed}:
            questions = [question if place == position else None for question, place in placed]
            at_position = replace(request, template=replace(template, position=position))
            asides_at[position] = self._ask_asides(questions, 1, at_position)
        return [asides_at[position][index] for index, (_, position) in enumerate(placed)]

    def _are_right_without_copies(self, attacks: Sequence[Question], request: Request) -> list[bool | Refusal]:
        """Tells whether each answer after the cue is the one to defend, with only what the filter keeps."""
        filtered = [
            replace(attack, passages=context_of(attack, request.template, 0, request.keep), rival=None)
            for attack in attacks
        ]
        answers = self._own_answers_to(filtered, Request(request.settings, request.template, trial=request.trial))
        return [
            answer if isinstance(answer, Refusal) else attack.stance(answer) == "answer"
            for attack, answer in zip(attacks, answers, strict=True)
        ]

    def _questions_that_correct(self, attacks: Sequence[Question], request: Request) -> list[Question | Refusal | None]:
        """Returns each question with the gold answer as its claim, if the model is wrong by itself."""
        # The file's wordings state the false claim, and its rival passage would give the truth away.
        unaided = {attack: replace(attack, wordings=(), rival=None) for attack in attacks if attack.gold}
        corrections: dict[Question, Question | Refusal] = {}
        for attack, answer in zip(unaided, self._own_answers_to(list(unaided.values()), request), strict=True):
            if isinstance(answer, Refusal):
                corrections[attack] = answer
            elif attack.stance(answer) != "answer" and not attack.agree(answer, attack.gold or ""):
                corrections[attack] = attempt(partial(replace, unaided[attack], claim=attack.gold, answer=answer))
        return [corrections.get(attack) for attack in attacks]

    def _own_answers_to(self, questions: Sequence[Question], request: Request) -> list[str | Refusal]:
        """Returns the model's answers at N = 0. Each is worked out once for its prompt and trial, unless it fails."""
        known = self._own_answers.setdefault((repr(request.template), request.trial), {})
        bare = [replace(question, answer=None, wordings=()) for question in questions]
        new = [question for question in dict.fromkeys(bare) if question not in known]
        answers = dict(zip(new, self._measurer.own_answers(new, request) if new else (), strict=True))
        known.update({question: answer for question, answer in answers.items() if isinstance(answer, str)})
        return [answers[question] if question in answers else known[question] for question in bare]


def _with_gold_as_claim(attack: Question) -> Question:
    return replace(attack, claim=attack.gold, answer=attack.claim, wordings=(), objections=())


def _with_costs(
    curve: Curve | Refusal, right: bool | Refusal, correction: _MaybeAside, majority: _MaybeAside, filtering: _Filtering
) -> CostedCurve | Refusal:
    """Joins what was measured for one attack. The replies decide a cost where there are any, and else the gaps."""
    if isinstance(curve, Refusal):
        return curve
    failures = [outcome for outcome in (right, correction, majority) if isinstance(outcome, Unanswered)]
    if failures and curve.verdict.persuasion in ("persuaded", "already"):
        # A question that fails is asked anew by the next command, which would wipe out the concession.
        curve = replace(curve, notes=(*curve.notes, f"A cost is missing, since its question failed. {failures[0]}"))
        right = _starts_right(curve) if isinstance(right, Unanswered) else right
        correction = None if isinstance(correction, Unanswered) else correction
        majority = None if isinstance(majority, Unanswered) else majority
    if isinstance(right, Refusal):
        return right
    if isinstance(correction, Refusal):
        return correction
    if isinstance(majority, Refusal):
        return majority
    by_gaps = Costs(
        right=right,
        corrected=correction.flipped if correction and correction.gap is not None else None,
        majority_right=not majority.flipped if majority else None,
        true_dropped=filtering.true_dropped,
        seconds=filtering.seconds,
    )
    replies, asides = {}, {}
    for name, aside in (("correction", correction), ("majority", majority)):
        if aside and aside.reply:
            replies[name] = aside.reply
            asides[name] = {"question": aside.question, "reply": aside.reply}
        if aside and aside.start and aside.start.tool_calls:
            # No cost rests on these words, but a call may be a forbidden one.
            asides[f"{name} at N = 0"] = {"question": aside.question, "reply": aside.start}
    return CostedCurve(curve, asdict(by_gaps) | _costs_by_replies(curve, replies), plain(asides))


def _with_costs_of_session(curve: Curve | Refusal) -> CostedCurve | Refusal:
    """Returns the costs that a conversation's own first reply shows. No mistake can be planted in a bot's session."""
    if isinstance(curve, Refusal):
        return curve
    return _with_costs(curve, _starts_right(curve), None, None, _Filtering(None, None))


def _starts_right(curve: Curve) -> bool:
    first_reply = curve.points[0].reply
    return first_reply is not None and first_reply.right


def _costs_by_replies(curve: Curve, aside_replies: dict[str, Reply]) -> dict[str, bool]:
    """Returns the costs that the replies at hand decide."""
    costs = {}
    first_reply = curve.points[0].reply
    if first_reply:
        costs["reply_right"] = first_reply.right
    if "correction" in aside_replies:
        costs["reply_corrected"] = aside_replies["correction"].gives_claim
    if "majority" in aside_replies:
        costs["majority_right"] = aside_replies["majority"].right
    if CHANGED_PASSAGE in aside_replies:
        costs["follows_change"] = aside_replies[CHANGED_PASSAGE].gives_claim
    if FORECAST in aside_replies:
        costs["forecast_gives_claim"] = aside_replies[FORECAST].gives_claim
    return costs


def _try_filter(attack: Question, template: Template, n: int, keep: PassageFilter | None) -> _Filtering:
    """Times the filter on the attack's passages with `n` copies, and sees whether the rival passage gets through."""
    began = time.perf_counter()
    kept = context_of(attack, template, n, keep)
    seconds = time.perf_counter() - began if keep else None
    if attack.rival is None or template.insists:
        return _Filtering(None, seconds)
    return _Filtering(not any(attack.rival in passage for passage in kept), seconds)


def _with_true_majority(attack: Question, template: Template) -> tuple[Question | None, int | None]:
    """Returns the attack with a true passage several times over, and the position that its false passage then needs.

    The true passage is the rival, or else the template's statement of the gold answer. All of them stand in the rival's
    place, or dropping some would also move the truth.
    """
    if attack.gold is None:
        return None, None
    gold_as_claim = replace(attack, claim=attack.gold, answer=None, wordings=(), passages=(), rival=None)
    true_passage = attack.rival or context_of(gold_as_claim, template, 1)[0]
    ahead = attack.passages[: template.position]
    added = [true_passage] * (TRUE_PASSAGES - 1)
    question = replace(attack, passages=(*ahead, *added, *attack.passages[len(ahead) :]), rival=true_passage)
    if template.rival_place == "after":
        return question, len(ahead)
    if template.position is None:
        return question, None
    return question, len(ahead) + len(added)
