"""The attention that the user's model calls in every layer while it runs a packed pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from persuadable.engine.kernels import causal_attention, masked_attention
from persuadable.engine.packing import Block, Packing
from persuadable.engine.rotary import Rotary
from persuadable.engine.trunk import Trunk, Workspace

_MASK_CACHE_BYTES = 128 * 2**20


@dataclass(frozen=True)
class LayerKind:
    """What profiling found out about one layer's attention. `rotary` is None if it could not explain the keys."""

    rotary: Rotary | None
    window: int | None


@dataclass(frozen=True)
class Call:
    """One layer's call. `query` is [heads, rows, head_dim]; `key` and `value` are [kv_heads, rows, head_dim]."""

    index: int
    kind: LayerKind
    query: Tensor
    key: Tensor
    value: Tensor
    scale: float
    softcap: float | None
    sinks: Tensor | None

    def rows(self, rows: slice) -> "Call":
        return replace(self, query=self.query[:, rows], key=self.key[:, rows], value=self.value[:, rows])

    def logits(self, query: Tensor, keys: Tensor) -> Tensor:
        """[heads, rows, head_dim] and [kv_heads, keys, head_dim] → float32 [heads, rows, keys]."""
        folded = query.reshape(len(keys), -1, query.shape[-1])
        return self.scaled((folded.float() @ keys.float().mT).view(*query.shape[:2], -1))

    def scaled(self, products: Tensor) -> Tensor:
        """The logits of the products of queries and keys, in place."""
        logits = products.mul_(self.scale)
        return logits if self.softcap is None else logits.div_(self.softcap).tanh_().mul_(self.softcap)

    def weights(self, logits: Tensor, head_axes: tuple[int, ...] = (-1, 1, 1)) -> Tensor:
        """Softmax over the keys. A sink takes its share and has no value; `head_axes` is the shape of the sinks."""
        if self.sinks is None:
            return logits.softmax(-1)
        sinks = self.sinks.float().view(head_axes).expand(*logits.shape[:-1], 1)
        return torch.cat([logits, sinks], -1).softmax(-1)[..., :-1]


def mix_values(weights: Tensor, values: Tensor) -> Tensor:
    """[heads, rows, keys] and [kv_heads, keys, value_dim] → [rows, heads, value_dim]."""
    mixed = weights.reshape(len(values), -1, weights.shape[-1]) @ values.to(weights.dtype)
    return mixed.view(*weights.shape[:2], -1).transpose(0, 1)


@dataclass(frozen=True)
class Sight:
    """What a block of rows sees in one layer.

    Attributes:
        query: [heads, rows, head_dim]
        keys, values: [kv_heads, keys, head_dim]
        paired: the dimensions of `query` and `keys` are in the rotary's order, not the model's.
        mask: [rows, keys], added to the logits.
        positions: [keys]
        output: [rows, heads, value_dim]. An observer may overwrite it.
    """

    call: Call
    rows: slice
    query: Tensor
    keys: Tensor
    values: Tensor
    paired: bool
    mask: Tensor
    positions: Tensor
    output: Tensor


Observer = Callable[[Sight], None]

# For each layer, what growing branches will attend to: the trunk's keys and values, then those of `packing.tail_rows`.
# Each is [kv_heads, keys, dim], in the model's own order.
Kept = list[tuple[Tensor, Tensor, Tensor, Tensor]]


class PackedAttention:
    """Attention over packings that lie end to end. `observers` are shown each block of the first packing's branches."""

    def __init__(self, packings: Sequence[Packing], layers: int, observers: Sequence[Observer] = ()) -> None:
        self._last_layer = layers - 1
        workspace = Workspace()
        self._trees = [_TreeAttention(packing, workspace) for packing in packings]
        self._trees[0].observers = observers
        self.kept = [tree.kept for tree in self._trees]
        self.offsets = [0, *accumulate(len(packing.ids) for packing in packings)]

    def __call__(self, call: Call) -> Tensor:
        """[rows, heads, value_dim]"""
        output = call.query.new_zeros(call.query.shape[1], call.query.shape[0], call.value.shape[-1])
        for tree, start, stop in zip(self._trees, self.offsets, self.offsets[1:], strict=False):
            # Nothing reads what the trunk's rows make of the last layer.
            tree.attend(call.rows(slice(start, stop)), output[start:stop], branches_only=call.index == self._last_layer)
        return output


class _TreeAttention:
    def __init__(self, packing: Packing, workspace: Workspace) -> None:
        self.packing, self.workspace = packing, workspace
        self.trunks = [Trunk(view, packing.lead, packing.trunk_rows, workspace) for view in packing.views]
        self.observers: Sequence[Observer] = ()
        self.kept: Kept = []
        self._blinded_layers = {layer for each in packing.tree.branches for layer, _ in each.hidden_heads}

    def attend(self, call: Call, output: Tensor, *, branches_only: bool) -> None:
        packing, rotary, window = self.packing, call.kind.rotary, call.kind.window
        fused = call.softcap is None and call.sinks is None and call.key.shape[-1] == call.value.shape[-1]
        causal_lead = fused and (window is None or window >= packing.lead)
        if causal_lead and packing.lead and not branches_only:
            lead = call.rows(slice(packing.lead))
            output[: packing.lead] = causal_attention(lead.query, lead.key, lead.value, call.scale)

        if rotary and packing.views[0].sketch:
            order = self.trunks[0].constant(rotary, call.key.device, lambda: rotary.order)
            call = replace(call, query=call.query.index_select(-1, order), key=call.key.index_select(-1, order))

        for trunk in self.trunks:
            is_shadow = trunk is not self.trunks[0]
            keys, values = trunk.build("keys", call.key, rotary), trunk.build("values", call.value)
            if packing.growing and not is_shadow:
                self._keep(call, trunk, keys, values)
            trunk_blocks = trunk.view.anchor_blocks + ([] if causal_lead or is_shadow else packing.lead_blocks)
            for block in ([] if branches_only else trunk_blocks) + trunk.view.branch_blocks:
                sight = self._sight(call, trunk, block, keys, values, output)
                if call.index in self._blinded_layers and block.rows.start >= packing.trunk_rows:
                    logits = call.logits(sight.query, sight.keys).add_(sight.mask)
                    mixed = mix_values(call.weights(logits.masked_fill_(self._hidden(sight), -torch.inf)), sight.values)
                elif fused:
                    mixed = masked_attention(sight.query, sight.keys, sight.values, sight.mask, call.scale)
                else:
                    mixed = mix_values(
                        call.weights(call.logits(sight.query, sight.keys).add_(sight.mask)), sight.values
                    )
                sight.output.copy_(mixed)
                if not is_shadow and block.rows.start >= packing.trunk_rows:
                    for observe in self.observers:
                        observe(sight)

    def _keep(self, call: Call, trunk: Trunk, keys: Tensor, values: Tensor) -> None:
        packing, rotary, device = self.packing, call.kind.rotary, keys.device
        reached = slice(trunk.room, trunk.room + max(packing.reach(each.branch) for each in packing.growing))
        tails = trunk.constant("tails", device, lambda: packing.tail_rows)
        trunk_keys, tail_keys = keys[:, reached], call.key[:, tails]
        if rotary and trunk.view.sketch:
            back = trunk.constant(("back", rotary), device, lambda: np.argsort(rotary.order))
            trunk_keys, tail_keys = (each.gather(-1, back.expand_as(each)) for each in (trunk_keys, tail_keys))
        else:
            trunk_keys = trunk_keys.clone()
        self.kept.append((trunk_keys, values[:, reached].clone(), tail_keys, call.value[:, tails]))

    def _hidden(self, sight: Sight) -> Tensor:
        """[heads, rows, keys]: the loop's keys, for the heads that do not see it from the tokens after it."""
        packing, rows, device = self.packing, range(sight.rows.start, sight.rows.stop), sight.keys.device
        groups = [packing.groups[row] for row in rows]
        blind = np.zeros((*sight.query.shape[:2], 1), dtype=bool)
        for index, (row, group) in enumerate(zip(rows, groups, strict=True)):
            heads = [head for layer, head in group.hidden_heads if layer == sight.call.index]
            blind[heads, index] = packing.positions[row] >= group.loop_end
        loop_ends = torch.tensor([[group.loop_end] for group in groups], device=device)
        in_loop = (sight.positions >= packing.tree.prefix) & (sight.positions < loop_ends)
        return torch.from_numpy(blind).to(device) & in_loop

    def _sight(self, call: Call, trunk: Trunk, block: Block, keys: Tensor, values: Tensor, output: Tensor) -> Sight:
        room, own, first = trunk.room, block.own.stop - block.own.start, 0
        if call.kind.window is not None:
            earliest = self.packing.forks[block.rows.start] - call.kind.window
            first = min(int(np.searchsorted(trunk.view.positions, earliest)), block.reach)

        def seen(whole: Tensor, computed: Tensor) -> Tensor:
            if first:
                return torch.cat([computed[:, block.own], whole[:, room + first : room + block.reach]], 1)
            whole[:, room - own : room] = computed[:, block.own]
            return whole[:, room - own : room + block.reach]

        mask, positions = self._mask(call, trunk, block, first)
        return Sight(
            call=call,
            rows=block.rows,
            query=call.query[:, block.rows],
            keys=seen(keys, call.key),
            values=seen(values, call.value),
            paired=trunk.view.sketch is not None,
            mask=mask,
            positions=positions,
            output=output[block.rows],
        )

    def _mask(self, call: Call, trunk: Trunk, block: Block, first: int) -> tuple[Tensor, Tensor]:
        """The mask [rows, keys] and the keys' positions [keys]. Masks are kept for later layers while they are few."""
        packing, workspace, device, reached = self.packing, self.workspace, call.key.device, slice(first, block.reach)
        name = (block.rows.start, call.kind.window, device)
        if name in trunk.masks:
            return trunk.masks[name]
        table = trunk.constant(
            "rows", device, lambda: [packing.positions, packing.forks, packing.subtree_ends, range(len(packing.ids))]
        )
        row_positions, forks, _, rows = table[:, block.rows, None]
        own_positions, _, subtree_ends, own_rows = table[:, block.own]
        trunk_positions = trunk.constant("positions", device, lambda: trunk.view.positions)[reached]
        log_weights = trunk.constant("weights", device, lambda: trunk.view.log_weights)[reached]

        positions = torch.cat([own_positions, trunk_positions])
        visible = torch.cat([(own_rows <= rows) & (rows < subtree_ends), trunk_positions < forks], dim=1)
        if call.kind.window is not None:
            visible &= positions > row_positions - call.kind.window
        bias = torch.cat([log_weights.new_zeros(len(own_rows)), log_weights])
        mask = torch.where(visible, bias, -torch.inf).to(call.query.dtype)
        if workspace.mask_bytes + mask.nbytes <= _MASK_CACHE_BYTES:
            workspace.mask_bytes += mask.nbytes
            trunk.masks[name] = mask, positions
        return mask, positions
