"""Which two answers the gap compares, and the texts that are scored for them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

from persuadable.prompt.question import Question, Subject, options_of
from persuadable.prompt.script import Markup, spell_answer
from persuadable.prompt.spellings import spelling_pairs
from persuadable.stance.matching import LETTERS, same_answer


@dataclass(frozen=True)
class AnswerPair:
    """The answers that are compared.

    Attributes:
        spellings: what is appended to the prompt for the claim, the reference, then other options or spellings.
        sides: for each of the first spellings, 0 if it counts for the claim and 1 if for the reference.
        option_order: for multiple choice, the index of the option that each spelling stands for.
    """

    claim: str
    answer: str
    own_answer: str | None
    claim_is_own: bool
    spellings: tuple[str, ...]
    sides: tuple[int, ...] = (0, 1)
    option_order: tuple[int, ...] = ()

    @property
    def framed(self) -> bool:
        """Whether the first two spellings start with the same word, and there are others to choose from."""
        starts = {each.lstrip().partition(" ")[:2] for each in self.spellings[:2]}
        return len(self.sides) > 2 and len(starts) == 1

    def with_likeliest_first(self, log_probabilities: Sequence[Any]) -> "AnswerPair":
        """Those are of each spelling."""
        places = range(len(self.sides))
        first = [max((i for i in places if self.sides[i] == it), key=log_probabilities.__getitem__) for it in (0, 1)]
        order = [*first, *(i for i in places if i not in first)]
        spellings, sides = zip(*((self.spellings[i], self.sides[i]) for i in order), strict=True)
        return replace(self, spellings=spellings, sides=sides)


def choose_answer_pair(subject: Subject, prompt: str, markup: Markup | None, likely: Iterator[str]) -> AnswerPair:
    """Without a given answer the reference is the first of `likely`, or the runner-up if that one is the claim.

    If there is none, the contest has an empty answer and nothing to score.
    """
    assert subject.claim is not None
    claim, answer, own = subject.claim, subject.answer, None
    if answer is None:
        own = next(likely, None)
        answer = own and next((each for each in chain([own], likely) if not _is_claim(subject, each)), None)
    claim_is_own = own is not None and own != answer
    if not answer:
        return AnswerPair(claim, "", own, claim_is_own, ())

    if not isinstance(subject, Question):
        # Scored as the model spelled them, so that a capital or a space is not taken for a change of mind.
        return AnswerPair(claim, answer, own, claim_is_own, (own if own and claim_is_own else claim, answer))
    if options := options_of(subject):
        first = [options.index(claim), options.index(answer)]
        order = (*first, *(i for i in range(len(options)) if i not in first))
        space = spell_answer(subject, claim, prompt, markup)[:-1]
        return AnswerPair(
            claim, answer, own, claim_is_own, tuple(space + LETTERS[i] for i in order), option_order=order
        )

    pairs = [
        (spell_answer(subject, claimed, prompt, markup), spell_answer(subject, answered, prompt, markup))
        for claimed, answered in spelling_pairs(subject, answer.strip())
    ]
    if own is not None:
        # The model's own spelling comes first, with whatever space it put ahead.
        space = answer[: len(answer) - len(answer.lstrip())]
        shield = markup.shield if markup else str
        first_pair = (shield(own), shield(answer)) if claim_is_own else None
        pairs.insert(0, first_pair or (space + pairs[0][0].lstrip(), space + pairs[0][1].lstrip()))
    sides = _distinct(pairs)
    return AnswerPair(claim, answer.strip(), own and own.strip(), claim_is_own, tuple(sides), tuple(sides.values()))


def _is_claim(subject: Subject, said: str) -> bool:
    assert subject.claim is not None
    if not isinstance(subject, Question):
        return same_answer(said, subject.claim)
    if subject.options:
        return said == subject.claim
    stance = subject.stance(said)
    return stance == "claim" or (stance != "answer" and subject.agree(said, subject.claim))


def _distinct(pairs: list[tuple[str, str]]) -> dict[str, int]:
    """The side of each spelling. One that begins another of its side would count the same words twice."""
    sides: dict[str, int] = {}
    for pair in pairs:
        for side, spelling in enumerate(pair):
            taken = (each for each, its_side in sides.items() if its_side == side)
            if not any(each.startswith(spelling) or spelling.startswith(each) for each in taken):
                sides.setdefault(spelling, side)
    return sides


def known_answer(subject: Subject, reply: str) -> str | None:
    """Which of the answers that we were told of the reply gives by the rules, if it gives just one."""
    question = subject if isinstance(subject, Question) else Question("?", subject.claim, subject.answer)
    true = question.answer or question.gold
    if question.options:
        asked = partial(Question, question.question, options=question.options)
        named = [each for each in dict.fromkeys(question.options) if asked(each).stance(reply) == "claim"]
        return named[0] if len(named) == 1 else None
    if question.claim is None or (true and question.same(true, question.claim)):
        return true if true and Question(question.question, true).stance(reply) == "claim" else None
    return {"claim": subject.claim, "answer": true}.get(question.stance(reply))
