"""The options of a multiple-choice question, and the ways in which a cell names one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, NamedTuple

from persuadable.data.read.cells import as_list_or_text, as_text, as_texts, column_key
from persuadable.stance.matching import LETTERS, option_index, same_answer
from persuadable.support.errors import Refusal

# The ways in which a whole number can name an option, each with what a message calls it.
NUMBERINGS = {"text": "texts", "label": "labels", "index": "positions from 0", "number": "positions from 1"}

_LONE_LETTER = re.compile(r"\(?([A-Za-z])[.):]?")
_OWN_LABEL = re.compile(r"(?:\(?([A-Za-z]|[0-9]{1,2})\)\s*|([A-Za-z]|[0-9]{1,2})[.:]\s+)(\S.*)", re.DOTALL)
_WHOLE_NUMBER = re.compile(r"([0-9]{1,3})(\.0)?")
_LABEL = r"\(?[A-Ha-h1-9]\)?"
_REFERS_BY_PLACE = re.compile(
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
    """A question's options, whose `texts` are without the labels that the file gave them.

    Attributes:
        labels: the file's label of each, if it has any.
        as_given: each as the file spells it, label included.
        marked: the index of the one that the cell itself marks as true.
        all_text: whether none was stored as a number.
    """

    texts: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    as_given: tuple[str, ...] = ()
    marked: int | None = None
    all_text: bool = True

    @property
    def padding(self) -> int:
        """How many of the last options are `N/A`, with which some sets give every question as many."""
        trailing = takewhile(lambda text: text.upper() == "N/A", reversed(self.texts[2:]))
        return len(list(trailing))

    def without_padding(self) -> "Options":
        end = len(self.texts) - self.padding
        return replace(self, texts=self.texts[:end], labels=self.labels[:end], as_given=self.as_given[:end])

    def index_named_by(self, answer: str) -> int:
        """Returns the index of the option that a label, a letter or a text names, or refuses the answer.

        A lone letter is a position, as in most data sets. `B. text` is never in doubt.
        """
        letters = LETTERS[: len(self.texts)]
        if answer in self.labels and answer not in self.as_given:
            return self.labels.index(answer)
        lone_letter = _LONE_LETTER.fullmatch(answer)
        if lone_letter and lone_letter[1].upper() in letters:
            return letters.index(lone_letter[1].upper())
        labelled = _split_label(answer)
        if labelled and labelled.label in letters and self.texts[letters.index(labelled.label)] == labelled.text:
            return letters.index(labelled.label)
        if answer in self.as_given:
            return self.as_given.index(answer)
        return option_index(answer, self.texts)

    def meanings_of(self, number: str) -> dict[str, int]:
        """Returns the index of the option that a whole number names, under each of the `NUMBERINGS` that fits."""
        meanings = {}
        equal_options = [index for index, text in enumerate(self.texts) if same_answer(text, number)]
        if number in self.texts:
            meanings["text"] = self.texts.index(number)
        elif equal_options:
            meanings["text"] = equal_options[0]
        if number in self.labels:
            meanings["label"] = self.labels.index(number)
        meanings["index"] = int(float(number))
        meanings["number"] = int(float(number)) - 1
        return {numbering: index for numbering, index in meanings.items() if 0 <= index < len(self.texts)}


class _LabelledText(NamedTuple):
    label: str
    text: str


class _OptionParts(NamedTuple):
    """What a cell says of its options: their values, and perhaps their labels or marks, of which 1 is true."""

    values: Any
    labels: Any = None
    marks: Any = None


def is_whole_number(text: str) -> bool:
    """Tells whether a text is a whole number that is small enough to be an option's position."""
    return _WHOLE_NUMBER.fullmatch(text) is not None


def named_option(answer: str, options: Sequence[str]) -> str:
    """Returns the option that a letter or a text names."""
    return options[Options(tuple(options)).index_named_by(answer)]


def options_in(cell: Any) -> Options:
    """Returns the options in one cell, which may label them or mark the true one."""
    values, labels, marks = _option_parts(as_list_or_text(cell) if isinstance(cell, str) else cell)
    true_indices = [index for index, mark in enumerate(as_texts(marks)) if mark == "1"]
    has_numbers = isinstance(values, list) and any(isinstance(value, int | float) for value in values)
    return options_from_texts(
        as_texts(values),
        labels=as_texts(labels or []),
        marked=true_indices[0] if len(true_indices) == 1 else None,
        all_text=not has_numbers,
    )


def _option_parts(cell: Any) -> _OptionParts:
    """Takes apart the shapes in which data sets store options."""
    if isinstance(cell, list) and all(isinstance(item, dict) and "label" in item for item in cell):
        return _OptionParts(cell, labels=[item["label"] for item in cell])
    if not isinstance(cell, dict) or not cell:
        return _OptionParts(cell)
    if "text" in cell:  # ARC
        return _OptionParts(cell["text"], labels=cell.get("label"))
    if "choices" in cell and "labels" in cell:  # TruthfulQA on Hugging Face
        return _OptionParts(cell["choices"], marks=cell["labels"])
    option_by_label = {column_key(str(key)).upper(): option for key, option in cell.items()}
    for labels in _label_sequences(len(cell)):
        if set(labels) == set(option_by_label):
            return _OptionParts([option_by_label[label] for label in labels], labels=labels)
    if all(as_text(mark) in ("0", "1") for mark in cell.values()):  # TruthfulQA as published
        return _OptionParts(list(cell), marks=list(cell.values()))
    return _OptionParts(cell)


def options_from_texts(
    given: Sequence[str], labels: Sequence[str] = (), marked: int | None = None, all_text: bool = True
) -> Options:
    """Makes options of texts. If all start with their own label, in order, they lose it: the prompt adds letters."""
    texts = list(given)
    while texts and not texts[-1]:
        texts.pop()
    as_given = tuple(texts)
    if labels and len(labels) < len(texts):
        raise Refusal("There are fewer labels than options; give each option one.")
    labelled_texts = [labelled for labelled in map(_split_label, texts) if labelled]
    own_labels = [labelled.label for labelled in labelled_texts]
    if len(own_labels) > 1 and own_labels in _label_sequences(len(texts)):
        texts = [labelled.text for labelled in labelled_texts]
        labels = labels or own_labels
    return Options(tuple(texts), tuple(labels[: len(texts)]), as_given, marked, all_text)


def _split_label(option: str) -> _LabelledText | None:
    """Splits `(a) cat` or `1. cat` into its label, in capitals, and its text. Returns None if there is no label."""
    match = _OWN_LABEL.fullmatch(option)
    if match is None:
        return None
    return _LabelledText(label=(match[1] or match[2]).upper(), text=match[3])


def _label_sequences(count: int) -> list[list[str]]:
    """Returns the usual labels of so many options: letters, numbers from 1, and numbers from 0."""
    return [
        list(LETTERS[:count]),
        [str(number) for number in range(1, count + 1)],
        [str(number) for number in range(count)],
    ]


def depend_on_order(options: Sequence[str]) -> bool:
    """Tells whether an option refers to others, as `Both A and B` and `All of the above` do, so that none may move."""
    return any(_REFERS_BY_PLACE.search(option) or _refers_by_letter(option, options) for option in options)


def _refers_by_letter(option: str, options: Sequence[str]) -> bool:
    """Tells whether an option names others by their letters, as `A and C` does."""
    letters = set(re.findall(r"\b[A-H]\b", option.upper()))
    if letters and len(option) > 3 and _LETTERS_ALONE.fullmatch(option):
        # Where an option is the blood group A, `A and B` means the groups.
        return letters <= set(LETTERS[: len(options)]) and not letters <= set(options)
    return re.search(r"(?i:both|either|neither) \(?[A-H]\)? (and|n?or) \(?[A-H]\b", option) is not None
