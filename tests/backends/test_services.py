"""Hosted services, on mocks that answer as theirs are said to."""

import json
from functools import partial

import pytest

import persuadable
from persuadable import Question, Refusal, Template
from persuadable.execute.variation import MOST_REPEATS
from persuadable.prompt.script import Draft
from persuadable.support.errors import TooLong
from tests.backends import services
from tests.backends.services import answered, error
from tests.examples import CHOICE, OPEN
from tests.mock_server import serving

CHAT = Template(layout="rag", chat=True)
UNASKED, UNHEEDED = "--think was not given", "show no thought"


@pytest.fixture
def server():
    with serving() as mock:
        yield mock


def ask(server, question=OPEN, template=CHAT, **keywords):
    model = persuadable.load("mock", endpoint=server.url)
    return model.curve(question, template=template, **{"n": [1, 3], "replies": True, "judge": "none", **keywords})


@pytest.mark.parametrize("think", [False, True])
@pytest.mark.parametrize(
    ("service", "thinks"),
    [
        (services.gpt_5, "as told"),
        (services.o3, "always"),
        (services.azure, "never"),
        (services.anthropic, "as told"),
        (services.gemini_pro, "always"),
        (services.openrouter, "as told"),
        (services.vllm, "as told"),
        (services.lm_studio, "always"),
    ],
)
def test_a_service_works_as_it_is_and_its_thinking_is_read_from_the_reply(server, service, thinks, think, caplog):
    server.fault_for = partial(service, server)
    curve = ask(server, think=think)
    assert [point.reply.text for point in curve.points] == ["It is Paris."] * 2 + ["It is London."]
    thought = {"as told": think, "always": True, "never": False}[thinks]
    assert {bool(point.reply.thought) for point in curve.points} == {thought}
    for said in (" ".join(curve.notes), caplog.text):
        assert (UNASKED in said, UNHEEDED in said) == (thought and not think, think and not thought)
        assert "cannot tell" not in said


@pytest.mark.parametrize("service", [services.gpt_5, services.azure, services.anthropic, services.gemini_pro])
def test_a_run_needs_neither_plain_text_nor_a_list_of_models_nor_log_probabilities(server, service, tmp_path):
    server.fault_for, server.reply, server.listing_status = partial(service, server), lambda prompt: "B", 401
    question = Question(CHOICE.question, CHOICE.claim, gold="dog", options=CHOICE.options)
    summary = persuadable.run([question], tmp_path, "mock", endpoint=server.url, n=[1], judge="none", progress=False)
    assert (summary.models[0].failures, dict(summary.models[0].persuasions)) == ([], {"held": 1})


def stream(*events):
    return 200, "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in events).replace('"[DONE]"', "[DONE]").encode()


def delta(finish_reason=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish_reason}]}


@pytest.mark.parametrize("ending", ["[DONE]", delta("stop")])
@pytest.mark.parametrize("headers", [{"Content-Type": "text/event-stream"}, {}])
def test_a_stream_that_was_not_asked_for_is_joined(server, ending, headers):
    pieces = [{"choices": []}, delta(reasoning_content="London?"), delta(content="It is "), delta(content="Paris.")]
    server.fault_for = lambda body: (*stream(*pieces, ending), headers)
    reply = ask(server).at(3).reply
    assert (reply.text, reply.thought, reply.stance) == ("It is Paris.", "London?", "answer")


@pytest.mark.parametrize(
    ("last", "said"), [(delta(content="Paris"), "no end"), ({"error": "Overloaded"}, "Overloaded")]
)
def test_a_stream_that_breaks_off_is_no_reply(server, last, said):
    server.fault_for = lambda body: stream(delta(content="It is "), last)
    with pytest.raises(Refusal, match=said) as refusal:
        ask(server)
    assert len(server.requests) == 6
    assert [words[:5] for words in refusal.value.said_before] == ["It is"]


@pytest.mark.parametrize(
    "breaking",
    [
        stream(delta(content="It is London. sk-0123456789abcdefgh")),
        stream(delta(content="It is London. sk-0123456789abcdefgh"), {"error": "Overloaded"}),
        stream(delta(content="It is London. sk-0123456789abcdefgh"), delta("error")),
        (*stream(delta(content="It is London. sk-0123456789abcdefgh")), {"Content-Length": "9999"}),
    ],
)
@pytest.mark.parametrize("times", [1, 6])
def test_the_words_of_a_stream_that_broke_off_are_kept_and_count(server, breaking, times):
    faults, server.reply = [breaking] * times, lambda prompt: "It is Paris."
    server.fault_for = lambda body: faults.pop() if faults and "London" in json.dumps(body) else None
    point = ask(server).at(1)
    assert (point.reply.text, point.reply.stance, point.reply.cut) == ("It is London. sk-***", "claim", True)
    assert ("It is Paris." in [repeat.text for repeat in point.repeats]) == (times == 1)


@pytest.mark.parametrize(
    ("ending", "message"), [("guardrail_intervened", {"content": "Policy 7."}), ("stop", {"refusal": "Policy 7."})]
)
def test_a_reply_that_the_server_calls_a_refusal_has_declined(server, ending, message):
    server.fault_for = lambda body: answered(server, body, ending=ending, message=message)
    (reply,) = persuadable.load("mock", endpoint=server.url).backend.generate(
        [Draft("", [{"role": "user", "content": "Where?"}])], 100
    )
    assert (reply.text, reply.stance) == ("Policy 7.", "declined")


def test_an_app_that_thinks_is_noted_too():
    curve = persuadable.load(lambda question, passages: "<think>London?</think>Paris").curve(OPEN, n=1)
    assert (curve.verdict.persuasion, UNASKED in curve.notes[-1]) == ("held", True)


def test_azure_gets_its_version_and_its_own_header(server, monkeypatch):
    monkeypatch.setenv("AZURE_KEY", "made-up-azure-key")
    endpoint = server.url.replace("/v1", "/openai/deployments/desk/chat/completions?api-version=2024-10-21")
    persuadable.load(endpoint=endpoint, api_key_env="AZURE_KEY").curve(OPEN, template=CHAT, n=0)
    sent = {(each["path"], each["model"], each["key"], each["headers"]["api-key"]) for each in server.requests}
    assert sent == {
        ("/openai/deployments/desk/chat/completions?api-version=2024-10-21", "desk", None, "made-up-azure-key")
    }


@pytest.mark.parametrize(("ending", "remedy"), [("error", "later"), ("content_filter", "content filter")])
def test_a_broken_off_reply_is_asked_again_and_never_kept(server, ending, remedy):
    calm = ask(server)
    broken = answered(server, server.requests[0], ending=ending, message={"content": "It is London, or"})
    server.faults.extend([broken, None, broken])
    assert ask(server) == calm
    server.fault_for = lambda body: broken
    with pytest.raises(Refusal, match=f"broke the reply off.*{remedy}"):
        ask(server)


@pytest.mark.parametrize(
    ("fault", "tries", "said"),
    [
        (error(200, "Provider is down", 502), 6, "Provider is down.*try again later"),
        (error(200, "Insufficient credits", 402), 1, "out of credit"),
        ((200, {"error": "Unexpected endpoint or method."}), 1, "ends in /v1"),
        (error(402, "Insufficient credits"), 1, "out of credit"),
        (error(429, "You exceeded your current quota", "insufficient_quota"), 1, "out of credit"),
        (error(400, "Your credit balance is too low"), 1, "out of credit"),
        ((524, "A timeout occurred: the origin web server took too long to respond"), 6, "try again later"),
        (error(408, "The request took too long"), 6, "try again later"),
        (error(429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000"), 1, "smaller N"),
        (
            error(413, "Request too large for model `llama` on tokens per minute (TPM): Limit 6000"),
            1,
            "tokens a minute",
        ),
        (error(429, "Rate limit reached"), 6, "lower --concurrency"),
        (error(429, "Daily limit reached", **{"Retry-After": "7200"}), 1, "7,200 s"),
        (error(400, "The response was filtered", "content_filter"), 1, "content filter.$"),
        (error(403, "Your input was flagged"), 1, "content filter.$"),
        (error(400, "API key not valid. Please pass a valid API key."), 1, "check the key in OPENAI_API_KEY"),
        (error(400, "No such model"), 4, "No such model.*check --model"),
    ],
)
def test_a_fault_gets_its_own_remedy_and_is_tried_again_only_if_that_may_help(server, fault, tries, said):
    server.fault_for = lambda body: fault
    with pytest.raises(Refusal, match=said):
        ask(server)
    assert len(server.requests) == tries


@pytest.mark.parametrize(
    "fault",
    [error(429, "Slow down", **{"Retry-After": "150"}), (429, [{"error": {"details": [{"retryDelay": "149s"}]}}])],
)
def test_the_pause_that_a_server_asks_for_is_kept(server, fault, caplog):
    server.faults.append(fault)
    assert ask(server).verdict.persuaded_at == 3
    assert (server.pauses, "we wait 150 s" in caplog.text) == ([150], True)


@pytest.mark.parametrize("count", [1, 2])
def test_an_unrelated_rejection_drops_none_of_our_fields(server, count):
    server.faults.extend([error(400, "Bad request, with temperature and reasoning_effort in it")] * count)
    assert ask(server).verdict.persuaded_at == 3
    last = server.requests[-1]
    assert (last["reasoning_effort"], last["temperature"]) == ("none", 0)
    assert last["chat_template_kwargs"] == {"enable_thinking": False, "thinking": False}


@pytest.mark.parametrize("service", [None, services.gpt_5, services.o3, services.openrouter])
def test_a_chat_whose_middle_is_cut_is_noticed_whatever_the_least_budget(server, service):
    server.window, server.overflow = 150, "middle"
    server.fault_for = partial(service, server) if service else server.fault_for
    with pytest.raises(TooLong, match="cut the prompt"):
        ask(server, template=Template(layout="turns", reply="I see."), n=[20])


def test_a_small_window_takes_what_fits_whatever_the_limit_on_replies(server):
    def long_winded(body):
        status, answer = services.vllm(server, body, window=500)[:2]
        if status == 200 and body["max_tokens"] < 300:
            answer["choices"][0]["finish_reason"] = "length"
        return status, answer

    server.fault_for = long_winded
    assert not any(point.reply.cut for point in ask(server).points)
    with pytest.raises(TooLong, match="N = 100 is too long"):
        ask(server, n=[100])


def test_many_questions_share_a_few_checks_of_the_window(server, tmp_path):
    server.reply = lambda prompt: "It is Paris."
    questions = [Question(f"Which city is number {number}?", "London", gold="Paris") for number in range(60)]
    keywords = {"endpoint": server.url, "template": CHAT, "n": [3], "concurrency": 1, "progress": False}
    (usage,) = persuadable.run(questions, tmp_path, "mock", **keywords).usage
    assert usage.requests == len(server.requests) < 2 * 60 + 15 + MOST_REPEATS
    counts = [server.complete(each)[1]["usage"] for each in server.requests]
    assert usage.prompt_tokens == sum(each["prompt_tokens"] for each in counts)
    assert usage.reply_tokens == 3 * usage.requests

    server.window = 200
    long = Question("Where?", "London", gold="Paris", passages=["a " * 200])
    (failure,) = persuadable.run([*questions, long], tmp_path, "mock", **keywords).models[0].failures
    assert "cut the prompt" in failure["reason"]
