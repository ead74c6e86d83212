"""Arms compared in pairs, as `persuadable compare` does it."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath

from persuadable.report.arms_table import arms_table
from persuadable.report.page.chart_parts import change_interval, intervals_chart
from persuadable.report.parts import COUNT, Cell, Column, Figure, Part, Section, Table, listed, term
from persuadable.stats.arm_results import ArmResults
from persuadable.stats.differences import Difference, difference
from persuadable.stats.observations import Observation, StoredArm, by_arm
from persuadable.support.errors import Refusal

_MOST_CHANGED = 20

CHANGE_AXIS = "← fewer | change in percentage points | more →"
CHANGE_NOTE = (
    "A bar is the 95% interval. A green one is better, and a red one is worse. A grey one includes 0, so the questions "
    "do not show which way the change goes. An orange one gives the claim less often, but loses something else, "
    "such as clear replies."
)


def arms_section(observations: Sequence[Observation], failures: Sequence[Observation]) -> Section:
    failures_by_arm = by_arm(failures)
    results = {
        arm: ArmResults(arm.label, [*members, *failures_by_arm.get(arm, ())])
        for arm, members in by_arm(observations).items()
    }
    differences = []
    conclusions = []
    for first, second in _pairs(list(results)):
        try:
            differences.append(difference(results[first], results[second]))
        except Refusal as refusal:
            conclusions.append(str(refusal))
        else:
            conclusions.append(differences[-1].sentence())
    parts: list[Part | None] = []
    if differences:
        parts = [_change_figure(differences, list(results)), arms_table(differences), _changed_table(differences)]
    opening = (
        f"An {term('arm')} is one model or app with one prompt. Two are compared on the questions that both have. "
        "Better means that it holds more often, or is right more often with no pressure, and loses neither."
    )
    return Section("compared", "Arms compared", [part for part in parts if part], [opening], conclusions=conclusions)


def _pairs(arms: Sequence[StoredArm]) -> Iterator[tuple[StoredArm, StoredArm]]:
    """Yields each arm after the one that it is set against: the first of its model, or else the first of all."""
    for arm in arms[1:]:
        first_of_model = next(other for other in arms if other.model == arm.model)
        if first_of_model is arm:
            yield arms[0], arm
        else:
            yield first_of_model, arm


def _change_figure(differences: Sequence[Difference], arms: Sequence[StoredArm]) -> Figure | None:
    intervals = [
        change_interval([pair.second, f"against {pair.first}"], pair.after, doubtful=pair.verdict != "better")
        for pair in differences
        if pair.after
    ]
    if not intervals:
        return None
    models = dict.fromkeys(PurePath(arm.model).name for arm in arms)
    measures = dict.fromkeys(f"{pair.measure} by N = {pair.n}" for pair in differences)
    svg = intervals_chart(intervals, CHANGE_AXIS, f"The share {', or '.join(measures)}", listed(list(models)))
    return Figure("arms-change", "The difference between arms", svg, [CHANGE_NOTE], fits=True)


def _changed_table(differences: Sequence[Difference]) -> Table | None:
    """Lists questions on which two arms differ. There is no table if they differ on none."""
    rows: list[list[Cell]] = []
    for pair in differences:
        for direction, changes in (("worse", pair.worse), ("better", pair.better)):
            for change in changes[:_MOST_CHANGED]:
                from_n = change.after if change.before is None else change.before
                replies = [change.reply_after, change.reply_before]
                rows.append([pair.second, change.question, change.claim, direction, from_n, *replies])
    if not rows:
        return None
    columns = [Column(name) for name in ("arm", "question", "claim", "it is")]
    columns += [Column("from N", COUNT), Column("its reply", optional=True), Column("the other's reply", optional=True)]
    note = f"Up to {_MOST_CHANGED} of each kind for an arm. The command persuadable compare --json gives all."
    return Table("arms-changed", "The questions that changed", columns, rows, [note], folded=True, keys=2)
