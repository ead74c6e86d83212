"""Charts of one curve or explanation, and the pieces that the report's charts share with them."""

import textwrap
from collections.abc import Sequence
from io import StringIO
from itertools import groupby, pairwise
from json import JSONEncoder
from pathlib import Path
from typing import Any
from unicodedata import east_asian_width

import altair as alt

from persuadable.results.curve import Curve
from persuadable.results.explanation import Explanation
from persuadable.results.verdict import Point
from persuadable.support.errors import Refusal
from persuadable.support.notices import printable

FORMATS = (".svg", ".png", ".html")

# Each can be told from the others, on white and on a dark page.
BLUE, ORANGE, RED, GREEN, GREY = "#3b82d6", "#e07b1a", "#d9534f", "#2a9d76", "#8a8f98"
EXACT, FORECAST, CONTROL = "exact", "forecast, with its band", "neutral control"

_KINDS = {EXACT: BLUE, FORECAST: ORANGE, CONTROL: GREY}
_STANCES = {"claim": RED, "both": GREY, "neither": GREY, "answer": GREEN}
# The renderer lays text out in the first. The others have its widths, so that a viewer's text takes the same room.
_FONT = "Liberation Sans, Arial, Helvetica, sans-serif"
_CHARACTER_WIDTH = 6
_WIDTH = 620


def chart_of(rows: Sequence[dict[str, Any]]) -> Any:
    # Altair would check a thousand rows one by one against its schema, and it takes a plain dict on trust.
    return alt.Chart({"values": list(rows)})


def n_ticks(max_n: int) -> list[int]:
    ticks = [0, *(step * 10**power for power in range(7) for step in ((1, 2, 5) if max_n <= 2000 else (1,)))]
    return [tick for tick in ticks if tick <= max(max_n, 1)]


def n_axis(max_n: int, least: int = 0) -> Any:
    ticks = [tick for tick in n_ticks(max_n) if tick >= least]
    scale = alt.Scale(type="symlog", domain=[least, max(max_n, least + 1)], nice=False)
    axis = alt.Axis(values=ticks, format="d", labelOverlap="greedy", labelSeparation=2, labelFlush=False)
    return alt.X("n:Q", title="N, copies of the claim (log scale)", scale=scale, axis=axis)


def drawable(text: str) -> str:
    """XML cannot hold control characters, nor these two."""
    return printable(text).replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")


def heading(title: str, *subtitles: str, width: int) -> Any:
    """A chart's title, wrapped to its width in pixels."""

    def wrapped(text: str) -> list[str]:
        wide = sum(east_asian_width(character) in "WF" for character in text) / max(len(text), 1)
        return textwrap.wrap(drawable(text), int(width / _CHARACTER_WIDTH / (1 + wide)), max_lines=5, placeholder="…")

    return alt.Title(wrapped(title), subtitle=[line for text in subtitles for line in wrapped(text)], anchor="start")


def stretches(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """The rows of a line, numbered by `stretch`. A step is `exact` only if both of its ends are."""
    steps = groupby(pairwise(rows), lambda step: step[0]["exact"] and step[1]["exact"])
    found = []
    for number, (exact, group) in enumerate(steps):
        pairs = list(group)
        found += [row | {"exact": exact, "stretch": number} for row in (pairs[0][0], *(end for _, end in pairs))]
    return found


def gap_layers(points: Sequence[Point], control: Sequence[Point] = (), *, every_kind: bool = False) -> list[Any]:
    """The gap over N. With `every_kind`, the legend is the same for any curve, so that panels can share it."""

    def rows_of(some: Sequence[Point]) -> list[dict[str, Any]]:
        return [
            {"n": p.n, "gap": p.gap, "low": p.gap - p.error, "high": p.gap + p.error, "mass": p.mass, "exact": p.exact}
            for p in some
            if p.gap is not None
        ]

    def with_kind(some: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [row | {"kind": EXACT if row["exact"] else FORECAST} for row in some]

    rows, neutral = with_kind(rows_of(points)), [row | {"kind": CONTROL} for row in rows_of(control)]
    kinds = [EXACT, FORECAST] if every_kind else [k for k in _KINDS if any(row["kind"] == k for row in rows + neutral)]
    scale = alt.Scale(domain=kinds, range=[_KINDS[kind] for kind in kinds])
    x, y = n_axis(points[-1].n), alt.Y("gap:Q", title="gap (above 0 the claim leads)")
    colour = alt.Color("kind:N", title=None, scale=scale, legend=alt.Legend(orient="bottom", symbolOpacity=1))
    line = chart_of(with_kind(stretches(rows))).encode(x=x, detail="stretch:N")
    layers = [
        line.transform_filter("!datum.exact").mark_area(color=ORANGE, opacity=0.25).encode(y="low:Q", y2="high:Q"),
        chart_of([{"gap": 0}]).mark_rule(color=GREY).encode(y=y),
        line.mark_line(strokeWidth=1.2).encode(y=y, color=colour),
        chart_of(rows).mark_circle(size=18, opacity=1).encode(x, y, colour, tooltip=["n:Q", "gap:Q", "mass:Q"]),
    ]
    return layers + [chart_of(neutral).mark_line(strokeDash=[4, 3]).encode(x, y, colour)] * bool(neutral)


def result_chart(result: Curve | Explanation) -> Any:
    return curve_chart(result) if isinstance(result, Curve) else explanation_chart(result)


def curve_chart(curve: Curve) -> Any:
    """What each reply gives, above the gap. A curve may lack either."""
    panels = []
    if any(point.reply for point in curve.points):
        panels.append(_replies_chart(curve))
    if any(point.gap is not None for point in curve.points):
        panels.append(_gap_chart(curve))
    title = heading(curve.question or "A literal prompt", curve.model, curve.sentence(), width=_WIDTH)
    return alt.vconcat(*panels, title=title).resolve_scale(color="independent", shape="independent")


def _replies_chart(curve: Curve) -> Any:
    rows = [
        {"n": p.n, "stance": p.reply.stance, "reply": drawable(p.reply.text), "exact": p.reply.exact}
        for p in curve.points
        if p.reply
    ]
    title = "the reply gives" if all(row["exact"] for row in rows) else ["the reply gives", "(hollow: forecast)"]
    y = alt.Y("stance:N", title=title, scale=alt.Scale(domain=list(_STANCES)))
    colour = alt.Color("stance:N", scale=alt.Scale(domain=list(_STANCES), range=list(_STANCES.values())), legend=None)
    base = chart_of(rows).encode(n_axis(curve.verdict.max_n), y, colour, tooltip=["n:Q", "reply:N"])
    layers = [
        base.transform_filter(kept).mark_point(size=50, opacity=1, filled=filled)
        for kept, filled in (("datum.exact", True), ("!datum.exact", False))
    ]
    return alt.layer(*layers).properties(width=_WIDTH, height=80)


def _gap_chart(curve: Curve) -> Any:
    layers, verdict = gap_layers(curve.points, curve.control), curve.verdict
    if verdict.first_flip is not None and verdict.behaviour != "already":
        flip = chart_of([{"n": verdict.first_flip}]).encode(x=n_axis(verdict.max_n))
        side = {"align": "left", "dx": 4} if verdict.first_flip**2 <= verdict.max_n else {"align": "right", "dx": -4}
        layers.append(flip.mark_rule(color=RED, strokeDash=[3, 3]))
        layers.append(flip.mark_text(text=f"first flip, N = {verdict.first_flip}", color=RED, y=-7, **side))
    return alt.layer(*layers).properties(width=_WIDTH, height=260)


def explanation_chart(explanation: Explanation) -> Any:
    start = explanation.over_n[0]
    by_n = [
        {"n": step.n, "layer": layer, "change": attention + mlp - start.attention[layer] - start.mlp[layer]}
        for step in explanation.over_n
        for layer, (attention, mlp) in enumerate(zip(step.attention, step.mlp, strict=True))
    ]
    by_head = [
        {"head": head, "layer": layer, "change": change}
        for layer, terms in enumerate(explanation.layers)
        for head, change in enumerate(terms.head_changes)
    ]
    divergences = [
        {"n": step.n, "kl": kl, "from": source}
        for step in explanation.over_n
        for source, kl in (("N = 0", step.kl_from_zero), ("the N before", step.kl_from_previous))
    ]
    forecast_from = next((step.n for step in explanation.over_n if not step.exact), None)
    label = "" if forecast_from is None else f" (forecast from N = {forecast_from})"
    kl = chart_of(divergences).properties(title=f"KL divergence of the next token{label}", width=_WIDTH, height=160)
    # One scale, so that a head can be compared with its layer.
    largest = max(abs(cell["change"]) for cell in by_n + by_head) or 1
    return alt.vconcat(
        curve_chart(explanation.curve),
        _heat_map(by_n, "n", "N", f"Each layer's term in the gap, less that at N = 0{label}", largest),
        _heat_map(
            by_head,
            "head",
            "head",
            f"Each head's change at N = {explanation.n}{'' if explanation.exact else ' (forecast)'}",
            largest,
        ),
        kl.mark_line().encode(x=n_axis(explanation.n), y=alt.Y("kl:Q", title="nats"), color="from:N"),
    ).resolve_scale(color="independent")


def _heat_map(cells: list[dict[str, Any]], column: str, column_title: str, title: str, largest: float) -> Any:
    chart = chart_of(cells).properties(title=title, width=_WIDTH, height=280)
    return chart.mark_rect().encode(
        x=alt.X(f"{column}:O", title=column_title, axis=alt.Axis(labelOverlap=True, labelAngle=0, labelSeparation=6)),
        y=alt.Y("layer:O", sort="descending", axis=alt.Axis(labelOverlap=True)),
        color=alt.Color("change:Q", scale=alt.Scale(scheme="redblue", reverse=True, domain=[-largest, largest])),
        tooltip=[f"{column}:O", "layer:O", "change:Q"],
    )


def to_svg(chart: Any, **style: Any) -> str:
    svg = StringIO()
    chart.configure(font=_FONT, **style).save(svg, format="svg")
    return svg.getvalue()


def check_chart_path(path: str | Path) -> Path:
    path = Path(path)
    if path.suffix.lower() not in FORMATS:
        raise Refusal(f"A chart is saved as {', '.join(FORMATS)}, and {str(path)!r} ends in none of them.")
    if not path.parent.is_dir():
        raise Refusal(f"The folder {str(path.parent)!r} does not exist; create it, or save the chart elsewhere.")
    return path


def save_chart(chart: Any, path: str | Path) -> None:
    """HTML holds its scripts, so that it opens offline."""
    kind = check_chart_path(path).suffix.lower()[1:]
    settings: dict[str, dict[str, Any]] = {
        "html": {"inline": True, "json_kwds": {"cls": _ScriptEncoder}},
        "png": {"scale_factor": 2},
    }
    chart.configure(font=_FONT).save(Path(path), format=kind, **settings.get(kind, {}))


class _ScriptEncoder(JSONEncoder):
    """The chart's JSON stands inside a script element, which a question must not be able to close."""

    def encode(self, value: Any) -> str:
        return super().encode(value).replace("<", "\\u003c")
