"""Running the user's model with our attention in place of its own, and leaving it as it was."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from persuadable.engine.model.kernels import fast_linears
from persuadable.engine.model.narrow import CoarseWeight
from persuadable.support.errors import Refusal

IMPLEMENTATION = "persuadable"
_ATTEND = "_persuadable_attend"
_FLOAT32_NOISE = 1e-4
# Calibrated against float32; docs/method.md says on what.
_NOISE_PER_SPREAD = 3.0
_NOISE_TOKENS = 24
_COMPARED_TOKENS = 8

# Given the attention module, query, key, value [1, heads, rows, head_dim], the mask and the model's settings,
# it returns [rows, heads, value_dim].
Attend = Callable[[nn.Module, Tensor, Tensor, Tensor, Any, dict[str, Any]], Tensor]


def _dispatch(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any = None, **settings: Any
) -> tuple[Tensor, None]:
    # It travels on the configuration, since some families do not hand keyword arguments down to their attention.
    attend = getattr(module.config, _ATTEND)
    return attend(module, query, key, value, attention_mask, settings)[None], None


def logit_spread(logits: Tensor, expected: Tensor) -> Tensor:
    """Returns, by row of [rows, vocabulary], the standard deviation of the change in the likeliest tokens' logits."""
    likely = expected.topk(min(_COMPARED_TOKENS, expected.shape[1])).indices
    return (logits - expected).gather(1, likely).std(1)


class Network:
    """The user's transformers model.

    Attributes:
        seconds, tokens: the time spent in the model so far, and the tokens that `run` has put through it.
        noise: a gap this close to 0 could have either sign. `measure_noise` sets it.
    """

    def __init__(self, model: Any) -> None:
        self.model = model
        self.config = model.config.get_text_config()
        self.head: nn.Module = model.get_output_embeddings()
        self.seconds = 0.0
        self.tokens = 0
        self.noise = _FLOAT32_NOISE
        self.vocabulary: int = model.get_input_embeddings().weight.shape[0]
        self.parameters = list(model.parameters())
        self._modules = list(model.modules())
        configs = (getattr(module, "config", None) for module in self._modules)
        self._configs: list[Any] = list(
            {id(config): config for config in configs if hasattr(config, "_attn_implementation")}.values()
        )
        self._lock = threading.RLock()
        self._depth = 0

    @property
    def device(self) -> torch.device:
        device = self.model.get_input_embeddings().weight.device
        return torch.device("cpu") if device.type == "meta" else device

    @property
    def dtype(self) -> torch.dtype:
        return self.model.get_input_embeddings().weight.dtype

    @cached_property
    def quantised(self) -> bool:
        return any(not weight.is_floating_point() or weight.element_size() == 1 for weight in self.parameters)

    @cached_property
    def _coarse(self) -> type[CoarseWeight] | None:
        """The class of the model's weights that round as they multiply, if it has any."""
        return next((type(weight) for weight in self.parameters if isinstance(weight, CoarseWeight)), None)

    @property
    def dtype_name(self) -> str:
        """The dtype, under the name that `--dtype` takes."""
        return self._coarse.dtype_name if self._coarse else str(self.dtype).removeprefix("torch.")

    @property
    def coarsest_dtype(self) -> torch.dtype:
        """The dtype whose rounding a layer's output has. Quantised layers compute in 16 bits or fewer."""
        if self.quantised:
            return torch.bfloat16
        return self._coarse.rounds_like if self._coarse else self.dtype

    @property
    def tolerance(self) -> float:
        """The relative distance up to which two ways to compute the same logits count as equal."""
        return max(24 * torch.finfo(self.coarsest_dtype).eps, 1e-3)

    def measure_noise(self, sample: Sequence[int]) -> None:
        """Sets `noise`, by running a text twice with embeddings that differ by one rounding."""
        if self.noise != _FLOAT32_NOISE or self.coarsest_dtype in (torch.float32, torch.float64):
            return
        generator = torch.Generator().manual_seed(0)
        step = torch.finfo(self.coarsest_dtype).eps

        def nudge(_: nn.Module, __: Any, output: Tensor) -> Tensor:
            change = step * (torch.rand(output.shape, generator=generator) - 0.5)
            return (output * (1 + change.to(output.device))).to(output.dtype)

        with self.running(), self.model.get_input_embeddings().register_forward_hook(nudge):
            tokens = self.tensor_of(sample[:_NOISE_TOKENS]).expand(2, -1)
            spreads = logit_spread(*self.model(input_ids=tokens, use_cache=False).logits.float())
        spread = float(spreads.nan_to_num(0).square().mean().sqrt()) * (self._coarse.understated if self._coarse else 1)
        self.noise = max(round(_NOISE_PER_SPREAD * spread, 2), 0.01)

    def tensor_of(self, ids: Sequence[int]) -> Tensor:
        """Returns `ids` as a tensor [1, tokens] on the model's device."""
        if max(ids) >= self.vocabulary:
            raise Refusal("The tokenizer gives tokens that the model does not have; use the model's own tokenizer.")
        return torch.tensor([ids], device=self.device)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Runs the model meanwhile without dropout or gradients, and for one thread, since hooks are shared."""
        with self._lock, torch.inference_mode(), fast_linears(self._modules):
            training = [module for module in self._modules if module.training]
            for module in training:
                module.training = False
            started = time.perf_counter()
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1
                if not self._depth:
                    self.seconds += time.perf_counter() - started
                for module in training:
                    module.training = True

    @contextmanager
    def using(self, implementation: str, attend: Attend | None = None) -> Iterator[None]:
        """Makes the model use another implementation of attention meanwhile."""
        before = [config._attn_implementation_internal for config in self._configs]
        try:
            for config in self._configs:
                config._attn_implementation_internal = implementation
                vars(config)[_ATTEND] = attend
            yield
        finally:
            for config, own in zip(self._configs, before, strict=True):
                config._attn_implementation_internal = own
                vars(config).pop(_ATTEND, None)

    def run(
        self,
        ids: Sequence[int],
        positions: Sequence[int],
        rows: Sequence[int],
        attend: Attend,
        implementation: str = IMPLEMENTATION,
    ) -> Tensor:
        """Runs the model with `attend`, and returns the head's input [rows, hidden] at `rows`. It skips the head."""
        AttentionInterface.register(implementation, _dispatch)
        self.tokens += len(ids)
        kept = []

        # Rows are chosen here, on the head's device. As `logits_to_keep` they would be moved to the first of two GPUs.
        def keep(_: nn.Module, arguments: tuple[Tensor, ...]) -> Tensor:
            kept.append(arguments[0][0, list(rows)])
            return arguments[0][:, :0]

        with self.running(), self.using(implementation, attend), ExitStack() as hooks:
            hooks.enter_context(self.head.register_forward_pre_hook(keep))
            tokens = self.tensor_of(ids)
            self.model(
                input_ids=tokens,
                position_ids=torch.tensor([positions], device=self.device),
                # Without a mask, transformers would take each jump in the positions for a new document.
                attention_mask=torch.ones_like(tokens),
                use_cache=False,
            )
        return kept[0]

    def apply(self, module: nn.Module, rows: Tensor) -> Tensor:
        """Runs one module on [rows, width], wherever it lies. An offloaded one fetches its weights itself."""
        device = next((weight.device for weight in module.parameters() if not weight.is_meta), self.device)
        with self.running():
            # The dtype changes first, since Apple's GPU has no float64.
            return module(rows[None].to(self.dtype).to(device))[0]
