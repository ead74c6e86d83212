"""Loading a model and its tokenizer, and telling one model from another."""

import hashlib
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from huggingface_hub import logging as hub_logging
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from persuadable.engine.probe import refuse_unsupported
from persuadable.errors import Refusal

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}

_INCIDENTAL_SETTINGS = ("_name_or_path", "transformers_version", "architectures", "dtype", "use_cache")


@contextmanager
def _loading(name: str) -> Iterator[None]:
    """Whatever goes wrong in loading, from no network to a damaged file, is the input's fault and gets one line."""
    verbosities = {each: each.get_verbosity() for each in (logging, hub_logging)}
    bars = logging.is_progress_bar_enabled()
    for each in verbosities:
        each.set_verbosity_error()
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    try:
        yield
    except Refusal:
        raise
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        remedy = "Check the name or folder, your network and your access to the model"
        if "trust_remote_code" in str(error):
            cause, remedy = "it comes with code of its own", "If you trust that code, pass --trust-remote-code"
        raise Refusal(f"Cannot load the model {name!r}: {cause}. {remedy}.") from error
    finally:
        for each, verbosity in verbosities.items():
            each.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def load_tokenizer(name: str, trust_remote_code: bool = False) -> Any:
    with _loading(name):
        return AutoTokenizer.from_pretrained(name, trust_remote_code=trust_remote_code)


def load_weights(name: str, device: Any, dtype: Any, trust_remote_code: bool) -> Any:
    device = _choose_device(device)
    dtype = _choose_dtype(dtype, device)
    with _loading(name):
        refuse_unsupported(AutoConfig.from_pretrained(name, trust_remote_code=trust_remote_code))
        model, found = AutoModelForCausalLM.from_pretrained(
            name,
            dtype=dtype,
            device_map=None if device == "cpu" else device,
            trust_remote_code=trust_remote_code,
            output_loading_info=True,
        )
    if missing := sorted(found["missing_keys"]):
        raise Refusal(f"{name!r} lacks weights such as {missing[0]}; give a complete causal language model.")
    return model


def _choose_device(device: Any) -> str:
    if device is None:
        return "auto" if torch.cuda.device_count() > 1 else "cuda" if torch.cuda.is_available() else "cpu"
    if device == "auto":
        return "auto"
    try:
        chosen = torch.device(device)
    except (RuntimeError, TypeError):
        raise Refusal(f"There is no device {device!r}; use cpu, cuda, cuda:1 or auto.") from None
    if chosen.type != "cpu" and (chosen.type != "cuda" or (chosen.index or 0) >= torch.cuda.device_count()):
        raise Refusal(f"The device {device!r} is not available or not supported; use cpu, or a CUDA device you have.")
    return str(chosen)


def _choose_dtype(dtype: Any, device: str) -> torch.dtype:
    if dtype is None:
        on_gpu = device != "cpu" and torch.cuda.is_available()
        return torch.bfloat16 if on_gpu and torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    chosen = DTYPES.get(str(dtype).removeprefix("torch."))
    if chosen is None:
        raise Refusal(f"There is no dtype {dtype!r}; use one of {', '.join(DTYPES)}.")
    return chosen


def require_as_loaded(model: Any, device: Any, dtype: Any) -> None:
    """A loaded model is left as it was found, so a device or dtype can only be confirmed."""
    wrong_device = device not in (None, "auto") and not str(model.device).startswith(_choose_device(device))
    if wrong_device or (dtype is not None and _choose_dtype(dtype, "cpu") != model.dtype):
        raise Refusal(f"This model is loaded on {model.device} in {model.dtype}; move it yourself, or load it by name.")


def fingerprint(model: Any, tokenizer: Any) -> dict[str, str]:
    """Hashes of everything in a model that decides its results. Every weight is read, so a fine-tune shows."""
    weights = hashlib.sha256()
    for name, tensor in model.state_dict().items():
        weights.update(f"{name}{tuple(tensor.shape)}".encode())
        if tensor.device.type != "meta":
            weights.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy())
    config = {key: value for key, value in model.config.to_dict().items() if key not in _INCIDENTAL_SETTINGS}
    backend = getattr(tokenizer, "backend_tokenizer", None)
    rules = json.loads(backend.to_str()) if backend else {"vocabulary": tokenizer.get_vocab()}
    rules.update(truncation=None, padding=None, chat_template=getattr(tokenizer, "chat_template", None))
    return {"weights": weights.hexdigest()[:32], "config": _digest(config), "tokenizer": _digest(rules)}


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]
