"""Any other causal model of transformers: the trunk is read once into its own cache, which each branch copies."""

from collections.abc import Sequence
from typing import Any

from persuadable.backends.local.base import LocalBackend
from persuadable.backends.local.task_trees import Traits
from persuadable.engine.decoding.walking import Computed, walk
from persuadable.engine.forecast.precision import Precision
from persuadable.engine.model.cursor import Reader, choose_reader
from persuadable.engine.model.network import Network
from persuadable.engine.model.profile import window_of
from persuadable.engine.packed.tree import Tree
from persuadable.engine.text.codec import Codec


class CachedBackend(LocalBackend):
    """`cause` says why the model's branches cannot share one pass."""

    def __init__(self, name: str, model: Any, codec: Codec, cause: str) -> None:
        network = Network(model)
        window = window_of(network.config)
        self._reader = choose_reader(network, codec.sample[:window])
        note = f"{cause}, so {_path(self._reader)}. Every point is exact; there is no forecast and no explain."
        super().__init__(name, network, Traits(codec, window, self._reader.switch_length, notes=(note,)))

    def _run(self, trees: Sequence[Tree], precision: Precision) -> list[Computed]:
        return walk(self._reader.as_hooked_now(), self.codec, trees)


def _path(reader: Reader) -> str:
    if reader.as_generate:
        return "each N takes a pass of its own, and then a step for each token, as in generate"
    if reader.extends:
        return "it runs from its own cache, copied at each N"
    return "each N takes a pass of its own, as its cache does not give what a plain pass gives"
