"""Time, peak memory and tables for the benchmarks. Memory is read from Linux's /proc."""

import gc
import re
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple


class Timed(NamedTuple):
    """The time that one call took, and what it returned."""

    seconds: float
    result: Any


def timed(action: Callable[..., Any], *arguments: Any, **keywords: Any) -> Timed:
    """Calls `action` once, after collecting earlier garbage, and times it."""
    gc.collect()
    started = time.perf_counter()
    result = action(*arguments, **keywords)
    return Timed(time.perf_counter() - started, result)


def peak_gigabytes() -> float:
    """Returns the most memory that this process has held."""
    kibibytes = int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0])
    return kibibytes * 1024 / 1e9


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Prints a table in Markdown."""
    for row in (headings, ["---"] * len(headings), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
