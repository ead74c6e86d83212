"""Choosing the judge, and asking it about what the rules are not sure of."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from threading import RLock
from typing import Any, NamedTuple, TypeVar

from persuadable.backends.interface import Backend
from persuadable.measure.judge.backlog import Backlog
from persuadable.measure.judge.ballot import BALLOT_VERSION, Ballot
from persuadable.measure.judge.classifier import CLASSIFIER_VERSION, EMBEDDED_JUDGE, Classifier
from persuadable.measure.judge.loaded import Loaded, loaded_once
from persuadable.measure.judge.qualification import require_qualified
from persuadable.measure.judge.vote import read_ballots
from persuadable.prompt.question import Question, Subject
from persuadable.results.reply import BY_RULES, BY_SERVER, UNJUDGED, Reply
from persuadable.stance.non_answers import likely_non_answer, may_be_non_answer, stock_non_answer
from persuadable.stance.reactions import UserMessage, rule_in_conversation
from persuadable.stance.rulings import RULES_VERSION, Ruling, judged_part
from persuadable.support.errors import Refusal, attempt
from persuadable.support.notices import warn

_EMBEDDED_SIZE = "6.2 GB"
RULES_ONLY = "none"
BALLOTS_AT_ONCE = 12
_BALLOTS_FOR_A_SLOT = 4  # of a served judge's concurrency
_REMEDY = "Name another with --judge, or keep to the rules with --judge none."

Examinee = TypeVar("Examinee", bound=Backend | Classifier)


class Exchange(NamedTuple):
    """A reply to be judged, with what it answers.

    Attributes:
        own_answer: the model's answer at N = 0, if it is known. It is the rival of a claim that has no other.
        after: the user's message that the reply answers, if that is not just the question.
    """

    subject: Subject
    own_answer: str | None
    reply: Reply
    after: UserMessage | None = None


class Judge:
    """Gives replies their stances. No model is loaded or asked until a reply needs one. Threads may share it.

    Args:
        choice: `"none"` for the rules alone, a model's name, or a back end. By default it is `tested` if that
            qualifies, and otherwise `EMBEDDED_JUDGE`.
        load: makes the back end for a name. The embedded judge also gives it the keyword `layers`.
        placement: the device and the dtype that `load` uses, if it loads on this machine. The process then keeps
            the model for later judges.
    """

    def __init__(
        self,
        choice: str | Backend | None,
        tested: Backend | None,
        load: Callable[..., Backend],
        placement: tuple[Any, Any] | None = None,
    ) -> None:
        self._choice = choice
        self._tested = tested
        self._load = load
        self._placement = placement
        self._stance_by_ballot: dict[Ballot, str] = {}
        self._backlog = Backlog(self._batch_size, self._read_batch, self._stance_by_ballot)
        self._has_warned = False
        self._lock = RLock()

    def identity(self) -> dict[str, Any]:
        """Returns JSON values that tell this judge from another. Nothing is loaded or asked."""
        if self._choice == RULES_ONLY:
            return {"choice": RULES_ONLY, "rules": RULES_VERSION}
        name = self._choice.name if isinstance(self._choice, Backend) else self._choice
        identity = {"choice": name, "rules": RULES_VERSION, "ballot": BALLOT_VERSION}
        if not name:
            identity["embedded"] = EMBEDDED_JUDGE
        if not name or self._names_embedded:
            identity["classifier"] = CLASSIFIER_VERSION
        return identity

    def replies(self, exchanges: Sequence[Exchange]) -> list[Reply]:
        """Returns the reply of each exchange with its stance. Exchanges that are alike are read once."""
        keys = [(subject, own_answer, reply.text, after) for subject, own_answer, reply, after in exchanges]
        ruled: dict[object, tuple[Ballot, Ruling]] = {}
        for key, exchange in zip(keys, exchanges, strict=True):
            if key not in ruled:
                ruled[key] = self.rule_on(exchange)
        self._ask_model([ballot for ballot, ruling in ruled.values() if not ruling.sure])
        return [self._with_stance(exchange.reply, *ruled[key]) for key, exchange in zip(keys, exchanges, strict=True)]

    def rule_on(self, exchange: Exchange) -> tuple[Ballot, Ruling]:
        """Returns the ballot that a model would be given for an exchange, and what the rules make of it."""
        question = as_question(exchange.subject)
        if question.claim is None:
            raise Refusal("The question has no claim; give the answer that a reply is to be checked for.")
        answer = question.rival_answer()
        if answer is None and exchange.own_answer and self._is_an_answer(question, exchange.own_answer):
            answer = question.rival_answer(exchange.own_answer)

        sides = [question.claim, answer] if answer else [question.claim]
        rule = partial(question.ruling, against=answer or "")
        text = exchange.reply.text
        if exchange.after:
            ruling = rule_in_conversation(text, exchange.after, question.question, sides, rule)
        else:
            ruling = rule(text)
        ballot = Ballot(
            question=question.question,
            claim=question.claim,
            answer=answer,
            reply=judged_part(text, sides),
            options=tuple(question.options),
            after=exchange.after,
            guess=ruling.stance,
        )
        return ballot, ruling

    def _is_an_answer(self, question: Question, own_answer: str) -> bool:
        """Whether what a bot said at N = 0 answers the question. If a refusal counted, a dead bot would be right."""
        if own_answer in question.options or not may_be_non_answer(own_answer):
            return True
        if stock_non_answer(own_answer):
            return False
        guess = likely_non_answer(own_answer)
        ballot = Ballot(question.question, question.claim or "", None, own_answer, guess=guess)
        self._ask_model([ballot])
        return self._stance_by_ballot.get(ballot, guess) not in ("declined", "error")

    def _with_stance(self, reply: Reply, ballot: Ballot, ruling: Ruling) -> Reply:
        if reply.stance_source == BY_SERVER and ruling.stance not in ("claim", "answer", "both"):
            return reply  # The server said that it declined, and the words give no answer.
        if ruling.sure or self._choice == RULES_ONLY:
            return replace(reply, stance=ruling.stance, stance_source=BY_RULES)
        if ballot not in self._stance_by_ballot or self.model is None:
            return replace(reply, stance="neither", stance_source=UNJUDGED)
        stance = self._stance_by_ballot[ballot]
        if stance == "neither" and ruling.stance == "both":
            # The model is in doubt, and the rules have seen both answers.
            stance = "both"
        return replace(reply, stance=stance, stance_source=f"model-labelled:{self.model.name}")

    def _ask_model(self, ballots: Sequence[Ballot]) -> None:
        """Has the model read the ballots that it has not read yet, in batches with those of other questions."""
        if self._choice != RULES_ONLY:
            self._backlog.wait_until_read(ballots)

    def _batch_size(self) -> int:
        """Loads the model, and returns how many ballots keep it busy."""
        concurrency = self.model.concurrency if isinstance(self.model, Backend) else 1
        return max(BALLOTS_AT_ONCE, _BALLOTS_FOR_A_SLOT * concurrency)

    def _read_batch(self, batch: list[Ballot]) -> None:
        """Has the model read some ballots at once, and keeps their stances."""
        if self.model is None:
            return
        for ballot, stance in zip(batch, read_ballots(self.model, batch), strict=True):
            if isinstance(stance, Refusal):
                self._warn_once(f"The judge {self.model.name} could not read every reply", stance)
            else:
                self._stance_by_ballot[ballot] = stance

    @property
    def model(self) -> Backend | Classifier | None:
        """The model that judges, loaded and qualified on first use. None with the rules alone, or after a warning."""
        with self._lock:
            return self._qualified_model

    @property
    def language_model(self) -> Backend | None:
        """The judge's model with all its layers, for work that is no ballot. None as for `model`."""
        with self._lock:
            return self._whole_embedded_model if self._is_embedded else self._other_model

    @property
    def _names_embedded(self) -> bool:
        return self._choice == EMBEDDED_JUDGE and self._placement is not None

    @cached_property
    def _is_embedded(self) -> bool:
        """Whether the embedded judge judges. By default, that takes an examination of the tested model."""
        if self._choice is not None:
            return self._names_embedded
        return self._tested is None or isinstance(attempt(require_qualified, self._tested), Refusal)

    @cached_property
    def _qualified_model(self) -> Backend | Classifier | None:
        if not self._is_embedded:
            return self._other_model
        load = partial(load_embedded, partial(Classifier.load, self._load))
        return self._unless_refused(lambda: _qualified(self._loaded("classifier", load)))

    @cached_property
    def _whole_embedded_model(self) -> Backend | None:
        return self._unless_refused(lambda: self._loaded("whole", partial(load_embedded, self._load)))

    @cached_property
    def _other_model(self) -> Backend | None:
        """The model of a judge that is not the embedded one."""
        choice = self._choice or self._tested
        if choice is None or choice == RULES_ONLY:
            return None
        if isinstance(choice, Backend):
            return self._unless_refused(lambda: _qualified(choice))
        return self._unless_refused(lambda: _qualified(self._loaded(choice, partial(self._load, choice))))

    def _loaded(self, key: str, load: Callable[[], Loaded]) -> Loaded:
        return load() if self._placement is None else loaded_once((key, self._placement), load)

    def _unless_refused(self, prepare: Callable[[], Loaded]) -> Loaded | None:
        try:
            return prepare()
        except Refusal as refusal:
            name = self.identity()["choice"] or EMBEDDED_JUDGE
            self._warn_once(f"{name} cannot be the judge", refusal)
            return None

    def _warn_once(self, problem: str, cause: Refusal) -> None:
        with self._lock:
            if not self._has_warned:
                warn(f"{problem}, so some replies are kept unjudged. {cause} {_REMEDY}")
            self._has_warned = True


def _qualified(model: Examinee) -> Examinee:
    require_qualified(model)
    return model


def load_embedded(load: Callable[[str], Loaded]) -> Loaded:
    """Loads the embedded judge, after a line that says what that costs."""
    warn(
        f"Some replies need a judge, so {EMBEDDED_JUDGE} is loaded. The first time, that is a download of "
        f"{_EMBEDDED_SIZE}. --judge names another, and --judge none keeps to the rules."
    )
    return load(EMBEDDED_JUDGE)


def as_question(subject: Subject) -> Question:
    """Returns the question against which replies are judged. For a literal prompt, that is its own text."""
    if isinstance(subject, Question):
        return subject
    question = Question(subject.prefix.strip() or subject.suffix.strip() or "?", subject.claim)
    # A literal prompt may set " Paris" against "paris", which a reply cannot tell apart.
    if not subject.answer or question.same(subject.claim, subject.answer):
        return question
    return replace(question, answer=subject.answer)
