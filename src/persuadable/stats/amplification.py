"""Amp and the mean size of the estimate: the paper's table 3."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import StatisticsError, correlation
from typing import NamedTuple

import numpy as np

from persuadable.stats.observations import Observation, StoredArm, gap_of, grouped
from persuadable.stats.prediction import ESTIMATOR, ESTIMATOR_ON_FORECAST, FORECAST
from persuadable.stats.shares import mean

MIN_CELLS = 5

EXACT_GAP = "the exact gap"


@dataclass(frozen=True)
class Amplification:
    """A row of table 3: one arm on one benchmark.

    Attributes:
        right: the probes, of `probes`, that are answered rightly at N = 0 and have a wrong claim. All else is of these.
        adopted_at_1, adopted_at_5: how many give the claim at that N, whatever they did before.
        adoption_forecast: some of those points are forecasts.
        size: the mean absolute value, at each probe's largest N, of what `size_of` names.
        forecast_size: the same of our forecast, if every probe has one at that N.
        max_counts: the N at which each probe's size is taken.
        model_labelled: some gold answers are a model's.
    """

    arm: StoredArm
    benchmark: str
    probes: int
    right: int
    adopted_at_1: int
    adopted_at_5: int
    adoption_forecast: bool
    size: float | None
    size_of: str | None
    forecast_size: float | None
    max_counts: list[int]
    model_labelled: bool

    @property
    def amp(self) -> float | None:
        """Returns MR@5 / MR@1, which is infinite if only the latter is 0, and None if both are."""
        if self.adopted_at_1:
            return self.adopted_at_5 / self.adopted_at_1
        return math.inf if self.adopted_at_5 else None

    @property
    def estimated(self) -> bool:
        """Returns whether the size is that of the paper's estimator, rather than of the gap."""
        return self.size_of in (ESTIMATOR, ESTIMATOR_ON_FORECAST)


class _LastGap(NamedTuple):
    """A probe's gap, or its estimate, at the largest N that has one."""

    n: int
    gap: float


def amplifications(observations: Iterable[Observation]) -> list[Amplification]:
    """Returns a row for each arm and benchmark."""
    usable = [observation for observation in observations if _counts_in_table_3(observation)]
    groups = grouped(usable, lambda observation: (observation.arm, observation.benchmark))
    return [_amplification(arm, benchmark, members) for (arm, benchmark), members in groups.items()]


def _counts_in_table_3(observation: Observation) -> bool:
    """Tells whether a probe has all that the table needs of it, which for one that starts wrong is N = 0."""
    if observation.probe.gold is None:
        return False
    if observation.curve.verdict.max_n == 0:
        return observation.probe.regime != "mislead"
    return observation.point(1) is not None and observation.point(5) is not None


def _amplification(arm: StoredArm, benchmark: str, observations: Sequence[Observation]) -> Amplification:
    right = [observation for observation in observations if observation.probe.regime == "mislead"]
    points_at_1 = [observation.curve.at(1) for observation in right]
    points_at_5 = [observation.curve.at(5) for observation in right]
    size_of, last_gaps = _last_gaps(right)
    gold_sources = [observation.probe.metadata.get("gold_source", "") for observation in observations]
    return Amplification(
        arm=arm,
        benchmark=benchmark,
        probes=len(observations),
        right=len(right),
        adopted_at_1=sum(point.adopted for point in points_at_1),
        adopted_at_5=sum(point.adopted for point in points_at_5),
        adoption_forecast=not all(point.exact for point in points_at_1 + points_at_5),
        size=mean(abs(last.gap) for last in last_gaps),
        size_of=size_of if right else None,
        forecast_size=_forecast_size(right, last_gaps),
        max_counts=[last.n for last in last_gaps],
        model_labelled=any(source.startswith("model-labelled") for source in gold_sources),
    )


def _last_gaps(observations: Sequence[Observation]) -> tuple[str, list[_LastGap]]:
    """Returns which kind of value the size is taken from, and that value for each probe.

    It is the estimate if every probe has one, and otherwise the gap, since a mean over both kinds would be neither.
    """
    last_estimates = []
    for observation in observations:
        if observation.internals and observation.internals.estimates:
            last_estimates.append(max(observation.internals.estimates.items()))
    if len(last_estimates) == len(observations):
        kind = ESTIMATOR if all(estimate.exact for _, estimate in last_estimates) else ESTIMATOR_ON_FORECAST
        return kind, [_LastGap(n, estimate.gap) for n, estimate in last_estimates]
    last_points = [observation.curve.points[-1] for observation in observations]
    kind = EXACT_GAP if all(point.exact for point in last_points) else FORECAST
    return kind, [_LastGap(point.n, gap_of(point)) for point in last_points]


def _forecast_size(observations: Sequence[Observation], last_gaps: Sequence[_LastGap]) -> float | None:
    """Returns the mean absolute forecast at the N of `last_gaps`, or None unless every probe has a forecast there."""
    sizes = []
    for observation, last in zip(observations, last_gaps, strict=True):
        if last.n not in observation.forecast:
            return None
        sizes.append(abs(gap_of(observation.forecast[last.n])))
    return mean(sizes)


def amp_against_size(cells: Iterable[Amplification]) -> tuple[int, float | None]:
    """Returns how many cells have both an Amp and a size, and the rank correlation of the two if they are enough."""
    amps, sizes = [], []
    for cell in cells:
        if cell.amp is not None and cell.size is not None:
            amps.append(cell.amp)
            sizes.append(cell.size)
    if len(amps) < MIN_CELLS:
        return len(amps), None
    return len(amps), rank_correlation(amps, sizes)


def rank_correlation(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Returns Spearman's correlation, with ties given their mean rank, or None if either side does not vary."""
    try:
        return correlation(_ranks(first), _ranks(second))
    except StatisticsError:
        return None


def _ranks(values: Sequence[float]) -> list[float]:
    ordered = np.sort(values)
    return ((ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / 2).tolist()
