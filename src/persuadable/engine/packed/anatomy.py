"""Where a model's residual stream is written to, found by watching one short pass."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from persuadable.engine.model.call import Call
from persuadable.engine.packed.attention import PackedAttention
from persuadable.engine.packed.engine import Engine
from persuadable.engine.packed.packing import Packing
from persuadable.engine.packed.tree import Branch, Tree
from persuadable.support.errors import Refusal


@dataclass(frozen=True)
class Norm:
    """A norm is `gain · x / size(x) + bias`, with x centred first if it is a LayerNorm. [hidden] float64 each."""

    module: nn.Module
    gain: Tensor
    bias: Tensor
    centred: bool

    def pull_back(self, direction: Tensor, before: Tensor, after: Tensor) -> Tensor:
        """The direction d with `d · before = direction · (after − bias)`, row by row. All are [rows, hidden]."""
        linear = self.gain * self._centre(before)
        inverse_size = ((after - self.bias) * linear).sum(-1) / linear.square().sum(-1).clamp_min(1e-300)
        return self._centre(direction * self.gain) * inverse_size[:, None]

    def _centre(self, vectors: Tensor) -> Tensor:
        return vectors - vectors.mean(-1, keepdim=True) if self.centred else vectors


@dataclass(frozen=True)
class LayerParts:
    """`layer` adds `weight` times the outputs of `attention_norm or projection` and of `mlp` to the stream."""

    layer: nn.Module
    projection: nn.Module
    attention_norm: Norm | None
    mlp: nn.Module
    weight: float


@dataclass(frozen=True)
class Anatomy:
    """The modules that write to a model's residual stream, layer by layer, and the norm that reads it at the end."""

    layers: tuple[LayerParts, ...]
    final_norm: Norm

    @property
    def stream_readers(self) -> list[nn.Module]:
        """The input of the i-th is the residual stream after i layers."""
        return [*(parts.layer for parts in self.layers), self.final_norm.module]


def as_rows(value: Any) -> Tensor | None:
    """A module's input or output as [rows, width], whether or not it comes in a tuple."""
    first = value[0] if isinstance(value, tuple) and value else value
    return (
        first.view(-1, first.shape[-1])
        if isinstance(first, Tensor) and first.ndim in (2, 3) and first.numel() and first.is_contiguous()
        else None
    )


def dissect(engine: Engine) -> Anatomy:
    """Finds the modules whose outputs sum to the residual stream, and refuses a model in which none do."""
    model = engine.network.model
    refusal = Refusal(
        f"{model.config.model_type} does not build its residual stream as a sum of heads and MLPs, "
        "so its gap cannot be split; its curves still work."
    )
    stacked = [layer for module in model.modules() if isinstance(module, nn.ModuleList) for layer in module]
    owners = {module: layer for layer in stacked for module in layer.modules()}
    layers = [owners.get(attention) for attention in engine.profile.attention_modules]
    if len(set(layers) - {None}) != len(layers):
        raise refusal
    inputs, outputs, mixed = _watch(engine)

    def fed(candidates: Any, source: Tensor) -> list[nn.Module]:
        return [module for module in candidates if module in outputs and _equal(inputs.get(module), source)]

    parts = []
    for layer, attention, heads in zip(layers, engine.profile.attention_modules, mixed, strict=True):
        assert layer is not None
        projections = [module for module in fed(attention.modules(), heads) if _has_matrix(module)]
        if not projections or layer not in inputs:
            raise refusal
        children = [module for module in layer.children() if not isinstance(module, nn.Dropout | nn.Identity)]
        added = outputs[layer] - inputs[layer]
        fits = [
            (*_fit(added, outputs[writer] + outputs[mlp]), writer, mlp)
            for writer in (projections[0], *fed(children, outputs[projections[0]]))
            for mlp in children
            if mlp not in (writer, attention) and mlp in outputs and outputs[mlp].shape == added.shape
        ]
        misfit, weight, writer, mlp = min(fits, key=lambda fit: fit[0], default=(torch.inf, 1, None, None))
        if mlp is None or misfit > 4 * torch.finfo(engine.network.dtype).eps * float(
            outputs[layer].norm() + added.norm()
        ):
            raise refusal
        norm = None if writer is projections[0] else _read_norm(engine, writer, added.shape[1])
        parts.append(LayerParts(layer, projections[0], norm, mlp, 1.0 if abs(weight - 1) < 0.05 else weight))

    last = outputs[parts[-1].layer]
    final = [
        module for module in fed(model.modules(), last) if module not in owners and outputs[module].shape == last.shape
    ]
    if not final:
        raise refusal
    return Anatomy(tuple(parts), _read_norm(engine, final[0], last.shape[1]))


def _watch(engine: Engine) -> tuple[dict[nn.Module, Tensor], dict[nn.Module, Tensor], list[Tensor]]:
    """Every module's input and output, and each layer's heads side by side, as float64 [rows, width]."""
    inputs: dict[nn.Module, Tensor] = {}
    outputs: dict[nn.Module, Tensor] = {}
    mixed = []

    def keep(table: dict[nn.Module, Tensor], module: nn.Module, value: Any) -> None:
        if (rows := as_rows(value)) is not None:
            # The first position is left out: its huge activations would drown everything else.
            table[module] = rows[1:].to("cpu", copy=True).double()

    packing = Packing(Tree((), 0, None, (Branch(0, 0, engine.sample, ((0,), (1,)), 0),)))
    packed = PackedAttention([packing], len(engine.profile.layers), engine.network.device)

    def attention(call: Call) -> Tensor:
        output = packed(call)
        mixed.append(output.flatten(1)[1:].cpu().double())
        return output

    with engine.network.running(), ExitStack() as hooks:
        for module in engine.network.model.modules():
            hooks.enter_context(module.register_forward_pre_hook(lambda module, given: keep(inputs, module, given)))
            hooks.enter_context(module.register_forward_hook(lambda module, _, result: keep(outputs, module, result)))
        engine.run(packing, attention, packing.scored_rows)
    return inputs, outputs, mixed


def _has_matrix(module: nn.Module) -> bool:
    """Tells whether a module holds a matrix. Quantised layers keep theirs under many names, some as buffers."""
    return any(tensor.ndim >= 2 for tensor in (*module.parameters(), *module.buffers()))


def _equal(first: Tensor | None, second: Tensor) -> bool:
    return first is not None and torch.equal(first, second)


def _fit(target: Tensor, vector: Tensor) -> tuple[float, float]:
    """How far the best multiple of `vector` is from `target`, and that multiple."""
    weight = float((target * vector).sum() / vector.square().sum().clamp_min(1e-300))
    return float((target - weight * vector).norm()), weight


def _read_norm(engine: Engine, module: Any, width: int) -> Norm:
    """Finds a norm's gain and bias by running it, since families store them in different ways."""
    signs = torch.ones(width)
    signs[1::2] = -1
    inputs = 128 * torch.stack([torch.zeros(width), signs, torch.ones(width)])
    bias, alternating, constant = engine.network.apply(module, inputs).cpu().double()
    gain = (alternating - bias) * signs
    return Norm(module, gain, bias, centred=bool((constant - bias).norm() < 0.5 * gain.norm()))
