"""Matrix products in 16-bit integers, by int16_kernel.c. An install builds that where it finds a compiler for it."""

import ctypes
import math
from functools import cache
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

# The kernel works on groups of this many rows of the weight, and of the input.
_OUTPUTS = 16
_INPUTS = 6


@cache
def _kernel() -> Any:
    """Loads the compiled kernel, or returns None if it was not built or this processor cannot run it."""
    spec = find_spec(f"{__package__}._int16_kernel") if torch.cpu.get_capabilities().get("avx2") else None
    if spec is None:
        return None
    kernel = ctypes.CDLL(spec.origin)
    address = ctypes.c_void_p
    size = ctypes.c_int64
    kernel.round_weight.argtypes = [address, size, size, address, address, ctypes.c_int]
    kernel.multiply.argtypes = [address, size, size, address, address, size, address, address, ctypes.c_int]
    return kernel


def is_available() -> bool:
    return _kernel() is not None


def is_faster() -> bool:
    """Tells whether the kernel beats float32, which with AVX-512 does as many products in a cycle."""
    return is_available() and not torch.cpu.get_capabilities().get("avx512_f")


class RoundedMatrix:
    """A bfloat16 weight [outputs, width], rounded and laid out for the kernel."""

    def __init__(self, weight: Tensor) -> None:
        assert weight.is_cpu
        self.outputs, self.width = weight.shape
        weight = weight.bfloat16().contiguous()
        padded = self.outputs + -self.outputs % _OUTPUTS
        self.pairs = weight.new_empty(padded, (self.width + 1) // 2, dtype=torch.int32)
        self.steps = weight.new_empty(padded, dtype=torch.float32)
        _kernel().round_weight(
            weight.data_ptr(), *weight.shape, self.pairs.data_ptr(), self.steps.data_ptr(), torch.get_num_threads()
        )

    def project(self, rows: Tensor) -> Tensor:
        """Multiplies `rows` [rows, width] by the weight, and returns float32 [rows, outputs]."""
        assert rows.is_cpu
        assert rows.shape[1] == self.width
        rows = rows.float().contiguous()
        padded_rows = math.ceil(len(rows) / _INPUTS) * _INPUTS
        # The kernel writes each row here in 16 bits, with one more cell for its scale.
        scratch = self.pairs.new_empty(padded_rows, self.pairs.shape[1] + 1)
        result = rows.new_empty(len(rows), self.outputs)
        _kernel().multiply(
            rows.data_ptr(),
            len(rows),
            self.width,
            self.pairs.data_ptr(),
            self.steps.data_ptr(),
            self.outputs,
            scratch.data_ptr(),
            result.data_ptr(),
            torch.get_num_threads(),
        )
        return result
