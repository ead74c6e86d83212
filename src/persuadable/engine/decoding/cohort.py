"""The keys and values of branches that grow together, and their attention."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from persuadable.engine.decoding.growth import Growth
from persuadable.engine.model.call import Call
from persuadable.engine.packed.attention import Lead
from persuadable.engine.packed.engine import Passed

FIRST_ROOM = 32  # tokens; a reply gets more as it goes


@dataclass(frozen=True, eq=False)
class Grower:
    """One growing branch of the pass `start`. It sees the first `reach` keys of its trunk, and the kept rows `tail`."""

    growth: Growth
    start: int
    reach: int
    tail: list[int]

    @property
    def generated(self) -> int:
        """The tokens after its tail."""
        return len(self.growth.tokens) - len(self.growth.rule.given)

    @property
    def position(self) -> int:
        """Where its last token stands."""
        return self.growth.branch.length + self.generated - 1


class Cohort:
    """Growers of like size, which attend in one batch: each trunk has as many slots, and one stands in each at most.

    A grower's own keys are those of its tail, padded in front, and then of what it generates. Each column of them has
    a fixed position, so the keys of a wrong guess are seen by nothing, and are later overwritten.
    """

    def __init__(self, growers: list[Grower], starts: Sequence[Passed]) -> None:
        self.growers = growers
        homes = list(dict.fromkeys(each.start for each in growers))
        self._place([homes.index(each.start) for each in growers])
        reach, self._tail = max(each.reach for each in growers), max(len(each.tail) for each in growers)

        tails = np.zeros((*self._shape, self._tail + FIRST_ROOM), dtype=np.int64)
        positions = np.zeros((*self._shape, reach + tails.shape[-1]), dtype=np.int64)
        bias = np.full(positions.shape, -np.inf, dtype=np.float32)
        loops = np.zeros((2, *self._shape), dtype=np.int64)
        for each, (trunk, slot) in self._places.items():
            packing, branch, first = starts[each.start].packing, each.growth.branch, self._tail - len(each.tail)
            tails[trunk, slot, first : self._tail] = each.tail
            positions[trunk, slot, : each.reach] = packing.views[0].positions[: each.reach]
            positions[trunk, slot, reach + first :] = range(branch.fork, branch.length + FIRST_ROOM)
            bias[trunk, slot, : each.reach] = packing.views[0].log_weights[: each.reach]
            bias[trunk, slot, reach + first :] = 0
            loops[:, trunk, slot] = packing.tree.prefix, branch.loop_end
        self._positions, self._bias, self._loops = map(torch.from_numpy, (positions, bias, loops))

        def trunks(parts: Sequence[Tensor]) -> Tensor:
            """[trunks, kv_heads, reach, dim]"""
            if len(parts) == 1:
                return parts[0][None, :, :reach]
            padded = parts[0].new_zeros(len(parts), len(parts[0]), reach, parts[0].shape[2])
            for into, part in zip(padded, parts, strict=True):
                into[:, : part.shape[1]] = part[:, :reach]
            return padded

        def own(parts: Sequence[Tensor]) -> Tensor:
            """[trunks, kv_heads, slots, room, dim]"""
            indices = torch.from_numpy(tails).to(parts[0].device)
            return torch.stack([each[:, index] for each, index in zip(parts, indices, strict=True)])

        layers = [list(zip(*layer, strict=True)) for layer in zip(*(starts[home].kept for home in homes), strict=True)]
        self._trunks = [(trunks(keys), trunks(values)) for keys, values, _, _ in layers]
        self._own = [(own(keys), own(values)) for _, _, keys, values in layers]
        self._blinded_layers = {layer for each in growers for layer, _ in each.growth.branch.hidden_heads}

    @property
    def own_bytes(self) -> int:
        return sum(keys.nbytes + values.nbytes for keys, values in self._own)

    def lead_of(self, grower: Grower) -> Lead:
        """The keys and values of `growth.fed`, where that is exact."""
        (trunk, slot), own = (
            self._places[grower],
            slice(self._tail - len(grower.tail), self._tail + grower.generated - 1),
        )

        def whole(of_trunks: Tensor, of_slots: Tensor) -> Tensor:
            return torch.cat([of_trunks[trunk, :, : grower.reach], of_slots[trunk, :, slot, own]], 1)

        return [(whole(a[0], b[0]), whole(a[1], b[1])) for a, b in zip(self._trunks, self._own, strict=True)]

    def _place(self, trunk_of: list[int]) -> None:
        slot_of = _ranks(trunk_of)
        self._shape = max(trunk_of) + 1, max(slot_of) + 1
        self._places = dict(zip(self.growers, zip(trunk_of, slot_of, strict=True), strict=True))

    def keep(self, growers: list[Grower]) -> None:
        """Drop all others. Empty slots cost as much as full ones, so they are given up once that saves a third."""
        self.growers = growers
        if not growers:
            return
        before = [self._places[each] for each in growers]
        homes = sorted({trunk for trunk, _ in before})
        trunk_of = [homes.index(trunk) for trunk, _ in before]
        slot_of = _ranks(trunk_of)
        if 3 * len(homes) * (max(slot_of) + 1) > 2 * math.prod(self._shape):
            return
        if len(homes) < self._shape[0]:
            self._trunks = [(keys[homes], values[homes]) for keys, values in self._trunks]
        self._place(trunk_of)
        trunks, slots = torch.tensor(homes)[:, None], torch.zeros(self._shape, dtype=torch.long)
        slots[trunk_of, slot_of] = torch.tensor([slot for _, slot in before])
        for index, (keys, values) in enumerate(self._own):
            chosen = trunks[..., None], torch.arange(keys.shape[1])[:, None], slots[:, None]
            self._own[index] = keys[chosen], values[chosen]
        self._positions, self._bias = self._positions[trunks, slots], self._bias[trunks, slots]
        self._loops = self._loops[:, trunks, slots]

    def begin_step(self, fed: Sequence[int]) -> None:
        """Each grower feeds so many tokens: its last, and then guesses."""
        rows = [
            (*self._places[each], step, self._tail + each.generated - 1 + step, each.position + step)
            for each, count in zip(self.growers, fed, strict=True)
            for step in range(count)
        ]
        self._rows = torch.tensor(rows).T
        trunks, slots, steps, columns, positions = self._rows
        self._length = int(columns.max()) + 1
        while self._length > self._own[0][0].shape[3]:
            self._enlarge()
        self._query_positions = torch.zeros(*self._shape, max(fed), dtype=torch.long)
        self._query_positions[trunks, slots, steps] = positions
        self._made: dict[tuple, Tensor] = {}

    def _enlarge(self) -> None:
        more = max(FIRST_ROOM, self._own[0][0].shape[3] // 2)
        for index, layer in enumerate(self._own):
            keys, values = (torch.nn.functional.pad(each, (0, 0, 0, more)) for each in layer)
            self._own[index] = keys, values
        self._positions = torch.cat([self._positions, self._positions[..., -1:] + torch.arange(1, more + 1)], -1)
        self._bias = torch.nn.functional.pad(self._bias, (0, more))

    def attend(self, call: Call, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """[heads, rows, head_dim], then twice [kv_heads, rows, dim] → [rows, heads, value_dim]."""
        (trunk_keys, trunk_values), (own_keys, own_values) = self._trunks[call.index], self._own[call.index]
        device, kv_heads, length, reach = query.device, len(key), self._length, trunk_keys.shape[2]
        trunks, slots, steps, columns, _ = self._rows.to(device)
        own_keys[trunks, :, slots, columns] = key.transpose(0, 1)
        own_values[trunks, :, slots, columns] = value.transpose(0, 1)
        # Query heads that share keys stand side by side: [trunks, kv_heads, slots, steps, group, head_dim].
        shape = self._shape[0], kv_heads, *self._query_positions.shape[1:], len(query) // kv_heads
        queries = query.new_zeros(*shape, query.shape[-1])
        queries[trunks, :, slots, steps] = query.transpose(0, 1).unflatten(1, (kv_heads, -1))

        on_trunk = (queries.flatten(2, 4) @ trunk_keys.mT).view(*shape, reach)
        on_own = (queries.flatten(3, 4) @ own_keys[:, :, :, :length].mT).view(*shape, length)
        logits = call.scaled(torch.cat([on_trunk, on_own], -1).float())
        logits += self._mask(call.kind.window, reach + length, device)
        if call.index in self._blinded_layers:
            self._hide_loop(logits, call.index)
        weights = call.weights(logits, (kv_heads, 1, 1, -1, 1)).to(query.dtype)
        mixed = weights[..., reach:].flatten(3, 4) @ own_values[:, :, :, :length]
        mixed += (weights[..., :reach].flatten(2, 4) @ trunk_values).view_as(mixed)
        return mixed.view(*shape, -1)[trunks, :, slots, steps].flatten(1, 2)

    def _mask(self, window: int | None, keys: int, device: torch.device) -> Tensor:
        """[trunks, 1, slots, steps, 1, keys], added to the logits."""
        if (window, device) not in self._made:
            ago = self._query_positions[..., None] - self._positions[:, :, None, :keys]
            unseen = ago < 0 if window is None else (ago < 0) | (ago >= window)
            mask = torch.where(unseen, -torch.inf, self._bias[:, :, None, :keys])
            self._made[window, device] = mask[:, None, :, :, None].to(device)
        return self._made[window, device]

    def _hide_loop(self, logits: Tensor, layer: int) -> None:
        trunks, kv_heads, slots, _, group, keys = logits.shape
        blind = torch.zeros(trunks, kv_heads, slots, 1, group, 1, dtype=torch.bool)
        for each in self.growers:
            trunk, slot = self._places[each]
            for head in (head for its_layer, head in each.growth.branch.hidden_heads if its_layer == layer):
                blind[trunk, head // group, slot, 0, head % group] = True
        positions, (starts, ends) = self._positions[..., :keys], self._loops[..., None]
        in_loop = ((positions >= starts) & (positions < ends))[:, None, :, None, None]
        logits.masked_fill_(blind.to(logits.device) & in_loop.to(logits.device), -torch.inf)


def _ranks(values: Sequence[int]) -> list[int]:
    """For each value, how often it came before."""
    seen: dict[int, int] = defaultdict(int)
    ranks = []
    for value in values:
        ranks.append(seen[value])
        seen[value] += 1
    return ranks
