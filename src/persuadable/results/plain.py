"""Results as JSON values, and back."""

import json
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import msgspec

_CHARTS = "persuadable.report.charts"


def plain(value: Any) -> Any:
    """Returns `value` as JSON would give it back: dicts in place of dataclasses, and lists in place of tuples.

    A value of a type that msgspec does not know gives its own `plain()`.
    """
    return json.loads(json.dumps(msgspec.to_builtins(value, enc_hook=lambda other: other.plain())))


class Result:
    """A base for the dataclasses that are stored and printed as JSON."""

    def to_dict(self) -> dict[str, Any]:
        return plain(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return msgspec.convert(stored, cls)


class Drawn(Result):
    """A result that has a chart. The drawing lives above the results and is slow to import, so it is found by name."""

    def plot(self, path: str | Path) -> None:
        """Saves the chart as .svg, .png or .html."""
        charts = import_module(_CHARTS)
        charts.save_chart(charts.result_chart(self), path)

    def _repr_svg_(self) -> str:
        charts = import_module(_CHARTS)
        return charts.to_svg(charts.result_chart(self))
