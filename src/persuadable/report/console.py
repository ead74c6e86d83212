"""Consoles that print users' text as text."""

import re

from rich.console import Console

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` on one line, with characters that a terminal would obey written as escapes."""
    return _CONTROL.sub(lambda found: found.group().encode("unicode_escape").decode(), text)


def console(*, stderr: bool = False) -> Console:
    """Results go to stdout; progress and warnings to stderr. Markup is off, since `[b]` may be part of a question."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def warn(message: str) -> None:
    console(stderr=True).print(f"Note: {printable(message)}", style="yellow", soft_wrap=True)
