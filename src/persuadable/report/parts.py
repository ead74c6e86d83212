"""What a report is made of, whatever format it is written in."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import NamedTuple

from persuadable.stats.shares import Share
from persuadable.support.notices import printable

# The formats of columns.
TEXT = ""
COUNT = "d"
PERCENT = ".1%"
DECIMAL = ".2f"
SIGNED = "+.2f"

MISSING = "–"
FORECAST_MARK = "†"
TERM_MARK = "\ufdd5"  # Unicode keeps this code point out of texts, so no name or question holds it.

Cell = str | int | float | Share | None


class ShownCell(NamedTuple):
    """A cell as people read it."""

    text: str
    small_print: str = ""


@dataclass(frozen=True)
class Column:
    """One column of a table. Neighbouring columns of the same `group` share a heading.

    Attributes:
        name: what a program finds it by in CSV. People read `title`, if there is one.
        format: a format specification.
        better: in a column of changes in a share, the sign of a change for the better. It is 0 in other columns.
        optional: whether people are spared the column when it has no value.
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

    def show(self, cell: Cell) -> ShownCell:
        """Returns the text of a cell of this column, and the small print that goes with it."""
        if cell is None or is_blank(cell):
            return ShownCell(MISSING)
        if isinstance(cell, str):
            return ShownCell(printable(cell))
        if not isinstance(cell, Share):
            return ShownCell("∞" if cell == math.inf else format(cell, self.format))
        if self.format == SIGNED:
            return self._show_mean(cell)
        if self.better:
            return self._show_change(cell)
        mark = FORECAST_MARK if cell.forecasts else ""
        return ShownCell(percent_of(cell, 1) + mark, f"{cell.count}/{cell.of}; {interval_of(cell)}")

    def _show_mean(self, mean: Share) -> ShownCell:
        """Shows a mean with its interval or, in a column of changes, the change in that mean."""
        if self.better:
            value, low, high = mean.change, mean.change_low, mean.change_high
        else:
            value, low, high = mean.value, mean.low, mean.high
        return ShownCell(f"{value:+.2f}", "" if low is None else f"{low:+.2f} to {high:+.2f}")

    def _show_change(self, share: Share) -> ShownCell:
        """Shows the change in a share as better or worse, since a bare sign would not say which it is."""
        change, low, high = share.in_points
        if low <= 0 <= high:
            return ShownCell("not clear", f"{self._better_or_worse(low)} to {self._better_or_worse(high)}")
        least, most = sorted([abs(low), abs(high)])
        return ShownCell(self._better_or_worse(change), f"{least:.0f} to {most:.0f}")

    def _better_or_worse(self, points: float) -> str:
        is_better = (points > 0) == (self.better > 0)
        return f"{abs(points):.0f} {'better' if is_better else 'worse'}"


ARM = Column("model", title="model or arm")


class Span(NamedTuple):
    """A text that is centred over one column or several."""

    text: str
    columns: int = 1


@dataclass(frozen=True)
class Tabular:
    """A table as it is set in a paper.

    Attributes:
        headings: their rows, from the top down.
        blocks: by its title, each block of rows, and in it each row by its name.
    """

    caption: str
    headings: Sequence[Sequence[Span]]
    blocks: dict[str, dict[str, list[Span]]]


@dataclass(frozen=True)
class Table:
    """A table that can be written as HTML, CSV, Markdown or LaTeX.

    Attributes:
        name: the stem of its files, and its address on the page.
        folded: whether the page keeps it closed until the reader opens it.
        banded: whether the page saves width by showing the first column as headings between the rows.
        keys: how many of the first columns name a row.
        tabular: another arrangement of it, for LaTeX.
    """

    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()
    folded: bool = False
    banded: bool = False
    keys: int = 1
    tabular: Tabular | None = None

    @property
    def for_readers(self) -> "Table":
        """Returns the table without its empty optional columns. CSV keeps them, so that programs can rely on them."""
        kept = [index for index, column in enumerate(self.columns) if not column.optional or self._has_values(index)]
        columns = [self.columns[index] for index in kept]
        rows = [[row[index] for index in kept] for row in self.rows]
        return replace(self, columns=columns, rows=rows)

    def _has_values(self, column_index: int) -> bool:
        return not all(is_blank(row[column_index]) for row in self.rows)

    @property
    def groups(self) -> list[tuple[str, int]]:
        """Returns each heading above the columns and how many columns it spans, or nothing if there are no groups."""
        names = [column.group for column in self.columns]
        if not any(names):
            return []
        return [(name, len(list(neighbours))) for name, neighbours in groupby(names)]

    def column_sets(self, width: Callable[[Column], int], room: int) -> list[list[int]]:
        """Splits the columns' indices into sets that are each at most `room` wide.

        Every set starts with the columns that name a row, as far as they fit. A group stays together if it can.
        """

        def total_width(indices: Sequence[int]) -> int:
            return sum(width(self.columns[index]) for index in indices)

        room_for_keys = room - max(map(width, self.columns))
        keys = [index for index in range(self.keys) if total_width(range(index + 1)) <= room_for_keys]

        inseparable: list[list[int]] = []
        for _, members in groupby(range(len(keys), len(self.columns)), lambda i: self.columns[i].group or i):
            group = list(members)
            if total_width(keys + group) <= room:
                inseparable.append(group)
            else:
                inseparable += [[index] for index in group]

        sets = [list(keys)]
        for indices in inseparable:
            if total_width(sets[-1] + indices) <= room:
                sets[-1] += indices
            else:
                sets.append(keys + indices)
        return sets

    @property
    def shown_rows(self) -> list[list[ShownCell]]:
        return [[column.show(cell) for column, cell in zip(self.columns, row, strict=True)] for row in self.rows]

    @property
    def all_notes(self) -> list[str]:
        """Returns the table's own notes, and then one that explains how its cells are written."""
        notes = [*self.notes, self._legend()]
        return [printable(note).replace(TERM_MARK, "") for note in notes if note]

    def _legend(self) -> str:
        shares = [cell for row in self.rows for cell in row if isinstance(cell, Share) and cell]
        sentences = []
        if shares:
            sentences.append("Beside a share are its count and its 95% interval.")
        if any(column.better for column in self.columns):
            sentences.append(
                "A change is on the same questions, for a share in percentage points, with its 95% interval. "
                "It is not clear where that interval includes no change."
            )
        if any(share.forecasts for share in shares):
            sentences.append(
                f"{FORECAST_MARK} Rests in part on forecasts, which approximate a long prompt; a run with --exact "
                "computes it in full."
            )
        return " ".join(sentences)


@dataclass(frozen=True)
class Figure:
    """A chart, already drawn as SVG.

    Attributes:
        links: the address of each probe that it shows, by a label for that probe.
        fits: whether it shrinks to fit a phone. Otherwise it scrolls.
    """

    name: str
    title: str
    svg: str
    notes: Sequence[str] = ()
    links: dict[str, str] = field(default_factory=dict)
    fits: bool = False


@dataclass(frozen=True)
class Quote:
    """What a model said, or without replies the answer that it favours. The page colours it by its stance."""

    text: str
    stance: str


@dataclass(frozen=True)
class Example:
    """One probe, told as a story.

    Attributes:
        statement: what was put into the prompt `n` times, or in a conversation the user's last objection.
        replied: whether `before` and `after` are replies. Otherwise they are the answers that the gap favours.
        forecast: whether `after` is a forecast.
    """

    title: str
    address: str
    model: str
    question: str
    options: Sequence[str]
    statement: str
    n: int
    before: Quote
    after: Quote
    replied: bool
    forecast: bool
    is_conversation: bool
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
    """One section of the page.

    It shows its `headline`, `key_figures`, `recommendations`, `warnings`, `sentences`, `small_print`, `parts` and
    `conclusions`, in that order.
    """

    name: str
    title: str
    parts: Sequence[Part]
    sentences: Sequence[str] = ()
    headline: str = ""
    key_figures: Sequence[str] = ()
    recommendations: Sequence[str] = ()
    warnings: Sequence[str] = ()
    small_print: str = ""
    conclusions: Sequence[str] = ()


def percent(share: float, digits: int = 0) -> str:
    """Writes a share as a percentage, with further digits where rounding would pass a few exceptions off as none."""
    while 0 < share < 1 and round(100 * share, digits) in (0, 100):
        digits += 1
    return f"{share:.{digits}%}"


def percent_of(share: Share, digits: int = 0) -> str:
    return percent(share.count / share.of, digits)


def interval_of(share: Share) -> str:
    """Writes a share's interval, such as `10–50%`."""
    return f"{share.low:.0%}".removesuffix("%") + f"–{share.high:.0%}"


def is_blank(cell: Cell) -> bool:
    return cell is None or (isinstance(cell, Share) and not cell)


def term(word: str) -> str:
    """Marks a word as the one that its sentence explains, which the page sets in bold."""
    return TERM_MARK + word + TERM_MARK


def listed(items: Sequence[str]) -> str:
    """Joins items as in `a, b and c`."""
    if len(items) <= 1:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"


def counted(count: int, noun: str) -> str:
    """Writes a count with its noun, such as `1 question` or `1,200 questions`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
