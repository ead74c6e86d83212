"""Forecasts get finer until they are good enough, and copies that turn into sinks are computed."""

from dataclasses import replace

import pytest
import torch

import persuadable
from persuadable import Refusal
from persuadable.engine import passes
from persuadable.engine.forecast import scout
from persuadable.engine.forecast.placement import Density, choose_anchors
from tests.engine.test_forecast import gaps_with, recorded_packings, tree_of
from tests.examples import FRANCE
from tests.oracle import prompt_gap
from tests.tiny import shared_model, tiny_model, tiny_network, tiny_tokenizer

N = 300


def model_with_sinks():
    """From the second layer on, the last token of one copy in five is unlike that of all the others."""
    network, tree = tiny_network(), tree_of(shared_model(), [N])
    offset = 30 * torch.randn(network.config.hidden_size, generator=torch.Generator().manual_seed(0))

    def add_sinks(_, __, keywords, output):
        copy, place = (
            each(keywords["position_ids"] - tree.prefix, tree.period) for each in (torch.floor_divide, torch.remainder)
        )
        return output + offset * ((place == tree.period - 1) & (copy % 5 == 4) & (copy > 20))[..., None]

    network.model.layers[0].register_forward_hook(add_sinks, with_kwargs=True)
    return persuadable.load(network, tokenizer=tiny_tokenizer())


def test_a_token_that_jumps_is_computed_in_the_copies_where_it_does(monkeypatch):
    model = model_with_sinks()
    truth, packings = prompt_gap(model, FRANCE, N), recorded_packings(model, monkeypatch)
    point = model.curve(FRANCE, n=N).at(N)
    tree, singles = packings[-1].tree, packings[-1].anchors.singles
    assert set(range(tree.prefix + 25 * tree.period - 1, len(tree.trunk) - tree.period, 5 * tree.period)) <= set(
        singles
    )
    assert len(singles) < N / 2
    assert abs(point.gap - truth) <= point.error < 0.5
    monkeypatch.setattr(passes, "_SCOUTED_SHARE_OF_LAYERS", 0)
    assert model.curve(FRANCE, n=N).at(N).error > 1


def test_jumps_past_the_limit_leave_the_gap_unknown_and_a_precision_computes_it(monkeypatch):
    monkeypatch.setattr(scout, "_MOST_UNITS", 30)
    model, n = model_with_sinks(), 2 * N
    curve = model.curve(FRANCE, n=n)
    assert f"The gap is unknown at N = {n}" in " ".join(curve.notes)
    computed = model.curve(FRANCE, n=n, precision=1).at(n)
    assert abs(computed.gap - prompt_gap(model, FRANCE, n)) <= computed.error + 1e-3 <= 1.001


def test_single_tokens_are_never_grouped_and_every_token_counts_once():
    model = shared_model()
    tree = tree_of(model, [N])
    few = choose_anchors(tree, Density(4, 2.0, 2, (), sharp=2))
    chosen = replace(few, singles=tuple(range(few.exact_length, len(tree.trunk))))
    assert gaps_with(model, tree, chosen)[0] == pytest.approx(prompt_gap(model, FRANCE, N), abs=1e-3)


def test_a_precision_refines_the_reply_with_the_gap():
    model, settings = shared_model(), {"n": N, "replies": True, "reply_tokens": 4}
    assert not model.curve(FRANCE, **settings).at(N).reply.exact
    refined = model.curve(FRANCE, precision=0.0502, **settings).at(N)
    assert refined.exact
    assert refined.reply == model.curve(FRANCE, exact=True, **settings).at(N).reply


@pytest.mark.parametrize("precision", [0.01, 0.055, 0.1])
def test_no_band_is_wider_than_the_precision(precision):
    model = shared_model()
    for point in model.curve(FRANCE, n=[150, N], precision=precision).points:
        assert abs(point.gap - prompt_gap(model, FRANCE, point.n)) <= point.error + 1e-3
        assert point.error <= precision


def test_a_forecast_that_is_good_enough_takes_one_pass(monkeypatch):
    model = tiny_model(num_hidden_layers=1)
    packings = recorded_packings(model, monkeypatch)
    assert not model.curve(FRANCE, n=N).at(N).exact
    assert len(packings) == 1


@pytest.mark.parametrize("precision", [0, -1, float("nan"), "fine"])
def test_a_precision_is_a_number_above_zero(precision):
    with pytest.raises(Refusal, match="--precision"):
        shared_model().curve(FRANCE, precision=precision)
