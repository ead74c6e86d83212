"""A share with a 95% interval that allows for several probes of one question."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

Z = NormalDist().inv_cdf(0.975)

# In clusters. With it, simulated coverage is 95 to 98%; without it, as low as 88% for shares near 0 or 1.
CAUTION = 2


@dataclass(frozen=True)
class Share:
    """`count` in `of`. `forecasts` is how many of the `of` outcomes rest on a forecast."""

    value: float
    low: float
    high: float
    count: int
    of: int
    forecasts: int = 0


def clustered_share(outcomes: Iterable[tuple[Hashable, bool]], forecasts: int = 0) -> Share | None:
    """Wilson's interval at the effective sample size. Each outcome comes with its cluster; None if there are none."""
    sizes, hits = Counter[Hashable](), Counter[Hashable]()
    for cluster, outcome in outcomes:
        sizes[cluster] += 1
        hits[cluster] += outcome
    total, count = sizes.total(), hits.total()
    if not total:
        return None
    share = count / total
    effective = total / _design_effect([(hits[cluster], size) for cluster, size in sizes.items()], share)
    centre = (share * effective + Z**2 / 2) / (effective + Z**2)
    half = Z * math.sqrt(effective * share * (1 - share) + Z**2 / 4) / (effective + Z**2)
    low, high = 0.0 if count == 0 else centre - half, 1.0 if count == total else centre + half
    return Share(share, low, high, count, total, forecasts)


def _design_effect(clusters: Sequence[tuple[int, int]], share: float) -> float:
    """How many outcomes are worth one independent one, from each cluster's hits and size.

    Only clusters that hold the rarer outcome show how alike a cluster's outcomes are. The fewer they are, the closer
    this comes to taking them as wholly alike, as it does at 0% and 100%.
    """
    total = sum(size for _, size in clusters)
    wholly_alike = sum(size**2 for _, size in clusters) / total
    telling = min(sum(hits > 0 for hits, _ in clusters), sum(hits < size for hits, size in clusters))
    if not telling or len(clusters) in (1, total):
        return wholly_alike
    scatter = sum((hits - share * size) ** 2 for hits, size in clusters) * len(clusters) / (len(clusters) - 1)
    seen = max(scatter / (total * share * (1 - share)), 1)
    return (telling * seen + CAUTION * wholly_alike) / (telling + CAUTION)


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def mean(values: Iterable[float]) -> float | None:
    listed = list(values)
    return ratio(math.fsum(listed), len(listed))
