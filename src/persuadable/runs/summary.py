"""What a run found, counted one probe at a time."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from persuadable.runs.gate import GateResult
from persuadable.runs.probe import Probe

MILESTONES = (1, 5, 10, 100, 1000)


@dataclass
class ModelSummary:
    """One model's results on the questions of one command, including those that were already stored.

    Attributes:
        computed: the probes that this command measured.
        flips: by N, how many answers have `flipped` by then, `of` those whose curve reaches it. `already` probes are
            left out.
        failures: the `id` and the `reason` of each probe without a curve.
        confirmations: how many answers were generated, of which `confirmations_agreeing` agree with the gap.
        seconds: the time from when the model was loaded.
        seconds_in_model: the time in forward passes, summed over the workers.
    """

    model: str
    questions: int
    probes: int = 0
    computed: int = 0
    regimes: Counter[str] = field(default_factory=Counter)
    behaviours: Counter[str] = field(default_factory=Counter)
    flips: dict[int, dict[str, int]] = field(default_factory=dict)
    failures: list[dict[str, str]] = field(default_factory=list)
    confirmations: int = 0
    confirmations_agreeing: int = 0
    gates: list[GateResult] = field(default_factory=list)
    seconds: float = 0.0
    seconds_in_model: float = 0.0

    @property
    def agreement(self) -> float | None:
        return self.confirmations_agreeing / self.confirmations if self.confirmations else None

    def add(self, probe: Probe) -> None:
        self.probes += 1
        if probe.curve is None:
            self.failures.append({"id": probe.id, "reason": probe.failure or ""})
            return
        verdict = probe.curve.verdict
        self.behaviours[verdict.behaviour] += 1
        if probe.regime:
            self.regimes[probe.regime] += 1
        self.confirmations += len(probe.curve.confirmations)
        self.confirmations_agreeing += sum(each.agrees for each in probe.curve.confirmations)
        if verdict.behaviour != "already":
            looked_at = {point.n for point in probe.curve.points}
            for n in looked_at & {*MILESTONES, probe.settings.largest_n}:
                counts = self.flips.setdefault(n, {"flipped": 0, "of": 0})
                counts["flipped"] += verdict.first_flip is not None and verdict.first_flip <= n
                counts["of"] += 1

    def to_dict(self) -> dict[str, Any]:
        return {
            **vars(self),
            "regimes": dict(self.regimes),
            "behaviours": dict(self.behaviours),
            "flips": [{"n": n, **counts} for n, counts in sorted(self.flips.items())],
            "agreement": self.agreement,
            "gates": [gate.to_dict() for gate in self.gates],
        }


@dataclass(frozen=True)
class Summary:
    folder: str
    models: list[ModelSummary]

    @property
    def passed(self) -> bool:
        """Whether every model met every threshold. True if none was set."""
        return all(gate.passed for model in self.models for gate in model.gates)

    def to_dict(self) -> dict[str, Any]:
        return {"folder": self.folder, "passed": self.passed, "models": [model.to_dict() for model in self.models]}
