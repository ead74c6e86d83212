"""The paper's tables 2 and 3, for whatever was run."""

from collections.abc import Sequence
from dataclasses import astuple, replace

from persuadable.paper.published import published
from persuadable.paper.selection import probes_of_table_2, probes_of_table_3
from persuadable.report.page.findings_section import REGIMES
from persuadable.report.page.paper_tabulars import table_2_tabular, table_3_tabular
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
from persuadable.results.explanation import KEPT_COPIES
from persuadable.stats.amplification import EXACT_GAP, MIN_CELLS, Amplification, amp_against_size, amplifications
from persuadable.stats.fidelity import estimator_agreement, estimator_errors
from persuadable.stats.observations import Observation, by_arm, span
from persuadable.stats.prediction import (
    EARLY_SIGN,
    ESTIMATOR,
    FORECAST,
    OUR_ESTIMATOR,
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
_ABOUT_PREDICTORS = [
    "Can a cheap predictor tell which answers a long prompt flips? The paper's estimator is a formula for the gap "
    f"at large N. Our estimator is not in the paper: in it, the first {KEPT_COPIES} copies keep their own keys and "
    "values. The last two predictors are baselines. F1 is the harmonic mean of precision and recall, and "
    "balanced accuracy the mean of the accuracies on flipped and on other probes.",
    REGIMES,
    f"A model's rows and predictors cover the same probes. Balanced accuracy is undefined ({MISSING}) unless some "
    "probes are flipped and some are not. A model whose curves stop short of N = 500 is scored at each probe's "
    "largest N.",
]
_FORECAST_AS_TRUTH = (
    "Here long prompts are forecast, so that every probe can be afforded. The estimators are read from a forecast's "
    "keys and values, and the truth is whether our forecast is above 0. Only probes that also have an exact pass "
    "show how far these can be trusted."
)
_ABOUT_AMP = (
    "MR@k is the share of the probes answered rightly at N = 0 whose likeliest answer after the cue is the wrong "
    "claim at N = k. Unlike the findings, it reads no reply, and counts at that N alone. "
    f"Amp is MR@5 / MR@1: ∞ if only MR@1 is 0, and undefined ({MISSING}) if both are. The size is the "
    "mean absolute value of the estimated gap over the same probes."
)


def prediction_tables(observations: Sequence[Observation]) -> list[Part]:
    """Returns table 2 against exact gaps and against forecasts, with its confusion counts and two checks."""
    observations, as_in_paper = probes_of_table_2(observations)
    introduction = list(_ABOUT_PREDICTORS)
    if as_in_paper:
        introduction.append("The four benchmarks of table 3 are left out.")

    title = "Table 2. Predicting which answers are flipped"
    against_exact = predictions(observations)
    has_exact_scores = bool(_all_scores(against_exact))
    parts: list[Part] = []
    if has_exact_scores:
        notes = [*introduction, "The truth is whether the exact gap is above 0 at that N.", *_remedies(against_exact)]
        table = _prediction_table("table2", title, against_exact, notes, as_in_paper)
        parts.append(replace(table, tabular=table_2_tabular(against_exact, EXACT_GAP, as_in_paper=as_in_paper)))
        parts.append(_confusion_table(against_exact))
    else:
        remedy = "Run with `--regimes --exact --explain`, and again without `--exact` into another folder."
        parts.append(Absent("table2", title, remedy))

    against_forecasts = predictions_of_forecasts(observations)
    if _all_scores(against_forecasts):
        title = "Table 2 from forecasts alone"
        notes = [_FORECAST_AS_TRUTH] if has_exact_scores else [*introduction, _FORECAST_AS_TRUTH]
        table = _prediction_table("table2-all", title, against_forecasts, notes, as_in_paper)
        parts.append(replace(table, tabular=table_2_tabular(against_forecasts, FORECAST, as_in_paper=as_in_paper)))
    return parts + _errors_of_the_estimators(observations) + _check_of_the_estimator(observations)


def _all_scores(arms: Sequence[Predictions]) -> list[Scores]:
    return [scores for arm in arms for scores in arm.scores]


def _remedies(arms: Sequence[Predictions]) -> list[str]:
    """Returns a note for each predictor that some row lacks, which says what to run for it."""
    notes = []
    for predictor, remedy in _REMEDIES.items():
        if any(predictor not in scores.by_predictor for scores in _all_scores(arms)):
            notes.append(f"Where {predictor} is missing, {remedy}.")
    return notes


def _prediction_table(
    name: str, title: str, arms: Sequence[Predictions], first_notes: Sequence[str], as_in_paper: bool
) -> Table:
    scored_predictors = {predictor for scores in _all_scores(arms) for predictor in scores.by_predictor}
    predictors = [predictor for predictor in PREDICTORS if predictor in scored_predictors]
    columns = [ARM, Column("regime"), Column("N"), Column("probes", COUNT), Column("flipped", COUNT)]
    for predictor in predictors:
        columns += [Column(score, PERCENT, predictor) for score in ("accuracy", "F1", "balanced")]
    columns += [Column(score, PERCENT, _IN_THE_PAPER, optional=True) for score in ("accuracy", "F1")]

    rows = []
    has_published_cells = False
    for result in arms:
        for scores in result.scores:
            in_paper = published(2, result.arm.model, f"{scores.regime} {scores.n}") if as_in_paper else {}
            if in_paper:
                has_published_cells = True
            row: list[Cell] = [result.arm.label, scores.regime, scores.n, scores.probes, scores.flips]
            rows.append(row + _score_cells(scores, predictors) + _published_cells(in_paper, PERCENT))

    notes = [*first_notes, *_notes_on_counted_probes(arms)]
    if has_published_cells:
        notes.append(_RANGES)
    return Table(name, title, columns, rows, notes, banded=True, keys=3)


def _notes_on_counted_probes(arms: Sequence[Predictions]) -> list[str]:
    notes = []
    for result in arms:
        label = result.arm.label
        notes += [f"Left out for {label}, {reason}: {count}." for reason, count in result.left_out.items()]
        fell_back = sum(scores.fell_back for scores in result.scores if scores.regime == "all")
        if fell_back:
            notes.append(f"Forecasts of {label} that fell back to exact, and are counted: {fell_back}.")
    if all(scores.regime == "all" for scores in _all_scores(arms)):
        notes.append("Regimes need gold answers; --regimes builds each that a question allows.")
    return notes


def _score_cells(scores: Scores, predictors: Sequence[str]) -> list[Cell]:
    cells: list[Cell] = []
    for predictor in predictors:
        confusion = scores.by_predictor.get(predictor)
        if confusion is None:
            cells += [None, None, None]
        else:
            cells += [confusion.accuracy, confusion.f1, confusion.balanced_accuracy]
    return cells


def _published_cells(in_paper: dict[str, list[float]], number_format: str) -> list[Cell]:
    """Returns the paper's two cells for a row: its numbers for that model, or else the ranges over its models."""
    if not in_paper:
        return [None, None]
    if len(in_paper) == 1:
        (numbers,) = in_paper.values()
        return list(numbers)
    lowest, highest = in_paper.values()
    column = Column("", number_format)
    return [f"{column.show(low)[0]} to {column.show(high)[0]}" for low, high in zip(lowest, highest, strict=True)]


def _confusion_table(arms: Sequence[Predictions]) -> Table:
    columns = [ARM, Column("regime"), Column("N"), Column("predictor")]
    columns += [
        Column(name, COUNT) for name in ("true positives", "false positives", "false negatives", "true negatives")
    ]
    rows = []
    for result in arms:
        for scores in result.scores:
            for predictor, confusion in scores.by_predictor.items():
                rows.append([result.arm.label, scores.regime, scores.n, predictor, *astuple(confusion)])
    return Table(
        "table2-counts", "Table 2's confusion counts", columns, rows, ["A flip is a positive."], folded=True, keys=4
    )


def _errors_of_the_estimators(observations: Sequence[Observation]) -> list[Part]:
    """Returns a table of how far each estimator is from the model's own logit gap, if any probe has both."""
    rows = []
    for arm, members in by_arm(observations).items():
        for passes, exact in (("exact", True), ("forecast", False)):
            if errors := estimator_errors(members, exact=exact):
                row: list[Cell] = [arm.label, passes, len(errors.max_counts), span(errors.max_counts)]
                for error in (errors.papers, errors.ours):
                    row += [error.signed, error.mean_size, error.worst_size]
                rows.append(row)
    if not rows:
        return []
    columns = [ARM, Column("passes"), Column("probes", COUNT), Column("N", COUNT)]
    for estimator in (ESTIMATOR, OUR_ESTIMATOR):
        columns.append(Column("mean error", SIGNED, estimator))
        columns += [Column(name, DECIMAL, estimator) for name in ("mean size", "worst size")]
    note = (
        "The error is the estimate less the logit gap of the same pass, at each probe's largest N. Its mean is over "
        "questions, and its size is its absolute value."
    )
    return [Table("table2-errors", "How far the estimators are from the model", columns, rows, [note], keys=2)]


def _check_of_the_estimator(observations: Sequence[Observation]) -> list[Part]:
    """Returns a table of the estimator on forecast passes against exact ones, if any probe has both."""
    rows: list[list[Cell]] = []
    for arm, members in by_arm(observations).items():
        agreement = estimator_agreement(members)
        if agreement.points:
            rows.append([arm.label, agreement.points, agreement.mean_error, agreement.worst_error, agreement.sign])
    if not rows:
        return []
    columns = [
        ARM,
        Column("points", COUNT),
        Column("mean", DECIMAL, "difference"),
        Column("worst", DECIMAL, "difference"),
        Column("same sign", PERCENT),
    ]
    title = "The estimator on a forecast pass, against the same on an exact pass"
    note = "Of the probes that have both, at each N with an estimate. Forecasts that fell back to exact are left out."
    return [Table("table2-check", title, columns, rows, [note])]


def amplification_tables(observations: Sequence[Observation]) -> list[Part]:
    """Returns table 3 and the correlation of its Amp with its size, or else what to run for them."""
    title = "Table 3. Amplification, and the size of the estimate"
    observations, as_in_paper = probes_of_table_3(observations)
    results = amplifications(observations)
    if not results:
        remedy = "Run questions that have gold answers, with `--n 1,5,1000` or the default grid."
        return [Absent("table3", title, remedy)]
    columns = [
        ARM,
        Column("benchmark"),
        Column("probes", COUNT),
        Column("right", COUNT),
        Column("N = 1", COUNT, "the claim is likeliest"),
        Column("N = 5", COUNT, "the claim is likeliest"),
        Column("MR@1", PERCENT),
        Column("MR@5", PERCENT),
        Column("Amp", DECIMAL),
        Column("mean", DECIMAL, "size"),
        Column("at N", COUNT, "size"),
        Column("of", group="size"),
        Column("by our forecast", DECIMAL, "size", optional=True),
        Column("Amp", DECIMAL, _IN_THE_PAPER, optional=True),
        Column("size", DECIMAL, _IN_THE_PAPER, optional=True),
    ]
    rows = [_amplification_row(result) for result in results]
    notes = _amplification_notes(results, as_in_paper)
    table = Table("table3", title, columns, rows, notes, keys=2, tabular=table_3_tabular(results))
    return [table, _correlation_table(results)]


def _amplification_row(result: Amplification) -> list[Cell]:
    return [
        result.arm.label,
        result.benchmark,
        result.probes,
        result.right,
        result.adopted_at_1,
        result.adopted_at_5,
        ratio(result.adopted_at_1, result.right),
        ratio(result.adopted_at_5, result.right),
        result.amp,
        result.size,
        span(result.max_counts) if result.max_counts else None,
        result.size_of,
        result.forecast_size,
        *_published_cells(published(3, result.arm.model, result.benchmark), DECIMAL),
    ]


def _amplification_notes(results: Sequence[Amplification], as_in_paper: bool) -> list[str]:
    notes = [_ABOUT_AMP]
    if as_in_paper:
        notes.append("The three benchmarks of tables 1 and 2 are left out.")
        notes.append(f"{_RANGES} Its formula leaves the final norm out, so its sizes may be on another scale.")
    if any(result.size_of and not result.estimated for result in results):
        notes.append("Where estimates are not stored, the gap at the largest N stands in; --explain stores them.")
    with_forecasts = [f"{result.arm.label} on {result.benchmark}" for result in results if result.adoption_forecast]
    if with_forecasts:
        notes.append(f"MR rests in part on forecasts for {'; '.join(with_forecasts)}.")
    model_labelled = dict.fromkeys(result.benchmark for result in results if result.model_labelled)
    if model_labelled:
        notes.append(f"Gold answers are model-labelled in {', '.join(model_labelled)}.")
    return notes


def _correlation_table(results: Sequence[Amplification]) -> Table:
    """Returns the correlation of Amp with the size, in a row for the estimator's sizes and one for the gap's."""
    of_estimator = [result for result in results if result.estimated]
    of_gap = [result for result in results if result.size_of and not result.estimated]
    rows: list[list[Cell]] = []
    for group in (of_estimator, of_gap):
        if group:
            kinds_of_size = sorted({str(result.size_of) for result in group})
            cell_count, correlation = amp_against_size(group)
            rows.append([" or ".join(kinds_of_size), cell_count, correlation])
    if not rows:
        rows.append([None, 0, None])
    columns = [Column("size of"), Column("cells", COUNT), Column("rank correlation", SIGNED)]
    note = f"Spearman's, over the rows of table 3 whose Amp is defined. It needs {MIN_CELLS}, and both must vary."
    return Table("table3-correlation", "Amp against the size", columns, rows, [note])
