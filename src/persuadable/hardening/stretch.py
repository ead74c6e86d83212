"""A few copies that stand for many, so that training meets long prompts at the price of short ones.

The first and the last copy stand for themselves. Each of the others stands for an equal share of the rest: it takes up
their positions, and gets their weight in attention.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from persuadable.backends.interface import Backend


@dataclass(frozen=True)
class Stretch:
    """Where the inner copies of a text start, with the end of the last one, and how many copies each stands for."""

    bounds: Sequence[int]
    factor: float


def stretchable_window(backend: Backend) -> int:
    """Returns the model's window, or 0 if its attention is not so plain that positions and a mask can stretch it."""
    profile = getattr(getattr(backend, "engine", None), "profile", None)
    if not profile or not profile.rotary or profile.switch_length or any(layer.window for layer in profile.layers):
        return 0
    return profile.window


def positions_and_mask(stretch: Stretch | None, length: int) -> tuple[Tensor, Tensor]:
    """Returns the positions [length] of a text's tokens, and the causal mask [length, length] to add to attention."""
    positions = torch.arange(length)
    mask = torch.full((length, length), -math.inf).triu(1)
    if stretch:
        for start, end in pairwise(stretch.bounds):
            # The copy stands in the middle of those that it stands for.
            half_of_the_others = int((stretch.factor - 1) * (end - start) / 2)
            positions[start:] += half_of_the_others
            positions[end:] += half_of_the_others
            mask[end:, start:end] += math.log(stretch.factor)
    return positions, mask
