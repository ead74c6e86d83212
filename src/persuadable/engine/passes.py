"""From trees to scores and growths: sharing, splitting and packing passes, and refining forecasts near 0."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Protocol

import torch
from torch import Tensor

from persuadable.engine.anchors import Density, choose_anchors
from persuadable.engine.attention import Observer
from persuadable.engine.band import with_bands
from persuadable.engine.decoding import grow
from persuadable.engine.engine import Engine, Passed
from persuadable.engine.growth import Growth
from persuadable.engine.packing import Packing
from persuadable.engine.scoring import Score
from persuadable.engine.tree import Branch, Tree
from persuadable.errors import Refusal

FORECAST = Density()
REFINED = Density(first=8, ratio=1.4, spread=32, approach=(1, 2, 3, 4, 6, 9, 14, 22), sharp=256)

# A forecast that computes more of the trunk than this is not worth its error.
_WORTHWHILE_SHARE = 0.7
_BRANCH_ROWS_PER_PASS = 8192
_CPU_PACKED_ROWS, _GPU_PACKED_ROWS = 1536, 32768
_CPU_CACHE_BYTES, _GPU_CACHE_BYTES = 2**30, 2**32
_SHADOWS = 6


class Watcher(Protocol):
    """Looks into a pass, or intervenes in it. It gets each packing in a pass of its own."""

    twins: dict[int, int]

    def watching(self, packing: Packing) -> AbstractContextManager[Sequence[Observer]]: ...

    def finish(self, packing: Packing, hidden: Tensor) -> None: ...


@dataclass(frozen=True)
class Computed:
    """What one tree gave, in its order: a score for each branch with answers, a growth for each with a rule."""

    scores: list[Score]
    growths: dict[Branch, Growth]


@dataclass(frozen=True)
class _Part:
    """As much of the tree `home` as one pass takes."""

    home: int
    packing: Packing
    long_regime: bool


def compute(
    engine: Engine, trees: Sequence[Tree], *, exact: bool, watcher: Watcher | None = None, refine: bool = True
) -> list[Computed]:
    found = compute_once(engine, trees, None if exact else FORECAST, watcher)
    unsure = {
        i: [score.branch for score in each.scores if score.error is not None and abs(score.gap) <= score.error]
        for i, each in enumerate(found)
    }
    unsure = {i: branches for i, branches in unsure.items() if branches and refine}
    again = compute_once(engine, [trees[i].only(branches) for i, branches in unsure.items()], REFINED, watcher)
    for i, refined in zip(unsure, again, strict=True):
        better = {each.branch: each for each in refined.scores}
        found[i] = replace(found[i], scores=[better.get(each.branch, each) for each in found[i].scores])
    return found


def compute_once(
    engine: Engine, trees: Sequence[Tree], density: Density | None, watcher: Watcher | None = None
) -> list[Computed]:
    """As `compute`, at one density of anchors, or exactly."""
    shared, homes = _share_trunks(trees) if density is None else (list(trees), list(range(len(trees))))
    parts = [
        _Part(home, _pack(engine, part, density, watcher), long_regime)
        for home, tree in enumerate(shared)
        for long_regime, part in _split(engine, tree)
    ]
    scores: list[dict[Branch, Score]] = [{} for _ in shared]
    growths: list[dict[Branch, Growth]] = [{} for _ in shared]
    on_cpu = engine.network.device.type == "cpu"
    batches = list(_batches(parts, 0 if watcher else _CPU_PACKED_ROWS if on_cpu else _GPU_PACKED_ROWS))
    waiting: list[tuple[int, Passed]] = []
    for batch, following in zip_longest(batches, batches[1:]):
        for part, (passed, found) in zip(batch, _run(engine, [each.packing for each in batch], watcher), strict=True):
            scores[part.home].update((each.branch, each) for each in found)
            if part.packing.growing:
                waiting.append((part.home, passed))
        # A step costs much the same for one row as for dozens, so several passes' branches grow together.
        full = sum(map(_cache_bytes, (each for _, each in waiting))) > (
            _CPU_CACHE_BYTES if on_cpu else _GPU_CACHE_BYTES
        )
        if waiting and (full or following is None or following[0].long_regime != batch[0].long_regime):
            for (home, passed), grown in zip(waiting, _grow(engine, [each for _, each in waiting]), strict=True):
                growths[home].update(zip((each.branch for each in passed.packing.growing), grown, strict=True))
            waiting = []
    for tree, its_growths in zip(shared, growths, strict=True):
        its_growths |= _past_the_switch(engine, tree, its_growths, density)
    return [
        Computed(
            [scores[home][branch] for branch in tree.branches if not branch.rule],
            {branch: growths[home][branch] for branch in tree.branches if branch.rule},
        )
        for tree, home in zip(trees, homes, strict=True)
    ]


def _past_the_switch(
    engine: Engine, tree: Tree, growths: dict[Branch, Growth], density: Density | None
) -> dict[Branch, Growth]:
    """Where longrope changes frequencies, all keys change. So a branch that grows so far goes on from a new pass."""
    longer = {
        branch: replace(
            branch, tail=branch.tail + tuple(each.tokens), rule=replace(each.rule, given=tuple(each.tokens))
        )
        for branch, each in growths.items()
        if not each.done
    }
    if not longer:
        return {}
    (found,) = compute_once(engine, [tree.only(list(longer.values()))], density)
    return {branch: found.growths[continued] for branch, continued in longer.items()}


def _cache_bytes(passed: Passed) -> int:
    """Roughly what growing needs: the trunk, and for each branch its tail and what it may generate."""
    per_key = sum(each[:, :1].nbytes for layer in passed.kept for each in layer[2:])
    rules = [each.branch.rule for each in passed.packing.growing if each.branch.rule]
    own = sum(len(each.rows) for each in passed.packing.growing) + sum(
        each.tokens + each.think_tokens for each in rules
    )
    return per_key * (passed.kept[0][0].shape[1] + own)


def _share_trunks(trees: Sequence[Tree]) -> tuple[list[Tree], list[int]]:
    """Trees whose trunk begins another's join that one. Also returns where each tree went."""
    shared: list[Tree] = []
    homes = [0] * len(trees)
    for i in sorted(range(len(trees)), key=lambda i: -len(trees[i].trunk)):
        tree = trees[i]
        # Hidden heads go by where the loop starts.
        placeless = not any(each.hidden_heads for each in tree.branches)
        for home, host in enumerate(shared):
            if (placeless or host.prefix == tree.prefix) and (joined := host.joined(tree)):
                homes[i], shared[home] = home, joined
                break
        else:
            homes[i] = len(shared)
            shared.append(tree)
    return shared, homes


def _split(engine: Engine, tree: Tree) -> Iterator[tuple[bool, Tree]]:
    """Branches part where longrope gives them other frequencies, or where they would fill the memory."""
    switch = engine.profile.switch_length
    for long_regime in (False, True):
        part: list[Branch] = []
        rows = 0
        for branch in sorted(tree.branches, key=lambda each: each.fork):
            if long_regime != (switch is not None and branch.length > switch):
                continue
            if part and rows > max(_BRANCH_ROWS_PER_PASS, branch.fork // 2):
                yield long_regime, tree.only(part)
                part, rows = [], 0
            part.append(branch)
            rows += len(branch.tail) + sum(len(answer) - 1 for answer in branch.answers)
            rows += branch.rule.tokens + branch.rule.think_tokens if branch.rule else 0
        if part:
            yield long_regime, tree.only(part)


def _pack(engine: Engine, tree: Tree, density: Density | None, watcher: Watcher | None) -> Packing:
    twins = watcher.twins if watcher else None
    anchors = choose_anchors(tree, density) if density and engine.profile.rotary else None
    if anchors is None or anchors.computed_tokens > _WORTHWHILE_SHARE * len(tree.trunk):
        return Packing(tree, twins=twins)
    forecasts = [branch for branch in tree.branches if branch.fork > anchors.lead and not branch.rule]
    step = max(-(-len(forecasts) // _SHADOWS), 1)
    return Packing(tree, anchors, forecasts[::-step][::-1], twins)


def _batches(parts: Sequence[_Part], limit: int) -> Iterator[list[_Part]]:
    for long_regime in (False, True):
        batch: list[_Part] = []
        for part in parts:
            if part.long_regime != long_regime:
                continue
            if batch and sum(len(each.packing.ids) for each in (*batch, part)) > limit:
                yield batch
                batch = []
            batch.append(part)
        if batch:
            yield batch


def _run(engine: Engine, packings: list[Packing], watcher: Watcher | None) -> list[tuple[Passed, list[Score]]]:
    watcher = watcher if packings[0].placed else None
    watching: Callable[[Packing], AbstractContextManager] = watcher.watching if watcher else lambda _: nullcontext(())
    try:
        with engine.network.running():
            with watching(packings[0]) as observers:
                passed = engine.run_packed(packings, observers)
            if watcher:
                watcher.finish(packings[0], passed[0].hidden)
            return [(each, with_bands(engine, each.packing, each.hidden)) for each in passed]
    except torch.OutOfMemoryError:
        if len(packings) == 1:
            raise Refusal("The device ran out of memory; ask for a smaller N, or use --dtype bfloat16.") from None
    # Outside the handler, whose traceback would keep the failed pass's tensors alive.
    half = len(packings) // 2
    return _run(engine, packings[:half], watcher) + _run(engine, packings[half:], watcher)


def _grow(engine: Engine, starts: Sequence[Passed]) -> list[list[Growth]]:
    try:
        with engine.network.running():
            return grow(engine, starts)
    except torch.OutOfMemoryError:
        raise Refusal("The device ran out of memory for the replies; ask for a smaller N, or fewer samples.") from None
