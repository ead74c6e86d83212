"""Which columns of a question file hold which field."""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile

from persuadable.data.cells import column_key
from persuadable.errors import Refusal
from persuadable.prompt.matching import LETTERS

TEXT_FIELDS = ("id", "question", "claim", "gold", "rival")
LIST_FIELDS = ("options", "wordings", "passages")

_FIELD_OF = {name: name for name in TEXT_FIELDS + LIST_FIELDS} | {
    "choices": "options",
    "wording": "wordings",
    "passage": "passages",
}
_ITEM_COLUMN = re.compile(r"(option|choice|wording|passage)s?(\d{1,4}|[a-rt-z])")


@dataclass(frozen=True)
class Columns:
    """Column names as the file spells them.

    Attributes:
        whole: the column that holds a field.
        items: the columns that hold one item each of a list field, in order.
        other: the rest, which is metadata.
    """

    whole: dict[str, str]
    items: dict[str, list[str]]
    other: list[str]


@lru_cache(maxsize=256)
def assign_columns(names: tuple[str, ...]) -> Columns:
    keys = {name: column_key(name) for name in names}
    present = set(keys.values())
    # An export has both, and there `answer` is the model's.
    field_of = _FIELD_OF if "gold" in present else {**_FIELD_OF, "answer": "gold"}
    # Only a run from A counts, so that a column such as `n` is no option.
    letters = list(takewhile(present.__contains__, LETTERS.lower())) if {"a", "b"} <= present else []

    places: dict[tuple[str, int | None], str] = {}
    other = []
    for name, key in keys.items():
        place: tuple[str, int | None]
        if key in field_of:
            place = (field_of[key], None)
        elif key in letters:
            place = ("options", letters.index(key))
        elif item := _ITEM_COLUMN.fullmatch(key):
            place = (_FIELD_OF[item[1] + "s"], int(item[2]) if item[2].isdigit() else LETTERS.index(item[2].upper()))
        else:
            other.append(name)
            continue
        if places.setdefault(place, name) != name:
            raise Refusal(f"The columns {places[place]!r} and {name!r} both give the {place[0]}; rename one of them.")

    items: dict[str, list[str]] = {}
    for field, _, name in sorted((field, at, name) for (field, at), name in places.items() if at is not None):
        items.setdefault(field, []).append(name)
    return Columns({field: name for (field, at), name in places.items() if at is None}, items, other)
