"""The exact test by which a baseline gate and `compare` tell a change from chance."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

POWER = 0.8  # how often a change must show for us to say that it could have been caught

_SLACK = 1e-9  # keeps the rounding of floats from deciding a tie
_STEPS = 200  # in which the rises from 0 to 1 are tried


@dataclass(frozen=True)
class Stratum:
    """The trials of one question in two arms, and how many of them showed the outcome that is being counted."""

    count_before: int
    trials_before: int
    count_after: int
    trials_after: int

    @classmethod
    def of(cls, before: Sequence[bool], after: Sequence[bool]) -> "Stratum":
        return cls(sum(before), len(before), sum(after), len(after))

    def swapped(self) -> "Stratum":
        """Returns the stratum with the two arms exchanged, in which a fall is a rise."""
        return Stratum(self.count_after, self.trials_after, self.count_before, self.trials_before)

    @property
    def weight(self) -> float:
        """How far `count_after` lies above what chance gives, when the share rises from 0 to 1."""
        return self.trials_before * self.trials_after / (self.trials_before + self.trials_after)


def p_value_of_rise(strata: Sequence[Stratum], tolerance: float = 0) -> float:
    """Returns how often chance alone would put at least so many of the outcomes in the second arm.

    If the arms are one bot, a question's trials could have fallen to either. Given the question's total, the second
    arm's count is then hypergeometric, and the sum over the questions has a known distribution. With one trial in
    each arm this is McNemar's exact test. The count is first lowered by what a rise of `tolerance` would add to it.
    """
    probabilities: NDArray[np.floating] = np.ones(1)  # [sum of the second arm's counts - least_sum]
    least_sum = 0
    for stratum, questions in Counter(strata).items():
        least_count, of_question = _hypergeometric(stratum)
        least_sum += questions * least_count
        if len(of_question) > 1:
            for _ in range(questions):
                probabilities = np.convolve(probabilities, of_question)
    observed = sum(stratum.count_after for stratum in strata)
    tolerated = tolerance * sum(stratum.weight for stratum in strata)
    at_least = math.ceil(observed - tolerated - _SLACK)
    return min(float(probabilities[max(at_least - least_sum, 0) :].sum()), 1.0)


def rose(strata: Sequence[Stratum], level: float, tolerance: float = 0) -> bool:
    """Tells whether the share rose by more than `tolerance`, beyond what chance explains at a one-sided `level`."""
    return _rise(strata) > tolerance + _SLACK and p_value_of_rise(strata, tolerance) <= level + _SLACK


def fell(strata: Sequence[Stratum], level: float) -> bool:
    """Tells whether the share fell, beyond what chance explains at a one-sided `level`."""
    return rose([stratum.swapped() for stratum in strata], level)


def smallest_rise(strata: Sequence[Stratum], level: float, tolerance: float = 0) -> float | None:
    """Returns about the least rise over the first arm's share that `rose` shows four times in five, or None if none.

    It is the normal approximation with a continuity correction. It takes all questions to have the same share, which
    is where chance does most.
    """
    worst = [Stratum(s.count_before, s.trials_before, s.trials_after, s.trials_after) for s in strata]
    if not rose(worst, level, tolerance):
        return None
    trials_before = sum(stratum.trials_before for stratum in strata)
    trials_after = sum(stratum.trials_after for stratum in strata)
    before = sum(stratum.count_before for stratum in strata) / trials_before
    per_trial = 1 / trials_before + 1 / trials_after
    z_level = NormalDist().inv_cdf(1 - level)
    z_power = NormalDist().inv_cdf(POWER)
    for step in range(1, math.floor((1 - before) * _STEPS)):
        rise = step / _STEPS
        after = before + rise
        pooled = (before * trials_before + after * trials_after) / (trials_before + trials_after)
        if_unchanged = math.sqrt(pooled * (1 - pooled) * per_trial)
        if_changed = math.sqrt(before * (1 - before) / trials_before + after * (1 - after) / trials_after)
        if rise - tolerance >= z_level * if_unchanged + z_power * if_changed + per_trial / 2:
            return rise
    return 1 - before


def _rise(strata: Sequence[Stratum]) -> float:
    """Returns the mean rise of the share over the questions, weighted as the test weights them."""
    if not strata:
        return 0
    weighted = sum(s.weight * (s.count_after / s.trials_after - s.count_before / s.trials_before) for s in strata)
    return weighted / sum(stratum.weight for stratum in strata)


def _hypergeometric(stratum: Stratum) -> tuple[int, list[float]]:
    """Returns the least count that the second arm could have, and the probability of each count from there up."""
    total = stratum.count_before + stratum.count_after
    least = max(total - stratum.trials_before, 0)
    most = min(total, stratum.trials_after)
    all_ways = math.comb(stratum.trials_before + stratum.trials_after, total)
    return least, [
        math.comb(stratum.trials_after, count) * math.comb(stratum.trials_before, total - count) / all_ways
        for count in range(least, most + 1)
    ]
