"""Splitting the gap into the embedding, and each layer's heads and MLP (the paper's equation 3)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from persuadable.engine.model.affine import read_affine
from persuadable.engine.packed.engine import Engine
from persuadable.engine.packed.packing import Placed
from persuadable.engine.packed.recorder import Recording
from persuadable.support.errors import Refusal

# int8 also rounds what goes into a layer, so the layer is linear only so far.
_QUANTISED_MISFIT = 0.1


@dataclass(frozen=True)
class Split:
    """The parts of the logit gap between `tokens` at one N.

    Attributes:
        contrast, offset: the logit gap is `contrast` [hidden] times the output head's input, plus `offset`.
        attention, mlp: [layers]
        heads, shares: for each layer [regions, heads]: the head's term, and its share of attention.
    """

    tokens: tuple[int, int]
    contrast: Tensor
    offset: float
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

    def after_each_layer(self) -> Tensor:
        """[layers, rows, hidden]"""
        return self.embedding + (self.attention + self.mlp).cumsum(0)

    def along(self, direction: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each part's component: [rows], [rows, layers] and [rows, layers]."""
        embedding, attention, mlp = ((part * direction).sum(-1) for part in (self.embedding, self.attention, self.mlp))
        return embedding, attention.T, mlp.T


def contrast(engine: Engine, tokens: list[tuple[int, int]], width: int) -> tuple[Tensor, Tensor]:
    """The direction [pairs, hidden] and the offset [pairs] that give each pair's logit gap from the head's input."""
    matrix, bias = read_affine(engine.network, engine.head.linear, width, [each for pair in tokens for each in pair])

    def difference(table: Tensor) -> Tensor:
        return engine.head.scale * (table[0::2].cpu().double() - table[1::2].cpu().double())

    return difference(matrix), difference(bias)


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
    placed, norm = recording.packing.placed, recording.anatomy.final_norm
    targets = slice(len(placed))
    tokens = [contrasted_tokens(engine, each, state) for each, state in zip(placed, hidden, strict=True)]
    delta, offset = contrast(engine, tokens, hidden.shape[1])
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
        inward, written = direction * parts.weight, recording.output(parts.projection)[targets]
        if after := parts.attention_norm:
            inward = after.pull_back(inward, written, recording.output(after.module)[targets])
        outputs, share = recording.regions(index)
        mixed = outputs.sum(1).flatten(1)  # [branches, heads × value_dim]
        matrix, constant = read_affine(engine.network, parts.projection, mixed.shape[1])
        _require_heads_to_sum(engine, index, mixed.to(matrix) @ matrix.T + constant, written)
        per_head = (inward.to(matrix) @ matrix).cpu()
        heads.append((outputs * per_head.view(len(placed), 1, *outputs.shape[2:])).sum(-1).double().numpy())
        shares.append(share.double().numpy())
    return [
        Split(
            tokens=tokens[i],
            contrast=delta[i],
            offset=float(offset[i]),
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


def _require_heads_to_sum(engine: Engine, layer: int, summed: Tensor, written: Tensor) -> None:
    """Both are [branches, hidden]: the heads put through the projection's matrix, and what the projection gave."""
    network = engine.network
    allowed = _QUANTISED_MISFIT if network.quantised else max(8 * torch.finfo(network.coarsest_dtype).eps, 1e-3)
    misfit = float(((summed.cpu() - written).norm(dim=-1) / written.norm(dim=-1).clamp_min(1e-30)).max())
    if not misfit <= allowed:
        raise Refusal(
            f"The heads of layer {layer} miss their layer's output by {misfit:.1%}, so its projection is not linear "
            "and the gap cannot be split by head; the curves still work."
        )
