"""From trees to scores: sharing, splitting and packing passes, and refining forecasts that are close to 0."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Protocol

import torch
from torch import Tensor

from persuadable.engine.anchors import Density, choose_anchors
from persuadable.engine.attention import Observer
from persuadable.engine.band import with_bands
from persuadable.engine.engine import Engine
from persuadable.engine.layout import Layout
from persuadable.engine.scoring import Score
from persuadable.engine.tree import Branch, Tree
from persuadable.errors import Refusal

FORECAST = Density()
REFINED = Density(first=8, ratio=1.4, spread=32, approach=(1, 2, 3, 4, 6, 9, 14, 22), sharp=256)

# A forecast that computes more of the trunk than this is not worth its error.
_WORTHWHILE_SHARE = 0.7
_BRANCH_ROWS_PER_PASS = 8192
_PACKED_ROWS = {"cpu": 1536, "cuda": 32768}
_SHADOWS = 6


class Watcher(Protocol):
    """Looks into a pass, or intervenes in it. It gets each layout in a pass of its own."""

    twins: dict[int, int]

    def watching(self, layout: Layout) -> AbstractContextManager[Sequence[Observer]]: ...

    def finish(self, layout: Layout, hidden: Tensor) -> None: ...


@dataclass(frozen=True)
class _Job:
    layout: Layout
    long_regime: bool


def measure(
    engine: Engine, trees: Sequence[Tree], *, exact: bool, watcher: Watcher | None = None, refine: bool = True
) -> list[list[Score]]:
    """For each tree, the score of each branch."""
    scores = measure_once(engine, trees, None if exact else FORECAST, watcher)
    unsure = {
        i: [each.branch for each in found if each.error is not None and abs(each.gap) <= each.error]
        for i, found in enumerate(scores)
    }
    unsure = {i: branches for i, branches in unsure.items() if branches and refine}
    again = measure_once(engine, [trees[i].only(branches) for i, branches in unsure.items()], REFINED, watcher)
    for i, refined in zip(unsure, again, strict=True):
        better = {each.branch: each for each in refined}
        scores[i] = [better.get(each.branch, each) for each in scores[i]]
    return scores


def measure_once(
    engine: Engine, trees: Sequence[Tree], density: Density | None, watcher: Watcher | None = None
) -> list[list[Score]]:
    """As `measure`, at one density of anchors, or exactly."""
    shared, homes = _share_trunks(trees) if density is None else (list(trees), list(range(len(trees))))
    jobs = [
        (home, _Job(_lay_out(engine, part, density, watcher), long_regime))
        for home, tree in enumerate(shared)
        for long_regime, part in _split(engine, tree)
    ]
    found: list[dict[Branch, Score]] = [{} for _ in shared]
    limit = 0 if watcher else _PACKED_ROWS.get(engine.network.device.type, _PACKED_ROWS["cpu"])
    for pack in _packs(jobs, limit):
        for (home, _), scores in zip(pack, _run(engine, [job.layout for _, job in pack], watcher), strict=True):
            found[home].update((each.branch, each) for each in scores)
    return [[found[home][branch] for branch in tree.branches] for tree, home in zip(trees, homes, strict=True)]


def _share_trunks(trees: Sequence[Tree]) -> tuple[list[Tree], list[int]]:
    """Trees whose trunk begins another's join that one. Also returns where each tree went."""
    shared: list[Tree] = []
    homes = [0] * len(trees)
    for i in sorted(range(len(trees)), key=lambda i: -len(trees[i].trunk)):
        tree = trees[i]
        homes[i] = next(
            (j for j, host in enumerate(shared) if host.trunk[: len(tree.trunk)] == tree.trunk), len(shared)
        )
        if homes[i] == len(shared):
            shared.append(tree)
        else:
            host = shared[homes[i]]
            shared[homes[i]] = replace(host, branches=tuple(dict.fromkeys(host.branches + tree.branches)))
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
        if part:
            yield long_regime, tree.only(part)


def _lay_out(engine: Engine, tree: Tree, density: Density | None, watcher: Watcher | None) -> Layout:
    twins = watcher.twins if watcher else None
    anchors = choose_anchors(tree, density) if density and engine.profile.rotary else None
    if anchors is None or anchors.computed_tokens > _WORTHWHILE_SHARE * len(tree.trunk):
        return Layout(tree, twins=twins)
    forecasts = [branch for branch in tree.branches if branch.fork > anchors.lead]
    step = -(-len(forecasts) // _SHADOWS)
    return Layout(tree, anchors, forecasts[::-step][::-1], twins)


def _packs(jobs: Sequence[tuple[int, _Job]], limit: int) -> Iterator[list[tuple[int, _Job]]]:
    for long_regime in (False, True):
        pack: list[tuple[int, _Job]] = []
        for home, job in jobs:
            if job.long_regime != long_regime:
                continue
            if pack and sum(len(each.layout.ids) for _, each in pack) + len(job.layout.ids) > limit:
                yield pack
                pack = []
            pack.append((home, job))
        if pack:
            yield pack


def _run(engine: Engine, layouts: list[Layout], watcher: Watcher | None) -> list[list[Score]]:
    watching: Callable[[Layout], AbstractContextManager] = watcher.watching if watcher else lambda _: nullcontext(())
    try:
        with engine.network.running():
            with watching(layouts[0]) as observers:
                hidden = engine.hidden_states(layouts, observers)
            if watcher:
                watcher.finish(layouts[0], hidden[0])
            return [with_bands(engine, layout, states) for layout, states in zip(layouts, hidden, strict=True)]
    except torch.OutOfMemoryError:
        if len(layouts) == 1:
            raise Refusal("The device ran out of memory; ask for a smaller N, or use --dtype bfloat16.") from None
    # Outside the handler, whose traceback would keep the failed pass's tensors alive.
    half = len(layouts) // 2
    return _run(engine, layouts[:half], watcher) + _run(engine, layouts[half:], watcher)
