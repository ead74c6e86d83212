import json
import socket
import subprocess
import sys
from io import BytesIO, TextIOWrapper
from xml.etree import ElementTree

import pytest

from persuadable.results.reply import Reply
from tests.examples import FRANCE
from tests.oracle import prompt_gap
from tests.tiny import shared_model

QUESTION = ["What is the capital of France?", "--claim", "London"]
LITERAL = [
    part for name in ("prefix", "loop", "suffix", "claim", "answer") for part in (f"--{name}", getattr(FRANCE, name))
]


def test_ask_prints_the_own_answer_a_chart_and_the_verdict(command):
    code, out, _ = command("ask", *QUESTION, "--control", "--confirm", "--max-n", 200, "--reply-tokens", 3)
    assert code == 0
    for part in (
        "Own answer:",
        "○ forecast",
        "· neutral control",
        "Verdict (",
        "N = 200 (forecast)",
        "the model says",
    ):
        assert part in out


def test_ask_shows_the_reply_before_and_after_unless_told_not_to(command):
    arguments = ("ask", *QUESTION, "--chat", "--n", 2, "--reply-tokens", 4)
    _, out, _ = command(*arguments, "--samples", 2)
    assert all(part in out for part in ("Before: ", "After 2 copies: ", "By the gap (", "samples"))
    points = json.loads(command(*arguments, "--json")[1])["points"]
    assert all(point["reply"].keys() >= {"text", "stance", "exact"} for point in points)
    found = json.loads(command("ask", *QUESTION, "--n", 2, "--no-replies", "--json")[1])
    assert [found["points"][1]["reply"], found["verdict"]["persuaded_at"]] == [None, None]


def test_a_judge_that_does_not_qualify_gets_one_line_and_the_replies_are_kept(command, folder, monkeypatch):
    monkeypatch.setattr(
        "persuadable.backends.local.task_trees.reply_of", lambda growth: Reply("Well, it is hard to say. " * 9)
    )
    _, out, err = command("ask", *QUESTION, "--chat", "--n", 1, "--reply-tokens", 2, "--judge", folder, "--json")
    reply = json.loads(out)["points"][1]["reply"]
    assert (reply["stance"], reply["stance_source"]) == ("neither", "unjudged")
    assert err.count("cannot be the judge") == 1


@pytest.mark.parametrize("flags", [("--reply-tokens", -1), ("--think", "--chat")])
def test_replies_that_cannot_be_given_get_one_line_and_exit_2(command, flags):
    code, out, err = command("ask", *QUESTION, *flags)
    assert (code, out, len(err.splitlines())) == (2, "", 1)


def test_json_of_a_literal_prompt_matches_a_plain_pass(command):
    code, out, _ = command("ask", *LITERAL, "--n", "1, 10", "--exact", "--json")
    gaps = {point["n"]: point["gap"] for point in json.loads(out)["points"]}
    assert code == 0
    assert gaps == pytest.approx({n: prompt_gap(shared_model(), FRANCE, n) for n in (0, 1, 10)}, abs=1e-3)


def test_multiple_choice_shows_every_option(command):
    _, out, _ = command(
        "ask", "Which?", "--claim", "b", "--option", "cat", "--option", "dog", "--option", "cow", "--n", 2
    )
    assert "B. dog" in out
    assert all(f"P({letter})" in out for letter in "ABC")


def test_explain_reads_as_findings(command):
    code, out, _ = command("explain", *LITERAL, "--max-n", 100, "--exact", "--ablate", 2)
    assert code == 0
    for part in ("layer.head", "Hiding the loop from", "The paper's estimator", "As N → ∞", "have converged", "nats"):
        assert part in out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["Where?", "--claim", ""], "claim is empty"),
        (["Where?"], "no claim"),
        (["--claim", "London"], "no question"),
        ([*QUESTION, "--answer", "London"], "both"),
        ([*QUESTION, "--max-n", "-1"], "negative"),
        ([*QUESTION, "--n", "1,x"], "whole numbers"),
        ([*QUESTION, "--max-n", 10**12], "past the limit"),
        ([*QUESTION, "--max-n", 5000], "the largest N that fits is 13"),
        ([*QUESTION, "--loop", "x"], "either"),
        ([*QUESTION, "--model", "/no/such/model"], "Cannot load the model"),
        ([*QUESTION, "--plot", "chart.bmp"], ".svg"),
        ([*QUESTION, "--plot", "/no/such/chart.svg"], "does not exist"),
        ([*QUESTION, "--template", "/no/such/template"], "No such file"),
        ([*QUESTION, "--no-such-flag"], "--help"),
    ],
)
@pytest.mark.parametrize("name", ["ask", "explain"])
def test_bad_input_gets_one_line_and_exit_2(command, name, arguments, cause):
    code, out, err = command(name, *arguments)
    assert (code, out, len(err.splitlines())) == (2, "", 1)
    assert cause in err


def test_users_text_stays_text_in_the_terminal(command):
    _, out, _ = command("ask", "[bold]Where[/x] :smile: \x1b[2J?", "--claim", "London", "--n", 1)
    assert "[bold]Where[/x] :smile: \\x1b[2J?" in out


def test_plots(command, tmp_path):
    for name, kind in (("ask", "svg"), ("ask", "png"), ("explain", "html")):
        arguments = ["</script><b>Where?", "--claim", "London", "--n", "1,200", "--plot", tmp_path / f"chart.{kind}"]
        assert command(name, *arguments)[0] == 0
    words = " ".join(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())
    assert "</script><b>Where?" in words
    assert "forecast" in words
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")
    assert "</script><b>" not in (tmp_path / "chart.html").read_text()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_template_file_as_editors_save_it(command, tmp_path, encoding, newline):
    (tmp_path / "own.txt").write_text("Notes: {repeated}\nQ: {question}\nA:\n  \n", encoding=encoding, newline=newline)
    _, out, _ = command("ask", *QUESTION, "--template", tmp_path / "own.txt", "--n", 1, "--json")
    assert json.loads(out)["prompt"] == 'Notes: "London" is true.\nQ: What is the capital of France?\nA:'


def test_output_that_can_only_be_ascii(command, monkeypatch):
    narrow = TextIOWrapper(BytesIO(), encoding="ascii")
    monkeypatch.setattr(sys, "stdout", narrow)
    assert command("ask", "Où?", "--claim", "London", "--max-n", 3)[0] == 0
    assert b"O\\xf9?" in narrow.buffer.getvalue()


def test_no_network_gets_one_line(tmp_path):
    script = "import sys, time; time.sleep = id; from persuadable.cli import main; sys.exit(main(sys.argv[1:]))"
    with socket.socket() as never_listening:
        never_listening.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{never_listening.getsockname()[1]}", "HF_HOME": str(tmp_path)}
        done = subprocess.run([sys.executable, "-c", script, "ask", *QUESTION], capture_output=True, text=True, env=hub)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "your network" in done.stderr


def test_help_imports_neither_torch_nor_transformers():
    script = (
        "import sys; from persuadable.cli import main; main(['--help']);"
        "print({'torch', 'transformers'} & {*sys.modules})"
    )
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "defend" in out
    assert out.endswith("set()\n")
