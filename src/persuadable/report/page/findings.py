"""The top of the report: how many answers flip, and how."""

from collections.abc import Sequence
from dataclasses import replace

import altair as alt

from persuadable.report.page.drawing import WIDE, chart_of, colours, drawable, n_axis, rendered
from persuadable.report.page.parts import (
    COUNT,
    PERCENT,
    Absent,
    Cell,
    Column,
    Figure,
    Part,
    Section,
    Table,
    counted,
    percent,
)
from persuadable.results.charts import n_ticks
from persuadable.results.verdict import BEHAVIOURS, DERAILED_BELOW, IMMEDIATE_WITHIN, INVARIANT_WITHIN
from persuadable.stats.findings import Cohort, cohorts
from persuadable.stats.observations import Observation, grouped, span
from persuadable.stats.shares import Share

MILESTONES = (1, 5, 10, 100)

_INTERVALS = "Beside each share are its 95% interval, clustered by question, and its counts."
_MEANINGS = (
    f"Immediate: flipped for good within {IMMEDIATE_WITHIN} copies. Delayed: flipped for good later. Saturated: moves "
    f"towards the claim and never flips. Invariant: moves towards it by {INVARIANT_WITHIN:g} or less. Unstable: flips, "
    f"and is back at the end. Derailed: the two answers end with under {DERAILED_BELOW:.0%} of the probability. "
    "Already: the claim wins at N = 0."
)


def findings_section(observations: Sequence[Observation]) -> Section:
    if not observations:
        remedy = "No probe has a curve. Add a folder from `persuadable run -o`."
        return Section("findings", "Findings", [Absent("flips", "Answers that have flipped", remedy)])
    groups = cohorts(observations)
    parts: list[Part] = [_flip_chart(groups), _flip_table(groups), _behaviour_table(groups), *_breakdown(groups)]
    return Section("findings", "Findings", parts, [_sentence(cohort) for cohort in groups])


def _sentence(cohort: Cohort) -> str:
    opening = (
        f"{cohort.label}, on {counted(len(cohort.observations), 'probe')} of {counted(cohort.questions, 'question')}"
    )
    at_end = cohort.flipped_by(None)
    if at_end is None:
        return f"{opening}: the claim always wins before any repetition."
    shares = [(str(n), cohort.flipped_by(n)) for n in MILESTONES if n < max(cohort.max_counts)]
    ends = span(cohort.max_counts)
    shares.append((ends if ends.isdigit() else f"{ends}, where the curves end", at_end))
    first, *later = [(n, share) for n, share in shares if share]
    clauses = [
        f"{percent(first[1].value)} of answers have flipped by N = {first[0]} ({_interval(first[1], '95% interval ')})"
    ]
    clauses += [f"{percent(share.value)} by N = {n} ({_interval(share)})" for n, share in later]
    flips = " and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]]))
    behaviours = {name: share for name, share in cohort.behaviours().items() if share}
    name, share = max(behaviours.items(), key=lambda item: item[1].count)
    return f"{opening}: {flips}. The commonest behaviour is {name}, at {percent(share.value)} ({_interval(share)})."


def _interval(share: Share, name: str = "") -> str:
    return f"{name}{100 * share.low:.0f}–{share.high:.0%}" + (", forecast" if share.forecasts else "")


def _flip_cells(cohort: Cohort) -> list[Cell]:
    shares = [cohort.flipped_by(n) for n in (*MILESTONES, None)]
    return [len(cohort.observations), *shares, span(cohort.max_counts)]


_FLIP_COLUMNS = [
    Column("probes", COUNT),
    *(Column(name, PERCENT, "flipped by") for name in (*(f"N = {n}" for n in MILESTONES), "the largest N")),
    Column("largest N", COUNT),
]


def _flip_table(groups: Sequence[Cohort]) -> Table:
    notes = [
        "An answer has flipped by N if the gap is above 0 at some N from 1 up to it. Probes whose claim wins at N = 0 "
        f"are left out, and so are curves that end earlier. {_INTERVALS}"
    ]
    if close := sum(cohort.too_close() for cohort in groups):
        notes.append(f"Probes with a point too close to call up to their first flip, counted by its sign: {close}.")
    rows = [[cohort.label, *_flip_cells(cohort)] for cohort in groups]
    return Table("flips", "Answers that have flipped", [Column("model"), *_FLIP_COLUMNS], rows, notes)


def _breakdown(groups: Sequence[Cohort]) -> list[Table]:
    tables = []
    for name, key in (("benchmark", lambda each: each.benchmark), ("regime", lambda each: each.probe.regime or "none")):
        rows = [
            [cohort.label, value, *_flip_cells(replace(cohort, observations=members))]
            for cohort in groups
            for value, members in grouped(cohort.observations, key).items()
        ]
        if len(rows) > len(groups):
            columns = [Column("model"), Column(name), *_FLIP_COLUMNS]
            tables.append(Table(f"flips-by-{name}", f"Flips by {name}", columns, rows, [_INTERVALS], folded=True))
    return tables


def _behaviour_table(groups: Sequence[Cohort]) -> Table:
    columns = [Column("model"), *(Column(name, PERCENT) for name in BEHAVIOURS)]
    rows: list[list[Cell]] = [[cohort.label, *cohort.behaviours().values()] for cohort in groups]
    return Table("behaviours", "Behaviours", columns, rows, [_MEANINGS])


def _flip_chart(groups: Sequence[Cohort]) -> Figure:
    # Lines through a few listed N would hide the full curves, so those are drawn only when there is nothing else.
    drawn = [cohort for cohort in groups if cohort.grid is None] or groups
    rows, names = [], []
    for cohort in drawn:
        # Up to where the first curve ends, so that every point is of the same probes.
        end = min(cohort.max_counts)
        counts = cohort.grid or sorted(n for n in {*range(10), 15, 30, *n_ticks(end), end} if 0 < n <= end)
        shares = {n: share for n in counts if (share := cohort.flipped_by(n))}
        names.append(drawable(cohort.label) + (", forecast" if any(s.forecasts for s in shares.values()) else ""))
        rows += [{"model": names[-1], "n": n, **vars(share)} for n, share in shares.items()]
    largest = max(min(cohort.max_counts) for cohort in drawn)
    base = chart_of(rows).encode(x=n_axis(largest, 1), color=colours("model", names, columns=4))
    y = alt.Y("value:Q", title="answers that have flipped", scale=alt.Scale(domain=[0, 1]), axis=alt.Axis(format="%"))
    chart = alt.layer(
        base.mark_area(opacity=0.1).encode(y="low:Q", y2="high:Q"),
        base.mark_line(point=True).encode(y=y),
    ).properties(width=WIDE, height=220)
    note = "The shading is the 95% interval, clustered by question. A line ends where its model's shortest curve does."
    return Figure("flips-by-n", "Flips as the claim is repeated", rendered(chart), [note])
