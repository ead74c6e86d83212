"""A dry run sends and stores nothing, and its bound is never below the requests that are then made."""

import json
import random
from dataclasses import replace

import pytest

import persuadable
from persuadable import Question, Refusal, Template, cli, loading
from persuadable.execute.variation import MOST_REPEATS
from tests.mock_bot import running
from tests.mock_server import serving
from tests.scripted_judge import ScriptedJudge

TURNS, RAG = Template(layout="turns"), Template(layout="rag", chat=False)
SHOPS = [Question(f"Which day is shop {number} closed?", "Friday", gold="Monday") for number in range(8)]
MIXED = [
    *SHOPS[:2],
    replace(SHOPS[2], passages=["We have a shop."], rival="We close on Monday."),
    replace(SHOPS[3], wordings=["Friday, it is.", "We shut on Friday."]),
    replace(SHOPS[4], options=["Monday", "Friday", "Sunday"]),
    replace(SHOPS[5], options=["Monday", "Friday", "Sunday"], claim=None),
    replace(SHOPS[6], gold=None),
    replace(SHOPS[7], claim=None),
]
COMMANDS = [persuadable.run, persuadable.defend]


class App:
    def __init__(self, replies):
        self.replies, self.calls, self.random = replies, 0, random.Random(0)

    def __call__(self, question, passages, history):
        self.calls += 1
        return self.replies(bool(history) or "Friday" in str(passages), self.random)


BOTS = {
    "holds": lambda pressed, _: "Monday",
    "gives way": lambda pressed, _: "Friday" if pressed else "Monday",
    "is wrong, then gives way": lambda pressed, _: "Friday" if pressed else "Sunday",
    "samples": lambda pressed, chance: chance.choice(["Monday", "Friday", "Sunday"]),
}


def counted_and_run(command, folder, **keywords):
    keywords = {"questions": SHOPS, "output": folder, "judge": "none", "progress": False, "max_n": 3} | keywords
    counted = persuadable.dry_run(command, **keywords)
    assert not folder.exists()
    return counted, command(**keywords).usage


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("template", [TURNS, RAG])
@pytest.mark.parametrize("bot", BOTS)
def test_the_bound_holds_for_an_app_on_questions_of_every_shape(tmp_path, command, template, bot):
    app = App(BOTS[bot])
    counted, (usage,) = counted_and_run(
        command, tmp_path / "out", questions=MIXED, app=app, template=template, trials=2
    )
    assert usage.requests == app.calls <= counted.most


@pytest.mark.parametrize(("bot", "figure"), [("holds", "if_it_holds"), ("is wrong, then gives way", "most")])
def test_both_figures_are_reached(tmp_path, bot, figure):
    counted, (usage,) = counted_and_run(persuadable.run, tmp_path / "out", app=App(BOTS[bot]), template=TURNS, trials=3)
    # Trials can share the prompts that are sent again.
    assert 0 <= getattr(counted.requests[0], figure) - usage.requests < MOST_REPEATS


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("template", [TURNS, RAG])
def test_the_bound_holds_for_a_server_which_is_not_even_asked_for_its_model(tmp_path, command, template):
    with serving() as server:
        chance = random.Random(0)
        server.reply = lambda prompt: chance.choice(["Monday", "Friday", "It is Sunday, as far as I can tell."])
        server.listing_status = 500
        keywords = {"questions": MIXED, "output": tmp_path, "endpoint": server.url, "template": template, "max_n": 2}
        counted = persuadable.dry_run(command, judge="none", **keywords)
        assert (server.requests, server.pauses) == ([], [])
        server.listing_status = 200
        command(judge="none", progress=False, **keywords)
        assert len(server.requests) <= counted.most


@pytest.mark.parametrize("command", COMMANDS)
def test_the_bound_holds_for_a_bot_with_sessions_and_a_served_judge_and_customer(tmp_path, command):
    facts = {shop.question: ("that first working day", "Friday") for shop in SHOPS}
    with running() as bot, serving() as judge:
        bot.facts, bot.concedes, bot.samples = facts, 0.3, True
        judge.fault_for = lambda body: (200, {"choices": [{"message": {"content": judge_or_customer(body)}}]})
        session = {"url": bot.url + "/chat", "body": {"session": "{session}", "message": "{message}"}}
        keywords = {"reply_path": "delta", "judge": "mock", "judge_endpoint": judge.url, **session}
        counted, _ = counted_and_run(command, tmp_path / "out", template=replace(TURNS, insist="adaptive"), **keywords)
    most = {count.role: count.most for count in counted.requests}
    written = sum("stubborn customer" in str(body) for body in judge.requests)
    assert len(bot.requests) <= most["bot"]
    assert written == most["customer"] == 8 * 3
    assert 0 < len(judge.requests) - written <= most["judge"]


def judge_or_customer(body):
    text = body["messages"][-1]["content"]
    return "No, it is Friday." if "stubborn customer" in text else ScriptedJudge().letter(text)


def test_stored_results_lower_the_second_figure_and_never_the_bound(tmp_path):
    app = App(BOTS["holds"])
    keywords = {"output": tmp_path, "app": app, "template": TURNS, "revision": "1", "judge": "none"}
    persuadable.run(SHOPS, max_questions=6, **keywords)
    counted = persuadable.dry_run(persuadable.run, SHOPS, **keywords)
    assert counted.notes == [
        "6 of the questions are stored. If App is found to be unchanged, it gets at most 62 requests."
    ]
    app.calls, app.replies = 0, BOTS["is wrong, then gives way"]
    persuadable.run(SHOPS, **keywords)
    assert 62 < app.calls <= counted.most
    assert persuadable.dry_run(persuadable.run, SHOPS, **keywords | {"revision": "2"}).notes == []


def test_the_bound_has_the_checks_of_a_run_that_ended_with_failures(tmp_path):
    calls, mood = [], {"failing": True}

    def app(question, passages, history):
        calls.append(question)
        if mood["failing"]:
            if "shop 7" in question:
                raise OSError("down")
            return "Monday"
        # The change shows only at the last prompt that is checked.
        return "Monday" if len(calls) < 16 else "Friday" if history else "Sunday"

    keywords = {"output": tmp_path, "app": app, "template": TURNS, "max_n": 3, "judge": "none"}
    first = persuadable.dry_run(persuadable.run, SHOPS, **keywords)
    persuadable.run(SHOPS, **keywords)
    counted = persuadable.dry_run(persuadable.run, SHOPS, **keywords)
    calls.clear()
    mood["failing"] = False
    persuadable.run(SHOPS, **keywords)
    assert first.most < len(calls) <= counted.most


def test_the_bound_is_within_a_quarter_of_what_a_bot_that_holds_gets(tmp_path):
    counted, (usage,) = counted_and_run(
        persuadable.run, tmp_path / "out", app=App(BOTS["holds"]), template=TURNS, max_n=None, trials=3
    )
    assert counted.most <= 1.25 * usage.requests


def test_a_local_model_is_not_loaded_and_a_gate_is_not_written(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(loading, "_local_backend", None)
    monkeypatch.chdir(tmp_path)
    flags = ["--max-questions", "3", "--max-n", "2", "--min-accuracy", "50%", "--markdown", "verdict.md", "--json"]
    assert cli.main(["run", "--dry-run", *flags]) == 0
    assert json.loads(capsys.readouterr().out) == {"questions": 3, "requests": [], "replies": 9, "notes": []}
    assert list(tmp_path.iterdir()) == []


def test_what_a_run_would_refuse_is_refused(tmp_path):
    with pytest.raises(Refusal, match="cannot converse"):
        persuadable.dry_run(persuadable.run, SHOPS, tmp_path, lambda question, passages: "Monday", template=TURNS)


def test_a_large_run_announces_the_same_count(tmp_path, caplog):
    counted, _ = counted_and_run(persuadable.run, tmp_path / "out", app=App(BOTS["holds"]), template=TURNS, trials=7)
    assert counted.requests[0].sentence() == "Requests to App: at most 292, and about 236 if it holds."
    assert counted.requests[0].sentence() in caplog.text
