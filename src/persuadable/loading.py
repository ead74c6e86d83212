"""`load`: from whatever the user has to a `Model` with the right back end."""

import gc
import inspect
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import Any

from persuadable.backends.app import AppBackend
from persuadable.backends.interface import Backend
from persuadable.model import Model
from persuadable.prompt.question import require_text
from persuadable.support.errors import Refusal
from persuadable.support.fingerprint import fingerprint
from persuadable.support.user_functions import import_function, module_of

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
SERVER_CONCURRENCY = 4
TIMEOUT = 300.0  # seconds
_LONGEST_TIMEOUT = 1e6  # what every system's timers can hold


def load(
    model: Any = None,
    tokenizer: Any = None,
    *,
    endpoint: str | None = None,
    api_key_env: str | None = None,
    allow_http: bool = False,
    app: str | Callable[..., Any] | None = None,
    name: str | None = None,
    revision: str | None = None,
    device: Any = None,
    dtype: Any = None,
    trust_remote_code: bool = False,
    concurrency: int | None = None,
    timeout: float | None = None,
) -> Model:
    """Make a model ready to be asked.

    Args:
        model: a hub name, a folder, an adapter's folder, a .gguf file, a loaded transformers model, a name at
            `endpoint`, or a function as for `app`. By default it is `DEFAULT_MODEL`, or the endpoint's only model.
        endpoint: the address of a server that speaks OpenAI's API.
        api_key_env: the variable that holds its key. OpenAI, and the host in `OPENAI_BASE_URL`, get `OPENAI_API_KEY`.
        allow_http: let a key or a password go to another machine unencrypted.
        app: your own `answer(question, passages) -> str`, or its address as `module:function`.
        name: what results call the model.
        revision: a hub model's branch, tag or commit, or your own label for the version of a server's model or an app.
        device, dtype: by default a GPU in bfloat16 where there is one, and otherwise the CPU as docs/models.md says.
            On the CPU, "mixed" multiplies in bfloat16 and "int16" in integers. Both do all else in float32.
        concurrency: how many questions a server or an app gets at once.
        timeout: how many seconds to wait for the reply of a server or an app.
    """
    for what, label in (("name", name), ("revision", revision)):
        if label is not None:
            require_text(what, label)
    local = {"tokenizer": tokenizer, "device": device, "dtype": dtype, "trust_remote_code": trust_remote_code or None}
    is_network = hasattr(model, "config") and hasattr(model, "get_output_embeddings")
    if isinstance(model, Model):
        remote = {"endpoint": endpoint, "app": app, "concurrency": concurrency, "timeout": timeout}
        _refuse_given("a model that is already loaded", **local, **remote, revision=revision)
        _refuse_given("a model that is already loaded", api_key_env=api_key_env, allow_http=allow_http or None)
        return model if name is None else _renamed(model, name)
    if endpoint is None and api_key_env is not None:
        raise Refusal("--api-key-env names the key of --endpoint; give that too. A judge has --judge-api-key-env.")
    at_once = concurrency if isinstance(concurrency, int) else 0
    helper = partial(
        _load_helper,
        {"device": device, "dtype": dtype, "trust_remote_code": trust_remote_code},
        {"allow_http": allow_http, "timeout": timeout, "concurrency": max(at_once, SERVER_CONCURRENCY)},
        (endpoint, api_key_env),
    )
    if app is None and callable(model) and not is_network and not hasattr(model, "state_dict"):
        app, model = model, None
    if app is not None:
        _refuse_given("an app", **local, model=model, endpoint=endpoint)
        function = import_function(app, "--app") if isinstance(app, str) else app
        name = name or (app if isinstance(app, str) else getattr(app, "__name__", type(app).__name__))
        code = fingerprint(function, module_of(app) if isinstance(app, str) else None)
        at_once = 1 if concurrency is None else concurrency
        return Model(AppBackend(function, name, revision, at_once, _seconds(timeout), code), helper)
    if endpoint is not None:
        _refuse_given("a served model", **local)
        if model is not None:
            require_text("model's name at the endpoint", model)
        # These import a web client, which a local model and an app do without.
        from persuadable.backends.http.address import Address
        from persuadable.backends.http.transport import Transport
        from persuadable.backends.openai.backend import ServedBackend

        transport = Transport(Address.parse(endpoint), api_key_env, allow_http, _seconds(timeout))
        at_once = SERVER_CONCURRENCY if concurrency is None else concurrency
        return Model(ServedBackend(transport, model, name, revision, at_once), helper)
    _refuse_given("a local model", concurrency=concurrency, timeout=timeout)
    if is_network:
        _refuse_given("a model that is already loaded", revision=revision)
    elif model is not None and not isinstance(model, str | os.PathLike):
        kinds = "a model's name, its folder, a transformers model or a function"
        raise Refusal(f"Give {kinds}, not {type(model).__name__}.")
    source = DEFAULT_MODEL if model is None else model
    return Model(_local(source, tokenizer, name, revision, device, dtype, trust_remote_code), helper)


KEYWORDS = tuple(name for name, each in inspect.signature(load).parameters.items() if each.kind is each.KEYWORD_ONLY)


def _seconds(timeout: float | None) -> float:
    if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
        raise Refusal(f"--timeout is a number of seconds above 0, not {timeout!r}.")
    return min(timeout or TIMEOUT, _LONGEST_TIMEOUT)


def _renamed(model: Model, name: str) -> Model:
    backend = copy(model.backend)
    backend.name = name
    return Model(backend, model.load_helper)


def _load_helper(
    local: dict[str, Any],
    served: dict[str, Any],
    tested: tuple[str | None, str | None],
    model: Any,
    endpoint: str | None = None,
    api_key_env: str | None = None,
) -> Model:
    """A judge or a reader shares the `local` or the `served` keywords with the model under test.

    `tested` has that model's endpoint and key variable. The key is shared only at the same server.
    """
    if endpoint is None:
        return load(model, **(local if isinstance(model, str | os.PathLike) else {}))
    from persuadable.backends.http.address import Address

    address = Address.parse(endpoint)
    if api_key_env is None and not address.login and tested[0] and Address.parse(tested[0]).origin == address.origin:
        api_key_env = tested[1]
    return load(model, endpoint=endpoint, api_key_env=api_key_env, **served)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """torch and transformers make a million lasting objects. Scanning them again and again is a third of the import."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def _local(
    model: Any, tokenizer: Any, name: str | None, revision: str | None, device: Any, dtype: Any, trust_remote_code: bool
) -> Backend:
    # These import torch, which a server and an app do without.
    from persuadable.backends.local.cached import CachedBackend
    from persuadable.backends.local.packed import PackedBackend
    from persuadable.engine.model import checkpoints
    from persuadable.engine.model.profile import Unpackable
    from persuadable.engine.packed.engine import Engine
    from persuadable.engine.text.codec import Codec

    if isinstance(model, str | os.PathLike):
        source = os.fspath(model)
        model = checkpoints.load_weights(source, device, dtype, trust_remote_code, revision)
    else:
        model = checkpoints.without_wrapper(model)
        source = model.config.name_or_path
        checkpoints.require_as_loaded(model, device, dtype)
    if tokenizer is None and not source:
        raise Refusal("This model has no name to find its tokenizer by; pass tokenizer= as well.")
    if tokenizer is None:
        tokenizer = checkpoints.load_tokenizer(source, trust_remote_code, revision)
    elif isinstance(tokenizer, str | os.PathLike):
        tokenizer = checkpoints.load_tokenizer(os.fspath(tokenizer), trust_remote_code)
    codec = Codec(checkpoints.as_plain_tokenizer(tokenizer))
    name = name or source or type(model).__name__
    try:
        return PackedBackend(name, Engine(model, codec))
    except Unpackable as error:
        cause = str(error)
    return CachedBackend(name, model, codec, cause)


def _refuse_given(kind: str, **keywords: Any) -> None:
    for keyword, value in keywords.items():
        if value is not None:
            flag = "A tokenizer" if keyword == "tokenizer" else f"--{keyword.replace('_', '-')}"
            raise Refusal(f"{flag} does not apply to {kind}; leave it out.")
