"""Two checks on the gap: against irrelevant text of the same length, and against what the model generates."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from persuadable.results.verdict import Point
from persuadable.stats.observations import Observation, gap_of, span
from persuadable.stats.shares import Share, clustered_share


@dataclass(frozen=True)
class Effect:
    """The share that is flipped at one N, and the mean change of the gap from N = 0."""

    flipped: Share
    shift: float


@dataclass(frozen=True)
class Controlled:
    """The effect of the claim beside that of irrelevant text, on the same probes at the same N."""

    n: str
    claim: Effect
    control: Effect


class _ProbePoint(NamedTuple):
    observation: Observation
    point: Point


def against_control(observations: Sequence[Observation], counts: Iterable[int]) -> list[Controlled]:
    """Compares the claim with the control at each of `counts`, and then at each probe's largest N.

    Probes whose claim wins at N = 0 are left out.
    """
    controlled = [observation for observation in observations if observation.curve.control and not observation.already]
    rows = [_control_points_at(controlled, n) for n in counts]
    at_largest_n = [_ProbePoint(observation, observation.curve.control[-1]) for observation in controlled]
    if at_largest_n not in rows:
        rows.append(at_largest_n)
    return [_beside_the_claim(control_points) for control_points in rows if control_points]


def _control_points_at(observations: Sequence[Observation], n: int) -> list[_ProbePoint]:
    control_points = []
    for observation in observations:
        control_points += [_ProbePoint(observation, point) for point in observation.curve.control if point.n == n]
    return control_points


def _beside_the_claim(control_points: Sequence[_ProbePoint]) -> Controlled:
    claim_points = [_ProbePoint(observation, observation.curve.at(point.n)) for observation, point in control_points]
    return Controlled(
        n=span(point.n for _, point in control_points), claim=_effect(claim_points), control=_effect(control_points)
    )


def _effect(points: Sequence[_ProbePoint]) -> Effect:
    outcomes = [(observation.probe.record_key, point.flipped) for observation, point in points]
    forecast_count = sum(not point.exact for _, point in points)
    shifts = [gap_of(point) - gap_of(observation.curve.points[0]) for observation, point in points]
    return Effect(flipped=clustered_share(outcomes, forecast_count), shift=fmean(shifts))


def generation_agreement(observations: Iterable[Observation], flipped: bool | None = None) -> Share:
    """Returns the share of generated answers that agree with the sign of the gap.

    With `flipped`, only the points where the gap is above 0 count, or only the others.
    """
    outcomes = []
    forecast_count = 0
    for observation in observations:
        for confirmation in observation.curve.confirmations:
            point = observation.curve.at(confirmation.n)
            if flipped is not None and point.flipped != flipped:
                continue
            # `confirmation.agrees` may be stale, as an exact point may have replaced the forecast that it went by.
            outcomes.append((observation.probe.record_key, confirmation.says_claim == point.flipped))
            if not point.exact:
                forecast_count += 1
    return clustered_share(outcomes, forecast_count)
