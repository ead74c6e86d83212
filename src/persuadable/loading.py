"""From what the user names to a `Model`."""

import os
from typing import Any

from persuadable.errors import Refusal
from persuadable.model import Model

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


def load(
    model: Any = DEFAULT_MODEL,
    tokenizer: Any = None,
    *,
    device: Any = None,
    dtype: Any = None,
    trust_remote_code: bool = False,
) -> Model:
    """Load a hub name or a local folder, or wrap a transformers model that is already loaded.

    By default a GPU is used in bfloat16 where there is one, and otherwise the CPU in float32.
    """
    from persuadable.backends.packed import PackedBackend
    from persuadable.engine import loading
    from persuadable.engine.codec import Codec
    from persuadable.engine.engine import Engine

    model = DEFAULT_MODEL if model is None else model
    if isinstance(model, str | os.PathLike):
        name = os.fspath(model)
        model = loading.load_weights(name, device, dtype, trust_remote_code)
    elif hasattr(model, "config") and hasattr(model, "get_output_embeddings"):
        name = model.config.name_or_path
        loading.require_as_loaded(model, device, dtype)
    else:
        raise Refusal(f"Give a model's name, its folder or a transformers model, not {type(model).__name__}.")
    if tokenizer is None and not name:
        raise Refusal("This model has no name to find its tokenizer by; pass tokenizer= as well.")
    if tokenizer is None or isinstance(tokenizer, str | os.PathLike):
        tokenizer = loading.load_tokenizer(os.fspath(tokenizer or name), trust_remote_code)
    return Model(PackedBackend(name or type(model).__name__, Engine(model, Codec(tokenizer))))
