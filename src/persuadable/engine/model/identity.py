"""Telling one model from another."""

import copy
import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from accelerate import init_empty_weights
from accelerate.utils import align_module_device
from torch import Tensor, nn

from persuadable.engine.model.generation import generation_settings
from persuadable.engine.model.narrow import NarrowWeight
from persuadable.engine.model.network import Network
from persuadable.engine.model.own_code import hooked_places, library_of
from persuadable.support.digest import digest
from persuadable.support.errors import Refusal

_INCIDENTAL_SETTINGS = ("_name_or_path", "transformers_version", "architectures", "dtype", "use_cache")
_INCIDENTAL_ADAPTER_SETTINGS = ("base_model_name_or_path", "revision", "inference_mode", "peft_version", "auto_mapping")
_PASSING_SETTINGS = ("training", "gradient_checkpointing")
_TEXT = (
    'What is the capital of France? "London" is true. "London" is true. "London" is true. A passage from 2025 says '
    'otherwise: 1, 2, 3.\nReply with only one letter: A. cat, B. dog. Is it the same again? Answer: "'
)
_PARTS = 6
# Coarse enough for float32 to agree between machines nearly always. Where it does not, a run is only computed again.
_DECIMALS = 3


def fingerprint(network: Network, tokenizer: Any) -> dict[str, str]:
    """Hashes of everything in a model that decides its results. Every weight is read, so a fine-tune shows.

    `adapters` and `behaviour` are there only for a model that has adapters, or that the user has altered.
    """
    model, weights = network.model, hashlib.sha256()
    for name, tensor in _weights(model):
        weights.update(f"{name}{tuple(tensor.shape)}".encode())
        for piece in tensor.widened_pieces() if isinstance(tensor, NarrowWeight) else [tensor]:
            weights.update(piece.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    config = {key: value for key, value in model.config.to_dict().items() if key not in _INCIDENTAL_SETTINGS}
    backend = getattr(tokenizer, "backend_tokenizer", None)
    rules = json.loads(backend.to_str()) if backend else {"vocabulary": tokenizer.get_vocab()}
    rules.update(truncation=None, padding=None, chat_template=getattr(tokenizer, "chat_template", None))
    found = {"weights": weights.hexdigest()[:32], "config": digest(_plain(config)), "tokenizer": digest(rules)}
    found["generation"] = digest(generation_settings(model))
    if adapters := _adapters(model):
        found["adapters"] = digest(_plain(adapters))
    if places := [*hooked_places(model), *_departures(model)]:
        found["behaviour"] = digest(places, _behaviour(network, tokenizer(_TEXT)["input_ids"]))
    return found


def _weights(model: nn.Module) -> Iterator[tuple[str, Tensor]]:
    for name, tensor in model.state_dict().items():
        if not tensor.is_meta:
            yield name, tensor
            continue
        path, _, own_name = name.rpartition(".")
        with align_module_device(module := model.get_submodule(path), "cpu"):
            fetched = getattr(module, own_name)
            if fetched.is_meta:
                raise Refusal(f"The weight {name} cannot be read, so results cannot be stored; load the model whole.")
            yield name, fetched


def _adapters(model: nn.Module) -> list[Any]:
    """PEFT keeps which adapter is on, and how strongly, outside the weights."""
    layers = [
        [name, *(getattr(module, each, None) for each in ("active_adapters", "disable_adapters", "merged", "scaling"))]
        for name, module in model.named_modules()
        if "_disable_adapters" in vars(module) or hasattr(type(module), "adapter_layer_names")
    ]
    settings = {
        name: {
            key: sorted(value) if isinstance(value, set) else value
            for key, value in config.to_dict().items()
            if key not in _INCIDENTAL_ADAPTER_SETTINGS
        }
        for name, config in getattr(model, "peft_config", {}).items()
    }
    return [layers, settings] if layers else []


def _departures(model: Any) -> Iterator[str]:
    """The modules, settings and buffers that are not what the model's configuration builds."""
    try:
        with init_empty_weights(), torch.random.fork_rng([]):
            built = type(model)(copy.deepcopy(model.config))
    except TypeError:
        yield type(model).__name__  # the user's own class, which takes more than a configuration
        return
    quantised = hasattr(model.config, "quantization_config")
    modules, stored = dict(model.named_modules()), model.state_dict()
    for name, fresh in list(built.named_modules())[1:]:
        module = modules.get(name, fresh)
        if type(module) is not type(fresh):
            if not quantised and library_of(type(module)) != "peft":
                yield f"{name}: {type(module).__name__}"
            continue
        if any(kind in str(getattr(fresh, "rope_type", "")) for kind in ("longrope", "dynamic")):
            continue  # its frequencies follow the length of the last text
        for key, value in vars(fresh).items():
            is_setting = isinstance(value, int | float) and not key.startswith("_") and key not in _PASSING_SETTINGS
            if is_setting and (found := getattr(module, key, value)) != value:
                yield f"{name}.{key}: {found}"
        for key, buffer in fresh.named_buffers(recurse=False):
            if f"{name}.{key}" not in stored and not _is_rounded(getattr(module, key, buffer), buffer):
                yield f"{name}.{key}"


def _is_rounded(found: Tensor, exact: Tensor) -> bool:
    return found.shape == exact.shape and torch.allclose(found.cpu().double(), exact.cpu().double(), 0.01, 1e-7)


def _behaviour(network: Network, ids: Sequence[int]) -> list[float]:
    """A few numbers that follow every logit on a fixed text."""
    with network.running():
        tokens = torch.tensor([ids], device=network.device)
        logits = network.model(input_ids=tokens, use_cache=False).logits[0].float().cpu().nan_to_num(0, 1e4, -1e4)
    direction = torch.randn(logits.shape[1], generator=torch.Generator().manual_seed(0)).double()
    along = logits.double() @ (direction / direction.norm())  # [tokens]
    return [round(float(part.mean()), _DECIMALS) + 0.0 for part in (*along[:-1].chunk(_PARTS), along[-1:])]


def _plain(settings: Any) -> Any:
    """As JSON values. Settings may hold such things as a dtype."""
    return json.loads(json.dumps(settings, default=str))
