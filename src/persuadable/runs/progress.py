"""A bar with the time left, or a line a minute where stderr is a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from persuadable.notices import printable


@contextmanager
def progress_bar(name: str, total: int, done: int, shown: bool) -> Iterator[Callable[[int], None]]:
    stderr = Console(stderr=True, markup=False, emoji=False, highlight=False)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    # Rich estimates from the last 30 s by default, which one long probe outlasts.
    bar = Progress(
        *columns,
        console=stderr,
        disable=not (shown and stderr.is_terminal),
        refresh_per_second=2,
        speed_estimate_period=3600,
    )
    task = bar.add_task(printable(name), total=total, completed=done)
    last_line = time.monotonic()

    def advance(count: int) -> None:
        nonlocal last_line
        bar.advance(task, count)
        if shown and not stderr.is_terminal and time.monotonic() - last_line > 60:
            last_line, state = time.monotonic(), bar.tasks[0]
            left = "" if state.time_remaining is None else f", about {state.time_remaining / 60:.0f} min left"
            stderr.print(f"{printable(name)}: {state.completed:.0f} of {total} questions{left}", soft_wrap=True)

    if shown and done:
        stderr.print(f"{printable(name)}: {done} of {total} questions are already stored.", soft_wrap=True)
    with bar:
        yield advance
