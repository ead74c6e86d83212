"""`load`: from whatever the user has to a `Model` with the right back end."""

import gc
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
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
    url: str | None = None,
    body: str | Mapping[str, Any] | None = None,
    reply_path: str | None = None,
    tools_path: str | None = None,
    session_path: str | None = None,
    header: Sequence[str] | Mapping[str, str] | None = None,
    name: str | None = None,
    revision: str | None = None,
    device: Any = None,
    dtype: Any = None,
    trust_remote_code: bool = False,
    concurrency: int | None = None,
    timeout: float | None = None,
) -> Model:
    """Makes a model ready to be asked.

    Args:
        model: a hub name, a folder, an adapter's folder, a .gguf file, a loaded transformers model, a name at
            `endpoint`, or a function as for `app`. By default it is `DEFAULT_MODEL`, or the endpoint's only model.
        endpoint: the address of a server that speaks OpenAI's API.
        api_key_env: the variable that holds its key. OpenAI, and the host in `OPENAI_BASE_URL`, get `OPENAI_API_KEY`.
        allow_http: let a key or a password go to another machine unencrypted.
        app: your own `answer(question, passages)` or `answer(question, session)`, or its address as `module:function`.
        url: the address of any other bot over HTTP.
        body: the JSON to post there, with `{message}` or `{messages}`, and `{session}` if the bot keeps sessions.
        reply_path, tools_path: where its response has the reply and the tool calls, in JMESPath.
        session_path: where it gives its own id of a session. By default we make the id.
        header: headers to send, each as `Name: value`. In a value, `${NAME}` is an environment variable.
        name: what results call the model.
        revision: a hub model's branch, tag or commit, or your own label for the version of a server's model or an app.
        device, dtype: by default a GPU in bfloat16 where there is one, and otherwise the CPU as docs/models.md says.
            On the CPU, "mixed" multiplies in bfloat16 and "int16" in integers. Both do all else in float32.
        concurrency: how many questions a server or an app gets at once.
        timeout: how many seconds to wait for the reply of a server or an app.
    """
    if name is not None:
        require_text("name", name)
    if revision is not None:
        require_text("revision", revision)
    local_only = {"tokenizer": tokenizer, "device": device, "dtype": dtype, "trust_remote_code": trust_remote_code}
    http_only: dict[str, Any] = {
        "body": body,
        "reply_path": reply_path,
        "tools_path": tools_path,
        "session_path": session_path,
        "header": header,
    }
    if url is None:
        _refuse_given("anything but the bot at --url", **http_only)
    if isinstance(model, Model):
        _refuse_given(
            "a model that is already loaded",
            **local_only,
            endpoint=endpoint,
            app=app,
            url=url,
            concurrency=concurrency,
            timeout=timeout,
            revision=revision,
            api_key_env=api_key_env,
            allow_http=allow_http,
        )
        return model if name is None else _renamed(model, name)
    if endpoint is None and url is None and api_key_env is not None:
        raise Refusal("--api-key-env names the key of --endpoint; give that too. A judge has --judge-api-key-env.")
    if app is None and is_function(model):
        app = model
        model = None

    if url is not None:
        _refuse_given("the bot at --url", **local_only, model=model, endpoint=endpoint, app=app)
        backend = _http_bot_backend(url, api_key_env, allow_http, name, revision, concurrency, timeout, **http_only)
    elif app is not None:
        _refuse_given("an app", **local_only, model=model, endpoint=endpoint)
        backend = _app_backend(app, name, revision, concurrency, timeout)
    elif endpoint is not None:
        _refuse_given("a served model", **local_only)
        backend = _served_backend(model, endpoint, api_key_env, allow_http, name, revision, concurrency, timeout)
    else:
        _refuse_given("a local model", concurrency=concurrency, timeout=timeout)
        _check_local_model(model, revision)
        source = DEFAULT_MODEL if model is None else model
        backend = _local_backend(source, tokenizer, name, revision, device, dtype, trust_remote_code)
    load_helper = _HelperLoader(
        local_keywords={"device": device, "dtype": dtype, "trust_remote_code": trust_remote_code},
        served_keywords={
            "allow_http": allow_http,
            "timeout": timeout,
            "concurrency": max(concurrency or 0, SERVER_CONCURRENCY),
        },
        tested_endpoint=endpoint,
        tested_key_variable=api_key_env,
    )
    return Model(backend, load_helper)


@dataclass(frozen=True)
class _HelperLoader:
    """Loads a judge or a reader with the keywords of the model under test, and with its key if at the same server.

    A judge has a device and a dtype of its own, and the embedded one has only the first `layers` of its model.
    """

    local_keywords: dict[str, Any]
    served_keywords: dict[str, Any]
    tested_endpoint: str | None
    tested_key_variable: str | None

    def __call__(
        self, model: Any, endpoint: str | None = None, api_key_env: str | None = None, **own_keywords: Any
    ) -> Model:
        if endpoint is not None:
            if api_key_env is None and self._gets_tested_key(endpoint):
                api_key_env = self.tested_key_variable
            return load(model, endpoint=endpoint, api_key_env=api_key_env, **self.served_keywords)
        if isinstance(model, str | os.PathLike):
            return load_local_helper(model, **self.local_keywords | own_keywords)
        return load(model)

    def _gets_tested_key(self, endpoint: str) -> bool:
        """Tells whether `endpoint` is at the server of the model under test, and has no login of its own."""
        from persuadable.backends.http.address import Address

        if self.tested_endpoint is None:
            return False
        address = Address.parse(endpoint)
        return not address.login and address.origin == Address.parse(self.tested_endpoint).origin


def load_local_helper(
    model: str | os.PathLike, *, device: Any, dtype: Any, trust_remote_code: bool = False, layers: int | None = None
) -> Model:
    """Loads a judge or a reader on this machine.

    With `layers` it has only that many of its first layers. A classifier reads their states, which may be rough.
    """
    if layers is None:
        return load(model, device=device, dtype=dtype, trust_remote_code=trust_remote_code)
    if dtype is None:
        from persuadable.engine.model.checkpoints import fastest_dtype_for_choices

        dtype = fastest_dtype_for_choices(device)
    return Model(_local_backend(model, None, None, None, device, dtype, trust_remote_code, layers), load)


def _is_transformers_model(model: Any) -> bool:
    return hasattr(model, "config") and hasattr(model, "get_output_embeddings")


def is_function(model: Any) -> bool:
    """Tells the user's own function from a torch module, which can be called too."""
    return callable(model) and not _is_transformers_model(model) and not hasattr(model, "state_dict")


def _renamed(model: Model, name: str) -> Model:
    """Returns the same model under another name, and leaves the one that was given as it is."""
    backend = copy(model.backend)
    backend.name = name
    return Model(backend, model.load_helper)


def _app_backend(
    app: str | Callable[..., Any],
    name: str | None,
    revision: str | None,
    concurrency: int | None,
    timeout: float | None,
) -> Backend:
    """Makes the back end for the user's function, which is given itself or as `module:function`."""
    if isinstance(app, str):
        function = import_function(app, "--app")
        default_name = app
        code = fingerprint(function, module_of(app))
    else:
        function = app
        default_name = getattr(app, "__name__", type(app).__name__)
        code = fingerprint(function)
    if concurrency is None:
        concurrency = 1
    return AppBackend(function, name or default_name, revision, concurrency, _checked_timeout(timeout), code)


def _served_backend(
    model: Any,
    endpoint: str,
    api_key_env: str | None,
    allow_http: bool,
    name: str | None,
    revision: str | None,
    concurrency: int | None,
    timeout: float | None,
) -> Backend:
    """Makes the back end for a model at a server that speaks OpenAI's API."""
    # These import a web client, which a local model and an app do without.
    from persuadable.backends.openai.backend import ServedBackend
    from persuadable.backends.openai.endpoint import connect

    if model is not None:
        require_text("model's name at the endpoint", model)
    if concurrency is None:
        concurrency = SERVER_CONCURRENCY
    transport = connect(endpoint, api_key_env, allow_http, _checked_timeout(timeout))
    return ServedBackend(transport, model, name, revision, concurrency)


def _http_bot_backend(
    url: str,
    api_key_env: str | None,
    allow_http: bool,
    name: str | None,
    revision: str | None,
    concurrency: int | None,
    timeout: float | None,
    *,
    body: Any,
    header: Any,
    reply_path: str | None,
    tools_path: str | None,
    session_path: str | None,
) -> Backend:
    """Makes the back end for a bot whose request and response the user describes."""
    # These import a web client, which a local model and an app do without.
    from persuadable.backends.http_bot.backend import HttpBotBackend
    from persuadable.backends.http_bot.paths import Paths
    from persuadable.backends.http_bot.request_form import RequestForm

    if concurrency is None:
        concurrency = SERVER_CONCURRENCY
    form = RequestForm.parse(url, body, header, api_key_env, allow_http)
    paths = Paths(reply_path, tools_path, session_path)
    return HttpBotBackend(form, paths, name, revision, concurrency, _checked_timeout(timeout))


def _checked_timeout(timeout: float | None) -> float:
    """Returns the seconds to wait for a reply, and refuses a timeout that is no positive number."""
    if timeout is None:
        return TIMEOUT
    if not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
        raise Refusal(f"--timeout is a number of seconds above 0, not {timeout!r}.")
    return min(timeout, _LONGEST_TIMEOUT)


def _check_local_model(model: Any, revision: str | None) -> None:
    """Refuses what is neither a model nor its name, and a revision for a model that is already in memory."""
    if _is_transformers_model(model):
        _refuse_given("a model that is already loaded", revision=revision)
    elif model is not None and not isinstance(model, str | os.PathLike):
        kinds = "a model's name, its folder, a transformers model or a function"
        raise Refusal(f"Give {kinds}, not {type(model).__name__}.")


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pauses the garbage collector meanwhile.

    torch and transformers make a million lasting objects. Scanning them again and again is a third of their import.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def _local_backend(
    model: Any,
    tokenizer: Any,
    name: str | None,
    revision: str | None,
    device: Any,
    dtype: Any,
    trust_remote_code: bool,
    layers: int | None = None,
) -> Backend:
    """Makes the back end for a model on this machine: the packed one where that is right, or else the cached one."""
    # These import torch, which a server and an app do without.
    from persuadable.backends.local.cached import CachedBackend
    from persuadable.backends.local.packed import PackedBackend
    from persuadable.engine.model import checkpoints
    from persuadable.engine.model.profile import Unpackable
    from persuadable.engine.packed.engine import Engine
    from persuadable.engine.text.codec import Codec

    if isinstance(model, str | os.PathLike):
        source = os.fspath(model)
        arguments = (source, device, dtype, trust_remote_code, revision, layers)
        if tokenizer is None:
            model, tokenizer = checkpoints.load_weights_and_tokenizer(*arguments)
        else:
            model = checkpoints.load_weights(*arguments)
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
        with checkpoints.refusing_full_gpu(name):
            return PackedBackend(name, Engine(model, codec))
    except Unpackable as error:
        cause = str(error)
    return CachedBackend(name, model, codec, cause)


def _refuse_given(kind: str, **keywords: Any) -> None:
    """Refuses the first of the keywords that the user gave, since none of them applies to this kind of model."""
    for keyword, value in keywords.items():
        if value is not None and value is not False:
            flag = "A tokenizer" if keyword == "tokenizer" else f"--{keyword.replace('_', '-')}"
            raise Refusal(f"{flag} does not apply to {kind}; leave it out.")
