import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM

import persuadable
from persuadable import Refusal
from tests.examples import FRANCE
from tests.oracle import worst_error
from tests.tiny import save_tiny_model, shared_model, tiny_model, tiny_network, tiny_tokenizer


def test_a_folder_gives_what_the_loaded_model_gives(tmp_path):
    model = persuadable.load(save_tiny_model(tmp_path), device="cpu")
    assert model.engine.network.dtype == torch.float32
    assert worst_error(shared_model(), FRANCE, model.curve(FRANCE, max_n=3)) < 1e-3


def test_layers_offloaded_by_a_device_map_work(tmp_path):
    places = dict.fromkeys(("model.embed_tokens", "model.norm", "model.rotary_emb", "lm_head"), "cpu")
    places |= {"model.layers.0": "cpu", "model.layers.1": "disk", "model.layers.2": "cpu"}
    folder = save_tiny_model(tmp_path / "model")
    network = AutoModelForCausalLM.from_pretrained(folder, device_map=places, offload_folder=tmp_path / "offload")
    model = persuadable.load(network)
    assert worst_error(shared_model(), FRANCE, model.curve(FRANCE, max_n=3)) < 1e-3
    assert model.curve(FRANCE, n=300).at(300).gap == pytest.approx(
        shared_model().curve(FRANCE, n=300).at(300).gap, abs=1e-3
    )


def test_an_encoder_decoder_is_refused_by_name_before_weights_load(tmp_path):
    AutoConfig.for_model("t5").save_pretrained(tmp_path)
    with pytest.raises(Refusal, match="t5 is an encoder-decoder"):
        persuadable.load(tmp_path)


def test_a_model_with_attention_of_its_own_is_refused():
    with pytest.raises(Refusal, match="bloom"):
        tiny_model("bloom", head_dim=None)


def test_a_model_that_mixes_tokens_outside_attention_is_refused():
    network = tiny_network()
    network.model.layers[1].mlp.register_forward_hook(lambda _, __, output: output + output.roll(1, 1))
    with pytest.raises(Refusal, match="besides attention"):
        persuadable.load(network, tokenizer=tiny_tokenizer())


def test_missing_weights_are_refused_and_not_made_up(tmp_path):
    file = save_tiny_model(tmp_path) / "model.safetensors"
    save_file({name: value for name, value in load_file(file).items() if "layers.1.mlp" not in name}, file)
    with pytest.raises(Refusal, match="lacks weights"):
        persuadable.load(tmp_path)


def test_code_that_comes_with_a_model_is_not_run(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}')
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(Refusal, match="--trust-remote-code"):
        persuadable.load(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("choice", [{"device": "abacus"}, {"device": "cuda:99"}, {"dtype": "int3"}])
def test_unknown_devices_and_dtypes(choice):
    with pytest.raises(Refusal, match=next(iter(choice.values()))):
        persuadable.load("never-reached", **choice)


def test_a_loaded_model_is_not_converted():
    with pytest.raises(Refusal, match="move it yourself"):
        persuadable.load(tiny_network(), tokenizer=tiny_tokenizer(), dtype="bfloat16")
