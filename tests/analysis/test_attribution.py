import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from persuadable import Refusal
from persuadable.analysis.convergence import convergence, tail_grid
from tests.examples import FRANCE
from tests.oracle import hooked_terms, log_probabilities, prompt_gap
from tests.tiny import FAMILIES, shared_model, tiny_model, tiny_tokenizer


def total(found):
    return found.embedding + found.bias + sum(layer.attention + layer.mlp for layer in found.layers)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_parts_sum_to_the_models_own_gap(family):
    model, tokenizer = shared_model(family), tiny_tokenizer()
    found = model.explain(FRANCE, n=[3, 25], exact=True)
    with torch.inference_mode():
        logits = model.engine.network.model(**tokenizer(FRANCE.text(25), return_tensors="pt")).logits[0, -1].double()
    if family == "gemma2":
        logits = 8 * torch.atanh(logits / 8)
    claim, answer = logits[tokenizer(" London Paris", add_special_tokens=False).input_ids]
    assert total(found) == pytest.approx(float(claim - answer), abs=1e-3)
    assert found.token_gap == pytest.approx(total(found), abs=1e-3)
    assert found.gap == pytest.approx(prompt_gap(model, FRANCE, 25), abs=1e-3)
    for layer in found.layers:
        assert np.sum(list(layer.head_regions.values()), 0) == pytest.approx(layer.heads, abs=1e-4)
        if family not in ("gpt_neox", "gpt2", "gpt_oss"):
            assert sum(layer.heads) == pytest.approx(layer.attention, abs=1e-3)


@pytest.mark.parametrize("family", ["llama", "qwen3", "mistral", "phi3", "gpt_neox", "olmo2"])
def test_layers_and_heads_match_hooks_on_a_plain_pass(family):
    model = shared_model(family)
    found = model.explain(FRANCE, n=12, exact=True)
    start, end = (hooked_terms(model, FRANCE, n) for n in (0, 12))
    for name in ("attention", "mlp", "heads"):
        assert np.array([getattr(layer, name) for layer in found.layers]) == pytest.approx(end[name], abs=1e-3)
    changes = np.array([layer.head_changes for layer in found.layers])
    assert changes == pytest.approx(end["heads"] - start["heads"], abs=1e-3)


def test_regions_match_the_plain_attention_weights():
    model = shared_model()
    found = model.explain(FRANCE, n=12, exact=True)
    tokens, ids = found.curve.tokens, tiny_tokenizer()(FRANCE.text(12), return_tensors="pt")
    with torch.inference_mode():
        attentions = model.engine.network.model(**ids, output_attentions=True).attentions
    for layer, weights in zip(found.layers, attentions, strict=True):
        parts = weights[0, :, -1].split([tokens.prefix, 12 * tokens.loop, tokens.suffix], dim=1)
        assert np.array(list(layer.head_shares.values())) == pytest.approx(
            np.array([p.sum(1) for p in parts]), abs=1e-4
        )


def test_a_forecast_split_sums_too_and_is_labelled():
    model = shared_model()
    forecast, exact = (model.explain(FRANCE, n=500, exact=each) for each in (False, True))
    assert not forecast.exact
    assert "forecast" in repr(forecast)
    assert total(forecast) == pytest.approx(forecast.gap, abs=1e-3)
    assert forecast.top_heads(1)[0][:2] == exact.top_heads(1)[0][:2]
    assert forecast.convergence is None
    assert exact.convergence.tail_points >= 10
    stored = json.loads(json.dumps(exact.to_dict(), allow_nan=False))
    assert stored.keys() >= {"n", "gap", "token_gap", "embedding", "bias", "layers"}


def test_long_answers_are_split_where_they_first_differ():
    model, prompt = shared_model(), replace(FRANCE, claim=" North Dakota", answer=" North Carolina")
    found = model.explain(prompt, n=4, exact=True)
    at_difference = replace(FRANCE, suffix=FRANCE.suffix + " North", claim=found.claim_token, answer=found.answer_token)
    assert found.token_index >= 1
    assert total(found) == pytest.approx(prompt_gap(model, at_difference, 4), abs=1e-3)
    assert "where they part" in " ".join(found.notes)


def test_a_split_that_does_not_sum_is_an_error():
    model = tiny_model()
    model.explain(FRANCE, n=2)
    model.engine.network.model.model.layers[1].register_forward_hook(lambda _, __, output: output + 3)
    with pytest.raises(Refusal, match="parts miss the gap"):
        model.explain(FRANCE, n=2)


def test_kl_matches_plain_distributions():
    model = shared_model()
    network, tokenizer = model.engine.network.model, tiny_tokenizer()
    zero, two, nine = (log_probabilities(network, tokenizer(FRANCE.text(n)).input_ids)[-1] for n in (0, 2, 9))
    step = model.explain(FRANCE, n=[2, 9], exact=True).over_n[-1]
    assert step.kl_from_zero == pytest.approx(float(nine.exp() @ (nine - zero)), abs=1e-4)
    assert step.kl_from_previous == pytest.approx(float(nine.exp() @ (nine - two)), abs=1e-4)


def test_convergence_tells_settled_terms_from_drifting_ones():
    counts = np.array([0, 10, *tail_grid(1000)])
    terms = np.stack([1 - np.exp(-counts / 20), (counts / 1000) ** 0.3, (counts / 1000) ** 2], axis=1)
    found = convergence(counts, terms, terms[:, :1])
    assert found.attention == pytest.approx((2 / 3, 2 / 3, 1 / 3))
    assert found.mlp == (1, 1, 1)
    assert convergence(counts[::2], terms[::2], terms[::2]) is None


def test_ablation_matches_a_plain_pass_with_a_mask_for_each_head():
    model = tiny_model()
    found = model.explain(FRANCE, n=10, exact=True, ablate=3)
    ablation, tokens = found.ablation, found.curve.tokens
    assert ablation.gap_before == pytest.approx(found.gap, abs=1e-3)
    loop_end = tokens.prefix + 10 * tokens.loop
    length = loop_end + tokens.suffix
    for index, layer in enumerate(model.engine.network.model.model.layers):
        mask = torch.full((length, length), -torch.inf).triu(1).repeat(1, 4, 1, 1)
        mask[0, [head for at, head in ablation.heads if at == index], loop_end:, tokens.prefix : loop_end] = -torch.inf
        layer.self_attn.register_forward_pre_hook(
            lambda _, given, named, mask=mask: (given, {**named, "attention_mask": mask}), with_kwargs=True
        )
    assert ablation.gap == pytest.approx(prompt_gap(model, FRANCE, 10), abs=1e-3)
    assert abs(ablation.gap - found.gap) > 0.01


def test_a_model_outside_the_theorem_gets_what_still_holds():
    found = shared_model("gpt2").explain(FRANCE, n=5)
    assert (found.estimate, found.limit) == (None, None)
    assert "needs rotary positions" in " ".join(found.notes)
