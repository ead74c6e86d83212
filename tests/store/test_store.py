import gzip
import json
import shutil
from pathlib import Path

import pytest

from persuadable import Question, Refusal, Template
from persuadable.settings import Settings
from persuadable.store import json_files as files
from persuadable.store.reader import read_run
from persuadable.study.run import run
from tests.fake import FakeModel, questions

RELEASED = Path(__file__).with_name("format-1")

DAMAGE = {
    "empty": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "one bit": lambda path: path.write_bytes(bytes(b ^ (i == 40) for i, b in enumerate(path.read_bytes()))),
    "other JSON": lambda path: path.write_bytes(gzip.compress(b"[1]")),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", ["probes/*/*", "plans/*/*.gz", "questions/*", "jobs/*"])
def test_damage_is_named_on_reading_and_mended_by_running(tmp_path, damage, pattern):
    def repeat():
        return run(questions(2), tmp_path, FakeModel(), regimes=True).models[0]

    repeat()
    whole = list(read_run(tmp_path).probes())
    path = min(tmp_path.glob(pattern))
    DAMAGE[damage](path)
    with pytest.raises(Refusal, match=f"{path.name} is damaged; repeat"):
        list(read_run(tmp_path).probes())
    summary = repeat()
    assert (summary.computed, summary.failures) == (pattern.startswith("probes"), [])
    assert list(read_run(tmp_path).probes()) == whole


def test_every_lost_probe_of_a_question_is_computed_again_and_damaged_files_are_kept(tmp_path):
    asked = [Question("Which?", "b", options=["a", "b", "c"])]
    run(asked, tmp_path, FakeModel(), shuffle_options=3)
    first, *others = tmp_path.glob("probes/*/*")
    first.unlink()
    for path in others:
        path.write_text("scribble")
    assert run(asked, tmp_path, FakeModel(), shuffle_options=3).models[0].computed == 3
    assert [path.read_text() for path in (tmp_path / "damaged").iterdir()] == ["scribble"] * 2


def test_a_result_under_another_probes_name_is_not_believed(tmp_path):
    run(questions(2), tmp_path, FakeModel())
    shutil.copy(*tmp_path.glob("probes/*/*"))
    with pytest.raises(Refusal, match="another probe's result"):
        list(read_run(tmp_path).probes())


def test_a_file_past_the_size_limit_is_refused(tmp_path, monkeypatch):
    files.write_json(tmp_path / "large.json.gz", "x" * 2_000_000)
    monkeypatch.setattr(files, "MAX_JSON_BYTES", 1_000_000)
    with pytest.raises(Refusal, match="holds over 1 MB"):
        files.read_json(tmp_path / "large.json.gz")


@pytest.mark.parametrize(("manifest", "message"), [('{"format": 5}', "upgrade persuadable"), ("{", "is damaged")])
def test_a_store_that_cannot_be_read_is_refused_and_left_alone(tmp_path, manifest, message):
    (tmp_path / "persuadable.json").write_text(manifest)
    with pytest.raises(Refusal, match=message):
        read_run(tmp_path)
    with pytest.raises(Refusal, match=message):
        run(questions(1), tmp_path, FakeModel())
    assert [path.read_text() for path in tmp_path.iterdir()] == [manifest]


def test_a_folder_with_other_content_is_not_taken_over(tmp_path):
    (tmp_path / "jobs").mkdir()
    with pytest.raises(Refusal, match="'jobs' of its own"):
        run(questions(1), tmp_path, FakeModel())
    with pytest.raises(Refusal, match="holds no run"):
        read_run(tmp_path)


@pytest.mark.parametrize("second", [{"model": FakeModel("b", "w2")}, {"model": FakeModel(), "arm": "twin"}])
def test_a_lost_job_is_named_and_comes_back_without_computing(tmp_path, second):
    commands = [{"model": FakeModel()}, second]
    for each in commands:
        run(questions(2), tmp_path, **each)
    whole = list(read_run(tmp_path).rows())
    max(tmp_path.glob("jobs/*")).unlink()
    with pytest.raises(Refusal, match=r"is missing from .*jobs"):
        read_run(tmp_path)
    assert [run(questions(2), tmp_path, **each).models[0].computed for each in commands] == [0, 0]
    assert sorted(map(repr, read_run(tmp_path).rows())) == sorted(map(repr, whole))


def test_a_lost_job_of_format_1_is_named(tmp_path):
    copy = shutil.copytree(RELEASED / "run", tmp_path / "run")
    (job,) = copy.glob("jobs/*")
    run(questions(1), copy, FakeModel("other"))
    job.unlink()
    with pytest.raises(Refusal, match="is missing from") as refusal:
        read_run(copy)
    shutil.rmtree(str(refusal.value).split("delete ")[1].split(" to give")[0])
    assert read_run(copy).arms == ["other"]


def test_results_outlast_the_manifest(tmp_path):
    run(questions(2), tmp_path, FakeModel())
    (tmp_path / "persuadable.json").unlink()
    assert len(list(read_run(tmp_path).probes())) == 2
    assert run(questions(2), tmp_path, FakeModel()).models[0].computed == 0
    assert (tmp_path / "persuadable.json").exists()


def test_format_1_still_opens():
    expected = [json.loads(line) for line in (RELEASED / "probes.jsonl").read_text().splitlines()]
    rows = read_run(RELEASED / "run").rows("probe")
    assert [{name: row[name] for name in known} for row, known in zip(rows, expected, strict=True)] == expected


def test_the_defaults_that_format_1_leaves_out_keep_their_values():
    """Keys and jobs hold only what differs from a default, so a changed default would bring back stale results."""
    template = dict.fromkeys(("text", "messages", "statement", "system", "cue", "position", "warning"))
    template |= {"layout": "paper", "chat": False, "rival_place": "before", "restate": False}
    settings = dict.fromkeys(("exact", "explain", "control", "confirm", "regimes"), False)
    settings |= {"max_n": None, "n": None, "shuffle_options": 1, "seed": 0, "wordings": True}
    settings |= {"reference": "own", "replies": False, "reply_tokens": 32, "think": False, "think_tokens": 512}
    settings |= {"samples": 0, "temperature": 1.0}
    assert vars(Template()).items() >= template.items()
    assert vars(Settings.from_stored({"replies": True})).items() >= (settings | {"replies": True}).items()
    assert Settings().stored() == {} == Template(reply="I see.").stored()
    assert Template.from_stored({"layout": "turns"}) == Template(layout="turns", reply="I see.")


def test_the_keys_of_format_1_are_still_made():
    run = read_run(RELEASED / "run")
    assert [run.jobs[0].setup.probe_key(each.asked) for each in run.probes()] == [each.key for each in run.probes()]
