"""The weights that an adapter is trained on: refusing a model that cannot be trained here, and loading one."""

import ctypes
import sys
from dataclasses import dataclass
from typing import Any

import torch
from transformers import AutoConfig
from transformers.utils import find_adapter_config_file

from persuadable.engine.model import checkpoints
from persuadable.engine.model.kernels import has_fast_bfloat16
from persuadable.engine.model.memory import free_bytes
from persuadable.engine.model.profile import window_of
from persuadable.engine.text.codec import Codec
from persuadable.execute.plan import ModelSource
from persuadable.hardening.lessons import Lesson
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn

TOKENS_AT_ONCE = 512
# A pass keeps about so many numbers for each token, layer and unit of width, until its gradients are computed.
_ACTIVATIONS = 50


@dataclass(frozen=True)
class Trainable:
    """A model that can be trained here. Its weights are not loaded yet."""

    name: str
    hub_keywords: dict[str, Any]
    config: Any
    codec: Codec
    device: str
    dtype: torch.dtype

    @classmethod
    def of(cls, base: ModelSource) -> "Trainable":
        """Refuses a model that cannot be trained here. It reads no weights, so that takes only a moment."""
        name = base.model
        hub_keywords = {keyword: base.keywords[keyword] for keyword in ("revision", "trust_remote_code")}
        device = checkpoints.choose_device(base.keywords["device"])
        codec = Codec(checkpoints.load_tokenizer(name, **hub_keywords))
        with checkpoints.loading(name):
            if find_adapter_config_file(name, revision=hub_keywords["revision"]):
                raise Refusal(f"{name} has an adapter already; give its base model, or merge the two and give that.")
            config = AutoConfig.from_pretrained(name, **hub_keywords)
        if getattr(config, "quantization_config", None):
            raise Refusal(f"{name} is quantised, and cannot be trained; give the model that it was made from.")
        if not codec.chat_template:
            raise Refusal(f"{name} has no chat template, and is trained on chats; give an instruction-tuned model.")
        trainable = cls(name, hub_keywords, config, codec, device, _training_dtype(base.keywords["dtype"], device))
        trainable._require_room()
        return trainable

    def load(self, longest: int) -> Any:
        """Returns the plain transformers model. Those of `load` multiply in ways that have no gradient."""
        # On short texts the CPU's fused attention is slow in bfloat16, and plain products train a third faster.
        is_plain_faster = self.device == "cpu" and self.dtype == torch.bfloat16 and longest <= TOKENS_AT_ONCE
        with checkpoints.loading(self.name):
            return checkpoints.auto_class_for(self.config).from_pretrained(
                self.name,
                dtype=self.dtype,
                attn_implementation="eager" if is_plain_faster else None,
                device_map=None if self.device == "cpu" else self.device,
                **self.hub_keywords,
            )

    def that_fit(self, lessons: list[Lesson]) -> list[Lesson]:
        """Leaves out the lessons that do not fit the model's window, since none is ever cut."""
        window = window_of(self.config.get_text_config())
        fitting = [lesson for lesson in lessons if len(lesson.student.ids) <= window]
        if not fitting:
            raise Refusal(f"No example fits the model's window of {window:,} tokens; shorten the prompt.")
        if len(fitting) < len(lessons):
            warn(f"Examples that are left out, since they do not fit the window: {len(lessons) - len(fitting)}.")
        return fitting

    def _require_room(self) -> None:
        with checkpoints.loading(self.name), torch.device("meta"):
            skeleton = checkpoints.auto_class_for(self.config).from_config(
                self.config, trust_remote_code=self.hub_keywords["trust_remote_code"]
            )
        text = self.config.get_text_config()
        activations = _ACTIVATIONS * TOKENS_AT_ONCE * text.num_hidden_layers * text.hidden_size
        needed = (skeleton.num_parameters() + activations) * self.dtype.itemsize
        free = _free_bytes(self.device)
        if needed > free:
            raise Refusal(
                f"Training {self.name} needs about {needed / 1e9:.3g} GB of memory on {self.device}, and "
                f"{free / 1e9:.3g} GB is free; use a smaller model, or a machine with more."
            )


def release_memory() -> None:
    """Gives freed memory back. After tensors of many sizes, glibc would keep gigabytes that it cannot use again."""
    checkpoints.release_gpu()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _training_dtype(dtype: Any, device: str) -> torch.dtype:
    """Returns bfloat16 where the device has instructions for it, unless the user asked for float32."""
    is_fast = has_fast_bfloat16() if device == "cpu" else torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if is_fast and dtype not in ("float32", torch.float32) else torch.float32


def _free_bytes(device: str) -> int:
    if device == "cpu":
        return free_bytes()
    gpus: Any = range(torch.cuda.device_count()) if device == "auto" else [device]
    return sum(torch.cuda.mem_get_info(gpu)[0] for gpu in gpus)
