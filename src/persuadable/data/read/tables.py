"""What all formats share: a row, the limits, and finding the header of a table."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile, islice, repeat
from pathlib import Path
from typing import Any

from persuadable.data.read.cells import column_key, is_blank
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn

MAX_BYTES = 250_000_000
MAX_ROWS = 500_000
HEADER_WITHIN = 50  # rows
BYTES_PER_VALUE = 8  # What a value counts for once it is unpacked, beside its text.

_LONGEST_NAME = 100  # characters
_CODE_FENCE = ["```"]  # This row ends a table that was copied from a chat.


@dataclass(frozen=True)
class Row:
    """One row's cells by column name, and its `place` as a user would look for it, such as `row 3` or `line 3`."""

    place: str
    cells: dict[str, Any]


@dataclass(frozen=True)
class HeaderRow:
    """A row that may be a table's header. The higher its `score`, the more it looks like one."""

    score: tuple[float, ...]
    line_index: int
    width: int


@dataclass(frozen=True)
class Header:
    """A description of the header to look for in a table, by column keys.

    Attributes:
        question_names: it has one of these. The first is the likeliest.
        other_names: they tell it from a title or a row that happens to hold such a word.
        absent: the table has none, and its columns go by their positions.
    """

    question_names: Sequence[str]
    other_names: Collection[str] = ()
    absent: bool = False

    def find(self, lines: Iterable[Sequence[str]]) -> HeaderRow | None:
        """Returns the likeliest header among the first rows. Where there is to be none, it is the widest row."""
        candidates = []
        for index, cells in enumerate(islice(lines, HEADER_WITHIN)):
            keys = {column_key(cell) for cell in cells if len(cell) < _LONGEST_NAME}
            filled = _count_filled(cells)
            if self.absent and filled:
                candidates.append(HeaderRow(score=(filled,), line_index=index, width=len(cells)))
            elif not keys.isdisjoint(self.question_names):
                known_names: float = sum(key in self.other_names for key in keys)
                if self.question_names[0] in keys:
                    known_names += 0.5  # This breaks a tie.
                has_several_columns = filled > 1
                width = filled if has_several_columns else len(cells)
                candidates.append(HeaderRow(score=(has_several_columns, known_names), line_index=index, width=width))
        return max(candidates, key=lambda candidate: candidate.score, default=None)

    def missing(self, path: Path) -> Refusal:
        """Returns the refusal for a file in which no header was found."""
        if self.absent:
            return Refusal(f"{path} holds no questions; add at least one.")
        return Refusal(
            f"{path} has no column named {self.question_names[0]!r} in its first {HEADER_WITHIN} rows. Name it with "
            "--column question=NAME, or with no header by position, as in --column question=1. Save text as UTF-8."
        )


def check_size(source: Path | str, *, size: int = 0, rows: int = 0) -> None:
    """Refuses a source with more bytes or more rows than the limits allow."""
    if size > MAX_BYTES:
        raise Refusal(f"{source} holds more than the limit of {MAX_BYTES // 10**6} MB; split it into smaller files.")
    if rows > MAX_ROWS:
        raise Refusal(f"{source} has more than the limit of {MAX_ROWS:,} rows; split it into smaller files.")


def within_limits(source: Path | str, rows: Iterable[Row]) -> list[Row]:
    """Returns the rows that are not empty. Reading stops at the first that is too many, and refuses the source."""
    filled_rows = (row for row in rows if not all(map(is_blank, row.cells.values())))
    kept_rows = list(islice(filled_rows, MAX_ROWS + 1))
    check_size(source, rows=len(kept_rows))
    return kept_rows


def cells_by_position(values: Iterable[Any]) -> dict[str, Any]:
    """Names the values of a row that has no header `column 1`, `column 2` and so on."""
    return {f"column {position}": value for position, value in enumerate(values, 1)}


def table_rows(
    path: Path, lines: Iterable[Sequence[str]], header: Header, header_index: int, remedy: str
) -> Iterator[Row]:
    """Yields the rows below a table's header. `remedy` is the advice for a row with text past the last column."""
    if header.absent:
        yield from _rows_without_header(path, lines, header)
        return
    numbered_lines = islice(enumerate(lines, 1), header_index, None)
    header_number, header_cells = next(numbered_lines)
    names = [name.strip() for name in header_cells]
    for name, count in Counter(names).items():
        if name and count > 1:
            raise Refusal(f"{path}, row {header_number}: two columns are named {name!r}; rename one of them.")
    width = max(position for position, name in enumerate(names, 1) if name)
    columns = [name or f"column {position}" for position, name in enumerate(names[:width], 1)]
    for number, cells in numbered_lines:
        # The header comes again where files were joined.
        if not any(cells) or [cell.strip() for cell in cells] in (names, _CODE_FENCE):
            continue
        if not all(map(is_blank, cells[width:])):
            raise Refusal(f"{path}, row {number}: there is text past the last column, {names[width - 1]!r}; {remedy}.")
        padded_cells = chain(cells, repeat(""))
        yield Row(f"row {number}", dict(zip(columns, padded_cells, strict=False)))


def _rows_without_header(path: Path, lines: Iterable[Sequence[str]], header: Header) -> Iterator[Row]:
    """Yields the rows of a table whose columns go by position. Skips a title, and refuses a header."""
    rows = (
        Row(f"row {number}", cells_by_position(cells))
        for number, cells in enumerate(lines, 1)
        if _count_filled(cells) and list(cells) != _CODE_FENCE
    )
    top_rows = list(islice(rows, HEADER_WITHIN))
    if not top_rows:
        return
    below_title = list(dropwhile(lambda row: _count_filled(row.cells.values()) == 1, top_rows)) or top_rows
    first_row = below_title[0]
    if len(below_title) < len(top_rows):
        warn(f"{path}: what stands above {first_row.place} fills one cell, and was skipped as a title.")
    known_names = sum(column_key(cell[:_LONGEST_NAME]) in header.other_names for cell in first_row.cells.values())
    if known_names > 1:
        raise Refusal(f"{path}, {first_row.place}: this is a header, so give --column question its name, not a number.")
    yield from below_title
    yield from rows


def _count_filled(cells: Iterable[str]) -> int:
    return sum(not is_blank(cell) for cell in cells)
