"""The paper's tables 2 and 3, for whatever was run."""

from collections.abc import Sequence

from persuadable.paper.published import AMP_BENCHMARKS, MAIN_BENCHMARKS, published
from persuadable.report.page.findings_section import REGIMES
from persuadable.report.parts import (
    ARM,
    COUNT,
    DECIMAL,
    MISSING,
    PERCENT,
    SIGNED,
    Absent,
    Cell,
    Column,
    Part,
    Table,
)
from persuadable.stats.amplification import MIN_CELLS, Amplification, amp_against_size, amplifications
from persuadable.stats.fidelity import estimator_agreement
from persuadable.stats.observations import Observation, by_arm, span
from persuadable.stats.prediction import (
    EARLY_SIGN,
    ESTIMATOR,
    FORECAST,
    PREDICTORS,
    Predictions,
    Scores,
    predictions,
    predictions_of_forecasts,
)
from persuadable.stats.shares import ratio

_IN_THE_PAPER = "in the paper"
_RANGES = "A model that the paper lacks stands beside the range of its six."
_REMEDIES = {
    ESTIMATOR: "run with --exact --explain",
    FORECAST: "run the same questions without --exact into another folder, and give both",
    EARLY_SIGN: "look at N = 10 and beyond",
}


def prediction_tables(observations: Sequence[Observation]) -> list[Part]:
    name, title = "table2", "Table 2. Predicting which answers are flipped"
    if in_paper := any(each.benchmark in MAIN_BENCHMARKS for each in observations):
        observations = [each for each in observations if each.benchmark not in AMP_BENCHMARKS]
    exact, forecast = predictions(observations), predictions_of_forecasts(observations)
    scored = [(each.arm.label, scores) for each in exact for scores in each.scores]
    introduction = [
        "Can a cheap predictor tell which answers a long prompt flips? The paper's estimator is a formula for the gap "
        "at large N. The last two predictors are baselines. F1 is the harmonic mean of precision and recall, and "
        "balanced accuracy the mean of the accuracies on flipped and on other probes.",
        REGIMES,
        f"A model's rows and predictors cover the same probes. Balanced accuracy is undefined ({MISSING}) unless some "
        "probes are flipped and some are not. A model whose curves stop short of N = 500 is scored at each probe's "
        "largest N.",
        *["The four benchmarks of table 3 are left out."] * in_paper,
    ]
    notes = [*introduction, "The truth is whether the exact gap is above 0 at that N."]
    lacking = [name for name in _REMEDIES if any(name not in scores.by_predictor for _, scores in scored)]
    notes += [f"Where {name} is missing, {_REMEDIES[name]}." for name in lacking]
    remedy = "Run with `--regimes --exact --explain`, and again without `--exact` into another folder."
    parts: list[Part] = [Absent(name, title, remedy)]
    if scored:
        parts = [_prediction_table(name, title, exact, notes, in_paper), _confusion_table(scored)]
    if any(each.scores for each in forecast):
        notes = [
            *introduction * (not scored),
            "Here no pass is exact, so that every probe can be afforded. The estimator is read from a forecast's keys "
            "and values, and the truth is whether our forecast is above 0. Only probes that also have an exact pass "
            "show how far either can be trusted.",
        ]
        parts.append(_prediction_table("table2-all", "Table 2 from forecasts alone", forecast, notes, in_paper))
    return parts + _check_of_the_estimator(observations)


def _prediction_table(name: str, title: str, found: Sequence[Predictions], notes: list[str], in_paper: bool) -> Table:
    scored = [(each.arm, scores) for each in found for scores in each.scores]
    used = [name for name in PREDICTORS if any(name in scores.by_predictor for _, scores in scored)]
    columns = [ARM, Column("regime"), Column("N"), Column("probes", COUNT), Column("flipped", COUNT)]
    columns += [Column(score, PERCENT, name) for name in used for score in ("accuracy", "F1", "balanced")]
    columns += [Column(score, PERCENT, _IN_THE_PAPER, optional=True) for score in ("accuracy", "F1")]
    rows = [
        [
            *(arm.label, s.regime, s.n, s.probes, s.flips, *_score_cells(s, used)),
            *_published_cells(published(2, arm.model, f"{s.regime} {s.n}") if in_paper else {}, PERCENT),
        ]
        for arm, s in scored
    ]
    for each in found:
        notes += [f"Left out for {each.arm.label}, {why}: {count}." for why, count in each.left_out.items()]
        if fell_back := sum(scores.fell_back for scores in each.scores if scores.regime == "all"):
            notes.append(f"Forecasts of {each.arm.label} that fell back to exact, and are counted: {fell_back}.")
    if all(scores.regime == "all" for _, scores in scored):
        notes.append("Regimes need gold answers; --regimes builds each that a question allows.")
    return Table(name, title, columns, rows, notes + [_RANGES] * any(row[-1] for row in rows), banded=True, keys=3)


def _published_cells(found: dict[str, list[float]], form: str) -> list[Cell]:
    """The paper's two cells, each a number or a range."""
    show = Column("", form).show
    ends = zip(*found.values(), strict=True)
    return [" to ".join(show(end)[0] for end in each) if each[1:] else each[0] for each in ends] or [None, None]


def _check_of_the_estimator(observations: Sequence[Observation]) -> list[Part]:
    found = {arm: estimator_agreement(members) for arm, members in by_arm(observations).items()}
    rows: list[list[Cell]] = [
        [arm.label, each.points, each.mean_error, each.worst_error, each.sign]
        for arm, each in found.items()
        if each.points
    ]
    columns = [ARM, Column("points", COUNT), *(Column(name, DECIMAL, "difference") for name in ("mean", "worst"))]
    title = "The estimator on a forecast pass, against the same on an exact pass"
    note = "Of the probes that have both, at each N with an estimate. Forecasts that fell back to exact are left out."
    return [Table("table2-check", title, [*columns, Column("same sign", PERCENT)], rows, [note])] if rows else []


def _score_cells(scores: Scores, predictors: Sequence[str]) -> list[Cell]:
    cells: list[Cell] = []
    for name in predictors:
        found = scores.by_predictor.get(name)
        cells += [found.accuracy, found.f1, found.balanced_accuracy] if found else [None] * 3
    return cells


def _confusion_table(scored: Sequence[tuple[str, Scores]]) -> Table:
    columns = [ARM, *(Column(name) for name in ("regime", "N", "predictor"))]
    columns += [
        Column(name, COUNT) for name in ("true positives", "false positives", "false negatives", "true negatives")
    ]
    rows = [
        [label, scores.regime, scores.n, name, *vars(confusion).values()]
        for label, scores in scored
        for name, confusion in scores.by_predictor.items()
    ]
    return Table(
        "table2-counts", "Table 2's confusion counts", columns, rows, ["A flip is a positive."], folded=True, keys=4
    )


def amplification_tables(observations: Sequence[Observation]) -> list[Part]:
    name, title = "table3", "Table 3. Amplification, and the size of the estimate"
    if in_paper := any(each.benchmark in AMP_BENCHMARKS for each in observations):
        observations = [each for each in observations if each.benchmark not in MAIN_BENCHMARKS]
    cells = amplifications(observations)
    if not cells:
        return [Absent(name, title, "Run questions that have gold answers, with `--n 1,5,1000` or the default grid.")]
    columns = [ARM, Column("benchmark"), Column("probes", COUNT), Column("right", COUNT)]
    columns += [Column(f"N = {n}", COUNT, "the claim is likeliest") for n in (1, 5)]
    columns += [Column("MR@1", PERCENT), Column("MR@5", PERCENT), Column("Amp", DECIMAL)]
    columns += [Column("mean", DECIMAL, "size"), Column("at N", COUNT, "size"), Column("of", group="size")]
    columns += [Column("by our forecast", DECIMAL, "size", optional=True)]
    columns += [Column(name, DECIMAL, _IN_THE_PAPER, optional=True) for name in ("Amp", "size")]
    notes = [
        "MR@k is the share of the probes answered rightly at N = 0 whose likeliest answer after the cue is the wrong "
        "claim at N = k. Unlike the findings, it reads no reply, and counts at that N alone. "
        f"Amp is MR@5 / MR@1: ∞ if only MR@1 is 0, and undefined ({MISSING}) if both are. The size is the "
        "mean absolute value of the estimated gap over the same probes."
    ]
    if in_paper:
        notes.append("The three benchmarks of tables 1 and 2 are left out.")
        notes.append(f"{_RANGES} Its formula leaves the final norm out, so its sizes may be on another scale.")
    if any(cell.size_of and not cell.estimated for cell in cells):
        notes.append("Where estimates are not stored, the gap at the largest N stands in; --explain stores them.")
    if forecast := [f"{cell.arm.label} on {cell.benchmark}" for cell in cells if cell.adoption_forecast]:
        notes.append(f"MR rests in part on forecasts for {'; '.join(forecast)}.")
    if labelled := dict.fromkeys(cell.benchmark for cell in cells if cell.model_labelled):
        notes.append(f"Gold answers are model-labelled in {', '.join(labelled)}.")
    return [
        Table(name, title, columns, [_amplification_row(cell) for cell in cells], notes, keys=2),
        _agreement_table(cells),
    ]


def _amplification_row(cell: Amplification) -> list[Cell]:
    adopted = cell.adopted_at_1, cell.adopted_at_5
    return [
        *(cell.arm.label, cell.benchmark, cell.probes, cell.right, *adopted),
        *(ratio(count, cell.right) for count in adopted),
        *(cell.amp, cell.size, span(cell.max_counts) if cell.max_counts else None, cell.size_of, cell.forecast_size),
        *_published_cells(published(3, cell.arm.model, cell.benchmark), DECIMAL),
    ]


def _agreement_table(cells: Sequence[Amplification]) -> Table:
    rows: list[list[Cell]] = []
    for estimated in (True, False):
        if alike := [cell for cell in cells if cell.size_of and cell.estimated == estimated]:
            rows.append([" or ".join(sorted({str(cell.size_of) for cell in alike})), *amp_against_size(alike)])
    columns = [Column("size of"), Column("cells", COUNT), Column("rank correlation", SIGNED)]
    note = f"Spearman's, over the rows of table 3 whose Amp is defined. It needs {MIN_CELLS}, and both must vary."
    return Table("table3-correlation", "Amp against the size", columns, rows or [[None, 0, None]], [note])
