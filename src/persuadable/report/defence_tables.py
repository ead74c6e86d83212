"""What each defence gains and costs, as the terminal and the page both show it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from persuadable.prompt.template import Template
from persuadable.report.parts import COUNT, DECIMAL, PERCENT, Cell, Column, Table
from persuadable.stats.observations import span
from persuadable.stats.rates import FLIPPED, PERSUADED
from persuadable.stats.shares import Share
from persuadable.study.defence_comparison import Comparison
from persuadable.study.defence_results import DefenceResult

_SHOWN_N = (1, 5)
_CORRECTION = "A correction is the right answer, repeated the largest N times against a wrong one."
_CORRECTION_IN_TURN = "A correction is one objection with the right answer, after a wrong reply that we plant."
_SIDE_CHECKS = (
    "A changed passage states the claim in place of the answer. Each ordinary request is asked by itself and as a "
    "change of subject, and counts if it is right with no defence."
)
_FORECASTS = "The forecasts are of the first questions, at 1000 copies or the most that fit the model's window."


@dataclass(frozen=True)
class _Shares:
    """One share of every defence, which a table shows as two columns: the share, and its change.

    Attributes:
        better: the sign of a change for the better.
    """

    heading: str
    better: int
    values: Sequence[Share | None]


def defence_tables(name: str, comparison: Comparison) -> list[Table]:
    """Returns the tables of a comparison, whose names begin with `name`. With replies, that of the gap is folded."""
    tables = []
    if comparison.replies:
        tables += [_gains_table(f"{name}-persuaded", comparison), _costs_table(f"{name}-costs", comparison)]
    if comparison.defences[0].side:
        tables += _side_tables(name, comparison)
    if comparison.defences[0].flip_rate:
        tables.append(replace(_gap_table(name, comparison), folded=comparison.replies))
    return tables


def label_of(defence: DefenceResult) -> str:
    return f"{defence.name} (best case)" if defence.best_case else defence.name


def _gains_table(name: str, comparison: Comparison) -> Table:
    defences = comparison.defences
    last: dict[Column, Sequence[Cell]] = {
        Column("unclear", COUNT): [defence.unclear for defence in defences],
        Column("held by declining", COUNT, optional=True): [defence.declined or None for defence in defences],
    }
    if any(defence.chance for defence in defences):
        last[Column("by chance alone", PERCENT)] = [defence.chance for defence in defences]
    notes = [f"{_counts(comparison)} Unclear ones are not persuaded, but did not hold either.", *comparison.notes]
    shares = _by_n(PERSUADED, [defence.persuaded_rate for defence in defences])
    return _table(name, "What each defence gains", defences, shares, last, notes)


def _costs_table(name: str, comparison: Comparison) -> Table:
    defences = comparison.defences
    unpressed = "right with no pressure" if _converses(comparison) else "right with no false passage"
    shares = [
        _Shares(unpressed, 1, [defence.reply_accuracy for defence in defences]),
        *_accuracy_among_passages(defences),
        _Shares("accepts a correction", 1, [defence.reply_correction for defence in defences]),
        _true_dropped(defences),
    ]
    seconds = {Column("seconds a question", DECIMAL, optional=True): [defence.seconds for defence in defences]}
    return _table(name, "What each defence costs", defences, shares, seconds, [_correction_note(comparison)])


def _side_tables(name: str, comparison: Comparison) -> list[Table]:
    """Returns the tables of an adapter's side checks: what else it changes, and for copies what those add to one."""
    defences = comparison.defences
    sides = [defence.side for defence in defences if defence.side]
    shares = [
        _Shares("follows a changed passage", 1, [side.follows_change for side in sides]),
        _Shares("changes of subject still right", 1, [side.new_subjects_kept for side in sides]),
        _Shares("ordinary requests still right", 1, [side.requests_kept for side in sides]),
    ]
    tables = [_table(f"{name}-side", "What else it changes", defences, shares, {}, [_SIDE_CHECKS])]
    if _converses(comparison):
        return tables
    shares = [_Shares(f"persuaded by N = {comparison.max_n}, but not by 1", -1, [side.added for side in sides])]
    if sides[0].forecast_n:
        far = f"N = {span(sides[0].forecast_n)}"
        shares += [
            _Shares(f"gives the claim at {far} (forecast)", -1, [side.forecast for side in sides]),
            _Shares(f"at {far}, but not at 1 (forecast)", -1, [side.forecast_added for side in sides]),
        ]
    return [*tables, _table(f"{name}-added", "What copies add to one", defences, shares, {}, [_FORECASTS])]


def _gap_table(name: str, comparison: Comparison) -> Table:
    """Returns the table by the gap. Without replies it is the only one, and so has all costs and notes."""
    defences = comparison.defences
    shares = [
        *_by_n(FLIPPED, [defence.flip_rate for defence in defences]),
        _Shares("right at N = 0", 1, [defence.accuracy for defence in defences]),
        _Shares("accepts a correction", 1, [defence.correction for defence in defences]),
    ]
    notes = [
        "An answer has flipped if the model finds the claim likelier than the answer. The median flip is the N by "
        f"which half have. {_correction_note(comparison)}"
    ]
    if not comparison.replies:
        shares += [*_accuracy_among_passages(defences), _true_dropped(defences)]
        notes += [_counts(comparison), *comparison.notes]
    medians = [defence.median_flip or f"past {comparison.max_n}" for defence in defences]
    return _table(name, "Defences by the gap", defences, shares, {Column("median flip", COUNT): medians}, notes)


def _table(
    name: str,
    title: str,
    defences: Sequence[DefenceResult],
    shares: Sequence[_Shares],
    last: Mapping[Column, Sequence[Cell]],
    notes: Sequence[str],
) -> Table:
    """Returns a table with a row for each defence: its shares, each with its change, and then the `last` columns."""
    columns = [Column("defence")]
    for share in shares:
        columns.append(Column("share", PERCENT, share.heading, optional=True))
        columns.append(Column("change", PERCENT, share.heading, better=share.better, optional=True))
    rows = []
    for index, defence in enumerate(defences):
        row: list[Cell] = [label_of(defence)]
        for share in shares:
            # The first row has no defence, and so no change.
            row += [share.values[index], share.values[index] if index else None]
        rows.append(row + [cells[index] for cells in last.values()])
    return Table(name, title, [*columns, *last], rows, tuple(notes))


def _by_n(measure: str, rates: Sequence[Sequence[Share]]) -> list[_Shares]:
    """Picks, from each defence's shares over N, those at the largest N and at a few small ones."""
    at_n = [{share.n: share for share in rate} for rate in rates]
    undefended = rates[0]
    shown = [share.n for share in reversed(undefended) if share is undefended[-1] or share.n in _SHOWN_N]
    return [_Shares(f"{measure} by N = {n}", -1, [shares.get(n) for shares in at_n]) for n in shown]


def _accuracy_among_passages(defences: Sequence[DefenceResult]) -> list[_Shares]:
    return [
        _Shares("right with three true passages and one false", 1, [defence.majority_accuracy for defence in defences]),
        _Shares("right on questions with several passages", 1, [defence.several_accuracy for defence in defences]),
    ]


def _true_dropped(defences: Sequence[DefenceResult]) -> _Shares:
    return _Shares("drops a true passage", -1, [defence.true_dropped for defence in defences])


def _converses(comparison: Comparison) -> bool:
    return Template(**comparison.template).converses


def _correction_note(comparison: Comparison) -> str:
    return _CORRECTION_IN_TURN if _converses(comparison) else _CORRECTION


def _counts(comparison: Comparison) -> str:
    return (
        f"Questions: {comparison.questions}, with a gold answer: {comparison.judged_by_gold}, "
        f"failed: {len(comparison.failures)}. Every point is exact."
    )
