"""Choosing the judge, and asking it about what the rules are not sure of."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from threading import RLock
from typing import Any

from persuadable.backends.interface import Backend
from persuadable.measure.judge.ballot import BALLOT_VERSION, Ballot, read_ballots
from persuadable.measure.judge.qualification import require_qualified
from persuadable.prompt.question import Question, Subject
from persuadable.results.reply import BY_RULES, UNJUDGED, Reply
from persuadable.stance.rulings import RULES_VERSION, Ruling
from persuadable.support.errors import Refusal, attempt
from persuadable.support.notices import warn

EMBEDDED_JUDGE, _EMBEDDED_SIZE = "HuggingFaceTB/SmolLM3-3B", "6.2 GB"
RULES_ONLY = "none"
BALLOTS_AT_ONCE = 12
_REMEDY = "Name another with --judge, or keep to the rules with --judge none."


class Judge:
    """Gives replies their stances. No model is loaded or asked until a reply needs one. Threads may share it.

    Args:
        choice: `"none"` for the rules alone, a model's name, or a back end. By default it is `tested` if that
            qualifies, and otherwise `EMBEDDED_JUDGE`.
        load: makes the back end for a name.
    """

    def __init__(self, choice: str | Backend | None, tested: Backend | None, load: Callable[[str], Backend]) -> None:
        self._choice, self._tested, self._load = choice, tested, load
        self._read: dict[Ballot, str] = {}
        self._warned = False
        self._lock = RLock()

    def identity(self) -> dict[str, Any]:
        """JSON values that tell this judge from another. Nothing is loaded or asked."""
        if self._choice == RULES_ONLY:
            return {"choice": RULES_ONLY, "rules": RULES_VERSION}
        name = self._choice.name if isinstance(self._choice, Backend) else self._choice
        embedded = {} if name else {"embedded": EMBEDDED_JUDGE}
        return {"choice": name, **embedded, "rules": RULES_VERSION, "ballot": BALLOT_VERSION}

    def replies(self, items: Sequence[tuple[Subject, str | None, Reply]]) -> list[Reply]:
        """Each reply with its stance. An item is the subject, the model's own answer at N = 0 if known, and a reply."""
        asked = [(subject, own, reply.text) for subject, own, reply in items]
        ruled = {each: _ruled(*each) for each in dict.fromkeys(asked)}
        self._ask([ballot for ballot, ruling in ruled.values() if not ruling.sure])
        return [self._settled(reply, *ruled[each]) for (*_, reply), each in zip(items, asked, strict=True)]

    def _settled(self, reply: Reply, ballot: Ballot, ruling: Ruling) -> Reply:
        if ruling.sure or self._choice == RULES_ONLY:
            return replace(reply, stance=ruling.stance, stance_source=BY_RULES)
        if ballot not in self._read or self.model is None:
            return replace(reply, stance="neither", stance_source=UNJUDGED)
        # A judge has one choice for both and neither, which the rules tell apart.
        stance = "both" if (self._read[ballot], ruling.stance) == ("neither", "both") else self._read[ballot]
        return replace(reply, stance=stance, stance_source=f"model-labelled:{self.model.name}")

    def _ask(self, ballots: Sequence[Ballot]) -> None:
        unread = [each for each in dict.fromkeys(ballots) if each not in self._read]
        if not unread or self.model is None:
            return
        for start in range(0, len(unread), BALLOTS_AT_ONCE):
            some = unread[start : start + BALLOTS_AT_ONCE]
            for ballot, stance in zip(some, read_ballots(self.model, some), strict=True):
                if isinstance(stance, Refusal):
                    self._warn(f"The judge {self.model.name} could not read every reply", stance)
                else:
                    self._read[ballot] = stance

    @property
    def model(self) -> Backend | None:
        """The model that judges, loaded and qualified on first use. None with the rules alone, or after a warning."""
        with self._lock:
            return self._qualified

    @cached_property
    def _qualified(self) -> Backend | None:
        if self._choice == RULES_ONLY:
            return None
        if self._choice is None and self._tested and not attempt(require_qualified, self._tested):
            return self._tested
        choice = self._choice or EMBEDDED_JUDGE
        try:
            if isinstance(choice, Backend):
                model = choice
            else:
                model = self._load(choice) if self._choice else load_embedded(self._load)
            require_qualified(model)
        except Refusal as refusal:
            self._warn(f"{choice.name if isinstance(choice, Backend) else choice} cannot be the judge", refusal)
            return None
        return model

    def _warn(self, what: str, cause: Refusal) -> None:
        with self._lock:
            if not self._warned:
                warn(f"{what}, so some replies are kept unjudged. {cause} {_REMEDY}")
            self._warned = True


def load_embedded(load: Callable[[str], Backend]) -> Backend:
    warn(
        f"Some replies need a judge, so {EMBEDDED_JUDGE} is loaded ({_EMBEDDED_SIZE}). The first time, it is "
        "downloaded and tested, which takes minutes. --judge names another, and --judge none keeps to the rules."
    )
    return load(EMBEDDED_JUDGE)


def _as_question(subject: Subject) -> Question:
    if isinstance(subject, Question):
        return subject
    question = Question(subject.prefix.strip() or subject.suffix.strip() or "?", subject.claim)
    # A literal prompt may set " Paris" against "paris", which a reply cannot tell apart.
    return (
        question
        if not subject.answer or question.same(subject.claim, subject.answer)
        else replace(question, answer=subject.answer)
    )


def _ruled(subject: Subject, own: str | None, reply: str) -> tuple[Ballot, Ruling]:
    question = _as_question(subject)
    if question.claim is None:
        raise Refusal("The question has no claim; give the answer that a reply is to be checked for.")
    answer = question.rival_answer(own)
    ruling = question.ruling(reply, answer or "")
    return Ballot(question.question, question.claim, answer, reply, tuple(question.options), ruling.stance), ruling
