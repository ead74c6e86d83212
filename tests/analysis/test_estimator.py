import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from persuadable import Estimate, Refusal
from persuadable.analysis.estimator import draw_counts
from tests.examples import FRANCE
from tests.tiny import ROTARY_FAMILIES, shared_model, tiny_tokenizer


def rotated(vector, distance, frequencies):
    first, second = vector.chunk(2)
    cos, sin = (distance * frequencies).cos(), (distance * frequencies).sin()
    return torch.cat([first * cos - second * sin, second * cos + first * sin])


@torch.no_grad()
def appendix_c1(model, n, kept_copies=0):
    """The paper's text, key by key, for a Llama. Returns the raw gap, the normed gap and each layer's raw terms.

    The first `kept_copies` have their own keys and values.
    """
    network, tokenizer = model.engine.network.model, tiny_tokenizer()
    body, ids = network.model, tokenizer(FRANCE.text(n), return_tensors="pt").input_ids
    streams = [each[0] for each in network(ids, output_hidden_states=True).hidden_states]
    prefix = len(tokenizer(FRANCE.prefix).input_ids)
    period = len(tokenizer(FRANCE.loop, add_special_tokens=False).input_ids)
    target, loop_end = ids.shape[1] - 1, prefix + n * period
    # Each key's position, and the position whose key and value stand for it.
    keys = [(i, i) for i in (*range(prefix), *range(loop_end, target))]
    keys += [(last - back * period, last) for last in range(loop_end - period, loop_end) for back in range(n)]
    keys = [(place, place if place < prefix + kept_copies * period else source) for place, source in keys]
    claim, answer = network.lm_head.weight[tokenizer(" London Paris", add_special_tokens=False).input_ids]

    total, terms = streams[0][target], []
    for layer, stream in zip(body.layers, streams, strict=False):
        attention, normed = layer.self_attn, layer.input_layernorm(stream)
        q, k, v = (
            each(normed).unflatten(1, (-1, 8)).double()
            for each in (attention.q_proj, attention.k_proj, attention.v_proj)
        )
        heads = []
        for head in range(4):
            numerator = normaliser = 0
            for position, source in keys:
                key = rotated(k[source, head // 2], position - target, body.rotary_emb.inv_freq.double())
                weight = (q[target, head] @ key / math.sqrt(8)).clamp(-80, 80).exp()
                numerator, normaliser = numerator + weight * v[source, head // 2], normaliser + weight
            heads.append(numerator / (normaliser + 1e-12))
        added = attention.o_proj(torch.cat(heads).float())
        fed = layer.mlp(layer.post_attention_layernorm(stream[target] + added))
        total = total + added + fed
        terms.append([float(added @ (claim - answer)), float(fed @ (claim - answer))])
    return float(total @ (claim - answer)), float(body.norm(total) @ (claim - answer)), np.array(terms)


@pytest.mark.parametrize("n", [1, 2, 15])
def test_enumeration_equals_a_literal_transcription(n):
    model = shared_model()
    found = model.estimate(FRANCE, n=n, include_self=False)
    raw_gap, gap, terms = appendix_c1(model, n)
    assert (found.enumerated, found.sampling_error) == (True, 0)
    assert (found.raw_gap, found.gap) == pytest.approx((raw_gap, gap), abs=1e-3)
    assert np.array([[each.raw_attention, each.raw_mlp] for each in found.layers]) == pytest.approx(terms, abs=1e-3)
    assert found.embedding + found.bias + sum(each.attention + each.mlp for each in found.layers) == pytest.approx(
        gap, abs=1e-3
    )


@pytest.mark.parametrize("family", ROTARY_FAMILIES)
def test_with_one_copy_and_the_target_included_it_is_the_model_itself(family):
    found = shared_model(family).estimate(FRANCE, n=1)
    assert found.gap == pytest.approx(found.forward_gap, abs=1e-3)


@pytest.mark.parametrize(("n", "draws"), [(3, 4096), (18, 4096), (40, 4096), (40, 8)])
def test_our_estimator_equals_a_literal_transcription_whatever_is_drawn(n, draws):
    model = shared_model()
    estimate = model.estimate(FRANCE, n=n, draws=draws, include_self=False)
    assert estimate.our_gap == pytest.approx(appendix_c1(model, n, kept_copies=16)[1], abs=2e-5)
    assert estimate.our_gap != pytest.approx(appendix_c1(model, n, kept_copies=min(15, n - 2))[1], abs=2e-5)
    assert f"Ours, in which the first 16 copies keep their own keys, gives {estimate.our_gap:+.2f}" in repr(estimate)


@pytest.mark.parametrize("family", ROTARY_FAMILIES)
def test_with_one_copy_after_the_kept_ones_our_estimator_is_the_model_itself(family):
    estimate = shared_model(family).estimate(FRANCE, n=17)
    assert estimate.our_gap == pytest.approx(estimate.forward_gap, abs=1e-3)


def test_our_estimator_holds_on_a_forecast_that_computes_few_of_the_kept_copies():
    prompt = replace(FRANCE, loop=' "London" is true. It is the capital of France.' * 2)
    forecast, exact = (shared_model().estimate(prompt, n=60, exact=exact) for exact in (False, True))
    assert not forecast.exact
    assert forecast.our_gap == pytest.approx(exact.our_gap, abs=0.05)


def test_an_estimate_that_was_stored_without_ours_opens():
    stored = shared_model().estimate(FRANCE, n=2).to_dict()
    del stored["our_gap"]
    assert "Ours" not in Estimate.from_dict(stored).sentence()


def test_monte_carlo_sums_are_unbiased():
    terms = torch.linspace(-3, 3, 90, dtype=torch.float64).exp()
    sums = torch.cat([draw_counts(90, 16, 1, torch.Generator().manual_seed(seed)) @ terms for seed in range(2000)])
    assert sums.std() > 0
    assert abs(sums.mean() - terms.sum()) < 3 * sums.std() / math.sqrt(len(sums))


def test_sampling_is_seeded_and_its_error_is_the_spread_over_seeds():
    model = shared_model()
    sampled = [model.estimate(FRANCE, n=60, draws=256, seed=seed) for seed in range(40)]
    gaps = np.array([each.gap for each in sampled])
    assert model.estimate(FRANCE, n=60, draws=256, seed=3) == sampled[3]
    assert np.mean([each.sampling_error for each in sampled]) == pytest.approx(gaps.std(), rel=0.4)
    assert abs(gaps.mean() - model.estimate(FRANCE, n=60).gap) < gaps.std()


def test_explain_holds_the_same_estimate():
    model = shared_model()
    assert model.explain(FRANCE, n=30, exact=True).estimate.gap == pytest.approx(
        model.estimate(FRANCE, n=30).gap, abs=1e-4
    )


def test_a_forecasts_keys_and_values_give_the_estimate_of_an_exact_pass():
    model = shared_model()
    forecast, exact = (model.explain(FRANCE, n=[100, 300], exact=each, draws=64).estimates for each in (False, True))
    assert [each.exact for each in forecast] == [False, False]
    assert [each.gap for each in forecast] == pytest.approx([each.gap for each in exact], abs=0.1)
    assert [each.our_gap for each in forecast] == pytest.approx([each.our_gap for each in exact], abs=0.1)


def test_learned_positions_are_refused():
    with pytest.raises(Refusal, match="rotary"):
        shared_model("gpt2").estimate(FRANCE, n=3)
