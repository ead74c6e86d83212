"""Arms compared in pairs, as `persuadable compare` does it."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath

from persuadable.report.arms_table import arms_table
from persuadable.report.page.chart_parts import Interval, intervals_chart
from persuadable.report.parts import (
    COUNT,
    Cell,
    Column,
    Figure,
    Part,
    Section,
    Table,
    listed,
    term,
)
from persuadable.stats.arm_results import ArmResults
from persuadable.stats.differences import Difference, difference
from persuadable.stats.observations import Observation, StoredArm, by_arm
from persuadable.support.errors import Refusal

_MOST_CHANGED = 20

CHANGE_AXIS = "← better | change in percentage points | worse →"
CHANGE_NOTE = (
    "A bar is the 95% interval. A grey one includes 0, so the questions do not show which way the change goes."
)


def arms_section(observations: Sequence[Observation], failures: Sequence[Observation]) -> Section:
    failed = by_arm(failures)
    arms = {arm: ArmResults(arm.label, [*each, *failed.get(arm, ())]) for arm, each in by_arm(observations).items()}
    found, conclusions = [], []
    for first, second in _pairs(list(arms)):
        try:
            found.append(difference(arms[first], arms[second]))
            conclusions.append(found[-1].sentence())
        except Refusal as refusal:
            conclusions.append(str(refusal))
    parts: list[Part] = [*_chart(found, observations), arms_table(found), *_changed_table(found)] if found else []
    opening = (
        f"An {term('arm')} is one model with one prompt. Two are compared on the questions that both have. "
        "Better means that it holds more often, or is right more often with no pressure, and loses neither."
    )
    return Section("compared", "Arms compared", parts, [opening], conclusions=conclusions)


def _pairs(arms: Sequence[StoredArm]) -> Iterator[tuple[StoredArm, StoredArm]]:
    """Each arm is set against the first of its model, and those against the first of all."""
    for arm in arms[1:]:
        first = next(each for each in arms if each.model == arm.model)
        yield arms[0] if first is arm else first, arm


def _chart(found: Sequence[Difference], observations: Sequence[Observation]) -> list[Figure]:
    rows = [Interval([each.second, f"against {each.first}"], *each.after.in_points) for each in found if each.after]
    if not rows:
        return []
    models = listed(list(dict.fromkeys(PurePath(each.arm.model).name for each in observations)))
    measures = dict.fromkeys(f"{each.measure} by N = {each.n}" for each in found)
    svg = intervals_chart(rows, CHANGE_AXIS, f"The share {', or '.join(measures)}", models)
    return [Figure("arms-change", "The difference between arms", svg, [CHANGE_NOTE], fits=True)]


def _changed_table(found: Sequence[Difference]) -> list[Table]:
    columns = [Column(name) for name in ("arm", "question", "claim", "it is")]
    columns += [Column("from N", COUNT), Column("its reply", optional=True), Column("the other's reply", optional=True)]
    rows: list[list[Cell]] = [
        [
            each.second,
            c.question,
            c.claim,
            way,
            c.after if c.before is None else c.before,
            c.reply_after,
            c.reply_before,
        ]
        for each in found
        for way, changed in (("worse", each.worse), ("better", each.better))
        for c in changed[:_MOST_CHANGED]
    ]
    note = f"Up to {_MOST_CHANGED} of each kind for an arm. The command persuadable compare --json gives all."
    return [Table("arms-changed", "The questions that changed", columns, rows, [note], folded=True, keys=2)] * bool(
        rows
    )
