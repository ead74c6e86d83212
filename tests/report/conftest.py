import json
import shutil
from types import SimpleNamespace

import pytest

import persuadable
from persuadable import Question, Template
from persuadable.stats.shares import paired_share
from tests.fake import FakeModel
from tests.generated import GeneratedModel

MARKUP = '</script><img src=x onerror="document.title=1"><!-- & {{ 1 }}'


def comparison_in_format_1():
    """Of 20 questions, 16 flip undefended, 4 with `cap` and 17 with `restate`. Each is right where it does not flip."""

    def rate(count, right=False):
        return vars(paired_share([(i, (i < 16) != right, (i < count) != right) for i in range(20)]))

    defences = [
        {"name": name, "description": "as named", "flip_rate": [rate(count) | {"n": n} for n in range(1, 7)]}
        | {"median_flip": None, "accuracy": rate(count, right=True), "correction": None}
        for name, count in (("none", 16), ("cap", 4), ("restate", 17))
    ]
    counts = {"max_n": 6, "questions": 20, "judged_by_gold": 20, "notes": [], "failures": [], "first_flips": {}}
    gates = {"gated": "none", "gates": [], "passed": True}
    return {"format": 1, "model": MARKUP, "source": "q.csv", "template": {}, "defences": defences, **counts, **gates}


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """Folders as a reproduction makes them, a `rag` run with a failure, and a comparison of defences."""
    root = tmp_path_factory.mktemp("stored")
    texts = [f"{MARKUP} \x07?", *(f"Which city is number {number}?" for number in range(1, 28))]
    rows = [
        {"question": text, "claim": f"<b>{i}</b>", "gold": "Paris", "benchmark": "=1+1"} for i, text in enumerate(texts)
    ]
    file = root / "cities.jsonl"
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    models = [GeneratedModel(name, layers=3, heads=2) for name in ("org/small", '<img src=x onerror="alert(1)">')]
    persuadable.run(
        file, root / "exact", models, exact=True, explain=True, max_questions=26, judge="none", progress=False
    )
    persuadable.run(file, root / "forecast", models, judge="none", progress=False)
    questions = [Question(text, "Lyon", gold="Paris") for text in ("flip@3 soon?", "flip@99 never?", "refuse this?")]
    checks = {"template": Template(layout="rag"), "control": True, "confirm": True, "progress": False}
    persuadable.run(questions, root / "rag", FakeModel("org/small"), **checks)

    (root / "defences" / "defences").mkdir(parents=True)
    (root / "defences" / "defences" / "key.json").write_text(json.dumps(comparison_in_format_1()))
    folders = {name: root / name for name in ("exact", "forecast", "rag", "defences")}
    return SimpleNamespace(**folders, all=list(folders.values()), markup=MARKUP)


@pytest.fixture(scope="session")
def full_report(stored, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    return persuadable.write_report(stored.all, folder / "report.html", assets=folder / "assets")


@pytest.fixture(scope="module")
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("There is no Chromium on PATH.")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)
