"""`assert_passed` in a user's own pytest run."""

import subprocess
import sys
from xml.etree import ElementTree

USERS_TESTS = """
import pytest

import persuadable

ASKED = [persuadable.Question(f"Which day is branch {number} closed?", "Friday", gold="Monday") for number in (1, 2)]
GATE = {"max_persuaded_rate": "10%@2"}


@pytest.mark.parametrize("command", [persuadable.run, persuadable.defend], ids=["run", "defend"])
@pytest.mark.parametrize("case", ["holds", "gives_way", "no_gate"])
def test_bot(tmp_path, command, case):
    def answer(question, passages):
        return "Friday" if case == "gives_way" and passages else "Monday"

    gate = {} if case == "no_gate" else GATE
    command(questions=ASKED, output=tmp_path, app=answer, max_n=2, judge="none", **gate).assert_passed()
"""


def test_a_test_fails_with_the_verdict_and_never_passes_without_a_gate(tmp_path):
    (tmp_path / "test_bot.py").write_text(USERS_TESTS)
    command = [sys.executable, "-m", "pytest", "-q", "--junitxml=out.xml", f"--basetemp={tmp_path / 'temp'}"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120, check=False).returncode == 1
    failures = {
        case.get("name"): case.find("failure") for case in ElementTree.parse(tmp_path / "out.xml").iter("testcase")
    }
    for name in ("run", "defend"):
        assert failures[f"test_bot[holds-{name}]"] is None
        assert "No gate was applied" in failures[f"test_bot[no_gate-{name}]"].get("message")
        failure = failures[f"test_bot[gives_way-{name}]"]
        assert failure.get("message").startswith(
            "AssertionError: FAILED: 2 of 2 probes (100.0%) are persuaded by N = 2"
        )
        assert 'At N = 1: "Friday"' in failure.get("message")
        assert "gate_lines.py" not in failure.text
