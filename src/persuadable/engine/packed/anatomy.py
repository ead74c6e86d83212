"""Where a model's residual stream is written to, found by watching one short pass."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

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
        """Returns, by row of [rows, hidden], the direction d with `d · before = direction · (after − bias)`."""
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
    """Returns a module's input or output as a view [rows, width], or None if it has no such view."""
    if isinstance(value, tuple) and value:
        value = value[0]
    if isinstance(value, Tensor) and value.ndim in (2, 3) and value.numel() and value.is_contiguous():
        return value.view(-1, value.shape[-1])
    return None


@dataclass
class _Trace:
    """What went in and out of every module in one pass, and each layer's heads side by side. All are [rows, width]."""

    inputs: dict[nn.Module, Tensor] = field(default_factory=dict)
    outputs: dict[nn.Module, Tensor] = field(default_factory=dict)
    heads: list[Tensor] = field(default_factory=list)

    def fed_with(self, source: Tensor, candidates: Iterable[nn.Module]) -> list[nn.Module]:
        """Returns those of the modules whose input was `source`."""
        ran = [module for module in candidates if module in self.inputs and module in self.outputs]
        return [module for module in ran if torch.equal(self.inputs[module], source)]


class _Fit(NamedTuple):
    """How far `weight` times the sum of two modules' outputs is from what their layer added to the stream."""

    misfit: float
    weight: float
    attention_writer: nn.Module
    mlp: nn.Module


def dissect(engine: Engine) -> Anatomy:
    """Finds the modules whose outputs sum to the residual stream, and refuses a model in which none do."""
    model = engine.network.model
    refusal = Refusal(
        f"{model.config.model_type} does not build its residual stream as a sum of heads and MLPs, "
        "so its gap cannot be split; its curves still work."
    )
    listed = [layer for module in model.modules() if isinstance(module, nn.ModuleList) for layer in module]
    layer_of = {module: layer for layer in listed for module in layer.modules()}
    attentions = engine.profile.attention_modules
    distinct_layers = {layer_of[attention] for attention in attentions if attention in layer_of}
    if len(distinct_layers) != len(attentions):
        raise refusal

    trace = _trace(engine)
    layers = []
    for attention, heads in zip(attentions, trace.heads, strict=True):
        parts = _parts_of_layer(engine, trace, layer_of[attention], attention, heads)
        if parts is None:
            raise refusal
        layers.append(parts)

    final_stream = trace.outputs[layers[-1].layer]
    for module in trace.fed_with(final_stream, model.modules()):
        if module not in layer_of and trace.outputs[module].shape == final_stream.shape:
            return Anatomy(tuple(layers), _read_norm(engine, module, final_stream.shape[1]))
    raise refusal


def _parts_of_layer(
    engine: Engine, trace: _Trace, layer: nn.Module, attention: nn.Module, heads: Tensor
) -> LayerParts | None:
    """Returns the modules whose outputs make up what a layer adds to the stream, or None if no two do."""
    projections = [module for module in trace.fed_with(heads, attention.modules()) if _has_matrix(module)]
    if not projections or layer not in trace.inputs:
        return None
    projection = projections[0]
    children = [child for child in layer.children() if not isinstance(child, nn.Dropout | nn.Identity)]
    added = trace.outputs[layer] - trace.inputs[layer]
    as_wide = [child for child in children if child in trace.outputs and trace.outputs[child].shape == added.shape]

    # Attention is written to the stream by its projection, or by a norm that follows it.
    fits = []
    for writer in (projection, *trace.fed_with(trace.outputs[projection], children)):
        for mlp in as_wide:
            if mlp not in (writer, attention):
                misfit, weight = _best_multiple(added, trace.outputs[writer] + trace.outputs[mlp])
                fits.append(_Fit(misfit, weight, writer, mlp))
    best = min(fits, key=lambda fit: fit.misfit, default=None)
    rounding = 4 * torch.finfo(engine.network.dtype).eps * float(trace.outputs[layer].norm() + added.norm())
    if best is None or best.misfit > rounding:
        return None

    norm = None if best.attention_writer is projection else _read_norm(engine, best.attention_writer, added.shape[1])
    weight = 1.0 if abs(best.weight - 1) < 0.05 else best.weight
    return LayerParts(layer, projection, norm, best.mlp, weight)


def _trace(engine: Engine) -> _Trace:
    """Runs a short text, and records every module's input and output in float64."""
    trace = _Trace()

    def keep(table: dict[nn.Module, Tensor], module: nn.Module, value: Any) -> None:
        if (rows := as_rows(value)) is not None:
            # The first position is left out: its huge activations would drown everything else.
            table[module] = rows[1:].to("cpu", copy=True).double()

    branch = Branch(n=0, fork=0, tail=engine.sample, answers=((0,), (1,)), loop_end=0)
    packing = Packing(Tree((), prefix=0, period=None, branches=(branch,)))
    attention = PackedAttention([packing], len(engine.profile.layers), engine.network.device)

    def attend_and_keep(call: Call) -> Tensor:
        output = attention(call)
        trace.heads.append(output.flatten(1)[1:].cpu().double())
        return output

    def keep_input(module: nn.Module, given: Any) -> None:
        keep(trace.inputs, module, given)

    def keep_output(module: nn.Module, _: Any, result: Any) -> None:
        keep(trace.outputs, module, result)

    with engine.network.running(), ExitStack() as hooks:
        for module in engine.network.model.modules():
            hooks.enter_context(module.register_forward_pre_hook(keep_input))
            hooks.enter_context(module.register_forward_hook(keep_output))
        engine.run(packing, attend_and_keep, packing.scored_rows)
    return trace


def _has_matrix(module: nn.Module) -> bool:
    """Tells whether a module holds a matrix. Quantised layers keep theirs under many names, some as buffers."""
    return any(tensor.ndim >= 2 for tensor in (*module.parameters(), *module.buffers()))


def _best_multiple(target: Tensor, vector: Tensor) -> tuple[float, float]:
    """Returns how far the best multiple of `vector` is from `target`, and that multiple."""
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
