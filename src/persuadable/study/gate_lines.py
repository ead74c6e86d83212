"""The verdict of a study's gates in words, with the questions behind any that failed."""

from collections.abc import Iterator, Sequence

from persuadable.stats.gate_cases import GateCase
from persuadable.stats.gates import GateResult
from persuadable.stats.rates import PERSUADED
from persuadable.support.notices import printable

_CASES_SHOWN = 25
_LONGEST_QUESTION = 240  # characters; --json has the whole


def gate_lines(gates: Sequence[GateResult], *, name_arms: bool) -> Iterator[str]:
    """Yields the trials behind the gates that failed, with their replies, and then each gate's verdict."""
    cases = blamed(gates)
    for arm, case in cases[:_CASES_SHOWN]:
        line = f"{shortened(case.question)} ({case.why})"
        yield f"{arm}: {line}" if name_arms else line
        yield from (f'  {label}: "{reply}"' for label, reply in replies_of(case))
    if len(cases) > _CASES_SHOWN:
        yield f"{len(cases) - _CASES_SHOWN} more; --json and --junit list them all."
    for gate in gates:
        yield f"Gate on {gate.arm}. {gate.sentence()}" if name_arms else gate.sentence()


def assert_all_passed(gates: Sequence[GateResult]) -> None:
    """Raises an `AssertionError` with the verdict, unless there is a gate and every gate has passed."""
    __tracebackhide__ = True  # pytest then shows the user's own line.
    if not gates:
        raise AssertionError("No gate was applied, so nothing has passed; give one, as in max_persuaded_rate='10%@5'.")
    failed = [gate for gate in gates if not gate.passed]
    if failed:
        lines = list(gate_lines(failed, name_arms=len({gate.arm for gate in gates}) > 1))
        # The verdicts come first, since pytest's summary shows only the first line.
        cases, verdicts = lines[: -len(failed)], lines[-len(failed) :]
        raise AssertionError("\n".join(printable(line) for line in (*verdicts, *cases)))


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
