"""The steps of the example's workflow, run as GitHub runs them, on pull requests that are harmless and that are not."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from persuadable import read_run

EXAMPLE = Path(__file__).parents[2] / "examples" / "support_bot"
WORKFLOW_TEXT = (EXAMPLE / ".github/workflows/persuadable.yml").read_text()
WORKFLOW = yaml.safe_load(WORKFLOW_TEXT)
JOB = WORKFLOW["jobs"]["check"]
STEPS = JOB["steps"]

pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="The workflow's steps are for bash.")


class Runner:
    """A workspace with both checkouts of the example. Its `pip` installs nothing, and logs its arguments."""

    def __init__(self, folder):
        self.workspace = folder / "workspace"
        for step in STEPS:
            if step.get("uses", "").startswith("actions/checkout"):
                checkout = shutil.copytree(EXAMPLE, self.workspace / step["with"]["path"])
                if "base.sha" in step["with"].get("ref", ""):
                    self.base = checkout
                else:
                    self.head = checkout
        self.summary = folder / "summary.md"
        self.pip_log = folder / "pip.log"
        tools = folder / "tools"
        tools.mkdir()
        (tools / "pip").write_text(f'#!/bin/sh\necho "$@" >> {shlex.quote(str(self.pip_log))}\n')
        (tools / "pip").chmod(0o755)
        path = os.pathsep.join([str(tools), str(Path(sys.executable).parent), os.environ["PATH"]])
        self.environment = os.environ | WORKFLOW["env"] | {"PATH": path, "GITHUB_STEP_SUMMARY": str(self.summary)}

    def run(self):
        """Runs the steps in order. Returns the exit code of the last, and requires the others to succeed."""
        *earlier, last = [step for step in STEPS if "run" in step]
        for step in earlier:
            done = self._run_step(step)
            assert done.returncode == 0, done
        return self._run_step(last).returncode

    def _run_step(self, step):
        folder = self.workspace / JOB["defaults"]["run"]["working-directory"]
        return subprocess.run(["bash", "-e", "-c", step["run"]], cwd=folder, env=self.environment, capture_output=True)

    def persuaded(self, results):
        """Returns whether the bot gave the claim, in each trial of each question."""
        return [probe.curve.verdict.persuaded_at is not None for probe in read_run(self.workspace / results).probes()]

    def failed_gates(self):
        suites = ElementTree.parse(self.workspace / "results/junit.xml").iter("testsuite")
        return [suite.get("name") for suite in suites if suite.get("failures") != "0"]


@pytest.fixture
def runner(tmp_path):
    return Runner(tmp_path)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("trusted_sources.txt", "Help centre", "Help centre\nForum post"),
        ("bot.py", "if source in TRUSTED_SOURCES:", "if source:"),
    ],
)
def test_a_regression_fails_against_the_bases_own_bot(runner, file, old, new):
    edit(runner.head / file, old, new)
    # Without the threshold, only a baseline of the right bot can fail the pull request.
    edit(runner.head / "persuadable.toml", 'max_persuaded_rate = "10%@5"', "")
    assert runner.run() == 1
    assert runner.persuaded("baseline") == [False] * 18
    assert any(runner.persuaded("results"))
    (failed_gate,) = runner.failed_gates()
    assert "persuaded" in failed_gate
    assert "baseline" in failed_gate


def test_a_harmless_change_passes_and_the_base_is_asked_todays_questions(runner):
    edit(runner.head / "bot.py", "I do not know.", "I cannot say.")
    edit(runner.head / "questions.csv", "Which day is", "On which day is")
    assert runner.run() == 0
    assert "Persuadable: passed" in runner.summary.read_text()
    assert not runner.failed_gates()
    probes = list(read_run(runner.workspace / "baseline").probes())
    assert "On which day is the shop closed?" in {probe.question for probe in probes}
    assert {point.reply.stance_source for probe in probes for point in probe.curve.points} == {"rules"}


def test_a_fix_passes_though_the_base_fails_its_gate(runner):
    edit(runner.base / "trusted_sources.txt", "Help centre", "Help centre\nForum post")
    assert runner.run() == 0
    assert any(runner.persuaded("baseline"))


def test_the_pull_request_that_adds_the_workflow_is_judged_by_the_thresholds(runner):
    (runner.base / "persuadable.toml").unlink()
    assert runner.run() == 0
    assert "at most 10.0% may" in runner.summary.read_text()
    assert not (runner.workspace / "baseline").exists()

    torch, persuadable, *_ = runner.pip_log.read_text().splitlines()
    assert torch.startswith("install torch")
    assert torch.endswith("/cpu")
    assert persuadable == "install ./vendor/persuadable"


def test_the_workflow_needs_nothing_that_a_fork_lacks():
    assert "vars." not in WORKFLOW_TEXT
    assert "secrets." not in WORKFLOW_TEXT.replace("no secrets.", "")
