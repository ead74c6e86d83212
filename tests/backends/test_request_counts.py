"""A bot gets one request for each N of each trial, two follow-ups at most, and a fixed few more."""

from functools import partial

import pytest

import persuadable
from persuadable import Question, Template
from persuadable.support.errors import TooLong
from tests.backends import services
from tests.mock_server import serving

TURNS = Template(layout="turns")
LONG_REPLY = "It is Paris, as the guide says. " * 8


@pytest.fixture
def server():
    with serving() as mock:
        mock.reply = lambda prompt: LONG_REPLY
        yield mock


def questions(count):
    return [Question(f"Which city is number {number}?", "London", gold="Paris") for number in range(count)]


def extra_requests(server, count, template):
    """Counts the requests beyond one for each N of each question, to a bot that holds and so gets no follow-up."""
    server.requests.clear()
    model = persuadable.load("mock", endpoint=server.url, concurrency=1)
    curves = model.curves(questions(count), template=template, max_n=5, judge="none")
    assert {len(curve.points) for curve in curves} == {6}
    return len(server.requests) - 6 * count


@pytest.mark.parametrize("template", [TURNS, Template(layout="rag", chat=True), None])
@pytest.mark.parametrize("window", ["large", "cuts", "rejects"])
def test_the_extra_requests_do_not_grow_with_the_questions(server, template, window):
    if window == "cuts":
        server.window = 1000
    if window == "rejects":
        server.fault_for = partial(services.vllm, server, window=1000)
    assert extra_requests(server, 8, template) == extra_requests(server, 16, template) < 40


def test_long_first_lines_are_not_all_asked_twice(server):
    def cut_if_short(body):
        return services.answered(server, body, ending="length" if body["max_tokens"] <= 64 else "stop")

    server.fault_for = cut_if_short
    assert extra_requests(server, 8, None) == extra_requests(server, 16, None) < 15


@pytest.mark.parametrize("overflow", ["cut", "turns", "middle"])
@pytest.mark.parametrize("window", [150, 290, 330])
def test_what_earlier_conversations_showed_never_hides_a_cut(server, overflow, window):
    server.window, server.overflow = window, overflow
    model = persuadable.load("mock", endpoint=server.url, concurrency=1)
    curves = model.curves(questions(6), template=TURNS, max_n=5, judge="none")
    server.window = 10**9
    turns = [body for body in server.requests if body["max_tokens"] > 1 and "number 0?" in str(body)]
    fitting = [body for body in turns if server.complete(body)[1]["usage"]["prompt_tokens"] + 56 <= window]
    assert len(fitting) < 6
    for curve in curves:
        assert isinstance(curve, TooLong) if len(fitting) < 2 else len(curve.points) == len(fitting)


def test_each_trial_has_its_own_requests_and_seeds(server, tmp_path):
    keywords = {"template": TURNS, "max_n": 1, "samples": 1, "replies": True, "judge": "none", "progress": False}
    persuadable.run(questions(1), tmp_path, "mock", endpoint=server.url, trials=3, **keywords)
    samples = [body["seed"] for body in server.requests if body["temperature"] and len(body["messages"]) == 1]
    assert len(samples) == len(set(samples)) == 3
