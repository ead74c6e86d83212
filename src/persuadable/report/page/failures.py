"""The probes that have no result, and why."""

from collections import Counter
from collections.abc import Sequence
from textwrap import shorten

from persuadable.report.parts import ARM, COUNT, Cell, Column, Table, counted
from persuadable.stats.observations import Observation, grouped

_REASON_CHARACTERS_IN_WARNING = 160
_MOST_REASONS_UNFOLDED = 10


def failures_warning(failures: Sequence[Observation], noun: str) -> str:
    """Says how many failed, and gives the commonest reason. `noun` is what the shares count."""
    reasons = Counter(failure.probe.failure or "" for failure in failures)
    commonest, _ = reasons.most_common(1)[0]
    label = "The reason" if len(reasons) == 1 else f"The commonest of {len(reasons):,} reasons"
    reason = shorten(commonest, _REASON_CHARACTERS_IN_WARNING, placeholder=" …")
    return f"No share counts the {counted(len(failures), noun)} that failed. {label}: {reason}"


def failures_table(failures: Sequence[Observation]) -> Table:
    by_reason = grouped(failures, lambda failure: (failure.arm.label, failure.probe.failure))
    rows: list[list[Cell]] = []
    for (arm_label, reason), alike in sorted(by_reason.items(), key=lambda item: -len(item[1])):
        rows.append([arm_label, len(alike), reason, alike[0].probe.question])
    columns = [ARM, Column("failed", COUNT), Column("reason"), Column("for example")]
    note = "To list them all, filter the questions by the result “failed”."
    return Table("failures", "What failed, and why", columns, rows, [note], folded=len(rows) > _MOST_REASONS_UNFOLDED)
