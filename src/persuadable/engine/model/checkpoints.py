"""Loading a model and its tokenizer: from the hub, a folder, an adapter's folder or a GGUF file."""

import copy
import gc
import json
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

import torch
from accelerate import init_empty_weights
from huggingface_hub import logging as hub_logging
from safetensors import safe_open
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
)
from transformers.utils import (
    SAFE_WEIGHTS_INDEX_NAME,
    SAFE_WEIGHTS_NAME,
    cached_file,
    find_adapter_config_file,
    logging,
)

from persuadable.engine.compiled import integers
from persuadable.engine.compiled import library as compiled
from persuadable.engine.model import narrow
from persuadable.engine.model.kernels import has_fast_bfloat16
from persuadable.engine.model.memory import require_room
from persuadable.engine.model.profile import refuse_unsupported
from persuadable.support.errors import GpuFull, Refusal
from persuadable.support.user_functions import describe

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
DTYPES |= dict.fromkeys(narrow.COARSE, torch.float32)
NARROW_FROM = 2 * 10**9  # parameters

_NARROW = {torch.bfloat16: "BF16", torch.float16: "F16"}
_NOT_ENOUGH_MEMORY = "there is not enough memory. Try --dtype bfloat16, --device auto, or a server with --endpoint"


@contextmanager
def refusing_full_gpu(name: str) -> Iterator[None]:
    """Turns a GPU's lack of memory into a refusal. One that is too full even to start on raises another error."""
    try:
        yield
    except (torch.OutOfMemoryError, torch.AcceleratorError) as error:
        if isinstance(error, torch.AcceleratorError) and "out of memory" not in str(error):
            raise
        raise GpuFull(f"Cannot load the model {name!r}: {_NOT_ENOUGH_MEMORY}.") from error


def release_gpu() -> None:
    """Gives back the memory that a failed load has left in torch's cache, since another program may need it."""
    gc.collect()
    torch.cuda.empty_cache()


@contextmanager
def _silenced() -> Iterator[None]:
    """Keeps the libraries' warnings back meanwhile, and their progress bars too unless a terminal shows them."""
    verbosities = {library: library.get_verbosity() for library in (logging, hub_logging)}
    bars = logging.is_progress_bar_enabled()
    for library in verbosities:
        library.set_verbosity_error()
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    try:
        yield
    finally:
        for library, verbosity in verbosities.items():
            library.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Silences the libraries meanwhile, and turns any error into a refusal, since a damaged file can raise any type."""
    try:
        with _silenced(), refusing_full_gpu(name):
            yield
    except (Refusal, torch.AcceleratorError):
        raise
    except Exception as error:
        raise Refusal(f"Cannot load the model {name!r}: {_cause_and_remedy(error)}.") from error


def _cause_and_remedy(error: Exception) -> str:
    """Returns one line that says why a model did not load, and what to do."""
    cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
    if "trust_remote_code" in str(error):
        return "it comes with code of its own. If you trust that code, pass --trust-remote-code"
    if isinstance(error, MemoryError):
        return _NOT_ENOUGH_MEMORY
    if isinstance(error, ImportError):
        return f"{cause}. Install what it needs"
    if isinstance(error, OSError | ValueError):
        return f"{cause}. Check the name or folder, your network and your access to the model"
    return f"loading raised {describe(error).rstrip('.')}. Its files may be damaged, or too new for this transformers"


def load_tokenizer(name: str, trust_remote_code: bool = False, revision: str | None = None) -> Any:
    """Loads a model's tokenizer, or its base model's if it is an adapter that has none."""
    with loading(name):
        place, settings = _locate(name, trust_remote_code, revision)
        adapter = _adapter_settings(place, settings)
        described = "gguf_file" in settings or cached_file(
            place, "tokenizer_config.json", revision=revision, _raise_exceptions_for_missing_entries=False
        )
        if adapter and not described:
            return load_tokenizer(adapter["base_model_name_or_path"], trust_remote_code, adapter.get("revision"))
        # Where a Mistral model has both kinds of tokenizer, results must not depend on whether mistral-common is there.
        plain = {"mistral_format": False} if described else {}
        tokenizer = AutoTokenizer.from_pretrained(place, **plain, **settings)
        if _has_faulty_mistral_pattern(tokenizer):
            tokenizer = AutoTokenizer.from_pretrained(place, fix_mistral_regex=True, **plain, **settings)
        return as_plain_tokenizer(tokenizer)


def _has_faulty_mistral_pattern(tokenizer: Any) -> bool:
    """Tells whether transformers suspects a tokenizer's pattern, and there is a pattern for it to mend."""
    backend: Any = getattr(tokenizer, "backend_tokenizer", None)
    return getattr(backend, "fix_mistral_regex", None) is False and "Split(" in repr(backend.pre_tokenizer)


def as_plain_tokenizer(tokenizer: Any) -> Any:
    """Converts mistral-common's tokenizer, which cannot read a chat back from text, to transformers' own kind."""
    if type(tokenizer).__name__ != "MistralCommonBackend":
        return tokenizer
    file = Path(tokenizer._tokenizer_path)
    if file.suffix != ".json":
        return AutoTokenizer.from_pretrained(file.parent, mistral_format=False)
    from transformers.integrations.mistral import convert_tekken_tokenizer

    converted = convert_tekken_tokenizer(str(file))
    converted.add_bos_token = True
    return converted


def load_weights(
    name: str, device: Any, dtype: Any, trust_remote_code: bool, revision: str | None = None, layers: int | None = None
) -> Any:
    """Loads a model or an adapter. On the CPU its weights stay in 16 bits where that is faster or loses nothing.

    With `layers`, only that many of a model's first layers are loaded.
    """
    device = choose_device(device)
    computing_dtype = _choose_dtype(dtype, device)
    coarse = narrow.COARSE.get(dtype)
    with loading(name):
        place, settings = _locate(name, trust_remote_code, revision)
        if adapter := _adapter_settings(place, settings):
            return _load_adapted(name, adapter, device, dtype, trust_remote_code, revision)
        config = AutoConfig.from_pretrained(place, **settings)
        refuse_unsupported(config)
        if layers is not None:
            config.num_hidden_layers = layers
            config.layer_types = config.layer_types[:layers]
            settings = {**settings, "config": config}
        auto_class = auto_class_for(config)

        def build_skeleton() -> Any:
            return auto_class.from_config(
                copy.deepcopy(config), dtype=computing_dtype, trust_remote_code=trust_remote_code
            )

        held_dtype = computing_dtype
        if device == "cpu" and not getattr(config, "quantization_config", None):
            # Weights of another dtype would have to be rounded, and some models do not bear that.
            if dtype is None and config.dtype == torch.bfloat16:
                coarse = _fastest_coarse()
            with torch.device("meta"):
                in_files = partial(_dtypes_in_files, place, settings)
                held_dtype = _dtype_to_hold(name, build_skeleton(), config.dtype, in_files, coarse is not None)
        elif coarse:
            raise Refusal(f"--dtype {dtype} is for a model that is not quantised, on the CPU; leave it out.")
        elif device == "cpu":
            # A quantised model may be unpacked to more, but never takes less than its files.
            require_room(name, sum(Path(file).stat().st_size for file in _weight_files(place, settings)))
        device_map = None if device == "cpu" else device
        model, loading_info = auto_class.from_pretrained(
            place, dtype=held_dtype, device_map=device_map, output_loading_info=True, **settings
        )
        if missing := sorted(loading_info["missing_keys"]):
            raise Refusal(f"{name!r} lacks weights such as {missing[0]}; give a complete causal language model.")
        if held_dtype == computing_dtype:
            return model
        with init_empty_weights():
            skeleton = build_skeleton()
        return narrow.fill(skeleton, model, coarse)


def load_weights_and_tokenizer(
    name: str, device: Any, dtype: Any, trust_remote_code: bool, revision: str | None, layers: int | None
) -> tuple[Any, Any]:
    """Returns a model and its tokenizer. The tokenizer mostly waits for the hub, so it loads meanwhile."""
    load_model = partial(load_weights, name, device, dtype, trust_remote_code, revision, layers)
    if trust_remote_code:
        # Both would write the model's own code into one folder, and import it from there.
        return load_model(), load_tokenizer(name, trust_remote_code, revision)
    # Without this, whichever ended last would restore the other's silence.
    with _silenced(), ThreadPool(1) as pool:
        tokenizer = pool.apply_async(load_tokenizer, (name, trust_remote_code, revision))
        try:
            model = load_model()
        except Refusal:
            tokenizer.wait()
            raise
        return model, tokenizer.get()


def auto_class_for(config: Any) -> Any:
    """Returns the class that loads the model. Some families, such as Mistral 3, come only with a vision tower."""
    if type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING and type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return AutoModelForImageTextToText
    return AutoModelForCausalLM


def fastest_dtype_for_choices(device: Any) -> str | None:
    """Returns the dtype for a model that has only to choose among labels, or None if the default is the fastest."""
    if choose_device(device) == "cpu" and integers.is_fastest(narrow.Int8Weight.bits):
        return narrow.Int8Weight.dtype_name
    return None


def _fastest_coarse() -> type[narrow.CoarseWeight] | None:
    """Returns the kind of 16-bit weight that is fastest on this processor, or None if float32 is as fast."""
    if integers.is_fastest(narrow.Int16Weight.bits):
        return narrow.Int16Weight
    if has_fast_bfloat16():
        return narrow.MixedWeight
    return None


def _dtype_to_hold(
    name: str, skeleton: Any, declared: Any, in_files: Callable[[], set[str]], coarse: bool
) -> torch.dtype:
    """Returns the dtype in which to hold a model's weights, and refuses a model that then does not fit."""
    full_bytes = sum(weight.nbytes for weight in skeleton.parameters())
    if coarse or (skeleton.dtype == torch.float32 and declared in _NARROW and skeleton.num_parameters() >= NARROW_FROM):
        # This comes first, as looking into the files downloads them.
        require_room(name, full_bytes - sum(weight.nbytes // 2 for weight in set(narrow.narrowable(skeleton).values())))
        if coarse:
            return torch.bfloat16
        if in_files() == {_NARROW[declared]}:
            return declared
    require_room(name, full_bytes)
    return skeleton.dtype


def _weight_files(place: str, settings: dict[str, Any]) -> list[str]:
    """Returns the paths of the model's safetensors files, and downloads them if need be."""
    if "gguf_file" in settings:
        return []
    find = partial(cached_file, place, revision=settings["revision"], _raise_exceptions_for_missing_entries=False)
    index = find(SAFE_WEIGHTS_INDEX_NAME)
    names = set(json.loads(Path(index).read_bytes())["weight_map"].values()) if index else {SAFE_WEIGHTS_NAME}
    return [path for path in map(find, names) if path]


def _dtypes_in_files(place: str, settings: dict[str, Any]) -> set[str]:
    """Returns the dtypes of the floating-point weights in the model's files, as safetensors names them."""
    dtypes: set[str] = set()
    for file in _weight_files(place, settings):
        with safe_open(file, "pt") as tensors:
            dtypes.update(tensors.get_slice(key).get_dtype() for key in list(tensors.keys()))
    return {dtype for dtype in dtypes if "F" in dtype}


def _locate(name: str, trust_remote_code: bool, revision: str | None) -> tuple[str, dict[str, Any]]:
    """Returns the place and the keywords that `from_pretrained` needs for a name, a folder or a GGUF file."""
    path = Path(name)
    settings = {"trust_remote_code": trust_remote_code, "revision": revision}
    if revision is not None and path.exists():
        raise Refusal(f"--revision chooses a version on the hub, and {name} is on this disk; leave it out.")
    if path.suffix.lower() != ".gguf" or path.is_dir():
        return name, settings
    _require("gguf", "A GGUF file")
    if path.is_file():
        return str(path.absolute().parent), {**settings, "gguf_file": path.name}
    if path.is_absolute() or len(path.parts) < 3 or path.parent.is_dir():
        raise Refusal(f"There is no file {name}; give its path, or owner/repository/file.gguf on the hub.")
    return "/".join(path.parts[:2]), {**settings, "gguf_file": "/".join(path.parts[2:])}


def _adapter_settings(place: str, settings: dict[str, Any]) -> dict[str, Any] | None:
    """Returns the configuration of the adapter at `place`, or None if what lies there is a whole model."""
    config_file = "gguf_file" not in settings and find_adapter_config_file(place, revision=settings["revision"])
    # A folder that holds the whole model besides its adapter is loaded as transformers loads it.
    if not config_file or Path(place, "config.json").exists():
        return None
    adapter = json.loads(Path(config_file).read_bytes())
    if adapter.get("base_model_name_or_path") in (None, "", place):
        raise Refusal(
            f"The adapter {place} does not name its base model; set base_model_name_or_path in {config_file}."
        )
    return adapter


def _load_adapted(
    name: str, adapter: dict[str, Any], device: str, dtype: Any, trust_remote_code: bool, revision: str | None
) -> Any:
    """Loads an adapter onto its base model. It stays unmerged, since merging in 16 bits would round it away."""
    _require("peft", "An adapter")
    from peft import PeftModel

    base = load_weights(adapter["base_model_name_or_path"], device, dtype, trust_remote_code, adapter.get("revision"))
    # OLoRA subtracts its own weights from the base's, which would otherwise put those into a graph of gradients.
    with warnings.catch_warnings(), torch.no_grad():
        warnings.filterwarnings("error", "Found missing adapter keys")
        try:
            return without_wrapper(PeftModel.from_pretrained(base, name, revision=revision))
        except UserWarning:
            raise Refusal(f"The adapter {name} lacks weights for some of its layers; check its base model.") from None


def without_wrapper(model: Any) -> Any:
    """Returns the model inside PEFT's wrapper, which holds the adapters' layers and follows any switch of them."""
    if not hasattr(type(model), "get_base_model"):
        return model
    configs = model.peft_config.values()
    if any(config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None) for config in configs):
        raise Refusal("This adapter adds or watches for tokens, which is not supported; serve it, and use --endpoint.")
    return model.get_base_model()


def _require(package: str, what: str) -> None:
    if not find_spec(package):
        raise Refusal(f"{what} needs the {package} package; run: pip install 'persuadable[{package}]'.")


def choose_device(device: Any) -> str:
    """Returns the device to load onto: the one asked for, or by default any GPUs and otherwise the CPU."""
    if device in (None, "auto") and not torch.cuda.is_available():
        return "cpu"  # transformers would choose Apple's MPS, which has no float64
    if device in (None, "auto"):
        return "auto" if device or torch.cuda.device_count() > 1 else "cuda"
    try:
        chosen = torch.device(device)
    except (RuntimeError, TypeError):
        raise Refusal(f"There is no device {device!r}; use cpu, cuda, cuda:1 or auto.") from None
    if chosen.type != "cpu" and (chosen.type != "cuda" or (chosen.index or 0) >= torch.cuda.device_count()):
        raise Refusal(f"The device {device!r} is not available or not supported; use cpu, or a CUDA device you have.")
    return str(chosen)


def _choose_dtype(dtype: Any, device: str) -> torch.dtype:
    """Returns the dtype to compute in: the one asked for, or by default bfloat16 on a GPU that has it."""
    if dtype is None:
        on_gpu = device != "cpu" and torch.cuda.is_available()
        return torch.bfloat16 if on_gpu and torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    in_integers = dtype in (narrow.Int16Weight.dtype_name, narrow.Int8Weight.dtype_name)
    if in_integers and not compiled.is_available():
        raise Refusal(
            f"The dtype {dtype} needs a processor with AVX2, and gcc at the time of the install; leave it out."
        )
    chosen = None if dtype in (torch.int16, torch.int8) else DTYPES.get(str(dtype).removeprefix("torch."))
    if chosen is None:
        raise Refusal(f"There is no dtype {dtype!r}; use one of {', '.join(DTYPES)}.")
    return chosen


def require_as_loaded(model: Any, device: Any, dtype: Any) -> None:
    """Refuses a device or a dtype that a loaded model does not have, since such a model is left as it was."""
    wrong_device = device not in (None, "auto") and not str(model.device).startswith(choose_device(device))
    if wrong_device or dtype in narrow.COARSE or (dtype is not None and _choose_dtype(dtype, "cpu") != model.dtype):
        raise Refusal(f"This model is loaded on {model.device} in {model.dtype}; move it yourself, or load it by name.")
