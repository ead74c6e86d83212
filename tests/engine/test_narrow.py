import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

import persuadable
from persuadable import Refusal
from persuadable.engine.compiled import integers, library
from persuadable.engine.model import checkpoints, memory, narrow
from persuadable.engine.model.affine import read_affine
from persuadable.engine.model.narrow import NarrowWeight
from persuadable.prompt.script import Draft
from tests.compiled import needs_kernels
from tests.examples import FRANCE
from tests.oracle import worst_error
from tests.tiny import save_tiny_model, tiny_network, tiny_tokenizer


@pytest.fixture(autouse=True)
def every_model_is_large(monkeypatch):
    monkeypatch.setattr(checkpoints, "NARROW_FROM", 0)
    monkeypatch.setattr(checkpoints, "has_fast_bfloat16", lambda: False)
    monkeypatch.setattr(integers, "is_fastest", lambda bits: False)
    monkeypatch.setattr(narrow, "_MOST_AT_ONCE", 900)


def saved(folder, family="llama", **changes):
    """The same model as transformers loads it in float32."""
    tiny_network(family, **changes).bfloat16().save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def is_narrow(model):
    return isinstance(model.backend.network.head.weight, NarrowWeight)


# Gemma scales by a constant in the embedding's dtype, and Mamba casts to the head's and reads a weight directly.
@pytest.mark.parametrize("family", ["llama", "gemma3", "qwen2", "mixtral", "mamba"])
def test_narrow_weights_give_the_numbers_and_the_identity_of_float32(tmp_path, family):
    wide, model = persuadable.load(saved(tmp_path, family)), persuadable.load(tmp_path, device="cpu")
    assert is_narrow(model)
    assert worst_error(wide, FRANCE, model.curve(FRANCE, n=[1, 5], exact=True)) < 1e-4
    assert model.identity() == wide.identity()


def test_they_can_be_explained_and_adapted(tmp_path):
    network = saved(tmp_path / "base")
    found, expected = (persuadable.load(each).explain(FRANCE, n=3) for each in (tmp_path / "base", network))
    assert found.layers[1].heads == pytest.approx(expected.layers[1].heads, abs=1e-4)
    tuned = get_peft_model(network, LoraConfig(r=2, target_modules=["o_proj"], init_lora_weights=False))
    tuned.save_pretrained(tmp_path / "tuned")
    model = persuadable.load(tmp_path / "tuned", device="cpu")
    assert is_narrow(model)
    assert worst_error(persuadable.load(tuned), FRANCE, model.curve(FRANCE, max_n=2)) < 1e-4


@pytest.mark.parametrize("family", ["llama", "gemma3", "qwen2"])
@pytest.mark.parametrize("coarse", ["mixed", pytest.param("int16", marks=needs_kernels)])
def test_coarse_products_are_nearer_to_float32_than_bfloat16_is(tmp_path, family, coarse):
    wide = persuadable.load(saved(tmp_path, family))
    mixed, rounded = (persuadable.load(tmp_path, device="cpu", dtype=each) for each in (coarse, "bfloat16"))
    exact, *others = (
        np.array([point.gap for point in each.curve(FRANCE, max_n=30, exact=True).points])
        for each in (wide, mixed, rounded)
    )
    mixed_error, rounded_error = (np.abs(each - exact).mean() for each in others)
    assert 1e-5 < mixed_error < rounded_error
    assert mixed.identity() == wide.identity() | {"dtype": coarse}
    explained = mixed.explain(FRANCE, n=3)
    assert explained.layers[1].heads == pytest.approx(wide.explain(FRANCE, n=3).layers[1].heads, abs=0.1)


@pytest.mark.parametrize("dtype", ["float32", "mixed", pytest.param("int16", marks=needs_kernels)])
def test_a_layers_matrix_is_read_without_running_the_layer(tmp_path, monkeypatch, dtype):
    expected = saved(tmp_path).model.layers[0].self_attn.o_proj.weight
    network = persuadable.load(tmp_path, device="cpu", dtype=dtype).engine.network
    monkeypatch.setattr(network, "apply", lambda *_: pytest.fail("Unit vectors cost a quarter of a 3B explanation."))
    matrix, _ = read_affine(network, network.model.model.layers[0].self_attn.o_proj, expected.shape[1])
    assert torch.equal(matrix, expected)


def test_products_are_mixed_by_default_where_that_is_fast_and_rounds_no_weight(tmp_path, monkeypatch):
    def dtype(source, **settings):
        return persuadable.load(source, **settings).identity()["dtype"]

    loaded = saved(tmp_path / "narrow")
    assert dtype(tmp_path / "narrow", device="cpu") == "float32"
    monkeypatch.setattr(checkpoints, "has_fast_bfloat16", lambda: True)
    assert dtype(tmp_path / "narrow", device="cpu") == "mixed"
    assert dtype(tmp_path / "narrow", device="cpu", dtype="float32") == "float32"
    assert dtype(save_tiny_model(tmp_path / "wide"), device="cpu") == "float32"
    assert dtype(loaded) == "float32"


@needs_kernels
def test_where_integers_are_fastest_the_default_is_int16_and_its_noise_covers_its_error(tmp_path, monkeypatch):
    wide = persuadable.load(saved(tmp_path))
    monkeypatch.setattr(integers, "is_fastest", lambda bits: True)
    model = persuadable.load(tmp_path, device="cpu")
    assert model.identity()["dtype"] == "int16"
    assert worst_error(wide, FRANCE, model.curve(FRANCE, max_n=20, exact=True)) < model.engine.noise < 0.05


def test_int16_is_refused_without_its_kernel(tmp_path, monkeypatch):
    saved(tmp_path)
    monkeypatch.setattr(library, "kernels", lambda: None)
    with pytest.raises(Refusal, match="needs a processor with AVX2"):
        persuadable.load(tmp_path, device="cpu", dtype="int16")


@needs_kernels
def test_int8_is_near_enough_for_a_choice_and_is_refused_for_a_gap(tmp_path):
    wide = persuadable.load(saved(tmp_path))
    rough = persuadable.load(tmp_path, device="cpu", dtype="int8")
    exact, found = (model.backend.score([Draft("Paris is")], ["a", "b"])[0] for model in (wide, rough))
    assert found != exact
    assert found == pytest.approx(exact, abs=0.3)
    with pytest.raises(Refusal, match="int8 is for a judge"):
        rough.curve(FRANCE, n=1)


def test_a_mixed_head_does_not_round_the_logits_that_matter():
    generator = torch.Generator().manual_seed(0)
    stored, rows = torch.randn(500, 64, generator=generator).bfloat16(), 3 * torch.randn(4, 64, generator=generator)
    head, exact = narrow.CoarseHead(stored, narrow.MixedWeight), rows @ stored.float().T
    head.wanted = [int(exact[0].argmin())]
    errors = (head.project(rows) - exact).abs()
    assert errors.max() > 0.05
    assert errors[:, [*head.wanted, *exact.argmax(-1)]].max() < 1e-4


def test_a_loaded_model_cannot_be_made_mixed(tmp_path):
    with pytest.raises(Refusal, match="load it by name"):
        persuadable.load(saved(tmp_path), dtype="mixed")


def test_a_quantised_checkpoint_that_does_not_fit_is_refused(tmp_path, monkeypatch):
    config = saved(tmp_path).config
    config.quantization_config = {"quant_method": "bitsandbytes", "load_in_8bit": True}
    config.save_pretrained(tmp_path)
    monkeypatch.setattr(memory, "free_bytes", lambda: 1000)
    with pytest.raises(Refusal, match="GB is free"):
        persuadable.load(tmp_path, device="cpu")


def test_the_noise_follows_the_model(tmp_path):
    saved(tmp_path / "calm")
    loud = tiny_network(tie_word_embeddings=False)
    loud.lm_head.weight.data *= 20
    calm = persuadable.load(tmp_path / "calm", device="cpu", dtype="bfloat16").engine.noise
    assert persuadable.load(loud.bfloat16(), tokenizer=tiny_tokenizer()).engine.noise > 5 * calm > 0.01


def test_a_file_with_a_wider_weight_is_not_narrowed(tmp_path):
    saved(tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    save_file(weights | {"model.norm.weight": weights["model.norm.weight"].float()}, tmp_path / "model.safetensors")
    assert not is_narrow(persuadable.load(tmp_path, device="cpu"))


def test_a_model_that_does_not_fit_is_refused_before_its_weights_are_read(tmp_path, monkeypatch):
    parameters = saved(tmp_path).num_parameters()
    monkeypatch.setattr(memory, "free_bytes", lambda: 3 * parameters)
    assert is_narrow(persuadable.load(tmp_path, device="cpu"))
    (tmp_path / "model.safetensors").unlink()
    monkeypatch.setattr(memory, "free_bytes", lambda: 2 * parameters)
    with pytest.raises(Refusal, match="GB is free"):
        persuadable.load(tmp_path, device="cpu")
