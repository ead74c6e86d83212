"""The residual stream at the answer: at the token that predicts its first."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from persuadable.engine.model.call import Observer
from persuadable.engine.packed.anatomy import Anatomy
from persuadable.engine.packed.packing import Packing


class States:
    """Watches passes, and keeps the residual stream at the token before each branch's answer.

    Attributes:
        twins: by N, the twin rows that a pass is to add. None are needed here.
        by_n: the stream [layers + 1, hidden] of each branch, from its finest pass.
    """

    def __init__(self, anatomy: Anatomy) -> None:
        self._readers = anatomy.stream_readers
        self.twins: dict[int, int] = {}
        self.by_n: dict[int, np.ndarray] = {}

    @contextmanager
    def watching(self, packing: Packing) -> Iterator[Sequence[Observer]]:
        """Hooks the modules that read the stream, for one pass. It needs no observer of attention."""
        rows = [placed.answer_rows[0][0] for placed in packing.placed]
        self._seen: list[Tensor] = []  # [branches, hidden] for each layer

        def keep(_: nn.Module, inputs: tuple[Tensor, ...], output: object) -> None:
            self._seen.append(inputs[0][0, rows].float().cpu())

        # The inputs are read once the module has run, and so after any steering has changed them.
        with ExitStack() as hooks:
            for module in self._readers:
                hooks.enter_context(module.register_forward_hook(keep))
            yield ()

    def finish(self, packing: Packing, hidden: Tensor) -> None:
        """Keeps the states of the pass that just ended."""
        counts = [placed.branch.n for placed in packing.placed]
        self.by_n.update(zip(counts, torch.stack(self._seen, 1).numpy(), strict=True))
