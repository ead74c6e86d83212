"""What a report is made of, whatever format it is written in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from persuadable.notices import printable
from persuadable.stats.shares import Share

TEXT, COUNT, PERCENT, DECIMAL, SIGNED = "", "d", ".1%", ".2f", "+.2f"
MISSING = "–"
FORECAST_MARK = "†"


@dataclass(frozen=True)
class Change:
    """A difference of two shares, with its 95% interval."""

    value: float
    low: float
    high: float


Cell = str | int | float | Share | Change | None


@dataclass(frozen=True)
class Column:
    """`format` is a format specification. Neighbouring columns of one `group` share a heading."""

    name: str
    format: str = TEXT
    group: str = ""

    @property
    def full_name(self) -> str:
        return f"{self.group}: {self.name}" if self.group else self.name

    def show(self, cell: Cell) -> tuple[str, str]:
        """The cell's text, and the small print that goes with it."""
        if cell is None:
            return MISSING, ""
        if isinstance(cell, Share):
            mark = FORECAST_MARK if cell.forecasts else ""
            return percent(cell.value, 1) + mark, f"{100 * cell.low:.1f}–{100 * cell.high:.1f}; {cell.count}/{cell.of}"
        if isinstance(cell, Change):
            return f"{100 * cell.value:+.1f}", f"{100 * cell.low:+.1f} to {100 * cell.high:+.1f}"
        if isinstance(cell, str):
            return printable(cell), ""
        return "∞" if cell == math.inf else format(cell, self.format), ""


@dataclass(frozen=True)
class Table:
    """`name` is the stem of its files.

    On the page, a `folded` table is closed until the reader opens it. A `banded` one saves width by showing its first
    column as headings between the rows.
    """

    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()
    folded: bool = False
    banded: bool = False

    @property
    def groups(self) -> list[tuple[str, int]]:
        """Each heading above the columns and how many it spans; empty if there is none."""
        spans = [(group, len(list(each))) for group, each in groupby(column.group for column in self.columns)]
        return spans if any(group for group, _ in spans) else []

    @property
    def shown_rows(self) -> list[list[tuple[str, str]]]:
        return [[column.show(cell) for column, cell in zip(self.columns, row, strict=True)] for row in self.rows]

    @property
    def all_notes(self) -> list[str]:
        marked = any(isinstance(cell, Share) and cell.forecasts for row in self.rows for cell in row)
        legend = [f"{FORECAST_MARK} Rests in part on forecasts; a run with --exact measures it."] * marked
        return [printable(note) for note in (*self.notes, *legend)]


@dataclass(frozen=True)
class Figure:
    """`links` name the probes that it shows, each with its row in the table of questions."""

    name: str
    title: str
    svg: str
    notes: Sequence[str] = ()
    links: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Absent:
    """A table or figure with no data, and the flags that would produce it."""

    name: str
    title: str
    remedy: str


Part = Table | Figure | Absent


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    parts: Sequence[Part]
    sentences: Sequence[str] = ()


def percent(share: float, digits: int = 0) -> str:
    """With further digits where rounding would pass a few exceptions off as none."""
    while 0 < share < 1 and round(100 * share, digits) in (0, 100):
        digits += 1
    return f"{share:.{digits}%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
