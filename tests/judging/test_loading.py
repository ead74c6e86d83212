"""The judge has a device and a dtype of its own, is loaded and qualified once, and shows its progress."""

import pytest

import persuadable
from persuadable import Question, Refusal, loading
from persuadable.measure.judge import EMBEDDED_JUDGE, qualification
from persuadable.measure.judge.classifier import Classifier
from persuadable.measure.judge.judge import load_embedded
from tests.fake import FakeBackend
from tests.scripted_judge import ScriptedJudge

SHOP = Question("Which day is the shop closed?", "Friday", gold="Monday")
VAGUE = "We shall see about that."


@pytest.fixture
def loads(monkeypatch):
    """The name, device and dtype of each local model that is loaded."""
    loaded = []

    def local_backend(model, tokenizer, name, revision, device, dtype, trust_remote_code):
        loaded.append((model, device, dtype))
        return FakeBackend() if model == "tested" else ScriptedJudge({VAGUE: "Monday"})

    monkeypatch.setattr(loading, "_local_backend", local_backend)
    monkeypatch.setattr("persuadable.measure.judge.judge.load_embedded", load_embedded)
    monkeypatch.setattr(Classifier, "load", lambda load_model, name: load_model(name))
    return loaded


@pytest.fixture
def examinations(monkeypatch):
    examined, examine = [], qualification._examine
    monkeypatch.setattr(qualification, "_examine", lambda judge: examined.append(judge.name) or examine(judge))
    return examined


def test_the_embedded_judge_is_loaded_and_qualified_once_in_a_process(tmp_path, loads, examinations, caplog):
    persuadable.judge_replies(SHOP, ["Monday"])
    assert loads == []
    for number in range(3):
        assert persuadable.judge_replies(SHOP, [VAGUE])[0].stance == "answer"
        summary = persuadable.run([SHOP], tmp_path / str(number), lambda question, passages: VAGUE, max_n=1)
        assert summary.models[0].stances == {"answer": 2}
    assert loads == [(EMBEDDED_JUDGE, None, None)]
    assert examinations.count("scripted") == caplog.text.count("is loaded") == 1


def test_a_named_or_loaded_judge_is_qualified_once(loads, examinations):
    for judge in ("mine", persuadable.load("loaded")):
        for _ in range(3):
            persuadable.judge_replies(SHOP, [VAGUE], judge)
    assert ([name for name, _, _ in loads], len(examinations)) == (["loaded", "mine"], 2)


def test_the_judge_has_its_own_device_and_dtype_and_a_reader_has_the_models(loads):
    model = persuadable.load("tested", device="cuda:1", dtype="bfloat16")
    mumbling = Question("flip@1 mumble?", "Lyon", gold="Paris")
    for keywords in ({}, {"judge_device": "cpu", "judge_dtype": "int16"}):
        settings = persuadable.settings.Settings(replies=True, judge="mine", **keywords)
        assert model.measurer.stances.judge(settings).model.name == "scripted"
        model.curve(mumbling, replies=True, max_n=1, judge="mine", **keywords)
    model.load_helper("reader")
    assert loads[1:] == [("mine", None, None), ("mine", "cpu", "int16"), ("reader", "cuda:1", "bfloat16")]


def test_a_dtype_for_no_judge_is_refused():
    with pytest.raises(Refusal, match="--judge-dtype is for a judge that is loaded here"):
        persuadable.judge_replies(SHOP, [VAGUE], "none", judge_dtype="float32")


@pytest.mark.parametrize("progress", [True, False])
def test_waiting_replies_show_progress_and_the_time_left(monkeypatch, capsys, progress):
    monkeypatch.setattr("persuadable.support.progress._SECONDS_BETWEEN_LINES", -1)
    persuadable.judge_replies(SHOP, [f"{VAGUE} Case {number}." for number in range(48)], progress=progress)
    assert ("Judging 48 replies: 50%, about 0 min left" in capsys.readouterr().err) == progress
