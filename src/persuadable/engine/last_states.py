"""The model's last hidden state after each branch of a tree, for a classifier to read."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np
from torch import Tensor

from persuadable.engine.forecast.precision import EXACT
from persuadable.engine.model.call import Observer
from persuadable.engine.packed.engine import Engine
from persuadable.engine.packed.packing import Packing
from persuadable.engine.packed.tree import Branch, Tree
from persuadable.engine.passes import compute


def last_states(engine: Engine, tree: Tree) -> np.ndarray:
    """Returns the input of the output head [branches, hidden] at the last token of each branch's prompt."""
    keeper = _Keeper()
    compute(engine, [tree], EXACT, keeper)
    return np.stack([keeper.states[branch] for branch in tree.branches])


class _Keeper:
    """Watches passes, and keeps the state that predicts each branch's first answer."""

    def __init__(self) -> None:
        self.twins: dict[int, int] = {}
        self.states: dict[Branch, np.ndarray] = {}

    def watching(self, packing: Packing) -> AbstractContextManager[Sequence[Observer]]:
        return nullcontext(())

    def finish(self, packing: Packing, hidden: Tensor) -> None:
        state_by_row = dict(zip(packing.scored_rows, hidden.float().cpu().numpy(), strict=True))
        for placed in packing.placed:
            self.states[placed.branch] = state_by_row[placed.answer_rows[0][0]]
