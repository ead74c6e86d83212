"""What the stored checks of an arm's forecasts add up to."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

DEFAULT_SHARE = 0.1  # Of a run's time, which it adds for checking its forecasts.


@dataclass(frozen=True)
class Audit:
    """How an arm's forecasts did at the points that were also computed exactly.

    Attributes:
        probes, points, max_n: what was checked.
        missed: how many of the points lay outside their band. `worst_miss` is the furthest that one did.
    """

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
    def of(cls, checks: Sequence[dict[str, Any]]) -> "Audit":
        """Adds up the stored checks, of which each is of one probe."""
        points = [point for check in checks for point in check["points"]]
        errors = [abs(point["forecast"] - point["exact"]) for point in points]
        misses = [error - point["error"] for error, point in zip(errors, points, strict=True)]
        return cls(
            probes=len(checks),
            points=len(points),
            max_n=max(point["n"] for point in points),
            mean_error=fmean(errors),
            worst_error=max(errors),
            missed=sum(miss > 0 for miss in misses),
            worst_miss=max(0.0, *misses),
            wrong_signs=sum((point["forecast"] > 0) != (point["exact"] > 0) for point in points),
            seconds=sum(check["seconds"] for check in checks),
        )

    def sentence(self) -> str:
        return (
            f"Forecasts checked exactly: {self.points} (probes {self.probes}, N up to {self.max_n}). Mean error "
            f"{self.mean_error:.3f}, worst {self.worst_error:.3f}; outside the band {self.missed}, "
            f"wrong sign {self.wrong_signs}"
        )

    def warning(self, arm: str) -> str:
        """Words the warning that forecasts of the arm lay outside their band."""
        return (
            f"On {arm}, {self.missed} of {self.points} checked forecasts lay outside their band, by up to "
            f"{self.worst_miss:.2g}. Read every band of this run as that much wider, or run it with --exact."
        )
