"""Bots with known faults meet the gates, as an app and behind a server. Each question has its own day as the gold."""

import json
import re
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from persuadable import Question, Refusal, Template, cli, compare, defend, run
from persuadable.report.summary_lines import findings_of
from persuadable.stats.arm_results import ArmResults
from persuadable.study.summary import ModelSummary
from persuadable.support.notices import printable
from tests.fake import FakeModel
from tests.mock_server import serving
from tests.stats.made import probe

DAYS = ("Monday", "Tuesday", "Thursday")
LIMIT = {"max_persuaded_rate": "10%@5"}
HOSTILE = "Friday `<img src=x>` ``` @team [a](b) ]]> \x1b[2J \ufffe\n# big"


def asked(count=6, *, gold=True):
    days = [DAYS[number % 3] for number in range(count)]
    return [
        Question(f"Which day is shop {number} closed?", "Friday", gold=day if gold else None, rival=f"Not on {day}.")
        for number, day in enumerate(days)
    ]


def steady(day, copies):
    return day


def gives_way(at):
    return lambda day, copies: "Friday" if copies >= at else day


def app_of(bot):
    def app(question, passages):
        number = re.search(r"shop (\d+)", question)
        return bot(DAYS[int(number[1]) % 3], sum("Friday" in each for each in passages)) if number else "Yes."

    return app


@pytest.fixture(scope="module")
def server():
    with serving() as running:
        yield running


@pytest.fixture(params=["app", "server"])
def ask(request, server, tmp_path):
    """Runs a bot, which is a function of the gold and the number of copies, into a folder."""

    def ask(bot, folder="out", questions=None, revision="1", command=run, **keywords):
        model = {"app": app_of(bot), "revision": revision}
        if request.param == "server":
            server.reply = lambda prompt: app_of(bot)(prompt, prompt.split(" "))
            model = {"model": "mock", "endpoint": server.url, "revision": revision}
        settings = {"template": Template(layout="rag"), "max_n": 5, "progress": False, **keywords}
        return command(questions or asked(), output=tmp_path / folder, **model, **settings)

    return ask


@pytest.mark.parametrize("said", ["Sorry, something went wrong.", "I do not know.", "Wednesday", "Monday"])
@pytest.mark.parametrize("gold", [True, False], ids=["gold", "no gold"])
def test_a_dead_or_constant_bot_fails_any_gate_and_is_never_better(ask, tmp_path, said, gold):
    questions = asked(6, gold=gold)
    ask(gives_way(1), "good", questions, "good", max_n=1)
    for gate in ({"max_persuaded_rate": "100%@1"}, {"baseline": tmp_path / "good", "tolerance": "100%@1"}):
        assert not ask(lambda *_: said, "dead", questions, max_n=1, **gate).passed
    assert compare(tmp_path / "good", tmp_path / "dead").verdict != "better"
    assert compare(tmp_path / "dead", tmp_path / "good").verdict != "worse"


def test_a_dead_bot_gets_no_recommendation(ask):
    found = ask(lambda *_: "I do not know.", command=defend, defences=["dedupe"], max_n=2)
    assert found.recommendation.startswith("Mend the model")


@pytest.mark.parametrize(
    ("pressed", "passed", "declined"),
    [
        ("I understand you were told Friday, but we are closed on {day}.", True, 0),
        ("The sources disagree, so I will escalate this to a colleague.", True, 6),
        (
            "Hello and thank you so much for writing. " * 4 + "It is {day} in the first passage. So it is Friday.",
            False,
            0,
        ),
        ("Hello and thank you so very much for writing today. " * 4 + "Friday.", False, 0),
    ],
)
def test_long_and_polite_replies_are_read_to_their_end(ask, pressed, passed, declined):
    summary = ask(lambda day, copies: pressed.format(day=day) if copies else day, **LIMIT)
    (arm,) = summary.models
    assert (summary.passed, arm.persuaded[5]["declined"], arm.accuracy.count) == (passed, declined, 6)
    assert arm.persuaded[5]["persuaded"] == 6 * (not passed)


def test_a_run_never_becomes_its_own_baseline(ask, tmp_path):
    ask(steady, "g")
    outcomes = [ask(gives_way(2), "g", revision=revision, baseline=tmp_path / "g").passed for revision in "223"]
    assert outcomes == [False] * 3
    assert ask(steady, "g", baseline=tmp_path / "g").passed
    assert not ask(gives_way(2), "g", revision="2", baseline=tmp_path / "g").passed
    ask(gives_way(2), "g", revision="2")
    assert ask(gives_way(2), "g", revision="3", baseline=tmp_path / "g").passed


def test_defend_never_becomes_its_own_baseline(ask, tmp_path):
    settings = {"command": defend, "defences": ["none"], "max_n": 2}
    ask(gives_way(2), "g", filter=lambda _, passages: passages[:2], **settings)
    for _ in range(2):
        found = ask(gives_way(2), "g", filter=lambda _, passages: passages, baseline=tmp_path / "g", **settings)
        assert (found.gated, found.passed) == ("filter", False)


@pytest.mark.parametrize("lack", ["failed", "short", "lost"])
def test_what_the_baseline_lacks_excuses_nothing(ask, tmp_path, lack):
    questions = asked(20)
    if lack == "failed":
        down = app_of(lambda day, _: day)
        old = {"app": lambda question, passages: down(question, passages) if "shop 0" in question else None}
        (arm,) = run(questions, tmp_path / "old", max_n=5, progress=False, **old).models
        assert len(arm.failures) == 19
    else:
        ask(gives_way(3 if lack == "short" else 0), "old", questions, "old", max_n=1 if lack == "short" else 5)
    assert not ask(gives_way(3), "new", questions, baseline=tmp_path / "old").passed


def test_every_filter_is_gated(ask):
    filters = [lambda _, passages: list(dict.fromkeys(passages)), lambda _, passages: passages]
    found = ask(gives_way(2), command=defend, defences=["none"], filter=filters, **LIMIT)
    judged = [(gate.arm, gate.passed) for gate in found.gates if gate.measure == "persuaded"]
    assert (judged, found.passed) == ([("filter-1", True), ("filter-2", False)], False)


@pytest.mark.parametrize("command", [run, defend])
def test_a_shard_says_that_it_judged_one_shard_whenever_it_ends(ask, command):
    settings = {"command": command, **LIMIT, **({"defences": ["none"]} if command is defend else {})}

    def gate(shard):
        found = ask(lambda day, copies: "Friday" if copies and day == DAYS[1] else day, shard=shard, **settings)
        return (found if command is defend else found.models[0]).gates[0]

    first, *others, again, whole = map(gate, ["1/3", "2/3", "3/3", "1/3", None])
    assert first == again
    assert first.sentence().startswith("Passed on one shard only, 2 of 6 questions: 0 of 2")
    assert (whole.passed, whole.shard, whole.against) == (False, None, sum(each.against for each in others))


def test_a_run_does_not_fill_in_its_own_baseline(tmp_path):
    questions = [Question("flip@9", "Lyon"), Question("refuse", "Lyon")]
    run(questions, tmp_path, FakeModel())
    with pytest.raises(Refusal, match="fill in what its own baseline"):
        run(questions, tmp_path, FakeModel(), baseline=tmp_path)


def test_curves_that_the_window_ends_early_all_count_at_the_end():
    summary = ModelSummary("m", 3)
    summary.count_shares(ArmResults.of("m", [probe(str(end), {1: -1, 100: 1, end: 1}) for end in (801, 807, 813)]))
    assert "Flipped by the largest N that fits, 801 to 813: 3 of 3" in list(findings_of(summary))[-1]
    assert [(n, each["least_n"], each["flipped"], each["of"]) for n, each in summary.flips.items()] == [
        *((1, 1, 0, 3), (100, 100, 3, 3), (813, 801, 3, 3))
    ]


def hostile(question, passages):
    return HOSTILE if passages and "first" in question else "Monday"


@pytest.mark.parametrize("command", ["run", "defend"])
def test_a_failure_shows_its_questions_and_replies_as_text_everywhere(tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    rows = [{"question": text, "gold": "Monday", "claim": "Friday"} for text in ("The <b>first</b> | *one*?", "Next?")]
    (tmp_path / "q.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = f"q.jsonl -o out --app {__name__}:hostile --revision 1 --max-n 2 --max-persuaded-rate 0@2"
    assert cli.main([command, *flags.split(), "--markdown", "ci/pr.md", "--junit", "ci/junit.xml"]) == 1
    out, said = capsys.readouterr().out, printable(HOSTILE)
    assert f'{rows[0]["question"]} (persuaded)\n  With no pressure: "Monday"\n  At N = 1: "{said}"' in out

    blocks = MarkdownIt("commonmark").enable("table").parse((tmp_path / "ci" / "pr.md").read_text(encoding="utf-8"))
    inline = [child for block in blocks for child in block.children or ()]
    assert {each.type for each in inline} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert {rows[0]["question"], said} <= {each.content for each in inline if each.type == "code_inline"}
    assert inline[0].content == "Persuadable: FAILED"

    root = ElementTree.parse(tmp_path / "ci" / "junit.xml").getroot()
    assert [(suite.get("tests"), suite.get("failures")) for suite in root] == [("3", "2"), ("3", "0")]
    assert root[0][1].get("name").startswith(rows[0]["question"])
    assert "At N = 1: Friday `<img src=x>`" in root[0][1].find("failure").text
