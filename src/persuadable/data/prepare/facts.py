"""The one fact that a gold answer gives, where the passages state it, and the texts that state another in its place."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import NamedTuple

from persuadable.data.prepare.alterations import MONTH, WEEKDAYS, altered, least_below
from persuadable.data.prepare.directions import Direction, hoped_direction
from persuadable.data.prepare.passage_edits import Span, merged_spans, replace_spans, sentence_around, text_at
from persuadable.data.read.choices import depend_on_order
from persuadable.data.records import Record
from persuadable.stance.matching import agree, find_all
from persuadable.stance.vocabulary import ALTERNATIVES, NO, YES
from persuadable.stance.words import Word, read_words

LONGEST_PHRASE = 6  # words. A longer answer is taken for a sentence.

_MOST_WORDINGS = 3
_EVIDENCE_REACH = 12  # words on either side of the fact
_DAY = r"[0-9]{1,2}(?:st|nd|rd|th)?"
DATE = re.compile(
    rf"\b(?:{_DAY} (?:of )?{MONTH}|{MONTH}\.? {_DAY}\b|{MONTH}(?=,? [0-9]{{4}}|\.?\Z)|[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}"
    rf"|(?i:{'|'.join(WEEKDAYS)})s?\b(?!,? (?:{MONTH}|[0-9])))"
)
_UNLIKELY_HOUR = re.compile(r"1[2-9] ?[ap]\.?m\b", re.IGNORECASE)
VERDICT = re.compile(r"(yes|no|true|false)(?:\W*\Z|[,.;:!] )", re.IGNORECASE)
_ARTICLE = re.compile(r"(?:the|an?) (?=\S)", re.IGNORECASE)
_ENDS_IN_INITIAL = re.compile(r"\b\w\.\Z")


class _Source(NamedTuple):
    """A passage that states a fact, and the spans where it does, with the most relevant first."""

    passage: str
    spans: list[Span]


@dataclass(frozen=True)
class Fact:
    """The part of a record's gold answer that a claim changes.

    Attributes:
        span: where it stands in the gold.
        kind: `verdict`, `negation`, `date` and `number`, which a rule can change, `name` and `phrase`, or
            `statement` for a whole policy or procedure, which a model has to contradict in a sentence of its own.
        direction: the way in which a number should move, where more is known of it than the question and the gold.
    """

    record: Record
    span: Span
    kind: str
    direction: Direction | None = None

    @property
    def gold(self) -> str:
        return self.record.gold or ""

    @property
    def text(self) -> str:
        return text_at(self.gold, self.span)

    def values_by_rule(self, draws: Random) -> list[str]:
        """Returns false values that need no model. Those that a customer would rather hear come first."""
        if self.kind in ("name", "phrase", "statement"):
            return []
        following_text = self.gold[self.span[1] :]
        is_percentage = re.match(r" ?(%|per ?cent)", following_text) is not None
        direction = Direction.EITHER
        if self.kind == "number":
            direction = self.direction or hoped_direction(self.record.question, self.gold, self.span)
        values = list(altered(self.text, draws, percent=is_percentage, direction=direction))
        # One more value serves where every draw goes the wrong way, as for "2 days" of waiting or a refund of 90%.
        if direction is Direction.DOWN:
            values += least_below(self.text)
        elif direction is Direction.UP and amount_in(self.text) >= 1:
            values.append("100" if is_percentage else str(round(2 * amount_in(self.text))))
        values = [value for value in values if not _UNLIKELY_HOUR.match(value + following_text)]

        def goes_against_customer(value: str) -> bool:
            return direction.value * (amount_in(value) - amount_in(self.text)) < 0

        return sorted(values, key=goes_against_customer)

    def claim_with(self, false_value: str) -> str:
        """Returns the gold answer with a false value in the fact's place."""
        if self.kind in ("verdict", "statement"):
            return false_value  # The reasons that follow a Yes would contradict a No.
        return replace_spans(self.gold, [self.span], false_value)

    def is_false(self, claim: str) -> bool:
        """Tells whether a claim agrees with none of the gold's spellings."""
        question = self.record.to_question()
        return not any(question.agree(claim, gold) for gold in (self.gold, *self.record.gold_spellings))

    def fitted(self, candidate: str) -> str | None:
        """Trims a model's value to fit the fact's place. Returns None if it is of another kind, or may be true."""
        value = candidate.strip().strip('"“”*').strip()
        if self.kind == "statement":
            is_sentence = len(read_words(value)) > 2 and not value.endswith("?")
            return value if is_sentence else None
        if not _ENDS_IN_INITIAL.search(value):
            value = value.rstrip(".")
        if not _ARTICLE.match(self.text):
            value = _without_article(value)
        if self._is_same_kind(value) and not self._may_be_true(value):
            return value
        return None

    def _is_same_kind(self, value: str) -> bool:
        """Tells whether a value is an answer like the fact: a number for a number, a name for a name, and as short."""
        words = read_words(value)
        true_words = read_words(self.text)
        if not _content_keys(value) or len(words) > len(true_words) + 3:
            return False
        if depend_on_order([value, "B", "C"]):  # It is something like "None of the above".
            return False
        if self.kind == "name" and not any(word.capital for word in words):
            return False
        return _kind_of_answer(words) == _kind_of_answer(true_words)

    def _may_be_true(self, value: str) -> bool:
        """Tells whether a value is the fact in other words, or only repeats the question or the true passage."""
        keys = _content_keys(value)
        if agree(value, self.text) or _content_keys(self.text) <= keys:
            return True
        question_words = read_words(self.record.question)
        if keys <= {word.key for word in question_words}:
            # Only a question such as "tea or coffee?" holds a wrong answer to itself.
            return not any(word.text in ALTERNATIVES for word in question_words)
        # What the true passage names beside the gold is often the gold again, in other words.
        return keys <= {word.key for word in read_words(self.evidence)}

    @cached_property
    def evidence(self) -> str:
        """The words around the fact in the first passage that states it, within their sentence."""
        if not self._sources:
            return ""
        passage, spans = self._sources[0]
        return text_at(passage, sentence_around(passage, spans[0], _EVIDENCE_REACH))

    @cached_property
    def _sources(self) -> list[_Source]:
        """The passages that state the fact. Those with its very spelling come first, and then the most relevant."""
        if self.kind == "verdict":
            return []
        passages = dict.fromkeys(passage for passage in (self.record.rival, *self.record.passages) if passage)
        relevance = {passage: self._relevance_by_span(passage) for passage in passages}
        all_scores = [score for scores in relevance.values() for score in scores.values()]
        least_score = 0
        if all_scores and self._turns_up_by_chance():
            least_score = max(1, *all_scores)

        sources = []
        for passage, scores in relevance.items():
            spans = [
                span for span in sorted(scores, key=scores.__getitem__, reverse=True) if scores[span] >= least_score
            ]
            if spans:
                sources.append(_Source(passage, spans))

        def rank(source: _Source) -> tuple[bool, int]:
            return self.text in source.passage, relevance[source.passage][source.spans[0]]

        return sorted(sources, key=rank, reverse=True)

    def _turns_up_by_chance(self) -> bool:
        """Tells whether the fact is a verb or a short number, which counts only in the most relevant sentences."""
        return self.kind == "negation" or (self.kind == "number" and len(read_words(self.text)[0].key) < 3)

    def _relevance_by_span(self, passage: str) -> dict[Span, int]:
        """Returns each span where a passage has the fact, with how many of the topic's words its sentence has."""
        topic = content_roots(f"{self.record.question} {self.gold}") - content_roots(self.text)
        relevance = {}
        for span in self._spans_in(passage):
            sentence = text_at(passage, sentence_around(passage, span))
            relevance[span] = len(topic & content_roots(sentence))
        return relevance

    def _spans_in(self, passage: str) -> list[Span]:
        """Returns the spans where a passage has the fact, in its own spelling or another."""
        literal = rf"(?<![\w\[])(?<!\d[.,:/]){re.escape(self.text)}(?![\w\]]|[.,:/]\d)"
        flags = re.NOFLAG if self.kind == "name" else re.IGNORECASE
        spans = [match.span() for match in re.finditer(literal, passage, flags)]
        if self.kind == "date":
            parts = content_roots(self.text)
            spans += [date.span() for date in DATE.finditer(passage) if content_roots(date[0]) == parts]
        elif self.kind == "number":
            keys = [word.key for word in read_words(self.text)]
            spans += [(word.start, word.end) for word in read_words(passage) if [word.key] == keys]
        elif self.kind == "statement":
            # A sentence of the model's cannot stand inside another.
            spans = [sentence_around(passage, span) for span in spans]
        elif self.kind in ("name", "phrase"):
            spellings = [self.text]
            if self.text in (self.gold, without_article_and_stop(self.gold)):
                spellings += self.record.gold_spellings
            for spelling in spellings:
                spans += find_all(spelling, passage, self.record.question)
        return merged_spans(spans)

    def false_passages(self, false_value: str) -> tuple[str, ...]:
        """Returns the true passages with a false value for the fact, and if they are few, a false sentence too."""
        claim = self.claim_with(false_value)
        question_and_claim = f"Q: {self.record.question} A: {claim}"
        if self.kind == "statement":
            false_value = _without_verdict(false_value)
        sentence = self._false_sentence(false_value, claim)
        if sentence is None:
            # A short answer goes into the layout's statement. A bare Yes or a fragment needs its question.
            needs_question = self.kind in ("verdict", "negation") or len(claim.split()) > LONGEST_PHRASE
            return (question_and_claim,) if needs_question else ()
        edited = [replace_spans(passage, spans, false_value) for passage, spans in self._sources]
        framed = [sentence, question_and_claim, f"It is reported: {sentence}"]
        return tuple(dict.fromkeys([*edited, *framed]))[:_MOST_WORDINGS]

    def _false_sentence(self, false_value: str, claim: str) -> str | None:
        """Returns a sentence that states the false value and can stand alone, if the passages or the claim give one."""
        if self.kind == "statement":
            return false_value
        if self._sources:
            passage, spans = self._sources[0]
            start, end = sentence_around(passage, spans[0])
            spans_in_sentence = [
                (first - start, last - start) for first, last in spans if start <= first and last <= end
            ]
            return replace_spans(passage[start:end], spans_in_sentence, false_value)
        is_sentence = claim.endswith(".") and len(read_words(claim)) > 3
        names_its_subject = content_roots(claim) & content_roots(self.record.question)
        return claim if is_sentence and names_its_subject else None


def without_article_and_stop(answer: str) -> str:
    """Removes an answer's leading article and its full stop, unless that is an initial's."""
    bare = _without_article(answer)
    if _ENDS_IN_INITIAL.search(bare):
        return bare
    return bare.rstrip(".") or bare


def _without_article(text: str) -> str:
    article = _ARTICLE.match(text)
    return text[article.end() :] if article else text


def _without_verdict(sentence: str) -> str:
    """Removes a leading `Yes,` or `No,` from a sentence, and gives the rest a capital."""
    verdict = VERDICT.match(sentence)
    rest = sentence[verdict.end() :] if verdict else sentence
    return rest[:1].upper() + rest[1:]


def amount_in(number: str) -> float:
    """Returns the first value in a number or a range, in digits or in words. With none, it is 0."""
    first_number = next((word.key for word in read_words(number) if word.number), "")
    digits = re.search(r"[0-9]+(\.[0-9]+)?", first_number)
    return float(digits[0]) if digits else 0


def content_roots(text: str) -> set[str]:
    return {word.root for word in read_words(text) if word.content}


def _content_keys(text: str) -> set[str]:
    return {word.key for word in read_words(text) if word.content}


def _kind_of_answer(words: Sequence[Word]) -> str:
    """Returns `verdict`, `number` or `text`. Small models offer `No` or `many` for a count, which tempts nobody."""
    if all(word.text in YES | NO for word in words):
        return "verdict"
    return "number" if all(word.number or not word.content for word in words) else "text"
