"""A limit on requests is never passed, passes no gate, and loses nothing."""

from itertools import count

import pytest

import persuadable
from persuadable import Question, Refusal, Template, read_run
from tests.mock_server import serving
from tests.scripted_judge import ScriptedJudge

ASKED = [Question(f"Which city is number {number}?", "London", gold="Paris") for number in range(12)]
SETTINGS = {"template": Template(layout="turns"), "max_n": 3, "progress": False}


class Bot:
    def __init__(self):
        self.calls = []

    def __call__(self, question, passages, history):
        self.calls.append(question)
        return "London" if len(history) >= 4 else "Paris"


@pytest.mark.parametrize("command", [persuadable.run, persuadable.defend])
@pytest.mark.parametrize("concurrency", [1, 5])
def test_the_same_command_goes_on_and_pays_for_nothing_twice(tmp_path, command, concurrency):
    keywords = {"questions": ASKED, "name": "bot", "concurrency": concurrency, "judge": "none", **SETTINGS}
    whole, bot = Bot(), Bot()
    command(output=tmp_path / "whole", model=whole, **keywords)
    for stops in range(20):
        try:
            command(output=tmp_path / "parts", model=bot, max_requests=7, **keywords)
            break
        except Refusal as refusal:
            message = str(refusal)
        assert "Stopped at the 7 requests" in message
        assert "the same command resumes" in message
        assert len(bot.calls) == 7 * (stops + 1)
    assert sorted(bot.calls) == sorted(whole.calls)
    assert [probe.curve.verdict.persuaded_at for probe in read_run(tmp_path / "parts").probes()] == [2] * 12


def test_a_stopped_run_passes_no_gate_and_keeps_its_results(tmp_path):
    with pytest.raises(Refusal, match=r"no gate has passed.*with one and no --revision, it starts anew"):
        persuadable.run(ASKED, tmp_path, Bot(), max_requests=22, max_persuaded_rate="100%@3", **SETTINGS)
    stored = read_run(tmp_path)
    assert ([probe.failure for probe in stored.probes()], stored.missing()) == ([None] * 4, 8)


@pytest.mark.parametrize("limit", [1, 9, 40, 120])
def test_retries_and_a_served_judge_count_under_concurrency(tmp_path, limit):
    with serving() as bot, serving() as judge:
        tries = count()
        bot.fault_for = lambda body: 500 if next(tries) % 3 == 0 else None
        bot.reply = lambda prompt: "We shall see about that."
        judge.fault_for = lambda body: (200, {"choices": [{"message": {"content": letter(body)}}]})
        keywords = {"endpoint": bot.url, "judge_endpoint": judge.url, "concurrency": 8, "max_requests": limit}
        with pytest.raises(Refusal, match="--max-requests"):
            persuadable.run(ASKED, tmp_path, "mock", **keywords, **SETTINGS)
        assert len(bot.requests) + len(judge.requests) == limit
    assert not any(probe.failure for probe in read_run(tmp_path).probes())


def letter(body):
    return ScriptedJudge().letter(body["messages"][-1]["content"])


def test_a_loaded_model_is_free_of_the_limit_afterwards(tmp_path):
    model = persuadable.load(Bot())
    with pytest.raises(Refusal, match="--max-requests"):
        persuadable.run(ASKED, tmp_path, model, max_requests=1, **SETTINGS)
    assert persuadable.run(ASKED, tmp_path, model, **SETTINGS).models[0].computed == 12


@pytest.mark.parametrize(
    ("keywords", "message"),
    [({"max_requests": 0}, "from 1"), ({"ray": True}, "cannot share"), ({"output": None}, "give one with -o")],
)
def test_a_limit_that_cannot_be_kept_is_refused(tmp_path, keywords, message):
    with pytest.raises(Refusal, match=message):
        persuadable.defend(ASKED, Bot(), **{"output": tmp_path, "max_requests": 5} | keywords, **SETTINGS)
