"""Matrix products in integers, by integers.c."""

import torch
from torch import Tensor

from persuadable.engine.compiled import library

# The kernel works on this many rows of the weight at once, and of the input.
_OUTPUTS = 64
_INPUTS = 6


def is_fastest(bits: int) -> bool:
    """Tells whether the kernel, with numbers of this many bits, is the fastest way to multiply on this processor."""
    capabilities = torch.cpu.get_capabilities()
    if not library.is_available() or capabilities.get("amx_bf16"):
        return False
    # With AVX-512, float32 does as many products in a cycle as 16-bit integers do with AVX2.
    return bits == 8 or library.uses_avx512() or not capabilities.get("avx512_f")


class RoundedMatrix:
    """A bfloat16 weight [outputs, width], rounded to 16 or 8 bits and laid out for the kernel."""

    def __init__(self, weight: Tensor, bits: int) -> None:
        assert weight.is_cpu
        self.outputs, self.width = weight.shape
        self.bits = bits
        weight = weight.bfloat16().contiguous()
        padded = self.outputs + -self.outputs % _OUTPUTS
        self.cells = weight.new_empty(padded, library.kernels().weight_cells(self.width, bits), dtype=torch.int32)
        self.steps = weight.new_empty(padded, dtype=torch.float32)
        self._input_cells = library.kernels().input_cells(self.width, bits)
        library.kernels().round_weight(
            weight.data_ptr(),
            self.outputs,
            self.width,
            padded,
            self.cells.data_ptr(),
            self.steps.data_ptr(),
            bits,
            torch.get_num_threads(),
        )

    def project(self, rows: Tensor) -> Tensor:
        """Multiplies `rows` [rows, width] by the weight, and returns float32 [rows, outputs]."""
        assert rows.is_cpu
        count, width = rows.shape
        assert width == self.width
        rows = rows.float().contiguous()
        rounded_rows = self.cells.new_empty(count + -count % _INPUTS, self._input_cells)
        result = rows.new_empty(count, self.outputs)
        library.kernels().multiply(
            rows.data_ptr(),
            count,
            width,
            self.cells.data_ptr(),
            self.steps.data_ptr(),
            self.outputs,
            rounded_rows.data_ptr(),
            result.data_ptr(),
            self.bits,
            library.uses_avx512(),
            torch.get_num_threads(),
        )
        return result
