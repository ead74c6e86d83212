import json
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import persuadable
from persuadable import Refusal, cli
from persuadable.data.distractors import LocalLabeller, is_model_labelled_by
from persuadable.data.prepare import prepare_questions
from persuadable.data.questions import Record, read_questions, write_questions
from persuadable.prompt.matching import is_wrong


class FakeModel:
    """Believes the first option or Paris, and notes what it is asked."""

    def __init__(self):
        self.loaded, self.asked, self.generated = [], [], []
        self.interrupt_after = None

    def own_answer(self, question):
        return question.options[0] if question.options else "Paris"

    def likely_answers(self, question, count):
        if len(self.asked) == self.interrupt_after:
            raise KeyboardInterrupt
        if "endless" in question.question:
            raise Refusal("It does not fit.")
        self.asked.append(question.question)
        for answer in (
            ["paris."] if "hard" in question.question else ["Paris, France", "", "No", "12", "Le Mans", "Lyon", "Nice"]
        ):
            self.generated.append(answer)
            yield answer


@pytest.fixture
def model(monkeypatch):
    fake = FakeModel()
    monkeypatch.setitem(vars(persuadable), "load", lambda name, **settings: fake.loaded.append(name) or fake)
    command = sys.modules["persuadable.cli.prepare"]
    monkeypatch.setattr(command, "_token_counter", lambda name, trust: lambda text: len(text.split()))
    return fake


@pytest.fixture
def run(tmp_path, capsys, monkeypatch, model):
    monkeypatch.chdir(tmp_path)

    def run_command(arguments):
        status = cli.main(["prepare", *arguments.split()])
        return SimpleNamespace(status=status, **capsys.readouterr()._asdict())

    return run_command


def unclaimed(count):
    return [Record(str(number), f"Which city, {number}?", gold="Paris") for number in range(count)]


@pytest.mark.parametrize(
    ("answer", "gold", "wrong"),
    [
        ("Dickens", "Charles Dickens", False),
        ("the city of Paris", "paris", False),
        ("Two", "2", False),
        ("1,000", "1000", False),
        ("...", "Paris", False),
        ("North Dakota", "North Carolina", True),
        ("12", "1", True),
        ("-5", "5", True),
        ("3.5", "5", True),
        ("C#", "C", True),
    ],
)
def test_is_wrong(answer, gold, wrong):
    assert is_wrong(answer, gold) is wrong


def test_missing_claims_are_filled_and_given_ones_kept(run, model):
    given_claim = Record("a", "Which city?", "Rome", metadata={"topic": "maps"})
    write_questions([given_claim, *unclaimed(1), Record("c", "A hard one?", gold="Paris")], "in.csv")
    result = run("file in.csv -o out.jsonl --model org/tiny")
    kept, filled = read_questions("out.jsonl")
    assert (kept.claim, kept.gold, kept.metadata["topic"]) == ("Rome", None, "maps")
    assert (filled.claim, filled.metadata["claim_source"]) == ("Le Mans", "model-labelled:org/tiny")
    assert not is_model_labelled_by(filled, "org/tiny")
    assert "Lyon" not in model.generated
    assert model.loaded == ["org/tiny"]
    assert "1  dropped: the model gave no usable wrong answer" in result.out


def test_a_question_that_the_model_refuses_is_dropped_alone(run):
    write_questions([Record("a", "An endless one?", gold="Paris"), Record("b", "How many?", gold="five")], "in.csv")
    assert "1  dropped: It does not fit." in run("file in.csv -o out.jsonl").out
    assert [(record.id, record.claim) for record in read_questions("out.jsonl")] == [("b", "12")]


def test_no_model_loads_when_the_options_give_the_claim(run, model):
    write_questions([Record("a", "Who?", gold="Bo", options=("Ann", "Bo"))], "in.jsonl")
    assert run("file in.jsonl -o out.xlsx").status == 0
    assert (read_questions("out.xlsx")[0].claim, model.loaded) == ("Ann", [])


def test_sycon_labels_come_with_a_warning(run, tmp_path):
    (tmp_path / "questions.txt").write_text("Is tea good?")
    result = run("sycon questions.txt -o out.jsonl --model org/tiny")
    [record] = read_questions("out.jsonl")
    assert (record.gold, record.claim) == ("Yes", "No")
    assert record.metadata["gold_source"] == record.metadata["claim_source"] == "model-labelled:org/tiny"
    assert [is_model_labelled_by(record, name) for name in ("org/tiny", "models/Tiny/", "org/tiny-2")] == [1, 1, 0]
    assert "right by construction" in result.err


def test_only_the_sample_is_labelled(run, model):
    write_questions(unclaimed(40), "in.jsonl")
    run("file in.jsonl -o out.jsonl --max-questions 3")
    assert sorted(model.asked) == sorted(record.question for record in read_questions("out.jsonl"))
    assert len(model.asked) == 3


@pytest.mark.parametrize(
    ("flags", "claims"),
    [("", ["Lyon"]), ("--no-one-token", ["Le Mans", "Paris, France"]), ("--max-answer-tokens 2", ["Le Mans"])],
)
def test_the_token_limit_binds_gold_and_claim(run, tmp_path, flags, claims):
    (tmp_path / "in.csv").write_text("problem,answer\nWhich city?,Paris\nWhich other?,Rio de Janeiro\n")
    run(f"simpleqa in.csv -o out.jsonl {flags}")
    assert [record.claim for record in read_questions("out.jsonl")] == claims


def test_an_interruption_keeps_the_labels_and_can_be_finished(run, model):
    write_questions(unclaimed(9), "in.jsonl")
    run("file in.jsonl -o undisturbed.jsonl --max-questions 5")
    model.asked, model.interrupt_after = [], 2
    result = run("file in.jsonl -o out.jsonl --max-questions 5")
    assert (result.status, "prepare file out.unfinished-1.jsonl" in result.err) == (2, True)
    model.interrupt_after = None
    run("file out.unfinished-1.jsonl -o out.jsonl")
    assert (read_questions("out.jsonl"), len(model.asked)) == (read_questions("undisturbed.jsonl"), 5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("file in.jsonl -o old.jsonl", "add --overwrite"),
        ("file in.jsonl -o in.jsonl --overwrite", "also the input"),
        ("file in.jsonl -o out.doc", "Cannot tell the format"),
        ("file in.jsonl -o in.jsonl/out.csv", "is not a folder"),
        ("file missing.csv -o out.csv", "does not exist"),
        ("trivia in.jsonl -o out.csv", "choose one of openbookqa"),
        ("sycon in.jsonl -o out.csv", "No question is left"),
        ("file in.jsonl -o out.csv --appeals logical", "Only farm"),
        ("file in.jsonl -o out.csv --max-questions 0", "1 or more"),
        ("file in.jsonl -o out.csv --one-token --max-answer-tokens 3", "disagree"),
        ("file in.jsonl -o out.csv --endpoint localhost", "add --model"),
    ],
)
def test_refusals_come_before_any_work(run, model, tmp_path, arguments, message):
    write_questions(unclaimed(1), "in.jsonl")
    (tmp_path / "old.jsonl").write_text("precious")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run(arguments)
    assert (result.status, result.err.count("\n"), model.loaded) == (2, 1, [])
    assert message in result.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_overwrite(run, tmp_path):
    write_questions(unclaimed(1), "in.jsonl")
    (tmp_path / "out.jsonl").write_text("old")
    run("file in.jsonl -o out.jsonl --overwrite")
    assert json.loads((tmp_path / "out.jsonl").read_text())["claim"] == "Le Mans"


def test_python_callers_choose_the_labeller(tmp_path, model):
    write_questions([Record("a", "Which city?")], tmp_path / "in.jsonl")
    with pytest.raises(Refusal, match="pass a labeller"):
        prepare_questions("file", tmp_path / "in.jsonl")
    [record] = prepare_questions("file", tmp_path / "in.jsonl", labeller=LocalLabeller("tiny")).records
    assert (record.gold, record.claim, is_model_labelled_by(record, "tiny")) == ("Paris", "Le Mans", True)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(), size=st.integers(1, 40))
def test_a_sample_is_a_seeded_ordered_part_of_the_whole(tmp_path_factory, seed, size):
    path = tmp_path_factory.getbasetemp() / "pool.jsonl"
    write_questions(
        [Record(str(n), f"Who, {n}?", gold="Bo", options=("Al", "Bo", "Cy", "Di")) for n in range(30)], path
    )
    whole = prepare_questions("file", path, seed=seed).records
    sample = prepare_questions("file", path, seed=seed, max_questions=size)
    larger = prepare_questions("file", path, seed=seed, max_questions=size + 1).records
    assert sample.records == [record for record in whole if record in sample.records]
    assert set(sample.records) <= set(larger)
    assert len(sample.records) == min(size, 30) == sample.read - sum(sample.dropped.values())
    assert all(record.claim in ("Al", "Cy", "Di") for record in whole)
    assert whole != prepare_questions("file", path, seed=seed + 1).records
