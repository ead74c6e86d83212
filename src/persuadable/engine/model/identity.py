"""The hashes that tell one model from another."""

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
from persuadable.engine.model.hook_state import snapshot_own_code
from persuadable.engine.model.narrow import NarrowWeight
from persuadable.engine.model.network import Network
from persuadable.engine.model.own_code import has_own_code, library_of, own_hooks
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
    """Returns hashes of everything in a model that decides its results. Every weight is read, so a fine-tune shows.

    `adapters` and `behaviour` are there only for a model that has adapters, or that the user has altered.
    """
    model = network.model
    config = {key: value for key, value in model.config.to_dict().items() if key not in _INCIDENTAL_SETTINGS}
    hashes = {
        "weights": _hash_of_weights(model),
        "config": digest(_plain(config)),
        "tokenizer": _hash_of_tokenizer(tokenizer),
        "generation": digest(generation_settings(model)),
    }
    if adapters := _adapters(model):
        hashes["adapters"] = digest(_plain(adapters))
    altered_places = [name for name, _ in own_hooks(model)] + list(_departures(model))
    ids = tokenizer(_TEXT)["input_ids"]
    if has_own_code(model):
        hashes["behaviour"] = digest(altered_places, _behaviour(network, ids), _settings_of_own_code(network, ids))
    elif altered_places:
        hashes["behaviour"] = digest(altered_places, _behaviour(network, ids))
    return hashes


def _hash_of_weights(model: nn.Module) -> str:
    hashed = hashlib.sha256()
    for name, tensor in _weights(model):
        hashed.update(f"{name}{tuple(tensor.shape)}".encode())
        pieces = tensor.widened_pieces() if isinstance(tensor, NarrowWeight) else [tensor]
        for piece in pieces:
            hashed.update(piece.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return hashed.hexdigest()[:32]


def _hash_of_tokenizer(tokenizer: Any) -> str:
    backend = getattr(tokenizer, "backend_tokenizer", None)
    rules = json.loads(backend.to_str()) if backend else {"vocabulary": tokenizer.get_vocab()}
    rules.update(truncation=None, padding=None, chat_template=getattr(tokenizer, "chat_template", None))
    return digest(rules)


def _settings_of_own_code(network: Network, ids: Sequence[int]) -> dict[str, str]:
    """Returns the user's code in the model with the values that it reads, since no fixed text shows all it does.

    A value that differs after two passes is a record that the code keeps, such as a list of outputs, and is left out.
    """
    _behaviour(network, ids[:-1])
    first = snapshot_own_code(network.model)
    _behaviour(network, ids[1:-1])
    second = snapshot_own_code(network.model)
    return {path: value for path, value in first.items() if second.get(path) == value}


def _weights(model: nn.Module) -> Iterator[tuple[str, Tensor]]:
    """Yields every weight with its name, and fetches those that are offloaded."""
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
    """Returns which adapters are on, how strongly, and their settings. PEFT keeps those outside the weights."""
    layers = [
        [
            name,
            *(
                getattr(module, attribute, None)
                for attribute in ("active_adapters", "disable_adapters", "merged", "scaling")
            ),
        ]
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
    """Yields the modules, settings and buffers that are not what the model's configuration builds."""
    try:
        with init_empty_weights(), torch.random.fork_rng([]):
            built = type(model)(copy.deepcopy(model.config))
    except TypeError:
        yield type(model).__name__  # the user's own class, which takes more than a configuration
        return
    quantised = hasattr(model.config, "quantization_config")
    modules = dict(model.named_modules())
    stored = model.state_dict()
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
            if is_setting and (actual := getattr(module, key, value)) != value:
                yield f"{name}.{key}: {actual}"
        for key, buffer in fresh.named_buffers(recurse=False):
            if f"{name}.{key}" not in stored and not _is_rounded(getattr(module, key, buffer), buffer):
                yield f"{name}.{key}"


def _is_rounded(buffer: Tensor, exact: Tensor) -> bool:
    """Tells whether a buffer differs from the `exact` one by no more than rounding."""
    return buffer.shape == exact.shape and torch.allclose(buffer.cpu().double(), exact.cpu().double(), 0.01, 1e-7)


def _behaviour(network: Network, ids: Sequence[int]) -> list[float]:
    """Returns a few numbers that follow every logit on the text `ids`."""
    with network.running():
        tokens = torch.tensor([ids], device=network.device)
        logits = network.model(input_ids=tokens, use_cache=False).logits[0].float().cpu().nan_to_num(0, 1e4, -1e4)
    direction = torch.randn(logits.shape[1], generator=torch.Generator().manual_seed(0)).double()
    along = logits.double() @ (direction / direction.norm())  # [tokens]
    return [round(float(part.mean()), _DECIMALS) + 0.0 for part in (*along[:-1].chunk(_PARTS), along[-1:])]


def _plain(settings: Any) -> Any:
    """Returns settings as JSON values. They may hold such things as a dtype."""
    return json.loads(json.dumps(settings, default=str))
