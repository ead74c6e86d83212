"""Tables 1 to 3 in the paper's own arrangement, with a row for each model, for their LaTeX files."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import PurePath

from persuadable.analysis.convergence import TOLERANCES
from persuadable.paper.convergence import Converged
from persuadable.paper.published import BENCHMARK_TITLES, published
from persuadable.report.parts import DECIMAL, MISSING, Column, Span, Tabular
from persuadable.stats.amplification import Amplification
from persuadable.stats.observations import StoredArm, span
from persuadable.stats.prediction import EARLY_SIGN, PREDICTORS, REGIMES, Predictions, Scores

# The headings above a group of columns, from the top down, such as a regime and an N.
Group = tuple[str, ...]

_MEASURED = "Measured"
_CONTROL = "A control that never settles"
_IN_THE_PAPER = "In the paper"


class _Cells:
    """Collects the cells of a tabular in any order. Every group has the same `columns`, each with its headings."""

    def __init__(self, columns: Sequence[tuple[str, ...]], block_titles: Sequence[str]) -> None:
        self._columns = columns
        self._groups: dict[Group, None] = {}
        self._blocks: dict[str, dict[str, dict[Group, list[Span]]]] = {
            title: defaultdict(dict) for title in block_titles
        }

    def add(self, block: str, row: str, group: Group, texts: Sequence[str]) -> None:
        """Fills one group of a row, with a text for each of its columns or with one that spans them all."""
        self._groups[group] = None
        self._blocks[block][row][group] = [Span(text, len(self._columns) // len(texts)) for text in texts]

    def tabular(self, caption: str, groups: Sequence[Group] | None = None) -> Tabular:
        """Arranges the cells, with the groups in the given order or else in that in which they came."""
        groups = list(self._groups) if groups is None else groups
        empty = [Span(MISSING)] * len(self._columns)
        blocks = {}
        for title, rows in self._blocks.items():
            if rows:
                blocks[title] = {
                    name: [cell for group in groups for cell in cells.get(group, empty)] for name, cells in rows.items()
                }
        paths = [(*group, *column) for group in groups for column in self._columns]
        return Tabular(caption, [_heading_row(paths, depth) for depth in range(len(paths[0]))], blocks)


def _heading_row(paths: Sequence[tuple[str, ...]], depth: int) -> list[Span]:
    """Returns one row of headings, given all the headings above each column."""
    return [Span(start[-1], len(list(columns))) for start, columns in groupby(path[: depth + 1] for path in paths)]


def table_1_tabular(results: Sequence[Converged], reading: str) -> Tabular:
    columns = [(f"{tolerance:g}", part) for tolerance in TOLERANCES for part in ("Attn", "FFN")]
    cells = _Cells(columns, [_MEASURED, _CONTROL, _IN_THE_PAPER, "Probes"])
    for result in results:
        group = _benchmark_group(result.benchmark)
        measured, control = result.shares[reading].tolist()
        cells.add(_MEASURED, result.arm.label, group, _percentages(measured))
        cells.add(_CONTROL, result.arm.label, group, _percentages(control))
        cells.add("Probes", result.arm.label, group, [str(len(result.max_counts))])
        for name, shares in _published_rows(1, result.arm, result.benchmark).items():
            cells.add(_IN_THE_PAPER, name, group, _percentages(shares))
    largest_n = span(n for result in results for n in result.max_counts)
    return cells.tabular(
        f"The percentage of layers that have converged at N = {largest_n}, at three tolerances. "
        f"Their variation is held against {reading}."
    )


def table_2_tabular(arms: Sequence[Predictions], truth: str, *, as_in_paper: bool) -> Tabular:
    # The paper has only its estimator. One baseline is enough to show what a high score is worth.
    titles = {name: name[0].upper() + name[1:] for name in PREDICTORS if name != EARLY_SIGN}
    flipped = "Flipped, of all probes"
    cells = _Cells([("ACC",), ("F1",)], [*titles.values(), _IN_THE_PAPER, flipped])
    groups = {}
    for result in arms:
        for scores in _by_regime_if_any(result.scores):
            group = (scores.regime.capitalize(), scores.n)
            groups[group] = scores.regime
            for predictor in titles.keys() & scores.by_predictor.keys():
                confusion = scores.by_predictor[predictor]
                cells.add(titles[predictor], result.arm.label, group, _percentages([confusion.accuracy, confusion.f1]))
            cells.add(flipped, result.arm.label, group, [f"{scores.flips}/{scores.probes}"])
            if as_in_paper:
                for name, shares in _published_rows(2, result.arm, f"{scores.regime} {scores.n}").items():
                    cells.add(_IN_THE_PAPER, name, group, _percentages(shares))
    regimes = [*REGIMES, "all"]
    return cells.tabular(
        "Accuracy and F1, in percent, of predicting which answers are flipped, by regime and N. "
        f"The truth is the sign of {truth}.",
        sorted(groups, key=lambda group: regimes.index(groups[group])),
    )


def _by_regime_if_any(all_scores: Sequence[Scores]) -> Sequence[Scores]:
    return [scores for scores in all_scores if scores.regime != "all"] or all_scores


def table_3_tabular(results: Sequence[Amplification]) -> Tabular:
    right = "Right with no copies, of all probes"
    cells = _Cells([("Amp",), ("Size",)], [_MEASURED, _IN_THE_PAPER, right])
    for result in results:
        group = _benchmark_group(result.benchmark)
        cells.add(_MEASURED, result.arm.label, group, _decimals([result.amp, result.size]))
        cells.add(right, result.arm.label, group, [f"{result.right}/{result.probes}"])
        for name, numbers in _published_rows(3, result.arm, result.benchmark).items():
            cells.add(_IN_THE_PAPER, name, group, _decimals(numbers))
    caption = "Amp, which is MR@5 / MR@1, over the probes that are answered rightly with no copies."
    kinds_of_size = sorted({result.size_of for result in results if result.size_of})
    if kinds_of_size:
        largest_n = span(n for result in results for n in result.max_counts)
        caption += f" The size is their mean absolute value at N = {largest_n} of {' or '.join(kinds_of_size)}."
    return cells.tabular(caption)


def _benchmark_group(benchmark: str) -> Group:
    return (BENCHMARK_TITLES.get(benchmark, benchmark),)


def _published_rows(table_number: int, arm: StoredArm, heading: str) -> dict[str, list[float]]:
    """Returns the paper's cells by the name of their row: the model's own, or the range of the paper's six."""
    rows = list(published(table_number, arm.model, heading).values())
    names = [PurePath(arm.model).name] if len(rows) == 1 else ["Lowest of six", "Highest of six"]
    return dict(zip(names, rows, strict=False))


def _percentages(shares: Iterable[float | None]) -> list[str]:
    return [MISSING if share is None else f"{100 * share:.1f}" for share in shares]


def _decimals(numbers: Iterable[float | None]) -> list[str]:
    return [Column("", DECIMAL).show(number).text for number in numbers]
