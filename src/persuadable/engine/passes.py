"""From trees to scores and continuations: the passes of the model, and the further ones that a forecast may need."""

from collections import deque
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache
from typing import Protocol

import torch
from torch import Tensor

from persuadable.engine.decoding.batch import FIRST_ROOM
from persuadable.engine.decoding.cached_pass import Computed, compute_with_cache
from persuadable.engine.decoding.continuation import Continuation
from persuadable.engine.decoding.decoder import decode
from persuadable.engine.forecast.band import with_bands
from persuadable.engine.forecast.precision import Precision
from persuadable.engine.forecast.scout import scout
from persuadable.engine.model import kernels
from persuadable.engine.model.call import Observer
from persuadable.engine.packed.attention import KVCache
from persuadable.engine.packed.engine import HOOK_CAUSE, Engine, JumpedError, PassOutput
from persuadable.engine.packed.jumps import Jump
from persuadable.engine.packed.packing import Packing
from persuadable.engine.packed.scores import Score
from persuadable.engine.packed.shared_work import share_starts, share_trunks
from persuadable.engine.packed.tree import Branch, Tree
from persuadable.engine.parts import Part, batches, pack, place_anchors, split
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn

# The keys and values of the replies that are decoded together may take this much memory.
_CPU_CACHE_BYTES = 2**30
_GPU_CACHE_BYTES = 2**32
# Sinks form early. What stands out later is mostly noise that has grown, and is costly to find. The band shows it.
_SCOUTED_SHARE_OF_LAYERS = 1 / 3
_LAST_SCOUTED_LAYER = 8

_warn_once = cache(warn)


class Watcher(Protocol):
    """Something that looks into a pass, or intervenes in it. It gets each packing in a pass of its own."""

    twins: dict[int, int]

    def watching(self, packing: Packing) -> AbstractContextManager[Sequence[Observer]]: ...

    def finish(self, packing: Packing, hidden: Tensor) -> None: ...


def compute(
    engine: Engine, trees: Sequence[Tree], precision: Precision, watcher: Watcher | None = None
) -> list[Computed]:
    """Scores each branch that has answers, and continues each that has a rule. It returns a result for each tree."""
    if not trees:
        return []
    if cache_mode := engine.cache_mode_for_hooks():
        if watcher or _has_interventions(trees):
            engine.require_packable()
        _warn_once(f"{HOOK_CAUSE}, so each N takes a pass of its own.")
        return [compute_with_cache(cache_mode, engine.codec, tree) for tree in trees]

    schedule = _Schedule(engine, trees, precision, watcher)
    # Under longrope, the keys of a start depend on how long the text is that follows.
    if engine.profile.switch_length:
        known_starts: list[KVCache] = [[] for _ in schedule.trees]
    else:
        known_starts = share_starts(engine, schedule.trees)
    schedule.plan(known_starts)

    while schedule.has_passes_left():
        schedule.run_next_pass()
        if schedule.should_decode_now():
            outputs = schedule.outputs_to_decode()
            schedule.record_continuations(decode(engine, outputs, schedule.cache_bytes))
    schedule.finish_interrupted_replies()
    return schedule.results()


class _Schedule:
    """The passes that one call of `compute` still has to run, and what the finished ones gave.

    Attributes:
        trees: the caller's trees. Where all points are exact, those whose trunks begin alike are joined.
        cache_bytes: the memory for the keys and values of replies.
    """

    def __init__(self, engine: Engine, trees: Sequence[Tree], precision: Precision, watcher: Watcher | None) -> None:
        self._engine = engine
        self._precision = precision
        self._watcher = watcher
        self._twins = watcher.twins if watcher else None
        self._fineness = precision.first_fineness(engine.noise)
        self._given_trees = trees
        if self._fineness is None:
            self.trees, self._tree_indices = share_trunks(trees)
        else:
            self.trees = list(trees)
            self._tree_indices = list(range(len(trees)))
        self.cache_bytes = _CPU_CACHE_BYTES if engine.network.device.type == "cpu" else _GPU_CACHE_BYTES
        self._first_passes: deque[list[Part]] = deque()
        # These repeat or refine the latest first pass, and run before the next one.
        self._further_passes: deque[list[Part]] = deque()
        self._undecoded: list[tuple[Part, PassOutput]] = []
        self._scores: list[dict[Branch, Score]] = [{} for _ in self.trees]
        self._continuations: list[dict[Branch, Continuation]] = [{} for _ in self.trees]

    def plan(self, known_starts: Sequence[KVCache]) -> None:
        """Queues the first pass of every tree, given the keys and values that are known of each trunk's start."""
        parts = []
        for index, (tree, known) in enumerate(zip(self.trees, known_starts, strict=True)):
            for past_switch, subtree in split(self._engine, tree):
                anchors = place_anchors(self._engine, subtree, self._fineness, known)
                packing = pack(subtree, anchors, known, self._twins)
                parts.append(Part(index, packing, past_switch, self._fineness, known))
        self._first_passes.extend(batches(self._engine, parts, alone=self._watcher is not None))

    def has_passes_left(self) -> bool:
        return bool(self._further_passes or self._first_passes)

    def run_next_pass(self) -> None:
        """Runs the next batch of parts and keeps its results. If the pass is given up, it queues what replaces it."""
        engine = self._engine
        parts = (self._further_passes or self._first_passes).popleft()
        packings = [part.packing for part in parts]
        watcher = self._watcher if packings[0].placed else None
        jumps: dict[Packing, Jump] = {}
        try:
            with engine.network.running():
                with watcher.watching(packings[0]) if watcher else nullcontext(()) as observers:
                    known = [part.known for part in parts]
                    outputs = engine.run_packed(packings, observers, known, _layers_watched_for_jumps(engine))
                if watcher:
                    watcher.finish(packings[0], outputs[0].hidden)
                scores = [with_bands(engine, output) for output in outputs]
        except JumpedError as error:
            jumps = error.jumps
        except torch.OutOfMemoryError:
            if len(parts) == 1:
                raise Refusal("The device ran out of memory; ask for a smaller N, or use --dtype bfloat16.") from None
        else:
            self._record_pass(parts, outputs, scores)
            return
        # This stands outside the handlers, whose traceback would keep the failed pass's tensors alive.
        if jumps:
            self._run_next([[self._scouted(part, jumps) for part in parts]])
        else:
            half = len(parts) // 2
            self._run_next([parts[:half], parts[half:]])

    def _run_next(self, passes: Sequence[list[Part]]) -> None:
        """Puts `passes`, in their order, ahead of all that are queued."""
        self._further_passes.extendleft(reversed(passes))

    def _scouted(self, part: Part, jumps: dict[Packing, Jump]) -> Part:
        """Returns the part packed anew, so that a token which jumps is computed in each copy where it does."""
        if part.packing not in jumps:
            return part
        anchors = scout(self._engine, part.packing, part.known, jumps[part.packing])
        return replace(part, packing=pack(part.packing.tree, anchors, part.known, self._twins))

    def _record_pass(self, parts: list[Part], outputs: list[PassOutput], scores: list[list[Score]]) -> None:
        """Keeps a pass's scores and what its replies need, and queues a finer pass where a band is too wide."""
        finer_parts = []
        for part, output, part_scores in zip(parts, outputs, scores, strict=True):
            self._scores[part.tree_index].update((score.branch, score) for score in part_scores)
            too_wide = self._precision.too_wide(part_scores, part.fineness) if part.fineness else []
            if too_wide:
                finer_parts.append(self._split_off_finer_part(part, output, too_wide))
            output.exact_start.clear()
            if output.packing.to_decode:
                self._undecoded.append((part, output))
        self._run_next(list(batches(self._engine, finer_parts, alone=self._watcher is not None)))

    def _split_off_finer_part(self, part: Part, output: PassOutput, too_wide: Sequence[Score]) -> Part:
        """Returns a part with more anchors for the N whose bands are too wide. Their replies move over to it."""
        assert part.fineness is not None
        packing = output.packing
        counts = {score.branch.n for score in too_wide}
        packing.to_decode = [tail for tail in packing.to_decode if tail.branch.n not in counts]
        tree = packing.tree.only([branch for branch in packing.tree.branches if branch.n in counts])
        known = list(output.exact_start)
        fineness = self._precision.next_fineness(too_wide, part.fineness, self._engine.noise)
        anchors = place_anchors(self._engine, tree, fineness, known, packing.anchors)
        return replace(part, packing=pack(tree, anchors, known, self._twins), fineness=fineness, known=known)

    def should_decode_now(self) -> bool:
        """Tells whether the waiting replies can wait for no further pass.

        A decoding step costs much the same for one row as for dozens, so several passes' replies are decoded together.
        """
        if not self._undecoded or self._further_passes:
            return False
        if not self._first_passes:
            return True
        waiting_part, _ = self._undecoded[0]
        if self._first_passes[0][0].past_switch != waiting_part.past_switch:
            return True
        return sum(_cache_bytes(output) for _, output in self._undecoded) > self.cache_bytes

    def outputs_to_decode(self) -> list[PassOutput]:
        return [output for _, output in self._undecoded]

    def record_continuations(self, by_output: Sequence[dict[Branch, Continuation]]) -> None:
        """Keeps what was decoded from each of `outputs_to_decode`, which then wait no longer."""
        for (part, _), continuations in zip(self._undecoded, by_output, strict=True):
            self._continuations[part.tree_index].update(continuations)
        self._undecoded = []

    def finish_interrupted_replies(self) -> None:
        """Goes on, from a new pass, with each reply that gave up its memory or reached longrope's switch."""
        for tree, continuations in zip(self.trees, self._continuations, strict=True):
            resumed = {
                branch: continuation.branch_so_far()
                for branch, continuation in continuations.items()
                if not continuation.done
            }
            if resumed:
                (computed,) = compute(self._engine, [tree.only(list(resumed.values()))], self._precision)
                for branch, longer_branch in resumed.items():
                    continuations[branch] = computed.continuations[longer_branch]

    def results(self) -> list[Computed]:
        """Returns the result of each tree that the caller gave."""
        return [
            Computed.of(tree, self._scores[index], self._continuations[index])
            for tree, index in zip(self._given_trees, self._tree_indices, strict=True)
        ]


def _has_interventions(trees: Sequence[Tree]) -> bool:
    return any(branch.hidden_heads or branch.steered for tree in trees for branch in tree.branches)


def _layers_watched_for_jumps(engine: Engine) -> Sequence[int]:
    """Returns the layers after which a pass looks for tokens that jump."""
    last = min(round(_SCOUTED_SHARE_OF_LAYERS * len(engine.profile.layers)), _LAST_SCOUTED_LAYER)
    # Each look waits for the device, so on a GPU there is only one.
    if kernels.wants_few_shapes(engine.network.device):
        return [last]
    return range(last + 1)


def _cache_bytes(output: PassOutput) -> int:
    """Returns roughly the memory that decoding needs at first: the trunk, and each reply's tail and first room."""
    bytes_per_token = sum(layer.tail_keys[:, :1].nbytes + layer.tail_values[:, :1].nbytes for layer in output.kept)
    trunk_tokens = output.kept[0].trunk_keys.shape[1]
    own_tokens = sum(len(tail.rows) + FIRST_ROOM for tail in output.packing.to_decode)
    return bytes_per_token * (trunk_tokens + own_tokens)
