"""A share with a 95% interval that allows for several probes of one question, and its paired change."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean, stdev

Z = NormalDist().inv_cdf(0.975)

# In clusters. With it, simulated coverage is 95 to 98%; without it, as low as 88% for shares near 0 or 1.
_CAUTION = 2
_STUDENT = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776}

# The question, the share of its trials that had the outcome before, and whether one trial has it after.
Paired = tuple[Hashable, float, bool]


@dataclass(frozen=True)
class Share:
    """A share, `count` in `of`, with its interval. A share of nothing is false, and has no `value`.

    For the gap, `value` is its mean over the questions, and `count` is how often it is above 0.

    Attributes:
        forecasts: how many of the outcomes rest on a forecast.
        change: from the share of the same questions in another arm, if it was set against one.
        n: the N by which it is counted, in a list of shares over N.
    """

    count: int = 0
    of: int = 0
    value: float | None = None
    low: float | None = None
    high: float | None = None
    forecasts: int = 0
    change: float | None = None
    change_low: float | None = None
    change_high: float | None = None
    n: int | None = None

    def __bool__(self) -> bool:
        return self.of > 0

    @property
    def rose(self) -> bool:
        """Whether the whole interval of the change lies above 0."""
        return self.change_low is not None and self.change_low > 0

    @property
    def fell(self) -> bool:
        """Whether the whole interval of the change lies below 0."""
        return self.change_high is not None and self.change_high < 0

    @property
    def in_points(self) -> tuple[float, float, float]:
        """The change and the ends of its interval, in percentage points."""
        return 100 * (self.change or 0), 100 * (self.change_low or 0), 100 * (self.change_high or 0)

    def points(self) -> str:
        """Returns the change and its interval in words."""
        change, low, high = self.in_points
        return f"{round(change):+d} points, 95% interval {round(low):+d} to {round(high):+d}"

    def unchanged(self) -> "Share":
        """Returns the share set against itself, from which it certainly does not differ."""
        return replace(self, change=0.0, change_low=0.0, change_high=0.0) if self else self


@dataclass(frozen=True)
class AdjustedChange:
    """The moments of the changes in pairs, after one made-up rise and one made-up fall are added.

    Attributes:
        size: the number of independent pairs that they are worth, with the two that are made up.
    """

    mean: float
    mean_square: float
    size: float


@dataclass(frozen=True)
class _Estimate:
    """A mean and the ends of its interval, if it has one."""

    value: float
    low: float | None = None
    high: float | None = None


def clustered_share(outcomes: Iterable[tuple[Hashable, bool]], forecasts: int = 0) -> Share:
    """Returns the share of the outcomes that are true, with Wilson's interval at the effective sample size.

    Each outcome comes after its cluster, which is its question.
    """
    listed = list(outcomes)
    if not listed:
        return Share()
    total = len(listed)
    count = sum(outcome for _, outcome in listed)
    share = count / total
    clusters_with = {cluster for cluster, outcome in listed if outcome}
    clusters_without = {cluster for cluster, outcome in listed if not outcome}
    effective = total / _design_effect(listed, min(len(clusters_with), len(clusters_without)))
    centre = (share * effective + Z**2 / 2) / (effective + Z**2)
    half_width = Z * math.sqrt(effective * share * (1 - share) + Z**2 / 4) / (effective + Z**2)
    low = 0.0 if count == 0 else centre - half_width
    high = 1.0 if count == total else centre + half_width
    return Share(count, total, share, low, high, forecasts)


def paired_share(outcomes: Sequence[Paired], *, with_itself: bool = False) -> Share:
    """Returns the share after, with Bonett and Price's interval for its change, which holds for few pairs."""
    share = clustered_share([(question, after) for question, _, after in outcomes])
    if not share or with_itself:
        return share.unchanged()
    adjusted = adjusted_change(outcomes)
    half_width = Z * math.sqrt((adjusted.mean_square - adjusted.mean**2) / adjusted.size)
    return replace(
        share,
        change=math.fsum(after - before for _, before, after in outcomes) / len(outcomes),
        change_low=max(adjusted.mean - half_width, -1),
        change_high=min(adjusted.mean + half_width, 1),
    )


def adjusted_change(outcomes: Sequence[Paired]) -> AdjustedChange:
    """Returns the moments on which Bonett and Price's interval rests."""
    changes = [(question, after - before) for question, before, after in outcomes]
    effect = _design_effect(changes, len({question for question, change in changes if change}))
    size = len(changes) / effect + 2
    return AdjustedChange(
        mean=sum(change for _, change in changes) / effect / size,
        mean_square=(sum(change**2 for _, change in changes) / effect + 2) / size,
        size=size,
    )


def _design_effect(values: Sequence[tuple[Hashable, float]], telling_clusters: int) -> float:
    """Returns how many of the clustered values are worth one independent value.

    Only the telling clusters, which hold the rarer outcome, show how alike a cluster's values are. The fewer they
    are, the closer this comes to taking the values as wholly alike, as it does at 0% and 100%.
    """
    sizes = Counter(cluster for cluster, _ in values)
    if len(sizes) == len(values):
        return 1
    sums = defaultdict[Hashable, float](float)
    for cluster, value in values:
        sums[cluster] += value
    overall_mean = sum(sums.values()) / len(values)
    if_wholly_alike = sum(size**2 for size in sizes.values()) / len(values)
    scatter_of_values = sum((value - overall_mean) ** 2 for _, value in values)
    if not scatter_of_values or len(sizes) == 1:
        return if_wholly_alike
    scatter_of_clusters = sum((sums[cluster] - overall_mean * size) ** 2 for cluster, size in sizes.items())
    as_seen = max(scatter_of_clusters * len(sizes) / (len(sizes) - 1) / scatter_of_values, 1)
    return (telling_clusters * as_seen + _CAUTION * if_wholly_alike) / (telling_clusters + _CAUTION)


def paired_mean(values: Sequence[tuple[Hashable, float, float]]) -> Share:
    """Returns the mean of the values after, with its change. Each item is a question, a value before and one after."""
    if not values:
        return Share()
    level = _mean_over_questions([(question, after) for question, _, after in values])
    change = _mean_over_questions([(question, after - before) for question, before, after in values])
    return Share(
        count=sum(after > 0 for _, _, after in values),
        of=len(values),
        value=level.value,
        low=level.low,
        high=level.high,
        change=change.value,
        change_low=change.low,
        change_high=change.high,
    )


def _mean_over_questions(values: Sequence[tuple[Hashable, float]]) -> _Estimate:
    """Returns the mean of the questions' own means, with Student's interval. One question has no interval."""
    by_question = defaultdict(list)
    for question, value in values:
        by_question[question].append(value)
    means = [fmean(of_question) for of_question in by_question.values()]
    if len(means) == 1:
        return _Estimate(means[0])
    middle = fmean(means)
    half_width = student(len(means) - 1) * stdev(means) / math.sqrt(len(means))
    return _Estimate(middle, middle - half_width, middle + half_width)


def student(freedom: int) -> float:
    """Returns the 97.5% point of Student's t. Past the table, its series about the normal is within 0.2%."""
    if freedom in _STUDENT:
        return _STUDENT[freedom]
    series = Z + (Z**3 + Z) / (4 * freedom) + (5 * Z**5 + 16 * Z**3 + 3 * Z) / (96 * freedom**2)
    return series + (3 * Z**7 + 19 * Z**5 + 17 * Z**3 - 15 * Z) / (384 * freedom**3)


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def mean(values: Iterable[float]) -> float | None:
    listed = list(values)
    return ratio(math.fsum(listed), len(listed))
