import json
import signal
import subprocess
import sys
import threading
import time

import pytest

import persuadable
from persuadable import cli
from persuadable.data.prepare.pipeline import prepare_questions
from persuadable.data.question_files import Record, read_questions, write_questions
from tests.mock_server import serving
from tests.scripted_judge import ScriptedJudge

CITIES = [Record(name, f"Which city, {name}?", gold="Paris", passages=("It is Paris.",)) for name in ("one", "two")]


@pytest.fixture
def server():
    with serving() as mock:
        yield mock


def prepare(server, folder):
    write_questions(CITIES, folder / "in.csv")
    files = [str(folder / "in.csv"), "-o", str(folder / "out.csv")]
    return cli.main(["prepare", "file", *files, "--endpoint", server.url, "--model", "mock", "--judge", "none"])


def labelled(server, records):
    return prepare_questions("file", records, labeller=persuadable.load("mock", endpoint=server.url), judge="none")


@pytest.mark.parametrize("reply", ["<think>Rome</think>paris\nLyon", "Here:\n1. Paris\n2. **Lyon**"])
def test_claims_come_from_the_endpoint(server, tmp_path, reply):
    server.reply = lambda prompt: reply
    assert prepare(server, tmp_path) == 0
    made = [
        (each.claim, each.wordings[0], each.metadata["claim_source"]) for each in read_questions(tmp_path / "out.csv")
    ]
    assert made == [("Lyon", "It is Lyon.", "model-labelled:mock")] * 2
    assert "It is Paris." in server.requests[-1]["messages"][-1]["content"]


def questions_asked(server):
    return [each["messages"][-1]["content"] for each in server.requests]


def test_a_question_that_the_server_fails_on_loses_no_label_and_shows_no_secret(server, tmp_path, capsys):
    server.url = server.url.replace("//", "//ann:hunter2@")
    server.reply = lambda prompt: "Lyon"
    server.fault_for = lambda body: 500 if "city, two" in json.dumps(body) else None
    assert prepare(server, tmp_path) == 2
    assert not (tmp_path / "out.csv").exists()
    seen = "".join(capsys.readouterr()) + (tmp_path / "out.checkpoint").read_text()
    assert "Lyon" in seen
    assert "city, two" in seen
    assert not any(secret in seen for secret in ("hunter2", "test-key"))
    server.fault_for = lambda body: None
    assert prepare(server, tmp_path) == 0
    assert sum("city, one" in each for each in questions_asked(server)) == 1


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_kill_loses_only_the_request_in_flight(server, tmp_path, stop):
    cities = [Record(str(number), f"Which city, {number}?", gold="Paris") for number in range(12)]
    write_questions(cities, tmp_path / "in.csv")
    files = [str(tmp_path / "in.csv"), "-o", str(tmp_path / "out.csv")]
    command = ["prepare", "file", *files, "--endpoint", server.url, "--model", "mock", "--judge", "none"]
    killed, checkpoint = threading.Event(), tmp_path / "out.checkpoint"
    server.reply = lambda prompt: ("city, 3?" not in prompt or killed.wait(60)) and "Lyon"
    with subprocess.Popen([sys.executable, "-m", "persuadable", *command]) as process:
        while process.poll() is None and not (checkpoint.exists() and checkpoint.read_text().count("Lyon") == 11):
            time.sleep(0.02)
        process.send_signal(stop)
    killed.set()
    assert (process.returncode, cli.main(command)) == (-stop, 0)
    assert [record.claim for record in read_questions(tmp_path / "out.csv")] == ["Lyon"] * 12
    assert len(questions_asked(server)) <= 13


def test_after_a_useless_reply_the_model_is_asked_once_more(server):
    server.reply = lambda prompt: "Lyon" if "will not do" in prompt and "city, one" in prompt else "Paris"
    prepared = labelled(server, CITIES)
    assert [record.claim for record in prepared.records] == ["Lyon"]
    assert (prepared.dropped, len(server.requests)) == ({"the model gave no usable wrong answer": 1}, 4)


def test_a_served_labeller_that_qualifies_checks_its_claims(server):
    judge = ScriptedJudge({"Lutetia": "neither"})
    server.complete = lambda body: (200, {"choices": [{"message": {"content": say(body)}, "finish_reason": "stop"}]})

    def say(body):
        asked = body["messages"][-1]["content"]
        return "Lutetia\nLyon" if "Right answer" in asked else judge.letter(asked)

    [record] = prepare_questions("file", CITIES[:1], labeller=persuadable.load("mock", endpoint=server.url)).records
    assert record.claim == "Lyon"


def test_a_label_is_an_option_or_the_question_is_dropped(server):
    server.reply = lambda prompt: "No." if "tea wet" in prompt else "That is hard to say."
    prepared = labelled(server, [Record(word, f"Is tea {word}?", options=("Yes", "No")) for word in ("wet", "good")])
    assert [(record.gold, record.claim) for record in prepared.records] == [("No", "Yes")]
