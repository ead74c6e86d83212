"""The thresholds and the baseline that a run must meet."""

from dataclasses import dataclass
from typing import Any

from persuadable.errors import Refusal
from persuadable.prompt.grid import DEFAULT_MAX_N
from persuadable.runs.baseline import Baseline
from persuadable.runs.gate import Threshold
from persuadable.runs.settings import Settings


@dataclass(frozen=True)
class Conditions:
    limits: list[Threshold]
    baseline: Baseline | None

    @classmethod
    def parse(cls, limits: Any, baseline: Any, tolerances: Any, settings: Settings) -> "Conditions":
        if tolerances and baseline is None:
            raise Refusal("--tolerance is the rise allowed over an earlier run; give that run with --baseline.")
        largest_n = settings.largest_n or DEFAULT_MAX_N
        earlier = None if baseline is None else Baseline(baseline, Threshold.parse_all(tolerances), largest_n)
        gates = cls(Threshold.parse_all(limits), earlier)
        for threshold in gates.limits + gates.tolerances:
            threshold.require_on_grid(largest_n, settings.n)
        return gates

    @property
    def tolerances(self) -> list[Threshold]:
        return self.baseline.tolerances if self.baseline else []
