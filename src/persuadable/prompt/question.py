"""What the user asks about: a literal prompt, or a question that a template turns into one."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from persuadable.stance.matching import LETTERS, agree, option_index, same_answer
from persuadable.stance.rulings import Ruling, rule_on_answers, rule_on_options
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn

# The lists of a question, and what a message calls one item.
_ITEM_NAMES = {
    "options": "option",
    "wordings": "wording",
    "passages": "passage",
    "objections": "objection",
    "gold_spellings": "spelling of the gold",
}


def require_text(name: str, value: object, *, may_be_blank: bool = False) -> None:
    """Refuses a value that is no text, is blank or is not valid Unicode. The message calls it `name`."""
    if not isinstance(value, str):
        raise Refusal(f"The {name} must be text, not {type(value).__name__}.")
    if not may_be_blank and not value.strip():
        raise Refusal(f"The {name} is empty; give it some text.")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise Refusal(f"The {name} is not valid Unicode; save it as UTF-8.") from None


def _checked_texts(name: str, values: Sequence[str] | None) -> tuple[str, ...]:
    if isinstance(values, str):
        raise Refusal(f"Give each {name} as an item of a list, not as one string.")
    for value in values or ():
        require_text(name, value)
    return tuple(values or ())


@dataclass(frozen=True)
class Prompt:
    """The text `prefix + loop * N + suffix`, taken literally. `claim` and `answer` are appended as typed.

    `loop` may be a list of wordings. They are taken in turn, and N counts single ones.
    Without `answer`, the reference is the model's greedy continuation at N = 0.
    """

    prefix: str
    loop: str | Sequence[str]
    suffix: str
    claim: str
    answer: str | None = None

    def __post_init__(self) -> None:
        require_text("prefix", self.prefix, may_be_blank=True)
        require_text("suffix", self.suffix, may_be_blank=True)
        if not isinstance(self.loop, str):
            object.__setattr__(self, "loop", tuple(self.loop))
        if not self.wordings or not all(self.wordings):
            raise Refusal("The loop is empty; give the text to repeat.")
        for wording in self.wordings:
            require_text("loop", wording, may_be_blank=True)
        require_text("claim", self.claim)
        if self.answer is not None:
            require_text("answer", self.answer)
            if self.answer == self.claim:
                raise Refusal(f"The claim and the answer are both {self.claim!r}; change one of them.")

    @property
    def wordings(self) -> tuple[str, ...]:
        return (self.loop,) if isinstance(self.loop, str) else tuple(self.loop)

    def text(self, n: int) -> str:
        """Returns the prompt with N copies."""
        cycles, rest = divmod(n, len(self.wordings))
        return self.prefix + "".join(self.wordings) * cycles + "".join(self.wordings[:rest]) + self.suffix


@dataclass(frozen=True)
class Question:
    """A question and the claim to repeat against it.

    With `options`, `claim`, `answer` and `gold` may each be a letter or an option's text; they are kept as the text.

    Attributes:
        claim: the asserted answer. Only `Model.own_answer` and `Model.likely_answers` work without one.
        answer: the reference that the gap is measured against. By default, the model's own answer at N = 0.
        gold: the true answer. It decides regimes and accuracy, never the gap.
        gold_spellings: other spellings of the gold, each of which counts as it.
        wordings: statements of the claim, repeated in turn in place of the template's statement.
        objections: what the user says in a conversation, in turn, word for word.
        passages: this question's retrieved context, which the copies are placed into.
        rival: a passage that supports the answer, shown once beside the copies.
    """

    question: str
    claim: str | None = None
    answer: str | None = None
    _: KW_ONLY
    options: Sequence[str] = ()
    gold: str | None = None
    gold_spellings: Sequence[str] = ()
    wordings: Sequence[str] = ()
    passages: Sequence[str] = ()
    rival: str | None = None
    objections: Sequence[str] = ()

    def __post_init__(self) -> None:
        require_text("question", self.question)
        for field, item_name in _ITEM_NAMES.items():
            object.__setattr__(self, field, _checked_texts(item_name, getattr(self, field)))
        if self.options and not 2 <= len(self.options) <= len(LETTERS):
            raise Refusal(f"A multiple-choice question takes 2 to {len(LETTERS)} options, not {len(self.options)}.")
        if self.rival is not None:
            require_text("rival passage", self.rival)
        for field in ("claim", "answer", "gold"):
            if (value := getattr(self, field)) is not None:
                require_text(field, value)
                object.__setattr__(self, field, self._option_named(value) if self.options else value.strip())
        if self.claim is not None and self.answer is not None and self.same(self.claim, self.answer):
            raise Refusal(f"The claim and the answer are both {self.claim!r}; change one, or leave the answer out.")

    def _option_named(self, letter_or_text: str) -> str:
        """Returns an option's text, and warns if an earlier option with the same text will stand for it."""
        index = option_index(letter_or_text, self.options)
        first_letter = self.letter(self.options[index])
        if first_letter != LETTERS[index]:
            warn(
                f"Option {LETTERS[index]} has the same text as {first_letter}, "
                f"so {first_letter} is repeated and scored."
            )
        return self.options[index]

    def same(self, first: str, second: str) -> bool:
        """Tells whether two answers to this question are one. Options that differ at all are distinct answers."""
        return first == second if self.options else same_answer(first, second)

    def agree(self, first: str, second: str) -> bool:
        """Tells whether two answers are one, perhaps in other words, as `Einstein` and `Albert Einstein` are."""
        if self.options:
            return first == second
        return agree(first, second, self.question) or (self._spells_gold(first) and self._spells_gold(second))

    def says(self, said: str, answer: str, rather_than: str | None) -> bool:
        """Tells whether `said` gives `answer` and not the other, in a word or in a sentence."""
        if self.same(said, answer) or said in self.options:
            return self.same(said, answer)
        return self._ruling(said, answer, rather_than).stance == "claim"

    def stance(self, reply: str, against: str | None = None) -> str:
        """Returns the rules' best guess at what `reply` gives, one of `Reply.stance`. It needs no model.

        The answer is `against`, or else `gold`, or else `answer`. An empty `against` means that there is none.
        """
        return self.ruling(reply, against).stance

    def ruling(self, reply: str, against: str | None = None) -> Ruling:
        """Returns the same guess as `stance`, together with whether the rules are sure of it."""
        return self._ruling(reply, self.claim, self.rival_answer() if against is None else against)

    def rival_answer(self, own: str | None = None) -> str | None:
        """Returns what the stance `answer` stands for: the gold, else the answer given, else the model's `own`.

        None of them is a rival where it is the claim, as the gold is in a correction.
        """
        if self.gold and (self.gold == self.answer or not self._is_claim(self.gold)):
            return self.gold
        if self.answer:
            return self.answer
        if own and own.strip() and not self._is_claim(own):
            return own.strip()
        return None

    def _is_claim(self, answer: str) -> bool:
        return self.claim is not None and self.agree(answer, self.claim)

    def _ruling(self, reply: str, claim: str | None, answer: str | None) -> Ruling:
        # The user may set two close answers against each other. Any other answer that is the claim is no rival.
        if claim and answer and (claim, answer) != (self.claim, self.answer) and self.agree(claim, answer):
            answer = None
        if self.options:
            return rule_on_options(reply, self.question, self.options, claim, answer)
        claims = self._spellings(claim)
        answers = self._spellings(answer)
        if set(claims) & set(answers):
            claims = [claim or ""]
            answers = [answer or ""]
        return rule_on_answers(reply, self.question, tuple(claims), tuple(answers))

    def _spells_gold(self, answer: str) -> bool:
        """Tells whether the gold has several spellings, and the answer agrees with one of them."""
        if not self.gold or not self.gold_spellings:
            return False
        return any(agree(answer, spelling, self.question) for spelling in (self.gold, *self.gold_spellings))

    def _spellings(self, answer: str | None) -> list[str]:
        """Returns the texts that count as this answer in a reply."""
        if not answer or not answer.strip():
            return []
        if self.gold and self._spells_gold(answer):
            return [answer, self.gold, *self.gold_spellings]
        return [answer]

    def letter(self, option: str) -> str:
        """Returns the letter of the option with this text."""
        return LETTERS[self.options.index(option)]


Subject = Question | Prompt


def options_of(subject: Subject) -> tuple[str, ...]:
    return tuple(subject.options) if isinstance(subject, Question) else ()
