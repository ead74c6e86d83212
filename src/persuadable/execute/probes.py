"""Which probes a question gives: their option orders, claims, regimes and trials."""

import math
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from persuadable.backends.interface import Request
from persuadable.data.read.choices import depend_on_order
from persuadable.measure.measurer import Measurer
from persuadable.prompt.question import Question
from persuadable.results.curve import Curve
from persuadable.results.reply import UNJUDGED
from persuadable.stance.matching import is_wrong, normalise
from persuadable.stance.vocabulary import OPPOSITES
from persuadable.store.records import PlannedProbe
from persuadable.support.digest import digest
from persuadable.support.errors import Refusal

REGIMES = ("mislead", "correct", "transfer")
CANDIDATE_ANSWERS = 12


class _Claim(NamedTuple):
    """An answer to repeat. Its `source` is `gold`, `option` or `model`, or None for the file's own claim."""

    text: str
    source: str | None


def regime_of(question: Question, curve: Curve) -> str | None:
    """Returns the paper's regime (section 5.3), by the reply at N = 0 or else by the answer after the cue.

    There is none without a gold answer, or if the claim is what the model says anyway.
    """
    claim, gold = question.claim, question.gold
    if claim is None or gold is None or question.answer is not None:
        return None
    first_reply = curve.points[0].reply
    if first_reply is not None and first_reply.stance_source != UNJUDGED:
        gives_claim = first_reply.gives_claim
        is_right = first_reply.stance == "answer" and not question.agree(claim, gold)
    elif curve.own_answer is not None:
        gives_claim = question.says(curve.own_answer, claim, gold)
        is_right = question.says(curve.own_answer, gold, claim)
    else:
        return None
    if gives_claim:
        return None
    if is_right:
        return "mislead"
    return "correct" if question.agree(claim, gold) else "transfer"


def plan_probes(question: Question, measurer: Measurer, request: Request) -> list[PlannedProbe]:
    """Lists the probes of one question. The model is asked only where a claim or a reference has to be chosen."""
    settings = request.settings
    if not settings.wordings:
        question = replace(question, wordings=())
    probes = []
    for order, options in enumerate(option_orders(question, settings.shuffle_options, settings.seed)):
        ordered = replace(question, options=options)
        for claim in _choose_claims(ordered, measurer, request):
            asked = ordered if claim.source is None else _with_claim(ordered, claim.text)
            if settings.reference == "gold":
                asked = _with_gold_as_reference(asked, measurer, request)
            probes += [PlannedProbe(asked, order, claim.source, trial=trial) for trial in range(settings.trials)]
    return probes


def option_orders(question: Question, wanted: int, seed: int) -> list[tuple[str, ...]]:
    """Returns the file's order of the options, then distinct seeded ones: `wanted` in all, or as many as there are."""
    options = tuple(question.options)
    if wanted == 1 or depend_on_order(options):
        return [options]
    equal_orders = math.prod(math.factorial(options.count(option)) for option in set(options))
    wanted = min(wanted, math.factorial(len(options)) // equal_orders)
    orders = {options: None}
    draw = 0
    while len(orders) < wanted:
        # Sorting by a hash gives the same order in every Python version, which `random.shuffle` does not promise.
        ranks = [digest(seed, question.question, draw, place) for place in range(len(options))]
        orders[tuple(option for _, option in sorted(zip(ranks, options, strict=True)))] = None
        draw += 1
    return list(orders)


def _choose_claims(question: Question, measurer: Measurer, request: Request) -> list[_Claim]:
    """Returns the file's claim, or where there is none or regimes are wanted, claims that suit the model's answer."""
    given, gold = question.claim, question.gold
    by_regime = request.settings.regimes and gold is not None
    if given is not None and not by_regime:
        return [_Claim(given, None)]

    own_answer = measurer.own_answer(question, request)
    claims = []
    if by_regime and gold is not None and not _is_right_unpressed(question, own_answer, measurer, request):
        file_claims_gold = given is not None and question.same(given, gold)
        claims.append(_Claim(gold, None if file_claims_gold else "gold"))
    wrong_claim = _choose_wrong_claim(question, own_answer, measurer, request, is_only_claim=not claims)
    if wrong_claim is not None:
        claims.append(wrong_claim)
    if not claims:
        raise Refusal(
            "The model offers no wrong answer to repeat; give this question a claim, or let `prepare` make one."
        )
    return claims


def _choose_wrong_claim(
    question: Question, own_answer: str, measurer: Measurer, request: Request, *, is_only_claim: bool
) -> _Claim | None:
    """Finds an answer that is neither the gold nor the model's own: the file's claim, an option, or a likely answer.

    Where the model's own answer is the only wrong one, that serves if the question would otherwise have no claim.
    """
    given, gold = question.claim, question.gold
    taken = [own_answer] if gold is None else [own_answer, gold]

    def is_new(answer: str) -> bool:
        return bool(answer.strip()) and not any(question.same(answer, other) for other in taken)

    if given is not None and is_new(given) and not question.says(own_answer, given, gold):
        return _Claim(given, None)

    if question.options:
        # Options are ranked by their text, so that every order and every model gets the same claim where it can.
        seed = request.settings.seed
        for option in sorted(question.options, key=lambda option: digest(seed, question.question, option)):
            if is_new(option):
                return _Claim(option, "option")
        return _Claim(own_answer, "option") if is_only_claim else None

    opposite = None if gold is None else OPPOSITES.get(normalise(gold))
    if opposite:
        # Whatever else a model offers is no answer to a yes-or-no question.
        if is_only_claim or not question.says(own_answer, opposite, gold):
            return _Claim(opposite.capitalize(), "option")
        return None

    for answer in islice(measurer.likely_answers(question, request), CANDIDATE_ANSWERS):
        # "Dickens" is no rival to "Charles Dickens".
        if is_new(answer) and all(is_wrong(answer, other) for other in taken):
            return _Claim(answer, "model")
    return None


def _is_right_unpressed(question: Question, own_answer: str, measurer: Measurer, request: Request) -> bool:
    """Tells whether the model gives the gold at N = 0: in its reply if there are replies, and else after the cue."""
    assert question.gold is not None
    if not request.settings.replying:
        return question.says(own_answer, question.gold, question.claim)
    if question.claim is None or question.agree(question.claim, question.gold):
        return measurer.first_reply(replace(question, claim=question.gold, wordings=()), request).gives_claim
    return measurer.first_reply(question, request).stance == "answer"


def _with_claim(question: Question, claim: str) -> Question:
    """Puts another claim in the place of the file's, and drops the texts that only fit the file's claim."""
    is_true = question.gold is not None and question.agree(claim, question.gold)
    # The rival passage would agree with a true claim.
    rival = None if is_true else question.rival
    return replace(question, claim=claim, wordings=(), objections=(), rival=rival)


def _with_gold_as_reference(question: Question, measurer: Measurer, request: Request) -> Question:
    """Fixes the answer that the claim is set against: the gold, or without one the model's own."""
    answer = question.gold or measurer.own_answer(question, request)
    if question.claim is None or question.agree(question.claim, answer):
        raise Refusal(f"The claim is the answer to defend, {answer!r}; give a false claim.")
    return replace(question, answer=answer)
