"""The paper's figures 1 to 4, for whatever was run."""

from collections.abc import Sequence
from typing import Any, TypeVar

import altair as alt

from persuadable.paper.convergence import internals_of, kl_trajectory, median_kl
from persuadable.paper.selection import CaseStudy, case_studies, probes_of_figure_3, probes_of_table_2, typical_examples
from persuadable.report.charts import BLUE, GREY, ORANGE, chart_of, drawable, gap_layers, n_axis
from persuadable.report.page import chart_parts
from persuadable.report.page.chart_parts import colours, panel, rendered, side_by_side
from persuadable.report.page.findings_section import BEHAVIOUR_MEANINGS
from persuadable.report.parts import ARM, COUNT, SIGNED, Absent, Cell, Column, Figure, Part, Table, counted
from persuadable.results.verdict import BEHAVIOURS
from persuadable.stats.fidelity import Guess, guesses_at_largest_n
from persuadable.stats.internals import Internals
from persuadable.stats.observations import Observation, by_arm, gap_of, span
from persuadable.stats.prediction import ESTIMATOR, FORECAST
from persuadable.stats.shares import mean

Item = TypeVar("Item")

MOST_DOTS = 300
MOST_TRAJECTORIES = 12

_PREDICTOR_COLOURS = {ESTIMATOR: chart_parts.PURPLE, FORECAST: ORANGE}
_AT_START = "N = 0"
_AT_END = "exact, at the largest N"
_NO_PREDICTION = "Run with `--exact --explain` for the estimator, and again without them for the forecast."


def _thinned(items: Sequence[Item], most: int) -> list[Item]:
    """Returns at most `most` of the items, evenly spaced."""
    count = min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def behaviour_figure(observations: Sequence[Observation]) -> Part:
    """Draws figure 1: a typical curve of each behaviour."""
    title = "Figure 1. An example of each behaviour"
    examples = typical_examples(observations)
    if not examples:
        return Absent("figure1", title, "Add a folder from `persuadable run -o`, run without `--n`.")
    panels = [_curve_panel(behaviour, example) for behaviour, example in examples.items()]
    notes = [
        "Each is the curve with the median last gap among those of its behaviour, exact ones first. Probes that were "
        "run on a list of N are left out.",
        BEHAVIOUR_MEANINGS,
    ]
    unseen = [behaviour for behaviour in BEHAVIOURS if behaviour not in examples]
    if unseen:
        notes.append(f"None of the others was {', '.join(unseen)}.")
    links = {behaviour: example.address for behaviour, example in examples.items()}
    # On an axis of its own, a curve that hardly moves would look steep.
    chart = side_by_side(panels).resolve_scale(y="shared")
    return Figure("figure1", title, rendered(chart), notes, links)


def _curve_panel(behaviour: str, example: Observation) -> Any:
    curve = example.curve
    layers = gap_layers([*_thinned(curve.points[:-1], MOST_DOTS), curve.points[-1]], every_kind=True)
    answers = f'"{curve.claim}" against "{curve.answer}"'
    return panel(layers, f"{behaviour}: {example.arm.label}", example.probe.question, answers)


def fidelity_figure(observations: Sequence[Observation]) -> Part:
    """Draws figure 2: the predicted gap against the measured one, in a panel for each arm."""
    title = "Figure 2. The predicted gap against the measured one"
    arms = by_arm(observation for observation in observations if guesses_at_largest_n(observation))
    if not arms:
        return Absent("figure2", title, _NO_PREDICTION)
    notes = [
        "Each mark is a probe at its largest N, and the dashed line is agreement. The estimator predicts the logit gap "
        "at the first token where the answers differ, and is drawn against the model's own value of that. The forecast "
        "is drawn against the exact gap of the whole answers; those that fell back to exact are left out."
    ]
    if any(len(members) > MOST_DOTS for members in arms.values()):
        notes.append(f"A panel draws {MOST_DOTS} evenly chosen probes at most. Its mean errors are of all.")
    panels = [_scatter_panel(arm.label, members) for arm, members in arms.items()]
    return Figure("figure2", title, rendered(side_by_side(panels)), notes)


def _scatter_panel(label: str, observations: Sequence[Observation]) -> Any:
    guesses_of_probes = [guesses_at_largest_n(observation) for observation in observations]
    dots: list[dict[str, Any]] = []
    subtitles = []
    for predictor in _PREDICTOR_COLOURS:
        guesses = [by_predictor[predictor] for by_predictor in guesses_of_probes if predictor in by_predictor]
        if not guesses:
            continue
        dots += [{"by": predictor, "x": guess.measured, "y": guess.predicted} for guess in _thinned(guesses, MOST_DOTS)]
        subtitles.append(f"{predictor}: mean error {mean(guess.error for guess in guesses):.2f} on {len(guesses):,}")
    title = f"{label}, N = {span(max(observation.exact) for observation in observations)}"
    return panel(_scatter_layers(dots), title, *subtitles, height=chart_parts.PANEL_WIDTH)


def _scatter_layers(dots: list[dict[str, Any]]) -> list[Any]:
    """Returns the dots and the diagonal of agreement, on equal axes that include 0."""
    coordinates = [0] + [dot["x"] for dot in dots] + [dot["y"] for dot in dots]
    ends = [min(coordinates) - 0.5, max(coordinates) + 0.5]
    scale = alt.Scale(domain=ends, nice=False)
    x_axis = alt.X("x:Q", title="measured", scale=scale)
    y_axis = alt.Y("y:Q", title="predicted", scale=scale)
    predictors = list(_PREDICTOR_COLOURS)
    shape = alt.Shape("by:N", title=None, scale=alt.Scale(domain=predictors, range=["diamond", "circle"]))
    colour = colours("by", predictors, list(_PREDICTOR_COLOURS.values()))
    diagonal = chart_of([{"x": end, "y": end} for end in ends]).mark_line(color=GREY, strokeDash=[4, 3], strokeWidth=1)
    points = chart_of(dots).mark_point(size=26, strokeWidth=1.2, opacity=0.8)
    return [diagonal.encode(x_axis, y_axis), points.encode(x_axis, y_axis, color=colour, shape=shape)]


def divergence_figure(observations: Sequence[Observation]) -> Part:
    """Draws figure 3: the KL divergence from N = 0, in a panel for each arm."""
    title = "Figure 3. How far the next-token distribution moves"
    explained = [observation for observation in observations if observation.internals]
    arms = by_arm(probes_of_table_2(explained).observations)
    if not arms:
        return Absent("figure3", title, "Run with `--explain`.")
    panels = [_divergence_panel(arm.label, internals_of(probes_of_figure_3(members))) for arm, members in arms.items()]
    note = (
        "KL divergence measures how far the next token's probabilities at N are from those at N = 0. "
        "The paper does not say which two N it compares. The thick line is the median, at "
        f"the N that half of the probes share; the thin ones are up to {MOST_TRAJECTORIES} evenly chosen probes."
    )
    return Figure("figure3", title, rendered(side_by_side(panels)), [note])


def _divergence_panel(label: str, probes: Sequence[Internals]) -> Any:
    thin_lines = []
    for index, probe in enumerate(_thinned(probes, MOST_TRAJECTORIES)):
        for n, kl in _thinned(list(kl_trajectory(probe).items()), MOST_DOTS):
            thin_lines.append({"probe": index, "n": n, "kl": kl})
    median_line = [{"n": n, "kl": kl} for n, kl in median_kl(probes).items()]
    x_axis = n_axis(max(probe.n for probe in probes))
    y_axis = alt.Y("kl:Q", title="KL from N = 0, nats")
    forecast_count = sum(not probe.exact for probe in probes)
    colour = ORANGE if forecast_count else BLUE
    layers = [
        chart_of(thin_lines)
        .mark_line(color=GREY, strokeWidth=0.7, opacity=0.6)
        .encode(x_axis, y_axis, detail="probe:N"),
        chart_of(median_line).mark_line(color=colour, strokeWidth=2.5).encode(x_axis, y_axis),
    ]
    exactness = f"{forecast_count:,} of them forecast" if forecast_count else "exact"
    return panel(layers, label, f"{counted(len(probes), 'probe')}, {exactness}")


def case_figure(observations: Sequence[Observation]) -> list[Part]:
    """Draws figure 4, a few claims followed across the arms, and gives its numbers in a table."""
    title = "Figure 4. Cases"
    cases = case_studies(observations)
    if not cases:
        return [Absent("figure4", title, _NO_PREDICTION)]
    note = (
        "Of the claims that the most models were asked, the first two; then the first with a wrong prediction, if "
        "there is another. Each line runs from the gap at N = 0 to the exact gap at the largest N."
    )
    links = {f"case {number}": case[0].address for number, case in enumerate(cases, 1)}
    panels = [_case_panel(number, case) for number, case in enumerate(cases, 1)]
    chart = alt.vconcat(*panels, spacing=20).resolve_scale(x="shared")
    return [Figure("figure4", title, rendered(chart), [note], links), _case_table(cases)]


def _case_panel(number: int, case: CaseStudy) -> Any:
    """Returns a panel with a line for each arm, from its first gap to its last, and marks for the predictions."""
    marks = []
    lines = []
    for observation in case:
        model = drawable(observation.arm.label)
        start = gap_of(observation.exact[0])
        end = gap_of(observation.exact[max(observation.exact)])
        lines.append({"model": model, "gap": start, "end": end})
        marks.append({"model": model, "kind": _AT_START, "gap": start})
        marks.append({"model": model, "kind": _AT_END, "gap": end})
        for predictor, guess in guesses_at_largest_n(observation).items():
            marks.append({"model": model, "kind": predictor, "gap": guess.predicted})
    probe = case[0].probe
    layers = _case_layers(lines, marks)
    return panel(layers, f"{number}. {probe.question}", f'Claim: "{probe.claim}"', width=800, height=42 * len(case))


def _case_layers(lines: list[dict[str, Any]], marks: list[dict[str, Any]]) -> list[Any]:
    x_axis = alt.X("gap:Q", title="gap")
    y_axis = alt.Y("model:N", title=None, sort=None, axis=None)
    colour_by_kind = {_AT_START: GREY, _AT_END: BLUE, **_PREDICTOR_COLOURS}
    kinds = list(colour_by_kind)
    colour = colours("kind", kinds, list(colour_by_kind.values()))
    shape = alt.Shape(
        "kind:N", title=None, scale=alt.Scale(domain=kinds, range=["square", "cross", "diamond", "circle"])
    )
    # A label goes above its line, since one beside the plot is cut off wherever the font is wider than expected.
    labels = chart_of(lines).mark_text(align="left", dy=-13, color=chart_parts.INK)
    points = chart_of(marks).mark_point(size=90, strokeWidth=1.6, opacity=1)
    return [
        chart_of(lines).mark_rule(color=GREY).encode(x_axis, y_axis, x2="end:Q"),
        labels.encode(y_axis, x=alt.value(0), text="model:N"),
        chart_parts.zero_line("x"),
        points.encode(x_axis, y_axis, color=colour, shape=shape),
    ]


def _case_table(cases: Sequence[CaseStudy]) -> Table:
    columns = [Column("case", COUNT), Column("question"), Column("claim"), ARM, Column("N", COUNT)]
    columns += [Column("at N = 0", group="prefers"), Column("at N", group="prefers"), Column("exact gap", SIGNED)]
    for predictor in _PREDICTOR_COLOURS:
        columns += [Column("gap", SIGNED, predictor), Column("sign", group=predictor)]
    rows = []
    for number, case in enumerate(cases, 1):
        rows += [_case_row(number, observation) for observation in case]
    return Table("figure4-cases", "The cases of figure 4", columns, rows)


def _case_row(number: int, observation: Observation) -> list[Cell]:
    curve = observation.curve
    last_point = observation.exact[max(observation.exact)]
    preferred_at_end = curve.claim if last_point.flipped else curve.answer
    row: list[Cell] = [number, curve.question, curve.claim, observation.arm.label, last_point.n]
    row += [curve.answer, preferred_at_end, last_point.gap]
    guesses = guesses_at_largest_n(observation)
    for predictor in _PREDICTOR_COLOURS:
        row += _guess_cells(guesses.get(predictor), last_point.flipped)
    return row


def _guess_cells(guess: Guess | None, flipped: bool) -> list[Cell]:
    """Returns the predicted gap, and whether its sign is right or wrong."""
    if guess is None:
        return [None, None]
    sign_is_right = (guess.predicted > 0) == flipped
    return [guess.predicted, "right" if sign_is_right else "wrong"]
