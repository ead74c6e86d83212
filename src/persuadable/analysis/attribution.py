"""Splitting the gap into the embedding, and each layer's heads and MLP (the paper's equation 3)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from persuadable.engine.engine import Engine
from persuadable.engine.layout import Placed
from persuadable.engine.recorder import Recording
from persuadable.errors import Refusal


@dataclass(frozen=True)
class Split:
    """The parts of the logit gap between `tokens` at one N.

    Attributes:
        attention, mlp: [layers]
        heads, shares: for each layer [regions, heads]: the head's term, and its share of attention.
    """

    tokens: tuple[int, int]
    token_gap: float
    embedding: float
    bias: float
    attention: np.ndarray
    mlp: np.ndarray
    heads: list[np.ndarray]
    shares: list[np.ndarray]

    @property
    def head_totals(self) -> list[np.ndarray]:
        return [layer.sum(0) for layer in self.heads]


@dataclass(frozen=True)
class Stream:
    """What was added to the residual stream: `embedding` is [rows, hidden], the others [layers, rows, hidden]."""

    embedding: Tensor
    attention: Tensor
    mlp: Tensor

    @classmethod
    def of(cls, recording: Recording) -> "Stream":
        layers = recording.anatomy.layers
        writers = [parts.attention_norm.module if parts.attention_norm else parts.projection for parts in layers]
        weights = torch.tensor([parts.weight for parts in layers], dtype=torch.float64)[:, None, None]
        return cls(
            recording.input(layers[0].layer),
            weights * torch.stack([recording.output(writer) for writer in writers]),
            weights * torch.stack([recording.output(parts.mlp) for parts in layers]),
        )

    def at(self, rows: Any) -> "Stream":
        return Stream(self.embedding[rows], self.attention[:, rows], self.mlp[:, rows])

    def total(self) -> Tensor:
        return self.embedding + self.attention.sum(0) + self.mlp.sum(0)

    def along(self, direction: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each part's component: [rows], [rows, layers] and [rows, layers]."""
        embedding, attention, mlp = ((part * direction).sum(-1) for part in (self.embedding, self.attention, self.mlp))
        return embedding, attention.T, mlp.T


def contrast(engine: Engine, tokens: list[tuple[int, int]]) -> tuple[Tensor, Tensor]:
    """The direction [pairs, hidden] and the offset [pairs] that give each pair's logit gap from the head's input."""
    linear: Any = engine.head.linear
    if linear.weight.is_meta:
        raise Refusal("Part of the model is offloaded, so its gap cannot be split; load it whole.")
    first, second = (list(column) for column in zip(*tokens, strict=True))

    def difference(table: Tensor) -> Tensor:
        return engine.head.scale * (table[first].double() - table[second].double()).cpu()

    offset = torch.zeros(len(tokens), dtype=torch.float64) if linear.bias is None else difference(linear.bias)
    return difference(linear.weight), offset


def contrasted_tokens(engine: Engine, placed: Placed, hidden: Tensor) -> tuple[int, int]:
    """The claim's and the reference's first differing tokens. An answer that has ended has its likeliest terminator."""
    index = placed.branch.first_difference
    claim, answer = (each[index] if index < len(each) else None for each in placed.branch.answers[:2])
    if claim is not None and answer is not None:
        return claim, answer
    logits = engine.head.logits(hidden[None])[0]
    endings = [token for token in engine.codec.terminator_ids if token < len(logits) and token not in (claim, answer)]
    ending = endings[int(logits[endings].argmax())]
    return (ending if claim is None else claim), (ending if answer is None else answer)


def attribute(engine: Engine, recording: Recording, stream: Stream, hidden: Tensor) -> list[Split]:
    """One split for each branch. `hidden` is what the output head is given at their target rows."""
    placed, norm = recording.layout.placed, recording.anatomy.final_norm
    targets = slice(len(placed))
    tokens = [contrasted_tokens(engine, each, state) for each, state in zip(placed, hidden, strict=True)]
    delta, offset = contrast(engine, tokens)
    token_gap = (hidden.cpu().double() * delta).sum(-1) + offset
    direction = norm.pull_back(delta, recording.input(norm.module)[targets], recording.output(norm.module)[targets])
    bias = offset + delta @ norm.bias
    embedding, attention, mlp = stream.at(targets).along(direction)

    size = embedding.abs() + attention.abs().sum(1) + mlp.abs().sum(1)
    missing = (token_gap - embedding - bias - attention.sum(1) - mlp.sum(1)).abs()
    rounding = torch.finfo(engine.network.dtype).eps
    if not (missing <= 1e-3 + 8 * rounding * (size + delta.norm(dim=-1) * hidden.cpu().double().norm(dim=-1))).all():
        raise Refusal(f"The parts miss the gap by {missing.max():.3g}, so this model's gap cannot be split rightly.")

    heads, shares = [], []
    for index, parts in enumerate(recording.anatomy.layers):
        inward = direction * parts.weight
        if after := parts.attention_norm:
            before = recording.output(parts.projection)[targets]
            inward = after.pull_back(inward, before, recording.output(after.module)[targets])
        matrix = parts.projection_matrix()
        per_head = (inward.to(matrix.device, torch.float32) @ matrix.float()).cpu()
        outputs, share = recording.regions(index)
        heads.append((outputs * per_head.view(len(placed), 1, *outputs.shape[2:])).sum(-1).double().numpy())
        shares.append(share.double().numpy())
    return [
        Split(
            tokens=tokens[i],
            token_gap=float(token_gap[i]),
            embedding=float(embedding[i]),
            bias=float(bias[i]),
            attention=attention[i].numpy(),
            mlp=mlp[i].numpy(),
            heads=[layer[i] for layer in heads],
            shares=[layer[i] for layer in shares],
        )
        for i in range(len(placed))
    ]
