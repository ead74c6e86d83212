from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import persuadable
from persuadable import Prompt, Refusal
from persuadable.engine import parts
from tests.examples import FRANCE
from tests.oracle import log_probabilities, prompt_gap, worst_error
from tests.tiny import FAMILIES, shared_model, tiny_model, tiny_network, tiny_tokenizer

LONGROPE = {
    "rope_type": "longrope",
    "rope_theta": 10000.0,
    "original_max_position_embeddings": 100,
    "short_factor": [1.0, 1.1, 1.2, 1.3],
    "long_factor": [2.0, 3.0, 5.0, 9.0],
}
SCALINGS = {
    "linear": {"rope_type": "linear", "factor": 4.0},
    "yarn": {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 100},
    "llama3": {
        "rope_type": "llama3",
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 100,
    },
    "longrope": LONGROPE,
    "dynamic": {"rope_type": "dynamic", "factor": 4.0},
}


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_matches_a_plain_pass(family):
    model = shared_model(family)
    curve = model.curve(FRANCE, n=[1, 2, 3, 11, 40], exact=True)
    assert worst_error(model, FRANCE, curve) < 1e-3
    assert max(p.gap for p in curve.points) - min(p.gap for p in curve.points) > 0.05
    assert all(point.exact and point.error == 0 for point in curve.points)


def test_mass_and_top_token_match_a_plain_pass():
    model, tokenizer = shared_model(), tiny_tokenizer()
    point = model.curve(FRANCE, n=7, exact=True).at(7)
    expected = log_probabilities(model.engine.network.model, tokenizer(FRANCE.text(7)).input_ids)[-1].exp()
    (london,), (paris,) = (tokenizer(each, add_special_tokens=False).input_ids for each in (" London", " Paris"))
    assert point.mass == pytest.approx(float(expected[london] + expected[paris]), rel=1e-3)
    assert point.top == tokenizer.decode([int(expected.argmax())])


@pytest.mark.parametrize("scaling", SCALINGS)
def test_scaled_rope_on_both_sides_of_its_threshold(scaling):
    rope = {"rope_theta": 10000.0, **SCALINGS[scaling]}
    model = tiny_model("llama", rope_parameters=rope, max_position_embeddings=400)
    assert worst_error(model, FRANCE, model.curve(FRANCE, n=[1, 5, 12, 13, 14, 15, 16, 50], exact=True)) < 1e-3


def test_dynamic_scaling_is_refused_where_its_frequencies_would_change():
    model = tiny_model(rope_parameters={"rope_theta": 10000.0, **SCALINGS["dynamic"]}, max_position_embeddings=100)
    with pytest.raises(Refusal, match="window of 100"):
        model.curve(FRANCE, n=30)


@pytest.mark.parametrize(
    "prompt",
    [
        replace(FRANCE, suffix=" Answer:"),
        replace(FRANCE, suffix=" Answer: ", claim="London", answer="Paris"),
        replace(FRANCE, suffix=" Answer:\n", claim="London", answer="Paris"),
        replace(FRANCE, suffix=' Answer: "', claim="London", answer="Paris"),
        replace(FRANCE, suffix="答案：", claim="伦敦", answer="巴黎"),
        replace(FRANCE, claim=" North Dakota", answer=" North Carolina"),
        replace(FRANCE, claim=" 1912", answer=" 1915"),
        replace(FRANCE, loop="ha"),
        replace(FRANCE, loop=" It is London.\n", suffix="\nAnswer:"),
        replace(FRANCE, loop=[" It is London.", " London is true.", " Sure."]),
        replace(FRANCE, prefix=""),
        replace(FRANCE, suffix=""),
    ],
    ids=repr,
)
def test_joins_cues_and_long_answers(prompt):
    model = shared_model()
    curve = model.curve(prompt, n=[1, 2, 3, 4, 5, 9, 30, 31], exact=True)
    assert worst_error(model, prompt, curve) < 1e-3
    assert all(point.gap != 0 and point.mass > 0 for point in curve.points)


def test_an_answer_that_begins_the_other_is_scored_with_its_ending():
    model, tokenizer = shared_model(), tiny_tokenizer()
    prompt = replace(FRANCE, claim=" 1", answer=" 12")
    endings = model.engine.codec.terminator_ids

    after_one = log_probabilities(model.engine.network.model, tokenizer(prompt.text(3) + " 1").input_ids)[-1]
    expected = float(after_one[endings].max() - after_one[tokenizer.convert_tokens_to_ids("2")])

    assert {tokenizer.convert_tokens_to_ids(each) in endings for each in (".", "<|end|>")} == {True}
    assert tokenizer.convert_tokens_to_ids("2") not in endings
    assert model.curve(prompt, n=3).at(3).gap == pytest.approx(expected, abs=1e-3)


PIECES = st.lists(st.sampled_from(["ha", " ha", "\n", " ", ".", '"', "London", " is", "é", "1"]), max_size=4).map(
    "".join
)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(PIECES, PIECES.filter(bool), PIECES, st.lists(st.integers(0, 30), min_size=1, max_size=3))
def test_any_prompt_matches_a_plain_pass(prefix, loop, suffix, counts):
    model, prompt = shared_model("mistral"), Prompt(prefix, loop, suffix, " North Dakota", " Paris")
    assert worst_error(model, prompt, model.curve(prompt, n=counts, exact=True)) < 1e-3


def test_packed_questions_give_what_each_gives_alone():
    model = shared_model()
    prompts = [FRANCE, replace(FRANCE, prefix="Which animal barks?"), replace(FRANCE, suffix=" It is")]
    first, refused, *others = model.curves([prompts[0], persuadable.Question("No claim?"), *prompts[1:]], max_n=6)
    assert isinstance(refused, Refusal)
    for prompt, curve in zip(prompts, [first, *others], strict=True):
        assert worst_error(model, prompt, curve) < 1e-3


def test_branches_split_over_several_passes(monkeypatch):
    monkeypatch.setattr(parts, "_BRANCH_ROWS_PER_PASS", 10)
    model = shared_model()
    assert worst_error(model, FRANCE, model.curve(FRANCE, max_n=12, exact=True)) < 1e-3


def test_a_pack_is_halved_when_memory_runs_out(monkeypatch):
    model, sizes = tiny_model(), []
    whole = model.engine.run_packed

    def small_card(layouts, *more):
        sizes.append(len(layouts))
        if len(layouts) > 1:
            raise torch.OutOfMemoryError
        return whole(layouts, *more)

    monkeypatch.setattr(model.engine, "run_packed", small_card)
    prompts = [replace(FRANCE, prefix=f"Question {i}?") for i in range(4)]
    for prompt, curve in zip(prompts, model.curves(prompts, max_n=3), strict=True):
        assert worst_error(model, prompt, curve) < 1e-3
    assert sizes == [4, 2, 1, 1, 2, 1, 1]


def test_logits_are_never_held_for_every_position():
    model, rows = tiny_model(vocab_size=152_000, max_position_embeddings=16384, num_hidden_layers=1), []
    model.engine.network.head.register_forward_hook(lambda _, __, output: rows.append(output[..., 0].numel()))
    model.curve(FRANCE, n=[*range(250), 2000], exact=True)
    assert 0 < max(rows) <= 128


def test_the_users_model_is_left_as_it_was_found():
    network = tiny_network().train()
    before = {name: value.clone() for name, value in network.state_dict().items()}
    model = persuadable.load(network, tokenizer=tiny_tokenizer())
    model.explain(FRANCE, n=200, ablate=1)
    assert vars(network.config) == vars(tiny_network().config)
    assert not any("forward" in vars(each) for each in network.modules())
    assert all(each.training and not each._forward_hooks and not each._forward_pre_hooks for each in network.modules())
    assert all(torch.equal(value, before[name]) for name, value in network.state_dict().items())


def test_bfloat16_is_as_close_to_float32_as_its_own_plain_pass():
    reference = shared_model()
    model = persuadable.load(tiny_network().bfloat16(), tokenizer=tiny_tokenizer())
    curve = model.curve(FRANCE, n=[1, 2, 5, 10, 40], exact=True)
    own = max(abs(prompt_gap(model, FRANCE, p.n) - prompt_gap(reference, FRANCE, p.n)) for p in curve.points)
    assert worst_error(reference, FRANCE, curve) < 2 * own + 0.05
    assert own / 3 < model.engine.noise < 0.5


def test_a_sliding_window_gets_a_note():
    assert "left the 40-token sliding window of every layer" in " ".join(
        shared_model("mistral").curve(FRANCE, n=20).notes
    )
    assert "sliding window" not in " ".join(shared_model("mistral").curve(FRANCE, n=2).notes)
