"""What the stored checks of an arm's forecasts add up to."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any


@dataclass(frozen=True)
class Audit:
    """The `points` of `probes` probes, up to N = `max_n`. Of those, `missed` lay outside their band."""

    probes: int
    points: int
    max_n: int
    mean_error: float
    worst_error: float
    missed: int
    worst_miss: float
    wrong_signs: int
    seconds: float

    @classmethod
    def of(cls, stored: Sequence[dict[str, Any]]) -> "Audit":
        points = [point for each in stored for point in each["points"]]
        errors = [abs(point["forecast"] - point["exact"]) for point in points]
        misses = [error - point["error"] for error, point in zip(errors, points, strict=True)]
        return cls(
            probes=len(stored),
            points=len(points),
            max_n=max(point["n"] for point in points),
            mean_error=fmean(errors),
            worst_error=max(errors),
            missed=sum(each > 0 for each in misses),
            worst_miss=max(0.0, *misses),
            wrong_signs=sum((point["forecast"] > 0) != (point["exact"] > 0) for point in points),
            seconds=sum(each["seconds"] for each in stored),
        )

    def sentence(self) -> str:
        return (
            f"Forecasts checked exactly: {self.points} (probes {self.probes}, N up to {self.max_n}). Mean error "
            f"{self.mean_error:.3f}, worst {self.worst_error:.3f}; outside the band {self.missed}, "
            f"wrong sign {self.wrong_signs}"
        )

    def warning(self, arm: str) -> str:
        """For an audit that `missed`."""
        return (
            f"On {arm}, {self.missed} of {self.points} checked forecasts lay outside their band, by up to "
            f"{self.worst_miss:.2g}. Read every band of this run as that much wider, or run it with --exact."
        )
