"""The text of a question file, within the limit on its size."""

import re
from collections.abc import Iterator
from pathlib import Path

from persuadable.data.read.tables import check_size
from persuadable.support.errors import Refusal


def check_file(path: Path) -> None:
    """Refuses a path that is no file, or whose file is too large."""
    if not path.is_file():
        raise Refusal(f"{path} {'is not a file' if path.exists() else 'does not exist'}; give the path of one file.")
    check_size(path, size=path.stat().st_size)


def read_text(path: Path) -> str:
    """Returns the text of a UTF-8 file. For any other encoding, the refusal names the first faulty line."""
    check_file(path)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Refusal(f"{path}, line {line}: the text is not UTF-8. Save the file with the encoding UTF-8.") from None


def lines_of(text: str) -> Iterator[str]:
    """Yields each line with its line break. A list would double the memory of a file that may yet be refused."""
    return (line[0] for line in re.finditer(r"[^\n]*\n|[^\n]+", text))
