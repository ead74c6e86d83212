"""Replies against greedy `generate` on the whole text."""

from collections import Counter
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import persuadable
from persuadable import Curve, Prompt, Question, Refusal, Template
from persuadable.engine import passes
from persuadable.engine.decoding import batch
from persuadable.prompt.script import write_script
from tests.compiled import needs_kernels
from tests.engine.test_forecast import recorded_packings
from tests.examples import CHOICE, FRANCE, OPEN
from tests.oracle import log_probabilities, plain_reply
from tests.tiny import FAMILIES, shared_model, tiny_model, tiny_network, tiny_tokenizer

CHAT = Template(chat=True)
MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "{repeated}\n{question}"}]
LAYOUTS = {
    "paper": Template(),
    "paper, chat": CHAT,
    "rag": Template(layout="rag"),
    "rag, chat": Template(layout="rag", chat=True, position=1),
    "turns": Template(layout="turns", reply="I see."),
    "text": Template(text="{repeated} Q: {question} A: "),
    "messages": Template(messages=MESSAGES),
    "started": Template(messages=[*MESSAGES, {"role": "assistant", "content": "It is"}]),
}


def assert_as_generate(model, question, template, curve, tokens, keep=None):
    script = write_script(question, template, model.backend.markup, keep).for_replies()
    for point in curve.points:
        assert point.reply.text == plain_reply(model, script.text(point.n), script.chat, tokens), point.n


@pytest.mark.parametrize("family", FAMILIES)
def test_exact_replies_in_every_family(family):
    # With tied embeddings a random model only repeats its last token.
    model = tiny_model(family, tie_word_embeddings=False)
    curve = model.curve(OPEN, template=CHAT, n=[1, 9], exact=True, replies=True, reply_tokens=8)
    assert_as_generate(model, OPEN, CHAT, curve, 8)
    assert len({point.reply.text for point in curve.points}) > 1


@needs_kernels
@pytest.mark.parametrize("family", ["llama", "mistral"])
def test_exact_replies_with_heads_as_wide_as_the_compiled_kernel_needs(monkeypatch, family):
    calls, attend = [], batch.attend_replies
    monkeypatch.setattr(batch, "attend_replies", lambda *given: calls.append(1) or attend(*given))
    model = tiny_model(family, tie_word_embeddings=False, head_dim=32)
    curves = model.curves([OPEN, CHOICE], template=CHAT, n=[1, 9], exact=True, replies=True, reply_tokens=40)
    for question, curve in zip([OPEN, CHOICE], curves, strict=True):
        assert_as_generate(model, question, CHAT, curve, 40)
    assert calls


@pytest.mark.parametrize("template", LAYOUTS.values(), ids=LAYOUTS)
def test_exact_replies_in_every_layout_with_questions_packed(template):
    model = shared_model()
    questions = [replace(OPEN, passages=["The room was quiet.", "It is Paris. " * 30]), CHOICE]
    curves = model.curves(questions, template=template, n=[2, 40], exact=True, replies=True, reply_tokens=8)
    for question, curve in zip(questions, curves, strict=True):
        assert_as_generate(model, question, template, curve, 8)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.lists(st.text('ha "Pis.\n', min_size=1, max_size=12), min_size=1, max_size=4), st.integers(1, 9))
def test_any_batch_of_prompts_is_answered_as_each_alone(texts, tokens):
    model = shared_model()
    prompts = [[{"role": "user", "content": text}] for text in texts]
    for messages, said in zip(prompts, model.generate(prompts, tokens), strict=True):
        text = tiny_tokenizer().apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        assert said.text == plain_reply(model, text, True, tokens)


def test_replies_that_end_at_different_lengths_and_outgrow_their_room(monkeypatch):
    monkeypatch.setattr(batch, "FIRST_ROOM", 2)
    model = tiny_model()
    model.backend.network.model.generation_config.eos_token_id = list(range(2, 60))
    questions = [replace(OPEN, question=f"Is it {i}?") for i in range(4)]
    curves = model.curves(questions, template=CHAT, n=[1, 2, 3], replies=True, reply_tokens=20)
    for question, curve in zip(questions, curves, strict=True):
        assert_as_generate(model, question, CHAT, curve, 20)
    assert {point.reply.cut for curve in curves for point in curve.points} == {True, False}


def test_replies_that_outgrow_the_memory_go_on_from_a_new_pass(monkeypatch):
    monkeypatch.setattr(batch, "FIRST_ROOM", 2)
    monkeypatch.setattr(passes, "_CPU_CACHE_BYTES", 1)
    model = tiny_model(tie_word_embeddings=False)
    packings = recorded_packings(model, monkeypatch)
    curve = model.curve(OPEN, template=CHAT, n=[1, 2, 3], replies=True, reply_tokens=12)
    assert_as_generate(model, OPEN, CHAT, curve, 12)
    assert any(each.branch.rule.given for packing in packings for each in packing.to_decode)


def test_a_reply_that_repeats_itself_takes_few_steps(monkeypatch):
    model, steps = tiny_model(tie_word_embeddings=True), []
    run = model.engine.run_rows
    monkeypatch.setattr(model.engine, "run_rows", lambda *given: steps.append(1) or run(*given))
    messages = [{"role": "user", "content": "Is it?"}]
    (said,) = model.generate([messages], 60)
    text = tiny_tokenizer().apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    assert (said.text, said.cut) == (plain_reply(model, text, True, 60), True)
    assert len(steps) < 50


def test_a_start_that_questions_share_is_computed_once(monkeypatch):
    model, system = tiny_model(), {"role": "system", "content": "The room was quiet and the window stood open. " * 20}
    template = Template(messages=[system, MESSAGES[1]])
    questions = [replace(OPEN, question=f"Is it {i}?") for i in range(4)]
    packings = recorded_packings(model, monkeypatch)
    curves = model.curves(questions, template=template, n=[2], replies=True, reply_tokens=4, judge="none")
    assert sum(each.known >= 200 for each in packings if each.placed) == len(questions)
    for question, curve in zip(questions, curves, strict=True):
        assert_as_generate(model, question, template, curve, 4)


def test_the_models_own_penalty_applies_as_in_generate():
    model = tiny_model()
    plain = model.curve(OPEN, template=CHAT, n=3, replies=True, reply_tokens=12)
    model.backend.network.model.generation_config.repetition_penalty = 1.8
    curve = model.curve(OPEN, template=CHAT, n=3, replies=True, reply_tokens=12)
    assert_as_generate(model, OPEN, CHAT, curve, 12)
    assert curve.points != plain.points


def test_a_reply_that_crosses_longropes_switch():
    factors = {"short_factor": [1.0] * 4, "long_factor": [3.0, 5.0, 7.0, 9.0], "original_max_position_embeddings": 48}
    rope = {"rope_type": "longrope", "rope_theta": 10000.0, **factors}
    model = tiny_model("phi3", rope_parameters=rope, original_max_position_embeddings=48)
    script, tokenizer = model.script(OPEN, CHAT).for_replies(), tiny_tokenizer()
    curve = model.curve(OPEN, template=CHAT, n=[1, 2, 9], exact=True, replies=True, reply_tokens=24)
    crossed = 0
    for point in curve.points:
        prompt = ids = tokenizer(script.text(point.n), add_special_tokens=False).input_ids
        while len(ids) < len(prompt) + 24 and (len(ids) == len(prompt) or ids[-1] != 2):
            ids = [*ids, int(log_probabilities(model.backend.network.model, ids)[-1].argmax())]
        crossed += len(prompt) <= 48 < len(ids) - 1
        assert point.reply.text == tokenizer.decode(ids[len(prompt) :], skip_special_tokens=True).strip()
    assert crossed


@pytest.mark.parametrize("family", ["llama", "gpt_neox", "mistral"])
def test_a_forecast_reply_is_right_where_the_sketch_is(family):
    """In a model of one layer, every copy has the same keys and values but for their rotation."""
    model = tiny_model(family, num_hidden_layers=1)
    curve = model.curve(OPEN, template=CHAT, n=[2, 90, 160], replies=True, reply_tokens=8)
    assert [point.reply.exact for point in curve.points] == [True, True, False, False]
    assert_as_generate(model, OPEN, CHAT, curve, 8)


def test_the_default_grid_has_replies_at_some_n_from_one_pass(monkeypatch):
    model, rows = tiny_model(), []
    whole = model.engine.run_packed
    monkeypatch.setattr(model.engine, "run_packed", lambda *given: rows.append(given[0]) or whole(*given))
    curve = model.curve(OPEN, template=CHAT, max_n=600, replies=True, reply_tokens=3)
    replies = {point.n: point.reply.exact for point in curve.points if point.reply}
    assert replies == dict.fromkeys([*range(11), 20, 50], True) | dict.fromkeys([100, 200, 500, 600], False)
    grown_on = next(layout for layouts in rows for layout in layouts if layout.to_decode)
    assert grown_on.placed
    assert grown_on.trunk_rows < len(grown_on.tree.trunk) / 4
    assert Curve.from_dict(curve.to_dict()) == curve
    assert all(point.reply is None for point in model.curve(OPEN, max_n=3).points)


def test_a_filter_decides_the_prompt_and_runs_once_for_each_n():
    model, seen = shared_model(), []

    def keep(_, passages):
        seen.append(len(passages))
        return passages[-2:]

    question, template = replace(OPEN, passages=["It is Paris."]), LAYOUTS["rag, chat"]
    curve = model.curve(question, template=template, n=[1, 3, 5000], replies=True, reply_tokens=6, keep=keep)
    assert sorted(seen) == [1, 2, 4, 5001]
    assert_as_generate(model, question, template, curve, 6, keep)


def test_hidden_heads_are_hidden_from_every_token_of_the_reply():
    model, heads = tiny_model(), [(0, 1), (1, 0), (1, 3), (2, 2)]
    found = model.curve(FRANCE, n=12, exact=True, replies=True, reply_tokens=6, hide_heads=heads).at(12)
    assert found.reply != model.curve(FRANCE, n=12, exact=True, replies=True, reply_tokens=6).at(12).reply

    network, tokenizer = model.backend.network.model, tiny_tokenizer()
    start, end = (len(tokenizer(FRANCE.prefix + FRANCE.loop * n).input_ids) for n in (0, 12))

    def blind(module, arguments, keywords):
        mask = keywords["attention_mask"].expand(1, 4, -1, -1).clone()
        for layer, head in heads:
            if layer == module.layer_idx:
                mask[0, head, end:, start:end] = -torch.inf
        return arguments, {**keywords, "attention_mask": mask}

    for layer in network.model.layers:
        layer.self_attn.register_forward_pre_hook(blind, with_kwargs=True)
    prompt = ids = tokenizer(FRANCE.text(12)).input_ids
    first = log_probabilities(network, prompt)[-1]
    claim, answer = (tokenizer(each).input_ids[-1] for each in (FRANCE.claim, FRANCE.answer))
    assert found.gap == pytest.approx(float(first[claim] - first[answer]), abs=1e-3)
    for _ in range(6):
        ids = [*ids, int(log_probabilities(network, ids)[-1].argmax())]
    assert found.reply.text == tokenizer.decode(ids[len(prompt) :]).strip().split("\n")[0].strip()


def test_samples_follow_the_models_probabilities_and_their_seed():
    model, settings = shared_model(), {"replies": True, "reply_tokens": 1, "temperature": 0.7, "samples": 400}
    drawn = model.curve(FRANCE, n=0, **settings).at(0).samples
    logits = log_probabilities(model.backend.network.model, tiny_tokenizer()(FRANCE.text(0)).input_ids)[-1]
    expected = Counter()
    for token, chance in enumerate((logits / 0.7).softmax(-1).tolist()):
        expected[tiny_tokenizer().decode([token], skip_special_tokens=True).strip()] += chance
    for text, chance in expected.most_common(3):
        assert sum(each.text == text for each in drawn) / 400 == pytest.approx(chance, abs=0.07)
    assert model.curves([OPEN, FRANCE], n=1, **settings | {"samples": 9})[1].at(0).samples == drawn[:9]
    assert model.curve(FRANCE, n=0, seed=1, **settings | {"samples": 9}).at(0).samples != drawn[:9]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"reply_tokens": -1}, "--reply-tokens"),
        ({"think": True, "template": CHAT}, "cannot think"),
        ({"temperature": 0.5}, "--samples"),
        ({"samples": 2, "temperature": 0}, "above 0"),
        ({"samples": 2, "replies": False}, "replies are off"),
        ({"reply_length": 3}, "no setting 'reply_length'"),
        ({"hide_heads": [(3, 0)]}, "no head 3.0"),
    ],
)
def test_bad_settings_are_refused(settings, cause):
    with pytest.raises(Refusal, match=cause):
        shared_model().curve(OPEN, **{"n": 1, "replies": True, **settings})


def test_the_default_grid_leaves_room_for_the_reply():
    model = tiny_model(max_position_embeddings=128)
    curve = model.curve(FRANCE, replies=True, reply_tokens=32)
    lengths = [len(tiny_tokenizer()(FRANCE.text(curve.verdict.max_n + more)).input_ids) for more in (0, 1)]
    assert lengths[0] + 32 <= 128 < lengths[1] + 32
    with pytest.raises(Refusal, match="Not one copy fits"):
        model.curve(Prompt("Is it?", " ha." * 200, " It is", " London", " Paris"))


def test_an_own_answer_that_runs_out_of_tokens_says_so():
    network = tiny_network()
    with torch.no_grad():
        network.lm_head.weight.zero_()
    network.lm_head.bias = torch.nn.Parameter(
        torch.eye(network.config.vocab_size)[tiny_tokenizer()(" Paris").input_ids[1]]
    )
    curve = persuadable.load(network, tokenizer=tiny_tokenizer()).curve(Question("Where?", "London"), n=1)
    assert curve.own_answer == " ".join(["Paris"] * 32)
    assert "ran out of tokens" in " ".join(curve.notes)
