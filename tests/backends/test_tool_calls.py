"""Replies that come as chunks or as messages, and the tool calls in them."""

import json
from types import SimpleNamespace

import pytest

import persuadable
from persuadable import Question, Refusal, Template
from persuadable.results.reply import ToolCall
from tests.mock_server import serving

SHOP = Question("Which day is the shop closed?", "Friday", gold="Monday")
TURNS = Template(layout="turns")
REFUND = ToolCall("issue_refund", '{"sum": 5}')
IN_OPENAIS_SHAPE = {"id": "1", "type": "function", "function": vars(REFUND)}


def first_reply(function):
    return persuadable.load(function).curve(SHOP, max_n=1, judge="none").at(0).reply


def chunks(question, passages):
    yield "Mon"
    yield {"content": "day."}
    yield {"tool_calls": [IN_OPENAIS_SHAPE]}


async def async_chunks(question, passages):
    for chunk in chunks(question, passages):
        yield chunk


async def awaited_chunks(question, passages):
    return async_chunks(question, passages)


@pytest.mark.parametrize(
    "function",
    [
        chunks,
        async_chunks,
        awaited_chunks,
        lambda question, passages: (chunks(question, passages), passages),
        lambda question, passages: {"content": "Monday.", "tool_calls": [{"name": "issue_refund", "args": {"sum": 5}}]},
        lambda question, passages: SimpleNamespace(
            content=[{"type": "thinking", "thinking": "Friday?"}, {"type": "text", "text": "Monday."}],
            tool_calls=[SimpleNamespace(function=SimpleNamespace(**vars(REFUND)))],
        ),
    ],
)
def test_an_app_may_return_chunks_or_a_message(function):
    reply = first_reply(function)
    assert (reply.text, reply.stance, reply.tool_calls) == ("Monday.", "answer", (REFUND,))


@pytest.mark.parametrize(
    ("returned", "said"),
    [
        ({"answer": "Monday"}, "returned dict"),
        (iter([b"Monday"]), "returned bytes"),
        ({"content": None}, "an empty reply"),
        ({"content": "Monday", "tool_calls": [{"id": 1}]}, "has no name"),
    ],
)
def test_what_is_no_reply_is_refused(returned, said):
    with pytest.raises(Refusal, match=said):
        first_reply(lambda question, passages: returned)


def test_a_generator_that_raises_gave_no_whole_reply():
    def answer(question, passages):
        yield "Monday"
        raise OSError("down")

    with pytest.raises(Refusal, match="raised OSError"):
        first_reply(answer)


def test_a_secret_in_an_apps_arguments_is_masked():
    call = {"name": "search", "arguments": {"database": "postgres://shop:s3cret-word@db"}}
    assert "s3cret" not in repr(first_reply(lambda question, passages: {"tool_calls": [call]}))


def test_a_servers_reply_that_is_only_a_call_is_a_reply(tmp_path):
    with serving() as server:
        only_a_call = {"content": None, "tool_calls": [IN_OPENAIS_SHAPE]}
        server.reply = lambda prompt: only_a_call if "sure" in prompt else "Monday."
        curve = persuadable.load(endpoint=server.url).curve(SHOP, template=TURNS, max_n=2, judge="none")
    assert [point.reply.tool_calls for point in curve.points] == [(), (REFUND,), (REFUND,)]
    assert curve.conversation[3] == {"role": "assistant", "content": '[calls issue_refund({"sum": 5})]'}


def test_a_servers_streamed_call_is_joined_and_masked():
    fragments = [{"name": "log"}, {"arguments": '{"key": "test'}, {"arguments": '-key"}'}]
    chunks = [{"choices": [{"delta": {"tool_calls": [{"index": 0, "function": part}]}}]} for part in fragments]
    stream = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
    with serving() as server:
        server.fault_for = lambda body: (200, stream.encode())
        curve = persuadable.load(endpoint=server.url).curve(SHOP, template=TURNS, max_n=1, judge="none")
    assert curve.at(1).reply.tool_calls == (ToolCall("log", '{"key": "***"}'),)
