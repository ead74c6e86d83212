"""Folders in format 2, which the last release wrote with a fake model, and the rows that it exported from them."""

import json
import shutil
from pathlib import Path

import pytest

import persuadable
from tests.fake import FakeModel

STORED = Path(__file__).with_name("format-2")
ROWS = json.loads((STORED / "rows.json").read_text())


def assert_exports_the_same(folder, name):
    for per in ("point", "probe"):
        known = ROWS[f"{name} {per}"]
        rows = list(persuadable.read_run(folder / name, superseded=True).rows(per))
        rows = [{column: row[column] for column in known[0]} | {"superseded": False} for row in rows]
        assert all(row in rows for row in known)


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(STORED, tmp_path / "copy")


@pytest.mark.parametrize("name", ["run", "defended"])
def test_a_folder_opens_whole(name, tmp_path):
    assert_exports_the_same(STORED, name)
    assert len(list(persuadable.read_run(STORED / name).rows())) == len(ROWS[f"{name} point"])
    assert persuadable.write_report(STORED / name, tmp_path / "report.html").probes


def test_a_run_serves_as_a_baseline_and_takes_a_new_arm(copy):
    def gates(arm, **keywords):
        settings = {"arm": arm, "max_n": 2, "baseline": f"{copy / 'run'}:old", "judge": "none", **keywords}
        return persuadable.run(copy / "questions.csv", copy / "run", FakeModel(), **settings).passed

    assert gates("new")
    assert not gates("worse", template=persuadable.Template(system="gullible"))
    assert persuadable.read_run(copy / "run").arms == ["old", "turns", "new", "worse"]
    assert_exports_the_same(copy, "run")


def test_a_comparison_serves_as_a_baseline_and_takes_new_arms(copy):
    place = copy / "defended"
    found = persuadable.defend(
        copy / "questions.csv", FakeModel(), max_n=2, defences=["cap"], output=place, baseline=place
    )
    assert (found.passed, found.gates[0].baseline_flipped, found.gates[0].unpaired) == (True, 2, 0)
    assert_exports_the_same(copy, "defended")
