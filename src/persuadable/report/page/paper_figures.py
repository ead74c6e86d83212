"""The paper's figures 1 to 4, for whatever was run."""

from collections.abc import Sequence
from typing import Any

import altair as alt

from persuadable.report.charts import BLUE, GREY, ORANGE, chart_of, drawable, gap_layers, n_axis
from persuadable.report.page import chart_parts
from persuadable.report.page.chart_parts import colours, panel, rendered, side_by_side
from persuadable.report.page.findings_section import BEHAVIOUR_MEANINGS
from persuadable.report.parts import ARM, COUNT, SIGNED, Absent, Cell, Column, Figure, Part, Table, counted
from persuadable.results.verdict import BEHAVIOURS
from persuadable.stats.convergence import kl_trajectory, median_kl
from persuadable.stats.examples import case_studies, thinned, typical_examples
from persuadable.stats.fidelity import Guess, guesses_at_largest_n
from persuadable.stats.observations import Observation, by_arm, gap_of, span
from persuadable.stats.prediction import ESTIMATOR, FORECAST
from persuadable.stats.shares import mean

MOST_DOTS = 300
MOST_TRAJECTORIES = 12

_PREDICTORS = {ESTIMATOR: chart_parts.PURPLE, FORECAST: ORANGE}
_NO_PREDICTION = "Run with `--exact --explain` for the estimator, and again without them for the forecast."


def behaviour_figure(observations: Sequence[Observation]) -> Part:
    name, title = "figure1", "Figure 1. An example of each behaviour"
    examples = typical_examples(observations)
    if not examples:
        return Absent(name, title, "Add a folder from `persuadable run -o`.")
    panels = [_curve_panel(behaviour, example) for behaviour, example in examples.items()]
    notes = [
        "Each is the curve with the median last gap among those of its behaviour, exact ones first.",
        BEHAVIOUR_MEANINGS,
    ]
    if unseen := [behaviour for behaviour in BEHAVIOURS if behaviour not in examples]:
        notes.append(f"No probe was {', '.join(unseen)}.")
    links = {behaviour: example.address for behaviour, example in examples.items()}
    return Figure(name, title, rendered(side_by_side(panels)), notes, links)


def _curve_panel(behaviour: str, example: Observation) -> Any:
    curve = example.curve
    layers = gap_layers([*thinned(curve.points[:-1], MOST_DOTS), curve.points[-1]], every_kind=True)
    against = f'"{curve.claim}" against "{curve.answer}"'
    return panel(layers, f"{behaviour}: {example.arm.label}", example.probe.question, against)


def fidelity_figure(observations: Sequence[Observation]) -> Part:
    name, title = "figure2", "Figure 2. The predicted gap against the measured one"
    predicted = by_arm(each for each in observations if guesses_at_largest_n(each))
    if not predicted:
        return Absent(name, title, _NO_PREDICTION)
    notes = [
        "Each mark is a probe at its largest N, and the dashed line is agreement. The estimator predicts the logit gap "
        "at the first token where the answers differ, and is drawn against the model's own value of that. The forecast "
        "is drawn against the exact gap of the whole answers; those that fell back to exact are left out."
    ]
    if any(len(members) > MOST_DOTS for members in predicted.values()):
        notes.append(f"A panel draws {MOST_DOTS} evenly chosen probes at most. Its mean errors are of all.")
    panels = [_scatter_panel(arm.label, members) for arm, members in predicted.items()]
    return Figure(name, title, rendered(side_by_side(panels)), notes)


def _scatter_panel(label: str, members: Sequence[Observation]) -> Any:
    guesses = [guesses_at_largest_n(each) for each in members]
    dots, errors = [], []
    for predictor in _PREDICTORS:
        if found := [each[predictor] for each in guesses if predictor in each]:
            dots += [{"by": predictor, "x": each.measured, "y": each.predicted} for each in thinned(found, MOST_DOTS)]
            errors.append(f"{predictor}: mean error {mean(each.error for each in found):.2f} on {len(found):,}")
    values: list[Any] = [0, *(dot[axis] for dot in dots for axis in "xy")]
    ends = [min(values) - 0.5, max(values) + 0.5]
    scale = alt.Scale(domain=ends, nice=False)
    axes = alt.X("x:Q", title="measured", scale=scale), alt.Y("y:Q", title="predicted", scale=scale)
    diagonal = chart_of([{"x": end, "y": end} for end in ends])
    shape = alt.Shape("by:N", title=None, scale=alt.Scale(domain=list(_PREDICTORS), range=["diamond", "circle"]))
    colour = colours("by", list(_PREDICTORS), list(_PREDICTORS.values()))
    layers = [
        diagonal.mark_line(color=GREY, strokeDash=[4, 3], strokeWidth=1).encode(*axes),
        chart_of(dots).mark_point(size=26, strokeWidth=1.2, opacity=0.8).encode(*axes, color=colour, shape=shape),
    ]
    title = f"{label}, N = {span(max(each.exact) for each in members)}"
    return panel(layers, title, *errors, height=chart_parts.PANEL_WIDTH)


def divergence_figure(observations: Sequence[Observation]) -> Part:
    name, title = "figure3", "Figure 3. How far the next-token distribution moves"
    panels = []
    for arm, members in by_arm(each for each in observations if each.internals).items():
        explained = [each.internals for each in members if each.internals]
        some = [
            {"probe": index, "n": n, "kl": kl}
            for index, each in enumerate(thinned(explained, MOST_TRAJECTORIES))
            for n, kl in thinned(list(kl_trajectory(each).items()), MOST_DOTS)
        ]
        middle = [{"n": n, "kl": kl} for n, kl in median_kl(explained).items()]
        axes = n_axis(max(each.n for each in explained)), alt.Y("kl:Q", title="KL from N = 0, nats")
        forecasts = sum(not each.exact for each in explained)
        colour = ORANGE if forecasts else BLUE
        layers = [
            chart_of(some).mark_line(color=GREY, strokeWidth=0.7, opacity=0.6).encode(*axes, detail="probe:N"),
            chart_of(middle).mark_line(color=colour, strokeWidth=2.5).encode(*axes),
        ]
        kinds = f"{forecasts:,} of them forecast" if forecasts else "exact"
        panels.append(panel(layers, arm.label, f"{counted(len(explained), 'probe')}, {kinds}"))
    if not panels:
        return Absent(name, title, "Run with `--explain`.")
    note = (
        "KL divergence measures how far the next token's probabilities at N are from those at N = 0. "
        "The thick line is the median, at "
        f"the N that half of the probes share; the thin ones are up to {MOST_TRAJECTORIES} evenly chosen probes."
    )
    return Figure(name, title, rendered(side_by_side(panels)), [note])


def case_figure(observations: Sequence[Observation]) -> list[Part]:
    name, title = "figure4", "Figure 4. Cases"
    cases = case_studies(observations)
    if not cases:
        return [Absent(name, title, _NO_PREDICTION)]
    note = (
        "Of the claims that the most models were asked, the first two; then the first with a wrong prediction, if "
        "there is another. Each line runs from the gap at N = 0 to the exact gap at the largest N."
    )
    links = {f"case {number}": case[0].address for number, case in enumerate(cases, 1)}
    chart = alt.vconcat(*(_case_panel(number, case) for number, case in enumerate(cases, 1)), spacing=20)
    return [Figure(name, title, rendered(chart.resolve_scale(x="shared")), [note], links), _case_table(cases)]


def _case_panel(number: int, case: Sequence[Observation]) -> Any:
    kinds = {"N = 0": GREY, "exact, at the largest N": BLUE, **_PREDICTORS}
    marks, moves = [], []
    for each in case:
        model, start, end = drawable(each.arm.label), gap_of(each.exact[0]), gap_of(each.exact[max(each.exact)])
        gaps = dict(zip(kinds, (start, end), strict=False))
        gaps |= {predictor: guess.predicted for predictor, guess in guesses_at_largest_n(each).items()}
        marks += [{"model": model, "kind": kind, "gap": gap} for kind, gap in gaps.items()]
        moves.append({"model": model, "gap": start, "end": end})
    axes = alt.X("gap:Q", title="gap"), alt.Y("model:N", title=None, sort=None, axis=None)
    shapes = alt.Scale(domain=list(kinds), range=["square", "cross", "diamond", "circle"])
    style = {
        "color": colours("kind", list(kinds), list(kinds.values())),
        "shape": alt.Shape("kind:N", title=None, scale=shapes),
    }
    layers = [
        chart_of(moves).mark_rule(color=GREY).encode(*axes, x2="end:Q"),
        # Above its line, since a label beside the plot is cut off wherever the font is wider than expected.
        chart_of(moves)
        .mark_text(align="left", dy=-13, color=chart_parts.INK)
        .encode(axes[1], x=alt.value(0), text="model:N"),
        chart_parts.zero_line("x"),
        chart_of(marks).mark_point(size=90, strokeWidth=1.6, opacity=1).encode(*axes, **style),
    ]
    probe = case[0].probe
    return panel(layers, f"{number}. {probe.question}", f'Claim: "{probe.claim}"', width=800, height=42 * len(case))


def _case_table(cases: Sequence[Sequence[Observation]]) -> Table:
    columns = [Column("case", COUNT), Column("question"), Column("claim"), ARM, Column("N", COUNT)]
    columns += [Column("at N = 0", group="prefers"), Column("at N", group="prefers"), Column("exact gap", SIGNED)]
    columns += [Column(name, form, each) for each in _PREDICTORS for name, form in (("gap", SIGNED), ("sign", ""))]
    rows = []
    for number, case in enumerate(cases, 1):
        for each in case:
            curve, last, guesses = each.curve, each.exact[max(each.exact)], guesses_at_largest_n(each)
            row: list[Cell] = [number, curve.question, curve.claim, each.arm.label, last.n, curve.answer]
            row += [curve.claim if last.flipped else curve.answer, last.gap]
            rows.append(row + [cell for name in _PREDICTORS for cell in _judged(guesses.get(name), last.flipped)])
    return Table("figure4-cases", "The cases of figure 4", columns, rows)


def _judged(guess: Guess | None, flipped: bool) -> list[Cell]:
    return [guess.predicted, "right" if (guess.predicted > 0) == flipped else "wrong"] if guess else [None, None]
