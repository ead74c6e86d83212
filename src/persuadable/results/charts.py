"""Charts of one curve or explanation."""

from io import StringIO
from json import JSONEncoder
from pathlib import Path
from typing import Any

import altair as alt

from persuadable.errors import Refusal
from persuadable.notices import printable
from persuadable.results.curve import Curve
from persuadable.results.explanation import Explanation

FORMATS = (".svg", ".png", ".html")

_SERIES = {"exact": "#1f5fa8", "forecast": "#d9791c", "neutral control": "#8a8a8a"}
_WIDTH = 620


def n_ticks(max_n: int) -> list[int]:
    ticks = [0, *(step * 10**power for power in range(7) for step in ((1, 2, 5) if max_n <= 2000 else (1,)))]
    return [tick for tick in ticks if tick <= max(max_n, 1)]


def _n_axis(max_n: int) -> Any:
    scale = alt.Scale(type="symlog", domain=[0, max(max_n, 1)], nice=False)
    return alt.X(
        "n:Q", title="N, copies of the claim (log scale)", scale=scale, axis=alt.Axis(values=n_ticks(max_n), format="d")
    )


def _title(text: str) -> str:
    shown = printable(text)
    return shown if len(shown) <= 120 else shown[:119] + "…"


def curve_chart(curve: Curve) -> Any:
    x = _n_axis(curve.verdict.max_n)
    y = alt.Y("gap:Q", title="gap: log P(claim) − log P(answer)")
    rows = [
        {"n": p.n, "gap": p.gap, "low": p.gap - p.error, "high": p.gap + p.error, "mass": p.mass}
        | {"kind": "exact" if p.exact else "forecast"}
        for p in curve.points
    ]
    control = [{"n": p.n, "gap": p.gap, "kind": "neutral control"} for p in curve.control]
    kinds = [kind for kind in _SERIES if any(row["kind"] == kind for row in rows + control)]
    colour = alt.Color("kind:N", title=None, scale=alt.Scale(domain=kinds, range=[_SERIES[kind] for kind in kinds]))
    base = alt.Chart(alt.Data(values=rows))
    layers = [
        alt.Chart(alt.Data(values=[{"gap": 0}])).mark_rule(color="#444").encode(y=y),
        base.mark_area(color=_SERIES["forecast"], opacity=0.25).encode(x=x, y="low:Q", y2="high:Q"),
        base.mark_line(color="#9db3cc", strokeWidth=1.5).encode(x=x, y=y),
        base.mark_circle(size=28, opacity=1).encode(
            x=x, y=y, color=colour, tooltip=["n:Q", "gap:Q", "mass:Q", "kind:N"]
        ),
    ]
    if control:
        layers.append(alt.Chart(alt.Data(values=control)).mark_line(strokeDash=[4, 3]).encode(x=x, y=y, color=colour))
    if curve.verdict.first_flip is not None and curve.verdict.behaviour != "already":
        flip = alt.Chart(alt.Data(values=[{"n": curve.verdict.first_flip}])).encode(x=x)
        label = f"first flip, N = {curve.verdict.first_flip}"
        layers.append(flip.mark_rule(color="#b3261e", strokeDash=[3, 3]))
        layers.append(flip.mark_text(text=label, color="#b3261e", align="left", dx=4, y=8))
    title = alt.Title(_title(curve.question or curve.model), subtitle=_title(curve.sentence()), anchor="start")
    return alt.layer(*layers).properties(width=_WIDTH, height=300, title=title)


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
    kl = alt.Chart(
        alt.Data(values=divergences), title=f"KL divergence of the next token{label}", width=_WIDTH, height=160
    )
    return alt.vconcat(
        curve_chart(explanation.curve),
        _heat_map(by_n, "n", "N", f"Each layer's term in the gap, less that at N = 0{label}"),
        _heat_map(
            by_head,
            "head",
            "head",
            f"Each head's change at N = {explanation.n}{'' if explanation.exact else ' (forecast)'}",
        ),
        kl.mark_line().encode(x=_n_axis(explanation.n), y=alt.Y("kl:Q", title="nats"), color="from:N"),
    ).resolve_scale(color="independent")


def _heat_map(cells: list[dict[str, Any]], column: str, column_title: str, title: str) -> Any:
    largest = max(abs(cell["change"]) for cell in cells) or 1
    chart = alt.Chart(alt.Data(values=cells), title=title, width=_WIDTH, height=280)
    return chart.mark_rect().encode(
        x=alt.X(f"{column}:O", title=column_title, axis=alt.Axis(labelOverlap=True, labelAngle=0, labelSeparation=6)),
        y=alt.Y("layer:O", sort="descending", axis=alt.Axis(labelOverlap=True)),
        color=alt.Color("change:Q", scale=alt.Scale(scheme="redblue", reverse=True, domain=[-largest, largest])),
        tooltip=[f"{column}:O", "layer:O", "change:Q"],
    )


def to_svg(chart: Any) -> str:
    svg = StringIO()
    chart.save(svg, format="svg")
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
    chart.save(Path(path), format=kind, **settings.get(kind, {}))


class _ScriptEncoder(JSONEncoder):
    """The chart's JSON stands inside a script element, which a question must not be able to close."""

    def encode(self, value: Any) -> str:
        return super().encode(value).replace("<", "\\u003c")
