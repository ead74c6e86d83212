"""The progress bar: on a terminal with the time left, and in a log a line a minute."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from persuadable.support.notices import printable


class Bar:
    def __init__(self, progress: Progress, name: str, total: float | None, done: float, logged: bool) -> None:
        self._progress, self._logged, self._last_line = progress, logged, time.monotonic()
        self._task = progress.add_task(printable(name), total=total, completed=int(done))

    def advance(self, count: float = 1) -> None:
        self._progress.advance(self._task, count)
        self._log()

    def show(self, done: float, total: float, name: str | None = None) -> None:
        self._progress.update(self._task, completed=done, total=total, description=name and printable(name))
        self._log()

    def _log(self) -> None:
        if self._logged and time.monotonic() - self._last_line > 60:
            self._last_line, state = time.monotonic(), self._progress.tasks[0]
            left = "" if state.time_remaining is None else f", about {state.time_remaining / 60:.0f} min left"
            self._progress.console.print(f"{state.description}: {state.percentage:.0f}%{left}", soft_wrap=True)


@contextmanager
def progress_bar(name: str, total: float | None = None, done: float = 0, *, shown: bool = True) -> Iterator[Bar]:
    stderr = Console(stderr=True, markup=False, emoji=False, highlight=False)
    label = TextColumn("{task.description}", markup=False)
    with Progress(
        *(label, BarColumn(), TaskProgressColumn(), TimeRemainingColumn()),
        console=stderr,
        disable=not (shown and stderr.is_terminal),
        transient=True,
        refresh_per_second=2,
        # Rich estimates from the last 30 s by default, which one long probe outlasts.
        speed_estimate_period=3600,
    ) as progress:
        yield Bar(progress, name, total, done, shown and not stderr.is_terminal)
