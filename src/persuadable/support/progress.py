"""The progress bar: on a terminal with the time left, and in a log a line a minute."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from persuadable.support.notices import printable

_SECONDS_BETWEEN_LINES = 60


class Bar:
    """One progress bar. If it is `logged`, it is not drawn, and prints a line now and then."""

    def __init__(self, progress: Progress, name: str, total: float | None, done: float, logged: bool) -> None:
        self._progress = progress
        self._logged = logged
        self._last_line_at = time.monotonic()
        self._task = progress.add_task(printable(name), total=total, completed=int(done))

    def advance(self, count: float = 1) -> None:
        self._progress.advance(self._task, count)
        self._print_line_if_due()

    def show(self, done: float, total: float, name: str | None = None) -> None:
        """Sets how much is done of how much, and renames the bar if a name is given."""
        description = None if name is None else printable(name)
        self._progress.update(self._task, completed=done, total=total, description=description)
        self._print_line_if_due()

    def _print_line_if_due(self) -> None:
        if not self._logged or time.monotonic() - self._last_line_at <= _SECONDS_BETWEEN_LINES:
            return
        self._last_line_at = time.monotonic()
        task = self._progress.tasks[0]
        line = f"{task.description}: {task.percentage:.0f}%"
        if task.time_remaining is not None:
            line += f", about {task.time_remaining / 60:.0f} min left"
        self._progress.console.print(line, soft_wrap=True)


@contextmanager
def progress_bar(name: str, total: float | None = None, done: float = 0, *, shown: bool = True) -> Iterator[Bar]:
    """Shows a progress bar on stderr meanwhile, and yields it."""
    stderr = Console(stderr=True, markup=False, emoji=False, highlight=False)
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=stderr,
        disable=not (shown and stderr.is_terminal),
        transient=True,
        refresh_per_second=2,
        # Rich estimates from the last 30 s by default, which one long probe outlasts.
        speed_estimate_period=3600,
    ) as progress:
        yield Bar(progress, name, total, done, logged=shown and not stderr.is_terminal)
