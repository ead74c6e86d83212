"""Running a test on the compiled kernels, with each instruction set that this processor has."""

import platform
import shutil
from contextlib import contextmanager
from unittest.mock import patch

import pytest
import torch

from persuadable.engine.compiled import library

# Not `library.is_available`, which would also skip kernels that have stopped compiling.
needs_kernels = pytest.mark.skipif(
    not (torch.cpu.get_capabilities().get("avx2") and platform.system() == "Linux" and shutil.which("gcc")),
    reason="needs AVX2 and gcc",
)
INSTRUCTIONS = ["avx2", "avx512"] if library.uses_avx512() else ["avx2"]


@contextmanager
def using(instructions):
    with patch.object(library, "uses_avx512", lambda: instructions == "avx512"):
        yield
