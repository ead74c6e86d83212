"""Whether layers and the next-token distribution settle as N grows: the paper's table 1 and figure 3."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median

from persuadable.stats.internals import Internals
from persuadable.stats.observations import Observation, StoredArm, grouped


@dataclass(frozen=True)
class Converged:
    """By tolerance, the mean over probes of the share of attention and of MLP layers that have converged."""

    arm: StoredArm
    benchmark: str
    max_counts: list[int]
    shares: dict[float, tuple[float, float]]


def converged(observations: Iterable[Observation]) -> list[Converged]:
    judged = (each for each in observations if each.internals and each.internals.converged)
    rows = []
    for (arm, benchmark), members in grouped(judged, lambda each: (each.arm, each.benchmark)).items():
        found = [each.internals for each in members if each.internals]
        shares = {}
        for tolerance in found[0].converged:
            attention, mlp = zip(*(each.converged[tolerance] for each in found), strict=True)
            shares[tolerance] = fmean(attention), fmean(mlp)
        rows.append(Converged(arm, benchmark, [each.n for each in found], shares))
    return rows


def kl_trajectory(internals: Internals) -> dict[int, float]:
    return {int(n): kl for n, kl in internals.kl.T.tolist() if math.isfinite(kl)}


def median_kl(explained: Sequence[Internals]) -> dict[int, float]:
    """At the N that at least half of the probes were looked at."""
    at = defaultdict(list)
    for each in explained:
        for n, kl in kl_trajectory(each).items():
            at[n].append(kl)
    return {n: median(values) for n, values in sorted(at.items()) if 2 * len(values) >= len(explained)}
