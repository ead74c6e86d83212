"""Rotary position embeddings: finding out how a layer rotates its keys, and rotating them ourselves."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Rotary:
    """How one layer rotates. With `owner` None it does not.

    Attributes:
        owner, buffer: where the model keeps its frequencies. They are read in each pass, as longrope swaps them.
        order: the head's dimensions with each rotary pair side by side and the unrotated ones last.
        turn: 1, or −1 where the model rotates the other way.
    """

    owner: nn.Module | None
    buffer: str
    order: tuple[int, ...]
    turn: int = 1

    def frequencies(self, device: torch.device) -> Tensor:
        """Returns each pair's radians per position [head_dim / 2], which is 0 for a pair that is not rotated."""
        padded = torch.zeros(len(self.order) // 2, device=device)
        if self.owner is not None:
            own = getattr(self.owner, self.buffer)
            padded[: len(own)] = own.to(device, torch.float32) * self.turn
        return padded

    def phases(self, positions: Tensor) -> Tensor:
        """Returns the complex rotations [..., head_dim / 2]. Their angles are float32, to round as the model's do."""
        angles = positions.float()[..., None] * self.frequencies(positions.device)
        return torch.complex(angles.cos(), angles.sin())

    def paired(self, vectors: Tensor) -> Tensor:
        """Returns `vectors` [..., head_dim] with each rotary pair as one complex number: [..., head_dim / 2]."""
        return as_complex(vectors[..., list(self.order)].float().contiguous())


def as_complex(vectors: Tensor) -> Tensor:
    return torch.view_as_complex(vectors.unflatten(-1, (-1, 2)))


def as_real(pairs: Tensor) -> Tensor:
    return torch.view_as_real(pairs).flatten(-2)


def identify_rotary(candidates: Sequence[Rotary], keys: Tensor, positions: Tensor) -> Rotary | None:
    """Returns the rotation that explains one token's `keys` [heads, positions, head_dim], or None if none does."""
    if keys.shape[-1] % 2:
        return None

    def misfit(rotary: Rotary) -> float:
        undone = as_real(rotary.paired(keys) * rotary.phases(positions.to(keys.device)).conj())
        return float((undone - undone[:, :1]).norm() / undone.norm().clamp_min(1e-30))

    best = min(candidates, key=misfit)
    return best if misfit(best) <= max(4 * torch.finfo(keys.dtype).eps, 1e-4) else None


def possible_rotaries(model: nn.Module, head_dim: int) -> list[Rotary]:
    """Returns every way in which the model's frequencies might rotate a head, and the way that rotates nothing."""
    candidates = [Rotary(None, "", tuple(range(head_dim)))]
    seen = set()
    for owner in model.modules():
        for name, frequencies in owner.named_buffers(recurse=False):
            if not name.endswith("inv_freq") or "original" in name or frequencies.ndim != 1:
                continue
            pairs = len(frequencies)
            values = tuple(frequencies.tolist())
            if 2 * pairs > head_dim or values in seen:
                continue
            seen.add(values)
            halves = [i + half for i in range(pairs) for half in (0, pairs)]
            for start in sorted({0, head_dim - 2 * pairs}):
                rest = [i for i in range(head_dim) if not start <= i < start + 2 * pairs]
                for pairing in (halves, range(2 * pairs)):
                    order = (*(start + i for i in pairing), *rest)
                    candidates += [Rotary(owner, name, order, turn) for turn in (1, -1)]
    return candidates
