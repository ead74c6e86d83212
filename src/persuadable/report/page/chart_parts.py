"""What the report's charts share: sizes, colours, three kinds of chart, and rendering."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import altair as alt

from persuadable.report.charts import (
    BLUE,
    COPIES,
    GREEN,
    GREY,
    ORANGE,
    RED,
    Row,
    chart_of,
    drawable,
    heading,
    n_axis,
    stretches,
    to_svg,
)
from persuadable.stats.shares import Share

PURPLE = "#a463d6"
PALETTE = (BLUE, RED, GREEN, PURPLE, "#c9a227", "#3fb6c9", "#d66ba0", "#8c6d4f", "#7fa832", "#5f6bd8")
SHAPES = ("circle", "square", "triangle-up", "diamond", "cross", "triangle-down", "triangle-right")
INK = "currentColor"  # It follows the page into dark mode, and is black in a file of its own.

PHONE_WIDTH = 350
PANEL_WIDTH = 310
PANEL_HEIGHT = 190
MOST_SHADED = 3  # The intervals of more lines than this would hide each other.

_MOST_MARKS = 24
_LABEL_CHARACTERS = 48
_SOLID = [1, 0]
_DASHED = [5, 4]


class Interval(NamedTuple):
    """One bar of `intervals_chart`. A `doubtful` one is not drawn as a gain, even if it lies below 0."""

    label_lines: Sequence[str]
    value: float
    low: float
    high: float
    doubtful: bool = False

    @property
    def colour(self) -> str:
        if self.low > 0:
            return RED
        if self.high >= 0:
            return GREY
        return ORANGE if self.doubtful else GREEN


def change_interval(label_lines: Sequence[str], share: Share, *, doubtful: bool) -> Interval:
    """Returns the bar for the change in a share, in percentage points."""
    change, low, high = share.in_points
    return Interval(label_lines, change, low, high, doubtful)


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


def shares_over_n(
    shares_by_name: Mapping[str, Mapping[int, Share]],
    axis_title: str,
    title: str,
    *,
    baseline: bool = False,
    unit: str = COPIES,
) -> str:
    """Draws a line over N for each name, dashed where it rests on forecasts.

    With `baseline`, the first line is the one that the others are set against, and is broad and grey.
    """
    names = [drawable(name) for name in shares_by_name]
    lines = [_line_rows(drawable(name), shares) for name, shares in shares_by_name.items()]

    x = n_axis(max(row["n"] for line in lines for row in line), 1, unit=unit)
    y = alt.Y("value:Q", title=axis_title, scale=alt.Scale(domain=[0, 1]), axis=alt.Axis(format="%", tickCount=5))
    legend = alt.Legend(direction="vertical", labelExpr=_wrapped_label()) if len(names) > 1 else None
    colour = colours("name", names, (GREY, *PALETTE) if baseline else PALETTE).legend(legend)
    shape = alt.Shape("name:N", title=None, scale=alt.Scale(domain=names, range=SHAPES), legend=legend)

    shaded = []
    if baseline:
        shaded = lines[:1]
    elif len(lines) <= MOST_SHADED:
        shaded = lines
    layers = [chart_of(line).mark_area(opacity=0.1).encode(x, colour, y="low:Q", y2="high:Q") for line in shaded]
    for index, line in enumerate(lines):
        for stroke in _strokes(line, broad=baseline and index == 0):
            layers.append(stroke.encode(x, y, colour, detail="stretch:N"))

    # Lines often tie, and hollow marks of different shapes stay visible on top of each other.
    marked_rows = []
    for line in lines:
        marked_rows += line if len(line) <= _MOST_MARKS else line[-1:]
    layers.append(chart_of(marked_rows).mark_point(size=45, opacity=1, strokeWidth=1.4).encode(x, y, colour, shape))
    return rendered(panel(layers, title, width=PHONE_WIDTH, height=200))


def _line_rows(name: str, shares_by_n: Mapping[int, Share]) -> list[Row]:
    return [
        {"name": name, "n": n, "exact": not share.forecasts, "value": share.value, "low": share.low, "high": share.high}
        for n, share in shares_by_n.items()
    ]


def _strokes(line: Sequence[Row], *, broad: bool) -> list[Any]:
    """Returns a solid stroke for a line's exact stretches and a dashed one for its forecasts, as far as it has them."""
    style = {"strokeWidth": 8, "opacity": 0.5} if broad else {"strokeWidth": 1.8}
    strokes = []
    for exact, dash in ((True, _SOLID), (False, _DASHED)):
        rows = [row for row in stretches(line) if row["exact"] == exact]
        if rows:
            strokes.append(chart_of(rows).mark_line(strokeDash=dash, **style))
    return strokes


def intervals_chart(intervals: Sequence[Interval], axis_title: str, title: str, *subtitles: str) -> str:
    """Draws each interval as a labelled bar, with a dot at its value."""
    rows = [
        {
            "row": index,
            "label": [_shortened(drawable(line)) for line in interval.label_lines],
            "value": interval.value,
            "low": interval.low,
            "high": interval.high,
            "colour": interval.colour,
        }
        for index, interval in enumerate(intervals)
    ]
    label_height = max((len(interval.label_lines) for interval in intervals), default=1)
    below_label = 6 * label_height
    bars = chart_of(rows).encode(y=alt.Y("row:O", axis=None))
    x = alt.X("low:Q", title=axis_title, scale=alt.Scale(zero=True), axis=alt.Axis(tickCount=6))
    colour = alt.Color("colour:N", scale=None)
    labels = bars.mark_text(align="left", dy=-7 * label_height, color=INK, fontSize=11)
    layers = [
        # The line at 0 is drawn only beside each bar, so that it does not run through the labels.
        bars.mark_tick(color=INK, size=14, thickness=1.5, yOffset=below_label).encode(x=alt.datum(0)),
        bars.mark_rule(strokeWidth=2.5, yOffset=below_label).encode(x, colour, x2="high:Q"),
        bars.mark_circle(size=70, opacity=1, yOffset=below_label).encode(colour, x="value:Q"),
        labels.encode(x=alt.value(0), text="label:N"),
    ]
    height = (20 + 14 * label_height) * len(rows)
    return rendered(panel(layers, title, *subtitles, width=PHONE_WIDTH + 30, height=height))


def stacked_bars(counts_by_name: Mapping[str, Mapping[str, int]], colour_by_part: Mapping[str, str], title: str) -> str:
    """Draws a labelled bar for each name, divided by the share that each part has of its counts."""
    segments = []
    for index, counts in enumerate(counts_by_name.values()):
        start = 0.0
        for part, count in counts.items():
            end = start + count / sum(counts.values())
            segments.append({"row": index, "part": part, "start": start, "end": end})
            start = end
    names = [{"row": index, "label": _shortened(drawable(name))} for index, name in enumerate(counts_by_name)]

    x = alt.X("start:Q", title=None, scale=alt.Scale(domain=[0, 1]), axis=alt.Axis(format="%", tickCount=5))
    y = alt.Y("row:O", axis=None)
    colour = colours("part", list(colour_by_part), list(colour_by_part.values()))
    labels = chart_of(names).mark_text(align="left", dy=-10, color=INK, fontSize=11)
    layers = [
        chart_of(segments).mark_bar(size=14, yOffset=7).encode(x, y, colour, x2="end:Q"),
        labels.encode(y, x=alt.value(0), text="label:N"),
    ]
    return rendered(panel(layers, title, width=PHONE_WIDTH + 30, height=40 * len(names)))


def rendered(chart: Any) -> str:
    """Returns a chart as SVG in the page's style."""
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
    """Returns a Vega expression that sets a legend's label on one line or two."""
    most = _LABEL_CHARACTERS
    two_lines = f"[slice(datum.label, 0, {most}), truncate(slice(datum.label, {most}), {most}, 'left')]"
    return f"length(datum.label) > {most} ? {two_lines} : datum.label"


def _shortened(label: str) -> str:
    """Cuts the middle out of a long label, since names of arms mostly differ at their ends."""
    half = _LABEL_CHARACTERS // 2 + 4
    return label if len(label) <= 2 * half else f"{label[:half]}…{label[-half:]}"
