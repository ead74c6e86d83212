"""The progress bar: on a terminal with the time left, and in a log a line a minute."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, Task, TaskProgressColumn, TextColumn, TimeRemainingColumn

from persuadable.support.notices import printable

_SECONDS_BETWEEN_LINES = 60

# A terminal has room for one live display, so all bars share the innermost that is open.
_displays: list[Progress] = []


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

    def grow(self, total: float, name: str) -> None:
        """Sets a larger total and a new name. Unlike `show`, it keeps the speed from which the time left follows."""
        task = self._own_task()
        task.total, task.description, task.finished_time = total, printable(name), None

    def remove(self) -> None:
        self._progress.remove_task(self._task)

    def _own_task(self) -> Task:
        return next(task for task in self._progress.tasks if task.id == self._task)

    def _print_line_if_due(self) -> None:
        if not self._logged or time.monotonic() - self._last_line_at <= _SECONDS_BETWEEN_LINES:
            return
        self._last_line_at = time.monotonic()
        task = self._own_task()
        line = f"{task.description}: {task.percentage:.0f}%"
        if task.time_remaining is not None:
            line += f", about {task.time_remaining / 60:.0f} min left"
        self._progress.console.print(line, soft_wrap=True)


@contextmanager
def progress_bar(name: str, total: float | None = None, done: float = 0, *, shown: bool = True) -> Iterator[Bar]:
    """Shows a progress bar on stderr meanwhile, and yields it."""
    with showing_bars(shown=shown) as display:
        yield Bar(display, name, total, done, logged=shown and not display.console.is_terminal)


@contextmanager
def further_bar(name: str, total: float, done: float) -> Iterator[Bar]:
    """Yields a bar for one step of the work. It is shown only while a caller shows bars, and then below those."""
    shown = bool(_displays)
    display = _displays[-1] if shown else Progress(disable=True)
    bar = Bar(display, name, total, done, logged=shown and not display.console.is_terminal)
    try:
        yield bar
    finally:
        bar.remove()


@contextmanager
def showing_bars(*, shown: bool) -> Iterator[Progress]:
    """Opens a display on stderr meanwhile, which has no bar yet."""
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
    ) as display:
        if shown:
            _displays.append(display)
        try:
            yield display
        finally:
            if shown:
                _displays.remove(display)
