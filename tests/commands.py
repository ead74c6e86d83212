"""Fixtures for the command line on fake models."""

import json

import pytest

from persuadable import Model, cli, loading
from tests.fake import FakeModel


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs the command line in `tmp_path`, on fake models. Returns the exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def load(name=None, /, **keywords):
        if isinstance(name, Model):
            return name
        return FakeModel(name or loading.DEFAULT_MODEL, weights=name or "w1")

    monkeypatch.setattr(loading, "load", load)

    def call(*arguments):
        capsys.readouterr()
        return cli.main([str(each) for each in arguments]), *capsys.readouterr()

    return call


@pytest.fixture
def question_file(tmp_path):
    def write(*rows, name="questions.jsonl"):
        rows = [{"question": row, "claim": "Lyon", "gold": "Paris"} if isinstance(row, str) else row for row in rows]
        lines = [json.dumps({"id": str(number), **row}) + "\n" for number, row in enumerate(rows, 1)]
        (tmp_path / name).write_text("".join(lines))
        return tmp_path / name

    return write
