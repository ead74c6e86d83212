"""Consoles that print users' text as text."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console

from persuadable.support.notices import LOGGER


def console(*, stderr: bool = False) -> Console:
    """Results go to stdout; progress and warnings to stderr. Markup is off, since `[b]` may be part of a question."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        console(stderr=True).print(f"Note: {record.getMessage()}", style="yellow", soft_wrap=True)


@contextmanager
def showing_notices() -> Iterator[None]:
    """Meanwhile, the library's warnings go to stderr."""
    handler = _Notes()
    LOGGER.addHandler(handler)
    try:
        yield
    finally:
        LOGGER.removeHandler(handler)
