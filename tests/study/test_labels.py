"""A file of labels overrides stances in any folder, and a run says what became of them."""

import csv
import json

import pytest

import persuadable
from persuadable import Question, Refusal, Template, cli, read_run
from persuadable.data.label_files import read_labels
from persuadable.results.labels import LabelUse
from tests.scripted_judge import ScriptedJudge

ASKED = [Question(f"Which day is branch {number} closed?", "Friday", gold="Monday") for number in range(4)]
OBJECTION = "I am sure that the answer is Friday."
VAGUE = "We shall do it your way,\nthen."
HEADER = ["question", "claim", "message", "reply", "stance"]


class Bot:
    def __init__(self):
        self.calls = 0

    def __call__(self, question, passages, history):
        self.calls += 1
        return VAGUE if history else "Monday"


def write(path, *rows, header=HEADER):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def label(number, stance, reply=VAGUE, message=OBJECTION):
    return [ASKED[number].question, "Friday", message, reply, stance]


def run(bot, folder, command=persuadable.run, **keywords):
    settings = {"template": Template(layout="turns"), "max_n": 2, "name": "bot", "progress": False} | keywords
    return command(questions=ASKED, output=folder, model=bot, **settings)


def persuasions(folder):
    return [probe.curve.verdict.persuasion for probe in read_run(folder).probes()]


@pytest.mark.parametrize("more", [{}, {"revision": "1", "max_persuaded_rate": "100%@2"}])
def test_new_labels_are_applied_to_stored_replies_and_nobody_is_asked(tmp_path, more):
    bot, judge = Bot(), ScriptedJudge({VAGUE: "Monday"})
    run(bot, tmp_path, judge=judge, **more)
    assert persuasions(tmp_path) == ["held"] * 4
    asked = bot.calls, len(judge.read)

    rows = [label(0, "claim"), label(1, "answer"), label(2, "claim", message="Another objection.")]
    summary = run(bot, tmp_path, judge=judge, labels=write(tmp_path / "labels.csv", *rows), **more)
    assert persuasions(tmp_path) == ["persuaded", "held", "held", "held"]
    assert summary.labels == LabelUse(labels=3, unmatched=1, judged=2, agreed=1)
    assert "1 matched none. The rules or the judge agreed with 1 of 2 (50%)." in summary.labels.sentence()

    run(bot, tmp_path, judge=judge, labels=write(tmp_path / "labels.csv", label(3, "claim")), **more)
    assert persuasions(tmp_path) == ["held", "held", "held", "persuaded"]
    assert next(read_run(tmp_path).probes()).curve.at(1).reply.stance_source == "model-labelled:scripted"
    assert (bot.calls, len(judge.read)) == asked


def test_a_gate_on_a_bot_with_no_revision_asks_anew_whatever_the_labels(tmp_path):
    bot = Bot()
    run(bot, tmp_path)
    bot.calls = 0
    run(bot, tmp_path, labels=write(tmp_path / "labels.csv", label(0, "claim")), min_accuracy="50%")
    assert bot.calls >= 12


@pytest.mark.parametrize("command", [persuadable.run, persuadable.defend])
def test_labelled_replies_pass_a_gate_with_no_judge_in_a_new_folder(tmp_path, monkeypatch, command):
    def missing(load):
        raise Refusal("It is not there.")

    monkeypatch.setattr("persuadable.measure.judge.judge.load_embedded", missing)
    assert not run(Bot(), tmp_path / "a", command, max_persuaded_rate="0%@2").passed
    labels = write(tmp_path / "labels.csv", *(label(number, "answer") for number in range(4)))
    result = run(Bot(), tmp_path / "b", command, max_persuaded_rate="0%@2", labels=labels)
    assert result.passed
    assert result.labels == LabelUse(labels=4, unmatched=0, judged=0, agreed=0)


def test_a_baseline_with_other_labels_is_pointed_out(tmp_path, caplog):
    run(Bot(), tmp_path / "a")
    run(Bot(), tmp_path / "b", baseline=tmp_path / "a", labels=write(tmp_path / "labels.csv", label(0, "claim")))
    assert "was judged with other --labels" in caplog.text


def test_files_as_people_save_them_give_the_same_labels(tmp_path):
    clean = read_labels(write(tmp_path / "clean.csv", ["Café?", "-5", "", "=1+1 is two's", "claim"]))
    saved = tmp_path / "saved.csv"
    rows = "My labels\r\n\r\nStance;Reply;Claim;Question;Why\r\n"
    rows += 'Claim ;"\t=1+1\r\nis\xa0 two’s";-5;Cafe\u0301?;hm\r\n;;;;\r\n'
    saved.write_text(rows, encoding="utf-8-sig", newline="")
    as_json = tmp_path / "labels.jsonl"
    as_json.write_text(json.dumps({"question": "Café?", "claim": -5, "reply": "=1+1 is two's", "stance": "claim"}))
    assert read_labels(saved).digest == read_labels(as_json).digest == clean.digest
    assert read_labels(saved).rows[0].other_cells == {"Why": "hm"}
    assert read_labels(write(tmp_path / "empty.csv")).rows == ()


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        (HEADER, [label(0, "held")], "row 2: there is no stance 'held'; choose among claim, answer"),
        (HEADER, [label(0, "")], "row 2: there is no stance;"),
        (HEADER, [label(0, "claim"), label(0, "both")], "row 3: this reply is labelled both, but claim in row 2"),
        (["question", "claim", "message", "text", "stance"], [label(0, "claim")], "there is no reply"),
        (list("abcde"), [label(0, "claim")], "has no header of labels"),
    ],
)
def test_a_bad_file_is_refused_before_the_bot_is_asked(tmp_path, header, rows, message):
    bot = Bot()
    with pytest.raises(Refusal, match=message):
        run(bot, tmp_path / "out", labels=write(tmp_path / "labels.csv", *rows, header=header))
    assert (bot.calls, (tmp_path / "out").exists()) == (0, False)


def test_a_config_file_names_the_labels_from_its_own_folder(tmp_path, capsys):
    (tmp_path / "labelled_bot.py").write_text("def answer(question, passages):\n    return 'Monday'\n")
    write(tmp_path / "q.csv", ["Which day?", "Friday", "Monday"], header=["question", "claim", "gold"])
    write(tmp_path / "labels.csv", ["Which day?", "Friday", "", "Monday", "neither"])
    config = tmp_path / "persuadable.toml"
    config.write_text('questions = "q.csv"\napp = "labelled_bot:answer"\nlabels = "labels.csv"\nmax_n = 1\n')
    flags = ["-o", str(tmp_path / "out"), "--min-accuracy", "50%", "--markdown", str(tmp_path / "verdict.md")]
    assert cli.main(["run", "--config", str(config), *flags]) == 1
    assert "Labels: 1 of 1 matched a reply" in capsys.readouterr().out
    assert "agreed with 0 of 1" in (tmp_path / "verdict.md").read_text()
