"""The output head, applied to a few rows at a time so that memory never holds length × vocabulary."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from persuadable.engine.model.narrow import CoarseHead

_LOGITS_AT_ONCE = 2**24


@dataclass(frozen=True)
class Head:
    """The model's logits are `cap · tanh(scale · linear(hidden) / cap)`, or without a cap `scale · linear(hidden)`."""

    linear: Any
    scale: float
    cap: float | None
    vocabulary: int

    def capped(self, logits: Tensor) -> Tensor:
        return logits if self.cap is None else torch.tanh(logits / self.cap) * self.cap

    def logits(self, hidden: Tensor, wanted: Sequence[int] = ()) -> Tensor:
        """Returns the float32 logits [rows, vocabulary] of `hidden` [rows, hidden].

        Those of the likeliest tokens and of `wanted` are never rounded to 16 bits.
        """
        if isinstance(weight := getattr(self.linear, "weight", None), CoarseHead):
            weight.wanted = wanted
        logits = self.linear(hidden).float()
        return self.capped(logits if self.scale == 1 else logits * self.scale)

    def log_probabilities(self, hidden: Tensor, wanted: Sequence[int] = ()) -> Iterator[tuple[int, Tensor]]:
        """Yields the log-probabilities [rows, vocabulary] in chunks, each with the index of its first row."""
        step = max(_LOGITS_AT_ONCE // self.vocabulary, 1)
        for start in range(0, len(hidden), step):
            yield start, self.logits(hidden[start : start + step], wanted).log_softmax(-1)


def fit_head(linear: nn.Module, cap: float | None, projected: Tensor, logits: Tensor) -> Head:
    """Returns the head, with its scale read off what the linear layer gave and what the model made of that."""
    vocabulary = projected.shape[-1]
    projected = projected.cpu().double().flatten()
    logits = logits.cpu().double().flatten()
    usable = logits.abs() < (0.9 * cap if cap else 1e30)
    uncapped = torch.atanh(logits[usable] / cap) * cap if cap else logits[usable]
    scale = float(uncapped @ projected[usable] / projected[usable].square().sum())
    return Head(linear, 1.0 if abs(scale - 1) < 5e-3 else scale, cap, vocabulary)
