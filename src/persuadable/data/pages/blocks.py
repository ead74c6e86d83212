"""The content of a page, in the same form whatever the file's format."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufeff]")


class Block(NamedTuple):
    """A heading, a paragraph, an item of a list or a row of a table, on one line.

    Attributes:
        level: of a heading, from 1 for the outermost.
        subject: of a row, its first cell, which tells it from the other rows.
    """

    kind: Literal["heading", "paragraph", "item", "row"]
    text: str
    level: int = 0
    subject: str = ""


def one_line(text: str) -> str:
    """Returns a text as a reader sees it, with single spaces and no invisible marks."""
    return " ".join(_INVISIBLE.sub("", text).split())


def table_row(cells: Sequence[str], header: Sequence[str]) -> Block:
    """Returns a row that can be read without its table, as `Method: Express; Cost: $9`."""
    if len(header) != len(cells):
        text = f"{cells[0]}: {'; '.join(filter(None, cells[1:]))}".strip(": ")
    else:
        named_cells = zip(header, cells, strict=True)
        text = "; ".join(f"{name}: {cell}" if name else cell for name, cell in named_cells if cell)
    return Block("row", text, subject=cells[0])
