"""Recording, during a pass, what is added to the residual stream at the rows that decide the gap."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from persuadable.engine.model.call import AttentionBlock, mix_values
from persuadable.engine.packed.anatomy import Anatomy, as_rows
from persuadable.engine.packed.packing import Packing, Placed

REGIONS = ("prefix", "loop", "suffix")


class Recording:
    """One pass at `rows`: the target row of each branch, then the twins of each.

    A twin enters every layer with its target's stream, so a change to its attention acts on that layer alone.
    """

    def __init__(self, anatomy: Anatomy, packing: Packing) -> None:
        self.anatomy = anatomy
        self.packing = packing
        self.twin_rows = [row for placed in packing.placed for row in placed.twin_rows]
        self.rows = [placed.target_row for placed in packing.placed] + self.twin_rows
        self._twin_sources = [placed.target_row for placed in packing.placed for _ in placed.twin_rows]
        self._inputs: dict[nn.Module, Tensor] = {}
        self._outputs: dict[nn.Module, Tensor] = {}
        self._indices: dict[tuple[Any, torch.device], Tensor] = {}
        self._by_region: dict[tuple[int, int], tuple[list[int], Tensor, Tensor]] = {}

    def input(self, module: nn.Module) -> Tensor:
        """Returns what a module was given at the recorded rows, as float64 [rows, hidden]."""
        return self._inputs[module].cpu().double()

    def output(self, module: nn.Module) -> Tensor:
        return self._outputs[module].cpu().double()

    def regions(self, layer: int) -> tuple[Tensor, Tensor]:
        """Returns each head's output and its share of attention, by region of the prompt, in one layer.

        They are [branches, regions, heads, value_dim] and [branches, regions, heads].
        """
        blocks = [block for (index, _), block in self._by_region.items() if index == layer]
        branches, outputs, shares = zip(*blocks, strict=True)
        order = torch.tensor([branch for block_branches in branches for branch in block_branches]).argsort()
        return torch.cat(outputs).cpu()[order], torch.cat(shares).cpu()[order]

    @contextmanager
    def hooked(self) -> Iterator[None]:
        """Records the modules' inputs and outputs in every pass meanwhile."""
        with ExitStack() as hooks:
            read = [self.anatomy.final_norm.module]
            for parts in self.anatomy.layers:
                hooks.enter_context(parts.layer.register_forward_pre_hook(self._reset_twins))
                read += [parts.projection, parts.mlp, *([parts.attention_norm.module] if parts.attention_norm else [])]
            for module in read:
                hooks.enter_context(module.register_forward_hook(partial(self._keep, self._outputs)))
            for module in (self.anatomy.layers[0].layer, self.anatomy.final_norm.module):
                hooks.enter_context(module.register_forward_pre_hook(partial(self._keep, self._inputs)))
            yield

    def observe(self, sight: AttentionBlock) -> None:
        """Splits the attention of this block's target rows by region: prefix, loop and suffix."""
        here = placed_in(sight, self.packing.placed)
        if not here:
            return
        branches = list(here)
        device = sight.keys.device
        start = sight.rows.start
        rows = self._index(("targets", start), [placed.target_row - start for placed in here.values()], device)
        loop_ends = self._index(("ends", start), [placed.branch.loop_end for placed in here.values()], device)
        weights = sight.call.weights(sight.call.logits(sight.query[:, rows], sight.keys) + sight.mask[rows])
        in_prefix = (sight.positions < self.packing.tree.prefix).expand(len(rows), -1)
        in_suffix = sight.positions >= loop_ends[:, None]
        member = torch.stack([in_prefix, ~in_prefix & ~in_suffix, in_suffix], dim=1)  # [branches, regions, keys]
        split = weights[:, :, None] * member  # [heads, branches, regions, keys]
        outputs = mix_values(split.flatten(1, 2), sight.values).unflatten(0, (len(rows), len(REGIONS)))
        self._by_region[sight.call.index, start] = branches, outputs, split.sum(-1).permute(1, 2, 0)

    def _index(self, name: Any, values: Sequence[int], device: torch.device) -> Tensor:
        if (name, device) not in self._indices:
            self._indices[name, device] = torch.tensor(values, dtype=torch.long, device=device)
        return self._indices[name, device]

    def _keep(self, table: dict[nn.Module, Tensor], module: nn.Module, *given_and_result: Any) -> None:
        rows = as_rows(given_and_result[-1])
        assert rows is not None
        table[module] = rows[self._index("rows", self.rows, rows.device)]

    def _reset_twins(self, _: nn.Module, given: tuple[Tensor, ...]) -> None:
        """Gives each twin its target's stream, as a layer begins."""
        stream = given[0][0]
        sources = self._index("sources", self._twin_sources, stream.device)
        stream[self._index("twins", self.twin_rows, stream.device)] = stream[sources]


def placed_in(sight: AttentionBlock, placed: Sequence[Placed]) -> dict[int, Placed]:
    """Returns the branches whose target row is in this block, by their index."""
    return {i: branch for i, branch in enumerate(placed) if sight.rows.start <= branch.target_row < sight.rows.stop}
