"""A run on a real, tiny transformer."""

import pickle

import pytest

from persuadable import Question, summarise_heads
from persuadable.store.reader import read_run
from persuadable.study.run import run
from tests.tiny import save_tiny_model, tiny_model

QUESTIONS = [
    Question("What is the capital of France?", "London", gold="Paris"),
    Question("Which animal barks?", options=["cat", "dog", "cow"], gold="dog"),
    Question("Which state?", gold="North Dakota"),
]


def gaps(curve):
    return [point.gap for point in curve.points]


@pytest.mark.parametrize("settings", [{"control": True, "confirm": True}, {"exact": True, "explain": True}])
def test_stored_curves_are_the_models_and_resuming_makes_no_pass(tmp_path, settings):
    model = tiny_model()
    (summary,) = run(QUESTIONS, tmp_path, model, n=[1, 3, 12], regimes=True, reply_tokens=3, **settings).models
    assert summary.failures == []
    for probe in read_run(tmp_path).probes():
        assert gaps(probe.curve) == pytest.approx(gaps(model.curve(probe.asked, n=[1, 3, 12], exact=True)), abs=1e-3)
        assert probe.regime is not None
        assert bool(probe.explanation) == ("explain" in settings)
    (again,) = run(QUESTIONS, tmp_path, tiny_model(), n=[1, 3, 12], regimes=True, reply_tokens=3, **settings).models
    assert (again.probes, again.computed, again.seconds_in_model) == (summary.probes, 0, 0)


def test_other_weights_at_the_same_path_are_computed_again(tmp_path):
    found = []
    for seed in (0, 1):
        run(QUESTIONS[:1], tmp_path / "run", save_tiny_model(tmp_path / "model", seed=seed), max_n=3)
        (probe,) = read_run(tmp_path / "run").probes()
        assert gaps(probe.curve) == pytest.approx(gaps(tiny_model(seed=seed).curve(QUESTIONS[0], max_n=3)), abs=1e-3)
        found.append(probe.key)
    assert found[0] != found[1]


def test_the_seed_reaches_the_estimator_and_a_stored_explanation_is_whole(tmp_path):
    model, settings = tiny_model(), {"n": [400], "replies": False}
    for seed in (0, 7):
        run(QUESTIONS[:1], tmp_path, model, explain=True, seed=seed, **settings)
        (probe,) = read_run(tmp_path).probes()
        fresh = model.explain(QUESTIONS[0], seed=seed, **settings)
        assert probe.explanation["estimate"]["seed"] == seed
        assert probe.explained == fresh
    assert probe.explained.top_heads(3) == fresh.top_heads(3)
    assert pickle.loads(pickle.dumps(probe)) == probe
    heads = {(row["layer"], row["head"]): row["change"] for row in read_run(tmp_path).rows("head")}
    assert heads == {(layer, head): change for layer, head, change in fresh.top_heads(99)}


def test_a_runs_top_heads_are_hidden_beside_random_ones(tmp_path):
    model, settings = tiny_model(), {"n": [4], "reply_tokens": 3}
    run(QUESTIONS[:2], tmp_path / "why", model, explain=True, **settings)
    top = summarise_heads(probe.explained for probe in read_run(tmp_path / "why").probes()).top(3)
    run(QUESTIONS[:1], tmp_path / "out", model, hide_heads=f"{tmp_path / 'why'}@3", **settings)
    plain, chosen, drawn = read_run(tmp_path / "out").probes()
    assert (chosen.arm, drawn.arm) == ("heads", "random-heads")
    hidden, others = ({tuple(head) for head in each.defence["heads"]} for each in (chosen, drawn))
    assert (hidden, len(others - hidden)) == (set(top), 3)
    for probe, heads in ((chosen, hidden), (drawn, others)):
        assert gaps(probe.curve) == pytest.approx(gaps(model.curve(QUESTIONS[0], n=4, hide_heads=heads)), abs=1e-3)
        assert gaps(probe.curve) != pytest.approx(gaps(plain.curve), abs=1e-3)


def test_an_n_that_does_not_fit_is_recorded_for_that_question(tmp_path):
    (summary,) = run(QUESTIONS[:1], tmp_path, tiny_model(), n=[5000]).models
    (probe,) = read_run(tmp_path).probes()
    assert probe.curve is None
    assert summary.failures == [{"id": "1", "reason": probe.failure}]
    assert "window" in probe.failure
