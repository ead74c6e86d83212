"""Tokens of the loop that jump: in a few copies they are unlike themselves in all the copies around.

Some models turn one token of some copies into an attention sink. Interpolation misses those. Ordinary noise is no
jump, however large, since it is in every copy.
"""

from dataclasses import dataclass

import numpy as np

from persuadable.engine.packed.anchors import Anchors

# Calibrated against exact curves; docs/method.md says on what.
STEADY_UP_TO = 0.15
_TIMES_THE_USUAL = 8.0
# Some models take so many tokens of copies to settle. Anchors there are dense, and each stands for few copies.
_RESTLESS_TOKENS = 200


def jumping(oddness: np.ndarray) -> np.ndarray:
    """Returns a mask of the tokens whose oddness stands out in one layer."""
    return oddness > max(STEADY_UP_TO, _TIMES_THE_USUAL * float(np.median(oddness)))


@dataclass(frozen=True)
class Jump:
    """The token at `position` first stood out in `layer`, and at most by `size` times the usual values' length."""

    layer: int
    position: int
    size: float


def find_jumps(anchors: Anchors, oddness: np.ndarray) -> list[Jump]:
    """Returns the jumps in the anchors past the restless and the scouted ones, by layer and then the largest first.

    `oddness` is [layers, sources, period]. The first source and the last have no neighbours to differ from.
    """
    inner = np.nan_to_num(oddness[:, 1:-1]).reshape(len(oddness), -1)
    if not inner.size:
        return []
    positions = anchors.positions(anchors.units[:-1])
    jumped = np.array([jumping(layer) for layer in inner])
    tokens = np.flatnonzero(jumped.any(0) & (positions >= max(anchors.scouted, anchors.start + _RESTLESS_TOKENS)))
    jumps = [Jump(int(jumped[:, i].argmax()), int(positions[i]), float((inner * jumped)[:, i].max())) for i in tokens]
    return sorted(jumps, key=lambda jump: (jump.layer, -jump.size))
