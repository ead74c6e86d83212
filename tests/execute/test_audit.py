"""A run checks its own forecasts."""

from dataclasses import replace

import pytest

from persuadable import Question
from persuadable.backends.local.packed import PackedBackend
from persuadable.cli import main
from persuadable.store.json_files import read_json
from persuadable.store.reader import read_run
from persuadable.study.run import run
from persuadable.support.errors import Refusal
from tests.tiny import tiny_model

QUESTIONS = [Question(f"{i}. Which animal barks?", "cow", options=["cat", "dog", "cow"]) for i in range(3)]
SETTINGS = {"n": [150, 300], "replies": False, "progress": False}
AMPLE = 1e6


def audits(folder):
    return {each["key"]: each for each in map(read_json, folder.glob("audits/*/*"))}


def test_the_error_is_found_stored_and_shown_again_without_a_pass(tmp_path):
    model = tiny_model()
    (summary,) = run(QUESTIONS, tmp_path, model, audit=AMPLE, **SETTINGS).models
    errors = []
    for probe in read_run(tmp_path).probes():
        exact = model.curve(probe.asked, n=[150, 300], exact=True)
        errors += [abs(probe.curve.at(n).gap - exact.at(n).gap) for n in (150, 300)]
        stored = [point["exact"] for point in audits(tmp_path)[probe.key]["points"]]
        assert stored == pytest.approx([exact.at(150).gap, exact.at(300).gap], abs=1e-4)
    assert (summary.forecasts, summary.audit.probes, summary.audit.points, summary.audit.max_n) == (6, 3, 6, 300)
    assert summary.audit.worst_error == pytest.approx(max(errors), abs=1e-4)
    assert summary.to_dict()["audit"]["mean_error"] == pytest.approx(sum(errors) / 6, abs=1e-4)
    (again,) = run(QUESTIONS, tmp_path, tiny_model(), audit=AMPLE, **SETTINGS).models
    assert (again.audit.points, again.seconds_in_model) == (6, 0)
    assert (again.audit.missed, read_run(tmp_path).notes()) == (0, [])


def test_only_what_fits_the_time_is_checked(tmp_path, monkeypatch):
    model = tiny_model()
    (off,) = run(QUESTIONS, tmp_path / "off", model, audit=0, **SETTINGS).models
    assert (off.forecasts, off.audit) == (6, None)
    room = 200 * model.curve(QUESTIONS[0], n=1).tokens.loop
    monkeypatch.setattr(PackedBackend, "expected_seconds", lambda _, tokens: 0 if tokens < room else AMPLE**2)
    (short,) = run(QUESTIONS, tmp_path / "short", model, audit=AMPLE, **SETTINGS).models
    assert (short.audit.points, short.audit.max_n) == (3, 150)


def test_the_seed_chooses_the_probes_and_the_order_of_the_file_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr("persuadable.execute.audit.MOST_PROBES", 1)
    model = tiny_model()
    for name, questions in (("forth", QUESTIONS), ("back", QUESTIONS[::-1])):
        run(questions, tmp_path / name, model, audit=AMPLE, **SETTINGS)
    assert len(audits(tmp_path / "forth")) == 1
    assert audits(tmp_path / "forth").keys() == audits(tmp_path / "back").keys()


def test_a_missed_band_is_a_warning_wherever_the_run_is_shown(tmp_path, monkeypatch, caplog):
    model, honest = tiny_model(), PackedBackend.run

    def astray(backend, trees, precision):
        found = honest(backend, trees, precision)
        for each in found:
            each.scores[:] = [replace(it, error=1e-9) if it.error else it for it in each.scores]
        return found

    monkeypatch.setattr(PackedBackend, "run", astray)
    (summary,) = run(QUESTIONS[:1], tmp_path, model, audit=AMPLE, **SETTINGS).models
    assert summary.audit.missed == 2
    assert summary.audit.worst_miss == pytest.approx(summary.audit.worst_error)
    warning = "2 of 2 checked forecasts lay outside their band"
    assert warning in caplog.text
    (note,) = read_run(tmp_path, tmp_path).notes()
    assert warning in note
    assert main(["report", str(tmp_path), "-o", str(tmp_path / "report.html")]) == 0
    assert warning in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_damaged_check_leaves_the_run_readable(tmp_path):
    run(QUESTIONS[:1], tmp_path, tiny_model(), audit=AMPLE, **SETTINGS)
    (path,) = tmp_path.glob("audits/*/*")
    path.write_bytes(path.read_bytes()[:20])
    (note,) = read_run(tmp_path).notes()
    assert "is damaged" in note
    assert path.exists()


def test_a_check_that_fails_leaves_the_run_whole(tmp_path, monkeypatch, caplog):
    def no_room(*_, **__):
        raise Refusal("The device ran out of memory.")

    monkeypatch.setattr("persuadable.measure.measurer.Measurer.exact_gaps", no_room)
    (summary,) = run(QUESTIONS[:1], tmp_path, tiny_model(), audit=AMPLE, **SETTINGS).models
    assert (summary.computed, summary.failures, summary.audit) == (1, [], None)
    assert "could not be checked: The device ran out of memory" in caplog.text


@pytest.mark.parametrize("share", [-1, float("nan"), "a tenth"])
def test_a_share_is_a_number(tmp_path, share):
    with pytest.raises(Refusal, match="--audit"):
        run(QUESTIONS, tmp_path, "never loaded", audit=share)
