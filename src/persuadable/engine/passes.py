"""From trees to scores and growths: running passes, and running them again where a forecast is not good enough."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache
from itertools import zip_longest
from typing import Protocol

import torch
from torch import Tensor

from persuadable.engine.decoding.cohort import FIRST_ROOM
from persuadable.engine.decoding.decoder import grow
from persuadable.engine.decoding.growth import Growth
from persuadable.engine.decoding.walking import Computed, walk
from persuadable.engine.forecast.band import with_bands
from persuadable.engine.forecast.precision import Precision
from persuadable.engine.forecast.scouting import scout
from persuadable.engine.model import kernels
from persuadable.engine.model.call import Observer
from persuadable.engine.packed.engine import HOOK_CAUSE, Engine, JumpedError, Passed
from persuadable.engine.packed.packing import Packing
from persuadable.engine.packed.scoring import Score
from persuadable.engine.packed.sharing import share_starts, share_trunks
from persuadable.engine.packed.tree import Branch, Tree
from persuadable.engine.parts import Part, batches, pack, place_anchors, split
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn

_CPU_CACHE_BYTES, _GPU_CACHE_BYTES = 2**30, 2**32
# Sinks form early. What stands out later is mostly noise that has grown, and is costly to find. The band shows it.
_SCOUTED_SHARE_OF_LAYERS, _LAST_SCOUTED_LAYER = 1 / 3, 8

_say_once = cache(warn)


class Watcher(Protocol):
    """Looks into a pass, or intervenes in it. It gets each packing in a pass of its own."""

    twins: dict[int, int]

    def watching(self, packing: Packing) -> AbstractContextManager[Sequence[Observer]]: ...

    def finish(self, packing: Packing, hidden: Tensor) -> None: ...


def compute(
    engine: Engine, trees: Sequence[Tree], precision: Precision, watcher: Watcher | None = None
) -> list[Computed]:
    if trees and (reader := engine.hook_reader()):
        if watcher or any(each.hidden_heads or each.steered for tree in trees for each in tree.branches):
            engine.require_packable()
        _say_once(f"{HOOK_CAUSE}, so each N takes a pass of its own.")
        return walk(reader, engine.codec, trees)
    fineness = precision.first_fineness(engine.noise)
    shared, homes = share_trunks(trees) if fineness is None else (list(trees), list(range(len(trees))))
    # Under longrope, the keys of a start depend on how long the text is that follows.
    starts = [[] for _ in shared] if watcher or engine.profile.switch_length else share_starts(engine, shared)
    twins = watcher.twins if watcher else None
    parts = [
        Part(home, pack(part, place_anchors(engine, part, fineness, start), start, twins), long_regime, fineness, start)
        for home, (tree, start) in enumerate(zip(shared, starts, strict=True))
        for long_regime, part in split(engine, tree)
    ]
    scores: list[dict[Branch, Score]] = [{} for _ in shared]
    growths: list[dict[Branch, Growth]] = [{} for _ in shared]
    room = _CPU_CACHE_BYTES if engine.network.device.type == "cpu" else _GPU_CACHE_BYTES
    passes = list(batches(engine, parts, alone=bool(watcher)))
    waiting: list[tuple[int, Passed]] = []
    for batch, following in zip_longest(passes, passes[1:]):
        for part, (passed, found) in zip(batch, _run_and_refine(engine, batch, precision, watcher), strict=True):
            scores[part.home].update((each.branch, each) for each in found)
            waiting += [(part.home, each) for each in passed if each.packing.growing]
        # A step costs much the same for one row as for dozens, so several passes' branches grow together.
        full = sum(_cache_bytes(each) for _, each in waiting) > room
        if waiting and (full or following is None or following[0].long_regime != batch[0].long_regime):
            for (home, start), grown in zip(waiting, _grow(engine, [each for _, each in waiting], room), strict=True):
                growths[home].update(zip((each.branch for each in start.packing.growing), grown, strict=True))
            waiting = []
    for tree, its_growths in zip(shared, growths, strict=True):
        its_growths |= _continued(engine, tree, its_growths, precision)
    return [Computed.of(tree, scores[home], growths[home]) for tree, home in zip(trees, homes, strict=True)]


def _run_and_refine(
    engine: Engine, batch: Sequence[Part], precision: Precision, watcher: Watcher | None
) -> list[tuple[list[Passed], list[Score]]]:
    """Each part's passes and scores. An N whose band is too wide is computed again, more finely, with its replies."""
    found = [([passed], scores) for passed, scores in _run(engine, batch, watcher)]
    finer = []
    for index, (part, ([passed], scores)) in enumerate(zip(batch, found, strict=True)):
        if part.fineness and (wide := precision.too_wide(scores, part.fineness)):
            packing, lead, counts = passed.packing, list(passed.lead), {each.branch.n for each in wide}
            tree = packing.tree.only([each for each in packing.tree.branches if each.n in counts])
            packing.growing = [each for each in packing.growing if each.branch.n not in counts]
            fineness = precision.next_fineness(wide, part.fineness, engine.noise)
            anchors = place_anchors(engine, tree, fineness, lead, packing.anchors)
            packing = pack(tree, anchors, lead, watcher.twins if watcher else None)
            finer.append(Part(index, packing, part.long_regime, fineness, lead))
        passed.lead.clear()
    for again in batches(engine, finer, alone=bool(watcher)):
        for part, (later, refined) in zip(again, _run_and_refine(engine, again, precision, watcher), strict=True):
            better, (passes, scores) = {each.branch: each for each in refined}, found[part.home]
            passes += later
            scores[:] = [better.get(each.branch, each) for each in scores]
    return found


def _continued(engine: Engine, tree: Tree, growths: dict[Branch, Growth], precision: Precision) -> dict[Branch, Growth]:
    """A growth goes on from a new pass if it had to give up its memory, or longrope has changed all its keys."""
    longer = {
        branch: replace(
            branch,
            tail=branch.tail + tuple(each.tokens[len(each.rule.given) :]),
            rule=replace(each.rule, given=tuple(each.tokens)),
        )
        for branch, each in growths.items()
        if not each.done
    }
    if not longer:
        return {}
    (found,) = compute(engine, [tree.only(list(longer.values()))], precision)
    return {branch: found.growths[continued] for branch, continued in longer.items()}


def _cache_bytes(passed: Passed) -> int:
    """Roughly what growing needs at first: the trunk, and for each branch its tail and some room."""
    per_key = sum(each[:, :1].nbytes for layer in passed.kept for each in layer[2:])
    return per_key * (passed.kept[0][0].shape[1] + sum(len(each.rows) + FIRST_ROOM for each in passed.packing.growing))


def _run(engine: Engine, parts: Sequence[Part], watcher: Watcher | None) -> list[tuple[Passed, list[Score]]]:
    packings, jumps = [each.packing for each in parts], {}
    watcher = watcher if packings[0].placed else None
    watching: Callable[[Packing], AbstractContextManager] = watcher.watching if watcher else lambda _: nullcontext(())
    last = min(round(_SCOUTED_SHARE_OF_LAYERS * len(engine.profile.layers)), _LAST_SCOUTED_LAYER)
    # Each look waits for the device.
    watched = [last] if kernels.wants_few_shapes(engine.network.device) else range(last + 1)
    try:
        with engine.network.running():
            with watching(packings[0]) as observers:
                passed = engine.run_packed(packings, observers, [each.known for each in parts], watched)
            if watcher:
                watcher.finish(packings[0], passed[0].hidden)
            return [(each, with_bands(engine, each)) for each in passed]
    except JumpedError as error:
        jumps = error.jumps
    except torch.OutOfMemoryError:
        if len(parts) == 1:
            raise Refusal("The device ran out of memory; ask for a smaller N, or use --dtype bfloat16.") from None
    # Outside the handlers, whose traceback would keep the failed pass's tensors alive.
    if not jumps:
        half = len(parts) // 2
        return _run(engine, parts[:half], watcher) + _run(engine, parts[half:], watcher)

    def scouted(part: Part) -> Part:
        anchors = scout(engine, part.packing, part.known, jumps[part.packing])
        return replace(part, packing=pack(part.packing.tree, anchors, part.known, watcher.twins if watcher else None))

    return _run(engine, [scouted(each) if each.packing in jumps else each for each in parts], watcher)


def _grow(engine: Engine, starts: Sequence[Passed], room: int) -> list[list[Growth]]:
    try:
        with engine.network.running():
            return grow(engine, starts, room)
    except torch.OutOfMemoryError:
        raise Refusal("The device ran out of memory for the replies; ask for a smaller N, or fewer samples.") from None
