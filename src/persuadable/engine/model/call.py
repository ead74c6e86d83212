"""One layer's call of attention, and what an observer is shown of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from persuadable.engine.model.kernels import fold, unfold
from persuadable.engine.model.rotary import Rotary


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

    @property
    def is_plain(self) -> bool:
        """Whether a fused kernel can do this layer."""
        return self.softcap is None and self.sinks is None and self.key.shape[-1] == self.value.shape[-1]

    def logits(self, query: Tensor, keys: Tensor) -> Tensor:
        """Returns the attention logits in float32.

        [heads, ..., rows, head_dim] and [kv_heads, ..., keys, head_dim] → [heads, ..., rows, keys]
        """
        return self.scaled(unfold(fold(query, len(keys)).float() @ keys.float().mT, len(query)))

    def scaled(self, products: Tensor) -> Tensor:
        """Turns the products of queries and keys into attention logits, in place."""
        logits = products.mul_(self.scale)
        return logits if self.softcap is None else logits.div_(self.softcap).tanh_().mul_(self.softcap)

    def weights(self, logits: Tensor, head_axes: tuple[int, ...] = (-1, 1, 1)) -> Tensor:
        """Returns the softmax over the keys, of which any sinks take a share. `head_axes` is the sinks' shape."""
        if self.sinks is None:
            return logits.softmax(-1)
        sinks = self.sinks.float().view(head_axes).expand(*logits.shape[:-1], 1)
        return torch.cat([logits, sinks], -1).softmax(-1)[..., :-1]


def mix_values(weights: Tensor, values: Tensor) -> Tensor:
    """Returns the weighted sums of the values.

    [heads, ..., rows, keys] and [kv_heads, ..., keys, value_dim] → [..., rows, heads, value_dim]
    """
    return unfold(fold(weights, len(values)) @ values.to(weights.dtype), len(weights)).movedim(0, -2)


@dataclass(frozen=True)
class AttentionBlock:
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


Observer = Callable[[AttentionBlock], None]


def with_float64(observer: Observer) -> Observer:
    """Lets an observer compute in float64. Apple's GPU has none, so there it gets a copy of each block on the CPU."""

    def observe(block: AttentionBlock) -> None:
        if block.output.device.type != "mps":
            observer(block)
            return
        sinks = block.call.sinks
        on_cpu = replace(
            block,
            call=replace(block.call, sinks=None if sinks is None else sinks.cpu()),
            query=block.query.cpu(),
            keys=block.keys.cpu(),
            values=block.values.cpu(),
            mask=block.mask.cpu(),
            positions=block.positions.cpu(),
            output=block.output.cpu(),
        )
        observer(on_cpu)
        block.output.copy_(on_cpu.output)

    return observe
