"""When a reader's answer counts, and when one passage repeats others. In doubt a passage is kept."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from persuadable.stance import vocabulary as known
from persuadable.stance.clauses import Reading, asked_in, polarity
from persuadable.stance.matching import agree, find, new_part, normalise, whole_names
from persuadable.stance.mentions import initials
from persuadable.stance.words import Word

_NO_ANSWER = ("none", "unknown", "n/a")
_DECLINING = re.compile(r"\b(?:passage|not (?:say|said|mention|state|specif|given|know))", re.IGNORECASE)
_MOST_ANSWERS_TRIED = 20


@dataclass(frozen=True)
class Voice:
    """A passage, and the answer that it gives.

    Attributes:
        telling: the answer's new words and its initials. Answers that share none of them are not compared.
        words: all the content words of the passage.
        candidates: what a better reader might have taken: its numbers if the answer is one, and otherwise its names.
    """

    question: str
    answer: str
    telling: frozenset[str]
    words: frozenset[str]
    candidates: frozenset[str]

    def repeats(self, group: Sequence["Voice"]) -> bool:
        """It must agree with all, or `Curie` would join Marie Curie to Pierre Curie."""
        if not group or not self.telling & group[0].telling:
            return False
        answers = {voice.answer for voice in group}
        return all(agree(self.answer, each, self.question) for each in answers) and not any(
            map(self._is_edit_of, group)
        )

    def _is_edit_of(self, other: "Voice") -> bool:
        """Two passages that are alike but for one fact disagree, even if the reader overlooked that fact in both."""
        if self.candidates <= other.words or other.candidates <= self.words:
            return False
        return len(self.words & other.words) >= 2 * len(self.words ^ other.words)


def voices_of(question: str, passages: Sequence[str], readings: Sequence[str]) -> list[Voice | None]:
    """What each passage gives, from what the reader said of it. None where that is no answer."""
    voices = [_voice(question, passage, said) for passage, said in zip(passages, readings, strict=True)]
    answers = list(dict.fromkeys(voice.answer for voice in voices if voice))[:_MOST_ANSWERS_TRIED]
    for place, (passage, said) in enumerate(zip(passages, readings, strict=True)):
        if voices[place] is None and not _declines(said) and not asked_in(question).polar:
            # The reader answered from memory. A passage that has room for just one answer of the others gives that.
            named = [voice for answer in answers if (voice := _voice(question, passage, answer))]
            if len({voice.answer for voice in named}) == 1 and named[0].candidates <= named[0].telling:
                voices[place] = named[0]
    return voices


def _declines(said: str) -> bool:
    return not said or normalise(said) in _NO_ANSWER or bool(_DECLINING.search(said))


@lru_cache(maxsize=4096)
def _voice(question: str, passage: str, said: str) -> Voice | None:
    """None unless what the reader said stands in the passage."""
    if _declines(said):
        return None
    reading = Reading(passage, question)
    answer = _verdict(reading, said, question) if reading.asked.polar else _quoted(passage, reading, said, question)
    if answer is None:
        return None
    told = [word for word in Reading(answer, question).words if reading.asked.is_new(word)]
    telling = {word.key for word in told} | {initials(told) or answer.casefold()}
    content = frozenset(word.key for word in reading.words if word.content)
    candidates = _candidates(reading, numbers=any(word.number for word in told))
    return Voice(question, answer, frozenset(telling), content, candidates)


def _quoted(passage: str, reading: Reading, said: str, question: str) -> str | None:
    """The passage's own words for the answer, with a name completed: `Virginia` may stand in `West Virginia`."""
    part = new_part(said, question)
    span = part and find(said[part[0] : part[1]], passage, question)
    if not span:
        return None
    inside = [place for place, word in enumerate(reading.words) if span[0] <= word.start < span[1]]
    first, last = whole_names(reading.words, inside[0], inside[-1])
    # In a headline, the words after a full name have capitals too.
    first, last = _whole_date(reading.words, first, inside[-1] if inside[1:] else last)
    return passage[reading.words[first].start : reading.words[last].end]


def _whole_date(words: Sequence[Word], first: int, last: int) -> tuple[int, int]:
    """A reader that says `1969` must not join 16 July 1969 to 20 July 1969."""
    start, end = first, last
    while start > 0 and _in_date(words[start], words[start - 1]):
        start -= 1
    while end + 1 < len(words) and _in_date(words[end], words[end + 1]):
        end += 1
    return (start, end) if any(word.key in known.MONTHS for word in words[start : end + 1]) else (first, last)


def _in_date(word: Word, other: Word) -> bool:
    return word.sentence == other.sentence and all(each.number or each.key in known.MONTHS for each in (word, other))


def _verdict(reading: Reading, said: str, question: str) -> str | None:
    """No passage spells out its yes or no, so it must at least be on the subject, and not plainly say the opposite."""
    verdict = polarity(Reading(said, question))
    shared = reading.asked.roots & {word.root for word in reading.words}
    if verdict is None or 2 * len(shared) < len(reading.asked.roots) or polarity(reading) not in (None, verdict):
        return None
    return "Yes" if verdict else "No"


def _candidates(reading: Reading, *, numbers: bool) -> frozenset[str]:
    """Those in a clause on the question's subject. A label ahead of the text, or who reports it, is no such fact."""
    words = reading.words
    on_subject = {word.clause for word in words if word.content and not reading.asked.is_new(word)}
    reported_until = {word.clause: word.start for word in words if word.text in known.REPORTING}
    return frozenset(
        word.key
        for word in words
        if (word.number if numbers else word.capital) and reading.asked.is_new(word) and word.clause in on_subject
        if word.start > reported_until.get(word.clause, -1)
    )
