"""Parts of trees, each small enough for one pass, and batches of parts that share a pass."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from persuadable.engine.decoding.batch import FIRST_ROOM
from persuadable.engine.forecast.placement import Density, choose_anchors
from persuadable.engine.packed.anchors import Anchors
from persuadable.engine.packed.attention import KVCache, cached_length
from persuadable.engine.packed.engine import Engine
from persuadable.engine.packed.packing import Packing
from persuadable.engine.packed.tree import Branch, Tree

# A forecast that computes more of the trunk than this is not worth its error.
_WORTHWHILE_SHARE = 0.7
_BRANCH_ROWS_PER_PASS = 8192
_CPU_PACKED_ROWS = 1536
_GPU_PACKED_ROWS = 32768
_PACKED_KEYS = 2**18
_MOST_SHADOWS = 6
_SHORT_TRUNK = 1024


@dataclass(frozen=True)
class Part:
    """As much of one tree as a pass takes.

    Attributes:
        tree_index: which tree it is a part of.
        past_switch: its prompts are longer than the length at which longrope changes its frequencies.
        fineness: how many anchors it has, as a multiple of the usual number, or None if it is exact.
        known: the keys and values at the start of its trunk, from an earlier pass.
    """

    tree_index: int
    packing: Packing
    past_switch: bool
    fineness: float | None
    known: KVCache


def split(engine: Engine, tree: Tree) -> Iterator[tuple[bool, Tree]]:
    """Yields trees that each fit one pass, and whether each lies past longrope's switch of frequencies."""
    switch = engine.profile.switch_length or math.inf
    by_fork = sorted(tree.branches, key=lambda branch: branch.fork)
    for past_switch in (False, True):
        branches: list[Branch] = []
        rows = 0
        for branch in by_fork:
            if (branch.length > switch) != past_switch:
                continue
            if branches and rows > max(_BRANCH_ROWS_PER_PASS, branch.fork // 2):
                yield past_switch, tree.only(branches)
                branches = []
                rows = 0
            branches.append(branch)
            rows += _rows_needed(branch)
        if branches:
            yield past_switch, tree.only(branches)


def _rows_needed(branch: Branch) -> int:
    """Returns the rows that a branch adds to a pass, with the first room for its reply if it has one."""
    rows = len(branch.tail) + sum(len(answer) - 1 for answer in branch.answers)
    return rows + FIRST_ROOM if branch.rule else rows


def place_anchors(
    engine: Engine, tree: Tree, fineness: float | None, known: KVCache, earlier: Anchors | None = None
) -> Anchors | None:
    """Returns the copies that a forecast computes, or None for an exact pass. An `earlier` pass's singles stay."""
    if not fineness or not engine.profile.rotary or not tree.period:
        return None
    anchors = choose_anchors(tree, Density.at(fineness, tree.period), cached_length(known))
    if anchors is None or earlier is None:
        return anchors
    singles = tuple(position for position in earlier.singles if anchors.exact_length <= position < len(tree.trunk))
    return replace(anchors, singles=singles, scouted=earlier.scouted)


def pack(tree: Tree, anchors: Anchors | None, known: KVCache, twins: dict[int, int] | None) -> Packing:
    """Lays a tree out as rows: as a forecast if its anchors save enough, and otherwise with the whole trunk."""
    known_length = cached_length(known)
    if anchors is None or anchors.exact_length + len(anchors.computed) > _WORTHWHILE_SHARE * len(tree.trunk):
        if len(tree.trunk) >= max(2 * known_length, _SHORT_TRUNK):
            # A long trunk is quicker computed whole in the causal kernel than from its known start.
            known_length = 0
        return Packing(tree, twins=twins, known=known_length)
    return Packing(tree, anchors, _choose_shadows(tree, anchors), twins, known_length)


def _choose_shadows(tree: Tree, anchors: Anchors) -> list[Branch]:
    """Returns a few evenly spaced forecast branches, the last among them, which run twice to give the band."""
    forecasts = [branch for branch in tree.branches if branch.fork > anchors.exact_length and not branch.rule]
    stride = max(math.ceil(len(forecasts) / _MOST_SHADOWS), 1)
    from_the_last = forecasts[::-stride]
    return from_the_last[::-1]


def batches(engine: Engine, parts: Sequence[Part], *, alone: bool) -> Iterator[list[Part]]:
    """Yields the parts in groups that each share one pass. With `alone`, every part has a pass of its own."""
    most_rows = _CPU_PACKED_ROWS if engine.network.device.type == "cpu" else _GPU_PACKED_ROWS
    for past_switch in (False, True):
        batch: list[Part] = []
        rows = keys = 0
        for part in parts:
            if part.past_switch != past_switch:
                continue
            part_rows = len(part.packing.ids)
            part_keys = len(part.packing.views[0].positions)
            if batch and (alone or rows + part_rows > most_rows or keys + part_keys > _PACKED_KEYS):
                yield batch
                batch = []
                rows = keys = 0
            batch.append(part)
            rows += part_rows
            keys += part_keys
        if batch:
            yield batch
