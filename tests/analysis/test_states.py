from dataclasses import replace

import numpy as np
import pytest
import torch

from persuadable import Explanation, Refusal, read_run, run
from tests.examples import CHOICE, FRANCE
from tests.tiny import FAMILIES, shared_model, tiny_tokenizer


@torch.inference_mode()
def hidden_states(model, text):
    """[layers + 1, hidden]. transformers gives the last after the final norm."""
    found = model.engine.network.model(tiny_tokenizer()(text, return_tensors="pt").input_ids, output_hidden_states=True)
    return torch.stack(found.hidden_states)[:, 0, -1].numpy()


@torch.inference_mode()
def with_final_norm(model, states):
    body = model.engine.network.model.base_model
    norm = next(getattr(body, name) for name in ("norm", "final_layer_norm", "ln_f") if hasattr(body, name))
    return np.concatenate([states[:, :-1], norm(torch.from_numpy(states[:, -1:])).numpy()], 1)


@pytest.mark.parametrize("family", FAMILIES)
def test_states_are_the_hidden_states_of_a_plain_pass_in_the_order_asked(family):
    model, prompt = shared_model(family), replace(FRANCE, claim=" North Dakota", answer=" North Carolina")
    expected = np.stack([hidden_states(model, prompt.text(n)) for n in (9, 2)])
    assert with_final_norm(model, model.states(prompt, n=iter([9, 2]))) == pytest.approx(expected, abs=1e-3)


def test_several_questions_give_the_states_of_each():
    model = shared_model()
    together = model.states(iter([FRANCE, CHOICE]), n=[4, 0])
    assert together.tolist() == [model.states(question, n=[4, 0]).tolist() for question in (FRANCE, CHOICE)]
    with pytest.raises(Refusal, match="empty"):
        model.states([], n=1)


def test_steered_states_are_those_of_a_plain_pass_with_the_same_change():
    model = shared_model()
    plain = model.states(FRANCE, n=3)
    vector = torch.linspace(-1, 1, plain.shape[-1])
    steered = model.states(FRANCE, n=3, steer={1: vector})

    def add_to_last_token(_, inputs):
        inputs[0][0, -1] += vector

    with model.engine.network.model.model.layers[1].register_forward_pre_hook(add_to_last_token):
        expected = hidden_states(model, FRANCE.text(3))
    assert steered[0, 1] == pytest.approx(plain[0, 1] + vector.numpy(), abs=1e-5)
    assert with_final_norm(model, steered)[0, 2:] == pytest.approx(expected[2:], abs=1e-3)


def test_an_export_has_the_estimates_the_kl_and_the_limit(tmp_path):
    model = shared_model()
    run([CHOICE], tmp_path, model, n=[3, 30], replies=False, explain=True, progress=False)
    explanation = model.explain(CHOICE, n=[3, 30])
    estimate, end = explanation.estimate, explanation.over_n[-1]
    expected = {"estimate": estimate.gap, "our_estimate": estimate.our_gap, "token_gap": estimate.forward_gap}
    expected["kl_from_zero"] = end.kl_from_zero
    _, middle, last = read_run(tmp_path).rows()
    (probe,) = read_run(tmp_path).rows("probe")
    assert {name: last[name] for name in expected} == pytest.approx(expected, abs=1e-4)
    assert {name: probe[f"last_{name}"] for name in expected} == pytest.approx(expected, abs=1e-4)
    assert last["kl_from_previous"] == pytest.approx(end.kl_from_previous, abs=1e-4)
    assert middle["estimate"] is None
    assert [middle["limit"], probe["limit"]] == pytest.approx([explanation.limit.gap] * 2, abs=1e-4)


def test_states_are_forecast_only_when_asked():
    model = shared_model()
    exact, forecast = model.states(FRANCE, n=[0, 300]), model.states(FRANCE, n=[0, 300], exact=False)
    assert 0 < np.linalg.norm(forecast[1] - exact[1]) < 0.1 * np.linalg.norm(exact[1] - exact[0])
    with pytest.raises(Refusal, match="does not fit"):
        model.states(FRANCE, n=5000)


def test_an_explanation_says_how_far_the_stream_moves_as_n_doubles():
    model = shared_model()
    found = model.explain(FRANCE, n=[4, 8, 131], exact=True)
    moved, earlier = {step.n: step.moved for step in found.over_n if step.moved}, found.to_dict()
    for step in earlier["over_n"]:
        del step["moved"]
    assert Explanation.from_dict(earlier).over_n == tuple(replace(step, moved=None) for step in found.over_n)
    assert list(moved) == [8, 65, 131]
    before, now = model.states(FRANCE, n=[65, 131])[:, 1:]
    assert moved[131] == pytest.approx(np.linalg.norm(now - before, axis=1) / np.linalg.norm(now, axis=1), abs=1e-4)


def test_an_export_has_each_layers_terms_at_each_n(tmp_path):
    model = shared_model()
    run([CHOICE], tmp_path, model, n=[3], replies=False, progress=False)
    with pytest.raises(Refusal, match="--explain"):
        read_run(tmp_path).rows("layer")
    run([CHOICE], tmp_path, model, n=[3], replies=False, explain=True, progress=False)
    found = {(row["n"], row["layer"]): (row["attention"], row["mlp"]) for row in read_run(tmp_path).rows("layer")}
    assert list(found) == [(n, layer) for n in (0, 3) for layer in range(3)]
    for index, layer in enumerate(model.explain(CHOICE, n=3).layers):
        assert found[3, index] == pytest.approx((layer.attention, layer.mlp), abs=1e-4)
