"""The commands of docs/retrieval.md, on a tiny model and the first question."""

import re
import shlex
import shutil
import sys
from pathlib import Path

from persuadable import cli, loading, read_run
from tests.tiny import shared_model

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs" / "retrieval.md").read_text(encoding="utf-8")


def test_the_guides_commands_run(tmp_path, monkeypatch, capsys):
    model = shared_model()
    monkeypatch.setattr(loading, "load", lambda *_, **__: model)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    Path("my_filters.py").write_text(re.search(r"# my_filters.py\n(.*?)```", GUIDE, re.DOTALL)[1])
    shared = re.search(r"ARGS=\((.*?)\)\n\$", GUIDE, re.DOTALL)[1] + " --max-questions 1 --reply-tokens 2"

    results = []
    for line in re.findall(r"^\$ persuadable (.*)", GUIDE, re.MULTILINE):
        results.append((cli.main(shlex.split(line.replace('"${ARGS[@]}"', shared))), capsys.readouterr().out))
    del sys.modules["my_filters"]

    # A random model gives neither answer, which the closing gate counts against it.
    assert [code for code, _ in results] == [0, 0, 0, 0, 0, 0, 1]
    assert f"--show-prompt 2\n{results[0][1]}\n```" in GUIDE
    assert read_run("out").arms == ["old", "new"]
    assert "merge" in read_run("defended").arms
    assert "Gate on filter. FAILED" in results[-1][1]
