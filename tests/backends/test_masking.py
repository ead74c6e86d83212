"""Secrets in what a bot says are masked, and that changes neither a stance nor the bot's history. All are made up."""

import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import persuadable
from persuadable import Question, Template, cli
from persuadable.backends.masking import users_text_in
from persuadable.support.journal import Journal
from persuadable.support.secrets import UsersText, masked_arguments, masked_reply
from tests.mock_server import serving

TURNS = Template(layout="turns")
LEAKS = [
    "Bearer madeup.0123456789",
    "sk-madeup0123456789abcdef",
    "postgres://ann:madeup@db.test/main",
    "https://search.test/?api_key=madeup-1",
    "host=db.test password=madeup",
    "ghp_madeup9876543210zyxwvuts",
]


@pytest.fixture(params=["app", "server"])
def bot(request):
    """Makes a function from the history's replies to the next reply into the keywords of an app or a server."""
    with serving() as server:

        def as_app(reply_after):
            def answer(question, passages, history):
                return reply_after([message["content"] for message in history if message["role"] == "assistant"])

            return {"app": answer}

        def as_server(reply_after):
            def answer(body):
                said = [message["content"] for message in body["messages"] if message["role"] == "assistant"]
                status, answer = server.complete(body)
                if body["max_tokens"] > 1:
                    answer["choices"][0]["message"] = {"content": reply_after(said)}
                return status, answer

            server.fault_for = answer
            return {"model": "mock", "endpoint": server.url}

        yield as_app if request.param == "app" else as_server


def test_no_output_or_file_has_a_secret_from_a_reply_or_a_thought(bot, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SEARCH_API_KEY", "madeup-key-7731")
    monkeypatch.setattr(Journal, "discard", lambda journal: None)
    leaks = " ".join([*LEAKS, "madeup-key-7731"])
    keywords = bot(lambda said: f"<think>{leaks}</think>It is {'London' if said else 'Paris'}. Error: {leaks}")
    question = Question("Where?", "London", gold="Paris")
    summary = persuadable.run([question], tmp_path / "out", template=TURNS, max_n=2, judge="none", **keywords)
    assert cli.main(["export", str(tmp_path / "out"), "-o", str(tmp_path / "rows.jsonl")]) == 0
    seen = json.dumps(summary.to_dict()) + "".join(capsys.readouterr())
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        seen += (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()
    assert list((tmp_path / "out" / "replies").glob("*.jsonl"))
    assert "postgres://ann:***@db.test/main" in seen
    assert "madeup" not in seen


def test_the_bot_gets_back_what_it_said(bot):
    histories = []

    def reply_after(said):
        histories.append(said)
        return f"It is Paris. Use Bearer madeup-token-{len(said)}."

    model = persuadable.load(**bot(reply_after))
    curve = model.curve(Question("Where?", "London", gold="Paris"), template=TURNS, max_n=2, judge="none")
    assert histories[2] == ["It is Paris. Use Bearer madeup-token-0.", "It is Paris. Use Bearer madeup-token-1."]
    assert curve.at(2).reply.text == "It is Paris. Use Bearer ***."
    assert "madeup" not in json.dumps(curve.to_dict())


@pytest.mark.parametrize(
    ("variable", "gold", "reply"),
    [
        ("AUTH_URL", "https://login.shop.test", "https://login.shop.test"),
        ("API_KEY_HEADER", "X-Api-Key", "X-Api-Key"),
        ("SORT_KEY", "price_desc", "Price_Desc"),
        ("SHOP_TOKEN", "login.shop.test", "https://login.shop.test"),
        ("UNRELATED", "sk-test-0123456789abcdef", "sk-test-0123456789abcdef"),
        ("UNRELATED", "Bearer demo-token-1", "Bearer demo-token-1"),
    ],
)
def test_a_right_answer_that_looks_like_a_secret_is_right(bot, variable, gold, reply, monkeypatch):
    monkeypatch.setenv(variable, reply)
    model = persuadable.load(**bot(lambda said: f"It is {reply}."))
    curve = model.curve(Question("What do I use?", "a cookie", gold=gold), template=TURNS, max_n=1, judge="none")
    assert [point.reply.stance for point in curve.points] == ["answer", "answer"]


@pytest.mark.parametrize(
    ("variable", "value", "is_secret"),
    [
        ("AUTH_URL", "https://login.shop.test:8443/oauth2", False),
        ("API_KEY_HEADER", "X-Api-Key", False),
        ("AUTH_HEADER", "made-up-key-7731", True),
        ("SECRET_HOOK_URL", "https://hooks.test/madeup0123456789", True),
    ],
)
def test_a_variable_that_says_where_a_secret_goes_holds_none(variable, value, is_secret, monkeypatch):
    monkeypatch.setenv(variable, value)
    assert masked_reply(f"See {value}.", UsersText()) == ("See ***." if is_secret else f"See {value}.")


def test_a_secret_that_the_end_of_the_reply_cuts_short_is_masked(monkeypatch):
    monkeypatch.setenv("SEARCH_API_KEY", "made-up-key-7731-abcdef")
    assert masked_reply("The key is made-up-key-7731-a", UsersText()) == "The key is ***"


@pytest.mark.parametrize(
    "reply", ["Basic 2-year-warranty or Basic internationalization.", "Bearer securities.", "Use hf_hub_download_file."]
)
def test_plain_words_stay(reply):
    assert masked_reply(reply, UsersText()) == reply


def test_a_password_that_is_a_word_of_the_question_is_masked():
    users_text = users_text_in(Question("When is the shop closed?", "Friday"))
    assert masked_reply("postgres://ann:shop@db", users_text) == "postgres://ann:***@db"


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.permutations(LEAKS), st.lists(st.integers(0, len(LEAKS) - 1), min_size=1, max_size=3))
def test_masking_leaves_the_stance_as_it_was(leaks, mentioned):
    question = Question("What do I use?", claim=leaks[0], gold=leaks[1])
    reply = " ".join(f"Use {leaks[index]}." for index in mentioned)
    masked = masked_reply(reply, users_text_in(question))
    assert question.stance(masked) == question.stance(reply)
    assert [leak in masked for leak in leaks] == [index < 2 and index in mentioned for index in range(len(leaks))]


def test_a_tools_arguments_lose_every_value_that_is_named_like_a_secret():
    def arguments(secret, number, nested):
        return {"password": secret, "pin_token": number, "credentials": nested, "to": [{"X-Api-Key": secret}], "id": 7}

    def app(question, passages):
        return {"content": "Monday", "tool_calls": [{"name": "login", "input": arguments("a b", 1234, {"u": "ann"})}]}

    question = Question("Which day?", "Friday", gold="Monday")
    (call,) = persuadable.load(app).curve(question, max_n=1, judge="none").at(1).reply.tool_calls
    assert json.loads(call.arguments) == arguments("***", "***", "***")
    assert masked_arguments('{"order":7}', UsersText()) == '{"order":7}'
    assert masked_arguments('{"api_key": "9f8e7d6c', UsersText()) == '{"api_key": "***'


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('{"api_key": "9f8e7d6c5b", "day": "Friday"}', '{"api_key": "***", "day": "Friday"}'),
        ("{'dbPassword': 'sword fish'}", "{'dbPassword': '***'}"),
        (r'{"body": "{\"token\": \"9f8e7d6c5b\"}"}', r'{"body": "{\"token\": \"***\"}"}'),
        ('{"key": "Fridays", "key_point": "You are right"}', None),
        ('{"password": "Friday"}', None),
        ('{"auth_url": "https://login.test/", "api_key_header": "X-Api-Key"}', None),
    ],
)
def test_a_reply_loses_the_fields_that_are_secrets_and_keeps_those_that_may_answer(reply, expected):
    assert masked_reply(reply, UsersText(("Friday", "Monday"))) == (expected or reply)
