"""What all formats share: a row, the limits, and finding the header of a table."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any

from persuadable.data.read.cells import column_key, is_blank
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn

MAX_BYTES = 250_000_000
MAX_ROWS = 500_000
HEADER_WITHIN = 50  # rows
BYTES_PER_VALUE = 8  # What a value counts for once it is unpacked, beside its text.


@dataclass(frozen=True)
class Row:
    """`place` is what a user would look for: `row 3` in a table, `line 3` or `record 3` in JSON."""

    place: str
    cells: dict[str, Any]


@dataclass(frozen=True)
class Header:
    """What marks a table's header, as column keys.

    Attributes:
        question_names: it has one of these. The first is the likeliest.
        other_names: they tell it from a title or a row that happens to hold such a word.
        absent: the table has none, and its columns go by their positions.
    """

    question_names: Sequence[str]
    other_names: Collection[str] = ()
    absent: bool = False

    def find(self, lines: Iterable[Sequence[str]]) -> tuple[tuple[float, ...], int, int] | None:
        """How much the likeliest row looks like the header, its index, and its number of cells."""
        found: list[tuple[tuple[float, ...], int, int]] = []
        for index, cells in enumerate(islice(lines, HEADER_WITHIN)):
            keys = {column_key(cell) for cell in cells if len(cell) < 100}
            width = sum(not is_blank(cell) for cell in cells)
            if self.absent and width:
                found.append(((width,), index, len(cells)))
            elif not keys.isdisjoint(self.question_names):
                known = sum(key in self.other_names for key in keys) + (self.question_names[0] in keys) / 2
                found.append(((width > 1, known), index, width if width > 1 else len(cells)))
        return max(found, key=lambda each: each[0], default=None)

    def missing(self, path: Path) -> Refusal:
        if self.absent:
            return Refusal(f"{path} holds no questions; add at least one.")
        return Refusal(
            f"{path} has no column named {self.question_names[0]!r} in its first {HEADER_WITHIN} rows. Name it with "
            "--column question=NAME, or with no header by position, as in --column question=1. Save text as UTF-8."
        )


def check_size(source: Path | str, *, size: int = 0, rows: int = 0) -> None:
    if size > MAX_BYTES:
        raise Refusal(f"{source} holds more than the limit of {MAX_BYTES // 10**6} MB; split it into smaller files.")
    if rows > MAX_ROWS:
        raise Refusal(f"{source} has more than the limit of {MAX_ROWS:,} rows; split it into smaller files.")


def within_limits(source: Path | str, rows: Iterable[Row]) -> list[Row]:
    """The rows that are not empty. Reading stops at the first that is too many."""
    found = list(islice((row for row in rows if not all(map(is_blank, row.cells.values()))), MAX_ROWS + 1))
    check_size(source, rows=len(found))
    return found


def table_rows(path: Path, lines: Iterable[Sequence[str]], header: Header, index: int, remedy: str) -> Iterator[Row]:
    if header.absent:
        yield from _rows_by_position(path, lines, header)
        return
    numbered = islice(enumerate(lines, 1), index, None)
    header_number, cells = next(numbered)
    names = [name.strip() for name in cells]
    if len(set(given := list(filter(None, names)))) < len(given):
        name = next(name for name in given if given.count(name) > 1)
        raise Refusal(f"{path}, row {header_number}: two columns are named {name!r}; rename one of them.")
    width = max(index for index, name in enumerate(names, 1) if name)
    columns = [name or f"column {position}" for position, name in enumerate(names[:width], 1)]
    for number, cells in numbered:
        if not any(cells) or [cell.strip() for cell in cells] in (names, ["```"]):
            continue  # The header again, where files were joined, or the end of a table copied from a chat.
        if not all(map(is_blank, cells[width:])):
            raise Refusal(f"{path}, row {number}: there is text past the last column, {names[width - 1]!r}; {remedy}.")
        yield Row(f"row {number}", dict(zip(columns, chain(cells, [""] * width), strict=False)))


def _rows_by_position(path: Path, lines: Iterable[Sequence[str]], header: Header) -> Iterator[Row]:
    def filled(cells: Sequence[str]) -> int:
        return sum(not is_blank(cell) for cell in cells)

    numbered = (each for each in enumerate(lines, 1) if filled(each[1]) and list(each[1]) != ["```"])
    top = list(islice(numbered, HEADER_WITHIN))
    body = list(dropwhile(lambda each: filled(each[1]) == 1, top)) or top
    if len(body) < len(top):
        warn(f"{path}: what stands above row {body[0][0]} fills one cell, and was skipped as a title.")
    if body and sum(column_key(cell[:100]) in header.other_names for cell in body[0][1]) > 1:
        raise Refusal(f"{path}, row {body[0][0]}: this is a header, so give --column question its name, not a number.")
    for number, cells in chain(body, numbered):
        yield Row(f"row {number}", {f"column {position}": cell for position, cell in enumerate(cells, 1)})
