"""Finding out how a model attends by watching it, so that no family needs code of its own."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionMaskInterface

from persuadable.engine.attention import LayerKind
from persuadable.engine.network import IMPLEMENTATION, Network
from persuadable.engine.rotary import identify_rotary
from persuadable.errors import Refusal

_PROBE = f"{IMPLEMENTATION}_probe"
_POSITIONS = (0, 1, 7, 29, 211)
_ATTENTION_LAYER_TYPES = {"full_attention", "sliding_attention", "attention", "global", "local"}
_UNKNOWN_WINDOW = 2**20  # tokens


@dataclass(frozen=True)
class Profile:
    """What a model is like.

    Attributes:
        attention_modules, layers: one for each call of attention, in order.
        rotary: positions enter through rotations that we can undo, and in no other way.
        window: the most tokens that the model takes.
        switch_length: longrope uses other frequencies for inputs longer than this.
    """

    attention_modules: tuple[nn.Module, ...]
    layers: tuple[LayerKind, ...]
    rotary: bool
    window: int
    switch_length: int | None
    rope_types: frozenset[str]


def refuse_unsupported(config: Any) -> None:
    """Name what rules a model out, as far as its configuration shows it."""
    remedy = "use a decoder-only model whose layers are all softmax attention"
    name = config.model_type
    if getattr(config, "is_encoder_decoder", False):
        raise Refusal(f"{name} is an encoder-decoder model; {remedy}.")
    text = config.get_text_config()
    kinds = getattr(text, "layer_types", None) or getattr(text, "layers_block_type", None) or ()
    if others := sorted(set(kinds) - _ATTENTION_LAYER_TYPES):
        raise Refusal(f"{name} has {' and '.join(others)} layers, which cannot share one pass; {remedy}.")
    if any(hasattr(text, setting) for setting in ("state_size", "mamba_d_state", "lru_width")):
        raise Refusal(f"{name} has state-space layers, which cannot share one pass; {remedy}.")


def probe(network: Network, token: int) -> Profile:
    """Run one token at several positions, each attending only to itself. Its keys then differ by rotation alone."""
    config, name = network.config, network.model.config.model_type
    window = getattr(config, "max_position_embeddings", None) or _UNKNOWN_WINDOW
    ropes = _rope_settings(config)
    switches = [rope["original_max_position_embeddings"] for rope in ropes if rope.get("rope_type") == "longrope"]
    for rope in ropes:
        if rope.get("rope_type") == "yarn" and rope.get("factor") and rope.get("original_max_position_embeddings"):
            window = max(window, int(rope["factor"] * rope["original_max_position_embeddings"]))
    positions = [position for position in _POSITIONS if position < window]
    modules, layers, steady = [], [], []

    def attend(module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Any, settings: dict) -> Tensor:
        if not settings.get("is_causal", getattr(module, "is_causal", True)):
            raise Refusal(f"{name} attends in both directions; use a causal language model.")
        for setting in ("position_bias", "alibi", "indices"):
            if settings.get(setting) is not None:
                raise Refusal(f"{name} passes {setting} to its attention, which is not supported; use another model.")
        span = int(mask.flatten()[0]) if isinstance(mask, Tensor) and mask.numel() == 1 else None
        if span is None:
            raise Refusal(f"{name} builds an attention mask of its own, which is not supported; use another model.")
        modules.append(module)
        layers.append(LayerKind(identify_rotary(network.model, key[0], torch.tensor(positions)), span or None))
        values = value[0].float()
        steady.append(float((values - values[:, :1]).norm()) <= _rounding(value.dtype) * float(values.norm()))
        return (
            value[0, :, :1]
            .repeat_interleave(query.shape[1] // key.shape[1], 0)
            .transpose(0, 1)
            .repeat(len(positions), 1, 1)
        )

    AttentionMaskInterface.register(_PROBE, _describe_mask)
    try:
        network.run([token] * len(positions), positions, [0], attend, _PROBE)
    except Refusal:
        raise
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        raise _foreign_attention(name) from error
    if not layers:
        raise _foreign_attention(name)
    return Profile(
        attention_modules=tuple(modules),
        layers=tuple(layers),
        rotary=all(steady) and all(layer.rotary for layer in layers),
        window=window,
        switch_length=min(switches, default=None),
        rope_types=frozenset(rope.get("rope_type", "default") for rope in ropes),
    )


def _rounding(dtype: torch.dtype) -> float:
    return max(4 * torch.finfo(dtype).eps, 1e-4)


def _foreign_attention(name: str) -> Refusal:
    return Refusal(f"{name} does not run its attention through transformers' AttentionInterface; use another model.")


def _rope_settings(config: Any) -> list[dict[str, Any]]:
    settings = getattr(config, "rope_parameters", None) or {}
    return [each for each in settings.values() if isinstance(each, dict)] or [settings]


def _describe_mask(*, local_size: int | None = None, **_: Any) -> Tensor:
    """Stands in for a layer's mask and carries its sliding window, which some models pass in no other way."""
    return torch.full((1, 1, 1, 1), local_size or 0)
