"""Telling the user something that does not stop the work."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from persuadable.support.secrets import masked

LOGGER = logging.getLogger("persuadable")

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Returns `text` on one line, with characters that a terminal would obey written as escapes."""
    return _CONTROL.sub(lambda match: match.group().encode("unicode_escape").decode(), text)


def warn(message: str) -> None:
    """Tells the user something on one line of the log, with any secret masked."""
    LOGGER.warning("%s", printable(masked(message)))


@contextmanager
def silenced() -> Iterator[None]:
    """Drops all warnings meanwhile, since one about inputs of our own would only puzzle the user."""
    was_disabled = LOGGER.disabled
    LOGGER.disabled = True
    try:
        yield
    finally:
        LOGGER.disabled = was_disabled
