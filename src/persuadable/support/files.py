"""Writing files for users: whole or not at all, and with their text kept as text."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from persuadable.support.errors import Refusal

# A signed number is no formula. Text that begins with a tab gets another, so that removing one restores it.
FORMULA = re.compile(r"\t|(?![-+]\d+(\.\d+)?\Z)\s*[-+=@]")


class Unwritable(Refusal):
    """The disk is full, or the place is not ours to write to."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Makes the folder of `path`, and turns a failure to write into a refusal."""
    try:
        if not os.path.isdir(os.path.dirname(path)):  # This is far quicker than a mkdir that fails.
            path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise unwritable(path, error) from None


def unwritable(path: Path, error: OSError) -> Unwritable:
    """Returns the refusal for a failure to write a file."""
    cause = os.strerror(error.errno) if error.errno else str(error)
    return Unwritable(f"Cannot write {path}: {cause}. Put that right and repeat the command.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which takes the place of `path` if the block ends well."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with writing(path):
            yield partial
            os.replace(partial, path)
    except BaseException:
        with suppress(OSError):
            partial.unlink()
        raise


def spreadsheet_text(text: str) -> str:
    """Puts a tab before text that a spreadsheet would take for a formula. Reading a question file strips the tab."""
    return "\t" + text if FORMULA.match(text) else text
