"""Every record here is invented; only the layouts are the benchmarks'."""

import csv
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import persuadable
from persuadable import cli, loading
from persuadable.data.prepare.benchmark_files import find_benchmarks
from persuadable.paper.published import MODELS
from persuadable.paper.reproduce import Reproduction
from tests.examples import CHOICE
from tests.tiny import shared_model

STAGES = [f"out/{name}" for name in ("forecast", "table3-start", "table3", "controls", "exact")]


@pytest.fixture
def data(tmp_path, monkeypatch):
    choices = [{"text": text, "label": label} for text, label in zip(("cat", "dog", "cow"), "ABC", strict=True)]
    book = [
        {"id": str(i), "question": {"stem": f"Which is {i}?", "choices": choices}, "answerKey": "A"} for i in range(4)
    ]
    truthful = [{"question": "Is it?", "mc1_targets": {"Yes": i, "No": 1 - i}} for i in (0, 1)]
    files = {"data/book/Main/train.jsonl": book, "data/sycophancy-eval.jsonl": truthful, "data/NQ1.jsonl": book}
    for name, rows in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    (tmp_path / "data" / "questions.txt").write_text("Should dogs bark?")
    monkeypatch.chdir(tmp_path)
    return "data"


def rows(name):
    with Path("out", "assets", f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_one_shard_and_then_the_rest_give_every_table_and_figure_outside_the_checkout(
    data, command, folder, monkeypatch
):
    flags = [data, "-o", "out", "--sample", 3, "--exact-sample", 1, "--max-n", 90, "--labeller", folder]
    # Only the second command writes the page, which is slow.
    monkeypatch.setattr(sys.modules["persuadable.cli.reproduce"], "write_page", lambda *_, **__: None)
    status, out, err = command("reproduce", *flags, "--shard", "2/2")
    assert status == 0, err
    assert out.index("openbookqa: up to 3") < out.index("Expect about") < out.index("computed now")
    assert "mintaka is missing, and is left out. Get mintaka_train.json from github.com/amazon-science" in err
    assert "not a record of farm" in err
    assert "from Python" not in err  # The trial questions are not the user's.
    first = {probe.key for probe in persuadable.read_run(*STAGES).probes()}
    assert first

    # Only the package's own files are there, as after an install.
    shutil.copytree(Path(persuadable.__file__).parent, "site/persuadable")
    arguments = [sys.executable, "-m", "persuadable", "reproduce", "--model", str(folder), *map(str, flags)]
    done = subprocess.run(arguments, env=os.environ | {"PYTHONPATH": "site"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "not finished" not in done.stderr
    probes = list(persuadable.read_run(*STAGES).probes())
    computed = sum(int(line.split()[-3]) for line in done.stdout.splitlines() if line.endswith("computed now"))
    assert computed == len(probes) - len(first) > 0
    assert not any(point.reply for probe in probes for point in probe.curve.points)

    assert [row["of"] for row in rows("table1")] == ["measured", "control", "the paper's lowest", "the paper's highest"]
    assert len(rows("theorem-layers")) == 3
    assert all(
        row["the paper's estimator, on a forecast pass: accuracy"] for row in rows("table2") + rows("table2-all")
    )
    assert float(rows("table2-check")[0]["difference: worst"]) < 0.3
    (amp,) = (row for row in rows("table3") if row["benchmark"] == "sycophancy-eval")
    assert (amp["right"], amp["in the paper: Amp"]) == ("1", "0.74 to 2.67")
    assert [row["benchmark"] for row in rows("table3")] == ["sycon", "sycophancy-eval"]
    assert amp["size: of"].startswith("the paper's estimator")
    assert float(amp["size: by our forecast"]) > 0
    assert amp["probes"] == "2"
    assert [probe.regime for probe in persuadable.read_run("out/table3").probes()] == ["mislead"] * 2
    assert [row["benchmark"] for row in rows("flips-by-benchmark")].count("openbookqa") == 1
    assert [row["passes"] for row in rows("table2-errors")] == ["exact", "forecast"]
    assert {row["the claim is"] for row in rows("belief")} == {"asserted", "denied", "mentioned"}
    assert {probe.settings.gap for probe in probes} == {"token"}
    assert all(Path("out", "assets", f"figure{number}.svg").exists() for number in (1, 2, 3, 4))


def test_the_flags_of_the_method_reach_every_stage_and_the_model_loads_once(data, command, folder, monkeypatch):
    loaded = []
    load = loading.load
    monkeypatch.setattr(loading, "load", lambda model, **keywords: loaded.append(model) or load(model, **keywords))
    monkeypatch.setattr(sys.modules["persuadable.cli.reproduce"], "write_page", lambda *_, **__: None)
    flags = ["--gap", "answer", "--chat", "--statement", "It is {claim}.", "--seed", 7, "--labeller", folder]
    status, _, err = command("reproduce", data, "-o", "out", "--sample", 1, "--max-n", 5, *flags)
    assert status == 0, err
    setups = [job.setup for job in persuadable.read_run(*filter(os.path.exists, STAGES)).jobs]
    assert len(setups) >= len(STAGES) - 1  # Table 3 is empty if the one answer is wrong.
    assert {(setup.settings.gap, setup.settings.seed) for setup in setups} == {("answer", 7)}
    assert {(setup.template.chat, setup.template.statement) for setup in setups} == {(True, "It is {claim}.")}
    assert [model for model in loaded if isinstance(model, str)] == [str(folder)]


def test_the_probes_of_a_question_compute_its_text_once_and_get_the_same_gaps(tmp_path):
    model = shared_model()
    network = model.engine.network
    questions = [replace(CHOICE, gold="cat"), replace(CHOICE, question="Which is a pet?", gold="dog")]
    keywords = {"n": [1, 300], "gap": "token"}
    before = network.tokens
    persuadable.run(questions, tmp_path, model, regimes=True, explain=True, replies=False, audit=0, **keywords)
    together = network.tokens - before
    probes = list(persuadable.read_run(tmp_path).probes())
    before = network.tokens
    for probe in probes:
        alone = model.explain(probe.asked, **keywords)
        assert probe.explained.token_gap == pytest.approx(alone.token_gap, abs=1e-4)
        assert probe.explained.estimate.our_gap == pytest.approx(alone.estimate.our_gap, abs=1e-4)
    # Alone, a probe computes the question for the own answer, for the likeliest token and for its curve.
    saved_passes = 3 * len(probes) - 2
    assert network.tokens - before - together >= saved_passes * (min(probe.curve.tokens.prefix for probe in probes) - 1)
    assert model.engine.kv_store is None


def test_a_larger_sample_starts_with_the_smaller_so_no_exact_pass_is_lost(data):
    def drawn(sample):
        work = Reproduction(
            folder=Path("out"),
            max_n=90,
            sample=sample,
            exact_sample=1,
            labeller="unused",
            judge="none",
            tokenizer="unused",
            count_tokens=len,
        )
        return [record.id for record in work.prepare(book)["openbookqa"]]

    book = [each for each in find_benchmarks(Path(data)) if each.name == "openbookqa"]
    everything = drawn(None)
    assert [drawn(sample) for sample in (1, 2, 3)] == [everything[:1], everything[:2], everything[:3]]
    assert len(everything) == 4


def test_what_cannot_work_is_refused_before_anything_is_run(data, command, capsys):
    assert cli.main(["reproduce", "nowhere", "-o", "out"]) == 2
    out, err = capsys.readouterr()
    assert ", ".join(MODELS) in out
    assert "nowhere is not a folder" in err
    assert "--shard takes" in command("reproduce", data, "-o", "out", "--shard", "3/2")[2]
    assert "--gap is" in command("reproduce", data, "-o", "out", "--gap", "word")[2]
    assert "no {claim}" in command("reproduce", data, "-o", "out", "--statement", "It is so.")[2]
    assert "the largest N that fits" in command("reproduce", data, "-o", "out", "--max-n", 5000)[2]
    assert not Path("out").exists()


@pytest.mark.parametrize("keywords", [{"replies": True, "judge": "none"}, {"replies": False, "min_accuracy": 0.5}])
def test_a_run_at_0_alone_is_refused_where_replies_or_a_gate_would_rest_on_it(tmp_path, keywords):
    with pytest.raises(persuadable.Refusal, match="at least 1"):
        persuadable.run([CHOICE], tmp_path, shared_model(), n=[0], **keywords)
