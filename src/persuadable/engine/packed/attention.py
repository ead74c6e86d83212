"""The attention that the user's model calls in every layer while it runs a packed pass."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from persuadable.engine.model import kernels
from persuadable.engine.model.call import AttentionBlock, Call, Observer, mix_values
from persuadable.engine.packed.jumps import Jump, find_jumps
from persuadable.engine.packed.packing import Packing
from persuadable.engine.packed.stack import PADDING, Member, Stack, StackedBlock, members_of, stacked
from persuadable.engine.packed.trunk import Trunks, Workspace

_CPU_MASK_BYTES = 2**27
_GPU_MASK_BYTES = 2**30


class LayerKV(NamedTuple):
    """One layer's keys and values, in the model's own order of dimensions."""

    keys: Tensor
    values: Tensor


class KeptLayer(NamedTuple):
    """What a packing's replies attend to in one layer: its trunk and its `tail_rows`. Each is [kv_heads, keys, dim]."""

    trunk_keys: Tensor
    trunk_values: Tensor
    tail_keys: Tensor
    tail_values: Tensor


# These are the keys and values [kv_heads, tokens, dim] at the start of a text, in each layer.
KVCache = list[LayerKV]


def cached_length(cache: KVCache) -> int:
    """Returns the number of tokens that a cache holds."""
    return cache[0].keys.shape[1] if cache else 0


class PackedAttention:
    """Attention over packings that lie end to end. `observers` are shown each block of a lone packing's branches.

    `known` has the keys and values from which each packing starts, if any does.

    Attributes:
        kept: what each packing's replies will attend to.
        exact_starts: the keys and values of the exact start of each packing with shadows, which may be refined.
    """

    def __init__(
        self,
        packings: Sequence[Packing],
        layers: int,
        device: torch.device,
        observers: Sequence[Observer] = (),
        known: Sequence[KVCache] = (),
    ) -> None:
        self._last_layer = layers - 1
        self._workspace = Workspace()
        self.members = members_of(packings)
        self._known = [(cache, packing.known) for cache, packing in zip(known, packings, strict=False) if packing.known]
        self.kept: dict[Packing, list[KeptLayer]] = {packing: [] for packing in packings}
        self.exact_starts: dict[Packing, KVCache] = {packing: [] for packing in packings if packing.shadows}
        stacks = stacked(self.members, few_shapes=kernels.wants_few_shapes(device) and not observers)
        rows = _row_table(self.members)
        self._by_stack = [_StackAttention(stack, rows, self._workspace, observers, self.kept) for stack in stacks]
        self._has_sketches = any(stack.sketches for stack in stacks)

    def __call__(self, call: Call) -> Tensor:
        """Returns one layer's attention [rows, heads, value_dim]."""
        heads, rows, _ = call.query.shape
        if self._known:
            keys = [cache[call.index].keys[:, :length] for cache, length in self._known]
            values = [cache[call.index].values[:, :length] for cache, length in self._known]
            call = replace(call, key=torch.cat([call.key, *keys], 1), value=torch.cat([call.value, *values], 1))
        if self.exact_starts:
            self._keep_exact_starts(call)
        paired = self._in_rotary_order(call) if self._has_sketches else call
        # Padding writes to the spare last row.
        output = call.query.new_zeros(rows + 1, heads, call.value.shape[-1])
        # Nothing reads what the trunk's rows make of the last layer.
        branches_only = call.index == self._last_layer
        for attention in self._by_stack:
            attention.attend(paired if attention.stack.sketches else call, output, branches_only=branches_only)
        return output[:rows]

    def _in_rotary_order(self, call: Call) -> Call:
        """Returns the call with each rotary pair of its queries and keys side by side, so that they can be turned."""
        rotary = call.kind.rotary
        if rotary is None:
            return call
        order = self._workspace.constant(rotary, call.key.device, lambda: rotary.order)
        return replace(call, query=_reordered(call.query, order), key=_reordered(call.key, order))

    def jumps(self) -> dict[Packing, list[Jump]]:
        """Returns the jumps of each packing with anchors, in the layers so far. It waits for the device."""
        jumps = {}
        for attention in self._by_stack:
            if not attention.oddness:
                continue
            device = attention.oddness[0].device
            by_member = torch.stack([layer.to(device) for layer in attention.oddness], 1).cpu().numpy()
            for packing, oddness in zip(attention.stack.packings, by_member, strict=True):
                if anchors := packing.anchors:
                    jumps[packing] = find_jumps(anchors, oddness[:, : 1 + len(anchors.units), : anchors.period])
        return jumps

    def _keep_exact_starts(self, call: Call) -> None:
        """Adds this layer's keys and values to each of `exact_starts`."""
        members = [member for member in self.members if member.packing in self.exact_starts]
        starts = [member.trunk_keys[: member.packing.exact_length] for member in members]
        lengths = [len(start) for start in starts]
        index = self._workspace.constant("exact starts", call.key.device, lambda: np.concatenate(starts))
        keys = call.key[:, index].split(lengths, 1)
        values = call.value[:, index].split(lengths, 1)
        for cache, start_keys, start_values in zip(self.exact_starts.values(), keys, values, strict=True):
            cache.append(LayerKV(start_keys, start_values))


def _reordered(vectors: Tensor, order: Tensor) -> Tensor:
    """Returns `vectors` [..., dim] with their dimensions in the given order."""
    return vectors.flatten(0, -2).index_select(1, order).view(vectors.shape)


def _row_table(members: Sequence[Member]) -> np.ndarray:
    """Returns [3, rows + 1]: the position, the fork and the subtree's end of each row, and then of padding."""
    parts = [
        [member.packing.positions, member.packing.forks, np.add(member.packing.subtree_ends, member.first_row)]
        for member in members
    ]
    return np.concatenate([*parts, [[0], [1], [0]]], axis=1).astype(np.int64)


class _StackAttention:
    """The attention of the packings of one stack, in every layer of a pass."""

    def __init__(
        self,
        stack: Stack,
        row_table: np.ndarray,
        workspace: Workspace,
        observers: Sequence[Observer],
        kept: dict[Packing, list[KeptLayer]],
    ) -> None:
        self.stack = stack
        self.row_table = row_table
        self.workspace = workspace
        self.observers = observers
        self.kept = kept
        self.oddness: list[Tensor] = []
        packings = stack.packings
        self._exact_blocks = stack.blocks(0, [packing.exact_blocks for packing in packings])
        self._anchor_blocks = stack.blocks(0, [packing.views[0].anchor_blocks for packing in packings])
        self._branch_blocks = [
            stack.blocks(view, [packing.views[view].branch_blocks for packing in packings])
            for view in range(len(stack.layouts))
        ]
        self._room = max((block.own.shape[1] for blocks in self._branch_blocks for block in blocks), default=0)
        branches = (branch for packing in packings for branch in packing.tree.branches)
        self._blinded_layers = {layer for branch in branches for layer, _ in branch.hidden_heads}

    def attend(self, call: Call, output: Tensor, *, branches_only: bool) -> None:
        """Writes the attention of the stack's rows into `output` [rows + 1, heads, value_dim]."""
        stack = self.stack
        trunk_blocks = [] if branches_only else self._anchor_blocks
        if self._exact_blocks and not branches_only:
            window = call.kind.window
            sees_whole_start = window is None or window >= stack.exact_length
            if call.is_plain and not stack.packings[0].known and sees_whole_start:
                self._attend_exact_start(call, output)
            else:
                trunk_blocks = self._exact_blocks + trunk_blocks

        keys = Trunks("keys", stack, self.workspace, call.key, call.kind.rotary)
        values = Trunks("values", stack, self.workspace, call.value)
        if values.oddness is not None:
            self.oddness.append(values.oddness)
        for view, branch_blocks in enumerate(self._branch_blocks):
            whole = LayerKV(keys.build(view, self._room), values.build(view, self._room))
            # The second view is the coarse sketch, over which only the shadows attend.
            if view == 0:
                if any(packing.to_decode for packing in stack.packings):
                    self._keep_for_replies(call, whole.keys, whole.values)
                for block in trunk_blocks:
                    self._attend_block(call, view, block, whole, output)
            for block in branch_blocks:
                self._attend_block(call, view, block, whole, output)

    def _constant(self, name: Hashable, call: Call, make: Callable[[], Any]) -> Tensor:
        return self.workspace.constant((self.stack, name), call.key.device, make)

    def _attend_exact_start(self, call: Call, output: Tensor) -> None:
        """Attends over the trunks' exact starts in one causal call."""
        stack = self.stack
        # A slice spares a long trunk its copies.
        rows: tuple = (None, slice(stack.members[0].first_row, stack.members[0].first_row + stack.exact_length))
        if stack.few_shapes:
            rows = (self._constant("exact start", call, lambda: stack.exact_keys),)
        query, keys, values = (part[:, *rows] for part in (call.query, call.key, call.value))
        output[rows] = kernels.causal_attention(query, keys, values, call.scale)

    def _attend_block(self, call: Call, view: int, block: StackedBlock, whole: LayerKV, output: Tensor) -> None:
        """Attends from one block's rows over their own branches and as much of the `whole` trunks as they reach."""
        rows = self._constant((id(block), "rows"), call, lambda: block.rows)
        own = self._constant((id(block), "own"), call, lambda: block.own)
        room = self._room
        first = self._first_in_window(view, block, call.kind.window)
        has_branches = block.own.size > 0

        def seen(trunk: Tensor, computed: Tensor) -> Tensor:
            if first:
                return torch.cat([computed[:, own], trunk[:, :, room + first : room + block.reach]], 2)
            if has_branches:
                trunk[:, :, room - own.shape[1] : room] = computed[:, own]
            return trunk[:, :, room - own.shape[1] : room + block.reach]

        query = call.query[:, rows]
        keys = seen(whole.keys, call.key)
        values = seen(whole.values, call.value)
        mask, positions = self._mask(call, view, rows, own, slice(first, block.reach))
        blinded = has_branches and call.index in self._blinded_layers
        if call.is_plain and not blinded:
            mixed = kernels.masked_attention(query, keys, values, mask, call.scale)
        else:
            logits = call.logits(query, keys).add_(mask)
            if blinded:
                logits.masked_fill_(self._hidden(call, block, positions), -torch.inf)
            mixed = mix_values(call.weights(logits, (-1, 1, 1, 1)), values).to(output.dtype)
        if self.observers and has_branches and not view:
            sight = AttentionBlock(
                call=call,
                rows=slice(int(block.rows[0, 0]), int(block.rows[0, -1]) + 1),
                query=query[:, 0],
                keys=keys[:, 0],
                values=values[:, 0],
                paired=bool(self.stack.sketches),
                mask=mask[0],
                positions=positions[0],
                output=mixed[0],
            )
            for observe in self.observers:
                observe(sight)
        output[rows] = mixed

    def _first_in_window(self, view: int, block: StackedBlock, window: int | None) -> int:
        """Returns the first key of the trunks that a sliding window leaves to any row of the block.

        On a GPU it is always 0, since leaving keys out would make new shapes.
        """
        if window is None or self.stack.few_shapes:
            return 0
        earliest = self.row_table[1, block.rows[0, 0]] - window
        return min(int(np.searchsorted(self.stack.layouts[view].positions[0], earliest)), block.reach)

    def _mask(self, call: Call, view: int, rows: Tensor, own: Tensor, reached: slice) -> tuple[Tensor, Tensor]:
        """Returns a block's mask [members, rows, keys] and its keys' positions [members, keys].

        Later layers reuse a mask, as long as the masks fit their memory.
        """
        workspace = self.workspace
        layout = self.stack.layouts[view]
        name = (id(rows), call.kind.window)
        if name in workspace.masks:
            return workspace.masks[name]
        table = workspace.constant("rows", rows.device, lambda: self.row_table)
        row_positions, forks, _ = table[:, rows, None]
        own_positions, _, subtree_ends = table[:, own]
        trunk_positions = self._constant(("positions", view), call, lambda: layout.positions)[:, reached]
        log_weights = self._constant(("weights", view), call, lambda: layout.log_weights)[:, reached]

        positions = torch.cat([own_positions, trunk_positions], 1)
        sees_own = (own[:, None] <= rows[..., None]) & (rows[..., None] < subtree_ends[:, None])
        visible = torch.cat([sees_own, trunk_positions[:, None] < forks], 2)
        if call.kind.window is not None:
            visible &= positions[:, None] > row_positions - call.kind.window
        bias = torch.cat([log_weights.new_zeros(own.shape), log_weights], 1).to(call.query.dtype)
        mask = torch.where(visible, bias[:, None], -torch.inf)
        if workspace.mask_bytes + mask.nbytes <= (_CPU_MASK_BYTES if mask.is_cpu else _GPU_MASK_BYTES):
            workspace.mask_bytes += mask.nbytes
            workspace.masks[name] = mask, positions
        return mask, positions

    def _keep_for_replies(self, call: Call, keys: Tensor, values: Tensor) -> None:
        """Keeps what each packing's replies will attend to, from the whole trunks' `keys` and `values` in one layer."""
        stack = self.stack
        rotary = call.kind.rotary
        reaches = [
            max((packing.reach(tail.branch) for tail in packing.to_decode), default=0) for packing in stack.packings
        ]
        tail_lengths = [len(packing.tail_rows) for packing in stack.packings]

        def reached_keys() -> np.ndarray:
            starts = self._room + keys.shape[2] * np.arange(len(reaches))
            by_member = zip(starts, stack.layouts[0].real, reaches, strict=True)
            return np.concatenate([start + real[:reach] for start, real, reach in by_member])

        def tail_rows() -> list[int]:
            return [member.first_row + row for member in stack.members for row in member.packing.tail_rows]

        reached = self._constant("reached", call, reached_keys)
        rows = self._constant("tails", call, tail_rows)
        trunk_keys = keys.flatten(1, 2).index_select(1, reached)
        tail_keys = call.key[:, rows]
        if rotary and stack.sketches:
            models_order = self._constant(("back", rotary), call, lambda: np.argsort(rotary.order))
            trunk_keys = _reordered(trunk_keys, models_order)
            tail_keys = _reordered(tail_keys, models_order)
        by_packing = map(
            KeptLayer,
            trunk_keys.split(reaches, 1),
            values.flatten(1, 2).index_select(1, reached).split(reaches, 1),
            tail_keys.split(tail_lengths, 1),
            call.value[:, rows].split(tail_lengths, 1),
        )
        for packing, layer in zip(stack.packings, by_packing, strict=True):
            self.kept[packing].append(layer)

    def _hidden(self, call: Call, block: StackedBlock, positions: Tensor) -> Tensor:
        """Marks, in [heads, members, rows, keys], the loop's keys for each head that they are hidden from."""
        blind = np.zeros((len(call.query), *block.rows.shape, 1), dtype=bool)
        loops = np.zeros((2, *block.rows.shape, 1), dtype=np.int64)
        for index, slot in np.argwhere(block.rows != PADDING):
            member = self.stack.members[index]
            packing = member.packing
            row = block.rows[index, slot] - member.first_row
            group = packing.groups[row]
            heads = [head for layer, head in group.hidden_heads if layer == call.index]
            blind[heads, index, slot] = packing.positions[row] >= group.loop_end
            loops[:, index, slot, 0] = packing.tree.prefix, group.loop_end
        starts, ends = torch.from_numpy(loops).to(positions.device)
        in_loop = (positions[:, None] >= starts) & (positions[:, None] < ends)
        return torch.from_numpy(blind).to(positions.device) & in_loop
