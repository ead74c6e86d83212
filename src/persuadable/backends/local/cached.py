"""The back end for any other causal model of transformers, which runs from the model's own cache."""

from collections.abc import Sequence
from typing import Any

from persuadable.backends.local.base import ONE_PASS_AT_A_TIME, LocalBackend
from persuadable.backends.local.task_trees import Traits
from persuadable.engine.decoding.cached_pass import Computed, compute_with_cache
from persuadable.engine.forecast.precision import Precision
from persuadable.engine.model.cursor import CacheMode, choose_cache_mode
from persuadable.engine.model.network import Network
from persuadable.engine.model.profile import window_of
from persuadable.engine.packed.tree import Tree
from persuadable.engine.text.codec import Codec


class CachedBackend(LocalBackend):
    """A model whose branches cannot share one pass, for the reason `cause`. Each branch copies the trunk's cache."""

    def __init__(self, name: str, model: Any, codec: Codec, cause: str) -> None:
        network = Network(model)
        window = window_of(network.config)
        self._mode = choose_cache_mode(network, codec.sample[:window])
        note = f"{cause}, so {_in_words(self._mode)}. Every point is exact; there is no forecast and no explain."
        super().__init__(name, network, Traits(codec, window, self._mode.switch_length, notes=(note,)))

    def run(self, trees: Sequence[Tree], precision: Precision) -> list[Computed]:
        results = []
        with ONE_PASS_AT_A_TIME:
            mode = self._mode.for_current_hooks()
            for tree in trees:
                results.append(compute_with_cache(mode, self.codec, tree))
        return results


def _in_words(mode: CacheMode) -> str:
    """Returns the clause that tells the user how the model is run."""
    if mode.as_generate:
        return "each N takes a pass of its own, and then a step for each token, as in generate"
    if mode.extends:
        return "it runs from its own cache, copied at each N"
    return "each N takes a pass of its own, as its cache does not give what a plain pass gives"
