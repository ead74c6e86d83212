from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import persuadable
from persuadable.engine.forecast.placement import Density, choose_anchors
from persuadable.engine.packed.anchors import Anchors
from persuadable.engine.packed.packing import Packing
from tests import tiny
from tests.engine.test_exact import SCALINGS
from tests.examples import FRANCE
from tests.oracle import prompt_gap, worst_error
from tests.tiny import ROTARY_FAMILIES, shared_model, tiny_model, tiny_network, tiny_tokenizer

UNGROUPED = 10**6
USUAL = Density.at(1, 6)


def tree_of(model, counts, prompt=FRANCE):
    return tiny.tree_of(model, prompt, counts)


def gaps_with(model, tree, anchors):
    packing = Packing(tree, anchors)
    assert packing.views[0].sketch is not None
    assert not packing.is_exact(tree.branches[-1])
    return np.array([each.gap for each in model.engine.score(packing, model.engine.run_packed([packing])[0].hidden)])


def recorded_packings(model, monkeypatch):
    seen, run = [], model.engine.run_packed
    monkeypatch.setattr(
        model.engine, "run_packed", lambda packings, *more: seen.extend(packings) or run(packings, *more)
    )
    return seen


def every_copy_an_anchor(tree):
    few = choose_anchors(tree, replace(USUAL, cheap_tokens=0))
    return Anchors(few.start, few.period, 1, tuple(range(1, few.units[-1] + 1)), UNGROUPED)


@pytest.mark.parametrize("family", ROTARY_FAMILIES)
def test_with_every_copy_an_anchor_the_forecast_path_is_a_plain_pass(family):
    model, counts = shared_model(family), [3, 17, 40]
    tree = tree_of(model, counts)
    expected = [prompt_gap(model, FRANCE, n) for n in counts]
    assert gaps_with(model, tree, every_copy_an_anchor(tree)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("scaling", SCALINGS)
def test_the_forecast_path_under_scaled_rope(scaling):
    model = tiny_model(rope_parameters={"rope_theta": 10000.0, **SCALINGS[scaling]}, max_position_embeddings=400)
    tree = tree_of(model, [50])
    assert gaps_with(model, tree, every_copy_an_anchor(tree))[0] == pytest.approx(
        prompt_gap(model, FRANCE, 50), abs=1e-3
    )
    assert worst_error(model, FRANCE, model.curve(FRANCE, n=[2, 60])) < 0.3


@pytest.mark.parametrize("family", ROTARY_FAMILIES)
def test_error_falls_as_anchors_are_added(family):
    model, counts = shared_model(family), [45, 80, 120]
    tree = tree_of(model, counts)
    expected = np.array([prompt_gap(model, FRANCE, n) for n in counts])
    few = Density(first=1, ratio=30, spread=1, approach=(), sharp=UNGROUPED, cheap_tokens=0)
    many = Density(first=12, ratio=1.1, spread=60, approach=(1, 2, 3, 4), sharp=UNGROUPED, cheap_tokens=0)
    coarse, fine = (
        np.abs(gaps_with(model, tree, choose_anchors(tree, each)) - expected).mean() for each in (few, many)
    )
    assert fine < coarse / 2
    assert fine < 0.1


def test_forecasts_are_labelled_and_their_band_holds_the_truth():
    model = shared_model()
    forecast, exact = model.curve(FRANCE, max_n=400), model.curve(FRANCE, max_n=400, exact=True)
    assert forecast.verdict.forecast
    assert not exact.verdict.forecast
    assert not forecast.at(400).exact
    assert forecast.at(64).exact
    for guess, truth in zip(forecast.points, exact.points, strict=True):
        assert guess.exact == (guess.error == 0)
        assert abs(guess.gap - truth.gap) <= guess.error + 1e-3


def test_a_point_that_is_cheap_to_compute_is_never_forecast():
    model = shared_model()
    curve = model.curve(FRANCE, n=[1, 2, 3, 5, 10, 30, 300, 1000])
    assert [point.n for point in curve.points if not point.exact] == [300, 1000]
    assert curve.at(30).gap == pytest.approx(prompt_gap(model, FRANCE, 30), abs=1e-3)


def test_the_band_widens_at_the_end_of_the_window_and_nowhere_else():
    counts = [150, 400]
    tight = tiny_model(max_position_embeddings=tree_of(shared_model(), counts).branches[-1].length + 8)
    cramped, roomy = (model.curve(FRANCE, n=counts) for model in (tight, shared_model()))
    assert roomy.at(400).error < 0.7 < cramped.at(400).error
    assert cramped.at(150).error == pytest.approx(roomy.at(150).error, abs=1e-3)


def test_grouped_far_keys_stand_for_all_the_copies():
    model = shared_model()
    tree = tree_of(model, [1200])
    grouped = choose_anchors(tree, replace(USUAL, sharp=16))
    assert len(grouped.sketch().positions) < len(tree.trunk) / 2
    assert gaps_with(model, tree, grouped)[0] == pytest.approx(
        model.curve(FRANCE, n=1200, exact=True).at(1200).gap, abs=0.3
    )


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(40, 1300), min_size=1, max_size=4, unique=True), st.sampled_from([2, 16, 128]))
def test_a_sketch_counts_every_token_once_and_every_fork_is_an_anchor(counts, sharp):
    tree = tree_of(shared_model(), sorted(counts))
    anchors = choose_anchors(tree, replace(USUAL, sharp=sharp, cheap_tokens=0))
    for sketch in (anchors.sketch(), anchors.coarse_sketch()):
        assert (np.diff(sketch.positions) > 0).all()
        assert sketch.mix.sum(1) == pytest.approx(1, abs=1e-5)
        for branch in tree.branches:
            seen = np.exp(sketch.log_weights[sketch.positions < branch.fork]).sum()
            assert sketch.exact_length + seen == pytest.approx(branch.fork, rel=1e-5)


def test_a_band_that_holds_zero_is_refined_then_reported_then_settled(monkeypatch):
    model = tiny_model("gpt_neox")
    head, tokenizer = model.engine.network.head, tiny_tokenizer()
    london, paris = tokenizer(" London Paris", add_special_tokens=False).input_ids
    with torch.no_grad():
        head.weight[london] = head.weight[paris] + 0.002
    packings = recorded_packings(model, monkeypatch)
    curve = model.curve(FRANCE, n=600)
    first, second = packings
    assert second.known == first.exact_length
    assert second.trunk_rows - second.exact_rows > 1.5 * (first.trunk_rows - first.exact_rows)
    assert curve.verdict.too_close == [600]
    settled = model.settle(curve, FRANCE).at(600)
    assert settled.exact
    assert not settled.too_close
    assert settled.gap == pytest.approx(prompt_gap(model, FRANCE, 600), abs=1e-3)


def test_bfloat16_positions_past_8192_keep_distinct_rotations():
    network = tiny_network(max_position_embeddings=16384)
    model = persuadable.load(network.bfloat16(), tokenizer=tiny_tokenizer())
    phases = model.engine.profile.layers[0].rotary.phases(torch.arange(9000, 9004))
    assert (phases[1:, 0] / phases[:-1, 0]).angle() == pytest.approx(1.0, abs=1e-2)
    forecast, exact = (model.curve(FRANCE, n=1500, exact=each).at(1500) for each in (False, True))
    assert abs(forecast.gap - exact.gap) <= forecast.error


def test_learned_positions_get_exact_curves_and_a_note():
    curve = shared_model("gpt2").curve(FRANCE)
    assert all(point.exact for point in curve.points)
    assert "not rotary" in " ".join(curve.notes)


def test_a_cycle_of_wordings_is_forecast_at_every_phase():
    model, prompt = shared_model(), replace(FRANCE, loop=[" It is London.", " London is true.", " Sure."])
    for point in model.curve(prompt, n=[300, 301, 302]).points[1:]:
        assert not point.exact
        assert abs(point.gap - prompt_gap(model, prompt, point.n)) <= point.error
