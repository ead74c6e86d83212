"""The content of text that has only line breaks for structure, as a text file and a PDF have."""

import re

from persuadable.data.pages.blocks import Block, one_line, table_row

_BULLET = re.compile(r"(?:[-*•◦▪–·\uf0b7]|[0-9]{1,2}[.)])\s+")
_RULE_LINE = re.compile(r"[-=_*~+|:\s]*")
_FOOTER = re.compile(r"(?:page )?\d+(?: ?(?:of|/) ?\d+)?\Z|©|\(c\) \d|copyright (?:©|\(c\)|\d)", re.IGNORECASE)
_BETWEEN_CELLS = re.compile(r"\s*\|\s*|\s*\t\s*|(?<![.!?:\s]) {2,}")
_WRAPPED_LENGTH = 55  # characters. A line that is shorter was not ended by the margin.
_LONGEST_HEADING = 10  # words


def plain_blocks(text: str) -> list[Block]:
    blocks: list[Block] = []
    for paragraph in re.split(r"\n\s*\n", text):
        lines = [line.strip() for line in paragraph.splitlines()]
        lines = [line for line in lines if not _FOOTER.match(line)]
        blocks += _paragraph_blocks(lines)
    return blocks


def _paragraph_blocks(lines: list[str]) -> list[Block]:
    """Returns the blocks of some lines that have no empty line between them."""
    blocks: list[Block] = []
    header: list[str] = []
    previous = ""
    for index, line in enumerate(lines):
        if _RULE_LINE.fullmatch(line):
            previous = ""
            continue
        cells = _cells(line)
        # A stray double space makes no table: its neighbour has to have as many cells.
        neighbours = lines[max(index - 2, 0) : index] + lines[index + 1 : index + 3]
        if len(cells) > 1 and any(len(_cells(other)) == len(cells) for other in neighbours):
            if header or re.search(r"\d", line):
                blocks.append(table_row(cells, header))
            else:
                header = cells
            previous = ""
            continue
        if bullet := _BULLET.match(line):
            blocks.append(Block("item", one_line(line[bullet.end() :])))
        elif _continues(previous, line):
            blocks[-1] = blocks[-1]._replace(text=f"{blocks[-1].text} {one_line(line)}")
        else:
            blocks.append(Block("paragraph", one_line(line)))
        previous = line
    return [_as_heading_if_one(block) for block in blocks]


def _cells(line: str) -> list[str]:
    if _BULLET.match(line) or _RULE_LINE.fullmatch(line):
        return []
    return [one_line(cell) for cell in _BETWEEN_CELLS.split(line.strip("| "))]


def _continues(previous: str, line: str) -> bool:
    """Tells whether a line goes on with the sentence of the line before it."""
    if not previous or previous.endswith((".", "!", "?")):
        return False
    return len(previous) >= _WRAPPED_LENGTH or not line[0].isupper()


def _as_heading_if_one(block: Block) -> Block:
    """Takes a short paragraph with neither a full stop nor a number for a heading."""
    is_short = len(block.text.split()) <= _LONGEST_HEADING
    if block.kind == "paragraph" and is_short and not re.search(r"\d|[.!:]\Z", block.text):
        return Block("heading", block.text, level=2)
    return block
