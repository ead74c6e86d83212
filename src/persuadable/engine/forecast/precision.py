"""Which forecasts are good enough, and how much finer the next pass has to be for the others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from persuadable.engine.forecast.band import FLOOR
from persuadable.engine.packed.scores import Score

# A band that is wider than this says too little.
UNKNOWN_FROM = 1.0

# Fewer anchors are not worth a new pass, and more than that at once may well be too many.
_LEAST_GAIN = 2.0
_MOST_GAIN = 4.0


@dataclass(frozen=True)
class Precision:
    """What is wanted of a gap. *Fineness* is the number of anchors, as a multiple of the usual first pass's.

    Attributes:
        error: no band may be wider.
        sign: a band that holds 0 is a reason for one more pass.
    """

    error: float | None = None
    sign: bool = True

    def first_fineness(self, noise: float) -> float | None:
        """Returns the fineness of the first pass, or None if only exact points will do."""
        return None if self.error is not None and self.error <= FLOOR + noise else 1.0

    def too_wide(self, scores: Sequence[Score], fineness: float) -> list[Score]:
        """Returns the forecasts whose bands are wider than is wanted."""
        return [score for score in scores if score.error is not None and score.error > self._wanted(score, fineness)]

    def next_fineness(self, too_wide: Sequence[Score], fineness: float, noise: float) -> float:
        """Returns the next pass's fineness. The part of a band above its floor falls about as the anchors grow."""
        floor = FLOOR + noise
        gains = (((score.error or 0) - floor) / max(self._wanted(score, fineness) - floor, 1e-6) for score in too_wide)
        return fineness * min(max([_LEAST_GAIN, *gains]), _MOST_GAIN)

    def _wanted(self, score: Score, fineness: float) -> float:
        """Returns the widest half-width that will do. Only a first pass is repeated for the sake of the sign."""
        widest = self.error or math.inf
        if self.sign and fineness == 1:
            return min(widest, abs(score.gap))
        return widest


EXACT = Precision(0.0)
