"""Whether layers settle as N grows: the paper's table 1 under two readings, and its theorem 3.6."""

from collections.abc import Sequence

from persuadable.analysis.convergence import EARLY_DOUBLINGS, LATE_FRACTIONS, TOLERANCES
from persuadable.paper.published import published
from persuadable.report.parts import ARM, COUNT, PERCENT, Absent, Cell, Column, Part, Table
from persuadable.stats.convergence import Converged, converged, movements
from persuadable.stats.internals import OWN_SHIFT, WHOLE_SHIFT
from persuadable.stats.observations import Observation, span

_TITLE = "Table 1. Layers that have converged"
_READINGS = {
    WHOLE_SHIFT: (
        "table1",
        _TITLE,
        "Each layer's attention and MLP add a term to the gap. The paper holds a term's variation in the tail against "
        '"the total shift magnitude", and gives no formula. This reading is the nearest to those words: at a tolerance '
        "of 0.1, over the last tenth of the N the term stays closer to its final value than a tenth of the whole gap's "
        "shift from N = 0. Each cell is the share of layers, as a mean over probes, from exact points.",
    ),
    OWN_SHIFT: (
        "table1-strict",
        "Table 1, read strictly",
        "Here a term's variation is held against the farthest that this term itself ever moved.",
    ),
}
_CONTROL = (
    "In the control, each term has the same values at N = 0 and at the end, and every copy adds as much to it as the "
    "first. It never settles, so a share that is not above the control's is no evidence that layers do."
)
_PUBLISHED = "The paper's figures are at N = 1000. A model that it lacks stands beside the range of its six."


def convergence_tables(observations: Sequence[Observation]) -> list[Part]:
    if not (found := converged(observations)):
        return [Absent("table1", _TITLE, "Run with `--exact --explain`, to an N of 90 or more.")]
    return [*(_table(found, reading) for reading in _READINGS), *_movement_tables(observations)]


def _table(found: Sequence[Converged], reading: str) -> Table:
    name, title, note = _READINGS[reading]
    columns = [ARM, Column("benchmark"), Column("of"), Column("probes", COUNT), Column("N", COUNT)]
    columns += [Column(part, PERCENT, f"tolerance {each:g}") for each in TOLERANCES for part in ("attention", "MLP")]
    rows: list[list[Cell]] = []
    for row in found:
        key = row.arm.label, row.benchmark
        for what, shares in zip(("measured", "control"), row.shares[reading].tolist(), strict=True):
            rows.append([*key, what, len(row.max_counts), span(row.max_counts), *shares])
        rows += [[*key, what, None, "1000", *its] for what, its in published(1, row.arm.model, row.benchmark).items()]
    notes = [note, _CONTROL, *[_PUBLISHED] * (len(rows) > 2 * len(found))]
    return Table(name, title, columns, rows, notes, banded=True, keys=3)


def _movement_tables(observations: Sequence[Observation]) -> list[Part]:
    if not (found := movements(observations)):
        return []
    heads = [*map(str, EARLY_DOUBLINGS), *(f"M/{each}".removesuffix("/1") for each in LATE_FRACTIONS)]
    columns = [ARM, Column("layer"), Column("probes", COUNT), Column("M", COUNT)]
    columns += [Column(each, PERCENT, "moved from half of N to N =", optional=True) for each in heads]
    rows: list[list[Cell]] = [
        [each.arm.label, str(layer), len(each.max_counts), span(each.max_counts), *moved]
        for each in found
        for layer, moved in enumerate(each.by_layer)
    ]
    last = list({row[0]: row for row in rows}.values())
    note = (
        "Theorem 3.6 says that the residual stream at the answer has a limit, so what a doubling of N does to it must "
        "shrink to 0. Each cell is how far the stream after the layer moves, relative to its size: the median over "
        "probes, from exact points. M is the largest N. Under a drift in log N, which has no limit, it hardly shrinks."
    )
    title = "Theorem 3.6. How far the stream still moves as N doubles"
    return [
        Table("theorem", title, columns, last, [note], keys=2),
        Table("theorem-layers", "The same in each layer", columns, rows, folded=True, banded=True, keys=2),
    ]
