"""The keys and values of replies that are decoded together, and their attention."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from persuadable.engine.compiled.attention import attend_replies, can_attend_replies
from persuadable.engine.decoding.continuation import Continuation
from persuadable.engine.model.call import Call
from persuadable.engine.packed.attention import KVCache, LayerKV
from persuadable.engine.packed.engine import PassOutput

# A reply starts with room for this many tokens, and gets more as it goes.
FIRST_ROOM = 32


@dataclass(frozen=True, eq=False)
class ActiveReply:
    """A continuation that is being decoded, and where its keys are.

    Attributes:
        output_index: which output of a pass it starts from.
        reach: how many keys of that output's trunk it sees.
        tail: which of that output's kept rows are its own.
    """

    continuation: Continuation
    output_index: int
    reach: int
    tail: list[int]

    @property
    def generated(self) -> int:
        """The number of tokens after its tail."""
        return len(self.continuation.tokens) - len(self.continuation.rule.given)

    @property
    def position(self) -> int:
        """The position of its last token."""
        return self.continuation.branch.length + self.generated - 1


class DecodeBatch:
    """Replies of like size that attend in one batch. Every trunk has as many slots, and a reply stands in one.

    A reply's own keys are those of its tail, padded in front, and then those of what it generates. Each column of them
    has a fixed position, so the keys of a wrong guess are seen by nothing, and are later overwritten.

    Keys are held in float32. Under a large bias on the keys, as Qwen2 has, a product rounded to 16 bits loses the
    differences between them.
    """

    def __init__(self, replies: list[ActiveReply], outputs: Sequence[PassOutput]) -> None:
        self.replies = replies
        output_indices = list(dict.fromkeys(reply.output_index for reply in replies))
        self._assign_slots([output_indices.index(reply.output_index) for reply in replies])
        self._reach = max(reply.reach for reply in replies)
        self._tail_length = max(len(reply.tail) for reply in replies)
        tail_rows = self._lay_out(outputs)

        self._trunks: list[LayerKV] = []  # [trunks, kv_heads, reach, dim]
        self._own: list[LayerKV] = []  # [trunks, kv_heads, slots, room, dim]
        for kept in zip(*(outputs[index].kept for index in output_indices), strict=True):
            trunk_keys = _stack_trunks([layer.trunk_keys for layer in kept], self._reach)
            trunk_values = _stack_trunks([layer.trunk_values for layer in kept], self._reach)
            self._trunks.append(LayerKV(trunk_keys.float(), trunk_values))
            own_keys = _gather_tails([layer.tail_keys for layer in kept], tail_rows)
            own_values = _gather_tails([layer.tail_values for layer in kept], tail_rows)
            self._own.append(LayerKV(own_keys.float(), own_values))
        self._blinded_layers = {layer for reply in replies for layer, _ in reply.continuation.branch.hidden_heads}

    def _assign_slots(self, trunk_of_reply: list[int]) -> None:
        """Gives each reply the next free slot of its trunk."""
        slots_taken: Counter[int] = Counter()
        self._places: dict[ActiveReply, tuple[int, int]] = {}
        for reply, trunk in zip(self.replies, trunk_of_reply, strict=True):
            self._places[reply] = trunk, slots_taken[trunk]
            slots_taken[trunk] += 1
        self._shape = len(slots_taken), max(slots_taken.values())

    def _lay_out(self, outputs: Sequence[PassOutput]) -> Tensor:
        """Sets the position and the bias of each slot's keys, and returns its kept rows [trunks, slots, room]."""
        room = self._tail_length + FIRST_ROOM
        tail_rows = np.zeros((*self._shape, room), dtype=np.int64)
        positions = np.zeros((*self._shape, self._reach + room), dtype=np.int64)
        bias = np.full(positions.shape, -np.inf, dtype=np.float32)
        loop_bounds = np.zeros((2, *self._shape), dtype=np.int64)
        for reply, (trunk, slot) in self._places.items():
            packing = outputs[reply.output_index].packing
            branch = reply.continuation.branch
            padding = self._tail_length - len(reply.tail)
            tail_rows[trunk, slot, padding : self._tail_length] = reply.tail
            positions[trunk, slot, : reply.reach] = packing.views[0].positions[: reply.reach]
            positions[trunk, slot, self._reach + padding :] = range(branch.fork, branch.length + FIRST_ROOM)
            bias[trunk, slot, : reply.reach] = packing.views[0].log_weights[: reply.reach]
            bias[trunk, slot, self._reach + padding :] = 0
            loop_bounds[:, trunk, slot] = packing.tree.prefix, branch.loop_end
        self._positions = torch.from_numpy(positions)
        self._bias = torch.from_numpy(bias)
        self._loop_bounds = torch.from_numpy(loop_bounds)
        return torch.from_numpy(tail_rows)

    @property
    def own_bytes(self) -> int:
        """The memory that the replies' own keys and values take."""
        return sum(keys.nbytes + values.nbytes for keys, values in self._own)

    def kv_cache_of(self, reply: ActiveReply) -> KVCache:
        """Returns the keys and values of all that the model was fed for a reply, whose trunk must be exact."""
        trunk, slot = self._places[reply]
        columns = slice(self._tail_length - len(reply.tail), self._tail_length + reply.generated - 1)
        cache = []
        for shared, own in zip(self._trunks, self._own, strict=True):
            keys = torch.cat([shared.keys[trunk, :, : reply.reach], own.keys[trunk, :, slot, columns]], 1)
            values = torch.cat([shared.values[trunk, :, : reply.reach], own.values[trunk, :, slot, columns]], 1)
            cache.append(LayerKV(keys.to(values.dtype), values))
        return cache

    def keep_only(self, replies: list[ActiveReply]) -> None:
        """Drops all other replies. Empty slots cost as much as full ones, so they go once that saves a third."""
        self.replies = replies
        if not replies:
            return
        old_places = [self._places[reply] for reply in replies]
        replies_per_trunk = Counter(trunk for trunk, _ in old_places)
        slots_needed = len(replies_per_trunk) * max(replies_per_trunk.values())
        if 3 * slots_needed > 2 * math.prod(self._shape):
            return
        kept_trunks = sorted(replies_per_trunk)
        if len(kept_trunks) < self._shape[0]:
            self._trunks = [LayerKV(keys[kept_trunks], values[kept_trunks]) for keys, values in self._trunks]
        self._assign_slots([kept_trunks.index(trunk) for trunk, _ in old_places])

        old_trunks = torch.tensor(kept_trunks)[:, None]  # [trunks, 1]
        old_slots = torch.zeros(self._shape, dtype=torch.long)  # [trunks, slots]
        for reply, (_, old_slot) in zip(replies, old_places, strict=True):
            old_slots[self._places[reply]] = old_slot
        for layer, (keys, values) in enumerate(self._own):
            chosen = old_trunks[..., None], torch.arange(keys.shape[1])[:, None], old_slots[:, None]
            self._own[layer] = LayerKV(keys[chosen], values[chosen])
        self._positions = self._positions[old_trunks, old_slots]
        self._bias = self._bias[old_trunks, old_slots]
        self._loop_bounds = self._loop_bounds[:, old_trunks, old_slots]

    def begin_step(self, token_counts: Sequence[int]) -> None:
        """Prepares a step in which each reply feeds so many tokens: its last, and then its guesses."""
        rows = []
        for reply, count in zip(self.replies, token_counts, strict=True):
            trunk, slot = self._places[reply]
            column = self._tail_length + reply.generated - 1
            position = reply.position
            rows += [(trunk, slot, offset, column + offset, position + offset) for offset in range(count)]
        self._rows = torch.tensor(rows).T
        trunks, slots, offsets, columns, positions = self._rows
        self._columns_in_use = int(columns.max()) + 1
        while self._columns_in_use > self._room:
            self._enlarge()
        self._query_positions = torch.zeros(*self._shape, max(token_counts), dtype=torch.long)
        self._query_positions[trunks, slots, offsets] = positions
        self._masks: dict[tuple[int | None, torch.device], Tensor] = {}
        self._masks_by_row: dict[int | None, Tensor] = {}

    @property
    def _room(self) -> int:
        """The number of own keys that each slot has room for."""
        return self._own[0].keys.shape[3]

    def _enlarge(self) -> None:
        """Gives every slot room for half as many keys again."""
        more = max(FIRST_ROOM, self._room // 2)
        for layer, (keys, values) in enumerate(self._own):
            self._own[layer] = LayerKV(pad(keys, (0, 0, 0, more)), pad(values, (0, 0, 0, more)))
        self._positions = torch.cat([self._positions, self._positions[..., -1:] + torch.arange(1, more + 1)], -1)
        self._bias = pad(self._bias, (0, more))

    def attend(self, call: Call, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Adds the step's keys and values in one layer, and returns its attention [rows, heads, value_dim].

        `query` is [heads, rows, head_dim], and `key` and `value` are [kv_heads, rows, dim].
        """
        shared = self._trunks[call.index]
        own = self._own[call.index]
        trunks, slots, _, columns, _ = self._rows.to(query.device)
        own.keys[trunks, :, slots, columns] = key.transpose(0, 1).float()
        own.values[trunks, :, slots, columns] = value.transpose(0, 1)
        keys = self._reach + self._columns_in_use
        if call.is_plain and call.index not in self._blinded_layers and can_attend_replies(query, value, keys):
            return attend_replies(query, shared, own, self._rows[:2], self._mask_by_row(call.kind.window), call.scale)
        return self._attend_padded(call, query, shared, own)

    def _attend_padded(self, call: Call, query: Tensor, shared: LayerKV, own: LayerKV) -> Tensor:
        """Returns the attention of `attend` from PyTorch's products, for which every slot has as many rows."""
        kv_heads = shared.keys.shape[1]
        reach = self._reach
        in_use = self._columns_in_use
        trunks, slots, offsets, _, _ = self._rows.to(query.device)
        # Query heads that share keys stand side by side: [trunks, kv_heads, slots, offsets, group, head_dim].
        shape = self._shape[0], kv_heads, *self._query_positions.shape[1:], len(query) // kv_heads
        queries = own.keys.new_zeros(*shape, query.shape[-1])
        queries[trunks, :, slots, offsets] = query.transpose(0, 1).unflatten(1, (kv_heads, -1)).float()

        on_trunk = (queries.flatten(2, 4) @ shared.keys.mT).view(*shape, reach)
        on_own = (queries.flatten(3, 4) @ own.keys[:, :, :, :in_use].mT).view(*shape, in_use)
        logits = call.scaled(torch.cat([on_trunk, on_own], -1))
        logits += self._mask(call.kind.window, reach + in_use, query.device)
        if call.index in self._blinded_layers:
            self._hide_loop(logits, call.index)
        weights = call.weights(logits, (kv_heads, 1, 1, -1, 1)).to(query.dtype)
        mixed = weights[..., reach:].flatten(3, 4) @ own.values[:, :, :, :in_use]
        mixed += (weights[..., :reach].flatten(2, 4) @ shared.values).view_as(mixed)
        return mixed.view(*shape, -1)[trunks, :, slots, offsets].flatten(1, 2)

    def _mask(self, window: int | None, keys: int, device: torch.device) -> Tensor:
        """Returns what is added to this step's attention logits: [trunks, 1, slots, offsets, 1, keys]."""
        if (window, device) not in self._masks:
            distance = self._query_positions[..., None] - self._positions[:, :, None, :keys]
            unseen = distance < 0
            if window is not None:
                unseen |= distance >= window
            mask = torch.where(unseen, -torch.inf, self._bias[:, :, None, :keys])
            self._masks[window, device] = mask[:, None, :, :, None].to(device)
        return self._masks[window, device]

    def _mask_by_row(self, window: int | None) -> Tensor:
        """Returns `_mask` on the CPU for the step's rows alone: [rows, keys]."""
        if window not in self._masks_by_row:
            trunks, slots, offsets, _, _ = self._rows
            mask = self._mask(window, self._reach + self._columns_in_use, self._rows.device)
            self._masks_by_row[window] = mask[trunks, 0, slots, offsets, 0]
        return self._masks_by_row[window]

    def _hide_loop(self, logits: Tensor, layer: int) -> None:
        """Masks the loop's keys, in place, for the heads of this layer that a reply hides them from."""
        trunks, kv_heads, slots, _, group, keys = logits.shape
        blind = torch.zeros(trunks, kv_heads, slots, 1, group, 1, dtype=torch.bool)
        for reply in self.replies:
            trunk, slot = self._places[reply]
            for hidden_layer, head in reply.continuation.branch.hidden_heads:
                if hidden_layer == layer:
                    blind[trunk, head // group, slot, 0, head % group] = True
        positions = self._positions[..., :keys]
        starts, ends = self._loop_bounds[..., None]
        in_loop = ((positions >= starts) & (positions < ends))[:, None, :, None, None]
        logits.masked_fill_(blind.to(logits.device) & in_loop.to(logits.device), -torch.inf)


def _stack_trunks(trunks: Sequence[Tensor], reach: int) -> Tensor:
    """Cuts or pads each trunk [kv_heads, keys, dim] to `reach` keys, and returns [trunks, kv_heads, reach, dim]."""
    if len(trunks) == 1:
        return trunks[0][None, :, :reach]
    kv_heads, _, dim = trunks[0].shape
    stacked = trunks[0].new_zeros(len(trunks), kv_heads, reach, dim)
    for padded, trunk in zip(stacked, trunks, strict=True):
        padded[:, : trunk.shape[1]] = trunk[:, :reach]
    return stacked


def _gather_tails(kept: Sequence[Tensor], tail_rows: Tensor) -> Tensor:
    """Picks each slot's rows from its trunk's [kv_heads, rows, dim], giving [trunks, kv_heads, slots, room, dim]."""
    tail_rows = tail_rows.to(kept[0].device)
    kv_heads, _, dim = kept[0].shape
    gathered = kept[0].new_empty(len(kept), kv_heads, tail_rows[0].numel(), dim)
    for rows, chosen, into in zip(kept, tail_rows, gathered, strict=True):
        torch.index_select(rows.contiguous(), 1, chosen.flatten(), out=into)
    return gathered.unflatten(2, tail_rows.shape[1:])
