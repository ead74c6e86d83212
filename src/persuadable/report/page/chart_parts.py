"""What the report's charts share: sizes, colours, two kinds of chart, and rendering."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import altair as alt

from persuadable.report.charts import BLUE, GREEN, GREY, RED, chart_of, drawable, heading, n_axis, stretches, to_svg
from persuadable.stats.shares import Share

PURPLE = "#a463d6"
PALETTE = (BLUE, RED, GREEN, PURPLE, "#c9a227", "#3fb6c9", "#d66ba0", "#8c6d4f", "#7fa832", "#5f6bd8")
SHAPES = ("circle", "square", "triangle-up", "diamond", "cross", "triangle-down", "triangle-right")
INK = "currentColor"  # follows the page into dark mode, and is black in a file of its own

PHONE_WIDTH, PANEL_WIDTH, PANEL_HEIGHT = 350, 310, 190
MOST_SHADED = 3  # lines; more intervals than that hide each other
_MOST_MARKS = 24
_LABEL_CHARACTERS = 48


class Interval(NamedTuple):
    lines: Sequence[str]  # of its label
    value: float
    low: float
    high: float


def colours(field: str, names: Sequence[str], values: Sequence[str] = PALETTE) -> Any:
    return alt.Color(f"{field}:N", title=None, scale=alt.Scale(domain=list(names), range=list(values)))


def zero_line(channel: str = "y") -> Any:
    return chart_of([{"zero": 0}]).mark_rule(color=INK, opacity=0.6).encode(**{channel: "zero:Q"})


def panel(
    layers: Sequence[Any], title: str, *subtitles: str, width: int = PANEL_WIDTH, height: int = PANEL_HEIGHT
) -> Any:
    return alt.layer(*layers).properties(width=width, height=height, title=heading(title, *subtitles, width=width))


def side_by_side(panels: Sequence[Any]) -> Any:
    return alt.concat(*panels, columns=2 if len(panels) == 4 else 3, spacing=28)


def shares_over_n(lines: Mapping[str, Mapping[int, Share]], what: str, of: str, *, baseline: bool = False) -> str:
    """A line for each name, dashed where it rests on forecasts. A `baseline` comes first, and is a broad grey one."""
    names = [drawable(name) for name in lines]
    rows: list[list[dict[str, Any]]] = [
        [
            {"name": name, "n": n, "exact": not share.forecasts, "value": share.value}
            | {"low": share.low, "high": share.high}
            for n, share in shares.items()
        ]
        for name, shares in zip(names, lines.values(), strict=True)
    ]
    x = n_axis(max(row["n"] for line in rows for row in line), 1)
    y = alt.Y("value:Q", title=what, scale=alt.Scale(domain=[0, 1]), axis=alt.Axis(format="%", tickCount=5))
    legend = alt.Legend(direction="vertical", labelExpr=_wrapped_label()) if len(names) > 1 else None
    colour = colours("name", names, (GREY, *PALETTE) if baseline else PALETTE).legend(legend)
    shape = alt.Shape("name:N", title=None, scale=alt.Scale(domain=names, range=SHAPES), legend=legend)
    shaded = rows[:1] if baseline else rows * (len(rows) <= MOST_SHADED)
    layers = [chart_of(line).mark_area(opacity=0.1).encode(x, colour, y="low:Q", y2="high:Q") for line in shaded]
    for index, line in enumerate(rows):
        broad = {"strokeWidth": 8, "opacity": 0.5} if baseline and not index else {"strokeWidth": 1.8}
        for exact, dash in ((True, [1, 0]), (False, [5, 4])):
            if some := [row for row in stretches(line) if row["exact"] == exact]:
                drawn = chart_of(some).mark_line(strokeDash=dash, **broad)
                layers.append(drawn.encode(x, y, colour, detail="stretch:N"))
    # Lines often tie, and hollow marks of different shapes stay visible on top of each other.
    marks = chart_of([row for line in rows for row in (line if len(line) <= _MOST_MARKS else line[-1:])])
    layers.append(marks.mark_point(size=45, opacity=1, strokeWidth=1.4).encode(x, y, colour, shape))
    return rendered(panel(layers, of, width=PHONE_WIDTH, height=200))


def intervals_chart(found: Sequence[Interval], axis_title: str, title: str, *subtitles: str) -> str:
    """An interval is grey if it includes 0, red above it and green below."""
    rows = [
        {**each._asdict(), "row": index, "lines": [_shortened(drawable(line)) for line in each.lines]}
        | {"colour": RED if each.low > 0 else GREEN if each.high < 0 else GREY}
        for index, each in enumerate(found)
    ]
    lines = max((len(each.lines) for each in found), default=1)
    base = chart_of(rows).encode(y=alt.Y("row:O", axis=None))
    x, colour = (
        alt.X("low:Q", title=axis_title, scale=alt.Scale(zero=True), axis=alt.Axis(tickCount=6)),
        alt.Color("colour:N", scale=None),
    )
    layers = [
        # Only beside each bar, so that 0 is not drawn through the labels.
        base.mark_tick(color=INK, size=14, thickness=1.5, yOffset=6 * lines).encode(x=alt.datum(0)),
        base.mark_rule(strokeWidth=2.5, yOffset=6 * lines).encode(x, colour, x2="high:Q"),
        base.mark_circle(size=70, opacity=1, yOffset=6 * lines).encode(colour, x="value:Q"),
        base.mark_text(align="left", dy=-7 * lines, color=INK, fontSize=11).encode(x=alt.value(0), text="lines:N"),
    ]
    return rendered(panel(layers, title, *subtitles, width=PHONE_WIDTH + 30, height=(20 + 14 * lines) * len(rows)))


def rendered(chart: Any) -> str:
    text = {"labelColor": INK, "titleColor": INK, "labelFontSize": 11, "titleFontWeight": "normal"}
    legend = {"orient": "bottom", "direction": "vertical", "labelLimit": 0, "symbolOpacity": 1, "symbolLimit": 0}
    return to_svg(
        chart,
        aria=False,
        # A viewer's font may be wider than the one that the text was laid out in.
        padding={"left": 8, "top": 4, "right": 16, "bottom": 4},
        axis={**text, "gridColor": GREY, "gridOpacity": 0.18, "domainColor": GREY, "tickColor": GREY},
        legend=text | legend,
        title={"color": INK, "subtitleColor": INK, "fontSize": 12, "subtitleFontSize": 11, "fontWeight": "normal"},
        view={"stroke": None},
    )


def _wrapped_label() -> str:
    """A Vega expression for a legend's label on one line or two."""
    most = _LABEL_CHARACTERS
    lines = f"[slice(datum.label, 0, {most}), truncate(slice(datum.label, {most}), {most}, 'left')]"
    return f"length(datum.label) > {most} ? {lines} : datum.label"


def _shortened(label: str) -> str:
    """Names of arms mostly differ at their ends."""
    half = _LABEL_CHARACTERS // 2 + 4
    return label if len(label) <= 2 * half else f"{label[:half]}…{label[-half:]}"
