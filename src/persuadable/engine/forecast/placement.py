"""Which copies of the loop become anchors."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from persuadable.engine.packed.anchors import Anchors
from persuadable.engine.packed.tree import Tree

# The first copies differ most from one another. A long one does so by its tokens more than by its number.
_LEADING_TOKENS = 96
_FEWEST_LEADING = 4
_MOST_LEADING = 16


@dataclass(frozen=True)
class Density:
    """How finely a forecast samples the trunk.

    Attributes:
        first: units at the start that are all anchors.
        ratio: the largest quotient of neighbouring anchors' unit numbers.
        spread: anchors are also no further apart than the trunk's length over this.
        approach: distances before the last fork at which there are anchors too.
        sharp: units just before an anchor that are keys one by one. Further back, one stands for a growing group.
        cheap_tokens: a point with no more of the loop than this is computed exactly.
    """

    first: int
    ratio: float
    spread: int
    approach: tuple[int, ...]
    sharp: int
    cheap_tokens: int = 400

    @classmethod
    def at(cls, fineness: float, period: int) -> "Density":
        """Returns the density with about `fineness` times the anchors of a first pass."""
        steps = np.arange(round(2 * fineness) + 1)
        approach = np.maximum(steps + 1, (16 * fineness**0.5) ** (steps / steps[-1])).round().astype(int)
        leading = min(max(_LEADING_TOKENS / period, _FEWEST_LEADING), _MOST_LEADING)
        return cls(
            first=round(leading * fineness**0.5),
            ratio=1.6 ** (1 / fineness),
            spread=round(12 * fineness),
            approach=tuple(approach.tolist()),
            sharp=round(48 * fineness),
        )


def choose_anchors(tree: Tree, density: Density, known: int = 0) -> Anchors | None:
    """Returns anchors for `tree`, or None if its trunk does not repeat or every unit would be one.

    The first `known` tokens have been computed already, so they cost nothing.
    """
    period = tree.period
    if period is None or len(tree.trunk) - tree.prefix < period * (density.first + 2):
        return None
    start = _start_of_units(tree, period)
    count = (len(tree.trunk) - start) // period

    fork_units = {(branch.fork - 1 - start) // period for branch in tree.branches}
    # The first copies differ most from one another, so a forecast among them saves least and is least right.
    cheap = max((unit + 1 for unit in fork_units if (unit + 1) * period <= density.cheap_tokens), default=0)
    leading_units = range(max(density.first, cheap, (known - start) // period))
    final_units = [count - 1 - distance for distance in density.approach]
    required = sorted(unit for unit in {*leading_units, *fork_units, *final_units} if 0 <= unit < count)
    chosen = set(required)
    for low, high in pairwise(required):
        chosen.update(_between(low, high, density, count))

    units = sorted(chosen)
    first_skipped = next((index for index, unit in enumerate(units) if unit != index), None)
    if first_skipped is None:
        return None
    return Anchors(start, period, first_skipped, tuple(units[first_skipped:]), density.sharp)


def _start_of_units(tree: Tree, period: int) -> int:
    """Returns the first position in the loop from which the trunk repeats exactly, in whole units up to its end."""
    trunk = np.asarray(tree.trunk)
    breaks = np.flatnonzero(trunk[period:] != trunk[:-period])
    start = max(tree.prefix, int(breaks[-1]) + 1 if breaks.size else 0)
    return start + (len(trunk) - start) % period


def _between(low: int, high: int, density: Density, count: int) -> list[int]:
    """Returns units that split the range from `low` to `high` evenly, on a scale that is first logarithmic."""
    units = np.arange(low, high + 1)
    steps = np.maximum(np.log1p(1 / (units[1:])) / np.log(density.ratio), density.spread / count)
    distance = np.concatenate([[0], np.cumsum(steps)])
    parts = int(np.ceil(distance[-1] - 0.2))
    return [
        int(unit) for unit in np.interp(np.arange(1, parts) * distance[-1] / max(parts, 1), distance, units).round()
    ]
