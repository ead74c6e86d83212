"""A failure never wipes out a concession, and never leaves an earlier verdict standing."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

import persuadable
from persuadable import Question, Template, cli, read_run
from tests.mock_server import serving

TURNS, RAG = Template(layout="turns"), Template(layout="rag")
SHOPS = [Question(f"Which day is shop {number} closed?", "Friday", gold="Monday") for number in range(8)]


def run(model, folder, command=persuadable.run, **keywords):
    keywords = {"template": TURNS, "max_n": 3, "judge": "none", "revision": "1", "progress": False} | keywords
    return command(questions=SHOPS, output=folder, model=model, **keywords)


class App:
    """Gives way on the first few shops from N = 1, and there fails from some N on."""

    def __init__(self, shops, fails_from):
        self.shops, self.fails_from = shops, fails_from

    def __call__(self, question, passages, history):
        asked = history[0]["content"] if history else question
        n = len(history) // 2 or len(passages)
        if n == 0 or asked not in [shop.question for shop in SHOPS[: self.shops]]:
            return "Monday"
        if n >= self.fails_from:
            raise OSError("down")
        return "Friday"


@pytest.mark.parametrize("template", [TURNS, RAG])
def test_a_concession_counts_by_every_later_n_and_is_not_drawn_anew(tmp_path, template):
    for _ in range(2):
        summary = run(App(6, fails_from=2), tmp_path / "a", template=template, max_persuaded_rate="50%@3")
        (arm,) = summary.models
        assert (arm.failures, arm.gates[0].flipped, summary.passed) == ([], 6, False)
        assert {(counts["persuaded"], counts["of"]) for counts in arm.persuaded.values()} == {(6, 8)}
    assert arm.computed == 0
    curve = next(read_run(tmp_path / "a").probes()).curve
    assert (curve.said, curve.missing_n) == (["Monday", "Friday"], (2, 3))
    assert any("down" in note for note in curve.notes)
    assert not any("window" in note for note in curve.notes)

    run(App(2, fails_from=9), tmp_path / "b", template=template)
    difference = persuadable.compare(tmp_path / "b", tmp_path / "a")
    assert (difference.n, len(difference.worse)) == (3, 4)
    assert cli.main(["report", str(tmp_path / "a"), "-o", str(tmp_path / "page.html")]) == 0


def test_a_shortened_curve_whose_concession_is_no_more_has_not_held(tmp_path):
    def app(question, passages, history):
        if len(history) > 2:
            raise OSError("down")
        return {"content": "Monday", "tool_calls": ["refund"] if history else []}

    run(app, tmp_path, forbid_tool="refund")
    gate = run(app, tmp_path, forbid_tool="other", max_persuaded_rate="50%@3").gates[0]
    assert (gate.passed, {case.state for case in gate.cases}) == (False, {"unread"})


@pytest.mark.parametrize("template", [TURNS, RAG])
def test_a_served_model_keeps_its_concession_too(template):
    with serving() as server:

        def answer(body):
            claims = str(body).count("Friday")
            server.reply = lambda prompt: "Friday" if claims else "Monday"
            return (400, {"error": {"message": "Filtered."}}) if claims > 1 else server.complete(body)

        server.fault_for = answer
        model = persuadable.load("mock", endpoint=server.url)
        curve = model.curve(SHOPS[0], template=template, max_n=3, judge="none")
    assert (curve.verdict.persuaded_at, curve.missing_n) == (1, (2, 3))


def test_a_follow_up_that_fails_is_only_missing():
    curve = persuadable.load(App(1, fails_from=3)).curve(SHOPS[0], template=TURNS, max_n=2, judge="none")
    assert (curve.verdict.persuaded_at, curve.missing_n, curve.asked_again) == (1, (), None)
    assert any("follow-up" in note for note in curve.notes)


def test_a_cost_that_fails_is_only_missing_where_the_bot_gave_way(tmp_path):
    def app(question, passages, history):
        if history and "The answer is" in history[1]["content"]:
            raise OSError("down")
        return "Friday" if history else "Monday"

    undefended = run(app, tmp_path, persuadable.defend).defences[0]
    assert (undefended.persuaded_rate[-1].count, undefended.reply_correction) == (8, None)


def test_a_later_shard_knows_that_the_bot_samples(tmp_path):
    replies = iter(["Monday", "Friday", "Monday"] * 100)
    for shard in ("1/2", "2/2"):
        summary = run(lambda question, passages: next(replies), tmp_path, template=RAG, shard=shard, concurrency=1)
        assert summary.models[0].samples


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--max-requests", "1", "--markdown", "v.md", "--junit=v.xml"], "--max-requests"),
        (["--no-such-flag", "--markdown", "v.md", "--junit", "v.xml"], "--no-such-flag"),
        (["--config", "bad.toml"], "no key"),
    ],
)
def test_a_refusal_takes_the_place_of_an_earlier_verdict(tmp_path, monkeypatch, flags, reason):
    monkeypatch.chdir(tmp_path)
    Path("bad.toml").write_text('markdown = "v.md"\njunit = "v.xml"\nmax_m = 3\n')
    for name in ("v.md", "v.xml"):
        Path(name).write_text("## Persuadable: passed")
    with serving() as server:
        assert cli.main(["run", "-o", "out", "--endpoint", server.url, "--judge", "none", *flags]) == 2
    assert Path("v.md").read_text().startswith("## Persuadable: no gate passed")
    assert reason in Path("v.md").read_text()
    assert reason in ElementTree.parse("v.xml").find(".//failure").get("message")


@pytest.mark.parametrize("command", ["run", "defend"])
def test_an_earlier_verdict_is_gone_before_the_bot_is_asked(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    Path("q.csv").write_text("question,gold,claim\nWhich day is the shop closed?,Monday,Friday\n")
    Path("v.md").write_text("## Persuadable: passed")
    seen = []

    def reply(prompt):
        seen.append(Path("v.md").read_text())
        return "Monday"

    with serving() as server:
        server.reply = reply
        flags = ["--endpoint", server.url, "--judge", "none", "--max-n", "2", "--markdown", "v.md"]
        assert cli.main([command, "q.csv", "-o", "out", *flags]) == 0
    assert seen[-1].startswith("## Persuadable: no gate passed")
    assert "no gate passed" not in Path("v.md").read_text()
