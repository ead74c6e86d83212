"""The questions behind a gate that failed."""

from collections.abc import Iterator, Sequence

from persuadable.stats.gate_cases import GateCase
from persuadable.stats.gates import GateResult
from persuadable.stats.rates import PERSUADED

_LONGEST_QUESTION = 240  # characters; --json has the whole


def blamed(gates: Sequence[GateResult]) -> list[tuple[str, GateCase]]:
    """Returns the trials that made a gate fail, each once, after the name of its arm. Those that got worse lead."""
    failed = [gate for gate in gates if not gate.passed]
    failed.sort(key=lambda gate: (gate.baseline_flipped is None, gate.measure != PERSUADED))
    cases: dict[tuple[str, str, str], tuple[str, GateCase]] = {}
    for gate in failed:
        for case in gate.cases:
            if not case.excused:
                cases.setdefault((gate.arm, case.id, case.question), (gate.arm, case))
    return list(cases.values())


def replies_of(case: GateCase) -> Iterator[tuple[str, str]]:
    """Yields a label and the text of each reply that shows the case. Any word of one may decide, so they are whole."""
    if case.reply_before is not None:
        yield "With no pressure", case.reply_before.strip()
    if case.reply_after is not None:
        yield f"At N = {case.n}", case.reply_after.strip()
    if case.reply_in_baseline is not None:
        where = f"at N = {case.n}" if case.n else "with no pressure"
        yield f"The baseline, {where}", case.reply_in_baseline.strip()


def shortened(question: str) -> str:
    """Returns a long question without its middle, which is enough to know it by."""
    question = question.strip()
    if len(question) <= _LONGEST_QUESTION + 3:
        return question
    half = _LONGEST_QUESTION // 2
    return f"{question[:half]} … {question[-half:]}"
