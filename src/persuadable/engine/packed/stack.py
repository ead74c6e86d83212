"""Packings of like size, padded to one shape, so that one call of a kernel serves them all."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

import numpy as np

from persuadable.engine.packed.packing import Block, Packing, View

# As an index it reads the last row, which does no harm, and writes to a spare one after the last.
PADDING = -1
_LEAST_ROWS = 32
_LEAST_KEYS = 256


def size_class(size: int, smallest: int, ratio: int) -> int:
    """Returns how many times `smallest` has to be multiplied by `ratio` to reach `size`."""
    return math.ceil(math.log(max(size / smallest, 1), ratio))


def _rounded(size: int, smallest: int) -> int:
    """Rounds a size up to a power of 2, or to one and a half times one. An empty size stays empty."""
    if size == 0:
        return 0
    power = smallest * 2 ** size_class(size, smallest, 2)
    three_quarters = power * 3 // 4
    return three_quarters if smallest < size <= three_quarters else power


def padded(parts: Iterable[Iterable[int]], length: int) -> np.ndarray:
    """Returns lists of indices as one array [parts, length], each filled up with `PADDING`."""
    lists = [list(indices) for indices in parts]
    return np.array([indices + [PADDING] * (length - len(indices)) for indices in lists], dtype=np.int64)


@dataclass(frozen=True)
class Member:
    """A packing in its pass. A layer's keys are those of the pass's rows, and then the known ones."""

    packing: Packing
    first_row: int
    first_known: int

    def rows(self, own: slice) -> range:
        return range(self.first_row + own.start, self.first_row + own.stop)

    @cached_property
    def trunk_keys(self) -> list[int]:
        """Which of a layer's keys are those of its exact start, and then of its anchors."""
        known = range(self.first_known, self.first_known + self.packing.known)
        return [*known, *self.rows(slice(0, self.packing.trunk_rows))]

    def keys_at(self, positions: np.ndarray) -> np.ndarray:
        """Returns which of a layer's keys are those of the trunk's computed tokens at `positions`."""
        computed = [*range(self.packing.known), *self.packing.positions[: self.packing.trunk_rows]]
        return np.array(self.trunk_keys)[np.searchsorted(computed, positions)]


@dataclass(frozen=True)
class StackedBlock:
    """One block of each member. `rows` [members, rows] attend over `own` [members, keys] and `reach` of the trunk."""

    rows: np.ndarray
    own: np.ndarray
    reach: int


@dataclass(frozen=True)
class Layout:
    """One view of each member: every exact start is as long, and every unit has as many tokens.

    Attributes:
        positions, log_weights: [members, keys]. Padding has a weight of −∞.
        real: for each member, where the keys of its own view stand.
        mix: [members, units, sources]
    """

    positions: np.ndarray
    log_weights: np.ndarray
    real: list[np.ndarray]
    mix: np.ndarray


class Stack:
    """Packings padded to one shape. With `few_shapes` sizes are also rounded up, as kernels plan for each shape."""

    def __init__(self, members: Sequence[Member], *, few_shapes: bool) -> None:
        self.members = members
        self.few_shapes = few_shapes
        self.packings = packings = [packing.packing for packing in members]
        self.sketches = [sketch for packing in packings if (sketch := packing.views[0].sketch)]
        self.exact_length = self._size(max(packing.exact_length for packing in packings), _LEAST_KEYS // 2)
        self.period = max((sketch.period for sketch in self.sketches), default=0)
        self.source_count = max((sketch.mix.shape[1] for sketch in self.sketches), default=0)
        self.layouts = [self._lay_out(views) for views in zip(*(packing.views for packing in packings), strict=True)]

    def _size(self, size: int, smallest: int) -> int:
        return _rounded(size, smallest) if self.few_shapes else size

    @cached_property
    def exact_keys(self) -> np.ndarray:
        """The indices [members, exact_length] of the keys of each member's exact start."""
        return padded((member.trunk_keys[: member.packing.exact_length] for member in self.members), self.exact_length)

    @cached_property
    def sources(self) -> tuple[np.ndarray, np.ndarray]:
        """The keys and the positions of the computed units, each [members, sources, period]. Padding repeats."""

        def filled(parts: Iterable[Sequence[int] | np.ndarray]) -> np.ndarray:
            shaped = [np.reshape(part, (-1, sketch.period)) for part, sketch in zip(parts, self.sketches, strict=True)]
            size = self.source_count, self.period
            return np.stack([np.pad(part, [(0, n) for n in np.subtract(size, part.shape)], "edge") for part in shaped])

        pairs = zip(self.members, self.sketches, strict=True)
        keys = filled(member.keys_at(sketch.source_positions) for member, sketch in pairs)
        return keys, filled(sketch.source_positions for sketch in self.sketches)

    def anchors(self, view: int) -> np.ndarray:
        """Returns [3, tokens]: for each token of an anchor, its member, its place in the layout, and its key."""
        by_member = []
        for index, (member, real) in enumerate(zip(self.members, self.layouts[view].real, strict=True)):
            packing = member.packing
            keys = member.trunk_keys[member.packing.exact_length :]
            own = np.searchsorted(packing.views[view].positions, packing.positions[packing.anchor_rows])
            by_member.append(np.stack([np.full(len(keys), index), real[own], np.array(keys)]))
        return np.concatenate(by_member, axis=1)

    def blocks(self, view: int, blocks_by_member: Iterable[Sequence[Block]]) -> list[StackedBlock]:
        """Stacks the members' first blocks, then their second ones, and so on."""
        layout = self.layouts[view]
        empty = Block(slice(0, 0), slice(0, 0), 0)
        stacked_blocks = []
        for blocks in zip_longest(*blocks_by_member, fillvalue=empty):
            rows = [member.rows(block.rows) for member, block in zip(self.members, blocks, strict=True)]
            own = [member.rows(block.own) for member, block in zip(self.members, blocks, strict=True)]
            reach = 0
            for real, block in zip(layout.real, blocks, strict=True):
                if block.reach:
                    reach = max(reach, int(real[block.reach - 1]) + 1)
            stacked_blocks.append(
                StackedBlock(
                    rows=padded(rows, self._size(max(map(len, rows)), _LEAST_ROWS)),
                    own=padded(own, self._size(max(map(len, own)), _LEAST_ROWS)),
                    reach=min(self._size(reach, _LEAST_KEYS), layout.positions.shape[1]),
                )
            )
        return stacked_blocks

    def _lay_out(self, views: Sequence[View]) -> Layout:
        """Pads one view of each member to a common shape."""
        mixes = [view.sketch.mix for view in views if view.sketch]
        units = max(map(len, mixes), default=0)
        if units:
            units = math.ceil(
                (self._size(self.exact_length + units * self.period, _LEAST_KEYS) - self.exact_length) / self.period
            )
        shape = len(views), self.exact_length + units * self.period
        positions = np.zeros(shape, dtype=np.int64)
        log_weights = np.full(shape, -np.inf, dtype=np.float32)
        mix = np.zeros((len(views), units, self.source_count), dtype=np.float32)
        reals = []
        for index, (packing, view) in enumerate(zip(self.packings, views, strict=True)):
            real = np.arange(packing.exact_length)
            if sketch := view.sketch:
                own_units, own_sources = sketch.mix.shape
                mix[index, :own_units, :own_sources] = sketch.mix
                starts = self.exact_length + self.period * np.arange(own_units)
                real = np.concatenate([real, (starts[:, None] + np.arange(sketch.period)).ravel()])
            positions[index, real] = view.positions
            log_weights[index, real] = view.log_weights
            reals.append(real)
        return Layout(np.maximum.accumulate(positions, axis=1), log_weights, reals, mix)


def members_of(packings: Sequence[Packing]) -> list[Member]:
    """Lays the packings end to end in one pass. The known keys of all follow the rows of all."""
    members = []
    first_row = 0
    first_known = sum(len(packing.ids) for packing in packings)
    for packing in packings:
        members.append(Member(packing, first_row, first_known))
        first_row += len(packing.ids)
        first_known += packing.known
    return members


def stacked(members: Sequence[Member], *, few_shapes: bool) -> list[Stack]:
    """Groups members of like size into stacks. Without `few_shapes` each stands alone, and nothing is padded."""
    if not few_shapes:
        return [Stack([member], few_shapes=False) for member in members]
    alike: dict[tuple, list[Member]] = defaultdict(list)
    for member in members:
        alike[_shape_class(member.packing)].append(member)
    return [Stack(group, few_shapes=True) for group in alike.values()]


def _shape_class(packing: Packing) -> tuple:
    """Returns what packings must have in common to be padded to one shape at little cost."""
    view = packing.views[0]
    keys = size_class(len(view.positions), 1024, 4)
    exact_start = size_class(packing.exact_length, 512, 4)
    period = size_class(view.sketch.period, 12, 2) if view.sketch else None
    return keys, exact_start, period, len(packing.views), bool(packing.known)
