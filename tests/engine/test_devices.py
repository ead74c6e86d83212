"""What goes wrong only in 16 bits, or on other devices and systems."""

import psutil
import pytest
import torch
from torch.overrides import TorchFunctionMode

import persuadable
from persuadable import Template
from persuadable.backends.local.packed import PackedBackend
from persuadable.backends.local.prompt_trees import tree_to_continue
from persuadable.engine.forecast.precision import EXACT
from persuadable.engine.model import memory
from persuadable.engine.packed.anatomy import dissect
from persuadable.engine.packed.tree import Rule
from tests.examples import OPEN
from tests.oracle import log_probabilities
from tests.tiny import shared_model, tiny_network, tiny_tokenizer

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
