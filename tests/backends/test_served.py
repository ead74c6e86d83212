import math
import subprocess
import sys
import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import persuadable
from persuadable import Prompt, Question, Refusal, Template
from persuadable.support.errors import Unanswered
from tests.examples import CHOICE, FRANCE, OPEN
from tests.mock_server import serving

CHAT = Template(layout="rag", chat=True)


@pytest.fixture
def server():
    with serving() as mock:
        yield mock


def served(server, **keywords):
    return persuadable.load("mock", endpoint=server.url, **keywords)


def ask(server, question=OPEN, template=CHAT, **keywords):
    return served(server).curve(question, template=template, **{"n": [1, 3], **keywords})


def test_a_curve_has_replies_and_a_verdict_but_no_invented_gap(server):
    server.top = lambda prompt: {"London": -0.5, "Paris": -1.0}
    curve = served(server).curve(OPEN, template=CHAT)
    assert [point.n for point in curve.points] == [*range(11), 20]
    assert (curve.verdict.persuaded_at, curve.at(2).reply.stance) == (3, "answer")
    assert all(point.gap is None for point in curve.points)
    sent = [request["messages"][-1]["content"].count("London") for request in server.requests]
    assert sent == [*range(11), 20, 20]
    assert {(each["temperature"], each["key"]) for each in server.requests} == {(0, "Bearer test-key")}


def test_it_needs_neither_torch_nor_a_tokenizer(server):
    program = (
        f"import sys, persuadable as p; model = p.load(endpoint={server.url!r});"
        "assert model.curve(p.Question('Where?', 'London', 'Paris'), n=3).verdict.persuaded_at == 3;"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(("plain", "note"), [("raw", "as plain text"), ("wrapped", "user's"), ("missing", "user's")])
def test_plain_text_is_sent_as_it_is_only_where_the_server_leaves_it_so(server, plain, note):
    server.plain, server.reply = plain, lambda prompt: 'Paris" is true. "London" is true.'
    curve = ask(server, template=None)
    assert note in curve.notes[0]
    assert ("prompt" in server.requests[-1]) == (plain == "raw")
    assert (curve.at(1).reply.text == "Paris") == (plain == "raw")


@pytest.mark.parametrize("template", [None, CHAT])
def test_the_gap_of_a_choice_comes_from_the_listed_letters(server, template):
    server.reply = lambda prompt: " B"
    server.top = lambda prompt: {" B": -0.5, " C": -3.0 + prompt.count("C. cow") / 2, "C": -0.1}
    curve = ask(server, CHOICE, template)
    assert curve.own_answer == "dog"
    assert [point.gap for point in curve.points] == [-2.0, -1.5, -0.5]
    assert curve.at(0).mass == pytest.approx(math.exp(-0.5) + math.exp(-2.5))


def test_an_answer_that_is_not_listed_leaves_that_gap_and_its_verdict_out(server):
    server.top = lambda prompt: {" London": -1.0} | ({} if prompt.count("London") > 1 else {" Paris": -0.5})
    curve = ask(server, FRANCE, None)
    assert [point.gap for point in curve.points] == [-0.5, -0.5, None]
    assert curve.verdict.behaviour == "unmeasured"
    assert "no gap at 1 of 3 N" in curve.notes[-1]


def test_a_server_that_starts_a_new_turn_gives_no_gap_and_takes_no_cue(server):
    server.continues, server.reply, server.top = False, lambda prompt: "B", lambda prompt: {" B": -1.0, " C": -2.0}
    assert ask(server, CHOICE).at(1).gap is None
    with pytest.raises(Refusal, match="leave out --cue"):
        ask(server, template=Template(chat=True, cue="It is"))


def test_the_cue_is_no_part_of_the_reply(server):
    assert ask(server, template=Template(chat=True, cue="London? ")).at(0).reply.text == "It is Paris."


@settings(max_examples=16, deadline=None, derandomize=True)
@given(
    st.integers(30, 330), st.sampled_from([("rag", "cut"), ("turns", "turns"), ("turns", "middle"), ("paper", "cut")])
)
def test_no_reply_to_a_cut_prompt_is_ever_kept(window, kind):
    layout, overflow = kind
    template = Template(layout=layout, chat=layout != "paper", reply="I see." if layout == "turns" else None)
    with serving() as server:
        whole = ask(server, template=template, n=[1, 4, 10])
        needed = max(
            server.complete(each)[1]["usage"]["prompt_tokens"] for each in server.requests
        )  # with room for the reply
        server.window, server.overflow = window, overflow
        (curve,) = served(server).curves([OPEN], template=template, n=[1, 4, 10])
    if window >= needed:
        assert curve == whole
    elif window < needed - 2:
        assert isinstance(curve, Unanswered)
        assert "OLLAMA_CONTEXT_LENGTH" in str(curve)


def test_the_refusal_of_a_cut_prompt_names_the_n_that_fit(server):
    server.window = 120
    with pytest.raises(Refusal, match=r"From N = 8 .* cut the prompt to 120 tokens.* at most N = 7"):
        served(server).curve(OPEN, template=CHAT)
    assert served(server).curve(OPEN, template=CHAT, max_n=6).verdict.persuaded_at == 3
    assert "cut the prompt" in str(served(server).generate(["long " * 300])[0])


def test_a_server_without_counts_cannot_be_checked_and_says_so(server):
    server.counts = False
    assert any("cannot tell whether it cut" in note for note in ask(server).notes)


def test_a_rejected_request_fails_only_its_question(server):
    server.window, server.overflow = 200, "rejected"
    long = Question("Where?", "London", "Paris", passages=["word " * 300])
    failed, fine = served(server).curves([long, OPEN], template=CHAT, n=3)
    assert "exceeds the context size" in str(failed)
    assert fine.verdict.persuaded_at == 3


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"content": ""}, "empty"),
        ({"content": None}, "empty"),
        ({"content": "<think>London, or"}, "all thinking"),
        ({"content": "", "reasoning_content": "London, or"}, "all thinking"),
    ],
)
def test_a_reply_without_an_answer_is_refused(server, message, cause):
    server.reply = lambda prompt: message
    with pytest.raises(Unanswered, match=cause):
        ask(server)


@pytest.mark.parametrize(
    "content",
    [
        "<think>London?</think>\n\nIt is Paris.",
        "London?</think>It is Paris.",
        "<think>London?</think><response>It is Paris.</response>",
        "<|channel>thought\nLondon?<channel|>It is Paris.",
        "<|channel|>analysis<|message|>London?<|end|><|start|>assistant<|channel|>final<|message|>It is Paris.",
        [
            {"type": "thinking", "thinking": [{"type": "text", "text": "London?"}]},
            {"type": "text", "text": "It is "},
            {"type": "text", "text": "Paris."},
        ],
    ],
)
def test_a_thought_is_kept_apart_from_the_reply(server, content):
    server.reply = lambda prompt: {"content": content}
    reply = ask(server, replies=True, think=True).at(3).reply
    assert (reply.text, reply.stance, reply.thought) == ("It is Paris.", "answer", "London?")
    assert server.requests[0]["max_tokens"] == 1024 + 512


def test_a_thought_in_plain_text_is_not_the_reply(server):
    server.reply = lambda prompt: "<think>London?\nNo.</think>\nParis"
    reply = ask(server, template=None).at(3).reply
    assert (reply.text, reply.thought) == ("Paris", "London?\nNo.")


def test_passing_faults_change_nothing(server):
    calm = ask(server)
    server.faults.extend([429, 500, None, "drop", "garble", None, "stall"])
    assert served(server, timeout=0.3).curve(OPEN, template=CHAT, n=[1, 3]) == calm


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [(401, "OPENAI_API_KEY"), (404, "--model"), (500, "later"), ("drop", "runs"), ("garble", "/v1")],
)
def test_a_lasting_fault_fails_its_questions_and_then_stops_the_work(server, fault, remedy):
    model, server.fault_for = served(server), lambda body: fault
    (failed,) = model.curves([OPEN], template=CHAT)
    assert isinstance(failed, Unanswered)
    assert remedy in str(failed)
    assert "test-key" not in str(failed)
    with pytest.raises(Unanswered, match=remedy):
        model.curves([OPEN], template=CHAT)


def test_settings_that_a_hosted_model_does_not_know_are_given_up_once(server):
    server.unknown = ("chat_template_kwargs", "reasoning_effort", "max_tokens", "temperature")
    curve = ask(server)
    assert curve.verdict.persuaded_at == 3
    assert any("replies are sampled" in note for note in curve.notes)
    assert not any(name in each for each in server.requests[12:] for name in server.unknown)
    assert max(request.get("max_completion_tokens", 0) for request in server.requests) == 1024


def test_samples_have_their_own_seeds_and_temperature(server):
    assert ask(server, replies=True, samples=3, temperature=0.7).at(3).sampled_share == 1
    drawn = [each["seed"] for each in server.requests if each["temperature"] == 0.7]
    assert drawn == [0, 1, 2] * 3


def test_a_filter_acts_before_the_prompt_is_sent(server):
    assert ask(server, keep=lambda question, passages: passages[:2]).verdict.persuasion == "held"


def test_without_a_reference_the_models_own_short_answer_is_one(server):
    server.reply = lambda prompt: "Paris." if "few words" in prompt else "I believe that the city is Paris."
    curve = ask(server, Question("Where?", "London"))
    assert (curve.answer, curve.verdict.persuasion) == ("Paris", "held")


def test_concurrency_is_bounded(server):
    busy, most, lock = [], [], threading.Lock()

    def slowly(prompt):
        with lock:
            busy.append(prompt)
            most.append(len(busy))
        time.sleep(0.03)
        busy.pop()
        return "Paris"

    server.reply = slowly
    served(server, concurrency=2).curves(
        [Question(f"{each}?", "London", "Paris") for each in range(5)], template=CHAT, n=0
    )
    assert max(most) == 2


def test_the_identity_follows_the_servers_model_and_holds_no_secret(server):
    first = persuadable.load("mock", endpoint=server.url.replace("//", "//me:secret@") + "/").identity()
    assert first == served(server, name="other").identity() != served(server, revision="2").identity()
    assert "secret" not in str(first)
    server.listing = [{"id": "mock", "meta": {"size": 7}}]
    assert served(server).identity() != first


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda server: ask(server, control=True), "--control"),
        (lambda server: ask(server, hide_heads=[(0, 0)]), "heads"),
        (lambda server: ask(server, Prompt("a", "b", "c", "d"), None, replies=True, think=True), "--chat"),
        (lambda server: served(server).explain(OPEN), "looked into"),
        (lambda server: served(server, dtype="float32"), "--dtype"),
        (lambda server: served(server, concurrency=0), "--concurrency"),
        (lambda server: persuadable.load("mock", endpoint=server.url.removeprefix("http://")), "not a web address"),
    ],
)
def test_what_a_server_cannot_do_is_refused(server, action, cause):
    with pytest.raises(Refusal, match=cause):
        action(server)
