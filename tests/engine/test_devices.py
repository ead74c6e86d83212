"""What goes wrong only in 16 bits, or on other devices and systems."""

from dataclasses import replace

import psutil
import pytest
import torch
from torch.overrides import TorchFunctionMode

import persuadable
from persuadable import Refusal, Template
from persuadable.analysis import inspection
from persuadable.backends.local.packed import PackedBackend
from persuadable.backends.local.prompt_trees import tree_to_continue
from persuadable.engine.forecast.precision import EXACT
from persuadable.engine.model import checkpoints, memory
from persuadable.engine.packed.anatomy import dissect
from persuadable.engine.packed.tree import Rule
from persuadable.settings import Settings
from tests.examples import FRANCE, OPEN
from tests.oracle import log_probabilities
from tests.tiny import save_tiny_model, shared_model, tiny_network, tiny_tokenizer

CHAT = Template(chat=True)


@pytest.mark.parametrize("bias", [300, 1000])
def test_replies_in_bfloat16_under_a_large_bias_on_the_keys(bias):
    """As in Qwen2, the bias lies in the dimensions that turn slowest, and so shifts all of a row's logits alike."""
    # With one layer both sides have the very same keys, so only the attention can differ.
    rope = {"rope_type": "default", "rope_theta": 1e12}
    network = tiny_network("qwen2", tie_word_embeddings=False, num_hidden_layers=1, rope_parameters=rope)
    network.model.layers[0].self_attn.k_proj.bias.data.view(2, 8)[:, [3, 7]] = bias
    network = network.bfloat16()
    network.set_attn_implementation("sdpa")
    model = persuadable.load(network, tokenizer=tiny_tokenizer())
    assert isinstance(model.backend, PackedBackend)
    script = model.script(OPEN, CHAT).for_replies()
    prompts = [tuple(model.backend.codec.encode(script.text(n), chat=True)) for n in range(10)]
    (computed,) = model.backend.run([tree_to_continue(prompts, Rule(6))], EXACT)
    shortfalls = []
    for prompt, continuation in zip(prompts, computed.continuations.values(), strict=True):
        tokens = continuation.tokens
        plain = log_probabilities(network, [*prompt, *tokens])[len(prompt) - 1 : -1]
        shortfalls += (plain.amax(-1) - plain[range(len(tokens)), tokens]).tolist()
    # Each token is the likeliest in a plain pass, or ties with it within two steps of a bfloat16 logit.
    assert max(shortfalls) <= 2 / 32


def test_free_memory_is_known_where_swap_is_not(monkeypatch):
    def counters_off():
        raise RuntimeError("PdhAddEnglishCounterW failed. Performance counters may be disabled.")

    monkeypatch.setattr(psutil, "swap_memory", counters_off)
    assert memory.free_bytes() > 0


class NoFloat64WhileMoving(TorchFunctionMode):
    """Apple's GPU has no float64, so a tensor must not be or become that in a call which moves it."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.Tensor.to and any(isinstance(given, str | torch.device) for given in args[1:]):
            assert torch.float64 not in (args[0].dtype, *args[1:])
        return function(*args, **kwargs or {})


def test_float64_stays_on_the_cpu():
    engine = shared_model().engine
    with NoFloat64WhileMoving():
        norm = dissect(engine).final_norm.module
        assert engine.network.apply(norm, torch.ones(1, 32, dtype=torch.float64)).dtype == torch.float32


class OnAppleGpu(torch.Tensor):
    """A tensor that says it is on Apple's GPU. Nothing that is computed from it may be float64, until it is moved."""

    device = torch.device("mps")

    def cpu(self):
        return self.as_subclass(torch.Tensor).clone()

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        result = super().__torch_function__(function, types, args, kwargs)
        assert not isinstance(result, torch.Tensor) or result.dtype != torch.float64
        return result


@pytest.mark.parametrize("family", ["llama", "gpt_oss"])
def test_the_estimator_needs_no_float64_on_apples_gpu(family, monkeypatch):
    model = shared_model(family)
    expected = model.estimate(FRANCE, n=8).gap
    with_float64 = inspection.with_float64

    def shown_apples_gpu(observer):
        def observe(block):
            tensors = {name: value for name, value in vars(block).items() if isinstance(value, torch.Tensor)}
            moved = {name: tensor.as_subclass(OnAppleGpu) for name, tensor in tensors.items()}
            with_float64(observer)(replace(block, **moved))

        return observe

    monkeypatch.setattr(inspection, "with_float64", shown_apples_gpu)
    assert model.estimate(FRANCE, n=8).gap == expected


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("Full."), torch.AcceleratorError("CUDA error: out of memory")]
)
def test_a_judge_runs_on_the_cpu_when_the_gpu_is_full(error, tmp_path, monkeypatch, caplog):
    folder = str(save_tiny_model(tmp_path))
    from_pretrained = checkpoints.AutoModelForCausalLM.from_pretrained

    def on_a_full_gpu(*arguments, device_map, **keywords):
        if device_map:
            raise error
        return from_pretrained(*arguments, **keywords)

    monkeypatch.setattr(checkpoints, "choose_device", lambda device: device or "cuda")
    monkeypatch.setattr(checkpoints.AutoModelForCausalLM, "from_pretrained", on_a_full_gpu)
    stances = persuadable.load(lambda question, passages: "Paris").measurer.stances
    assert stances._load_judge(Settings(replies=True), folder).network.device.type == "cpu"
    assert "so it runs on the CPU" in caplog.text
    with pytest.raises(Refusal, match="give --judge-device cpu"):
        stances._load_judge(Settings(replies=True, judge_device="cuda"), folder)
