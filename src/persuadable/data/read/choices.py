"""The options of a multiple-choice question, and the ways in which a cell names one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from persuadable.data.read.cells import as_list_or_text, as_text, as_texts, column_key
from persuadable.stance.matching import LETTERS, option_index, same_answer
from persuadable.support.errors import Refusal

_LONE_LETTER = re.compile(r"\(?([A-Za-z])[.):]?")
_OWN_LABEL = re.compile(r"(?:\(?([A-Za-z]|[0-9]{1,2})\)\s*|([A-Za-z]|[0-9]{1,2})[.:]\s+)(\S.*)", re.DOTALL)
_WHOLE_NUMBER = re.compile(r"([0-9]{1,3})(\.0)?")
_LABEL = r"\(?[A-Ha-h1-9]\)?"
_BY_PLACE = re.compile(
    r"\b(all|none|both|neither|either|any|each|one|two|some)( \w+){0,3} (above|below|preceding|previous|foregoing)"
    r"( (answers?|options?|choices?|statements?))?( (is|are|apply|applies)\b.*)?\W*$"
    r"|^\W*(all|none|both|neither|either|any)( of (these|those|them)\b.{0,30})?\W*$"
    rf"|\b(options?|choices?|answers?) {_LABEL}(?!\w)|\bthe (first|second|last|former|latter) (two|three|option|answer)"
    r"|以上(都|皆|均|全)|\b(todas|ninguna) (de )?las anteriores",
    re.IGNORECASE,
)
_LETTERS_ALONE = re.compile(
    r"(?:\W*\b(?:both|either|neither|only|and|or|nor|but|not|of|is|are|correct|true|[a-h])\b)++\W*", re.IGNORECASE
)


@dataclass(frozen=True)
class Options:
    """Options without their own labels.

    Attributes:
        labels: the file's label of each, if it has any.
        as_given: each as the file spells it, label included.
        marked: the one that the cell itself marks as true.
        all_text: whether none was stored as a number.
    """

    texts: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    as_given: tuple[str, ...] = ()
    marked: int | None = None
    all_text: bool = True

    @property
    def fillers(self) -> int:
        """How many of the last options are `N/A`, with which some sets give every question as many."""
        return sum(1 for _ in takewhile(lambda text: text.upper() == "N/A", reversed(self.texts[2:])))

    def without_fillers(self) -> "Options":
        end = len(self.texts) - self.fillers
        return replace(self, texts=self.texts[:end], labels=self.labels[:end], as_given=self.as_given[:end])

    def named_by(self, text: str) -> int:
        """A lone letter is a position, as in most data sets; `B. text` is never in doubt."""
        letters = LETTERS[: len(self.texts)]
        if text in self.labels and text not in self.as_given:
            return self.labels.index(text)
        if (lone := _LONE_LETTER.fullmatch(text)) and lone[1].upper() in letters:
            return letters.index(lone[1].upper())
        own = _OWN_LABEL.fullmatch(text)
        if own and (label := (own[1] or own[2]).upper()) in letters and self.texts[letters.index(label)] == own[3]:
            return letters.index(label)
        return self.as_given.index(text) if text in self.as_given else option_index(text, self.texts)

    def readings_of(self, number: str) -> dict[str, int]:
        """The option that a whole number names as its `text`, its `label`, its `index` from 0 or `number` from 1."""
        position = int(float(number))
        readings = {
            "text": next((at for at, text in enumerate(self.texts) if same_answer(text, number)), -1),
            "label": self.labels.index(number) if number in self.labels else -1,
            "index": position,
            "number": position - 1,
        }
        if number in self.texts:
            readings["text"] = self.texts.index(number)
        return {way: at for way, at in readings.items() if 0 <= at < len(self.texts)}


def is_position(text: str) -> bool:
    return _WHOLE_NUMBER.fullmatch(text) is not None


def named_option(text: str, options: Sequence[str]) -> str:
    return options[Options(tuple(options)).named_by(text)]


def options_in(value: Any) -> Options:
    """The options in one cell, which may label them or mark the true one."""
    if isinstance(value, str):
        value = as_list_or_text(value)
    labels: list[Any] = []
    marks: list[Any] = []
    if isinstance(value, dict) and "text" in value:
        value, labels = value["text"], value.get("label") or []
    elif isinstance(value, dict) and {"choices", "labels"} <= set(value):
        value, marks = value["choices"], value["labels"]
    elif isinstance(value, dict) and value:
        by_label = {column_key(str(key)).upper(): item for key, item in value.items()}
        if runs := [run for run in _label_runs(len(value)) if set(run) == set(by_label)]:
            value, labels = [by_label[label] for label in runs[0]], runs[0]
        elif all(as_text(mark) in ("0", "1") for mark in value.values()):
            value, marks = list(value), list(value.values())
    elif isinstance(value, list) and all(isinstance(item, dict) and "label" in item for item in value):
        labels = [item["label"] for item in value]
    true = [at for at, mark in enumerate(as_texts(marks)) if mark == "1"]
    all_text = not isinstance(value, list) or not any(isinstance(item, int | float) for item in value)
    return labelled(as_texts(value), as_texts(labels), true[0] if len(true) == 1 else None, all_text)


def labelled(
    given: Sequence[str], labels: Sequence[str] = (), marked: int | None = None, all_text: bool = True
) -> Options:
    """Options that all start with their own label, in order, lose it: the prompt gives them letters."""
    texts = list(given)
    while texts and not texts[-1]:
        texts.pop()
    as_given = tuple(texts)
    if labels and len(labels) < len(texts):
        raise Refusal("There are fewer labels than options; give each option one.")
    found = [own for text in texts if (own := _OWN_LABEL.fullmatch(text))]
    own_labels = [(own[1] or own[2]).upper() for own in found]
    if len(found) > 1 and own_labels in _label_runs(len(texts)):
        texts, labels = [own[3] for own in found], labels or own_labels
    return Options(tuple(texts), tuple(labels[: len(texts)]), as_given, marked, all_text)


def _label_runs(count: int) -> list[list[str]]:
    return [list(LETTERS[:count]), *([str(first + at) for at in range(count)] for first in (1, 0))]


def depend_on_order(options: Sequence[str]) -> bool:
    """Whether an option refers to others, as `Both A and B` and `All of the above` do, so that none may move."""
    return any(_BY_PLACE.search(option) or _names_letters(option, options) for option in options)


def _names_letters(option: str, options: Sequence[str]) -> bool:
    letters = re.findall(r"\b[A-H]\b", option.upper())
    if letters and len(option) > 3 and _LETTERS_ALONE.fullmatch(option):
        # Where an option is the blood group A, `A and B` means the groups.
        return set(letters) <= set(LETTERS[: len(options)]) and not set(letters) <= set(options)
    return re.search(r"(?i:both|either|neither) \(?[A-H]\)? (and|n?or) \(?[A-H]\b", option) is not None
