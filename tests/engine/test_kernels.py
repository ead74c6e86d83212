import pytest
import torch

from persuadable.engine.compiled import library
from persuadable.engine.model import kernels
from tests.examples import FRANCE
from tests.oracle import prompt_gap, worst_error
from tests.tiny import tiny_model

needs_onednn = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this PyTorch has no oneDNN")


@pytest.mark.parametrize("family", ["llama", "mistral", "gpt_neox", "qwen2"])
@pytest.mark.parametrize("onednn", [False, pytest.param(True, marks=needs_onednn)])
def test_without_the_compiled_kernels_either_library_matches_a_plain_pass(monkeypatch, family, onednn):
    calls, product = [], kernels.onednn_linear
    monkeypatch.setattr(kernels, "_onednn_is_faster", lambda: onednn)
    monkeypatch.setattr(library, "is_available", lambda: False)
    monkeypatch.setattr(kernels, "onednn_linear", lambda *given: calls.append(1) or product(*given))
    model = tiny_model(family)
    assert worst_error(model, FRANCE, model.curve(FRANCE, n=[1, 30, 70], exact=True)) < 1e-3
    forecast = model.curve(FRANCE, n=200).at(200)
    assert abs(forecast.gap - prompt_gap(model, FRANCE, 200)) <= forecast.error
    assert bool(calls) == onednn


def test_pytorchs_switch_turns_onednn_off(monkeypatch):
    monkeypatch.setattr(kernels, "_onednn_is_faster", lambda: True)
    assert kernels.uses_onednn(torch.zeros(1))
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        assert not kernels.uses_onednn(torch.zeros(1))
