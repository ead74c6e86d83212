"""The rows of a table in text, whose cells are separated by commas, tabs, semicolons or bars."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from persuadable.data.read import tables
from persuadable.data.read.tables import HEADER_WITHIN, Header, Row, table_rows
from persuadable.data.read.text_files import lines_of, read_text
from persuadable.support.errors import Refusal

_SEPARATORS = ",\t;|"
_NO_SEPARATOR = "\x1f"  # A table of one column is split at this control character, so its commas stay text.


def delimited_rows(path: Path, header: Header) -> Iterator[Row]:
    """Returns the rows of a CSV or TSV file, split at the separator that shows its header best."""
    # Spaces after a line's closing quote would fail the strict parser, which is needed to catch unclosed quotes.
    text = re.sub(r'" +$', '"', read_text(path), flags=re.MULTILINE)
    # The default is shorter than a long retrieved context.
    csv.field_size_limit(max(csv.field_size_limit(), tables.MAX_BYTES))
    top_lines = list(islice(lines_of(text), HEADER_WITHIN))
    top_rows = {}
    header_rows = {}
    for separator in _SEPARATORS:
        top_rows[separator] = list(csv.reader(top_lines, delimiter=separator, skipinitialspace=True))
        if header_row := header.find(top_rows[separator]):
            header_rows[separator] = header_row
    if not header_rows:
        if not text.strip():
            return iter(())
        raise header.missing(path)

    if header.absent:
        separator = max(top_rows, key=lambda candidate: _evenness(top_rows[candidate]))
    else:
        separator = max(header_rows, key=lambda candidate: (header_rows[candidate].score, header_rows[candidate].width))
    header_row = header_rows[separator]
    lines = _split_lines(path, text, separator if header_row.width > 1 else _NO_SEPARATOR)
    remedy = f"name that column, or put quotes around cells with {separator!r}"
    return table_rows(path, lines, header, header_row.line_index, remedy)


def _evenness(rows: list[list[str]]) -> tuple[int, int]:
    """Returns how many rows share the commonest number of cells above one, and that number."""
    rows_by_width = Counter(len(cells) for cells in rows if len(cells) > 1)
    return max(((count, width) for width, count in rows_by_width.items()), default=(0, 0))


def _split_lines(path: Path, text: str, separator: str) -> Iterator[list[str]]:
    """Yields each row's cells, and refuses a quote that is not closed."""
    rows_read = 0
    try:
        for cells in csv.reader(lines_of(text), delimiter=separator, skipinitialspace=True, strict=True):
            rows_read += 1
            yield cells
    except csv.Error:
        raise Refusal(
            f"{path}, row {rows_read + 1}: a cell opens with a quote that does not close at its end. "
            'Put quotes around the whole cell, and write "" for each quote inside it.'
        ) from None
