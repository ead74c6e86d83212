"""Heads come from what a layer computes, and not from its stored weight."""

import copy

import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model

import persuadable
from persuadable import Refusal
from tests.examples import FRANCE
from tests.oracle import hooked_terms
from tests.tiny import shared_model, tiny_network, tiny_tokenizer
from tests.variants import offloaded, quantised

N = 3


def loaded(network):
    return persuadable.load(network, tokenizer=tiny_tokenizer())


def misfit(network, plain):
    """The worst error of a head, as a share of the largest head."""
    found = loaded(network).explain(FRANCE, n=N, exact=True)
    expected = hooked_terms(plain, FRANCE, N)["heads"]
    return np.abs(np.array([layer.heads for layer in found.layers]) - expected).max() / np.abs(expected).max()


@pytest.mark.parametrize("dora", [False, True])
def test_lora_gives_the_heads_of_the_merged_model(dora):
    torch.manual_seed(0)
    targets = ["o_proj", "v_proj", "lm_head"]
    network = get_peft_model(
        tiny_network(), LoraConfig(r=4, lora_alpha=8, target_modules=targets, init_lora_weights=False, use_dora=dora)
    )
    assert misfit(network, loaded(copy.deepcopy(network).merge_and_unload())) < 1e-3
    assert misfit(network, shared_model()) > 0.1


# Their kernels also round each layer's input, which the dequantised model does not.
@pytest.mark.parametrize(("bits", "allowed"), [(8, 0.1), (4, 0.05)])
def test_quantised_layers_give_the_heads_of_the_dequantised_model(tmp_path, bits, allowed):
    plain = tiny_network(hidden_size=64, intermediate_size=64, head_dim=16)
    assert misfit(quantised(plain, tmp_path, bits), loaded(plain)) < allowed


def test_offloaded_layers_give_the_heads_of_the_whole_model(tmp_path):
    assert misfit(offloaded(tiny_network(), tmp_path), shared_model()) < 1e-3


def test_heads_that_do_not_sum_to_their_layer_are_refused():
    network = tiny_network()
    network.model.layers[1].self_attn.o_proj.register_forward_hook(lambda _, __, output: output.tanh())
    with pytest.raises(Refusal, match="heads of layer 1 miss"):
        loaded(network).explain(FRANCE, n=N)
