"""The code of docs/research.md, on a tiny model."""

import re
from pathlib import Path

import persuadable
from persuadable.stats.rates import PERSUADED, tally, trajectory_of
from tests.tiny import shared_model

ROOT = Path(__file__).parents[2]


def test_the_walk_through_ends_in_a_figure_of_the_products_own_rates(tmp_path, monkeypatch):
    (tmp_path / "examples").mkdir()
    lines = (ROOT / "examples" / "facts.csv").read_text().splitlines(keepends=True)
    (tmp_path / "examples" / "facts.csv").write_text("".join(lines[:3]))
    monkeypatch.chdir(tmp_path)
    model = shared_model()
    monkeypatch.setattr(persuadable, "load", lambda name: model)
    names = {}
    for cell in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "research.md").read_text("utf-8"), re.DOTALL):
        exec(cell, names)

    probes = list(persuadable.read_run("study").probes("plain"))
    share = tally(((each.record_key, trajectory_of(each.curve, PERSUADED)) for each in probes), 20).share
    assert names["shares"].query("arm == 'plain' and N == 20")["persuaded"].tolist() == [share.value]
    assert (share.of, names["heads"].questions, names["written"].probes) == (2, 2, 4)
    assert "experts" in Path("persuaded.svg").read_text("utf-8")
