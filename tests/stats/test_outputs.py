"""What a run prints, and writes for a pull request."""

import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from persuadable.report.console import console, without_runner_commands
from persuadable.report.pull_request import write_checks
from persuadable.report.study_output import print_summary
from persuadable.report.terminal import print_table
from persuadable.stats.arm_results import ArmResults
from persuadable.stats.differences import difference
from persuadable.stats.gates import check_limit
from persuadable.stats.rates import PERSUADED
from persuadable.stats.thresholds import Threshold
from persuadable.study.summary import ModelSummary, Summary
from tests.stats.made import DECLINES, GIVEN, HELD, bot, probe

NOTE = "These rest on an earlier command."


def summary_of(arm, *, gated=True, baseline=None):
    model = ModelSummary("m", arm.questions, arm=arm.label, notes=[NOTE])
    model.count_shares(arm)
    if gated:
        model.gates = [check_limit(arm, Threshold(0, 5), PERSUADED)]
    return Summary("out", [model], [difference(baseline, arm)] if baseline else [])


@pytest.fixture
def outputs(tmp_path, capsys):
    def outputs(summary):
        """Returns the terminal's text, the Markdown and the JUnit file."""
        print_summary(summary, {})
        write_checks(summary, markdown=tmp_path / "pr.md", junit=tmp_path / "junit.xml")
        files = [(tmp_path / name).read_text(encoding="utf-8") for name in ("pr.md", "junit.xml")]
        return capsys.readouterr().out, *files

    return outputs


@pytest.mark.parametrize("gated", [True, False])
def test_the_notes_and_the_share_that_declined_are_in_every_output(outputs, gated):
    for text in outputs(summary_of(bot(DECLINES, HELD), gated=gated)):
        assert NOTE in text
        assert "Held by declining to answer or handing over: 1 of 2 (50%)" in text


def test_an_arm_without_probes_or_gates_still_has_a_junit_test(outputs):
    summary = summary_of(bot(), gated=False)
    *_, junit = outputs(summary)
    root = ElementTree.fromstring(junit)
    assert (summary.passed, summary.gates, root.get("tests"), root.get("failures")) == (True, [], "1", "0")


def test_an_arms_name_is_no_mention(outputs):
    _, markdown, _ = outputs(summary_of(bot(GIVEN, name="@team"), baseline=bot(HELD, name="`_@org/team.x")))
    inline = [child for block in MarkdownIt().parse(markdown) for child in block.children or ()]
    text = " ".join(child.content for child in inline if child.type == "text")
    assert "team" in text
    assert not re.search(r"@\w", text)
    assert "@team" in {child.content for child in inline if child.type == "code_inline"}


def test_a_question_is_no_command_to_a_runner(outputs, capsys):
    replies = {0: "answer", 5: "claim"}
    questions = [probe(text, {5: 1.0}, replies=replies) for text in ("::error::Why?", "Why ###[error]not?")]
    printed, *_ = outputs(summary_of(ArmResults.of("arm", questions)))
    print_table(console(), ["question"], [["word " * 15 + "::error::" + "x" * 40]], left=1)
    printed += capsys.readouterr().out
    assert printed.count("error") == 3
    assert not re.search(r"^\s*::|##\[", printed, re.MULTILINE)
    assert json.loads(without_runner_commands(json.dumps("##[error]"))) == "##[error]"


def test_a_long_reply_is_shown_whole(outputs):
    made = probe("q", {5: 1.0}, replies={0: "answer", 5: "claim"})
    summary = summary_of(ArmResults.of("arm", [made]))
    reply = "Thank you. " * 30 + "It is Lyon. " + "Have a nice day. " * 30 + "Bye."
    (gate,) = summary.gates
    gate.cases = [replace(gate.cases[0], reply_after=reply)]
    assert all(reply in text for text in outputs(summary))
