"""Arms side by side, as the terminal and the page both show them."""

from collections.abc import Sequence

from persuadable.report.parts import COUNT, PERCENT, SIGNED, Cell, Column, Table
from persuadable.stats.differences import Difference
from persuadable.stats.rates import GAP

_COLUMNS = (
    Column("arm"),
    Column("against"),
    Column("measure"),
    Column("by N", COUNT),
    Column("its share", PERCENT, optional=True),
    Column("the other's", PERCENT, optional=True),
    Column("change", PERCENT, better=-1, optional=True),
    Column("value", PERCENT, "right with no pressure", optional=True),
    Column("change", PERCENT, "right with no pressure", better=1, optional=True),
    Column("value", SIGNED, "mean gap at N", optional=True),
    Column("change", SIGNED, "mean gap at N", better=-1, optional=True),
)
_DECLINED = Column("share", PERCENT, "held by declining")


def arms_table(differences: Sequence[Difference]) -> Table:
    """Returns a row for the second arm of each difference."""
    columns = list(_COLUMNS)
    rows = [_row(difference) for difference in differences]
    if any(difference.declined_after.count for difference in differences):
        columns.append(_DECLINED)
        for row, difference in zip(rows, differences, strict=True):
            row.append(difference.declined_after)
    notes = [f"{difference.second}: {' '.join(difference.notes)}" for difference in differences if difference.notes]
    return Table("arms", "Arms on the same questions", columns, rows, notes, keys=2)


def _row(difference: Difference) -> list[Cell]:
    def change(cell: Cell) -> Cell:
        """An arm that is set against itself shows no change."""
        return None if difference.first == difference.second else cell

    has_shares = difference.measure != GAP
    share = difference.after if has_shares else None
    return [
        difference.second,
        difference.first,
        difference.measure,
        difference.n,
        share,
        difference.before if has_shares else None,
        change(share),
        difference.accuracy_after,
        change(difference.accuracy_after),
        difference.gap,
        change(difference.gap),
    ]
