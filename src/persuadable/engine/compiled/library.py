"""Loading the compiled kernels, and choosing their instructions."""

import ctypes
from functools import cache
from importlib.util import find_spec
from typing import Any

import torch


@cache
def kernels() -> Any:
    """Returns the compiled kernels, or None if they were not built or this processor cannot run them."""
    capabilities = torch.cpu.get_capabilities()
    spec = find_spec(f"{__package__}._kernels")
    if spec is None or not (capabilities.get("avx2") and capabilities.get("fma3")):
        return None
    loaded = ctypes.CDLL(spec.origin)
    address = ctypes.c_void_p
    size = ctypes.c_int64
    option = ctypes.c_int
    for count_cells in (loaded.weight_cells, loaded.input_cells):
        count_cells.argtypes = [size, option]
        count_cells.restype = size
    loaded.round_weight.argtypes = [address, size, size, size, address, address, option, option]
    loaded.multiply.argtypes = [address, size, size, address, address, size, address, address, option, option, option]
    return loaded


def is_available() -> bool:
    return kernels() is not None


@cache
def uses_avx512() -> bool:
    """Tells whether the processor has AVX-512 with its instructions for integers, which all but the first do."""
    return bool(torch.cpu.get_capabilities().get("avx512_vnni"))
