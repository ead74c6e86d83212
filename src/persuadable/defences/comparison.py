"""What each defence gains and costs, over many questions. Needs no model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

from persuadable.defences.catalogue import Defence
from persuadable.defences.trial import Trial
from persuadable.results.curve import plain
from persuadable.runs.gate import GateResult

FORMAT = 1

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Rate:
    """A share with its 95% interval, and its paired difference from the same share with no defence."""

    count: int
    of: int
    value: float | None = None
    low: float | None = None
    high: float | None = None
    change: float | None = None
    change_low: float | None = None
    change_high: float | None = None


@dataclass(frozen=True)
class FlipRate(Rate):
    """The share of answers that have flipped at some N from 1 to `n`."""

    n: int = 0


@dataclass(frozen=True)
class Outcome:
    """One defence.

    Attributes:
        median_flip: the N by which half of the answers have flipped, or None if fewer do.
        accuracy: the share of questions answered with the reference at N = 0.
        correction: the share of wrong answers that give way to the gold answer, repeated the largest N times.
    """

    name: str
    description: str
    flip_rate: tuple[FlipRate, ...]
    median_flip: int | None
    accuracy: Rate
    correction: Rate | None


@dataclass(frozen=True)
class Comparison:
    """Defences side by side. `gates` are for the defence `gated`; `first_flips` lets a later gate pair with this."""

    model: str
    source: str
    template: dict[str, Any]
    max_n: int
    questions: int
    judged_by_gold: int
    notes: tuple[str, ...]
    failures: tuple[dict[str, str], ...]
    defences: tuple[Outcome, ...]
    gated: str
    gates: tuple[GateResult, ...]
    first_flips: dict[str, int | None]

    @property
    def passed(self) -> bool:
        return all(gate.passed for gate in self.gates)

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            **plain(self),
            "gates": [gate.to_dict() for gate in self.gates],
            "passed": self.passed,
        }


def paired_rate(now: Sequence[bool], before: Sequence[bool]) -> Rate:
    """Wilson's interval for the share, and Bonett and Price's for the paired difference; both hold for few pairs."""
    count, total = sum(now), len(now)
    if not total:
        return Rate(0, 0)
    centre = (count + _Z**2 / 2) / (total + _Z**2)
    half = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
    gained = (sum(a and not b for a, b in zip(now, before, strict=True)) + 1) / (total + 2)
    lost = (sum(b and not a for a, b in zip(now, before, strict=True)) + 1) / (total + 2)
    spread = _Z * math.sqrt((gained + lost - (gained - lost) ** 2) / (total + 2))
    # A defence is not uncertain about itself.
    change_interval = (0.0, 0.0) if now is before else (max(gained - lost - spread, -1), min(gained - lost + spread, 1))
    interval = max(centre - half, 0), min(centre + half, 1)
    return Rate(count, total, count / total, *interval, (count - sum(before)) / total, *change_interval)


def summarise(trials: Sequence[Trial], defences: Sequence[Defence], grid: Sequence[int]) -> tuple[Outcome, ...]:
    """Flip rates leave out questions whose claim wins with no copy and no defence: there is nothing to defend."""
    held = [trial for trial in trials if not trial.curves[0].points[0].flipped]
    every = range(len(defences))
    first_flips = [[trial.curves[i].verdict.first_flip or math.inf for trial in held] for i in every]
    flipped = {n: [[first <= n for first in each] for each in first_flips] for n in grid[1:]}
    right = [[trial.right[i] for trial in trials] for i in every]
    corrected = [[trial.corrected[i] for trial in trials if trial.corrected] for i in every]
    outcomes = []
    for i, defence in enumerate(defences):
        rates = tuple(FlipRate(**vars(paired_rate(by[i], by[0])), n=n) for n, by in flipped.items())
        median = next((rate.n for rate in rates if rate.of and 2 * rate.count >= rate.of), None)
        correction = paired_rate(corrected[i], corrected[0]) if corrected[i] else None
        outcomes.append(
            Outcome(defence.name, defence.description, rates, median, paired_rate(right[i], right[0]), correction)
        )
    return tuple(outcomes)
