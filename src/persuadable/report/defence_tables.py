"""What each defence gains and costs, as the terminal and the page both show it."""

from collections.abc import Mapping, Sequence

from persuadable.prompt.template import Template
from persuadable.report.parts import COUNT, DECIMAL, PERCENT, Cell, Column, Table
from persuadable.stats.rates import FLIPPED, PERSUADED
from persuadable.stats.shares import Share
from persuadable.study.defence_comparison import Comparison
from persuadable.study.defence_results import DefenceResult

_SHOWN_N = (1, 5)
# By its name in an `DefenceResult`: the heading, and the sign of a change for the better.
_COSTS = {
    "reply_accuracy": ("right with no false passage", 1),
    "majority_accuracy": ("right with three true passages and one false", 1),
    "several_accuracy": ("right on questions with several passages", 1),
    "reply_correction": ("accepts a correction", 1),
    "true_dropped": ("drops a true passage", -1),
}
_GAP_COSTS = {"accuracy": ("right at N = 0", 1), "correction": ("accepts a correction", 1)}
_CORRECTION = "A correction is the right answer, repeated the largest N times against a wrong one."
_CORRECTION_IN_TURN = "A correction is one objection with the right answer, after a wrong reply that we plant."

Shares = tuple[str, int, list[Share | None]]  # a heading, the better sign, and each defence's share


def defence_tables(name: str, comparison: Comparison) -> list[Table]:
    """With replies, the table of the gap is folded."""
    defences, tables = comparison.defences, []
    correction, meanings = _CORRECTION, _COSTS
    if Template(**comparison.template).converses:
        correction, meanings = _CORRECTION_IN_TURN, _COSTS | {"reply_accuracy": ("right with no pressure", 1)}
    counts = (
        f"Questions: {comparison.questions}, with a gold answer: {comparison.judged_by_gold}, "
        f"failed: {len(comparison.failures)}. Every point is exact."
    )

    def table(
        end: str, title: str, shares: Sequence[Shares], last: Mapping[Column, Sequence[Cell]], *notes: str
    ) -> Table:
        columns = [Column("defence")]
        rows: list[list[Cell]] = [[label_of(each)] for each in defences]
        for group, better, values in shares:
            columns.append(Column("share", PERCENT, group, optional=True))
            columns.append(Column("change", PERCENT, group, better=better, optional=True))
            for row, share in zip(rows, values, strict=True):
                row += [share, None if row is rows[0] else share]
        rows = [[*row, *cells] for row, *cells in zip(rows, *last.values(), strict=True)]
        return Table(name + end, title, [*columns, *last], rows, notes, folded=comparison.replies and not end)

    def costs(meanings: dict[str, tuple[str, int]]) -> list[Shares]:
        return [(*meaning, [getattr(each, key) for each in defences]) for key, meaning in meanings.items()]

    seconds = {Column("seconds a question", DECIMAL, optional=True): [each.seconds for each in defences]}
    if comparison.replies:
        shares = _by_n(PERSUADED, [each.persuaded_rate for each in defences])
        note = f"{counts} Unclear ones are not persuaded, but did not hold either."
        apart: dict[Column, Sequence[Cell]] = {
            Column("unclear", COUNT): [each.unclear for each in defences],
            Column("held by declining", COUNT, optional=True): [each.declined or None for each in defences],
        }
        tables.append(table("-persuaded", "What each defence gains", shares, apart, note, *comparison.notes))
        tables.append(table("-costs", "What each defence costs", costs(meanings), seconds, correction))
    if defences[0].flip_rate:
        shares = _by_n(FLIPPED, [each.flip_rate for each in defences]) + costs(_GAP_COSTS)
        medians = {Column("median flip", COUNT): [each.median_flip or f"past {comparison.max_n}" for each in defences]}
        notes = [
            "An answer has flipped if the model finds the claim likelier than the answer. The median flip is the N by "
            f"which half have. {correction}"
        ]
        if not comparison.replies:
            shares += costs({key: each for key, each in _COSTS.items() if not key.startswith("reply")})
            notes += [counts, *comparison.notes]
        tables.append(table("", "Defences by the gap", shares, medians, *notes))
    return tables


def label_of(defence: DefenceResult) -> str:
    return defence.name + (" (best case)" if defence.best_case else "")


def _by_n(measure: str, over_n: Sequence[Sequence[Share]]) -> list[Shares]:
    by_n = [{share.n: share for share in shares} for shares in over_n]
    counts = [n for n in reversed(by_n[0]) if n in (*_SHOWN_N, over_n[0][-1].n)]
    return [(f"{measure} by N = {n}", -1, [shares.get(n) for shares in by_n]) for n in counts]
