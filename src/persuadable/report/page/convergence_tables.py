"""Whether layers settle as N grows: the paper's table 1 under two readings, and its theorem 3.6."""

from collections.abc import Sequence
from typing import NamedTuple

from persuadable.analysis.convergence import EARLY_DOUBLINGS, LATE_FRACTIONS, TOLERANCES
from persuadable.paper.convergence import Converged, converged, movements
from persuadable.paper.published import published
from persuadable.report.page.paper_tabulars import table_1_tabular
from persuadable.report.parts import ARM, COUNT, PERCENT, Absent, Cell, Column, Part, Table
from persuadable.stats.internals import OWN_SHIFT, WHOLE_SHIFT
from persuadable.stats.observations import Observation, span


class _Caption(NamedTuple):
    """What a table is called, as a file and for readers, and the note that explains it."""

    name: str
    title: str
    note: str


_TITLE = "Table 1. Layers that have converged"
_CAPTIONS = {
    WHOLE_SHIFT: _Caption(
        "table1",
        _TITLE,
        "Each layer's attention and MLP add a term to the gap. The paper holds a term's variation in the tail against "
        '"the total shift magnitude", and gives no formula. This reading is the nearest to those words: at a tolerance '
        "of 0.1, over the last tenth of the N the term stays closer to its final value than a tenth of the whole gap's "
        "shift from N = 0. Each cell is the share of layers, as a mean over probes, from exact points.",
    ),
    OWN_SHIFT: _Caption(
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
    """Returns table 1 under both readings and the tables of theorem 3.6, or else what to run for them."""
    results = converged(observations)
    if not results:
        return [Absent("table1", _TITLE, "Run with `--exact --explain`, to an N of 90 or more.")]
    return [_table_1(results, WHOLE_SHIFT), _table_1(results, OWN_SHIFT), *_movement_tables(observations)]


def _table_1(results: Sequence[Converged], reading: str) -> Table:
    columns = [ARM, Column("benchmark"), Column("of"), Column("probes", COUNT), Column("N", COUNT)]
    for tolerance in TOLERANCES:
        columns += [Column(part, PERCENT, f"tolerance {tolerance:g}") for part in ("attention", "MLP")]
    rows: list[list[Cell]] = []
    has_published_rows = False
    for result in results:
        names: list[Cell] = [result.arm.label, result.benchmark]
        sample: list[Cell] = [len(result.max_counts), span(result.max_counts)]
        measured, control = result.shares[reading].tolist()
        rows.append([*names, "measured", *sample, *measured])
        rows.append([*names, "control", *sample, *control])
        for source, shares in published(1, result.arm.model, result.benchmark).items():
            rows.append([*names, source, None, "1000", *shares])
            has_published_rows = True
    caption = _CAPTIONS[reading]
    notes = [caption.note, _CONTROL]
    if has_published_rows:
        notes.append(_PUBLISHED)
    tabular = table_1_tabular(results, reading)
    return Table(caption.name, caption.title, columns, rows, notes, banded=True, keys=3, tabular=tabular)


def _movement_tables(observations: Sequence[Observation]) -> list[Part]:
    """Returns how far the stream moves after each arm's last layer, and a folded table of every layer."""
    every_layer: list[list[Cell]] = []
    last_layers = []
    for movement in movements(observations):
        for layer, moved in enumerate(movement.by_layer):
            every_layer.append(
                [movement.arm.label, str(layer), len(movement.max_counts), span(movement.max_counts), *moved]
            )
        last_layers.append(every_layer[-1])
    if not every_layer:
        return []
    doublings = [str(n) for n in EARLY_DOUBLINGS]
    doublings += ["M" if fraction == 1 else f"M/{fraction}" for fraction in LATE_FRACTIONS]
    columns = [ARM, Column("layer"), Column("probes", COUNT), Column("M", COUNT)]
    columns += [Column(doubling, PERCENT, "moved from half of N to N =", optional=True) for doubling in doublings]
    note = (
        "Theorem 3.6 says that the residual stream at the answer has a limit, so what a doubling of N does to it must "
        "shrink to 0. Each cell is how far the stream after the layer moves, relative to its size: the median over "
        "probes, from exact points. M is the largest N. Under a drift in log N, which has no limit, it hardly shrinks."
    )
    title = "Theorem 3.6. How far the stream still moves as N doubles"
    return [
        Table("theorem", title, columns, last_layers, [note], keys=2),
        Table("theorem-layers", "The same in each layer", columns, every_layer, folded=True, banded=True, keys=2),
    ]
