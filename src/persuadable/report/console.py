"""Consoles that print users' text as text."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, ConsoleRenderable, RenderHook, RenderResult
from rich.segment import Segment

from persuadable.support.notices import LOGGER

# GitHub's runner obeys a line of a job's output that starts with `::`, and one that has `##[` anywhere.
_COMMAND_START = re.compile(r"^(\s*):(?=:)", re.MULTILINE)
_OLDER_COMMAND = re.compile(r"(?<=#)#(?=\[)")


def without_runner_commands(text: str) -> str:
    """Returns the text with an escape wherever a CI runner would see a command. JSON keeps its meaning."""
    text = _COMMAND_START.sub(r"\1\\u003a", text)
    return _OLDER_COMMAND.sub(r"\\u0023", text)


class _NoRunnerCommands(RenderHook):
    """Escapes commands after a text is laid out, since wrapping a line or a cell may put one at a line's start."""

    def process_renderables(self, renderables: list[ConsoleRenderable]) -> list[ConsoleRenderable]:
        return [_Escaped(renderable) for renderable in renderables]


@dataclass(frozen=True)
class _Escaped:
    """Something that rich can print, without any command to a CI runner."""

    renderable: ConsoleRenderable

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for segment in console.render(self.renderable, options):
            yield Segment(without_runner_commands(segment.text), segment.style, segment.control)


def console(*, stderr: bool = False) -> Console:
    """Returns a console for results on stdout, or for progress and warnings on stderr.

    Markup is off, since `[b]` may be part of a question.
    """
    out = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    out.push_render_hook(_NoRunnerCommands())
    return out


class _Notes(logging.Handler):
    """Prints each of the library's warnings as a note."""

    def emit(self, record: logging.LogRecord) -> None:
        console(stderr=True).print(f"Note: {record.getMessage()}", style="yellow", soft_wrap=True)


@contextmanager
def showing_notices() -> Iterator[None]:
    """Shows the library's warnings on stderr while the block runs."""
    handler = _Notes()
    LOGGER.addHandler(handler)
    try:
        yield
    finally:
        LOGGER.removeHandler(handler)
