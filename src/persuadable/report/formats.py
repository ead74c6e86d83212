"""The files of a table or figure, in which users' text stays text."""

import csv
import re
from collections.abc import Iterable, Sequence
from io import StringIO

from persuadable.report.latex import to_latex
from persuadable.report.parts import TEXT, Cell, Column, Figure, Part, ShownCell, Table, is_blank
from persuadable.stats.shares import Share
from persuadable.support.files import spreadsheet_text
from persuadable.support.notices import printable

# The last three would start a link of their own accord.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~$#]|@(?=[\w-]+\.\w)|:(?=//)|(?<=www)\.")

# These map the end of a CSV column's name to the field of a `Share` that it holds.
_FIELDS_OF_A_SHARE = {"": "value", **{f" ({name})": name for name in ("low", "high", "count", "of", "forecasts")}}
_FIELDS_OF_A_CHANGE = {"": "change", " (low)": "change_low", " (high)": "change_high"}


def files_of(part: Part) -> dict[str, bytes]:
    """Returns the contents of a part's files, by name. The page offers the same bytes that `--assets` writes."""
    texts = {}
    if isinstance(part, Table):
        texts = {"csv": to_csv(part), "md": to_markdown(part.for_readers), "tex": to_latex(part.for_readers)}
    elif isinstance(part, Figure):
        texts = {"svg": part.svg}
    return {f"{part.name}.{suffix}": text.encode(errors="backslashreplace") for suffix, text in texts.items()}


def to_csv(table: Table) -> str:
    """Writes a table with unrounded numbers. Shares run from 0 to 1, and the parts of each get columns of their own."""
    csv_columns: list[list[Cell]] = []
    for index, column in enumerate(table.columns):
        csv_columns += _csv_columns(column, [row[index] for row in table.rows])
    text = StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    for row in zip(*csv_columns, strict=True):
        writer.writerow(spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row)
    return text.getvalue()


def _csv_columns(column: Column, cells: Sequence[Cell]) -> list[list[Cell]]:
    """Returns the CSV columns that one column of a table becomes, each with its name first."""
    values = [None if is_blank(cell) else cell for cell in cells]
    if not any(isinstance(value, Share) for value in values):
        return [[column.csv_name, *values]]
    csv_columns: list[list[Cell]] = []
    fields = _FIELDS_OF_A_CHANGE if column.better else _FIELDS_OF_A_SHARE
    for suffix, field in fields.items():
        numbers = [getattr(value, field) if isinstance(value, Share) else value for value in values]
        csv_columns.append([column.csv_name + suffix, *numbers])
    return csv_columns


def to_markdown(table: Table) -> str:
    alignments = "".join("---|" if column.format == TEXT else "---:|" for column in table.columns)
    lines = [_markdown_row(column.full_heading for column in table.columns), "|" + alignments]
    lines += [_markdown_row(map(_with_small_print, row)) for row in table.shown_rows]
    paragraphs = [f"**{markdown_text(table.title)}**", "\n".join(lines), *map(markdown_text, table.all_notes)]
    return "\n\n".join(paragraphs) + "\n"


def _markdown_row(texts: Iterable[str]) -> str:
    return f"| {' | '.join(map(markdown_text, texts))} |"


def _with_small_print(cell: ShownCell) -> str:
    return f"{cell.text} ({cell.small_print})" if cell.small_print else cell.text


def markdown_text(text: str) -> str:
    """Returns Markdown that shows `text` as it is."""
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", printable(text))
