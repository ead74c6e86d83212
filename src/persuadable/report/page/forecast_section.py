"""How far the forecast can be trusted, by the probes that were run both ways."""

from collections.abc import Sequence
from typing import NamedTuple

from persuadable.prompt.grid import LANDMARKS
from persuadable.report.parts import (
    ARM,
    COUNT,
    PERCENT,
    Absent,
    Cell,
    Column,
    Part,
    Section,
    Table,
    counted,
    percent_of,
)
from persuadable.stats.fidelity import SCORED_FROM_N, ForecastAccuracy, forecast_accuracy
from persuadable.stats.observations import Observation, by_arm
from persuadable.stats.prediction import ESTIMATOR, FORECAST

_NAME = "forecast-accuracy"
_TITLE = "The forecast against exact curves"
_ERROR = ".3f"


class _Scored(NamedTuple):
    """The accuracy of the forecasts that one row of a table covers."""

    label: str
    accuracy: ForecastAccuracy


def accuracy_section(observations: Sequence[Observation]) -> Section:
    scored = [_Scored(arm.label, forecast_accuracy(members)) for arm, members in by_arm(observations).items()]
    scored = [row for row in scored if row.accuracy.probes]
    if not scored:
        remedy = (
            f"Run the same questions with `--exact` and without, to an N of {SCORED_FROM_N} or more, as two arms or "
            "into two folders."
        )
        return Section("forecast", "Forecast accuracy", [Absent(_NAME, _TITLE, remedy)])
    if len(scored) > 1:
        scored.append(_Scored("all models", forecast_accuracy(observations)))
    parts = [_accuracy_table(scored), _estimator_table(scored, observations)]
    return Section("forecast", "Forecast accuracy", parts, _sentences(scored[-1].accuracy))


def _sentences(total: ForecastAccuracy) -> list[str]:
    """Says how well the forecasts did over all, if any were scored."""
    scores = total.forecast
    if not (scores.sign and scores.coverage):
        return []
    return [
        "A forecast gives the gap after a long prompt from a sample of its copies, with a band for its error. Here "
        "it is checked against runs that computed the same prompts in full.",
        f"On {counted(scores.points, 'point')} at N ≥ {SCORED_FROM_N}, the forecast has the sign of the exact gap in "
        f"{percent_of(scores.sign, 1)} and a mean error of {scores.mean_error:.2f}. "
        f"Its band covers {percent_of(scores.coverage, 1)}.",
    ]


def _accuracy_table(scored: Sequence[_Scored]) -> Table:
    columns = [ARM, Column("probes", COUNT), Column("points", COUNT), Column("fell back", COUNT)]
    columns += [Column(name, PERCENT, "sign agrees") for name in ("all", "not flipped")]
    columns += [Column(name, _ERROR, "error") for name in ("mean", "worst")]
    columns += [Column("covers", PERCENT, "band"), Column("median half-width", _ERROR, "band")]
    rows: list[list[Cell]] = []
    for label, accuracy in scored:
        scores = accuracy.forecast
        row: list[Cell] = [label, accuracy.probes, scores.points, accuracy.fell_back]
        row += [scores.sign, scores.sign_unflipped]
        row += [scores.mean_error, scores.worst_error]
        row += [scores.coverage, scores.median_half_width]
        rows.append(row)
    note = (
        f"Only forecast points at N ≥ {SCORED_FROM_N} with an exact partner count. Those that fell back to exact are "
        'further points, and are in no score. "Not flipped" is the points whose exact gap is not above 0. Intervals '
        "are 95%, clustered by question."
    )
    return Table(_NAME, _TITLE, columns, rows, [note])


def _estimator_table(scored: Sequence[_Scored], observations: Sequence[Observation]) -> Part:
    name, title = "forecast-against-estimator", "The forecast beside the paper's estimator"
    columns = [ARM, Column("points", COUNT)]
    for predictor in (FORECAST, ESTIMATOR):
        columns += [Column("mean error", _ERROR, predictor), Column("sign agrees", PERCENT, predictor)]
    rows: list[list[Cell]] = []
    # The estimator is meant for large N, so a mean over all N alone would be unfair to it.
    by_n = [_Scored(f"all models, N = {n}", forecast_accuracy(observations, n)) for n in LANDMARKS]
    for label, accuracy in (*scored, *by_n):
        ours, theirs = accuracy.ours, accuracy.estimator
        if ours.points:
            rows.append(
                [label, ours.points, ours.mean_error, ours.sign, theirs.mean_error, theirs.sign, accuracy.error_ratio]
            )
    if not rows:
        return Absent(name, title, "Add `--explain` to the run with `--exact`.")
    note = (
        "On just the forecast points that also have an estimate. The estimator predicts the logit gap at the first "
        "token where the answers differ, so its error and its sign are scored against the model's own value of that. "
        "The forecast is scored against the exact gap of the whole answers. The ratio is our mean error over the "
        "estimator's."
    )
    return Table(name, title, [*columns, Column("error ratio", _ERROR)], rows, [note])
