"""Which copies of the loop are really computed, and how the others are read off them.

A "unit" is one period of the trunk's tokens: one copy, or one whole cycle of wordings.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np


@dataclass(frozen=True)
class Sketch:
    """The keys and values that stand for the part of the trunk after its exact start.

    Attributes:
        exact_length: tokens at the start of the trunk that are computed as they are.
        positions: [units × period] where each key stands.
        log_weights: [units × period] the log of how many keys each one stands for.
        mix: [units, sources] how each unit is made of the computed ones: the last exact unit, then the anchors.
        source_positions: [sources × period]
    """

    exact_length: int
    period: int
    positions: np.ndarray
    log_weights: np.ndarray
    mix: np.ndarray
    source_positions: np.ndarray


@dataclass(frozen=True)
class Anchors:
    """Unit k covers the positions from `start + k × period`. Units before `first` and those in `units` are computed.

    So are the `singles`: positions of lone tokens in other units. They were chosen from the positions
    below `scouted`.
    """

    start: int
    period: int
    first: int
    units: tuple[int, ...]
    sharp: int
    singles: tuple[int, ...] = ()
    scouted: int = 0

    @property
    def exact_length(self) -> int:
        """The number of tokens at the start of the trunk that are all computed."""
        return self.start + self.first * self.period

    @property
    def computed(self) -> list[int]:
        """The positions after the exact start that are computed."""
        return sorted({*self.positions(self.units).tolist(), *self.singles})

    def positions(self, units: Sequence[int] | np.ndarray) -> np.ndarray:
        """Returns the position of every token of these units."""
        return (self.start + np.asarray(units, dtype=np.int64)[:, None] * self.period + np.arange(self.period)).ravel()

    @property
    def _calm(self) -> list[int]:
        """The anchors in which no token jumps. Only those stand for the copies around them."""
        odd = {(position - self.start) // self.period for position in self.singles}
        return [unit for unit in self.units if unit not in odd]

    def sketch(self) -> Sketch:
        return self._sketch((self.first - 1, *self._calm))

    def coarse_sketch(self) -> Sketch:
        """Returns the sketch at half the resolution. How far that moves the logits measures the forecast's error."""
        return replace(self, sharp=max(self.sharp // 2, 1))._sketch((self.first - 1, *self._calm[::2]))

    def _sketch(self, trusted: Sequence[int]) -> Sketch:
        """Returns a sketch in which the units between anchors are interpolated, in log k, from the `trusted` ones."""
        sources = np.array([self.first - 1, *self.units])
        groups = [group for before, anchor in pairwise(sources) for group in self._groups(before, anchor)]
        units, sizes = np.array(groups).T
        mix = np.zeros((len(units), len(sources)), dtype=np.float32)
        known = np.log1p(trusted)
        for column, one_hot in zip(np.searchsorted(sources, trusted), np.eye(len(trusted)), strict=True):
            mix[:, column] = np.interp(np.log1p(units), known, one_hot)
        mix[np.searchsorted(units, self.units)] = np.eye(len(sources))[1:]
        log_weights = np.log(sizes).repeat(self.period).astype(np.float32)
        return Sketch(self.exact_length, self.period, self.positions(units), log_weights, mix, self.positions(sources))

    def _groups(self, before: int, anchor: int) -> list[tuple[int, int]]:
        """Returns the units after `before` up to `anchor`, as (middle, size) of groups that grow with the distance."""
        groups = []
        last = anchor
        alone = max(before, (self.singles[-1] - self.start) // self.period if self.singles else 0)
        while last > before:
            size = max(min(1 + (anchor - last) // self.sharp, last - alone), 1)
            groups.append((last - (size - last % 2) // 2, size))
            last -= size
        return groups[::-1]
