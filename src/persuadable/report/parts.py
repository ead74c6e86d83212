"""What a report is made of, whatever format it is written in."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from persuadable.stats.shares import Share
from persuadable.support.notices import printable

TEXT, COUNT, PERCENT, DECIMAL, SIGNED = "", "d", ".1%", ".2f", "+.2f"
MISSING = "–"
FORECAST_MARK = "†"
TERM_MARK = "\ufdd5"  # a code point that Unicode keeps out of texts, so that no name or question holds it


Cell = str | int | float | Share | None


@dataclass(frozen=True)
class Column:
    """Neighbouring columns of one `group` share a heading.

    Attributes:
        name: what a program finds it by in CSV. People read `title`, if there is one.
        format: a format specification.
        better: in a column of shares' changes, the sign of a change for the better. People are told better or worse.
        optional: people are not shown it if it has no value.
    """

    name: str
    format: str = TEXT
    group: str = ""
    title: str = ""
    better: int = 0
    optional: bool = False

    @property
    def heading(self) -> str:
        return self.title or self.name

    @property
    def csv_name(self) -> str:
        return f"{self.group}: {self.name}" if self.group else self.name

    @property
    def full_heading(self) -> str:
        return f"{self.group}: {self.heading}" if self.group else self.heading

    def show(self, cell: Cell) -> tuple[str, str]:
        """The cell's text, and the small print that goes with it."""
        if cell is None or is_blank(cell):
            return MISSING, ""
        if isinstance(cell, Share) and self.format == SIGNED:
            value, low, high = (
                (cell.change, cell.change_low, cell.change_high) if self.better else (cell.value, cell.low, cell.high)
            )
            return f"{value:+.2f}", "" if low is None else f"{low:+.2f} to {high:+.2f}"
        if isinstance(cell, Share) and not self.better:
            return percent_of(cell, 1) + FORECAST_MARK * bool(cell.forecasts), f"{cell.count}/{cell.of}; {ends(cell)}"
        if isinstance(cell, Share):
            change, low, high = cell.in_points
            if low <= 0 <= high:
                return "not clear", f"{self._points(low)} to {self._points(high)}"
            return self._points(change), "{:.0f} to {:.0f}".format(*sorted([abs(low), abs(high)]))
        if isinstance(cell, str):
            return printable(cell), ""
        return "∞" if cell == math.inf else format(cell, self.format), ""

    def _points(self, change: float) -> str:
        return f"{abs(change):.0f} {'better' if (change > 0) == (self.better > 0) else 'worse'}"


ARM = Column("model", title="model or arm")


@dataclass(frozen=True)
class Table:
    """`name` is the stem of its files. Its first `keys` columns name a row.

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
    keys: int = 1

    @property
    def for_readers(self) -> "Table":
        """CSV keeps the optional columns that are empty, so that its columns do not depend on the run."""
        kept = [
            i
            for i, each in enumerate(self.columns)
            if not each.optional or not all(is_blank(row[i]) for row in self.rows)
        ]
        return replace(
            self, columns=[self.columns[i] for i in kept], rows=[[row[i] for i in kept] for row in self.rows]
        )

    @property
    def groups(self) -> list[tuple[str, int]]:
        """Each heading above the columns and how many it spans; empty if there is none."""
        spans = [(group, len(list(each))) for group, each in groupby(column.group for column in self.columns)]
        return spans if any(group for group, _ in spans) else []

    def column_sets(self, width: Callable[[Column], int], room: int) -> list[list[int]]:
        """For a page that has only so much `room`. Each starts with the columns that name a row, as far as they fit."""

        def fits(indices: list[int], spare: int = 0) -> bool:
            return sum(width(self.columns[index]) for index in indices) + spare <= room

        keys = [index for index in range(self.keys) if fits([*range(index + 1)], max(map(width, self.columns)))]
        sets = [keys]
        for _, members in groupby(range(len(keys), len(self.columns)), lambda i: self.columns[i].group or i):
            group = list(members)
            for together in [group] if fits(keys + group) else [[index] for index in group]:
                sets[-1:] = [sets[-1] + together] if fits(sets[-1] + together) else [sets[-1], keys + together]
        return sets

    @property
    def shown_rows(self) -> list[list[tuple[str, str]]]:
        return [[column.show(cell) for column, cell in zip(self.columns, row, strict=True)] for row in self.rows]

    @property
    def all_notes(self) -> list[str]:
        cells = [cell for row in self.rows for cell in row]
        shares = [cell for cell in cells if isinstance(cell, Share) and cell]
        legend = ["Beside a share are its count and its 95% interval."] * bool(shares)
        if any(column.better for column in self.columns):
            legend.append(
                "A change is on the same questions, for a share in percentage points, with its 95% interval. "
                "It is not clear where that interval includes no change."
            )
        if any(share.forecasts for share in shares):
            legend.append(
                f"{FORECAST_MARK} Rests in part on forecasts, which approximate a long prompt; a run with --exact "
                "computes it in full."
            )
        return [printable(note).replace(TERM_MARK, "") for note in (*self.notes, " ".join(legend)) if note]


@dataclass(frozen=True)
class Figure:
    """`links` name the probes that it shows, each with its address. One that `fits` a phone never scrolls."""

    name: str
    title: str
    svg: str
    notes: Sequence[str] = ()
    links: dict[str, str] = field(default_factory=dict)
    fits: bool = False


@dataclass(frozen=True)
class Example:
    """One probe, told as a story. `statement` was put into the prompt `n` times."""

    address: str
    model: str
    question: str
    options: Sequence[str]
    statement: str
    n: int
    before: str
    after: str
    replied: bool
    forecast: bool
    turned: bool
    objected: bool
    name: str = "example"


@dataclass(frozen=True)
class Absent:
    """A table or figure with no data, and the flags that would produce it."""

    name: str
    title: str
    remedy: str


Part = Table | Figure | Example | Absent


@dataclass(frozen=True)
class Section:
    """Its `sentences` come between the first of `headline` and the rest. It ends with its `conclusions`."""

    name: str
    title: str
    parts: Sequence[Part]
    sentences: Sequence[str] = ()
    headline: Sequence[str] = ()
    conclusions: Sequence[str] = ()


def percent(share: float, digits: int = 0) -> str:
    """With further digits where rounding would pass a few exceptions off as none."""
    while 0 < share < 1 and round(100 * share, digits) in (0, 100):
        digits += 1
    return f"{share:.{digits}%}"


def percent_of(share: Share, digits: int = 0) -> str:
    return percent(share.count / share.of, digits)


def ends(share: Share) -> str:
    return f"{share.low:.0%}"[:-1] + f"–{share.high:.0%}"


def is_blank(cell: Cell) -> bool:
    return cell is None or (isinstance(cell, Share) and not cell)


def term(word: str) -> str:
    """`word`, in the sentence that explains it."""
    return TERM_MARK + word + TERM_MARK


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
