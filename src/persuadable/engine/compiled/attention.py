"""Attention in float32 on the CPU, by attention.h."""

import ctypes
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from persuadable.engine.compiled import library

# The kernels take this many dimensions of a head at once.
_DIMENSIONS_OF_BLOCKS = 4
_DIMENSIONS_OF_REPLIES = 32
# Each row of a reply reads its keys anew. Past this many numbers they leave the cache, and PyTorch is faster.
_MOST_KEY_NUMBERS = 2**17
# A causal mask numbers its rows in float32.
_MOST_ROWS = 2**24


class _TensorView(ctypes.Structure):
    """A float32 tensor as the kernels take it."""

    _fields_ = (("data", ctypes.c_void_p), ("sizes", ctypes.c_int64 * 5), ("strides", ctypes.c_int64 * 5))


def _pointer_to(tensor: Tensor) -> Any:
    assert tensor.is_cpu
    assert tensor.dtype == torch.float32
    if tensor.stride(-1) != 1:
        tensor = tensor.contiguous()
    view = _TensorView(tensor.data_ptr(), tuple(tensor.shape), tensor.stride())
    view.kept_alive = tensor
    return ctypes.byref(view)


def _kernel(name: str) -> Any:
    return getattr(library.kernels(), f"{name}_{'avx512' if library.uses_avx512() else 'avx2'}")


def _can_read(tensors: Sequence[Tensor]) -> bool:
    return library.is_available() and all(tensor.is_cpu and tensor.dtype == torch.float32 for tensor in tensors)


def can_attend(query: Tensor, keys: Tensor, values: Tensor) -> bool:
    has_whole_blocks = values.shape[-1] % _DIMENSIONS_OF_BLOCKS == 0
    return has_whole_blocks and query.shape[2] < _MOST_ROWS and _can_read([query, keys, values])


def attend(query: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, scale: float) -> Tensor:
    """Returns attention [members, rows, heads, value_dim].

    Args:
        query: [heads, members, rows, head_dim].
        keys, values: [kv_heads, members, keys, dim].
        mask: [members, rows, keys], added to the logits. Without one, each row sees the keys up to its own.
    """
    heads, members, rows, head_dim = query.shape
    assert keys.shape == (*values.shape[:3], head_dim)
    assert keys.shape[1] == members
    assert mask is None or mask.shape == (members, rows, keys.shape[2])
    output = query.new_empty(members, rows, heads, values.shape[-1])
    _kernel("attend")(
        *map(_pointer_to, (query, keys, values)),
        None if mask is None else _pointer_to(mask),
        ctypes.c_float(scale),
        _pointer_to(output),
        torch.get_num_threads(),
    )
    return output


def can_attend_replies(query: Tensor, value: Tensor, keys: int) -> bool:
    """Tells whether `attend_replies` takes such queries and values, and is the fastest way over so many keys."""
    size = query.shape[-1]
    fits = size == value.shape[-1] and size % _DIMENSIONS_OF_REPLIES == 0 and keys * size <= _MOST_KEY_NUMBERS
    return fits and _can_read([query, value])


def attend_replies(
    query: Tensor, trunks: Sequence[Tensor], own: Sequence[Tensor], places: Tensor, mask: Tensor, scale: float
) -> Tensor:
    """Returns the attention [rows, heads, dim] of rows that each see a trunk, and then keys of their own.

    Args:
        query: [heads, rows, dim].
        trunks: their keys and their values, [trunks, kv_heads, reach, dim].
        own: the keys and the values of each slot, [trunks, kv_heads, slots, room, dim].
        places: [2, rows], the trunk and the slot of each row.
        mask: [rows, reach + own keys in use], added to the logits.
    """
    heads, rows, size = query.shape
    assert places.shape == (2, rows)
    assert places.dtype == torch.int64
    assert mask.shape[1] <= trunks[0].shape[2] + own[0].shape[3]
    places = places.contiguous()
    output = query.new_empty(rows, heads, size)
    _kernel("attend_replies")(
        *map(_pointer_to, (query, *trunks, *own)),
        ctypes.c_void_p(places.data_ptr()),
        _pointer_to(mask),
        ctypes.c_float(scale),
        _pointer_to(output),
        torch.get_num_threads(),
    )
    return output
