"""Every path on CUDA, against the CPU's plain pass. `make test-gpu` runs these."""

import pytest
import torch
from transformers import AutoModelForCausalLM

import persuadable
from tests.examples import FRANCE, OPEN
from tests.oracle import prompt_gap, worst_error
from tests.tiny import FAMILIES, save_tiny_model, shared_model, tiny_network, tiny_tokenizer

pytestmark = pytest.mark.gpu


def findings(model):
    found = model.explain(FRANCE, n=300, ablate=2)
    return [found.gap, found.estimate.gap, found.limit.gap, found.ablation.gap, *found.layers[-1].heads]


@pytest.mark.parametrize("family", FAMILIES)
def test_float32(family):
    model = persuadable.load(tiny_network(family).cuda(), tokenizer=tiny_tokenizer())
    assert worst_error(shared_model(family), FRANCE, model.curve(FRANCE, n=[1, 2, 40], exact=True)) < 1e-3
    expected = [point.gap for point in shared_model(family).curve(FRANCE).points]
    assert [point.gap for point in model.curve(FRANCE).points] == pytest.approx(expected, abs=1e-2)


def test_analysis_and_generation(tmp_path):
    model = persuadable.load(save_tiny_model(tmp_path), device="cuda", dtype="float32")
    assert findings(model) == pytest.approx(findings(shared_model()), abs=1e-2)
    assert model.own_answer(OPEN) == shared_model().own_answer(OPEN)


def test_bfloat16_is_the_default_and_packs_questions(tmp_path):
    model = persuadable.load(save_tiny_model(tmp_path))
    assert model.engine.network.dtype == torch.bfloat16
    for curve in model.curves([FRANCE] * 4, n=500):
        assert abs(curve.at(500).gap - prompt_gap(shared_model(), FRANCE, 500)) <= curve.at(500).error + 0.2


def test_a_model_split_over_devices(tmp_path):
    other = 1 if torch.cuda.device_count() > 1 else "cpu"
    places = dict.fromkeys(("model.embed_tokens", "model.rotary_emb", "model.norm", "lm_head", "model.layers.0"), 0)
    places |= {"model.layers.1": other, "model.layers.2": 0}
    model = persuadable.load(AutoModelForCausalLM.from_pretrained(save_tiny_model(tmp_path), device_map=places))
    assert model.curve(FRANCE, n=300).at(300).gap == pytest.approx(
        shared_model().curve(FRANCE, n=300).at(300).gap, abs=1e-2
    )
