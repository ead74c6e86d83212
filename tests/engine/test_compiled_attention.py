import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from persuadable.engine.compiled import attention
from tests.compiled import INSTRUCTIONS, needs_kernels, using

pytestmark = [needs_kernels, pytest.mark.parametrize("instructions", INSTRUCTIONS)]
quickly = settings(max_examples=40, derandomize=True, deadline=None)


def defined(query, keys, values, mask, scale):
    """Attention by its definition: [heads, ..., rows, dim] over [kv_heads, ..., keys, dim], in float64."""
    keys, values = (part.double().repeat_interleave(len(query) // len(keys), 0) for part in (keys, values))
    return (query.double() @ keys.mT * scale + mask).softmax(-1) @ values


def random_mask(*shape):
    """Hides most keys and weighs the others, and leaves every row its last key."""
    mask = torch.where(torch.rand(shape) < 0.7, -torch.inf, torch.rand(shape) * 5)
    mask[..., shape[-1] // 3 : shape[-1] // 2] = -torch.inf
    mask[..., -1] = 0
    return mask


@quickly
@given(
    kv_heads=st.integers(1, 3),
    group=st.integers(1, 5),
    members=st.integers(1, 2),
    rows=st.integers(1, 70),
    keys=st.integers(1, 200),
    size=st.sampled_from([4, 12, 64]),
    scale=st.sampled_from([0.1, 3.0]),
    causal=st.booleans(),
)
@example(kv_heads=1, group=3, members=1, rows=300, keys=1, size=8, scale=0.1, causal=True)
def test_a_block_of_any_shape_attends_as_defined(
    instructions, kv_heads, group, members, rows, keys, size, scale, causal
):
    torch.manual_seed(rows)
    keys = rows if causal else keys
    # None of these is contiguous.
    query = torch.randn(rows, members, kv_heads * group, size).transpose(0, 2)
    key, value = torch.randn(2, kv_heads, members, keys + 3, size)[:, :, :, 3:]
    mask = torch.full((members, rows, keys), -torch.inf).triu(1) if causal else random_mask(members, rows, keys)
    with using(instructions):
        found = attention.attend(query, key, value, None if causal else mask, scale)
    assert (found - defined(query, key, value, mask, scale).movedim(0, -2)).abs().max() < 5e-5


def test_a_row_without_keys_gives_zeros_and_what_is_not_finite_stays_so(instructions):
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 1, 1, 4, 8)
    mask = torch.zeros(1, 4, 4)
    mask[0, 0], query[0, 0, 1, 0] = -torch.inf, torch.nan
    with using(instructions):
        (found,) = attention.attend(query, key, value, mask, 1.0)
    assert not found[0].any()
    assert found[1].isnan().all()
    assert found[2:].isfinite().all()


@quickly
@given(
    group=st.integers(1, 4),
    rows=st.integers(1, 12),
    reach=st.integers(0, 50),
    in_use=st.integers(1, 20),
    size=st.sampled_from([32, 96]),
)
def test_each_reply_attends_to_its_trunk_and_its_own_keys(instructions, group, rows, reach, in_use, size):
    torch.manual_seed(rows)
    trunks, kv_heads, slots = 3, 2, 4
    query = torch.randn(rows, kv_heads * group, size).transpose(0, 1)
    shared = torch.randn(2, trunks, kv_heads, reach + 2, size)[..., :reach, :]
    own = torch.randn(2, trunks, kv_heads, slots, in_use + 5, size)
    places = torch.stack([torch.randint(trunks, (rows,)), torch.randint(slots, (rows,))])
    mask = random_mask(rows, reach + in_use)
    with using(instructions):
        found = attention.attend_replies(query, list(shared), list(own), places, mask, 0.3)
    for row, (trunk, slot) in enumerate(places.T):
        key, value = torch.cat([shared[:, trunk], own[:, trunk, :, slot, :in_use]], 2)
        assert (found[row] - defined(query[:, row, None], key, value, mask[row], 0.3)[:, 0]).abs().max() < 2e-5
