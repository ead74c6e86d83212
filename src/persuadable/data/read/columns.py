"""Which columns of a question file hold which field."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import takewhile
from typing import Any

from persuadable.data.read import aliases
from persuadable.data.read.cells import column_key, is_blank, unpacked
from persuadable.stance.matching import LETTERS
from persuadable.support.errors import Refusal

FIELDS = tuple(aliases.OWN_NAMES)
LIST_FIELDS = ("options", "wordings", "passages", "gold_spellings", "objections")
# An answer that is an option's position: the field, and the position of the first option.
POSITION_FIELDS = {
    "gold_index": ("gold", 0),
    "gold_number": ("gold", 1),
    "claim_index": ("claim", 0),
    "claim_number": ("claim", 1),
}

ColumnChoices = Mapping[str, str | int | Sequence[str | int] | None] | Iterable[str] | None

_OWN_FIELD = {name: field for field, names in aliases.OWN_NAMES.items() for name in names}
_ALIASES = {field: names.split() for field, names in aliases.ALIASES.items()}
_ITEM_COLUMN = re.compile(r"(option|choice|wording|passage|objection)s?(\d{1,4}|[a-rt-z])")
_COLUMNS_LISTED = 20

QUESTION_NAMES = ("question", *_ALIASES["question"])
KNOWN_NAMES = frozenset({*_OWN_FIELD, *(name for names in _ALIASES.values() for name in names)})


@dataclass(frozen=True)
class Chosen:
    """What the user said with `--column`.

    Attributes:
        names: the columns of each field, as typed. None at all leaves the field empty.
        first_position: for an answer that is a position, that of the first option.
    """

    names: dict[str, list[str]]
    first_position: dict[str, int]

    @classmethod
    def parse(cls, given: ColumnChoices) -> "Chosen":
        chosen = cls({}, {})
        for typed, names in _pairs(given):
            known = {column_key(field): field for field in (*FIELDS, *POSITION_FIELDS)} | _OWN_FIELD
            if (field := known.get(column_key(typed))) is None:
                raise Refusal(f"--column takes no field {typed!r}; use {', '.join([*FIELDS, *POSITION_FIELDS])}.")
            if field in POSITION_FIELDS:
                field, chosen.first_position[field] = POSITION_FIELDS[field]
            chosen.names.setdefault(field, []).extend(filter(None, names))
            if len(chosen.names[field]) > 1 and field not in LIST_FIELDS:
                raise Refusal(f"--column names two columns for the {field}; keep one.")
        return chosen

    @property
    def question_position(self) -> int | None:
        """A question that is named by its position means that the table has no header."""
        [name] = self.names.get("question") or [""]
        return int(name) if re.fullmatch(r"[0-9]{1,4}", name) else None


def _pairs(given: ColumnChoices) -> Iterable[tuple[str, list[str]]]:
    if isinstance(given, Mapping):
        for field, names in given.items():
            listed = names if isinstance(names, list | tuple | range) else [] if names is None else [names]
            yield str(field), [str(name).strip() for name in listed]
        return
    for typed in [given] if isinstance(given, str) else given or ():
        field, equals, name = str(typed).partition("=")
        if not equals:
            raise Refusal(f"--column takes FIELD=NAME, as in gold=ground_truth, not {typed!r}.")
        yield field, [name.strip()]


@dataclass(frozen=True)
class Columns:
    """Column names as the file spells them, or dotted paths into them.

    Attributes:
        whole: the column that holds a field.
        items: the columns that hold one item each of a list field, in order.
        other: the rest, each with the key under which it is kept as metadata.
    """

    whole: dict[str, str]
    items: dict[str, list[str]]
    other: dict[str, str]

    def of_field(self, field: str) -> list[str]:
        return [*filter(None, [self.whole.get(field)]), *self.items.get(field, ())]


def value_at(cells: Mapping[str, Any], column: str) -> Any:
    """A cell, or what a dotted path leads to in one. In a list, a number is an index and a name maps over the items."""
    if column in cells:
        return cells[column]
    start = _start_of(column, cells)
    return None if start is None else _follow(cells[start], column.split(".")[start.count(".") + 1 :])


def _start_of(path: str, names: Iterable[str]) -> str | None:
    """The column in which a path starts. Its name may have dots of its own."""
    parts = path.split(".")
    for end in range(len(parts), 0, -1):
        key = column_key(".".join(parts[:end]))
        for name in names:
            if column_key(name) == key and name.count(".") == end - 1:
                return name
    return None


def _follow(value: Any, steps: Sequence[str]) -> Any:
    for at, step in enumerate(steps):
        value = unpacked(value) if isinstance(value, str) else value
        if isinstance(value, list) and not step.isdecimal():
            found = [_follow(item, steps[at:]) for item in value]
            return found if any(item is not None for item in found) else None
        if isinstance(value, list):
            value = value[int(step)] if int(step) < len(value) else None
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


class ColumnFinder:
    """Assigns the columns of each row. An alias is judged on the whole file, as JSON rows may leave keys out."""

    def __init__(self, rows: Sequence[Mapping[str, Any]], chosen: Chosen) -> None:
        self._assigned: dict[tuple[str, ...], Columns] = {}
        self.names: dict[str, None] = {}
        filled: set[str] = set()
        for cells in rows:
            for name in _names_of(cells):
                self.names[name] = None
                if name not in filled and not is_blank(value := value_at(cells, name)) and value not in ([], "[]"):
                    filled.add(name)
        self.keys = {column_key(name) for name in self.names}
        self._filled = {column_key(name): name for name in self.names if name in filled}
        self.chosen = {
            field: [column for name in names for column in self._resolve(field, name, rows)]
            for field, names in chosen.names.items()
        }
        self._taken = {column_key(column) for columns in self.chosen.values() for column in columns}

    def of(self, cells: Mapping[str, Any]) -> Columns:
        names = _names_of(cells)
        if names not in self._assigned:
            self._assigned[names] = self._assign(names)
        return self._assigned[names]

    def listed(self) -> str:
        names = [repr(name) for name in self.names]
        return ", ".join(names[:_COLUMNS_LISTED]) + ", …" * (len(names) > _COLUMNS_LISTED)

    def _resolve(self, field: str, typed: str, rows: Sequence[Mapping[str, Any]]) -> list[str]:
        """The columns that the user means by a name, a path, a position, or for a list field `2-5` or `a,b`."""
        names = list(self.names)
        if typed in self.names:
            return [typed]
        if re.fullmatch(r"[0-9]{1,4}", typed) and 1 <= int(typed) <= len(names):
            return [names[int(typed) - 1]]
        if field in LIST_FIELDS and (span := re.fullmatch(r"([0-9]{1,4}) *- *([0-9]{1,4})", typed)):
            if 1 <= int(span[1]) <= int(span[2]) <= len(names):
                return names[int(span[1]) - 1 : int(span[2])]
        elif field in LIST_FIELDS and "," in typed:
            return [column for part in typed.split(",") for column in self._resolve(field, part.strip(), rows)]
        elif "." in typed and any(value_at(cells, typed) is not None for cells in rows):
            return [typed]
        elif alike := [name for name in names if column_key(name) == column_key(typed)]:
            return alike[:1]
        near = "".join(f" Did you mean {name!r}?" for name in get_close_matches(typed, names, n=1))
        raise Refusal(
            f"--column {field}={typed} names nothing; the columns, counted from 1, are {self.listed()}.{near}"
        )

    def _assign(self, names: tuple[str, ...]) -> Columns:
        free = [name for name in names if column_key(name) not in self._taken]
        own = own_places(free)
        places = {place: name for place, name in own.items() if place[0] not in self.chosen}
        whole = {field: name for (field, at), name in places.items() if at is None}
        items: dict[str, list[str]] = {}
        for field, _, name in sorted((field, at, name) for (field, at), name in places.items() if at is not None):
            items.setdefault(field, []).append(name)
        for field, columns in self.chosen.items():
            if len(columns) == 1:
                whole[field] = columns[0]
            elif columns:
                items[field] = columns
        for field in _ALIASES:
            if field not in (*whole, *items, *self.chosen) and (
                alias := self._alias(field, whole, "options" in (*whole, *items))
            ):
                if len(spelled := [name for name in free if column_key(name) == alias]) > 1:
                    raise _two_candidates(field, spelled)
                if spelled:
                    whole[field] = spelled[0]

        used = {*whole.values(), *(name for columns in items.values() for name in columns)}
        used |= {_start_of(column, names) or column for column in used if column not in names}
        # Under its own name, a column that the user passed over would become the field again once it is written.
        other = {name: f"{name} (not used)" if name in own.values() else name for name in names if name not in used}
        return Columns(whole, items, other)

    def _alias(self, field: str, whole: Mapping[str, str], has_options: bool) -> str | None:
        taken = self._taken | {column_key(name) for name in whole.values()}
        found = [
            key
            for key in _ALIASES[field]
            if key in self._filled and key not in taken and aliases.ONLY_BESIDE.get(key, key) in self.keys
            if not (key == "answer" and self.keys & aliases.MAKE_ANSWER_AN_OUTPUT)
            if has_options or key not in aliases.BESIDE_OPTIONS
        ]
        found = [key for key in found if key not in aliases.LAST_RESORT] or found
        found = [key for key in found if not any((other, key) in aliases.PREFERRED for other in found)]
        if len(found) > 1:
            raise _two_candidates(field, [self._filled[key] for key in found])
        return found[0] if found else None


def _names_of(cells: Mapping[str, Any]) -> tuple[str, ...]:
    """AI2's sets nest the stem and the options in `question`, and evaluation tools nest everything."""
    if isinstance(nested := cells.get("question"), dict) and "stem" in nested:
        return (*(f"question.{part}" for part in nested), *(name for name in cells if name != "question"))
    wrappers = [name for name in aliases.WRAPPERS if isinstance(cells.get(name), dict)]
    if not wrappers or any(column_key(name) in QUESTION_NAMES for name in cells):
        return tuple(cells)
    parts = (f"{name}.{part}" for name in wrappers for part in cells[name])
    return (*parts, *(name for name in cells if name not in wrappers))


def own_places(names: Sequence[str]) -> dict[tuple[str, int | None], str]:
    """The columns that have our own names, by field and, for one item of a list, its place."""
    keys = {name: column_key(name) for name in names}
    present = set(keys.values())
    # Only a run from A counts, so that a column such as `n` is no option.
    letters = list(takewhile(present.__contains__, LETTERS.lower())) if {"a", "b"} <= present else []
    places: dict[tuple[str, int | None], str] = {}
    for name, key in keys.items():
        place: tuple[str, int | None]
        if key in _OWN_FIELD:
            place = (_OWN_FIELD[key], None)
        elif key in letters:
            place = ("options", letters.index(key))
        elif item := _ITEM_COLUMN.fullmatch(key):
            place = (_OWN_FIELD[item[1] + "s"], int(item[2]) if item[2].isdigit() else LETTERS.index(item[2].upper()))
        else:
            continue
        if places.setdefault(place, name) != name:
            raise _two_candidates(place[0], [places[place], name])
    return places


def fields_aliased_by(names: Iterable[str]) -> list[str]:
    keys = {column_key(name) for name in names}
    return [field for field, known in _ALIASES.items() if keys.intersection(known)]


def _two_candidates(field: str, names: Sequence[str]) -> Refusal:
    return Refusal(
        f"The columns {names[0]!r} and {names[1]!r} both give the {field}; choose one with --column {field}=NAME."
    )
