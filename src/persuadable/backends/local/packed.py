"""Our engine as a back end: every N in one pass, forecasts, and the only one that can be looked into."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from persuadable.backends.local.base import ONE_PASS_AT_A_TIME, LocalBackend
from persuadable.backends.local.task_trees import Traits
from persuadable.engine.forecast.precision import Precision
from persuadable.engine.model.own_code import has_own_code
from persuadable.engine.packed.engine import Engine
from persuadable.engine.packed.remembered import Remembered
from persuadable.engine.packed.tree import Ids, Tree, shared_length
from persuadable.engine.passes import Computed, compute
from persuadable.prompt.script import Draft
from persuadable.support.errors import Refusal, attempt

# The length of a pass at which a token costs about twice a forecast's. It is more on larger models.
_ATTENTION_DOUBLES_AT = 16384
_REMEMBERED_BYTES = 2**31


class PackedBackend(LocalBackend):
    def __init__(self, name: str, engine: Engine) -> None:
        self.engine, profile = engine, engine.profile
        windows = tuple(layer.window for layer in profile.layers)
        unrotated = "This model's positions are not rotary alone, so every point is computed exactly."
        notes = () if profile.rotary else (unrotated,)
        traits = Traits(engine.codec, profile.window, profile.switch_length, windows, profile.rotary, notes)
        super().__init__(name, engine.network, traits)
        self._preamble: Ids = ()
        self._after_preamble = Remembered(0)

    def _run(self, trees: Sequence[Tree], precision: Precision) -> list[Computed]:
        return compute(self.engine, trees, precision)

    def conversing(self) -> AbstractContextManager[None]:
        return self._remembering(Remembered(_REMEMBERED_BYTES))

    def score(self, drafts: Sequence[Draft], answers: Sequence[str]) -> list[list[float] | Refusal]:
        """A judge's instructions and examples are most of its prompt, so they are computed once for all calls."""
        engine = self.engine
        preamble = attempt(self._preamble_of, drafts[0]) if drafts and drafts[0].messages else ()
        # The user's hooks may change between calls, and under longrope keys depend on the length of what follows.
        if isinstance(preamble, Refusal) or has_own_code(self.network.model) or engine.profile.switch_length:
            preamble = ()
        if not preamble:
            return super().score(drafts, answers)
        with ONE_PASS_AT_A_TIME:
            if preamble != self._preamble:
                memory = Remembered(_REMEMBERED_BYTES)
                memory.add(preamble, engine.lead_of(preamble))
                self._preamble, self._after_preamble = preamble, memory
            with self._remembering(self._after_preamble):
                return super().score(drafts, answers)

    def _preamble_of(self, draft: Draft) -> Ids:
        """The tokens ahead of the last message's text."""
        *earlier, last = draft.messages or []
        one, other = (self._encode(replace(draft, messages=[*earlier, {**last, "content": c}]), 0) for c in "A1")
        return one[: shared_length(one, other)]

    @contextmanager
    def _remembering(self, memory: Remembered) -> Iterator[None]:
        before, self.engine.remembered = self.engine.remembered, memory
        try:
            yield
        finally:
            self.engine.remembered = before

    def expected_seconds(self, tokens: float) -> float:
        return tokens * (1 + tokens / _ATTENTION_DOUBLES_AT) * self.network.seconds / self.network.tokens

    def heads(self) -> list[tuple[int, int]]:
        layers, each = len(self.engine.profile.layers), self.network.config.num_attention_heads
        return [(layer, head) for layer in range(layers) for head in range(each)]

    def batch_size(self, max_n: int, exact: bool) -> int:
        short = max_n <= 32
        if self.network.device.type == "cpu":
            return 32 if short else 1
        return 128 if short else 4 if exact else 32
