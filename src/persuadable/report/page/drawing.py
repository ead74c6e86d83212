"""What the report's charts share: size, colours, the axis of N, and rendering."""

import textwrap
from collections.abc import Sequence
from typing import Any

import altair as alt

from persuadable.notices import printable
from persuadable.results.charts import n_ticks, to_svg

# Each can be told from the others, on white and on the dark page.
EXACT_COLOUR, FORECAST_COLOUR, ESTIMATOR_COLOUR, GREY = "#3b82d6", "#e07b1a", "#a463d6", "#8a8f98"
PALETTE = (EXACT_COLOUR, "#2a9d76", "#d9534f", ESTIMATOR_COLOUR, "#c9a227", "#3fb6c9", "#d66ba0", GREY)
INK = "currentColor"  # follows the page into dark mode, and is black in a file of its own

WIDE, PANEL_WIDTH, PANEL_HEIGHT = 1040, 310, 190
_CHARACTER_WIDTH = 5


def chart_of(rows: Sequence[dict[str, Any]]) -> Any:
    # Altair would check a thousand rows one by one against its schema, and it takes a plain dict on trust.
    return alt.Chart({"values": list(rows)})


def n_axis(max_n: int, least: int = 0) -> Any:
    ticks = [tick for tick in n_ticks(max_n) if tick >= least]
    scale = alt.Scale(type="symlog", domain=[least, max(max_n, least + 1)], nice=False)
    axis = alt.Axis(values=ticks, format="d", labelOverlap="greedy", labelSeparation=2, labelFlush=False)
    return alt.X("n:Q", title="N, copies of the claim (log scale)", scale=scale, axis=axis)


def colours(field: str, names: Sequence[str], values: Sequence[str] = PALETTE, columns: int = 0) -> Any:
    scale = alt.Scale(domain=list(names), range=list(values))
    return alt.Color(f"{field}:N", title=None, scale=scale, legend=alt.Legend(columns=columns))


def zero_line(channel: str = "y") -> Any:
    return chart_of([{"zero": 0}]).mark_rule(color=INK, opacity=0.6).encode(**{channel: "zero:Q"})


def drawable(text: str) -> str:
    """XML cannot hold control characters, nor these two."""
    return printable(text).replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")


def panel(
    layers: Sequence[Any], title: str, *subtitles: str, width: int = PANEL_WIDTH, height: int = PANEL_HEIGHT
) -> Any:
    def wrapped(text: str) -> list[str]:
        return textwrap.wrap(drawable(text), width // _CHARACTER_WIDTH, max_lines=2, placeholder="…")

    heading = alt.Title(wrapped(title), subtitle=[line for text in subtitles for line in wrapped(text)])
    return alt.layer(*layers).properties(width=width, height=height, title=heading)


def side_by_side(panels: Sequence[Any]) -> Any:
    return alt.concat(*panels, columns=2 if len(panels) == 4 else 3, spacing=28)


def rendered(chart: Any) -> str:
    text = {"labelColor": INK, "titleColor": INK, "labelFontSize": 11, "titleFontWeight": "normal"}
    return to_svg(
        chart.configure(
            aria=False,
            axis={**text, "gridColor": GREY, "gridOpacity": 0.18, "domainColor": GREY, "tickColor": GREY},
            legend={**text, "orient": "bottom", "direction": "horizontal", "labelLimit": 420, "symbolOpacity": 1},
            title={"color": INK, "subtitleColor": INK, "anchor": "start", "fontSize": 12, "subtitleFontSize": 11},
            view={"stroke": None},
        )
    )
