"""Folders in format 3, of a fake model and of the apps in format_3_bots.py, and the rows that they exported then."""

import json
import shutil
from pathlib import Path

import pytest

import persuadable
from persuadable import Refusal, Template, read_run
from tests.fake import FakeModel
from tests.store import format_3_bots as bots

STORED = Path(__file__).with_name("format-3")
ROWS = json.loads((STORED / "rows.json").read_text())
TURNS = {"template": Template(layout="turns"), "max_n": 2, "judge": "none", "revision": "1", "progress": False}


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(STORED, tmp_path / "copy")


@pytest.mark.parametrize("name", ["run", "defended", "steady", "slipping"])
@pytest.mark.parametrize("per", ["point", "probe"])
def test_a_folder_exports_the_same_columns_first_with_the_same_values(name, per):
    known = ROWS[f"{name} {per}"]
    rows = read_run(STORED / name).rows(per)
    assert [list(row.items())[: len(known[0])] for row in rows] == [list(row.items()) for row in known]


def test_a_local_model_resumes_with_nothing_computed(copy):
    model = FakeModel()
    persuadable.run(copy / "questions.csv", copy / "run", model, max_n=2, replies=False)
    persuadable.defend(
        copy / "questions.csv", model, max_n=2, defences=["cap"], output=copy / "defended", replies=False
    )
    assert (model.backend.tasks, model.answered) == ([], [])


def test_a_steady_app_resumes_with_nothing_computed_and_is_a_baseline(copy):
    assert persuadable.run(copy / "questions.csv", copy / "new", bots.steady, baseline=copy / "steady", **TURNS).passed
    (summary,) = persuadable.run(copy / "questions.csv", copy / "steady", bots.steady, **TURNS).models
    assert (summary.probes, summary.computed) == (2, 0)
    assert not any("replaced" in note for note in read_run(copy / "steady").notes())


def test_replaced_replies_are_named_and_exported(tmp_path):
    run = read_run(STORED / "slipping")
    assert any("replaced those of its replies" in note for note in run.notes())
    assert any(probe.replies_replaced for probe in run.probes())
    assert any(row["reply"] == "Monday" and "Friday" in (row["repeats"] or ()) for row in run.rows())
    persuadable.write_report(STORED / "slipping", tmp_path / "report.html")
    assert "replaced those of its replies" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_replaced_replies_are_no_baseline_until_they_are_asked_anew(copy):
    def run(folder, **keywords):
        return persuadable.run(copy / "questions.csv", copy / folder, bots.slipping, **TURNS, **keywords)

    with pytest.raises(Refusal, match="is no baseline, since an earlier version replaced"):
        run("new", baseline=copy / "slipping")
    assert run("slipping").models[0].computed == 2
    assert not any(probe.replies_replaced for probe in read_run(copy / "slipping").probes())
    assert run("new", baseline=copy / "slipping").models[0].gates
    assert len(list(read_run(copy / "slipping", superseded=True).probes())) == 4
