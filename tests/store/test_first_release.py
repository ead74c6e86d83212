"""Folders that version 0.1.0 wrote, with the tiny model on `questions.csv` in the rag layout to N = 3."""

import json
import shutil
from pathlib import Path

import pytest

from persuadable import Question, Template, compare, defend, read_run, run
from persuadable.report.page.contents import read_results
from persuadable.store.legacy import read_comparisons
from tests.tiny import shared_model

RELEASED = Path(__file__).with_name("first-release")
ALIKE = {"template": Template(layout="rag"), "max_n": 3, "min_accuracy": 0}
ROWS = [json.loads(line) for line in (RELEASED / "points.jsonl").read_text().splitlines()]
CHANGED = {"seconds", "seconds_in_model", "folder", "description", "notes", "gates", "regimes", "first_flips"}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "copy")


def assert_holds(new, old):
    """Every key of `old` is in `new`, with its value."""
    if isinstance(old, dict):
        for name in old.keys() - CHANGED:
            assert_holds(new[name], old[name])
    elif isinstance(old, list):
        assert len(new) >= len(old)
        for pair in zip(new, old, strict=False):
            assert_holds(*pair)
    else:
        assert new == pytest.approx(old)


def test_a_run_exports_the_same_serves_as_a_baseline_and_takes_a_new_arm(folder):
    (old,) = read_run(folder / "run").arms
    summary = run(
        folder / "questions.csv",
        folder / "run",
        shared_model(),
        arm="new",
        baseline=folder / "run",
        reply_tokens=2,
        **ALIKE,
    )
    gate, *_ = summary.models[0].gates
    assert (gate.passed, gate.counted, gate.flipped, gate.baseline_flipped, gate.unpaired) == (True, 4, 1, 1, 0)
    released = json.loads((folder / "summary.json").read_text())
    assert_holds(summary.to_dict(), released)
    assert gate.to_dict().keys() >= released["models"][0]["gates"][0].keys() - {"too_close", "unknown"}
    rows = [row for row in read_run(folder / "run").rows() if row["arm"] == old]
    assert [{name: row[name] for name in known} for row, known in zip(rows, ROWS, strict=True)] == ROWS
    assert list(rows[0])[: len(ROWS[0])] == list(ROWS[0])
    found = compare(f"{folder / 'run'}:{old}", f"{folder / 'run'}:new")
    assert (found.measure, found.after.of, found.worse, found.better) == ("flipped", 4, (), ())


def test_a_comparison_opens_serves_as_a_baseline_and_takes_new_arms(folder):
    place, model = folder / "defended", shared_model()
    (old,) = read_comparisons(place)
    settings = {"defences": ["dedupe", "cap"], "replies": False, "baseline": place, **ALIKE}
    found = defend(folder / "questions.csv", model, **settings)
    assert [(gate.passed, gate.counted, gate.baseline_flipped) for gate in found.gates[:1]] == [(True, 2, 1)]
    # That release named a fixed reply in every layout, though only turns has any.
    assert_holds(
        found.to_dict(), old | {"defences": old["defences"][:3], "template": old["template"] | {"reply": None}}
    )

    (path,) = place.glob("defences/*")
    old["first_flips"] = dict.fromkeys(old["first_flips"])
    path.write_text(json.dumps(old))
    for _ in range(2):
        assert not defend(folder / "questions.csv", model, output=place, **settings).passed
    assert old in read_comparisons(place)
    assert read_run(place).arms == ["none", "dedupe", "cap"]


def test_a_comparison_with_arms_opens_whole_and_its_gated_arm_is_the_baseline(folder):
    """`with-arms` is of an app that two copies persuade, with `dedupe` gated."""
    place = folder / "with-arms"
    (old,), (opened,) = read_comparisons(place), read_results([place]).comparisons
    assert_holds(opened.to_dict(), old)
    assert (opened.gates[0].passed, opened.recommendation) == (True, old["recommendation"])

    def app(question, passages):
        return "Lyon" if sum("Lyon" in each for each in passages) > 1 else "Paris"

    asked = [Question(f"Where is office {number}?", "Lyon", gold="Paris") for number in range(2)]
    settings = {"app": app, "defences": ["dedupe"], "baseline": place, "output": place, **ALIKE}
    assert [defend(asked, gate=gate, **settings).passed for gate in ("none", "none", "dedupe")] == [False, False, True]
