"""The scout, which finds the copies in which a token jumps by running it in every copy through the first layers."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vector_norm

from persuadable.engine.model.call import Call
from persuadable.engine.packed.anchors import Anchors
from persuadable.engine.packed.attention import KVCache, PackedAttention
from persuadable.engine.packed.engine import Engine
from persuadable.engine.packed.jumps import Jump, jumping
from persuadable.engine.packed.packing import Packing

# Past so many units, one token of each would cost more than a forecast is meant to.
_MOST_UNITS = 2048
_NEIGHBOURS = 4  # on each side
# A copy that is this many times as odd as the usual one is on its way to a jump.
_ODD_FROM = 2.0
_JUMPING_SHARE = 0.02


class _SeenEnoughError(Exception):
    """It stops the scout's pass once the later layers have nothing to add."""


def scout(engine: Engine, packing: Packing, known: KVCache, jump: Jump) -> Anchors:
    """Returns the packing's anchors, with the token of `jump` as a single in each copy where it is odd.

    An odd anchor gets a calm one beside it.
    """
    anchors = packing.anchors
    trunk = packing.tree.trunk
    assert anchors is not None
    end = min(len(trunk), anchors.start + _MOST_UNITS * anchors.period)
    positions = np.arange(
        anchors.exact_length + (jump.position - anchors.exact_length) % anchors.period, end, anchors.period
    )
    in_every_copy = replace(anchors, singles=tuple(positions.tolist()))
    scouting = Packing(replace(packing.tree, branches=()), in_every_copy, known=packing.known)
    rows = np.searchsorted(scouting.positions, positions).tolist()
    attention = PackedAttention([scouting], len(engine.profile.layers), engine.network.device, known=[known])
    oddness = np.zeros(len(positions))

    def watch(call: Call) -> Tensor:
        if rows:
            oddness[:] = _oddness(call.value[:, rows].transpose(0, 1).flatten(1).float())
        # Later layers spread the jumps over the copies around them.
        if not rows or call.index == jump.layer or jumping(oddness).mean() > _JUMPING_SHARE:
            raise _SeenEnoughError
        return attention(call)

    with suppress(_SeenEnoughError):
        engine.run(scouting, watch, [0])
    is_odd = oddness > _ODD_FROM * np.median(oddness) if rows else np.zeros(0, dtype=bool)
    units = _with_calm_neighbours(anchors, positions, is_odd)
    return replace(anchors, units=units, singles=tuple(positions[is_odd].tolist()), scouted=end)


def _with_calm_neighbours(anchors: Anchors, positions: np.ndarray, is_odd: np.ndarray) -> tuple[int, ...]:
    """Returns the anchors' units, and for each odd anchor the nearest unit whose token at `positions` is not odd."""
    units = (positions - anchors.start) // anchors.period
    calm_units = units[~is_odd]
    chosen = set(anchors.units)
    for unit in anchors.units:
        if unit in units[is_odd]:
            chosen.add(int(calm_units[np.abs(calm_units - unit).argmin()]))
    return tuple(sorted(chosen))


def _oddness(values: Tensor) -> np.ndarray:
    """Returns how far each row of `values` [copies, width] lies from the median around it, relative to its size."""
    around = torch.arange(len(values))[:, None] + torch.arange(-_NEIGHBOURS, _NEIGHBOURS + 1)
    # A sample of the dimensions measures that as well as all of them.
    values = values[:, :: max(values.shape[1] // 256, 1)]
    medians = values[around.clamp(0, len(values) - 1)].median(1).values
    return (vector_norm(values - medians, dim=1) / vector_norm(medians, dim=1)).nan_to_num().cpu().numpy()
