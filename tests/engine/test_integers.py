import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from persuadable.engine.compiled import integers, library
from persuadable.engine.compiled.integers import RoundedMatrix
from tests.compiled import INSTRUCTIONS, needs_kernels, using

pytestmark = needs_kernels
both_sizes = pytest.mark.parametrize("bits", [16, 8])
# The largest error of a product, as a share of the lengths of its two rows.
TOLERANCE = {16: 1e-4, 8: 0.035}


def product(weight, rows, bits):
    """Returns the kernel's product, which is the same to the bit with every instruction set."""
    matrix = RoundedMatrix(weight, bits)
    results = []
    for instructions in INSTRUCTIONS:
        with using(instructions):
            results.append(matrix.project(rows))
    assert torch.equal(results[0], results[-1])
    return results[0]


def test_the_install_built_the_kernels():
    assert library.is_available()


@both_sizes
@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 20), st.integers(1, 1100), st.integers(1, 150), st.integers(-15, 15), st.booleans())
@example(200, 12_000, 17, 0, False)  # more rows than are cached at once
def test_a_product_of_any_shape_and_size_is_near_the_exact_one(bits, count, width, outputs, exponent, outlier):
    generator = torch.Generator().manual_seed(width)
    weight = torch.randn(outputs, width, generator=generator).bfloat16()
    rows = torch.randn(width, count, generator=generator).T * 10.0**exponent
    rows[:, 0] *= 1000 if outlier else 1
    found, rows, weight = product(weight, rows, bits), rows.double(), weight.double()
    lengths = rows.norm(dim=1)[:, None] * weight.norm(dim=1)
    assert ((found - rows @ weight.T).abs() <= TOLERANCE[bits] * lengths).all()


@both_sizes
@pytest.mark.parametrize("width", [1, 2, 3, 577, 11_008, 60_000])
@pytest.mark.parametrize("constant", [True, False])
def test_parallel_rows_do_not_overflow(bits, width, constant):
    row = torch.ones(width) if constant else torch.randn(width, generator=torch.Generator().manual_seed(0))
    weight = torch.stack([row, -row]).bfloat16()
    assert product(weight, weight.float(), bits) == pytest.approx(weight.float() @ weight.float().T, rel=0.03)


def test_in_8_bits_one_large_number_leaves_levels_for_the_others():
    generator = torch.Generator().manual_seed(0)
    weight, rows = torch.randn(64, 2048, generator=generator).bfloat16(), torch.randn(8, 2048, generator=generator)
    weight[:, 7], rows[:, 7] = 0, 100
    exact = rows @ weight.float().T
    assert (product(weight, rows, 8) - exact).norm() < 0.06 * exact.norm()


@both_sizes
def test_a_row_does_not_depend_on_the_others_and_one_that_is_not_finite_stays_so(bits):
    generator = torch.Generator().manual_seed(0)
    matrix = RoundedMatrix(torch.randn(33, 70, generator=generator), bits)
    rows = torch.randn(9, 70, generator=generator)
    rows[1], rows[2, 5], rows[3, 6] = 0, torch.nan, torch.inf
    found = matrix.project(rows)
    assert torch.equal(found[7], matrix.project(rows[7:8])[0])
    assert not found[1].any()
    assert not found[2:4].isfinite().any()


@pytest.mark.parametrize(
    ("capabilities", "fastest"),
    [
        ([], [16, 8]),
        (["avx512_f"], [8]),
        (["avx512_f", "avx512_vnni", "avx512_bf16"], [16, 8]),
        (["avx512_f", "avx512_vnni", "amx_bf16"], []),
    ],
)
def test_integers_are_chosen_only_where_they_are_fastest(monkeypatch, capabilities, fastest):
    assert library.is_available()
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(capabilities, True))
    with using("avx512" if "avx512_vnni" in capabilities else "avx2"):
        assert [bits for bits in (16, 8) if integers.is_fastest(bits)] == fastest
