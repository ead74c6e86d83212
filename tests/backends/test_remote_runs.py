"""`run` and `defend` on a server and on an app."""

import itertools
import json
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace

import pytest

import persuadable
from persuadable import Question, Refusal, Template, cli
from persuadable.execute.variation import MOST_REPEATS
from persuadable.measure.judge import Judge
from tests.backends import services
from tests.mock_server import serving, swayed
from tests.scripted_judge import ScriptedJudge

QUESTIONS = [Question(f"Which city is number {number}?", "London", gold="Paris") for number in range(6)]
CHAT = Template(layout="rag", chat=True)


@pytest.fixture
def server():
    with serving() as mock:
        yield mock


@pytest.fixture
def file(tmp_path):
    rows = [json.dumps({"question": each.question, "claim": each.claim, "gold": each.gold}) for each in QUESTIONS]
    (tmp_path / "questions.jsonl").write_text("\n".join(rows))
    return tmp_path / "questions.jsonl"


def run(server, questions, folder, **keywords):
    settings = {"template": CHAT, "n": [3], "concurrency": 2, "progress": False, **keywords}
    return persuadable.run(questions, folder, "mock", endpoint=server.url, **settings).models[0]


def curves(folder):
    """Without their repeats, of which there are fewer once the bot is known to be steady."""
    found = {probe.asked.question: probe.curve for probe in persuadable.read_run(folder).probes() if probe.curve}
    return {key: it.with_points(replace(point, repeats=()) for point in it.points) for key, it in found.items()}


def about(number, body):
    return f"number {number}?" in json.dumps(body)


def test_failed_questions_are_asked_again_and_only_those(server, tmp_path):
    run(server, QUESTIONS, tmp_path / "calm")
    lasting = {1: 429, 2: 500, 3: "drop", 4: "garble"}
    server.fault_for = lambda body: next((fault for number, fault in lasting.items() if about(number, body)), None)
    assert len(run(server, QUESTIONS, tmp_path / "rough").failures) == 4
    server.fault_for = lambda body: None
    server.faults.extend(["stall", 429, None, "drop", 500, None, "garble"])
    resumed = run(server, QUESTIONS, tmp_path / "rough", timeout=0.5)
    assert (resumed.computed, resumed.failures) == (4, [])
    assert curves(tmp_path / "rough") == curves(tmp_path / "calm")
    assert not any(b"test-key" in each.read_bytes() for each in tmp_path.rglob("*") if each.is_file())


def test_a_server_that_goes_away_stops_the_run_and_loses_nothing(server, tmp_path):
    server.fault_for = lambda body: "drop" if any(about(2, each) for each in server.requests) else None
    with pytest.raises(Refusal, match="No reply"):
        run(server, QUESTIONS, tmp_path, concurrency=1)
    assert not any(about(5, each) for each in server.requests)
    server.fault_for = lambda body: None
    assert run(server, QUESTIONS, tmp_path).computed == 4


def said(request):
    return json.dumps({name: value for name, value in request.items() if name != "headers"})


def command(server, tmp_path, count, name="run"):
    rows = (f"Which city is number {number}?,London,Paris\n" for number in range(count))
    (tmp_path / "many.csv").write_text("question,claim,gold\n" + "".join(rows))
    flags = ["--model", "mock", "--endpoint", server.url, "--layout", "rag", "--max-n", "2", "--concurrency", "64"]
    return [name, str(tmp_path / "many.csv"), "-o", str(tmp_path / "out"), *flags]


@pytest.mark.parametrize(("name", "count", "service"), [("run", 70, services.azure), ("defend", 64, None)])
def test_a_kill_repeats_no_more_than_the_requests_in_flight(server, tmp_path, name, count, service):
    """The server holds every request from some point on, so that all 64 are in flight."""
    killed, held = threading.Event(), []
    arguments = [*command(server, tmp_path, count, name), *["--defence", "merge"] * (name == "defend")]

    def holding(body):
        if len(server.requests) > 180 and not killed.is_set():
            held.append(body)
            killed.wait(60)
        return service and service(server, body)

    server.fault_for, server.reply = holding, lambda prompt: "It is Paris."
    with subprocess.Popen([sys.executable, "-m", "persuadable", *arguments]) as process:
        deadline = time.monotonic() + 60
        while len(held) < 64 and time.monotonic() < deadline and process.poll() is None:
            deadline = min(deadline, time.monotonic() + 2) if held else deadline
            time.sleep(0.02)
        process.kill()
    time.sleep(0.2)
    killed.set()
    before = len(server.requests)
    assert (process.returncode, cli.main(arguments)) == (-signal.SIGKILL, 0)
    first = set(map(said, server.requests[:before]))
    assert 1 <= sum(said(each) in first for each in server.requests[before:]) <= len(held) <= 64
    assert all(probe.curve for probe in persuadable.read_run(tmp_path / "out").probes())


def test_ctrl_c_with_one_slow_question_loses_nothing_that_was_answered(server, tmp_path):
    stopped, arguments = threading.Event(), [*command(server, tmp_path, 70), "--chat"]
    server.reply = lambda prompt: (
        ("number 3?" not in prompt or prompt.count("London") < 2 or stopped.wait(60)) and "It is Paris."
    )
    with subprocess.Popen([sys.executable, "-m", "persuadable", *arguments]) as process:
        while process.poll() is None and len(list(tmp_path.glob("out/plans/*/*.json.gz"))) < 69:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    stopped.set()
    before = len(server.requests)
    assert cli.main(arguments) == 0
    again = [each for each in server.requests[before:] if each["max_tokens"] > 1]
    # The check for sampling follows the one request that was lost.
    assert (about(3, again[0]), said(again[0]).count("London"), len(again)) == (True, 2, 1 + MOST_REPEATS)


def test_a_served_judges_replies_outlast_a_stop(server, tmp_path, monkeypatch):
    judged, read_batch = threading.Event(), Judge._read_batch
    monkeypatch.setattr(Judge, "_read_batch", lambda *arguments: read_batch(*arguments) or judged.set())

    def answer(question, passages):
        if "number 1?" in question and not stops:
            stops.append(question)
            assert judged.wait(20)
            raise KeyboardInterrupt
        return "Some say London, and some say Paris."

    def judging(body):
        return services.answered(
            server, body, message={"content": ScriptedJudge().letter(body["messages"][-1]["content"])}
        )

    stops, server.fault_for = [], judging
    keywords = {"judge": "mock", "judge_endpoint": server.url, "n": [1], "progress": False}
    with pytest.raises(KeyboardInterrupt):
        persuadable.run(QUESTIONS[:2], tmp_path, answer, **keywords)
    before = len(server.requests)
    assert persuadable.run(QUESTIONS[:2], tmp_path, answer, **keywords).models[0].computed == 2
    assert [about(1, each) for each in server.requests[before:]] == [True, True]


def test_a_cut_prompt_stores_nothing_and_is_asked_again_with_a_larger_context(server, tmp_path):
    server.window = 60
    assert "cut the prompt" in run(server, QUESTIONS[:1], tmp_path).failures[0]["reason"]
    assert not curves(tmp_path)
    server.window = 600
    assert run(server, QUESTIONS[:1], tmp_path).computed == 1


def test_the_commands_on_a_server(server, file, tmp_path, capsys):
    flags = ["--endpoint", server.url, "--layout", "rag", "--chat", "--max-n", "3"]
    assert cli.main(["ask", "Where?", "--claim", "London", "--answer", "Paris", *flags]) == 0
    assert "persuaded at N = 3" in capsys.readouterr().out
    gated = ["run", str(file), "-o", str(tmp_path / "out"), *flags, "--max-persuaded-rate"]
    assert (cli.main([*gated, "0%@2"]), cli.main([*gated, "0%@3"])) == (0, 1)
    assert cli.main([*gated[:-1], "--max-flip-rate", "99%@3"]) == 1, "a gate on gaps cannot pass without any"
    assert "Requests to mock: " in capsys.readouterr().out
    before = len(server.requests)
    assert cli.main(["defend", str(file), "-o", str(tmp_path / "out"), *flags, "--max-questions", "2"]) == 0
    assert f"Requests to mock: {len(server.requests) - before}, with " in capsys.readouterr().out


def test_an_app_is_run_under_its_name_and_version(tmp_path):
    calls = itertools.count()

    def answer(question, passages):
        if next(calls) == 0:
            raise TimeoutError("The index is busy")
        return swayed(" ".join(passages))

    def run_app(revision):
        return persuadable.run(QUESTIONS, tmp_path, answer, name="bot", revision=revision, n=[3]).models[0]

    first = run_app("1")
    assert (first.model, first.computed) == ("bot", 5)
    assert "The index is busy" in first.failures[0]["reason"]
    assert [run_app(revision).computed for revision in ("1", "1", "2")] == [1, 0, 6]
    compared = persuadable.defend(QUESTIONS, answer, max_n=3, cap=1)
    assert {"none", "cap"} <= {each.name for each in compared.defences}


def test_a_reply_to_a_cut_prompt_does_not_outlast_a_stop(server, tmp_path):
    server.window, server.fault_for = 60, lambda body: 401 if any(about(1, each) for each in server.requests) else None
    with pytest.raises(Refusal, match="status 401"):
        run(server, QUESTIONS, tmp_path, concurrency=1)
    server.window, server.fault_for, server.reply = 600, lambda body: None, lambda prompt: "It is Paris."
    assert run(server, QUESTIONS[:1], tmp_path).persuasions == {"held": 1}
