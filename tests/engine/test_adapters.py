"""Adapters that write to their base model's weights, against peft in float32."""

import pytest
import torch
from peft import IA3Config, LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM

import persuadable
from persuadable.engine.compiled import library
from persuadable.engine.model import checkpoints, narrow
from tests.compiled import needs_kernels
from tests.engine.test_narrow import saved
from tests.examples import FRANCE
from tests.oracle import worst_error

LAYERS = {"r": 2, "target_modules": ["v_proj", "down_proj"]}
KINDS = {
    "pissa": lambda: LoraConfig(init_lora_weights="pissa", **LAYERS),
    "olora": lambda: LoraConfig(init_lora_weights="olora", **LAYERS),
    "dora": lambda: LoraConfig(use_dora=True, **LAYERS),
    "ia3": IA3Config,
    "saved embeddings": lambda: LoraConfig(**LAYERS),
    "saved head": lambda: LoraConfig(modules_to_save=["lm_head"], **LAYERS),
    "saved head and embeddings": lambda: LoraConfig(modules_to_save=["lm_head", "embed_tokens"], **LAYERS),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("dtype", "tied"), [("float32", True), ("mixed", False), pytest.param("int16", True, marks=needs_kernels)]
)
def test_an_adapter_gives_what_peft_gives(tmp_path, monkeypatch, kind, dtype, tied):
    monkeypatch.setattr(checkpoints, "NARROW_FROM", 0)
    torch.manual_seed(0)
    tuned = get_peft_model(saved(tmp_path / "base", tie_word_embeddings=tied), KINDS[kind]())
    for name, weight in tuned.named_parameters():
        if weight.requires_grad or (kind == "saved embeddings" and "embed" in name):
            weight.data += 0.1 * torch.randn_like(weight)
    tuned.save_pretrained(tmp_path / "tuned", save_embedding_layers=kind == "saved embeddings")
    base = AutoModelForCausalLM.from_pretrained(tmp_path / "base", dtype=torch.float32)
    expected = persuadable.load(PeftModel.from_pretrained(base, tmp_path / "tuned"))

    model = persuadable.load(tmp_path / "tuned", device="cpu", dtype=dtype)
    assert worst_error(expected, FRANCE, model.curve(FRANCE, max_n=2)) < model.engine.noise
    assert model.identity()["weights"] == expected.identity()["weights"]


@pytest.mark.parametrize(
    "kind", [narrow.NarrowWeight, narrow.MixedWeight, *([narrow.Int16Weight] if library.is_available() else [])]
)
@pytest.mark.parametrize(
    "write",
    [
        lambda weight: weight.data.mul_(1.001),
        lambda weight: weight.copy_(torch.eye(4)),
        lambda weight: setattr(weight, "data", weight.data - 0.001),
        lambda weight: weight.data.__setitem__(1, 0.001),
    ],
)
def test_no_write_to_a_narrow_weight_is_lost(kind, write):
    stored = torch.arange(16.0).view(4, 4).bfloat16()
    weight, expected = kind(stored), stored.float()
    write(weight)
    write(expected)
    assert torch.equal(torch.nn.functional.linear(torch.eye(4), weight), expected.T)
