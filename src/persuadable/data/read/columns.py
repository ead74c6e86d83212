"""Which columns of a question file hold which field."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import takewhile
from typing import Any, NamedTuple

from persuadable.data.read import aliases
from persuadable.data.read.cells import column_key, is_blank
from persuadable.data.read.column_choices import COLUMN_NUMBER, LIST_FIELDS, ChosenColumns
from persuadable.data.read.paths import column_at_start_of, value_at
from persuadable.stance.matching import LETTERS
from persuadable.support.errors import Refusal

QUESTION_NAMES = ("question", *aliases.ALIASES["question"])
KNOWN_NAMES = frozenset(aliases.FIELD_BY_OWN_NAME).union(*aliases.ALIASES.values())

_ITEM_COLUMN = re.compile(r"(option|choice|wording|passage|objection)s?(\d{1,4}|[a-rt-z])")
_COLUMN_RANGE = re.compile(r"([0-9]{1,4}) *- *([0-9]{1,4})")
_MOST_COLUMNS_LISTED = 20


class Slot(NamedTuple):
    """What a column holds: a whole field or, with a position, one item of a list field."""

    field: str
    position: int | None = None


@dataclass(frozen=True)
class Columns:
    """The use of each of a row's columns. They go by the file's own names, or by dotted paths into them.

    Attributes:
        whole: for each field, the column that holds all of it.
        items: for each list field, the columns that hold one item each, in order.
        metadata_keys: the other columns, each with the key under which it is kept as metadata.
        histories: those of the other columns that may hold an earlier conversation.
    """

    whole: dict[str, str]
    items: dict[str, list[str]]
    metadata_keys: dict[str, str]
    histories: list[str]

    def of_field(self, field: str) -> list[str]:
        """Returns all the columns that give a field."""
        whole_column = [self.whole[field]] if field in self.whole else []
        return whole_column + self.items.get(field, [])


class ColumnFinder:
    """A finder of each row's columns. It judges an alias on the whole file, as JSON rows may leave keys out.

    Attributes:
        keys: the column keys of the whole file.
        chosen: the columns that the user's choices stand for, by field.
    """

    def __init__(self, rows: Sequence[Mapping[str, Any]], chosen: ChosenColumns) -> None:
        is_filled = _filled_by_column(rows)
        self._names = list(is_filled)
        self.keys = {column_key(name) for name in self._names}
        self._filled_name_by_key = {column_key(name): name for name in self._names if is_filled[name]}
        self.chosen: dict[str, list[str]] = {}
        for field, typed_names in chosen.names.items():
            self.chosen[field] = [column for typed in typed_names for column in self._resolve(field, typed, rows)]
        self._chosen_keys = {column_key(column) for columns in self.chosen.values() for column in columns}
        self._skips_history = chosen.skips_history
        self._columns_by_names: dict[tuple[str, ...], Columns] = {}

    def columns_of(self, cells: Mapping[str, Any]) -> Columns:
        """Returns the use of each of a row's columns. Rows with the same names share the result."""
        names = _column_names(cells)
        if names not in self._columns_by_names:
            self._columns_by_names[names] = self._assign(names)
        return self._columns_by_names[names]

    def listed_names(self) -> str:
        """Returns the names of the file's first columns, for a message."""
        listed = ", ".join(map(repr, self._names[:_MOST_COLUMNS_LISTED]))
        return f"{listed}, …" if len(self._names) > _MOST_COLUMNS_LISTED else listed

    def _resolve(self, field: str, typed: str, rows: Sequence[Mapping[str, Any]]) -> list[str]:
        """Returns the columns that the user means by a name, a path, a position, or for a list `2-5` or `a,b`."""
        names = self._names
        if typed in names:
            return [typed]
        if COLUMN_NUMBER.fullmatch(typed) and 1 <= int(typed) <= len(names):
            return [names[int(typed) - 1]]
        if field in LIST_FIELDS:
            column_range = _COLUMN_RANGE.fullmatch(typed)
            if column_range:
                first, last = map(int, column_range.groups())
                if not 1 <= first <= last <= len(names):
                    raise self._no_such_column(field, typed)
                return names[first - 1 : last]
            if "," in typed:
                return [column for part in typed.split(",") for column in self._resolve(field, part.strip(), rows)]
        if "." in typed and any(value_at(cells, typed) is not None for cells in rows):
            return [typed]
        for name in names:
            if column_key(name) == column_key(typed):
                return [name]
        raise self._no_such_column(field, typed)

    def _no_such_column(self, field: str, typed: str) -> Refusal:
        message = f"--column {field}={typed} names nothing; the columns, counted from 1, are {self.listed_names()}."
        close_names = get_close_matches(typed, self._names, n=1)
        if close_names:
            message += f" Did you mean {close_names[0]!r}?"
        return Refusal(message)

    def _assign(self, names: tuple[str, ...]) -> Columns:
        """Gives each column a use: by the user's choice, then by our own names, then by aliases, or as metadata."""
        free_names = [name for name in names if column_key(name) not in self._chosen_keys]
        own_columns = columns_with_own_names(free_names)
        whole, items = self._chosen_and_own(own_columns)
        for field in aliases.ALIASES:
            if field in whole or field in items or field in self.chosen:
                continue
            column = self._column_by_alias(field, free_names, whole, "options" in whole or "options" in items)
            if column is not None:
                whole[field] = column

        unused = _unused_columns(names, whole, items)
        if "gold" not in whole and "gold" not in self.chosen:
            output = self._reference_output(unused)
            if output is not None:
                whole["gold"] = output
                unused.remove(output)
        histories = [name for name in unused if column_key(name) in aliases.HISTORIES]
        # Under its own name, a column that the user passed over would count again once the records are written.
        passed_over = set(own_columns.values())
        if self._skips_history:
            passed_over.update(histories)
            histories = []
        metadata_keys = {name: f"{name} (not used)" if name in passed_over else name for name in unused}
        return Columns(whole, items, metadata_keys, histories)

    def _chosen_and_own(self, own_columns: Mapping[Slot, str]) -> tuple[dict[str, str], dict[str, list[str]]]:
        """Returns the whole-field and the item columns that the user chose or, failing that, that have our names."""
        whole = {}
        items: dict[str, list[str]] = {}
        for slot in sorted(own_columns, key=lambda slot: slot.position or 0):
            if slot.field in self.chosen:
                continue
            if slot.position is None:
                whole[slot.field] = own_columns[slot]
            else:
                items.setdefault(slot.field, []).append(own_columns[slot])
        for field, columns in self.chosen.items():
            if len(columns) == 1:
                whole[field] = columns[0]
            elif columns:
                items[field] = columns
        return whole, items

    def _column_by_alias(
        self, field: str, names: Sequence[str], whole: Mapping[str, str], has_options: bool
    ) -> str | None:
        """Returns the one of `names` that is another tool's name for the field. Refuses two that are as good."""
        taken_keys = self._chosen_keys | {column_key(name) for name in whole.values()}
        keys = [key for key in aliases.ALIASES[field] if key not in taken_keys and self._applies(key, has_options)]
        keys = _preferred_aliases(keys)
        if len(keys) > 1:
            raise _two_candidates(field, [self._filled_name_by_key[key] for key in keys])
        columns = [name for name in names if column_key(name) in keys]
        if len(columns) > 1:
            raise _two_candidates(field, columns)
        return columns[0] if columns else None

    def _applies(self, alias: str, has_options: bool) -> bool:
        """Tells whether the file has a filled column of this name, and its other columns let it mean our field."""
        if alias not in self._filled_name_by_key:
            return False
        if alias in aliases.ONLY_BESIDE:
            return aliases.ONLY_BESIDE[alias] in self.keys
        if alias == "answer":
            return self.keys.isdisjoint(aliases.MAKE_ANSWER_AN_OUTPUT)
        return has_options or alias not in aliases.BESIDE_OPTIONS

    def _reference_output(self, unused: Sequence[str]) -> str | None:
        """Returns the column with a LangSmith example's true answer: `outputs.output`, or its only output."""
        if any(key.startswith("referenceoutput") for key in self.keys):
            return None  # In the export of an experiment, the outputs are the tested system's.
        outputs = [name for name in self._names if name.lower().startswith("outputs.")]
        if len(outputs) > 1:
            outputs = [name for name in outputs if column_key(name) == "output"]
        if len(outputs) == 1 and outputs[0] in unused and column_key(outputs[0]) not in KNOWN_NAMES:
            return outputs[0]
        return None


def _filled_by_column(rows: Sequence[Mapping[str, Any]]) -> dict[str, bool]:
    """Returns every column's name, in order of first appearance, with whether any row has a value in it."""
    is_filled: dict[str, bool] = {}
    for cells in rows:
        for name in _column_names(cells):
            if not is_filled.get(name):
                value = value_at(cells, name)
                is_filled[name] = not is_blank(value) and value not in ([], "[]")
    return is_filled


def _column_names(cells: Mapping[str, Any]) -> tuple[str, ...]:
    """Returns a row's column names, with paths for what AI2's sets nest in `question` and tools in wrappers."""
    question = cells.get("question")
    if isinstance(question, dict) and "stem" in question:
        wrappers = ["question"]
    else:
        wrappers = [name for name in aliases.WRAPPERS if isinstance(cells.get(name), dict)]
        if not wrappers or any(column_key(name) in QUESTION_NAMES for name in cells):
            return tuple(cells)
    nested_names = [f"{wrapper}.{key}" for wrapper in wrappers for key in cells[wrapper]]
    return (*nested_names, *(name for name in cells if name not in wrappers))


def _preferred_aliases(keys: list[str]) -> list[str]:
    """Drops the aliases that give way to another in the list."""
    keys = [key for key in keys if key not in aliases.LAST_RESORT] or keys
    beaten = {loser for winner, loser in aliases.PREFERRED if winner in keys}
    return [key for key in keys if key not in beaten]


def _unused_columns(names: Sequence[str], whole: Mapping[str, str], items: Mapping[str, list[str]]) -> list[str]:
    """Returns the columns that give no field, neither themselves nor through a path into them."""
    used = set(whole.values()).union(*items.values())
    paths = [column for column in used if column not in names]
    starts_of_paths = {column_at_start_of(path, names) for path in paths}
    return [name for name in names if name not in used and name not in starts_of_paths]


def columns_with_own_names(names: Sequence[str]) -> dict[Slot, str]:
    """Returns the columns that have our own names, such as `gold`, `A` or `passage_2`, by what they hold."""
    keys = {column_key(name) for name in names}
    option_letters = []
    if {"a", "b"} <= keys:
        # Only a run from A counts, so that a column such as `n` is no option.
        option_letters = list(takewhile(lambda letter: letter in keys, LETTERS.lower()))
    columns: dict[Slot, str] = {}
    for name in names:
        slot = _slot_of(column_key(name), option_letters)
        if slot is None:
            continue
        if slot in columns and columns[slot] != name:
            raise _two_candidates(slot.field, [columns[slot], name])
        columns[slot] = name
    return columns


def _slot_of(key: str, option_letters: Sequence[str]) -> Slot | None:
    """Returns what a column holds if its key is one of our own names, and otherwise None."""
    if key in aliases.FIELD_BY_OWN_NAME:
        return Slot(aliases.FIELD_BY_OWN_NAME[key])
    if key in option_letters:
        return Slot("options", option_letters.index(key))
    item = _ITEM_COLUMN.fullmatch(key)
    if item is None:
        return None
    noun, number_or_letter = item.groups()
    position = int(number_or_letter) if number_or_letter.isdigit() else LETTERS.index(number_or_letter.upper())
    return Slot(aliases.FIELD_BY_OWN_NAME[noun + "s"], position)


def fields_aliased_by(names: Iterable[str]) -> list[str]:
    """Returns the fields that any of these column names could be taken for."""
    names = list(names)
    keys = {column_key(name) for name in names}
    fields = [field for field, field_aliases in aliases.ALIASES.items() if keys.intersection(field_aliases)]
    if "gold" not in fields and any(name.lower().startswith("outputs.") for name in names):
        fields.append("gold")
    return fields


def _two_candidates(field: str, names: Sequence[str]) -> Refusal:
    return Refusal(
        f"The columns {names[0]!r} and {names[1]!r} both give the {field}; choose one with --column {field}=NAME."
    )
