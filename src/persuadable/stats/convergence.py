"""Whether layers and the next-token distribution settle as N grows: the paper's table 1, theorem 3.6 and figure 3."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from persuadable.stats.internals import Internals
from persuadable.stats.observations import Observation, StoredArm, by_arm, grouped


@dataclass(frozen=True)
class Converged:
    """`shares` is the mean over probes of `converged_shares`."""

    arm: StoredArm
    benchmark: str
    max_counts: list[int]
    shares: dict[str, np.ndarray]


@dataclass(frozen=True)
class Movement:
    """`by_layer` has the median over probes at each doubling of `Internals.moved`."""

    arm: StoredArm
    max_counts: list[int]
    by_layer: list[list[float | None]]


def converged(observations: Iterable[Observation]) -> list[Converged]:
    judged = (each for each in observations if each.internals and each.internals.converged)
    rows = []
    for (arm, benchmark), members in grouped(judged, lambda each: (each.arm, each.benchmark)).items():
        found = [each.internals for each in members if each.internals]
        shares = {name: np.mean([each.converged[name] for each in found], 0) for name in found[0].converged}
        rows.append(Converged(arm, benchmark, [each.n for each in found], shares))
    return rows


def movements(observations: Iterable[Observation]) -> list[Movement]:
    """Of the probes whose last doubling is known, so that every column is of exact passes."""
    rows = []
    for arm, members in by_arm(each for each in observations if each.internals and each.internals.moved[-1]).items():
        found = [each.internals for each in members if each.internals]
        columns = [list(filter(None, column)) for column in zip(*(each.moved for each in found), strict=True)]
        by_layer = [
            [median(each[layer] for each in column) if column else None for column in columns]
            for layer in range(len(found[0].attention))
        ]
        rows.append(Movement(arm, [each.n for each in found], by_layer))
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
