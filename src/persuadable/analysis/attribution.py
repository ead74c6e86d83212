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
        """For each layer, its heads' terms [heads] over all regions."""
        return [layer.sum(0) for layer in self.heads]


@dataclass(frozen=True)
class Stream:
    """What was added to the residual stream: `embedding` is [rows, hidden], the others [layers, rows, hidden]."""

    embedding: Tensor
    attention: Tensor
    mlp: Tensor

    @classmethod
    def of(cls, recording: Recording) -> "Stream":
        """Reads from a recorded pass what the embedding and each layer wrote."""
        layers = recording.anatomy.layers
        writers = [parts.attention_norm.module if parts.attention_norm else parts.projection for parts in layers]
        weights = torch.tensor([parts.weight for parts in layers], dtype=torch.float64)[:, None, None]
        return cls(
            recording.input(layers[0].layer),
            weights * torch.stack([recording.output(writer) for writer in writers]),
            weights * torch.stack([recording.output(parts.mlp) for parts in layers]),
        )

    def at(self, rows: Any) -> "Stream":
        """Returns the stream of some of the rows."""
        return Stream(self.embedding[rows], self.attention[:, rows], self.mlp[:, rows])

    def total(self) -> Tensor:
        """Returns the stream after the last layer: [rows, hidden]."""
        return self.embedding + self.attention.sum(0) + self.mlp.sum(0)

    def after_each_layer(self) -> Tensor:
        """Returns the stream as each layer leaves it: [layers, rows, hidden]."""
        return self.embedding + (self.attention + self.mlp).cumsum(0)

    def along(self, direction: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Projects on `direction` the embedding [rows], the attention [rows, layers] and the MLPs [rows, layers]."""
        embedding, attention, mlp = ((part * direction).sum(-1) for part in (self.embedding, self.attention, self.mlp))
        return embedding, attention.T, mlp.T


def contrast(engine: Engine, tokens: list[tuple[int, int]], width: int) -> tuple[Tensor, Tensor]:
    """Returns the direction [pairs, hidden] and offset [pairs] that give each pair's logit gap at the output head."""
    token_ids = [token for pair in tokens for token in pair]
    matrix, bias = read_affine(engine.network, engine.head.linear, width, token_ids)

    def difference(table: Tensor) -> Tensor:
        return engine.head.scale * (table[0::2].cpu().double() - table[1::2].cpu().double())

    return difference(matrix), difference(bias)


def contrasted_tokens(engine: Engine, placed: Placed, hidden: Tensor) -> tuple[int, int]:
    """Returns the first tokens at which the claim and the reference differ.

    An answer that has ended by then stands for its likeliest terminator.
    """
    index = placed.branch.first_difference
    claim, answer = (ids[index] if index < len(ids) else None for ids in placed.branch.answers[:2])
    if claim is not None and answer is not None:
        return claim, answer
    logits = engine.head.logits(hidden[None])[0]
    endings = [token for token in engine.codec.terminator_ids if token < len(logits) and token not in (claim, answer)]
    ending = endings[int(logits[endings].argmax())]
    return (ending if claim is None else claim), (ending if answer is None else answer)


def attribute(engine: Engine, recording: Recording, stream: Stream, hidden: Tensor) -> list[Split]:
    """Splits each branch's logit gap. `hidden` [branches, hidden] is the output head's input at their target rows."""
    branches = recording.packing.placed
    norm = recording.anatomy.final_norm
    targets = slice(len(branches))
    tokens = [contrasted_tokens(engine, placed, state) for placed, state in zip(branches, hidden, strict=True)]
    delta, offset = contrast(engine, tokens, hidden.shape[1])
    token_gap = (hidden.cpu().double() * delta).sum(-1) + offset
    direction = norm.pull_back(delta, recording.input(norm.module)[targets], recording.output(norm.module)[targets])
    bias = offset + delta @ norm.bias
    embedding, attention, mlp = stream.at(targets).along(direction)

    # The parts must sum to the gap, up to what rounding can do to terms of their size.
    size = embedding.abs() + attention.abs().sum(1) + mlp.abs().sum(1)
    size += delta.norm(dim=-1) * hidden.cpu().double().norm(dim=-1)
    missing = (token_gap - embedding - bias - attention.sum(1) - mlp.sum(1)).abs()
    if not (missing <= 1e-3 + 8 * torch.finfo(engine.network.dtype).eps * size).all():
        raise Refusal(f"The parts miss the gap by {missing.max():.3g}, so this model's gap cannot be split rightly.")

    by_layer = [_split_by_head(engine, recording, index, direction) for index in range(len(recording.anatomy.layers))]
    return [
        Split(
            tokens=tokens[index],
            contrast=delta[index],
            offset=float(offset[index]),
            token_gap=float(token_gap[index]),
            embedding=float(embedding[index]),
            bias=float(bias[index]),
            attention=attention[index].numpy(),
            mlp=mlp[index].numpy(),
            heads=[terms[index] for terms, _ in by_layer],
            shares=[shares[index] for _, shares in by_layer],
        )
        for index in range(len(branches))
    ]


def _split_by_head(
    engine: Engine, recording: Recording, layer: int, direction: Tensor
) -> tuple[np.ndarray, np.ndarray]:
    """Returns one layer's terms in the gap and its shares of attention, both [branches, regions, heads].

    `direction` [branches, hidden] turns what is added to the stream into a term of the gap.
    """
    parts = recording.anatomy.layers[layer]
    branches = len(direction)
    written = recording.output(parts.projection)[:branches]
    direction = direction * parts.weight
    if norm := parts.attention_norm:
        direction = norm.pull_back(direction, written, recording.output(norm.module)[:branches])
    outputs, shares = recording.regions(layer)  # [branches, regions, heads, value_dim], [branches, regions, heads]
    mixed = outputs.sum(1).flatten(1)  # [branches, heads × value_dim]
    matrix, constant = read_affine(engine.network, parts.projection, mixed.shape[1])
    _require_heads_to_sum(engine, layer, mixed.to(matrix) @ matrix.T + constant, written)
    head_directions = (direction.to(matrix) @ matrix).cpu().view(branches, 1, *outputs.shape[2:])
    return (outputs * head_directions).sum(-1).double().numpy(), shares.double().numpy()


def _require_heads_to_sum(engine: Engine, layer: int, summed: Tensor, written: Tensor) -> None:
    """Refuses a layer whose output projection is not linear in its heads.

    `summed` is the heads put through its matrix, and `written` what it really gave. Both are [branches, hidden].
    """
    network = engine.network
    allowed = _QUANTISED_MISFIT if network.quantised else max(8 * torch.finfo(network.coarsest_dtype).eps, 1e-3)
    misfit = float(((summed.cpu() - written).norm(dim=-1) / written.norm(dim=-1).clamp_min(1e-30)).max())
    if not misfit <= allowed:
        raise Refusal(
            f"The heads of layer {layer} miss their layer's output by {misfit:.1%}, so its projection is not linear "
            "and the gap cannot be split by head; the curves still work."
        )
