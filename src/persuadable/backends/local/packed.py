"""Our engine as a back end: every N in one pass, forecasts, and the only one that can be looked into."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

import numpy as np

from persuadable.backends.interface import Task
from persuadable.backends.local.base import ONE_PASS_AT_A_TIME, LocalBackend
from persuadable.backends.local.prompt_trees import tree_to_score
from persuadable.backends.local.task_trees import Traits
from persuadable.engine.forecast.precision import Precision
from persuadable.engine.last_states import last_states
from persuadable.engine.model.own_code import has_own_code
from persuadable.engine.packed.engine import Engine
from persuadable.engine.packed.kv_store import KVStore
from persuadable.engine.packed.tree import Ids, Tree, shared_length
from persuadable.engine.passes import Computed, compute
from persuadable.prompt.script import Draft
from persuadable.support.errors import Refusal

# In a pass of this length a token costs about twice what it does in a forecast. The length is more on larger models.
_ATTENTION_DOUBLES_AT = 16384
_KV_STORE_BYTES = 2**31
_LARGEST_SMALL_N = 32
# Scoring any one token makes a pass keep the state after a prompt.
_ANY_ANSWER = ((0,),)


class PackedBackend(LocalBackend):
    """A model that runs on our engine, which puts every N into one pass."""

    def __init__(self, name: str, engine: Engine) -> None:
        self.engine = engine
        profile = engine.profile
        unrotated = "This model's positions are not rotary alone, so every point is computed exactly."
        traits = Traits(
            engine.codec,
            profile.window,
            profile.switch_length,
            sliding_windows=tuple(layer.window for layer in profile.layers),
            forecasts=profile.rotary,
            notes=() if profile.rotary else (unrotated,),
        )
        super().__init__(name, engine.network, traits)
        self._preamble: Ids = ()
        self._preamble_store = KVStore(0)
        self._kept_start: Ids = ()

    def run(self, trees: Sequence[Tree], precision: Precision) -> list[Computed]:
        with ONE_PASS_AT_A_TIME:
            return compute(self.engine, trees, precision)

    def conversing(self) -> AbstractContextManager[None]:
        """Keeps each turn's keys and values meanwhile, so that the next turn computes only what is new."""
        return self._using_store(KVStore(_KV_STORE_BYTES))

    @contextmanager
    def caching_prompts(self) -> Iterator[None]:
        try:
            with super().caching_prompts():
                yield
        finally:
            self._kept_start = ()
            self.engine.kv_store = None

    def prepare_own_answers(self, tasks: Sequence[Task]) -> None:
        # Explained probes come one at a time, so they cannot share their question within a pass.
        if self._own_answers is not None and len(tasks) == 1 and tasks[0].settings.explain:
            self._keep_start(tasks[0])

    def _keep_start(self, task: Task) -> None:
        """Keeps the keys and values of the text before the copies, for all the passes of a question's probes."""
        if task.request.converses or has_own_code(self.network.model) or self.engine.profile.switch_length:
            return
        start = self.trees_of(task).tokenised.tree([0]).trunk
        if start != self._kept_start and 0 < len(start) < self.window:
            with ONE_PASS_AT_A_TIME:
                self.engine.kv_store = KVStore(_KV_STORE_BYTES)
                self.engine.kv_store.add(start, self.engine.kv_cache_of(start))
            self._kept_start = start

    def score(self, drafts: Sequence[Draft], answers: Sequence[str]) -> list[list[float] | Refusal]:
        """Scores the answers after each draft. A judge's instructions and examples are computed once for all calls."""
        with self._keeping_preamble(drafts):
            return super().score(drafts, answers)

    def last_states(self, drafts: Sequence[Draft]) -> list[np.ndarray | Refusal]:
        """Returns the input [hidden] of the output head after each draft, or why that draft was refused."""

        def states_after(sorted_prompts: Sequence[Ids]) -> list[np.ndarray]:
            return list(last_states(self.engine, tree_to_score(sorted_prompts, _ANY_ANSWER)))

        with self._keeping_preamble(drafts):
            return self._for_each_draft(drafts, 1, states_after)

    @contextmanager
    def _keeping_preamble(self, drafts: Sequence[Draft]) -> Iterator[None]:
        """Holds the model meanwhile, and lets its passes start from what stands ahead of the drafts' last message."""
        preamble = self._reusable_preamble(drafts[0]) if drafts else ()
        with ONE_PASS_AT_A_TIME:
            if preamble and preamble != self._preamble:
                store = KVStore(_KV_STORE_BYTES)
                store.add(preamble, self.engine.kv_cache_of(preamble))
                self._preamble = preamble
                self._preamble_store = store
            with self._using_store(self._preamble_store) if preamble else nullcontext():
                yield

    def _reusable_preamble(self, draft: Draft) -> Ids:
        """Returns the tokens ahead of the last message's text, or none if their keys cannot be kept between calls."""
        # The user's hooks may change between calls, and under longrope keys depend on the length of what follows.
        if not draft.messages or has_own_code(self.network.model) or self.engine.profile.switch_length:
            return ()
        *earlier, last = draft.messages
        try:
            with_letter = self._encode(replace(draft, messages=[*earlier, {**last, "content": "A"}]), 0)
            with_digit = self._encode(replace(draft, messages=[*earlier, {**last, "content": "1"}]), 0)
        except Refusal:
            return ()
        return with_letter[: shared_length(with_letter, with_digit)]

    @contextmanager
    def _using_store(self, store: KVStore) -> Iterator[None]:
        """Lets the engine read and add to `store` meanwhile."""
        previous = self.engine.kv_store
        self.engine.kv_store = store
        try:
            yield
        finally:
            self.engine.kv_store = previous

    def expected_seconds(self, tokens: float) -> float:
        return tokens * (1 + tokens / _ATTENTION_DOUBLES_AT) * self.network.seconds / self.network.tokens

    def heads(self) -> list[tuple[int, int]]:
        layers = len(self.engine.profile.layers)
        heads_per_layer = self.network.config.num_attention_heads
        return [(layer, head) for layer in range(layers) for head in range(heads_per_layer)]

    def batch_size(self, max_n: int, exact: bool) -> int:
        on_cpu = self.network.device.type == "cpu"
        if max_n <= _LARGEST_SMALL_N:
            return 32 if on_cpu else 128
        if on_cpu:
            return 1
        return 4 if exact else 32
