"""The attention that the user's model calls in every layer while it runs a packed pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from persuadable.engine.layout import Block, Layout
from persuadable.engine.rotary import Rotary, as_complex, as_real

_MASK_CACHE_BYTES = 256 * 2**20


@dataclass(frozen=True)
class LayerKind:
    """What the probe found out about one layer's attention. `rotary` is None if it could not explain the keys."""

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
        sliced = (part[:, rows] for part in (self.query, self.key, self.value))
        return Call(self.index, self.kind, *sliced, self.scale, self.softcap, self.sinks)  # type: ignore[call-arg, arg-type]

    def logits(self, query: Tensor, keys: Tensor) -> Tensor:
        """[heads, rows, head_dim] and [kv_heads, keys, head_dim] → float32 [heads, rows, keys]."""
        folded = query.reshape(len(keys), -1, query.shape[-1])
        logits = (folded.float() @ keys.float().mT).view(*query.shape[:2], -1).mul_(self.scale)
        return logits if self.softcap is None else logits.div_(self.softcap).tanh_().mul_(self.softcap)

    def weights(self, logits: Tensor) -> Tensor:
        """Softmax over the keys. A sink takes its share and has no value."""
        if self.sinks is None:
            return logits.softmax(-1)
        sinks = self.sinks.float().view(-1, 1, 1).expand(*logits.shape[:2], 1)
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


class PackedAttention:
    """Attention over layouts that lie end to end. `observers` are shown each block of the first layout's branches."""

    def __init__(self, layouts: Sequence[Layout], layers: int, observers: Sequence[Observer] = ()) -> None:
        self._last_layer = layers - 1
        self._workspace = _Workspace()
        self._trees = [_TreeAttention(layout, self._workspace) for layout in layouts]
        self._trees[0].observers = observers
        self.offsets = [0, *accumulate(len(layout.ids) for layout in layouts)]

    def __call__(self, call: Call) -> Tensor:
        """[rows, heads, value_dim]"""
        output = call.query.new_zeros(call.query.shape[1], call.query.shape[0], call.value.shape[-1])
        for tree, start, stop in zip(self._trees, self.offsets, self.offsets[1:], strict=False):
            # Nothing reads what the trunk's rows make of the last layer.
            tree.attend(call.rows(slice(start, stop)), output[start:stop], trunk=call.index != self._last_layer)
        return output


class _Workspace:
    """Memory that every layer reuses. Fresh tensors of the trunk's size would cost as much as the attention itself."""

    def __init__(self) -> None:
        self._buffers: dict[tuple[str, torch.device, torch.dtype], Tensor] = {}
        self.mask_bytes = 0

    def buffer(self, name: str, shape: Sequence[int], device: torch.device, dtype: torch.dtype) -> Tensor:
        size, key = int(np.prod(shape)), (name, device, dtype)
        if key not in self._buffers or len(self._buffers[key]) < size:
            self._buffers[key] = torch.empty(size, device=device, dtype=dtype)
        return self._buffers[key][:size].view(*shape)


class _TreeAttention:
    def __init__(self, layout: Layout, workspace: _Workspace) -> None:
        self.layout, self.workspace = layout, workspace
        self.observers: Sequence[Observer] = ()
        # A block's own keys are written just ahead of the trunk's, so that it attends over one slice with no copy.
        self.room = max(block.own.stop - block.own.start for view in layout.views for block in view.branch_blocks)
        self._constants: dict[Any, Any] = {}

    def attend(self, call: Call, output: Tensor, *, trunk: bool) -> None:
        lead, window = self.layout.lead, call.kind.window
        fused = call.softcap is None and call.sinks is None and call.key.shape[-1] == call.value.shape[-1]
        causal_lead = fused and (window is None or window >= lead)
        if trunk and causal_lead and lead:
            output[:lead] = _causal_attention(call.rows(slice(lead)))

        if self.layout.views[0].sketch:
            assert call.kind.rotary is not None
            order = self._constant(call, ("order", call.kind.rotary), lambda: torch.tensor(call.kind.rotary.order))  # type: ignore[union-attr]
            query, key = call.query.index_select(-1, order), call.key.index_select(-1, order)
            call = Call(call.index, call.kind, query, key, call.value, call.scale, call.softcap, call.sinks)

        for number, view in enumerate(self.layout.views):
            keys, values = self._trunk(call, number)
            blocks = [*view.anchor_blocks] if trunk else []
            if trunk and not causal_lead and number == 0:
                blocks += self.layout.lead_blocks
            for block in blocks + view.branch_blocks:
                sight = self._sight(call, number, block, keys, values, output)
                sight.output.copy_(self._fused(sight, number) if fused else _explicit_attention(sight))
                if number == 0 and block.rows.start >= self.layout.trunk_rows:
                    for observe in self.observers:
                        observe(sight)

    def _constant(self, call: Call, name: Any, make: Callable[[], Tensor]) -> Tensor:
        """A tensor that is the same in every layer, made once on each device."""
        key = (name, call.key.device)
        if key not in self._constants:
            self._constants[key] = make().to(call.key.device)
        return self._constants[key]

    def _trunk(self, call: Call, number: int) -> tuple[Tensor, Tensor]:
        """Keys and values of the whole trunk, each [room + keys, kv_heads, head_dim]."""
        view, lead = self.layout.views[number], self.layout.lead
        built = []
        for name, computed in (("keys", call.key), ("values", call.value)):
            computed = computed.transpose(0, 1)
            shape = (self.room + len(view.positions), *computed.shape[1:])
            whole = self.workspace.buffer(name, shape, computed.device, computed.dtype)
            whole[self.room : self.room + lead] = computed[:lead]
            if view.sketch:
                self._interpolate(call, number, computed, whole[self.room + lead :], rotate=name == "keys")
            built.append(whole)
        return built[0], built[1]

    def _interpolate(self, call: Call, number: int, computed: Tensor, into: Tensor, *, rotate: bool) -> None:
        """Undo the anchors' rotation, mix them into every unit with one matrix product, and rotate those in place."""
        sketch, rotary = self.layout.views[number].sketch, call.kind.rotary
        assert sketch is not None
        assert rotary is not None

        def phases(name: str, positions: np.ndarray) -> Tensor:
            return self._constant(
                call,
                (name, number, rotary),
                lambda: rotary.phases(torch.from_numpy(positions).to(into.device))[:, None],
            )

        sources = computed[sketch.lead - sketch.period : self.layout.trunk_rows].float().contiguous()
        if rotate:
            sources = as_real(as_complex(sources) * phases("sources", sketch.source_positions).conj())
        mix = self._constant(call, ("mix", number), lambda: torch.from_numpy(sketch.mix))
        in_float32 = into.dtype == torch.float32
        mixed = into if in_float32 else self.workspace.buffer("mixed", into.shape, into.device, torch.float32)
        torch.mm(mix, sources.view(mix.shape[1], -1), out=mixed.view(len(mix), -1))
        if rotate:
            as_complex(mixed).mul_(phases("units", sketch.positions))
        if not in_float32:
            into.copy_(mixed)

    def _sight(self, call: Call, number: int, block: Block, keys: Tensor, values: Tensor, output: Tensor) -> Sight:
        view, own, window = self.layout.views[number], block.own.stop - block.own.start, call.kind.window
        first = 0
        if window is not None:
            first = min(int(np.searchsorted(view.positions, self.layout.forks[block.rows.start] - window)), block.reach)
        seen = []
        for whole, computed in ((keys, call.key), (values, call.value)):
            own_part = computed[:, block.own].transpose(0, 1)
            if first:
                seen.append(torch.cat([own_part, whole[self.room + first : self.room + block.reach]]))
            else:
                whole[self.room - own : self.room] = own_part
                seen.append(whole[self.room - own : self.room + block.reach])
        mask, positions = self._mask(call, number, block, first)
        return Sight(
            call=call,
            rows=block.rows,
            query=call.query[:, block.rows],
            keys=seen[0].transpose(0, 1),
            values=seen[1].transpose(0, 1),
            paired=view.sketch is not None,
            mask=mask,
            positions=positions,
            output=output[block.rows],
        )

    def _mask(self, call: Call, number: int, block: Block, first: int) -> tuple[Tensor, Tensor]:
        """The mask [rows, keys] and the keys' positions [keys]. Masks are kept for later layers while they are few."""
        key = ("mask", number, block.rows.start, call.kind.window, call.key.device)
        if key in self._constants:
            return self._constants[key]
        layout, view, trunk = self.layout, self.layout.views[number], slice(first, block.reach)
        table = self._constant(
            call,
            "rows",
            lambda: torch.tensor([layout.positions, layout.forks, layout.subtree_ends, range(len(layout.ids))]),
        )
        row_positions, forks, _, rows = table[:, block.rows, None]
        own_positions, _, subtree_ends, own_rows = table[:, block.own]
        trunk_positions = self._constant(call, ("positions", number), lambda: torch.from_numpy(view.positions))[trunk]
        log_weights = self._constant(call, ("weights", number), lambda: torch.from_numpy(view.log_weights))[trunk]

        positions = torch.cat([own_positions, trunk_positions])
        visible = torch.cat([(own_rows <= rows) & (rows < subtree_ends), trunk_positions < forks], dim=1)
        if call.kind.window is not None:
            visible &= positions > row_positions - call.kind.window
        bias = torch.cat([log_weights.new_zeros(len(own_rows)), log_weights])
        mask = torch.where(visible, bias, -torch.inf).to(call.query.dtype)
        groups = len(call.query) // len(call.key)
        if self.workspace.mask_bytes + mask.nbytes * (1 + groups) <= _MASK_CACHE_BYTES:
            self.workspace.mask_bytes += mask.nbytes * (1 + groups)
            self._constants[key] = mask, positions
        return mask, positions

    def _fused(self, sight: Sight, number: int) -> Tensor:
        """Query heads that share keys are folded into the rows, so no key is repeated."""
        heads, rows, head_dim = sight.query.shape
        groups = heads // len(sight.keys)
        place = (number, sight.rows.start, sight.call.kind.window, sight.keys.device)
        if ("mask", *place) in self._constants:
            mask = self._constant(sight.call, ("folded", *place, groups), lambda: sight.mask.repeat(groups, 1))
        else:
            mask = sight.mask.repeat(groups, 1)
        folded = sight.query.reshape(1, len(sight.keys), groups * rows, head_dim)
        mixed = scaled_dot_product_attention(folded, sight.keys[None], sight.values[None], mask, scale=sight.call.scale)
        return mixed.reshape(heads, rows, -1).transpose(0, 1)


def _causal_attention(call: Call) -> Tensor:
    query = call.query.unflatten(0, (len(call.key), -1))
    key, value = (part[:, None].expand(-1, query.shape[1], -1, -1) for part in (call.key, call.value))
    mixed = scaled_dot_product_attention(query, key, value, is_causal=True, scale=call.scale)
    return mixed.permute(2, 0, 1, 3).flatten(1, 2)


def _explicit_attention(sight: Sight) -> Tensor:
    call = sight.call
    return mix_values(call.weights(call.logits(sight.query, sight.keys).add_(sight.mask)), sight.values)
