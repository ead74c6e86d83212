from functools import cache

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import persuadable
from persuadable import Prompt, Question, Refusal, Template
from persuadable.backends.local.cached import CachedBackend
from persuadable.engine.model import cursor
from persuadable.engine.text.codec import Codec
from persuadable.model import Model
from tests.examples import CHOICE, FRANCE, OPEN
from tests.oracle import plain_reply, worst_error
from tests.tiny import shared_model, tiny_network, tiny_tokenizer

_LINEAR = {
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
}
_EXPERTS = {"num_experts": 2, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
FAMILIES = {
    "qwen3_5_text": _LINEAR,
    "qwen3_next": {**_LINEAR, **_EXPERTS, "shared_expert_intermediate_size": 16},
    "lfm2": {"layer_types": ["conv", "full_attention", "conv"]},
    "llama4_text": {
        "attention_chunk_size": 40,
        "floor_scale": 8,
        "no_rope_layers": [1, 0, 1],
        "intermediate_size_mlp": 48,
        "num_local_experts": 2,
    },
    "mamba": {"state_size": 4},
    "bloom": {"head_dim": None},
}
CHAT = Template(layout="rag", chat=True)
TOKENIZER = tiny_tokenizer()


@cache
def hybrid(family):
    return persuadable.load(tiny_network(family, **FAMILIES[family]), tokenizer=TOKENIZER)


@pytest.mark.parametrize("family", FAMILIES)
def test_gaps_are_those_of_a_plain_pass(family, monkeypatch):
    monkeypatch.setattr(cursor, "_TOKENS_AT_ONCE", 50)
    model = hybrid(family)
    for prompt in (FRANCE, Prompt("Where?", " It is North Dakota.", " It is", " North Dakota", " Paris or London")):
        curve = model.curve(prompt, n=[1, 2, 7, 20])
        assert worst_error(model, prompt, curve) < 1e-3
    assert all(point.exact for point in curve.points)
    assert ("pass of its own" if family == "mamba" else "its own cache") in curve.notes[0]


@pytest.mark.parametrize("family", FAMILIES)
def test_replies_are_those_of_generate(family):
    model = hybrid(family)
    curve = model.curve(OPEN, template=CHAT, n=[1, 3], replies=True, reply_tokens=6)
    for point in curve.points:
        text = model.script(OPEN, CHAT).for_replies().text(point.n)
        assert point.reply.text == plain_reply(model, text, chat=True, tokens=6)


@cache
def cached_llama():
    return Model(CachedBackend("llama", tiny_network(), Codec(TOKENIZER), "A test asks for it"), persuadable.load)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    st.sampled_from([CHOICE, OPEN, Question("Where?", "North Dakota"), Question("Where?", "North", "North Dakota")]),
    st.sampled_from([None, CHAT, Template(layout="turns")]),
    st.lists(st.integers(1, 6), min_size=1, max_size=2),
)
def test_both_local_paths_give_one_curve(question, template, counts):
    keywords = {"template": template, "n": counts, "exact": True, "replies": True, "reply_tokens": 3, "samples": 1}
    cached, packed = (each.curves([question], **keywords)[0] for each in (cached_llama(), shared_model()))
    assert cached.answer == packed.answer
    for ours, theirs in zip(cached.points, packed.points, strict=True):
        assert (ours.gap, ours.mass) == pytest.approx((theirs.gap, theirs.mass), abs=1e-3)
        assert (ours.reply, ours.samples, ours.top) == (theirs.reply, theirs.samples, theirs.top)


def test_a_cache_is_dropped_where_longrope_switches(monkeypatch):
    monkeypatch.setattr(cursor, "_TOKENS_AT_ONCE", 16)
    factors = {"short_factor": [1.0] * 4, "long_factor": [1.0, 3.0, 5.0, 7.0], "original_max_position_embeddings": 40}
    network = tiny_network(rope_parameters={"rope_type": "longrope", "rope_theta": 1e4, "factor": 4.0, **factors})
    model = Model(CachedBackend("long", network, Codec(TOKENIZER), "A test asks for it"), persuadable.load)
    assert worst_error(model, FRANCE, model.curve(FRANCE, n=[1, 5, 12])) < 1e-3


def test_a_cache_that_differs_from_a_plain_pass_is_not_used():
    network = tiny_network()
    network.model.layers[1].mlp.register_forward_hook(lambda _, __, output: torch.cumsum(output, 1))
    model = persuadable.load(network, tokenizer=TOKENIZER)
    curve = model.curve(FRANCE, n=[1, 4], replies=True, reply_tokens=2)
    assert "pass of its own" in curve.notes[0]
    assert worst_error(model, FRANCE, curve) < 1e-3


def test_a_model_that_looks_ahead_is_refused(monkeypatch):
    monkeypatch.setattr(cursor, "has_own_code", lambda _: False)
    network = tiny_network()
    network.model.layers[1].mlp.register_forward_hook(lambda _, __, output: output + output.roll(-1, 1))
    with pytest.raises(Refusal, match="depend on the tokens after it"):
        persuadable.load(network, tokenizer=TOKENIZER)


def test_it_cannot_be_looked_into():
    with pytest.raises(Refusal, match="looked into"):
        hybrid("lfm2").explain(FRANCE)
    with pytest.raises(Refusal, match="heads"):
        hybrid("lfm2").curve(FRANCE, hide_heads=[(0, 0)])
