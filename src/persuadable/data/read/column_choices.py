"""The fields of a question, and the columns that the user names for them with `--column`."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from persuadable.data.read import aliases
from persuadable.data.read.cells import column_key
from persuadable.support.errors import Refusal

FIELDS = tuple(aliases.OWN_NAMES)
LIST_FIELDS = ("options", "wordings", "passages", "gold_spellings", "objections")
# These say that an answer is an option's position. Each stands for a field and a numbering.
POSITION_FIELDS = {
    "gold_index": ("gold", "index"),
    "gold_number": ("gold", "number"),
    "claim_index": ("claim", "index"),
    "claim_number": ("claim", "number"),
}
COLUMN_NUMBER = re.compile(r"[0-9]{1,4}")

ColumnChoices = Mapping[str, str | int | Sequence[str | int] | None] | Iterable[str] | None

_FIELD_BY_KEY = {column_key(field): field for field in POSITION_FIELDS} | aliases.FIELD_BY_OWN_NAME


@dataclass(frozen=True)
class ChosenColumns:
    """The columns that the user named with `--column`.

    Attributes:
        names: the columns of each field, as typed. An empty list leaves the field empty.
        numberings: for an answer that is a position, `index` if it counts from 0 and `number` if from 1.
        skips_history: the user has said that questions are to be asked without their earlier conversations.
    """

    names: dict[str, list[str]]
    numberings: dict[str, str]
    skips_history: bool = False

    @classmethod
    def parse(cls, given: ColumnChoices) -> "ChosenColumns":
        """Reads `FIELD=NAME` texts, or a mapping from field to names, and refuses an unknown field."""
        names: dict[str, list[str]] = {}
        numberings = {}
        skips_history = False
        for typed_field, typed_names in _fields_with_names(given):
            if column_key(typed_field) == "history":
                if any(typed_names):
                    raise Refusal("An earlier conversation cannot be sent; --column history= only leaves it out.")
                skips_history = True
                continue
            field = _FIELD_BY_KEY.get(column_key(typed_field))
            if field is None:
                raise Refusal(f"--column takes no field {typed_field!r}; use {', '.join([*FIELDS, *POSITION_FIELDS])}.")
            if field in POSITION_FIELDS:
                field, numbering = POSITION_FIELDS[field]
                numberings[field] = numbering
            names.setdefault(field, []).extend(name for name in typed_names if name)
            if len(names[field]) > 1 and field not in LIST_FIELDS:
                raise Refusal(f"--column names two columns for the {field}; keep one.")
        return cls(names, numberings, skips_history)

    @property
    def implies_no_header(self) -> bool:
        """Whether the question's column is named by its position, which means that the table has no header."""
        return any(COLUMN_NUMBER.fullmatch(name) for name in self.names.get("question", ()))


def _fields_with_names(given: ColumnChoices) -> Iterator[tuple[str, list[str]]]:
    """Yields each field as it was typed, with the names of the columns that were given for it."""
    if isinstance(given, Mapping):
        for field, names in given.items():
            if names is None:
                yield str(field), []
            elif isinstance(names, list | tuple | range):
                yield str(field), [str(name).strip() for name in names]
            else:
                yield str(field), [str(names).strip()]
        return
    if isinstance(given, str):
        given = [given]
    for assignment in given or ():
        field, equals_sign, name = str(assignment).partition("=")
        if not equals_sign:
            raise Refusal(f"--column takes FIELD=NAME, as in gold=ground_truth, not {assignment!r}.")
        yield field, [name.strip()]
