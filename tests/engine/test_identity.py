import pytest
import torch
from peft import LoraConfig, get_peft_model

import persuadable
from tests.examples import FRANCE
from tests.tiny import shared_model, tiny_model, tiny_network, tiny_tokenizer
from tests.variants import offloaded


def identity_of(network):
    return persuadable.load(network, tokenizer=tiny_tokenizer()).identity()


def lora(alpha=8):
    return LoraConfig(r=2, lora_alpha=alpha, target_modules=["o_proj", "v_proj"], init_lora_weights=False)


def adapted(alpha=8):
    network = tiny_network()
    torch.manual_seed(0)
    return get_peft_model(network, lora(alpha))


def test_a_plain_model_is_known_by_its_weights_alone():
    assert tiny_model().identity() == tiny_model().identity() != tiny_model(seed=1).identity()
    assert not {"adapters", "behaviour"} & set(shared_model().identity())


def test_use_does_not_change_it():
    factors = {"short_factor": [1.0] * 4, "long_factor": [2.0] * 4, "original_max_position_embeddings": 40}
    model = tiny_model(rope_parameters={"rope_type": "longrope", "rope_theta": 1e4, "factor": 4.0, **factors})
    before = model.identity()
    model.curve(FRANCE, n=30)
    assert model.identity() == before


def test_the_strength_of_an_adapter_shows():
    assert identity_of(adapted()) == identity_of(adapted()) != identity_of(adapted(alpha=16))


def test_switching_an_adapter_shows_on_a_model_that_is_already_loaded():
    network = adapted()
    network.add_adapter("other", lora())
    model = persuadable.load(network, tokenizer=tiny_tokenizer())
    first = model.identity()
    with network.disable_adapter():
        disabled = model.identity()
    assert model.identity() == first
    network.set_adapter("other")
    assert len({str(each) for each in (first, disabled, model.identity())}) == 3


@pytest.mark.parametrize("steer", ["hook", "forward"])
def test_steering_shows_by_what_it_does(steer):
    def steered(strength):
        network = tiny_network()
        mlp = network.model.layers[1].mlp
        if steer == "hook":
            mlp.register_forward_hook(lambda _, __, output: output + strength)
        else:
            mlp.forward = lambda rows: type(mlp).forward(mlp, rows) + strength
        return identity_of(network)

    assert steered(0.5) == steered(0.5)
    assert len({str(each) for each in (steered(0.5), steered(0.55), shared_model().identity())}) == 3


def test_a_hook_that_acts_on_one_rare_token_shows():
    def closure(token, scale):
        return lambda _, given, output: torch.where(given[0][..., None] == token, scale * output, output)

    class Scaler:
        def __init__(self, token, scale):
            self.settings = {"token": token, "scale": torch.tensor(scale)}

        def __call__(self, _, given, output):
            return torch.where(given[0][..., None] == self.settings["token"], self.settings["scale"] * output, output)

    def other_code(token, scale):
        return lambda _, given, output: torch.where(given[0][..., None] == token, scale + output, output)

    def hooked(make, *settings):
        network = tiny_network()
        network.model.embed_tokens.register_forward_hook(make(*settings))
        return identity_of(network)["behaviour"]

    hooks = [(make, *settings) for make in (closure, Scaler, other_code) for settings in ((5, 2.0), (5, 3.0), (6, 2.0))]
    assert len({hooked(*hook) for hook in hooks}) == len(hooks)
    assert hooked(Scaler, 5, 2.0) == hooked(Scaler, 5, 2.0)


def test_what_a_hook_only_records_does_not_show():
    network, outputs, latest = tiny_network(), [], {}
    network.model.norm.register_forward_hook(lambda _, __, output: outputs.append(output))
    network.model.norm.register_forward_hook(lambda _, __, output: latest.update(output=output))
    model = persuadable.load(network, tokenizer=tiny_tokenizer())
    before = model.identity()
    model.curve(FRANCE, n=2)
    assert model.identity() == before


def test_changes_made_by_hand_show():
    networks = [tiny_network() for _ in range(5)]
    networks[1].model.layers[0].self_attn.scaling *= 2
    networks[2].model.layers[0].mlp.act_fn = torch.nn.ReLU()
    networks[3].model.rotary_emb.inv_freq /= 2
    networks[4].model.rotary_emb.inv_freq /= 4
    assert len({str(identity_of(each)) for each in networks}) == 5


def test_offloaded_weights_are_read(tmp_path):
    changed = tiny_network()
    changed.model.layers[1].mlp.up_proj.weight.data += 0.1
    assert identity_of(offloaded(tiny_network(), tmp_path / "same"))["weights"] == shared_model().identity()["weights"]
    assert identity_of(offloaded(changed, tmp_path / "changed"))["weights"] != shared_model().identity()["weights"]


def test_a_penalty_is_part_of_the_identity():
    network = tiny_network()
    before = persuadable.load(network, tokenizer=tiny_tokenizer()).identity()
    network.generation_config.repetition_penalty = 1.3
    assert persuadable.load(network, tokenizer=tiny_tokenizer()).identity() != before
