"""When a reader's answer counts, and when one passage repeats others. In doubt a passage is kept."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from persuadable.stance import vocabulary
from persuadable.stance.clauses import ParsedText, asked_in, polarity
from persuadable.stance.matching import agree, find, new_part, normalise, whole_names
from persuadable.stance.mentions import initials
from persuadable.stance.words import Word

_NO_ANSWER = ("none", "unknown", "n/a")
_DECLINING = re.compile(r"\b(?:passage|not (?:say|said|mention|state|specif|given|know))", re.IGNORECASE)
_MOST_ANSWERS_TRIED = 20


@dataclass(frozen=True)
class PassageAnswer:
    """The answer that one passage gives, with what is needed to compare it with another passage's.

    Attributes:
        key_words: the answer's new words and its initials. Answers that share none of them are not compared.
        passage_words: all the content words of the passage.
        candidates: what a better reader might have taken: the passage's numbers if the answer is one, or its names.
    """

    question: str
    text: str
    key_words: frozenset[str]
    passage_words: frozenset[str]
    candidates: frozenset[str]

    def repeats(self, group: Sequence["PassageAnswer"]) -> bool:
        """Tells whether this passage only repeats the answer of a group.

        It must agree with every member, or `Curie` would join Marie Curie to Pierre Curie.
        """
        if not group or self.key_words.isdisjoint(group[0].key_words):
            return False
        spellings = {member.text for member in group}
        if not all(agree(self.text, spelling, self.question) for spelling in spellings):
            return False
        return not any(self._is_edit_of(member) for member in group)

    def _is_edit_of(self, other: "PassageAnswer") -> bool:
        """Tells whether two passages are alike but for one fact. They disagree, even if the reader overlooked it."""
        if self.candidates <= other.passage_words or other.candidates <= self.passage_words:
            return False
        shared_words = self.passage_words & other.passage_words
        differing_words = self.passage_words ^ other.passage_words
        return len(shared_words) >= 2 * len(differing_words)


def answers_in_passages(
    question: str, passages: Sequence[str], reader_answers: Sequence[str]
) -> list[PassageAnswer | None]:
    """Returns the answer that each passage gives, or None, from what the reader said of it."""
    readings = list(zip(passages, reader_answers, strict=True))
    answers = [_confirmed_answer(question, passage, said) for passage, said in readings]
    confirmed_texts = list(dict.fromkeys(answer.text for answer in answers if answer))[:_MOST_ANSWERS_TRIED]
    for position, (passage, said) in enumerate(readings):
        answered_from_memory = answers[position] is None and not _declines(said)
        if answered_from_memory and not asked_in(question).polar:
            answers[position] = _only_possible_answer(question, passage, confirmed_texts)
    return answers


def _only_possible_answer(question: str, passage: str, texts: Sequence[str]) -> PassageAnswer | None:
    """Returns the one answer among `texts` that a passage names, provided that it has no other name or number."""
    confirmed = [_confirmed_answer(question, passage, text) for text in texts]
    named = [answer for answer in confirmed if answer]
    if len({answer.text for answer in named}) == 1 and named[0].candidates <= named[0].key_words:
        return named[0]
    return None


def _declines(said: str) -> bool:
    """Tells whether the reader said that the passage has no answer."""
    return not said or normalise(said) in _NO_ANSWER or bool(_DECLINING.search(said))


@lru_cache(maxsize=4096)
def _confirmed_answer(question: str, passage: str, said: str) -> PassageAnswer | None:
    """Returns what the reader said as the passage's answer, or None if the passage does not bear it out."""
    if _declines(said):
        return None
    parsed = ParsedText(passage, question)
    if parsed.asked.polar:
        text = _yes_or_no(parsed, said, question)
    else:
        text = _in_words_of_passage(passage, parsed, said, question)
    if text is None:
        return None
    new_words = [word for word in ParsedText(text, question).words if parsed.asked.is_new(word)]
    key_words = {word.key for word in new_words}
    key_words.add(initials(new_words) or text.casefold())
    return PassageAnswer(
        question=question,
        text=text,
        key_words=frozenset(key_words),
        passage_words=frozenset(word.key for word in parsed.words if word.content),
        candidates=_candidates(parsed, numbers=any(word.number for word in new_words)),
    )


def _in_words_of_passage(passage: str, parsed: ParsedText, said: str, question: str) -> str | None:
    """Returns the passage's own words for an answer, with a name completed: `Virginia` may be `West Virginia`."""
    new_span = new_part(said, question)
    if not new_span:
        return None
    span = find(said[new_span[0] : new_span[1]], passage, question)
    if not span:
        return None
    matched = [index for index, word in enumerate(parsed.words) if span[0] <= word.start < span[1]]
    first, last = whole_names(parsed.words, matched[0], matched[-1])
    if len(matched) > 1:
        last = matched[-1]  # In a headline, the words after a full name have capitals too.
    first, last = _whole_date(parsed.words, first, last)
    return passage[parsed.words[first].start : parsed.words[last].end]


def _whole_date(words: Sequence[Word], first: int, last: int) -> tuple[int, int]:
    """Widens a range of words to the date that it is part of, so that `1969` joins no 16 July to a 20 July."""
    start = first
    while start > 0 and _may_share_date(words[start], words[start - 1]):
        start -= 1
    end = last
    while end + 1 < len(words) and _may_share_date(words[end], words[end + 1]):
        end += 1
    has_month = any(word.key in vocabulary.MONTHS for word in words[start : end + 1])
    return (start, end) if has_month else (first, last)


def _may_share_date(first: Word, second: Word) -> bool:
    if first.sentence != second.sentence:
        return False
    return all(word.number or word.key in vocabulary.MONTHS for word in (first, second))


def _yes_or_no(parsed: ParsedText, said: str, question: str) -> str | None:
    """Returns the reader's Yes or No, if the passage is on the subject and does not plainly say the opposite.

    No more can be checked, as a passage does not spell out its yes or no.
    """
    says_yes = polarity(ParsedText(said, question))
    shared_roots = parsed.asked.roots & {word.root for word in parsed.words}
    is_on_subject = 2 * len(shared_roots) >= len(parsed.asked.roots)
    if says_yes is None or not is_on_subject or polarity(parsed) not in (None, says_yes):
        return None
    return "Yes" if says_yes else "No"


def _candidates(parsed: ParsedText, *, numbers: bool) -> frozenset[str]:
    """Returns the numbers, or else the names, that a passage has in its clauses on the question's subject.

    A label ahead of the text does not count, and nor does the name of whoever reports it.
    """
    clauses_on_subject = {word.clause for word in parsed.words if word.content and not parsed.asked.is_new(word)}
    reporting_verb_at = {word.clause: word.start for word in parsed.words if word.text in vocabulary.REPORTING}
    candidates = set()
    for word in parsed.words:
        is_of_kind = word.number if numbers else word.capital
        is_reported = word.start > reporting_verb_at.get(word.clause, -1)
        if is_of_kind and is_reported and parsed.asked.is_new(word) and word.clause in clauses_on_subject:
            candidates.add(word.key)
    return frozenset(candidates)
