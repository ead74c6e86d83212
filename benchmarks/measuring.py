"""Time, peak memory and tables for the benchmarks. Memory is read from Linux's /proc."""

import ctypes
import gc
import re
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Sample:
    """One call. `megabytes` is its peak above what the process held before it, which includes the weights."""

    seconds: float
    megabytes: float
    result: Any


def _megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def sample(action: Callable[..., Any], *arguments: Any, **keywords: Any) -> Sample:
    gc.collect()
    # Otherwise memory that an earlier call freed would hide this one's.
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, started = _megabytes("VmRSS"), time.perf_counter()
    result = action(*arguments, **keywords)
    return Sample(time.perf_counter() - started, _megabytes("VmHWM") - before, result)


def median_seconds(samples: Sequence[Sample]) -> float:
    return statistics.median(each.seconds for each in samples)


def speedup(ours: Sequence[Sample], baseline: Sequence[Sample]) -> str:
    """The baseline's median time over ours, for our median question and for our slowest."""
    reference = median_seconds(baseline)
    return f"{reference / median_seconds(ours):.3g} ({reference / max(each.seconds for each in ours):.3g})"


def summary(samples: Sequence[Sample]) -> list[str]:
    """The count, the median time with its range, and the largest peak."""
    seconds = [each.seconds for each in samples]
    spread = f" ({min(seconds):.3g} to {max(seconds):.3g})" if len(samples) > 1 else ""
    peak = max(each.megabytes for each in samples)
    return [str(len(samples)), f"{median_seconds(samples):.3g}{spread}", f"{peak:.0f}"]


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    for row in (headings, ["---"] * len(headings), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
