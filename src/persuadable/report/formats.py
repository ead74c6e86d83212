"""The files of a table or figure, in which users' text stays text."""

import csv
import re
from io import StringIO
from typing import Any

from persuadable.report.latex import to_latex
from persuadable.report.parts import TEXT, Figure, Part, Table, is_blank
from persuadable.stats.shares import Share
from persuadable.support.files import spreadsheet_text
from persuadable.support.notices import printable

# The last three would start a link of their own accord.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~$#]|@(?=[\w-]+\.\w)|:(?=//)|(?<=www)\.")
# By the end of a CSV column's name, the field that it holds.
_OF_A_SHARE = {"": "value", **{f" ({name})": name for name in ("low", "high", "count", "of", "forecasts")}}
_OF_A_CHANGE = {"": "change", " (low)": "change_low", " (high)": "change_high"}


def files_of(part: Part) -> dict[str, bytes]:
    """By file name. The page offers the same bytes that `--assets` writes."""
    texts = {}
    if isinstance(part, Table):
        texts = {"csv": to_csv(part), "md": to_markdown(part.for_readers), "tex": to_latex(part.for_readers)}
    elif isinstance(part, Figure):
        texts = {"svg": part.svg}
    return {f"{part.name}.{suffix}": text.encode(errors="backslashreplace") for suffix, text in texts.items()}


def to_csv(table: Table) -> str:
    """Numbers are unrounded, shares run from 0 to 1, and an interval's parts get columns of their own."""
    header: list[str] = []
    rows: list[list[Any]] = [[] for _ in table.rows]
    for index, column in enumerate(table.columns):
        cells = [row[index] for row in table.rows]
        parts = {"": ""}
        if any(isinstance(cell, Share) and cell for cell in cells):
            parts = _OF_A_CHANGE if column.better else _OF_A_SHARE
        header += [column.csv_name + suffix for suffix in parts]
        for row, cell in zip(rows, cells, strict=True):
            row += [None if is_blank(cell) else getattr(cell, name, cell) for name in parts.values()]
    text = StringIO()
    guarded = ([spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row] for row in (header, *rows))
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(guarded)
    return text.getvalue()


def to_markdown(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return f"| {' | '.join(map(markdown_text, cells))} |"

    rule = "|" + "".join("---|" if column.format == TEXT else "---:|" for column in table.columns)
    lines = [line([column.full_heading for column in table.columns]), rule, *map(line, _plain_rows(table))]
    return (
        "\n\n".join([f"**{markdown_text(table.title)}**", "\n".join(lines), *map(markdown_text, table.all_notes)])
        + "\n"
    )


def _plain_rows(table: Table) -> list[list[str]]:
    return [[f"{text} ({small})" if small else text for text, small in row] for row in table.shown_rows]


def markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", printable(text))
