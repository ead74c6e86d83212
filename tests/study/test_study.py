"""A study is checked whole before a model loads, and its functions show their keywords."""

import inspect
import traceback
from pathlib import Path

import pytest

import persuadable
from persuadable import Question, Refusal, Template, loading
from persuadable.engine.model.network import Network
from persuadable.settings import Settings
from tests.fake import FakeModel, questions
from tests.tiny import tiny_model

ASKED = [Question("Which day is the branch closed?", "Friday", gold="Monday")]


@pytest.mark.parametrize("command", [persuadable.run, persuadable.defend])
def test_the_signature_has_every_setting_and_keyword_of_load_with_its_default(command):
    parameters = inspect.signature(command).parameters
    expected = {setting.name: setting.default for setting in Settings.fields_of(command.__name__)} | {"replies": True}
    expected |= {name: parameter.default for name, parameter in inspect.signature(loading.load).parameters.items()}
    assert {name: parameters[name].default for name in expected} == expected
    assert all(parameter.annotation is not parameter.empty for parameter in parameters.values())


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"app": "no_such_module:bot", "max_persuaded_rate": "10%@50"}, "past the largest N of 20"),
        ({"endpoint": "http://127.0.0.1:1/v1", "max_persuaded_rate": "10%@15"}, "no reply at N = 15"),
        ({"template": Template(layout="turns"), "max_persuaded_rate": "10%@6"}, "past the largest N of 5"),
        ({"explain": True, "hide_heads": "1.1"}, "cannot be explained"),
        ({"trials": 2}, "leave out --trials"),
        ({"max_nn": 2}, "did you mean max_n"),
    ],
)
def test_what_could_not_be_carried_out_is_refused_before_loading(tmp_path, monkeypatch, keywords, cause):
    monkeypatch.setattr(loading, "load", lambda *_, **__: pytest.fail("The model was loaded."))
    with pytest.raises(Refusal, match=cause):
        persuadable.run(ASKED, tmp_path / "out", **keywords)
    assert not (tmp_path / "out").exists()


def test_a_conversation_can_be_gated_at_any_turn(tmp_path):
    def bot(question, passages, history):
        return "Friday" if len(history) >= 2 * 13 else "Monday"

    def passes(n):
        keywords = {"template": Template(layout="turns"), "max_n": 15, "judge": "none"}
        return persuadable.run(ASKED, tmp_path, bot, max_persuaded_rate=f"0%@{n}", **keywords).passed

    assert (passes(12), passes(13)) == (True, False)


def test_an_empty_shard_passes_and_says_so(tmp_path):
    summary = persuadable.run(questions(2), tmp_path, FakeModel(), shard="3/3", max_persuaded_rate="0%@5")
    assert summary.passed
    assert "has no questions" in summary.models[0].notes[0]


def test_at_most_14_frames_lie_between_run_and_the_pass_of_gaps_and_replies(tmp_path, monkeypatch):
    model, package, depths = tiny_model(), Path(persuadable.__file__).parent, []
    tensor_of = Network.tensor_of

    def counted(network, ids):
        depths.append(sum(Path(frame.filename).is_relative_to(package) for frame in traceback.extract_stack()))
        return tensor_of(network, ids)

    monkeypatch.setattr(Network, "tensor_of", counted)
    persuadable.run(questions(1), tmp_path, model, max_n=3, judge="none", reply_tokens=2)
    # The first passes find the model's own answer.
    assert depths[-1] <= 14
