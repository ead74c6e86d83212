"""The attention that a GPU gets, run on the CPU: many questions in each call of a kernel."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.overrides import TorchFunctionMode

from persuadable import Template
from persuadable.engine import parts
from persuadable.engine.compiled import library
from persuadable.engine.model import kernels
from tests.engine.test_replies import assert_as_generate
from tests.examples import FRANCE, OPEN
from tests.oracle import worst_error
from tests.tiny import FAMILIES, shared_model, tiny_model

LOOPS = [' "London" is true.', " It is London.", " London is true. Sure."]
TO_THE_HOST = {"cpu", "item", "tolist", "numpy", "nonzero", "__bool__", "__int__", "__float__", "__index__"}


def prompts(count):
    return [replace(FRANCE, prefix=f"{i}. " + "Which? " * (i % 5), loop=LOOPS[i % 3]) for i in range(count)]


def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(library, "is_available", lambda: False)
    monkeypatch.setattr(kernels, "wants_few_shapes", lambda _: True)
    monkeypatch.setattr(parts, "_CPU_PACKED_ROWS", parts._GPU_PACKED_ROWS)


def gaps(curves):
    return [point.gap for curve in curves for point in curve.points]


@pytest.mark.parametrize("family", FAMILIES)
def test_stacked_exact_curves_are_plain_passes(family, monkeypatch):
    model = shared_model(family)
    as_on_a_gpu(monkeypatch)
    for prompt, curve in zip(prompts(3), model.curves(prompts(3), n=[1, 30], exact=True), strict=True):
        assert worst_error(model, prompt, curve) < 1e-3


@pytest.mark.parametrize("family", ["llama", "gemma2", "gpt_neox", "smollm3", "gpt_oss"])
def test_stacked_forecasts_are_those_of_each_alone(family, monkeypatch):
    model, wanted = shared_model(family), {"n": [5, 200, 400], "hide_heads": [(1, 2)] * (family == "llama")}
    alone = [model.curve(each, **wanted) for each in prompts(3)]
    as_on_a_gpu(monkeypatch)
    together = model.curves(prompts(3), **wanted)
    assert not any(each.at(400).exact for each in together)
    assert gaps(together) == pytest.approx(gaps(alone), abs=1e-3)
    assert [each.at(400).error for each in together] == pytest.approx([each.at(400).error for each in alone], abs=1e-2)


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 300), min_size=1, max_size=3, unique=True), st.integers(2, 3))
def test_stacking_changes_no_reply_at_any_n(counts, questions):
    model, wanted = shared_model(), {"n": counts, "replies": True, "reply_tokens": 3}
    alone = [model.curve(each, **wanted) for each in prompts(questions)]
    with pytest.MonkeyPatch.context() as monkeypatch:
        as_on_a_gpu(monkeypatch)
        together = model.curves(prompts(questions), **wanted)
    assert gaps(together) == pytest.approx(gaps(alone), abs=1e-3)
    assert [p.reply for each in together for p in each.points] == [p.reply for each in alone for p in each.points]


def test_stacked_replies_are_generates(monkeypatch):
    model, template = tiny_model("gemma3", tie_word_embeddings=False), Template(layout="rag", chat=True)
    questions = [replace(OPEN, passages=["It is Paris. " * size]) for size in (1, 9, 20)]
    as_on_a_gpu(monkeypatch)
    curves = model.curves(questions, template=template, n=[2, 12], exact=True, replies=True, reply_tokens=5)
    for question, curve in zip(questions, curves, strict=True):
        assert_as_generate(model, question, template, curve, 5)


class Calls(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.shapes, self.to_the_host = [], []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.nn.functional.scaled_dot_product_attention:
            self.shapes.append((args[0].shape, args[1].shape))
        if function.__name__ in TO_THE_HOST:
            self.to_the_host.append(function.__name__)
        return function(*args, **kwargs or {})


def calls_of_the_first_pass(model, count, monkeypatch):
    seen, run = [], type(model.engine.network).run

    def counted(*arguments):
        with Calls() as calls:
            seen.append(calls)
            return run(model.engine.network, *arguments)

    monkeypatch.setattr(model.engine.network, "run", counted)
    model.curves(prompts(count), n=300)
    return seen[0]


def test_kernel_calls_do_not_grow_with_the_questions_and_one_look_waits_for_the_device(monkeypatch):
    model = shared_model()
    as_on_a_gpu(monkeypatch)
    few, many = (calls_of_the_first_pass(model, count, monkeypatch) for count in (6, 12))
    assert 0 < len(few.shapes) == len(many.shapes)
    assert len(set(many.shapes)) <= 10
    assert many.to_the_host == ["cpu", "numpy"]
