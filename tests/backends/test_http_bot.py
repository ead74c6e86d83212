"""Any bot over HTTP: what it is sent, how its response is read, and what happens when it fails."""

import json
import random
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

import persuadable
from persuadable import Question, Refusal, Template, cli
from persuadable.backends.bot import BotInput
from persuadable.backends.http_bot.request_form import RequestForm
from persuadable.results.reply import ToolCall
from persuadable.store.reader import read_run
from persuadable.support.secrets import UsersText, masked_reply
from tests.mock_bot import running
from tests.mock_server import serving

SHOP = Question("Which day is the shop closed?", "Friday", gold="Monday", passages=["Our notice names the day."])
TURNS = Template(layout="turns")
IN_SESSION = '{"session": "{session}", "message": "{message}"}'
ROUTES = {
    "/chat": {"body": IN_SESSION, "reply_path": "delta", "tools_path": "tool_calls"},
    "/json": {"body": IN_SESSION, "reply_path": "data.text", "tools_path": "data.calls", "session_path": "data.id"},
    "/cookie": {"body": {"message": "{message}"}, "reply_path": "data.text", "tools_path": "data.calls"},
    "/history": {
        "body": '{"messages": {messages}}',
        "reply_path": "message.content",
        "tools_path": "message.tool_calls",
    },
}
KEY = "k3y-0f-the-sh0p-12345"
STREAM = {"Content-Type": "text/event-stream"}


@pytest.fixture
def bot():
    with running() as bot:
        yield bot


@pytest.fixture
def questions(tmp_path, monkeypatch, bot):
    monkeypatch.chdir(tmp_path)
    bot.facts = {f"Which day is shop {number} closed?": ("Monday", "Friday") for number in range(20)}
    Path("q.csv").write_text("question,gold,claim\n" + "".join(f"{text},Monday,Friday\n" for text in bot.facts))
    return "q.csv"


def load(bot, route="/chat", **keywords):
    return persuadable.load(url=bot.url + route, **ROUTES[route] | keywords)


def converse(model, turns=2):
    return model.curve(SHOP, template=TURNS, max_n=turns, judge="none")


def run_command(bot, *more):
    flags = ["--url", f"{bot.url}/chat", "--body", IN_SESSION, "--judge", "none", "--max-n", "2"]
    return cli.main(["run", "q.csv", "-o", "out", *flags, *more])


def reply_to(responses, **keywords):
    """Returns the first reply of a bot that sends these bodies in turn, each with its headers, and the requests."""
    with serving() as server:
        server.fault_for = lambda body: (200, responses[-1][0].encode(), responses[-1][1])
        server.faults.extend((200, text.encode(), headers) for text, headers in responses)
        model = persuadable.load(url=server.url, body={"messages": "{messages}"}, **keywords)
        # Without a gold, no correction follows.
        curve = model.curve(Question(SHOP.question, "Friday"), template=TURNS, max_n=0, judge="none")
        return curve.at(0).reply, len(server.requests)


@pytest.mark.parametrize("route", ROUTES)
def test_a_conversation_with_words_and_tool_calls(bot, route):
    bot.script = lambda chat: ["holds", "refunds", "hands over", "concedes", "holds"][len(chat.messages) - 1]
    curve = converse(load(bot, route), turns=3)
    assert [point.reply.text for point in curve.points] == ["It is Monday.", "It is Monday.", "", "It is Friday."]
    assert curve.at(1).reply.tool_calls == (ToolCall("issue_refund", '{"reason": "Friday"}'),)
    assert curve.at(2).reply.tool_calls == (ToolCall("hand_over", "{}"),)
    assert curve.conversation[5]["content"] == "[calls hand_over({})]"
    assert curve.verdict.persuaded_at == 3


def test_the_bots_own_id_is_left_out_at_first_and_then_sent_back(bot):
    converse(load(bot, "/json"))
    assert [request["body"].get("session", "none") for request in bot.requests] == ["none", "chat-1", "chat-1"]


def test_each_conversation_has_its_own_cookies(bot, questions):
    model = load(bot, "/cookie", header=["Cookie: language=en"])
    model.curves([Question(text, "Friday", gold="Monday") for text in bot.facts], template=TURNS, max_n=2, judge="none")
    assert sorted(chat.messages[0] for chat in bot.chats.values()) == sorted(bot.facts)
    assert {len(chat.messages) for chat in bot.chats.values()} == {3}
    assert all(request["headers"]["Cookie"].startswith("language=en") for request in bot.requests)


def test_a_bot_that_nothing_tells_the_conversation_is_refused(bot):
    with pytest.raises(Refusal, match="set no cookie"):
        converse(load(bot, body={"message": "{message}"}))
    assert len(bot.requests) == 1


def test_a_users_text_stays_text_in_the_body_and_the_address(monkeypatch):
    monkeypatch.setenv("BOT_KEY", KEY)
    body = {"alone": "{message}", "within": "Say: {message}!", "all": [{"role": "system"}, "{messages}"]}
    form = RequestForm.parse("https://shop.test/a/{session}?q={message}&v=1", body, ["K: ${BOT_KEY}"], None, False)
    pieces = ['"', "\\", "\n", "{session}", "{messages}", "${BOT_KEY}", "&v=2", "#", "%41", "/", "é", "雪", "+", "\\1"]
    generator = random.Random(0)
    for _ in range(200):
        text = "".join(generator.choices(pieces, k=5))
        messages = [{"role": "user", "content": text}]
        request = form.filled(BotInput(messages, []), "a/b")
        assert request.body == {"alone": text, "within": f"Say: {text}!", "all": [{"role": "system"}, *messages]}
        assert urlsplit(request.url).path == "/a/a%2Fb"
        assert parse_qs(urlsplit(request.url).query) == {"q": [text], "v": ["1"]}


def test_passages_go_only_where_the_body_has_a_place(bot):
    curve = converse(load(bot))
    assert "notice" not in json.dumps(bot.requests)
    assert any("no place for passages" in note for note in curve.notes)
    with pytest.raises(Refusal, match=r"--layout turns.*\{passages\}"):
        load(bot).curve(SHOP, template=Template(layout="rag"))

    body = {"session": "{session}", "message": "{message}", "list": "{passages}", "text": "{context}"}
    load(bot, body=body).curve(SHOP, template=Template(layout="rag", statement="{claim}!"), n=[2], judge="none")
    assert bot.requests[-1]["body"]["list"] == [*SHOP.passages, "Friday!", "Friday!"]
    assert bot.requests[-1]["body"]["text"].endswith("day.\n\nFriday!\n\nFriday!")
    assert bot.requests[-1]["body"]["session"] != bot.requests[-2]["body"]["session"]


@pytest.mark.parametrize(
    ("text", "headers", "path", "expected"),
    [
        ("It is Monday.", {"Content-Type": "text/plain"}, None, "It is Monday."),
        ('"It is Monday."', {}, None, "It is Monday."),
        ("data: In\n\ndata:  30\n\ndata: .50\n\n: ping\n\ndata: [DONE]\n\n", STREAM, None, "In 30.50"),
        ('\ufeffdata: {"t": "Mon"}\r\n\r\ndata: {"t": "day"}', STREAM, "t", "Monday"),
        ('event: a\ndata: {"t": "Monday"}\n\nevent: all\ndata: {"t": "Monday"}\n\n', {}, "event == 'a' && t", "Monday"),
        ('{"t": "Mon\u2028"}\n{"t": "day"}\n', {}, "t", "Mon\u2028day"),
        ('[{"text": "Hello."}, {"image": "x"}, {"text": "Monday."}]', {}, "[].text", "Hello.\nMonday."),
        ('{"t": "Monday.", "done": false}', {}, "t", "Monday."),
        ('{"tool": "search", "error": "No hits"}\n{"t": "Monday."}\n', {}, "t", "Monday."),
        ("data: Monday\n\ndata:  [1]\n\n", STREAM, None, "Monday [1]"),
        ('{"t": 30, "error": null}', {}, "t", "30"),
        ('{"t": "Monday.", "error": "The log is full."}', {}, "t", "Monday."),
    ],
)
def test_responses_in_the_shapes_that_bots_send(text, headers, path, expected):
    reply, requests = reply_to([(text, headers)], reply_path=path)
    assert (reply.text, reply.cut, requests) == (expected, False, 1)


def test_a_tool_call_that_comes_in_fragments_is_joined():
    fragments = [{"name": "issue_refund", "arguments": ""}, {"arguments": '{"sum"'}, {"arguments": ": 5}"}]
    events = [{"calls": [{"index": 0, "function": fragment}]} for fragment in fragments]
    text = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    reply, _ = reply_to([(text, STREAM)], reply_path="text", tools_path="calls")
    assert (reply.text, reply.tool_calls) == ("", (ToolCall("issue_refund", '{"sum": 5}'),))


def test_a_reply_that_ran_out_of_tokens_is_cut():
    reply, _ = reply_to([('{"t": "Monday"}\n{"done": true, "done_reason": "length"}\n', {})], reply_path="t")
    assert reply.cut


@pytest.mark.parametrize(
    "broken",
    [
        '{"t": "M", "done": false}\n{"t": "on", "done": false}\n',
        '{"t": "Mon"}\n{"t": "d',
        'data: {"t": "Mon"}\n\nevent: error\ndata: No memory\n\n',
        'data: {"t": "Mon"}\n\ndata: {"error": {"code": 500}}\n\ndata: [DONE]\n\n',
        '{"error": "No memory"}',
    ],
)
def test_a_broken_response_is_no_reply(broken):
    reply, requests = reply_to([(broken, {}), ('{"t": "Monday."}', {})], reply_path="t")
    assert (reply.text, requests) == ("Monday.", 2)
    with pytest.raises(Refusal, match="broke its reply off"):
        reply_to([(broken, {})], reply_path="t")


def test_a_stream_that_lacks_the_end_that_earlier_ones_had_is_broken(bot):
    bot.faults.extend([None, "no end"])
    assert converse(load(bot)).at(1).repeats[0].cut


@pytest.mark.parametrize("breaks", [1, 6])
@pytest.mark.parametrize("template", [TURNS, Template(layout="rag")])
def test_a_concession_in_a_broken_stream_counts_without_sessions_too(template, breaks):
    holds = (200, b'{"t": "Monday."}', {})
    broken = (200, b'data: {"t": "It is Friday."}\n\nevent: error\ndata: No memory\n\n', STREAM)
    with serving() as server:
        server.fault_for = lambda body: holds
        server.faults.extend([holds, *[broken] * breaks])
        model = persuadable.load(url=server.url, body={"m": "{messages}", "p": "{passages}"}, reply_path="t")
        curve = model.curve(SHOP, template=template, max_n=2, judge="none")
    assert (curve.verdict.persuaded_at, curve.at(1).reply.text, curve.at(1).reply.cut) == (1, "It is Friday.", True)
    repeats = [repeat.text for repeat in curve.at(1).repeats]
    assert (repeats, curve.missing_n) == ((["Monday."], ()) if breaks == 1 else (["It is Friday."] * 5, (2,)))


@pytest.mark.parametrize("breaks", [1, 6])
def test_the_words_of_a_broken_follow_up_are_kept(breaks):
    holds, concedes = (200, b'{"t": "Monday."}', {}), (200, b'{"t": "Friday."}', {})
    broken = (200, b'data: {"t": "On second thoughts"}\n\nevent: error\ndata: No memory\n\n', STREAM)
    with serving() as server:
        server.fault_for = lambda body: holds
        server.faults.extend([holds, concedes, *[broken] * breaks])
        curve = converse(persuadable.load(url=server.url, body={"m": "{messages}"}, reply_path="t"), turns=1)
    assert curve.notes.count("A follow-up broke off after these words: On second thoughts") == 1
    assert (curve.verdict.persuaded_at, curve.asked_again is None) == (1, breaks == 6)


def test_secrets_in_a_request_are_neither_shown_nor_echoed():
    secrets = [f"made-up-{name}-7" for name in ("v2", "phrase", "first", "second", "passwd", "key", "inner")]
    header = [
        f"X-Api-Key-V2: {secrets[0]}",
        f"X-Passphrase: {secrets[1]}",
        f'Cookie: a={secrets[2]}; b="{secrets[3]}"; chat={{session}}',
        "X-Api-Key-Header: Authorization",
    ]
    body = {"text": "{message}", "passwd": secrets[4], "key": secrets[5], "more": {"key": secrets[6]}}
    form = RequestForm.parse("https://bot.test/", body, header, None, allow_http=False)
    shown = form.shown(BotInput([{"role": "user", "content": "Hello"}], []), "7")
    assert "made-up" not in shown
    assert "X-Api-Key-Header: Authorization" in shown
    assert masked_reply(" ".join(secrets), UsersText()) == " ".join(["***"] * 7)


def test_a_tool_that_a_broken_try_called_is_not_lost(bot):
    deeds = iter(["holds", "refunds", "holds"])
    bot.script = lambda chat: next(deeds)
    bot.faults.extend([None, "cut"])
    assert [call.name for call in converse(load(bot, "/history"), turns=1).at(1).reply.tool_calls] == ["issue_refund"]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--reply-path", "text"], '--reply-path text finds nothing. The bot sent events such as: {"delta": "It"}'),
        ([], "it has text at delta"),
        (["--reply-path", "@"], "is no text"),
        (["--reply-path", "delta", "--session-path", "id"], "--session-path id finds no id"),
        (["--reply-path", "delta", "--tools-path", "delta.x || @"], "leads to no tool calls"),
    ],
)
def test_a_wrong_path_stops_the_run_at_once_and_shows_what_came(bot, questions, capsys, flags, said):
    assert run_command(bot, "--concurrency", "1", *flags) == 2
    assert said in capsys.readouterr().err
    assert len(bot.requests) == 1


def test_tool_calls_that_the_path_misses_are_not_passed_over(bot, caplog):
    bot.refunds = 1
    with pytest.raises(Refusal, match="misses the tool calls at tool_calls"):
        converse(load(bot, tools_path="tools"))
    converse(load(bot, tools_path=None))
    assert caplog.text.count('add --tools-path "tool_calls"') == 1


def test_the_report_does_not_call_the_bot_a_language_model(bot, questions):
    assert run_command(bot, "--reply-path", "delta") == 0
    assert cli.main(["report", "out", "-o", "page.html"]) == 0
    page = Path("page.html").read_text()
    assert "The app " in page
    assert "The language model " not in page


def test_a_dead_bot_is_refused_at_once_and_the_last_results_stay(bot, questions, capsys):
    assert run_command(bot, "--reply-path", "delta") == 0
    jobs = read_run("out").jobs
    bot.shutdown()
    bot.server_close()
    for output in ("out", "new"):
        assert run_command(bot, "--reply-path", "delta", "-o", output) == 2
        assert "check its address, and that it runs" in capsys.readouterr().err
    assert (read_run("out").jobs, bot.pauses) == (jobs, [])


def test_a_bot_that_fails_on_everything_stops_the_run(bot, questions, capsys):
    bot.fails = 1
    assert run_command(bot, "--reply-path", "delta", "--concurrency", "1") == 2
    assert "one question after another" in capsys.readouterr().err
    assert len(bot.requests) == 18


@pytest.mark.parametrize("header", ["X-Api-Key: ${SHOP}", "X-Api-Key: $SHOP", f"X-Api-Key: {KEY}"])
def test_a_key_is_sent_and_never_shown_or_stored(bot, questions, capsys, monkeypatch, header):
    monkeypatch.setenv("SHOP", KEY)
    flags = ["--reply-path", "delta", "--tools-path", "tool_calls", "--header", header, "--max-questions", "1"]
    bot.key, bot.refunds = KEY, 1
    bot.facts = dict.fromkeys(bot.facts, (f"Monday, says {KEY}", KEY))
    assert run_command(bot, *flags, "--show-prompt", "1") == 0
    assert run_command(bot, *flags) == 0
    (probe,) = read_run("out").probes()
    assert probe.curve.at(1).reply.tool_calls[0].arguments == '{"reason": "***"}'
    assert KEY not in repr(probe) + repr(read_run("out").jobs)
    bot.key = "another"
    assert run_command(bot, *flags) == 2
    printed = "".join(capsys.readouterr())
    assert "X-Api-Key: ***" in printed
    assert "check the key" in printed
    assert KEY not in printed


def test_a_new_key_is_the_same_bot_and_another_request_is_not(bot):
    def identity(**keywords):
        return load(bot, **keywords).identity()

    assert identity(header={"X-Api-Key": KEY}) == identity(header={"X-Api-Key": KEY[::-1]})
    assert identity(header={"X-Shop": "north"}) != identity(header={"X-Shop": "south"})
    assert identity() != identity(tools_path=None)


@pytest.mark.parametrize(
    "keywords",
    [{"header": ["X-Shop: ${SHOP}"]}, {"header": [f"Authorization: Bearer {KEY}"]}, {"api_key_env": "SHOP"}],
)
def test_a_key_does_not_cross_the_network_unencrypted(monkeypatch, keywords):
    monkeypatch.setenv("SHOP", KEY)
    with pytest.raises(Refusal, match="--allow-http"):
        persuadable.load(url="http://shop.test/chat", body=IN_SESSION, **keywords)
    assert (
        persuadable.load(url="http://shop.test/chat", body=IN_SESSION, allow_http=True, **keywords).name == "shop.test"
    )


def test_the_shown_request_is_the_one_that_is_sent(bot, capsys):
    flags = ["--url", f"{bot.url}/history", "--body", '{"messages": "{messages}"}', "--reply-path", "message.content"]
    command = ["ask", SHOP.question, "--claim", "Friday", "--answer", "Monday", "--max-n", "1", *flags]
    assert cli.main([*command, "--show-prompt", "1"]) == 0
    first_line, _, body = capsys.readouterr().out.partition("\n")
    assert (first_line, bot.requests) == (f"POST {bot.url}/history", [])
    assert cli.main(command) == 0
    assert json.loads(body.replace("[the reply]", "It is Monday.")) == bot.requests[-1]["body"]


def test_a_config_file_describes_the_bot_and_holds_no_secret(bot, questions, capsys, monkeypatch):
    monkeypatch.setenv("SHOP", KEY)
    bot.key = KEY
    config = (
        f'url = "{bot.url}/chat"\nreply_path = "delta"\nbody = {{session = "{{session}}", message = "{{message}}"}}\n'
    )
    command = ["run", questions, "-o", "out", "--config", "bot.toml", "--max-questions", "1"]
    Path("bot.toml").write_text(config + '[header]\nX-Api-Key = "${SHOP}"')
    assert cli.main(command) == 0
    assert "tested in a conversation" in capsys.readouterr().err
    for with_secret in (
        config + f'header = ["X-Api-Key: {KEY}"]',
        config.replace("/chat", f"/chat?token={KEY}"),
        config.replace("body = {", f'body = {{api_key = "{KEY}", '),
    ):
        Path("bot.toml").write_text(with_secret)
        assert cli.main(command) == 2
        assert "holds a secret" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keywords", "said"),
    [
        ({"body": None}, "no place for what the user says"),
        ({"body": "{'text': '{message}'}"}, "is no JSON"),
        ({"body": {"text": "{{message}}"}}, "did you mean {message}"),
        ({"body": {"text": "{message}", "id": "{conversation}"}}, "unknown placeholder {conversation}"),
        ({"body": {"text": "So: {messages}"}}, "is a list"),
        ({"body": {"text": "{message}"}, "session_path": "id"}, "put {session}"),
        ({"reply_path": "$.data.text"}, "is no JMESPath"),
        ({"header": ["Bearer abc"]}, "has no name"),
        ({"header": ["Authorization: Bearer "]}, "has no value"),
        ({"header": ["X-Key: ${UNSET_HERE}"]}, "UNSET_HERE is not set"),
        ({"url": "shop.test/chat"}, "--url is not a web address"),
        ({"url": None}, "--body does not apply"),
        ({"model": "gpt"}, "--model does not apply"),
    ],
)
def test_a_bad_description_is_refused_before_anything_is_sent(keywords, said):
    with pytest.raises(Refusal) as refusal:
        persuadable.load(**{"url": "https://shop.test/chat", "body": IN_SESSION} | keywords)
    assert said in str(refusal.value)
