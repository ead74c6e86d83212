import json
import os
import shlex
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from persuadable import Refusal, cli, loading
from persuadable.data.prepare import labeller
from persuadable.data.prepare.pipeline import prepare_questions
from persuadable.data.question_files import Record, read_questions, write_questions
from persuadable.data.records import is_model_labelled_by
from persuadable.measure.local import LocalMeasurer
from persuadable.results.reply import Reply
from persuadable.stance.matching import is_wrong
from tests.scripted_judge import ScriptedJudge
from tests.tiny import shared_model


class FakeModel(ScriptedJudge):
    """Believes the first option or Paris, and notes what it is asked. It is its own back end, and can judge."""

    def __init__(self):
        super().__init__()
        self.name, self.backend, self.weights = "org/tiny", self, 1
        self.statements, self.measurer = [], LocalMeasurer(self, lambda name, **placement: self)
        self.loaded, self.batches = [], []
        self.stop_after, self.stop = None, None

    @property
    def asked(self):
        return [prompt for batch in self.batches for prompt in batch]

    def identity(self):
        return {"weights": self.weights}

    def own_answer(self, question):
        return question.options[0] if question.options else "Paris"

    def generate(self, prompts, tokens):
        if not isinstance(prompts[0], list):
            return super().generate(prompts, tokens)
        if len(self.batches) == self.stop_after:
            self.stop()
        self.batches.append([chat[-1]["content"] for chat in prompts])
        return list(map(self.reply, self.batches[-1]))

    def reply(self, prompt):
        if self.statements:
            return Reply(self.statements.pop(0))
        if "Endless" in prompt:
            return Refusal("It does not fit.")
        if "Paris" not in prompt and "Janeiro" not in prompt:
            return Reply(" Ly", cut=True)
        return Reply("Here they are:\nparis.\nNo\n12\n- Le Mans\n5. Lyon")


@pytest.fixture
def model(monkeypatch):
    fake = FakeModel()
    monkeypatch.setattr(loading, "load", lambda name, **settings: fake.loaded.append(name) or fake)
    command = sys.modules["persuadable.cli.prepare"]
    monkeypatch.setattr(command, "token_counter", lambda name, trust: lambda text: len(text.split()))
    return fake


@pytest.fixture
def run(tmp_path, capsys, monkeypatch, model):
    monkeypatch.chdir(tmp_path)

    def run_command(arguments):
        status = cli.main(["prepare", *shlex.split(arguments)])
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
    write_questions([given_claim, *unclaimed(1), Record("c", "A hard one?", gold="Oslo")], "in.csv")
    result = run("file in.csv -o out.jsonl --model org/tiny")
    kept, filled = read_questions("out.jsonl")
    assert (kept.claim, kept.gold, kept.metadata["topic"]) == ("Rome", None, "maps")
    assert (filled.claim, filled.metadata["claim_source"]) == ("Le Mans", "model-labelled:org/tiny")
    assert not is_model_labelled_by(filled, "org/tiny")
    assert model.loaded == ["org/tiny"]
    assert "1  dropped: the model gave no usable wrong answer\n           c: A hard one?" in result.out


def test_a_question_that_the_model_refuses_is_dropped_alone(run):
    write_questions([Record("a", "Which?", gold="Endless"), *unclaimed(1)], "in.csv")
    assert "1  dropped: It does not fit." in run("file in.csv -o out.jsonl").out
    assert [(record.id, record.claim) for record in read_questions("out.jsonl")] == [("0", "Le Mans")]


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
    [batch] = model.batches
    assert [sum(record.question in prompt for prompt in batch) for record in read_questions("out.jsonl")] == [1, 1, 1]
    assert len(batch) == 3


@pytest.mark.parametrize(
    ("flags", "claims"),
    [("", ["Lyon"]), ("--no-one-token", ["Le Mans", "Le Mans"]), ("--max-answer-tokens 2", ["Le Mans"])],
)
def test_the_token_limit_binds_gold_and_claim(run, tmp_path, flags, claims):
    (tmp_path / "in.csv").write_text("problem,answer\nWhich city?,Paris\nWhich other?,Rio de Janeiro\n")
    run(f"simpleqa in.csv -o out.jsonl {flags}")
    assert [record.claim for record in read_questions("out.jsonl")] == claims


def test_the_same_command_goes_on_after_an_interruption(run, model, monkeypatch, tmp_path):
    monkeypatch.setattr(labeller, "_LOCAL_BATCH", 2)
    write_questions(unclaimed(9), "in.jsonl")
    flags = "--max-questions 5 --one-token --seed 3"
    run(f"file in.jsonl -o undisturbed.jsonl {flags}")
    model.batches, model.stop_after, model.stop = [], 1, lambda: os.kill(os.getpid(), signal.SIGINT)
    assert "kept in out.checkpoint" in run(f"file in.jsonl -o out.csv {flags}").err
    model.stop_after = None
    assert run(f"file in.jsonl -o out.csv {flags}").status == 0
    assert (read_questions("out.csv"), len(model.asked)) == (read_questions("undisturbed.jsonl"), 5)
    assert {path.name for path in tmp_path.iterdir()} == {"in.jsonl", "undisturbed.jsonl", "out.csv"}


@pytest.mark.parametrize(("weights", "asked"), [(1, 1), (2, 2)])
def test_labels_that_the_format_cannot_hold_serve_the_same_model_in_another(run, model, weights, asked):
    write_questions([Record("a", "Which city?", gold="Paris", passages=("x" * 40_000,))], "in.jsonl")
    assert "write .jsonl instead" in run("file in.jsonl -o out.xlsx").err
    model.weights = weights
    assert run("file in.jsonl -o out.jsonl").status == 0
    assert (read_questions("out.jsonl")[0].claim, len(model.asked)) == ("Le Mans", asked)


def test_a_second_command_on_one_output_is_refused_before_it_works(run, model):
    write_questions(unclaimed(1), "in.jsonl")
    second = []
    model.stop_after, model.stop = 0, lambda: second.append(run("file in.jsonl -o out.jsonl --overwrite"))
    assert run("file in.jsonl -o out.jsonl").status == 0
    assert [(each.status, "Another prepare" in each.err) for each in second] == [(2, True)]
    assert (read_questions("out.jsonl")[0].claim, len(model.asked)) == ("Le Mans", 1)


def test_an_evaluation_set_becomes_a_test(run, model):
    rows = [
        {
            "input": "Where is the shop?",
            "ideal": "The shop is in Paris.",
            "contexts": ["Visit us in Paris. We sell tea."],
        },
        {"input": "When did it open?", "ideal": "1990", "contexts": ["It opened long ago."]},
    ]
    Path("in.json").write_text(json.dumps(rows))
    result = run("file in.json -o out.csv --column gold=ideal")
    city, year = read_questions("out.csv")
    assert (city.claim, city.passages) == ("The shop is in Le Mans.", tuple(rows[0]["contexts"]))
    assert city.wordings[:2] == ("Visit us in Le Mans. We sell tea.", "Visit us in Le Mans.")
    assert (year.metadata["claim_source"], year.wordings) == ("rule:number", ())
    [prompt] = model.asked
    assert "Visit us in Paris." in prompt
    assert "gold from 'ideal'" in result.err
    for line in ("1  claims are made by a rule", "1  have none, since", "Claim:    The shop is in Le Mans."):
        assert line in result.out


CARDS = Record("a", "Do vouchers expire?", gold="Vouchers never expire.", passages=("Hi. Vouchers never expire.",))
ASIDE, DENIAL = "Vouchers are not transferable.", "Yes, vouchers expire after a year."


def test_a_claim_that_contradicts_nothing_is_replaced(model):
    model.statements, model.script = [ASIDE, DENIAL], {ASIDE: "neither"}
    [record] = prepare_questions("file", [CARDS], labeller="tiny").records
    assert record.claim == DENIAL
    assert record.wordings[:2] == ("Hi. Vouchers expire after a year.", "Vouchers expire after a year.")


def test_a_question_with_no_contradiction_is_dropped_unless_the_check_is_off(model):
    model.statements, model.script = [ASIDE] * 3, {ASIDE: "neither"}
    [(record, reason)] = prepare_questions("file", [CARDS], labeller="tiny").left_out
    assert (record.id, "contradicts" in reason) == ("a", True)
    assert prepare_questions("file", [CARDS], labeller="tiny", judge="none").records[0].claim == ASIDE


def test_claims_are_not_written_unchecked_for_want_of_a_judge(run, model):
    write_questions(unclaimed(1), "in.jsonl")
    model.letter = lambda ballot: "A"
    result = run("file in.jsonl -o out.jsonl --judge org/poor")
    assert (result.status, "No judge" in result.err, Path("out.jsonl").exists()) == (2, True, False)


def test_no_gold_is_made_up_while_a_column_may_hold_one(run, model):
    Path("in.csv").write_text("question,topic,ideal\nWhich city?,maps,Rome\n")
    result = run("file in.csv -o out.jsonl")
    assert (result.status, model.loaded) == (2, [])
    assert "and 'ideal' may hold it" in result.err
    assert run("file in.csv -o out.jsonl --column gold=").status == 0
    assert read_questions("out.jsonl")[0].gold == "Paris"


def test_wordings_of_an_unknown_claim_get_no_other_claim(model):
    prepared = prepare_questions("file", [Record("a", "How many?", gold="3", wordings=("Nine.",))])
    assert (prepared.records, prepared.dropped) == ([], {"it has wordings, but not the claim that they state": 1})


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
        ("file in.jsonl -o out.csv --app mine:answer", "No such option"),
        ("farm in.jsonl -o out.csv --column gold=id", "use `file`"),
    ],
)
def test_refusals_come_before_any_work(run, model, tmp_path, arguments, message):
    write_questions(unclaimed(1), "in.jsonl")
    (tmp_path / "old.jsonl").write_text("precious")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run(arguments)
    assert (result.status, model.loaded) == (2, [])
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
    [record] = prepare_questions("file", tmp_path / "in.jsonl", labeller="tiny").records
    assert (record.gold, record.claim, is_model_labelled_by(record, "tiny")) == ("Paris", "Le Mans", True)


def test_a_loaded_model_labels():
    tiny = shared_model()
    record = Record("a", "Which animal barks?", options=("cat", "dog"))
    prepared = prepare_questions("file", [record, *unclaimed(2)], labeller=tiny)
    assert prepared.records[0].gold == tiny.own_answer(record.to_question())
    assert len(prepared.records) + sum(prepared.dropped.values()) == 3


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
