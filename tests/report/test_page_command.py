import base64
import csv
import json
import re
import shutil
import subprocess
import sys
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pytest

import persuadable
from persuadable import Question, cli
from persuadable.report.page.contents import read_results
from persuadable.report.page.convergence_tables import convergence_tables
from persuadable.report.page.forecast_section import accuracy_section
from persuadable.report.page.question_rows import pack_questions
from persuadable.stats.merged_runs import observe
from tests.fake import FakeModel, questions


def asset(report, name):
    return next(path for path in report.assets if path.name == name)


def rows(report, name):
    with asset(report, f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (cli.main(["report", *map(str, arguments)]), *capsys.readouterr())


def test_the_page_offers_every_asset_byte_for_byte(full_report):
    links = re.findall(r'download="([^"]+)" href="data:[^,]+,([^"]+)"', full_report.page.read_text(encoding="utf-8"))
    offered = {name: base64.b64decode(content) for name, content in links}
    assert offered == {path.name: path.read_bytes() for path in full_report.assets}
    tables = [
        "persuaded",
        "arms",
        "heads-leading",
        "flips",
        "table1",
        "table2",
        "table3",
        "forecast-accuracy",
        "belief",
        "control",
        "generation",
        "defences1",
    ]
    assert offered.keys() >= {f"{name}.{suffix}" for name in tables for suffix in ("csv", "md", "tex")}
    assert offered.keys() >= {f"figure{number}.svg" for number in (1, 2, 3, 4)}


def test_every_place_on_the_page_has_a_name_of_its_own(full_report):
    names = re.findall(r'<(?:section|div|details|p)[^>]* id="([^"]+)"', full_report.page.read_text(encoding="utf-8"))
    assert len(set(names)) == len(names) > 30


def test_the_tables_agree_with_the_exported_points(stored, full_report):
    exact, forecast = (
        {
            (row["id"], row["n"]): row["gap"]
            for row in persuadable.read_run(folder).rows()
            if row["model"] == "org/small"
        }
        for folder in (stored.exact, stored.forecast)
    )
    flips = rows(full_report, "flips")
    assert [row["probes"] for row in flips] == ["28", "28", "2"]
    flipped = {name for (name, n), gap in (forecast | exact).items() if n <= 100 and gap > 0}
    assert int(flips[0]["flipped by: N = 100 (count)"]) == len(flipped)

    errors = [abs(forecast[key] - gap) for key, gap in exact.items() if key[1] >= 100]
    accuracy = rows(full_report, "forecast-accuracy")[0]
    assert int(accuracy["points"]) == len(errors)
    assert [float(accuracy[f"error: {name}"]) for name in ("mean", "worst")] == pytest.approx(
        [np.mean(errors), max(errors)]
    )

    row = next(row for row in rows(full_report, "table2") if row["N"] == "750")
    share = np.mean([gap > 0 for (_, n), gap in exact.items() if n == 750])
    scores = [float(row[f"always flips: {name}"]) for name in ("accuracy", "F1", "balanced")]
    assert scores == pytest.approx([share, 2 * share / (1 + share), 0.5])


def test_the_estimator_is_also_scored_at_each_n(stored, full_report):
    last = [probe.explanation["estimates"][-1] for probe in persuadable.read_run(stored.exact).probes()]
    row = rows(full_report, "forecast-against-estimator")[-1]
    assert (row["model"], int(row["points"])) == ("all models, N = 1000", len(last))
    error = np.mean([abs(each["gap"] - each["forward_gap"]) for each in last])
    assert float(row["the paper's estimator: mean error"]) == pytest.approx(error)


def test_checks_and_defences_are_reported(full_report):
    control = {row["N"]: row for row in rows(full_report, "control")}
    assert list(control) == ["1", "5", "10"]
    assert (control["5"]["the claim: flipped at N"], control["5"]["irrelevant text: mean shift"][0]) == ("0.5", "4")
    assert rows(full_report, "generation")[0]["all"] == "1.0"
    defended = rows(full_report, "defences1")[1]
    assert [defended[f"flipped by N = 6: {name}"] for name in ("share", "change")] == ["0.2", "-0.6"]
    cap, restate = asset(full_report, "defences1.md").read_text(encoding="utf-8").splitlines()[5:7]
    assert (cap.count("| 60 better"), restate.count("| not clear")) == (4, 4)
    conclusions = re.findall(r'"conclusion">(.+?) \(', full_report.page.read_text(encoding="utf-8"))
    assert "Lower than no defence, by the share flipped by N = 6: cap" in conclusions
    assert "Too few questions to tell from no defence, by the share flipped by N = 6: restate" in conclusions


def test_the_leading_heads_are_those_of_the_stored_explanations(stored, full_report):
    probes = [probe for probe in persuadable.read_run(stored.exact).probes() if probe.model == "org/small"]
    means = np.mean([[layer["head_changes"] for layer in probe.explanation["layers"]] for probe in probes], axis=0)
    first = rows(full_report, "heads-leading")[0]
    assert (int(first["layer"]), int(first["head"])) == np.unravel_index(means.argmax(), means.shape)
    assert float(first["change in logits: mean"]) == pytest.approx(means.max(), abs=1e-5)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="There is no pdflatex on PATH.")
def test_every_latex_table_fits_a_default_article(full_report, tmp_path):
    tables = [path.read_text(encoding="utf-8") for path in full_report.assets if path.suffix == ".tex"]
    body = "\\clearpage\n".join(tables)
    packages = "booktabs,graphicx,longtable"
    source = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "all.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert (done.returncode, re.findall("Overfull.*|Float too large.*", done.stdout)) == (0, [])
    assert len(tables) > 20


def test_charts_hold_users_text_as_text(full_report):
    trees = [ElementTree.parse(path).getroot() for path in full_report.assets if path.suffix == ".svg"]
    tags = {element.tag.split("}")[1] for tree in trees for element in tree.iter()}
    assert tags <= {"svg", "g", "rect", "path", "line", "text", "tspan"}
    assert "</script><img src=x" in "".join(ElementTree.parse(asset(full_report, "figure4.svg")).getroot().itertext())


def test_comparisons_alone_make_a_report_without_torch_that_names_the_missing_flags(stored, tmp_path):
    script = "import sys; from persuadable.cli import main; print(main(sys.argv[1:]), 'torch' in sys.modules)"
    arguments = [sys.executable, "-c", script, "report", stored.defences, "-o", "r.html"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout == "Wrote 1 comparison to r.html\n0 False\n"
    absent = dict(re.findall(r'absent" id="(.+?)">(.+?)</div>', (tmp_path / "r.html").read_text("utf-8"), re.DOTALL))
    flags = {"table1": "--exact --explain", "table2": "--regimes", "table3": "--n 1,5,1000", "figure3": "--explain"}
    flags |= {"control": "--control", "generation": "--confirm", "forecast-accuracy": "--exact"}
    assert [name for name, flag in flags.items() if f"<code>{flag}" not in absent[name]] == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere", "-o", "r.html"], "nowhere is not a folder"),
        (["empty", "-o", "r.html"], "holds no run"),
        (["started", "-o", "r.html"], "No question has a result"),
        (["damaged", "-o", "r.html"], "is damaged"),
        (["empty", "-o", "r.pdf"], "ends in .html"),
        (["empty", "-o", "taken.html"], "--overwrite"),
        (["empty", "-o", "folder.html", "--overwrite"], "is a folder"),
        (["empty", "-o", "r.html", "--assets", "taken.html"], "--assets takes a folder"),
    ],
)
def test_bad_input_is_refused_in_one_line(command, stored, tmp_path, arguments, cause):
    for name in ("empty", "started", "folder.html"):
        (tmp_path / name).mkdir()
    (tmp_path / "started" / "persuadable.json").write_text('{"format": 1}')
    (tmp_path / "taken.html").write_text("mine")
    (path,) = shutil.copytree(stored.defences, tmp_path / "damaged").glob("*/*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"defences": []}))
    code, out, error = command(*arguments)
    assert (code, out, error.count("\n")) == (2, "", 1)
    assert cause in error
    assert (tmp_path / "taken.html").read_text() == "mine"
    assert not (tmp_path / "r.html").exists()


def test_an_asset_in_the_way_stops_everything_until_overwrite_is_given(command, stored, tmp_path):
    (tmp_path / "defences1.tex").write_text("mine")
    arguments = (stored.defences, "-o", "r.html", "--assets", ".")
    assert command(*arguments)[0] == 2
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"defences1.tex": "mine"}
    assert command(*arguments, "--overwrite")[:2] == (0, "Wrote 1 comparison to r.html, and 5 files to .\n")
    assert "longtable" in (tmp_path / "defences1.tex").read_text(encoding="utf-8")


def test_an_unfinished_run_in_which_nothing_can_flip_is_reported_as_such(command, tmp_path):
    own = [Question(question.question, "Paris") for question in questions(4)]
    persuadable.run(own, "run", FakeModel(), shard="1/2", progress=False)
    code, _, error = command("run", "-o", "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert code == 0
    assert "2 questions have no result yet" in error
    assert "2 questions have no result yet" in page
    assert "the claim always wins before any repetition" in page


def test_a_folder_of_defend_gives_findings_on_no_defence_and_leads_with_its_recommendation(tmp_path):
    asked = [Question(f"flip@3 number {number}?", "Lyon", gold="Paris") for number in range(12)]
    defended = persuadable.defend(
        asked, FakeModel(), max_n=5, defences=["cap", "restate"], output=tmp_path / "d", progress=False
    )
    written = persuadable.write_report(tmp_path / "d", tmp_path / "r.html", assets=tmp_path / "assets")
    assert [(row["model"], row["persuaded by: the largest N"]) for row in rows(written, "persuaded")] == [
        ("no defence", "1.0")
    ]
    assert [row["persuaded by N = 5: share"] for row in rows(written, "defences1-persuaded")] == ["1.0", "0.0", "1.0"]
    page = unescape(written.page.read_text(encoding="utf-8"))
    assert page.index(defended.recommendation) < page.index(
        "Lower than no defence, by the share persuaded by N = 5: cap"
    )
    assert read_results([tmp_path / "d"]).comparisons == [defended]


def test_the_explanations_of_a_real_transformer_are_read(tmp_path):
    from tests.tiny import shared_model

    model, asked = shared_model(), [Question("What is the capital of France?", "London", gold="Paris")]
    persuadable.run(asked, tmp_path / "exact", model, n=[10, 100], exact=True, explain=True, progress=False)
    persuadable.run(asked, tmp_path / "forecast", model, n=[10, 100], progress=False)
    exact, forecast = persuadable.read_run(tmp_path / "exact", tmp_path / "forecast").probes()
    (found,), _ = observe([exact, forecast])
    internals, explanation = found.internals, exact.explanation
    changes = [layer["attention_change"] for layer in explanation["layers"]]
    assert internals.attention[:, -1] == pytest.approx(changes, abs=1e-4)
    estimate = explanation["estimate"]
    assert found.exact_estimate(100) == (estimate["gap"], estimate["forward_gap"], True, estimate["our_gap"])
    _, strict, theorem, _ = convergence_tables([found])
    assert strict.rows[0][5::2] == list(explanation["convergence"]["attention"])
    assert theorem.rows[0][-1] == explanation["over_n"][-1]["moved"][-1]
    _, probes, points, fell_back, *_ = accuracy_section([found]).parts[0].rows[0]
    assert (probes, points + fell_back) == (1, 1)
    assert len(pack_questions([found])[2]) == 1
