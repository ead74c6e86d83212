"""The gap as N → ∞ (the paper's theorem 3.6), in closed form, from one pass over a single copy and the suffix."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from persuadable.engine.model.call import Call, mix_values
from persuadable.engine.model.rotary import as_real
from persuadable.engine.packed.engine import Engine
from persuadable.engine.packed.packing import Packing
from persuadable.engine.packed.tree import Tokenised, Tree
from persuadable.results.explanation import Limit
from persuadable.support.errors import Refusal

# The average over phases needs the slowest rotary pair to turn this often within the window.
_TURNS_TO_AVERAGE = 10
_BESSEL_VALUES_AT_ONCE = 2**23


def require_periodic_rotary(engine: Engine, tokenised: Tokenised, what: str) -> tuple[int, int]:
    """Refuses a model or a prompt that breaks the paper's assumptions, which its estimator and its limit both need.

    Returns the loop's rhythm: after how many copies its tokens repeat, and how many tokens those have.
    """
    if not engine.profile.rotary:
        raise Refusal(f"{what} needs rotary positions alone, which this model does not have; its curves still hold.")
    if tokenised.script.said is not None:
        raise Refusal(f"{what} needs a loop whose tokens repeat, which a conversation is not; --reply makes one.")
    if tokenised.rhythm is None:
        raise Refusal(f"{what} needs a loop whose tokens repeat, and these do not; end the loop with a full stop.")
    return tokenised.rhythm


def find_limit(engine: Engine, tokenised: Tokenised) -> Limit:
    """Returns the gap as N → ∞, from a pass over one period of the loop whose attention takes the limit."""
    copies, period = require_periodic_rotary(engine, tokenised, "The limit")
    if any("dynamic" in kind for kind in engine.profile.rope_types):
        raise Refusal("The limit needs fixed frequencies, and dynamic RoPE scaling changes them with the length.")
    tree = tokenised.tree([4 * copies])
    (branch,) = tree.branches

    after_one_period = replace(branch, fork=period, loop_end=period)
    packing = Packing(Tree(tree.trunk[-period:], 0, period, (after_one_period,)))
    # Longrope must use its long frequencies, and only distances matter.
    shift = engine.profile.switch_length or 0
    packing.positions = [position + shift for position in packing.positions]

    def attention(call: Call) -> Tensor:
        if call.kind.window is None:
            return _averaged_over_phases(call, period).to(call.query.dtype)
        return _steady_state(call, packing, period).to(call.query.dtype)

    (score,) = engine.score(packing, engine.run(packing, attention, packing.scored_rows))
    needed = _tokens_needed(engine)
    return Limit(
        gap=score.gap,
        top=engine.codec.decode([score.top], after=branch.tail),
        mass=score.mass,
        within_reach=needed <= engine.profile.window,
        tokens_needed=needed,
        window=engine.profile.window,
    )


def _averaged_over_phases(call: Call, period: int) -> Tensor:
    """Returns the attention output, in the limit, of a layer that sees the whole prompt.

    Only the loop's keys weigh anything. Over a full turn, a rotary pair averages to I₀(scale · |q| · |k|).
    """
    if call.softcap is not None:
        raise Refusal("The limit has no closed form under a soft cap on attention logits; the curve still holds.")
    rotary = call.kind.rotary
    assert rotary is not None
    turning = (rotary.frequencies(call.query.device) != 0).float()
    query = rotary.paired(call.query) * call.scale  # [heads, rows, pairs]
    keys = rotary.paired(call.key[:, :period]).repeat_interleave(len(call.query) // len(call.key), 0)
    logits = as_real(query * (1 - turning)) @ as_real(keys).mT  # [heads, rows, period]
    query_sizes = query.abs() * turning
    key_sizes = keys.abs()
    step = max(_BESSEL_VALUES_AT_ONCE // key_sizes.numel(), 1)
    for start in range(0, query.shape[1], step):
        amplitudes = query_sizes[:, start : start + step, None] * key_sizes[:, None]
        logits[:, start : start + step] += (torch.special.i0e(amplitudes).log() + amplitudes).sum(-1)
    return mix_values(logits.softmax(-1), call.value[:, :period])


def _steady_state(call: Call, packing: Packing, period: int) -> Tensor:
    """Returns the attention output, in the limit, of a layer with a sliding window.

    The window is always full of copies, all alike but for their rotation.
    """
    rotary = call.kind.rotary
    window = call.kind.window
    device = call.query.device
    assert rotary is not None
    assert window is not None
    earlier_offsets = -period * torch.arange(1, window // period + 2, device=device)
    own_keys = rotary.paired(call.key)
    earlier = (own_keys[:, None, :period] * rotary.phases(earlier_offsets)[:, None]).flatten(1, 2)
    keys = as_real(torch.cat([own_keys, earlier], 1))
    values = torch.cat([call.value, call.value[:, :period].repeat(1, len(earlier_offsets), 1)], 1)

    positions, ends = torch.tensor([packing.positions, packing.subtree_ends], device=device)
    rows = torch.arange(len(positions), device=device)
    own_visible = (rows <= rows[:, None]) & ((rows < period) | (rows[:, None] < ends))
    key_positions = torch.cat([positions, (earlier_offsets[:, None] + positions[:period]).flatten()])
    visible = torch.cat([own_visible, own_visible.new_ones(len(rows), earlier.shape[1])], 1)
    visible &= key_positions > positions[:, None] - window
    logits = call.logits(as_real(rotary.paired(call.query)), keys).masked_fill(~visible, -torch.inf)
    return mix_values(call.weights(logits), values)


def _tokens_needed(engine: Engine) -> int:
    """Returns roughly how long a prompt must be for the limit to describe it."""
    layers = engine.profile.layers
    full_rotaries = [layer.rotary for layer in layers if layer.rotary and not layer.window]
    if not full_rotaries:
        return sum(layer.window or 0 for layer in layers)
    frequencies = torch.cat([rotary.frequencies(torch.device("cpu")).abs() for rotary in full_rotaries])
    if not frequencies.any():
        # With no rotation at all, only the prefix has to fade, and it does so no faster than 1/N.
        return _TURNS_TO_AVERAGE * engine.profile.window
    slowest = float(frequencies[frequencies > 0].min())
    return round(_TURNS_TO_AVERAGE * (2 * math.pi / slowest))
