"""Finding out how a model attends by watching it, so that no family needs code of its own."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionMaskInterface

from persuadable.engine.model.call import LayerKind
from persuadable.engine.model.network import IMPLEMENTATION, Network
from persuadable.engine.model.rotary import identify_rotary, possible_rotaries
from persuadable.support.errors import Refusal
from persuadable.support.user_functions import describe

_PROFILING = f"{IMPLEMENTATION}_profiling"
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


class Unpackable(Refusal):
    """The model may be sound, but its branches cannot share one pass. The message gives only the cause."""


def refuse_unsupported(config: Any) -> None:
    if getattr(config, "is_encoder_decoder", False):
        raise Refusal(f"{config.model_type} is an encoder-decoder model; use a decoder-only one.")


def window_of(config: Any) -> int:
    """Returns the most tokens that the model takes."""
    window = getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None) or _UNKNOWN_WINDOW
    for rope in _rope_settings(config):
        if rope.get("rope_type") == "yarn" and rope.get("factor") and rope.get("original_max_position_embeddings"):
            window = max(window, int(rope["factor"] * rope["original_max_position_embeddings"]))
    return window


def switch_length_of(config: Any) -> int | None:
    """Returns the length past which longrope uses other frequencies, or None for a model without it."""
    ropes = (rope for rope in _rope_settings(config) if rope.get("rope_type") == "longrope")
    return min((rope["original_max_position_embeddings"] for rope in ropes), default=None)


def profile_of(network: Network, token: int) -> Profile:
    """Profiles a model by running one token at several positions. It raises `Unpackable` where that shows a reason."""
    name = network.model.config.model_type
    _require_softmax_attention(network, name)
    window = window_of(network.config)
    positions = [position for position in _POSITIONS if position < window]
    ids = [token] * len(positions)
    attention = _ProfilingAttention(network.model, positions)
    AttentionMaskInterface.register(_PROFILING, _describe_mask)
    try:
        network.run(ids, positions, [0], attention, _PROFILING)
    except (Refusal, torch.OutOfMemoryError):
        raise
    except Exception as error:
        # An error that has nothing to do with us comes again in a plain pass, and is then raised as it is.
        with network.running():
            network.model(input_ids=torch.tensor([ids], device=network.device), use_cache=False)
        raise Unpackable(f"{name} fails in a shared pass, with {describe(error).rstrip('.')}") from error
    if not attention.layers:
        raise Unpackable(f"{name} has attention of its own")
    return Profile(
        attention_modules=tuple(attention.modules),
        layers=tuple(attention.layers),
        rotary=attention.values_ignore_position and all(layer.rotary for layer in attention.layers),
        window=window,
        switch_length=switch_length_of(network.config),
        rope_types=frozenset(rope.get("rope_type", "default") for rope in _rope_settings(network.config)),
    )


class _ProfilingAttention:
    """An attention that notes what each layer is like.

    It gives every row the same output, so that in a rotary model the rows' keys differ by their rotation alone.
    """

    def __init__(self, model: Any, positions: list[int]) -> None:
        self._name = model.config.model_type
        self._positions = torch.tensor(positions)
        self._rotaries_for = cache(partial(possible_rotaries, model))
        self.modules: list[nn.Module] = []
        self.layers: list[LayerKind] = []
        self.values_ignore_position = True

    def __call__(
        self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Any, settings: dict
    ) -> Tensor:
        """Notes one layer's rotation and sliding window, and returns the first row's values [rows, heads, dim]."""
        if not settings.get("is_causal", getattr(module, "is_causal", True)):
            raise Refusal(f"{self._name} attends in both directions; use a causal language model.")
        for setting in ("position_bias", "alibi", "indices"):
            if settings.get(setting) is not None:
                raise Unpackable(f"{self._name} passes {setting} to its attention")
        if not isinstance(mask, Tensor) or mask.numel() != 1:
            raise Unpackable(f"{self._name} builds an attention mask of its own")
        sliding_window = int(mask.flatten()[0]) or None
        rotary = identify_rotary(self._rotaries_for(key.shape[-1]), key[0], self._positions)
        self.modules.append(module)
        self.layers.append(LayerKind(rotary, sliding_window))

        values = value[0].float()
        is_steady = float((values - values[:, :1]).norm()) <= _rounding(value.dtype) * float(values.norm())
        if not is_steady:
            self.values_ignore_position = False
        first_row = value[0, :, :1].repeat_interleave(query.shape[1] // key.shape[1], 0).transpose(0, 1)
        return first_row.repeat(len(self._positions), 1, 1)


def _rounding(dtype: torch.dtype) -> float:
    """Returns the relative difference that rounding to this dtype can explain."""
    return max(4 * torch.finfo(dtype).eps, 1e-4)


def _require_softmax_attention(network: Network, name: str) -> None:
    """Raises `Unpackable` unless every layer has ordinary attention, which transformers lets us replace."""
    config = network.config
    kinds = getattr(config, "layer_types", None) or getattr(config, "layers_block_type", None) or ()
    if others := sorted(set(kinds) - _ATTENTION_LAYER_TYPES):
        raise Unpackable(f"{name} has {' and '.join(others)} layers")
    if not kinds and any(hasattr(config, setting) for setting in ("state_size", "mamba_d_state", "lru_width")):
        raise Unpackable(f"{name} has state-space layers")
    if not network.model._can_set_attn_implementation():
        raise Unpackable(f"{name} has attention of its own")


def _rope_settings(config: Any) -> list[dict[str, Any]]:
    """Returns the model's settings of rotary positions: one set, or one for each kind of layer."""
    settings = getattr(config, "rope_parameters", None) or {}
    return [value for value in settings.values() if isinstance(value, dict)] or [settings]


def _describe_mask(*, local_size: int | None = None, **_: Any) -> Tensor:
    """Stands in for a layer's mask and carries its sliding window, which some models pass in no other way."""
    return torch.full((1, 1, 1, 1), local_size or 0)
