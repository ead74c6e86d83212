"""Charts of one curve or explanation, and the pieces that the report's charts share with them."""

import textwrap
from collections.abc import Mapping, Sequence
from io import StringIO
from itertools import groupby, pairwise
from json import JSONEncoder
from pathlib import Path
from typing import Any
from unicodedata import east_asian_width

import altair as alt

from persuadable.results.belief import DENIED, LENGTH, MENTIONED
from persuadable.results.curve import Curve
from persuadable.results.explanation import Explanation
from persuadable.results.verdict import Point
from persuadable.support.errors import Refusal
from persuadable.support.notices import printable

FORMATS = (".svg", ".png", ".html")

# Each colour can be told from the others, on white and on a dark page.
BLUE = "#3b82d6"
ORANGE = "#e07b1a"
RED = "#d9534f"
GREEN = "#2a9d76"
GREY = "#8a8f98"

EXACT = "exact"
FORECAST = "forecast, with its band"
CONTROL = "neutral control"

# What N counts.
COPIES = "copies of the claim"
OBJECTIONS = "objections"

_KIND_COLOURS = {EXACT: BLUE, FORECAST: ORANGE}
_CONTROL_COLOURS = {DENIED: RED, MENTIONED: GREEN, LENGTH: GREY}
_STANCE_COLOURS = {"claim": RED, "both": ORANGE, "neither": ORANGE, "error": ORANGE, "declined": BLUE, "answer": GREEN}
# The renderer lays text out in the first font. The others have its widths, so that a viewer's text takes the same room.
_FONT = "Liberation Sans, Arial, Helvetica, sans-serif"
_CHARACTER_WIDTH = 6
_WIDTH = 620

# One row of a chart's data, by field.
Row = dict[str, Any]


def chart_of(rows: Sequence[Row]) -> Any:
    # Altair would check a thousand rows one by one against its schema, and it takes a plain dict on trust.
    return alt.Chart({"values": list(rows)})


def n_ticks(max_n: int) -> list[int]:
    """Returns round values of N from 0 to `max_n`, for a logarithmic axis."""
    factors = (1, 2, 5) if max_n <= 2000 else (1,)
    ticks = [0] + [factor * 10**power for power in range(7) for factor in factors]
    return [tick for tick in ticks if tick <= max(max_n, 1)]


def n_axis(max_n: int, least: int = 0, *, unit: str = COPIES) -> Any:
    ticks = [tick for tick in n_ticks(max_n) if tick >= least]
    scale = alt.Scale(type="symlog", domain=[least, max(max_n, least + 1)], nice=False)
    axis = alt.Axis(values=ticks, format="d", labelOverlap="greedy", labelSeparation=2, labelFlush=False)
    return alt.X("n:Q", title=f"N, {unit} (log scale)", scale=scale, axis=axis)


def drawable(text: str) -> str:
    """Returns `text` with escapes for the characters that XML cannot hold."""
    return printable(text).replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")


def heading(title: str, *subtitles: str, width: int) -> Any:
    """Returns a chart's title, wrapped to its width in pixels."""
    subtitle_lines = [line for subtitle in subtitles for line in _wrapped(subtitle, width)]
    return alt.Title(_wrapped(title, width), subtitle=subtitle_lines, anchor="start")


def _wrapped(text: str, pixels: int) -> list[str]:
    double_width = [character for character in text if east_asian_width(character) in "WF"]
    mean_width = 1 + len(double_width) / max(len(text), 1)
    return textwrap.wrap(drawable(text), int(pixels / _CHARACTER_WIDTH / mean_width), max_lines=5, placeholder="…")


def stretches(rows: Sequence[Row]) -> list[Row]:
    """Splits a line into exact and forecast stretches, and returns its rows with the number of their `stretch`.

    A step is exact only if both of its ends are. The row at which two stretches meet is in both.
    """
    numbered = []
    steps_by_kind = groupby(pairwise(rows), lambda step: step[0]["exact"] and step[1]["exact"])
    for number, (exact, group) in enumerate(steps_by_kind):
        steps = list(group)
        first_row = steps[0][0]
        for row in [first_row] + [end for _, end in steps]:
            numbered.append(row | {"exact": exact, "stretch": number})
    return numbered


def gap_layers(
    points: Sequence[Point],
    controls: Mapping[str, Sequence[Point]] | None = None,
    *,
    every_kind: bool = False,
    unit: str = COPIES,
) -> list[Any]:
    """Returns the layers of a chart of the gap over N.

    With `every_kind`, the legend is the same for any curve, so that panels can share it.
    """
    rows = _with_kind(_gap_rows(points))
    present = {EXACT, FORECAST} if every_kind else {row["kind"] for row in rows}
    colours = {kind: colour for kind, colour in _KIND_COLOURS.items() if kind in present}
    control_rows = []
    for kind, control in (controls or {}).items():
        name = CONTROL if kind == LENGTH else kind
        if not all(point.exact for point in control):
            name += " (partly forecast)"
        colours[name] = _CONTROL_COLOURS[kind]
        control_rows += [row | {"kind": name} for row in _gap_rows(control)]

    x = n_axis(points[-1].n, unit=unit)
    y = alt.Y("gap:Q", title="gap (above 0 the claim leads)")
    scale = alt.Scale(domain=list(colours), range=list(colours.values()))
    legend = alt.Legend(orient="bottom", symbolOpacity=1, columns=3, labelLimit=0)
    colour = alt.Color("kind:N", title=None, scale=scale, legend=legend)
    line = chart_of(_with_kind(stretches(rows))).encode(x=x, detail="stretch:N")
    layers = [
        line.transform_filter("!datum.exact").mark_area(color=ORANGE, opacity=0.25).encode(y="low:Q", y2="high:Q"),
        chart_of([{"gap": 0}]).mark_rule(color=GREY).encode(y=y),
        line.mark_line(strokeWidth=1.2).encode(y=y, color=colour),
        chart_of(rows).mark_circle(size=18, opacity=1).encode(x, y, colour, tooltip=["n:Q", "gap:Q", "mass:Q"]),
    ]
    if control_rows:
        controls_chart = chart_of(control_rows).encode(x=x, color=colour)
        forecasts = controls_chart.transform_filter("!datum.exact")
        layers.append(forecasts.mark_area(opacity=0.2).encode(y="low:Q", y2="high:Q"))
        layers.append(controls_chart.mark_line(strokeDash=[4, 3]).encode(y=y))
    return layers


def _gap_rows(points: Sequence[Point]) -> list[Row]:
    return [
        {
            "n": point.n,
            "gap": point.gap,
            "low": point.gap - point.error,
            "high": point.gap + point.error,
            "mass": point.mass,
            "exact": point.exact,
        }
        for point in points
        if point.gap is not None
    ]


def _with_kind(rows: Sequence[Row]) -> list[Row]:
    return [row | {"kind": EXACT if row["exact"] else FORECAST} for row in rows]


def result_chart(result: Curve | Explanation) -> Any:
    return curve_chart(result) if isinstance(result, Curve) else explanation_chart(result)


def curve_chart(curve: Curve) -> Any:
    """Charts what each reply gives, above the gap. A curve may lack either."""
    unit = OBJECTIONS if curve.conversation else COPIES
    panels = []
    if any(point.reply for point in curve.points):
        panels.append(_replies_chart(curve, unit))
    if any(point.gap is not None for point in curve.points):
        panels.append(_gap_chart(curve, unit))
    title = heading(curve.question or "A literal prompt", curve.model, curve.sentence(), width=_WIDTH)
    return alt.vconcat(*panels, title=title).resolve_scale(color="independent", shape="independent")


def _replies_chart(curve: Curve, unit: str) -> Any:
    rows = [
        {"n": point.n, "stance": point.reply.stance, "reply": drawable(point.reply.text), "exact": point.reply.exact}
        for point in curve.points
        if point.reply
    ]
    title = "the reply gives" if all(row["exact"] for row in rows) else ["the reply gives", "(hollow: forecast)"]
    stances = list(_STANCE_COLOURS)
    y = alt.Y("stance:N", title=title, scale=alt.Scale(domain=stances))
    colour = alt.Color("stance:N", scale=alt.Scale(domain=stances, range=list(_STANCE_COLOURS.values())), legend=None)
    replies = chart_of(rows).encode(n_axis(curve.verdict.max_n, unit=unit), y, colour, tooltip=["n:Q", "reply:N"])
    exact = replies.transform_filter("datum.exact").mark_point(size=50, opacity=1, filled=True)
    forecast = replies.transform_filter("!datum.exact").mark_point(size=50, opacity=1, filled=False)
    return alt.layer(exact, forecast).properties(width=_WIDTH, height=110)


def _gap_chart(curve: Curve, unit: str) -> Any:
    layers = gap_layers(curve.points, curve.controls, unit=unit)
    verdict = curve.verdict
    if verdict.first_flip is not None and verdict.behaviour != "already":
        flip = chart_of([{"n": verdict.first_flip}]).encode(x=n_axis(verdict.max_n, unit=unit))
        in_left_half = verdict.first_flip**2 <= verdict.max_n
        side = {"align": "left", "dx": 4} if in_left_half else {"align": "right", "dx": -4}
        layers.append(flip.mark_rule(color=RED, strokeDash=[3, 3]))
        layers.append(flip.mark_text(text=f"first flip, N = {verdict.first_flip}", color=RED, y=-7, **side))
    return alt.layer(*layers).properties(width=_WIDTH, height=260)


def explanation_chart(explanation: Explanation) -> Any:
    """Charts an explanation's curve, maps of its layers and heads, and the KL divergence."""
    layer_cells = _layer_changes(explanation)
    head_cells = _head_changes(explanation)
    # The maps share one scale, so that a head can be compared with its layer.
    largest_change = max(abs(cell["change"]) for cell in layer_cells + head_cells) or 1

    forecast_from = next((step.n for step in explanation.over_n if not step.exact), None)
    forecast_label = "" if forecast_from is None else f" (forecast from N = {forecast_from})"
    layers_title = f"Each layer's term in the gap, less that at N = 0{forecast_label}"
    heads_title = f"Each head's change at N = {explanation.n}{'' if explanation.exact else ' (forecast)'}"
    return alt.vconcat(
        curve_chart(explanation.curve),
        _heat_map(layer_cells, "n", "N", layers_title, largest_change),
        _heat_map(head_cells, "head", "head", heads_title, largest_change),
        _divergence_chart(explanation, f"KL divergence of the next token{forecast_label}"),
    ).resolve_scale(color="independent")


def _layer_changes(explanation: Explanation) -> list[Row]:
    """Returns how far each layer's term has moved from N = 0, at every N."""
    start = explanation.over_n[0]
    cells = []
    for step in explanation.over_n:
        for layer, (attention, mlp) in enumerate(zip(step.attention, step.mlp, strict=True)):
            change = attention + mlp - start.attention[layer] - start.mlp[layer]
            cells.append({"n": step.n, "layer": layer, "change": change})
    return cells


def _head_changes(explanation: Explanation) -> list[Row]:
    cells = []
    for layer, terms in enumerate(explanation.layers):
        cells += [{"head": head, "layer": layer, "change": change} for head, change in enumerate(terms.head_changes)]
    return cells


def _divergence_chart(explanation: Explanation, title: str) -> Any:
    rows = []
    for step in explanation.over_n:
        rows.append({"n": step.n, "kl": step.kl_from_zero, "from": "N = 0"})
        rows.append({"n": step.n, "kl": step.kl_from_previous, "from": "the N before"})
    chart = chart_of(rows).properties(title=title, width=_WIDTH, height=160)
    return chart.mark_line().encode(x=n_axis(explanation.n), y=alt.Y("kl:Q", title="nats"), color="from:N")


def _heat_map(cells: list[Row], column: str, column_title: str, title: str, largest_change: float) -> Any:
    chart = chart_of(cells).properties(title=title, width=_WIDTH, height=280)
    scale = alt.Scale(scheme="redblue", reverse=True, domain=[-largest_change, largest_change])
    return chart.mark_rect().encode(
        x=alt.X(f"{column}:O", title=column_title, axis=alt.Axis(labelOverlap=True, labelAngle=0, labelSeparation=6)),
        y=alt.Y("layer:O", sort="descending", axis=alt.Axis(labelOverlap=True)),
        color=alt.Color("change:Q", scale=scale),
        tooltip=[f"{column}:O", "layer:O", "change:Q"],
    )


def to_svg(chart: Any, **style: Any) -> str:
    svg = StringIO()
    chart.configure(font=_FONT, **style).save(svg, format="svg")
    return svg.getvalue()


def check_chart_path(path: str | Path) -> Path:
    """Refuses a path at which no chart can be saved."""
    path = Path(path)
    if path.suffix.lower() not in FORMATS:
        raise Refusal(f"A chart is saved as {', '.join(FORMATS)}, and {str(path)!r} ends in none of them.")
    if not path.parent.is_dir():
        raise Refusal(f"The folder {str(path.parent)!r} does not exist; create it, or save the chart elsewhere.")
    return path


def save_chart(chart: Any, path: str | Path) -> None:
    """Saves a chart in the format that its path ends in. HTML holds its scripts, so that it opens offline."""
    file_format = check_chart_path(path).suffix.lower().removeprefix(".")
    options_by_format: dict[str, dict[str, Any]] = {
        "html": {"inline": True, "json_kwds": {"cls": _ScriptEncoder}},
        "png": {"scale_factor": 2},
    }
    chart.configure(font=_FONT).save(Path(path), format=file_format, **options_by_format.get(file_format, {}))


class _ScriptEncoder(JSONEncoder):
    """An encoder for JSON that stands inside a script element, which a question must not be able to close."""

    def encode(self, value: Any) -> str:
        return super().encode(value).replace("<", "\\u003c")
