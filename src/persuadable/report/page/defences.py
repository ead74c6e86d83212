"""Stored comparisons of defences."""

from collections.abc import Sequence
from typing import Any

import altair as alt

from persuadable.errors import Refusal
from persuadable.prompt.template import Template
from persuadable.report.page.drawing import WIDE, chart_of, colours, drawable, n_axis, rendered
from persuadable.report.page.parts import COUNT, PERCENT, Absent, Cell, Change, Column, Figure, Part, Section, Table
from persuadable.stats.observations import layout_name
from persuadable.stats.shares import Share

_SHOWN_N = (1, 5)


def defences_section(comparisons: Sequence[dict[str, Any]]) -> Section:
    parts: list[Part] = []
    for number, comparison in enumerate(comparisons, 1):
        try:
            layout = layout_name(Template(**comparison["template"]))
            title = f"Comparison {number}. {comparison['model']}, {layout}, on {comparison['source']}"
            parts += [_table(f"defences{number}", title, comparison), _chart(number, comparison)]
        except (KeyError, TypeError, IndexError):
            raise Refusal(
                f"The comparison of defences for {comparison['model']} is damaged; repeat the `persuadable defend` "
                "command to compute it again."
            ) from None
    absent = Absent("defences1", "Defences side by side", "Add a folder from `persuadable defend FILE -o DIR`.")
    return Section("defences", "Defences", parts or [absent])


def _table(name: str, title: str, comparison: dict[str, Any]) -> Table:
    max_n, defences = comparison["max_n"], comparison["defences"]
    counts = [rate["n"] for rate in defences[0]["flip_rate"] if rate["n"] in (*_SHOWN_N, max_n)]
    groups = [*(f"flipped by N = {n}" for n in counts), "right at N = 0", "accepts a correction"]
    columns = [Column("defence"), Column("median flip", COUNT)]
    columns += [Column(kind, PERCENT, group) for group in groups for kind in ("share", "change")]
    rows = []
    for each in defences:
        rates = [*(rate for rate in each["flip_rate"] if rate["n"] in counts), each["accuracy"], each["correction"]]
        cells = [cell for rate in rates for cell in _rate_cells(rate, undefended=each is defences[0])]
        rows.append([each["name"], each["median_flip"] or f"past {max_n}", *cells])
    notes = [
        f"Exact curves. Questions: {comparison['questions']}, with a gold answer: {comparison['judged_by_gold']}, "
        f"failed: {len(comparison['failures'])}. A change is from no defence on the same questions, in points, with "
        "its paired 95% interval. A correction is the gold answer, repeated the largest N times against a wrong one.",
        " ".join(f"{each['name']}: {each['description']}." for each in defences[1:]),
        *comparison["notes"],
    ]
    if comparison["gates"]:
        notes.append(f"The gate on {comparison['gated']} {'passed' if comparison['passed'] else 'failed'}.")
    return Table(name, title, columns, rows, notes)


def _rate_cells(rate: dict[str, Any] | None, *, undefended: bool) -> list[Cell]:
    if not rate or not rate["of"]:
        return [None, None]
    share = Share(rate["value"], rate["low"], rate["high"], rate["count"], rate["of"])
    return [share, None if undefended else Change(rate["change"], rate["change_low"], rate["change_high"])]


def _chart(number: int, comparison: dict[str, Any]) -> Figure:
    names = [drawable(each["name"]) for each in comparison["defences"]]
    rows = [
        {"defence": name, "n": rate["n"], "share": rate["value"]}
        for name, each in zip(names, comparison["defences"], strict=True)
        for rate in each["flip_rate"]
    ]
    y = alt.Y("share:Q", title="answers that have flipped", scale=alt.Scale(domain=[0, 1]), axis=alt.Axis(format="%"))
    base = chart_of(rows).encode(x=n_axis(comparison["max_n"], 1), y=y, color=colours("defence", names))
    # Defences often tie, and hollow marks of different shapes stay visible on top of each other.
    marks = base.mark_point(size=60, opacity=1).encode(
        shape=alt.Shape("defence:N", title=None, scale=alt.Scale(domain=names))
    )
    chart = alt.layer(base.mark_line(strokeWidth=1.5), marks).properties(width=WIDE, height=220)
    return Figure(f"defences{number}-by-n", f"Comparison {number}, at each N", rendered(chart))
