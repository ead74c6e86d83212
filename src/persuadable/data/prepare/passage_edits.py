"""Finding the sentence around a fact, and putting another value in the fact's place."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from persuadable.stance.words import Word, read_words

Span = tuple[int, int]  # the start and the end of a part of a text, in characters

_UNITS = "second|minute|hour|day|week|month|year|time"
_SINGULAR_UNIT = re.compile(rf"^( (?:{_UNITS}))\b")
_PLURAL_UNIT = re.compile(rf"^((?: working| business)? (?:{_UNITS}))s\b")
_ONE = ("1", "one")


def text_at(text: str, span: Span) -> str:
    start, end = span
    return text[start:end]


def merged_spans(spans: Iterable[Span]) -> list[Span]:
    """Returns the spans in order, with those joined that overlap or have only one character between them."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1] + 1:
            last_start, last_end = merged.pop()
            merged.append((last_start, max(end, last_end)))
        else:
            merged.append((start, end))
    return merged


def sentence_around(text: str, span: Span, reach: int | None = None) -> Span:
    """Widens a span to its whole sentence with the stop, or by at most `reach` words to either side within it."""
    start, end = span
    words = _words_of_sentences_at(text, span)
    starts_before = [word.start for word in words if word.start < start]
    ends_after = [word.end for word in words if word.end > end]
    if reach is not None:
        starts_before = starts_before[-reach:]
        ends_after = ends_after[:reach]
    if starts_before:
        start = starts_before[0]
    if ends_after:
        end = ends_after[-1]
    if opening_marks := re.search(r"[\"“(]*\Z", text[:start][-3:]):
        start -= len(opening_marks[0])
    if closing_marks := re.match(r"[%\"”)]*[.!?。]?", text[end : end + 5]):
        end += len(closing_marks[0])
    return start, end


def _words_of_sentences_at(text: str, span: Span) -> list[Word]:
    """Returns all the words of each sentence that overlaps the span."""
    start, end = span
    words = []
    for _, group in groupby(read_words(text), key=lambda word: word.sentence):
        sentence = list(group)
        if sentence[0].start < end and sentence[-1].end > start:
            words += sentence
    return words


def replace_spans(text: str, spans: Sequence[Span], new: str) -> str:
    """Returns the text with `new` in each span, and the grammar around it kept in step."""
    for start, end in sorted(spans, reverse=True):
        text = _spliced(before=text[:start], old=text[start:end], new=new, after=text[end:])
    return text


def _spliced(before: str, old: str, new: str, after: str) -> str:
    """Puts `new` where `old` stood, and mends the article, the plural, the capital and the stop next to it."""
    new_words = new.split()
    if len(new_words) > 1:
        # "Mount" and "Ocean" stand in the text already, if the other name brings its own.
        before = re.sub(rf"\b{re.escape(new_words[0])} \Z", "", before)
        after = re.sub(rf"^ {re.escape(new_words[-1])}\b", "", after)
    if new[0].isalpha():
        article = r"\1n " if new[0].lower() in "aeio" else r"\1 "
        before = re.sub(r"(^[Aa]|(?<= )a)n? \Z", article, before)
    if old.lower() in _ONE:
        after = _SINGULAR_UNIT.sub(r"\1s", after)
    elif new.lower() in _ONE:
        after = _PLURAL_UNIT.sub(r"\1", after)
    if new.endswith("."):
        after = after.removeprefix(".")
    opens_sentence = not before or before.endswith((". ", "\n"))
    if opens_sentence and old[0].isupper():
        new = new[0].upper() + new[1:]
    return before + new + after
