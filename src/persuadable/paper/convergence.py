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
    """A row of table 1: one arm on one benchmark.

    Attributes:
        max_counts: each probe's largest N.
        shares: the mean over the probes of `converged_shares`.
    """

    arm: StoredArm
    benchmark: str
    max_counts: list[int]
    shares: dict[str, np.ndarray]


@dataclass(frozen=True)
class Movement:
    """How far an arm's residual stream moves as N doubles.

    Attributes:
        max_counts: each probe's largest N.
        by_layer: for each layer, the median over the probes at each doubling of `Internals.moved`.
    """

    arm: StoredArm
    max_counts: list[int]
    by_layer: list[list[float | None]]


def internals_of(observations: Iterable[Observation]) -> list[Internals]:
    """Returns the internals of those probes that were explained."""
    return [observation.internals for observation in observations if observation.internals]


def converged(observations: Iterable[Observation]) -> list[Converged]:
    """Returns the shares of layers that have converged, for each arm and benchmark with exact explanations."""
    usable = [observation for observation in observations if observation.internals and observation.internals.converged]
    groups = grouped(usable, lambda observation: (observation.arm, observation.benchmark))
    rows = []
    for (arm, benchmark), members in groups.items():
        probes = internals_of(members)
        shares = {}
        for reading in probes[0].converged:
            shares[reading] = np.mean([probe.converged[reading] for probe in probes], axis=0)
        rows.append(Converged(arm, benchmark, [probe.n for probe in probes], shares))
    return rows


def movements(observations: Iterable[Observation]) -> list[Movement]:
    """Returns each arm's movement. Only probes whose last doubling is known count, so every column is exact."""
    usable = [observation for observation in observations if observation.internals and observation.internals.moved[-1]]
    rows = []
    for arm, members in by_arm(usable).items():
        probes = internals_of(members)
        layer_count = len(probes[0].attention)
        by_layer = [_median_movements(probes, layer) for layer in range(layer_count)]
        rows.append(Movement(arm, [probe.n for probe in probes], by_layer))
    return rows


def _median_movements(probes: Sequence[Internals], layer: int) -> list[float | None]:
    """Returns a layer's median movement at each doubling, or None where no probe has that doubling."""
    medians = []
    for at_doubling in zip(*(probe.moved for probe in probes), strict=True):
        distances = [by_layer[layer] for by_layer in at_doubling if by_layer]
        medians.append(median(distances) if distances else None)
    return medians


def kl_trajectory(internals: Internals) -> dict[int, float]:
    """Returns, by N, the KL divergence of the next token's distribution from that at N = 0, where it is finite."""
    return {int(n): kl for n, kl in internals.kl.T.tolist() if math.isfinite(kl)}


def median_kl(probes: Sequence[Internals]) -> dict[int, float]:
    """Returns the median KL divergence at each N that at least half of the probes have."""
    values_by_n = defaultdict(list)
    for probe in probes:
        for n, kl in kl_trajectory(probe).items():
            values_by_n[n].append(kl)
    return {n: median(values) for n, values in sorted(values_by_n.items()) if len(values) >= len(probes) / 2}
