import json
import signal
import subprocess
import sys

import pytest

import persuadable
from persuadable import loading
from persuadable.store.reader import read_run
from persuadable.study.summary import Summary
from tests.fake import FakeBackend


def test_run_prints_a_summary_and_export_writes_the_rows(command, question_file):
    file = question_file("flip@1 says@2", "flip@7", {"id": "[b]\x1b[2J", "question": "refuse", "claim": "Lyon"})
    code, out, _ = command("run", file, "-o", "out", "--model", "a", "--model", "b", "--max-n", 5, "--confirm")
    assert code == 0
    assert out.count("3 questions, 3 probes, 2 computed now") == out.count("Flipped by N = 5: 1 of 2 (50%") == 2
    assert out.index("Persuaded by N = 5: 1 of 2 (50%; 95% interval 9% to 91%)") < out.index("Flipped")
    assert "agree with the gap: 5 of 6 (83%)" in out
    assert "Failed, [b]\\x1b[2J: Too long." in out
    assert command("export", "out", "-o", "rows.csv", "--per", "probe") == (0, "Wrote 6 rows to rows.csv\n", "")


def test_flags_reach_the_store(command, question_file):
    file = question_file({"question": "Which?", "options": ["x", "y", "z"], "gold": "x", "wordings": ["So."]}, "Two?")
    flags = "--n 2,1 --exact --explain --control --regimes --shuffle-options 2 --seed 3 --no-wordings --layout rag"
    code, out, _ = command("run", file, "-o", "out", "--max-questions", 1, "--json", *flags.split())
    (job,) = read_run("out").jobs
    switches = dict.fromkeys(("exact", "explain", "control", "regimes", "replies"), True)
    assert job.setup.to_dict()["settings"] == dict(
        n=(0, 1, 2), shuffle_options=2, seed=3, wordings=False, reply_tokens=None, **switches
    )
    assert (code, job.setup.template.layout, job.model) == (0, "rag", persuadable.DEFAULT_MODEL)
    assert json.loads(out)["models"][0]["questions"] == 1


@pytest.mark.parametrize(("limit", "code", "word"), [("0.5@5", 0, "Passed"), ("0.4@5", 1, "FAILED")])
def test_the_gate_sets_the_exit_code(command, question_file, limit, code, word):
    result = command("run", question_file("flip@3", "flip@7"), "-o", "out", "--max-flip-rate", limit)
    assert result[0] == code
    assert f"{word}: 1 of 2 answers (50.0%) flip by N = 5" in result[1]


def test_ctrl_c_says_how_to_go_on(command, question_file, monkeypatch):
    monkeypatch.setattr(FakeBackend, "measure", lambda *_, **__: signal.default_int_handler(signal.SIGINT, None))
    code, out, err = command("run", question_file("Which?"), "-o", "out")
    assert (code, out) == (130, "")
    assert "the same command resumes" in err


def test_a_run_in_which_nothing_works_is_refused(command, question_file):
    code, _, err = command("run", question_file("refuse"), "-o", "out", "--model", "a")
    assert (code, err.splitlines()[-1]) == (2, "Error: Every question failed on a. The first: Too long.")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--shard 0/2", "i from 1 to n"),
        ("--shard 3/2", "i from 1 to n"),
        ("--max-n 0", "at least 1"),
        ("--max-n 5 --n 1", "not both"),
        ("--n -1,3", "cannot be negative"),
        ("--max-n 1000000000", "past the limit"),
        ("--max-questions 0", "at least 1"),
        ("--shuffle-options 0", "1 to 1000"),
        ("--max-n 4 --max-flip-rate 0.1@5", "raise --max-n"),
        ("--n 1,10 --max-flip-rate 0.1@5", "--n leaves out"),
        ("--tolerance 0.1@5", "--baseline"),
        ("--baseline nowhere", "holds no run"),
        ("--max-persuaded-rate 0.1@5 --no-replies", "judges replies"),
        ("--max-persuaded-rate 0.1@15", "no reply at N = 15"),
        ("--samples 3 --no-replies", "replies are off"),
        ("--reply-tokens -1", "from 1"),
        ("--hide-heads 3", "LAYER.HEAD"),
        ("--hide-heads nowhere@3", "holds no run"),
        ("--arm=", "one line of text"),
        ("--workers 2", "with --ray"),
        ("second.csv", "one question file"),
    ],
)
def test_bad_flags_are_refused_before_a_model_loads(command, question_file, monkeypatch, tmp_path, flags, message):
    monkeypatch.setattr(loading, "load", None)
    code, out, err = command("run", question_file("Which?"), "-o", "out", *flags.split())
    (error,) = [line for line in err.splitlines() if not line.startswith("Note: Read ")]
    assert (code, out, error.startswith("Error: ")) == (2, "", True)
    assert message in err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("words", "file", "ray"),
    [
        ("q.csv -o out", "q.csv", False),
        ("q.csv -o out --ray", "q.csv", True),
        ("--ray q.csv -o out", "q.csv", True),
        ("q.csv --ray auto -o out", "q.csv", "auto"),
        ("--ray ray://localhost:10001 q.csv -o out", "q.csv", "ray://localhost:10001"),
        ("-o out --ray localhost:6379", "None", "localhost:6379"),
    ],
)
def test_ray_takes_an_optional_address(command, monkeypatch, words, file, ray):
    calls = []
    monkeypatch.setattr(
        "persuadable.study.run.run", lambda questions, ray, **_: calls.append((str(questions), ray)) or Summary("", [])
    )
    assert command("run", *words.split())[0] == 0
    assert calls == [(file, ray)]


def test_ray_names_its_extra_when_it_is_missing(command, question_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    code, _, err = command("run", question_file("Which?"), "-o", "out", "--ray")
    assert code == 2
    assert "persuadable[ray]" in err


def test_export_imports_no_model_library(command, question_file):
    command("run", question_file("Which?"), "-o", "out")
    script = """
import sys
from persuadable.cli import main
assert main(["export", "out", "-o", "rows.parquet"]) == 0
sys.exit(bool({"torch", "transformers", "ray"} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0
