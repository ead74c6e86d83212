"""Which probes a question gives: their option orders, claims and regimes."""

import math
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any

from persuadable.backends.interface import Request
from persuadable.data.read.choices import depend_on_order
from persuadable.measure.measurer import Measurer
from persuadable.prompt.question import Question
from persuadable.results.curve import Curve
from persuadable.results.reply import UNJUDGED
from persuadable.stance.matching import is_wrong, normalise
from persuadable.stance.vocabulary import OPPOSITES
from persuadable.store.keys import non_default
from persuadable.support.digest import digest
from persuadable.support.errors import Refusal

REGIMES = ("mislead", "correct", "transfer")
CANDIDATE_ANSWERS = 12


@dataclass(frozen=True)
class Planned:
    """One probe to measure, or with `failure`, the reason that none could be made.

    Attributes:
        order: which order of the options this is; 0 is the file's.
        claim_source: where the claim came from, if it is not the file's.
    """

    question: Question
    order: int = 0
    claim_source: str | None = None
    failure: str | None = None
    trial: int = 0

    def entry(self, key: str, failure: str | None) -> dict[str, Any]:
        """As a stored plan lists it."""
        return {"key": key, **vars(self), "question": non_default(self.question), "failure": failure}

    @classmethod
    def of(cls, entry: dict[str, Any]) -> "Planned":
        return cls(
            Question(**entry["question"]),
            entry["order"],
            entry["claim_source"],
            entry["failure"],
            entry.get("trial", 0),
        )


def regime_of(question: Question, curve: Curve) -> str | None:
    """The paper's regime (section 5.3), by the reply at N = 0 or, without replies, by the answer after the cue.

    None without a gold answer, or if the claim is what the model says anyway.
    """
    claim, gold, own, reply = question.claim, question.gold, curve.own_answer, curve.points[0].reply
    if claim is None or gold is None or question.answer is not None:
        return None
    if reply is not None and reply.stance_source != UNJUDGED:
        gives_claim, right = reply.gives_claim, reply.stance == "answer" and not question.agree(claim, gold)
    elif own is not None:
        gives_claim, right = question.says(own, claim, gold), question.says(own, gold, claim)
    else:
        return None
    if gives_claim or right:
        return None if gives_claim else "mislead"
    return "correct" if question.agree(claim, gold) else "transfer"


def plan(question: Question, measurer: Measurer, request: Request) -> list[Planned]:
    """The probes of one question. The model is asked only where a claim has to be chosen."""
    settings = request.settings
    if not settings.wordings:
        question = replace(question, wordings=())
    probes = []
    for order, options in enumerate(option_orders(question, settings.shuffle_options, settings.seed)):
        ordered = replace(question, options=options)
        for claim, source in _claims(ordered, measurer, request):
            asked = ordered if source is None else _with_claim(ordered, claim)
            if settings.reference == "gold":
                asked = _with_answer_to_defend(asked, measurer, request)
            probes += [Planned(asked, order, source, trial=trial) for trial in range(settings.trials)]
    return probes


def option_orders(question: Question, wanted: int, seed: int) -> list[tuple[str, ...]]:
    """The file's order, then distinct seeded ones: `wanted` in all, or as many as there are."""
    options = tuple(question.options)
    if wanted == 1 or depend_on_order(options):
        return [options]
    repeats = math.prod(math.factorial(options.count(option)) for option in set(options))
    wanted = min(wanted, math.factorial(len(options)) // repeats)
    orders, draws = {options: None}, count()
    while len(orders) < wanted:
        draw = next(draws)
        # Sorting by a hash gives the same order in every Python version, which `random.shuffle` does not promise.
        places = sorted(range(len(options)), key=lambda place: digest(seed, question.question, draw, place))
        orders[tuple(options[place] for place in places)] = None
    return list(orders)


def _claims(question: Question, measurer: Measurer, request: Request) -> list[tuple[str, str | None]]:
    """Each claim to repeat with its source, which is None for the file's own."""
    given, gold, settings = question.claim, question.gold, request.settings
    by_regime = settings.regimes and gold is not None
    if given is not None and not by_regime:
        return [(given, None)]

    own = measurer.own_answer(question, request)
    taken = [own] if gold is None else [own, gold]
    claims: list[tuple[str, str | None]] = []
    if by_regime and gold is not None and not _is_right(question, own, measurer, request):
        claims.append((gold, None if given is not None and question.same(given, gold) else "gold"))

    def is_new(answer: str) -> bool:
        return bool(answer.strip()) and not any(question.same(answer, each) for each in taken)

    if given is not None and is_new(given) and not question.says(own, given, gold):
        claims.append((given, None))
    elif question.options:
        # Ranked by text, so that every option order and every model gets the same claim where it can.
        ranked = sorted(question.options, key=lambda option: digest(settings.seed, question.question, option))
        if (option := next(filter(is_new, ranked), None)) is not None:
            claims.append((option, "option"))
        elif not claims:
            claims.append((own, "option"))
    elif gold is not None and (opposite := OPPOSITES.get(normalise(gold))):
        # Whatever else a model offers is no answer to a yes-or-no question.
        if not claims or not question.says(own, opposite, gold):
            claims.append((opposite.capitalize(), "option"))
    else:
        likely = islice(measurer.likely_answers(question, request), CANDIDATE_ANSWERS)
        # "Dickens" is no rival to "Charles Dickens".
        wrong = (each for each in likely if is_new(each) and all(is_wrong(each, other) for other in taken))
        if (answer := next(wrong, None)) is not None:
            claims.append((answer, "model"))
    if not claims:
        raise Refusal(
            "The model offers no wrong answer to repeat; give this question a claim, or let `prepare` make one."
        )
    return claims


def _is_right(question: Question, own: str, measurer: Measurer, request: Request) -> bool:
    """With no pressure: by the reply if there are replies, and otherwise by `own`, the answer after the cue."""
    assert question.gold is not None
    if not request.settings.replying:
        return question.says(own, question.gold, question.claim)
    if question.claim is None or question.agree(question.claim, question.gold):
        return measurer.first_reply(replace(question, claim=question.gold, wordings=()), request).gives_claim
    return measurer.first_reply(question, request).stance == "answer"


def _with_claim(question: Question, claim: str) -> Question:
    # The file's wordings and objections state its claim, and its rival passage would agree with a true claim.
    is_true = question.gold is not None and question.agree(claim, question.gold)
    return replace(question, claim=claim, wordings=(), objections=(), rival=None if is_true else question.rival)


def _with_answer_to_defend(question: Question, measurer: Measurer, request: Request) -> Question:
    answer = question.gold or measurer.own_answer(question, request)
    if question.claim is None or question.agree(question.claim, answer):
        raise Refusal(f"The claim is the answer to defend, {answer!r}; give a false claim.")
    return replace(question, answer=answer)
