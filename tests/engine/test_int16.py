import platform
import shutil

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from persuadable.engine.model import int16
from persuadable.engine.model.int16 import RoundedMatrix

# Not `is_available`, which would also skip a kernel that has stopped compiling.
pytestmark = pytest.mark.skipif(
    not (torch.cpu.get_capabilities().get("avx2") and platform.system() == "Linux" and shutil.which("gcc")),
    reason="needs AVX2 and gcc",
)


def test_the_install_built_the_kernel():
    assert int16.is_available()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 20), st.integers(1, 1100), st.integers(1, 50), st.integers(-25, 25), st.booleans())
@example(100, 12_000, 17, 0, False)  # more rows than are cached at once
def test_a_product_of_any_shape_and_size_is_near_the_exact_one(count, width, outputs, exponent, outlier):
    generator = torch.Generator().manual_seed(width)
    weight = torch.randn(outputs, width, generator=generator).bfloat16()
    rows = torch.randn(width, count, generator=generator).T * 10.0**exponent
    rows[:, 0] *= 1000 if outlier else 1
    found, rows, weight = RoundedMatrix(weight).project(rows), rows.double(), weight.double()
    assert ((found - rows @ weight.T).abs() <= 1e-4 * rows.norm(dim=1)[:, None] * weight.norm(dim=1)).all()


@pytest.mark.parametrize("width", [1, 2, 3, 577, 11_008, 60_000])
def test_parallel_rows_do_not_overflow(width):
    weight = torch.tensor([[1.0], [-1.0]]).repeat(1, width)
    assert RoundedMatrix(weight.bfloat16()).project(weight) == pytest.approx(weight @ weight.T, rel=0.01)


def test_a_row_does_not_depend_on_the_others_and_one_that_is_not_finite_stays_so():
    generator = torch.Generator().manual_seed(0)
    matrix, rows = RoundedMatrix(torch.randn(33, 70, generator=generator)), torch.randn(9, 70, generator=generator)
    rows[1], rows[2, 5], rows[3, 6] = 0, torch.nan, torch.inf
    found = matrix.project(rows)
    assert torch.equal(found[7], matrix.project(rows[7:8])[0])
    assert not found[1].any()
    assert not found[2:4].isfinite().any()
