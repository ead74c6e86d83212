"""The two operations that take nearly all the time: matrix products and attention.

Attention on the CPU goes to the compiled kernel if there is one.

PyTorch multiplies float32 on the CPU with MKL, which leaves half the speed of some processors unused. Where oneDNN,
which ships with PyTorch too, is clearly faster, we use that. `torch.backends.mkldnn.enabled = False` turns this off.
"""

import timeit
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, scaled_dot_product_attention

from persuadable.engine.compiled import attention as compiled_attention

_CLEARLY_FASTER = 1.5


def onednn_linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")


@cache
def _onednn_is_faster() -> bool:
    """Times one product with each library, and tells whether oneDNN is clearly the faster."""
    if not torch.backends.mkldnn.is_available() or not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        return False
    rows = torch.ones(128, 512, dtype=torch.float32)
    weight = torch.ones(1024, 512, dtype=torch.float32)
    rounds = [
        [timeit.timeit(partial(product, rows, weight), number=1) for product in (linear, onednn_linear)]
        for _ in range(12)
    ]
    default, onednn = map(min, zip(*rounds, strict=True))
    return default > _CLEARLY_FASTER * onednn


def has_fast_bfloat16() -> bool:
    """Tells whether the processor has bfloat16 instructions, without which that dtype is many times as slow."""
    capabilities = torch.cpu.get_capabilities()
    return can_pack() and any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


def can_pack() -> bool:
    """Tells whether oneDNN can hold bfloat16 weights in a layout of its own."""
    mkldnn = torch.backends.mkldnn
    return mkldnn.is_available() and bool(mkldnn.enabled) and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def uses_onednn(tensor: Tensor) -> bool:
    return (
        tensor.is_cpu and tensor.dtype == torch.float32 and bool(torch.backends.mkldnn.enabled) and _onednn_is_faster()
    )


@contextmanager
def fast_linears(modules: Sequence[nn.Module]) -> Iterator[None]:
    """Lets plain linear layers use oneDNN meanwhile. Quantised, wrapped or offloaded ones are left alone."""
    layers = [
        module
        for module in modules
        if type(module) is nn.Linear
        and "forward" not in vars(module)
        and type(module.weight) is nn.Parameter
        and uses_onednn(module.weight)
    ]
    try:
        for layer in layers:
            vars(layer)["forward"] = partial(_apply, layer)
        yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)


def _apply(layer: nn.Linear, rows: Tensor) -> Tensor:
    return (onednn_linear if rows.numel() else linear)(rows, layer.weight, layer.bias)


def wants_few_shapes(device: torch.device) -> bool:
    """Tells whether padding to few shapes pays: a GPU waits on each call, and cuDNN plans anew for each shape."""
    return device.type != "cpu"


def fold(by_head: Tensor, kv_heads: int) -> Tensor:
    """Lays the query heads that share keys end to end, so that no key has to be repeated.

    [heads, ..., rows, dim] → [kv_heads, ..., group × rows, dim]
    """
    return by_head.unflatten(0, (kv_heads, -1)).movedim(1, -3).flatten(-3, -2)


def unfold(folded: Tensor, heads: int) -> Tensor:
    """Undoes `fold`: [kv_heads, ..., group × rows, dim] → [heads, ..., rows, dim]."""
    return folded.unflatten(-2, (heads // len(folded), -1)).movedim(-3, 1).flatten(0, 1)


def masked_attention(query: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float) -> Tensor:
    """Returns attention [members, rows, heads, dim], with `mask` [members, rows, keys] added to its logits.

    `query` is [heads, members, rows, dim], and `keys` and `values` are [kv_heads, members, keys, dim].
    """
    if compiled_attention.can_attend(query, keys, values):
        return compiled_attention.attend(query, keys, values, mask, scale)
    heads = len(query)
    group = heads // len(keys)
    mask = mask[:, None].expand(-1, group, -1, -1).flatten(1, 2)
    mixed = scaled_dot_product_attention(fold(query, len(keys)), keys, values, mask[None], scale=scale)
    return unfold(mixed, heads).movedim(0, -2)


def causal_attention(query: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
    """Returns attention in the shapes of `masked_attention`, where each row sees the keys up to its own."""
    if compiled_attention.can_attend(query, keys, values):
        return compiled_attention.attend(query, keys, values, None, scale)
    grouped = query.unflatten(0, (len(keys), -1)).transpose(1, 2).flatten(0, 1)  # [kv_heads × members, group, ...]
    group_keys, group_values = (
        part.flatten(0, 1)[:, None].expand(-1, grouped.shape[1], -1, -1) for part in (keys, values)
    )
    mixed = scaled_dot_product_attention(grouped, group_keys, group_values, is_causal=True, scale=scale)
    return mixed.unflatten(0, (len(keys), -1)).permute(1, 3, 0, 2, 4).flatten(2, 3)
