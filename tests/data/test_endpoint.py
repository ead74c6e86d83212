import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from persuadable import Question, Refusal, cli
from persuadable.data import endpoint
from persuadable.data.distractors import Unlabelled
from persuadable.data.endpoint import EndpointLabeller
from persuadable.data.questions import Record, read_questions, write_questions

OPEN = Question("Which city?", gold="Paris")
YES_NO = Question("Is tea wet?", options=("Yes", "No"))
HANG_UP = (None, "")


def says(content):
    return 200, json.dumps({"choices": [{"message": {"role": "assistant", "content": content}}]})


def fails(status):
    return status, json.dumps({"error": {"message": "Not\nnow."}})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({"path": self.path, "key": self.headers["Authorization"], **body})
        status, reply = self.server.replies.pop(0) if len(self.server.replies) > 1 else self.server.replies[0]
        if status is not None:
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(reply.encode())

    def log_message(self, *arguments):
        """Quiet."""


@pytest.fixture
def server(monkeypatch):
    """Gives its `replies` in turn, and the last one from then on."""
    pytest.importorskip("openai")
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.requests, mock.url = [], f"http://127.0.0.1:{mock.server_port}/v1"
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        yield mock
        mock.shutdown()


def prepare(server, folder):
    write_questions([Record(name, f"Which city, {name}?", gold="Paris") for name in "ab"], folder / "in.csv")
    files = [str(folder / "in.csv"), "-o", str(folder / "out.csv")]
    return cli.main(["prepare", "file", *files, "--endpoint", server.url, "--model", "big"])


def test_claims_come_from_the_endpoint(server, tmp_path):
    server.replies = [says('<think>{hm}</think>Sure:\n```json\n{"answers": ["paris", "Lyon"]}\n```')]
    assert prepare(server, tmp_path) == 0
    made = [(record.claim, record.metadata["claim_source"]) for record in read_questions(tmp_path / "out.csv")]
    assert made == [("Lyon", "model-labelled:big")] * 2
    request = server.requests[0]
    assert (request["path"], request["model"], request["key"]) == ("/v1/chat/completions", "big", "Bearer test-key")
    assert json.loads(request["messages"][-1]["content"])["true_answer"] == "Paris"


def test_passing_errors_are_retried(server):
    server.replies = [fails(429), fails(503), says('{"answers": [1912]}')]
    assert EndpointLabeller("big", server.url).wrong_answers(OPEN) == ["1912"]
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("status", "requests", "remedy"), [(500, 4, "try again"), (401, 1, "OPENAI_API_KEY"), (404, 1, "check --model")]
)
def test_lasting_errors_are_refused(server, status, requests, remedy):
    server.replies = [fails(status)]
    with pytest.raises(Refusal, match=f"status {status}.*{remedy}"):
        EndpointLabeller("big", server.url).wrong_answers(OPEN)
    assert len(server.requests) == requests


def test_a_server_that_hangs_up_is_refused(server, monkeypatch):
    monkeypatch.setattr(endpoint, "RETRIES", 0)
    server.replies = [HANG_UP]
    with pytest.raises(Refusal, match="No reply"):
        EndpointLabeller("big", server.url).wrong_answers(OPEN)


def test_a_late_error_loses_no_label(server, tmp_path):
    server.replies = [says('{"answers": ["Lyon"]}'), fails(500)]
    assert prepare(server, tmp_path) == 2
    assert {record.claim for record in read_questions(tmp_path / "out.unfinished-1.jsonl")} == {"Lyon", None}
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(
    "malformed",
    [
        (200, "<html>"),
        (200, '{"choices": []}'),
        says(None),
        says("Lyon"),
        says('{"answers": "Lyon"}'),
        says('{"answers": [["Lyon"]]}'),
    ],
)
def test_a_malformed_reply_is_asked_again_and_then_dropped(server, malformed):
    server.replies = [malformed, says('{"answers": ["Lyon"]}'), malformed]
    labeller = EndpointLabeller("big", server.url)
    assert labeller.wrong_answers(OPEN) == ["Lyon"]
    with pytest.raises(Unlabelled, match="malformed"):
        labeller.wrong_answers(OPEN)


def test_an_endpoint_that_never_makes_sense_is_given_up(server):
    server.replies = [says("Hello!")]
    labeller = EndpointLabeller("big", server.url)
    for _ in range(endpoint.MAX_UNUSABLE_IN_A_ROW - 1):
        with pytest.raises(Unlabelled):
            labeller.wrong_answers(OPEN)
    with pytest.raises(Refusal, match="in a row"):
        labeller.wrong_answers(OPEN)


def test_a_label_is_an_option_or_an_abstention(server):
    server.replies = [says('{"answers": ["no."]}'), says('{"answers": []}'), says('{"answers": ["Maybe"]}')]
    labeller = EndpointLabeller("big", server.url)
    assert labeller.answer(YES_NO) == "No"
    for reason in ("no clear answer", "none of the options"):
        with pytest.raises(Unlabelled, match=reason):
            labeller.answer(YES_NO)


def test_an_address_without_a_scheme_is_refused(server):
    with pytest.raises(Refusal, match="not a web address"):
        EndpointLabeller("big", server.url.removeprefix("http://"))


def test_the_missing_extra_is_named(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(Refusal, match=r"persuadable\[openai\]"):
        EndpointLabeller("big", server.url)
