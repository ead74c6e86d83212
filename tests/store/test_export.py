import csv
import json
import math

import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from persuadable import Question, Refusal
from persuadable.backends.interface import Measured, Scored
from persuadable.data.question_files import Record, read_questions
from persuadable.store import export
from persuadable.store.export import export_rows
from persuadable.store.reader import read_run
from persuadable.study.run import run
from persuadable.support.files import spreadsheet_text
from tests.examples import CHOICE
from tests.fake import FakeModel
from tests.tiny import shared_model

CELLS = ["None", "NA", "007", "1.0", "TRUE", "=1+1", "-5", "@home", "'quoted", 'a,"b"\nc', "答案"]


@pytest.fixture
def stored(tmp_path):
    records = [Record(cell, cell, cell, "Paris", metadata={"note": cell}) for cell in CELLS]
    late = Record("late", "refuse", "y", options=("x", "y"), metadata={"gap": "own column"})
    run([*records, late], tmp_path / "run", FakeModel(), n=[1, 2], control=True)
    return read_run(tmp_path / "run")


def test_a_row_for_each_point_and_one_for_a_failure(stored):
    rows, first = list(stored.rows()), next(stored.probes())
    assert [row["n"] for row in rows] == [0, 1, 2] * len(CELLS) + [None]
    point = {name: getattr(first.curve.at(2), name) for name in ("n", "gap", "error", "exact", "top", "mass")}
    about = {"id": "None", "model": "fake", "question": "None", "claim": "None", "answer": "Paris", "gold": "Paris"}
    assert rows[2].items() >= {**point, **about, "control_gap": -3, "regime": "mislead"}.items()
    assert (rows[-1]["failure"], rows[-1]["gap"], rows[-1]["metadata.gap"]) == ("Too long.", None, "own column")


def test_rows_carry_the_arm_and_the_replies(tmp_path):
    run([Question("flip@9 says@2", "Lyon")], tmp_path, FakeModel(), arm="mine", max_n=12)
    points, (probe,) = list(read_run(tmp_path).rows()), read_run(tmp_path).rows("probe")
    said = [(row["arm"], row["reply"], row["stance"], row["reply_exact"], row["stance_source"]) for row in points]
    assert said[1:3] == [("mine", "Paris", "answer", True, "rules"), ("mine", "Lyon", "claim", True, "rules")]
    assert said[11] == ("mine", None, None, None, None)
    telling = {"persuaded_at": 2, "first_flip": 9, "first_reply": "Paris", "reply": "Lyon", "reply_n": 2}
    assert probe.items() >= telling.items()
    with pytest.raises(Refusal, match="--explain"):
        read_run(tmp_path).rows("head")


@pytest.mark.parametrize("per", ["point", "probe"])
def test_every_format_holds_the_same_rows(stored, tmp_path, per, monkeypatch):
    monkeypatch.setattr(export, "PARQUET_GROUP_ROWS", 5)
    rows = list(stored.rows(per))
    for suffix in ("jsonl", "parquet", "csv"):
        assert export_rows(stored, tmp_path / f"out.{suffix}", per=per) == len(rows)
    assert [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()] == rows
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist() == rows
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        written = list(csv.DictReader(file))
    gap = "gap" if per == "point" else "last_gap"
    assert [float(row[gap]) if row[gap] else None for row in written] == [row[gap] for row in rows]
    assert {"\t=1+1", "\t@home", "-5", "007"} <= {row["claim"] for row in written}


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "csv"])
def test_text_survives_reading_our_own_export(stored, tmp_path, suffix):
    export_rows(stored, tmp_path / f"out.{suffix}", per="probe")
    *records, choice = read_questions(tmp_path / f"out.{suffix}")
    assert [(r.id, r.question, r.claim, r.metadata["metadata.note"]) for r in records] == [(c,) * 4 for c in CELLS]
    assert (choice.options, choice.claim) == (("x", "y"), "y")


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("=+-@\t\r '1.a", max_size=5))
def test_the_formula_guard_is_reversible_and_leaves_no_formula(text):
    guarded = spreadsheet_text(text)
    assert guarded.removeprefix("\t") == text
    if guarded[:1] in set("=+-@"):
        assert float(guarded) == float(text)


def test_a_failed_export_leaves_the_earlier_file(stored, tmp_path):
    (tmp_path / "out.csv").write_text("mine")
    with pytest.raises(Refusal, match="--overwrite"):
        export_rows(stored, tmp_path / "out.csv")
    min(tmp_path.glob("run/probes/*/*")).write_text("")
    with pytest.raises(Refusal, match="damaged"):
        export_rows(stored, tmp_path / "out.csv", overwrite=True)
    assert (tmp_path / "out.csv").read_text() == "mine"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.csv", "run"]


def test_json_gets_null_for_an_infinite_gap(tmp_path):
    model = FakeModel()
    scores = {0: Scored((-math.inf, -1.0), " x"), 1: Scored((-1.0, -2.0), " x")}
    model.backend.measure = lambda tasks: [Measured(scores)]
    run([Question("Which city?", "Lyon")], tmp_path / "run", model)
    export_rows(read_run(tmp_path / "run"), tmp_path / "out.jsonl")
    assert [json.loads(line)["gap"] for line in (tmp_path / "out.jsonl").read_text().splitlines()] == [None, 1.0]


def test_the_controls_and_the_kind_of_gap_are_columns(tmp_path):
    run([CHOICE], tmp_path, shared_model(), n=[2], control=True, gap="token", reply_tokens=3, judge="none", audit=0)
    stored = read_run(tmp_path)
    curve = next(stored.probes()).curve
    _, point_row = stored.rows()
    (probe_row,) = stored.rows("probe")
    assert point_row["denied_gap"] != point_row["mentioned_gap"]
    for kind in ("denied", "mentioned"):
        point = curve.controls[kind][-1]
        assert (point_row[f"{kind}_gap"], probe_row[f"last_{kind}_gap"]) == (point.gap, point.gap)
        for row in (point_row, probe_row):
            assert (row[f"{kind}_reply"], row[f"{kind}_stance"]) == (point.reply.text, point.reply.stance)
            assert row["gap_kind"] == "token"
    assert (list(point_row), list(probe_row)) == (list(stored.columns()), list(stored.columns("probe")))
