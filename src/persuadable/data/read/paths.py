"""Dotted paths such as `labels.0.text`, which name a value inside a cell."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from persuadable.data.read.cells import column_key, unpacked


def value_at(cells: Mapping[str, Any], column: str) -> Any:
    """Returns a row's cell, or the value that a dotted path leads to inside one. A missing value is None."""
    if column in cells:
        return cells[column]
    start = column_at_start_of(column, cells)
    if start is None:
        return None
    steps = column.split(".")[start.count(".") + 1 :]
    return _follow(cells[start], steps)


def column_at_start_of(path: str, names: Iterable[str]) -> str | None:
    """Returns the column in which a path starts. The longest name wins, as a name may have dots of its own."""
    parts = path.split(".")
    for part_count in range(len(parts), 0, -1):
        key = column_key(".".join(parts[:part_count]))
        for name in names:
            if column_key(name) == key and name.count(".") == part_count - 1:
                return name
    return None


def _follow(value: Any, steps: Sequence[str]) -> Any:
    """Follows the steps of a path into a value. In a list, a number is an index and a name maps over the items."""
    for steps_taken, step in enumerate(steps):
        if isinstance(value, str):
            value = unpacked(value)
        if isinstance(value, dict):
            value = value.get(step)
        elif not isinstance(value, list):
            return None
        elif step.isdecimal():
            value = value[int(step)] if int(step) < len(value) else None
        else:
            values = [_follow(item, steps[steps_taken:]) for item in value]
            return values if any(item is not None for item in values) else None
    return value
