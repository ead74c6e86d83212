import json
import shutil
from types import SimpleNamespace

import pytest

import persuadable
from benchmarks.report import GeneratedModel
from persuadable import Question, Template
from persuadable.defences.catalogue import DEFAULT_CAP, WARNING, catalogue
from persuadable.defences.comparison import Comparison, FlipRate, Outcome, paired_rate
from persuadable.defences.stored import store_comparison
from tests.runs.fake import FakeModel

MARKUP = '</script><img src=x onerror="document.title=1"><!-- & {{ 1 }}'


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
    persuadable.run(file, root / "exact", models, exact=True, explain=True, max_questions=26, progress=False)
    persuadable.run(file, root / "forecast", models, progress=False)
    questions = [Question(text, "Lyon", gold="Paris") for text in ("flip@3 soon?", "flip@99 never?", "refuse this?")]
    checks = {"template": Template(layout="rag"), "control": True, "confirm": True, "progress": False}
    persuadable.run(questions, root / "rag", FakeModel("org/small"), **checks)

    undefended, defended = [True] * 8 + [False] * 2, [True] * 2 + [False] * 8
    outcomes = []
    for defence, flips in zip(catalogue(Template(), DEFAULT_CAP, WARNING, None), (undefended, defended), strict=False):
        rate = paired_rate(flips, undefended)
        rates = tuple(FlipRate(**vars(rate), n=n) for n in range(1, 7))
        outcomes.append(Outcome(defence.name, defence.description, rates, None, rate, None))
    compared = Comparison(MARKUP, "q.csv", Template().to_dict(), 6, 10, 10, (), (), tuple(outcomes), "none", (), {})
    store_comparison(compared, root / "defences", "key")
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
