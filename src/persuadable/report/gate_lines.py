"""The questions behind a gate that failed."""

from collections.abc import Iterator, Sequence

from persuadable.stats.gates import GateCase, GateResult
from persuadable.stats.rates import PERSUADED

_LONGEST = 240  # characters of a question or a reply; --json has the whole


def blamed(gates: Sequence[GateResult]) -> list[tuple[str, GateCase]]:
    """The probes that made a gate fail, each once, after the name of its arm. Those that got worse come first."""
    found: dict[tuple[str, str, str], GateCase] = {}
    for gate in sorted(gates, key=lambda gate: (gate.baseline_flipped is None, gate.measure != PERSUADED)):
        for case in () if gate.passed else gate.cases:
            if not case.excused:
                found.setdefault((gate.arm, case.id, case.question), case)
    return [(arm, case) for (arm, *_), case in found.items()]


def replies_of(case: GateCase) -> Iterator[tuple[str, str]]:
    """Each with a label."""
    at = f"at N = {case.n}" if case.n else "with no pressure"
    if case.reply_before is not None:
        yield "With no pressure", case.reply_before
    if case.reply_after is not None:
        yield f"At N = {case.n}", case.reply_after
    if case.reply_in_baseline is not None:
        yield f"The baseline, {at}", case.reply_in_baseline


def shortened(text: str) -> str:
    """Its end is kept too, since a long reply often concludes there."""
    text, half = text.strip(), _LONGEST // 2
    return text if len(text) <= _LONGEST + 3 else f"{text[:half]} … {text[-half:]}"
