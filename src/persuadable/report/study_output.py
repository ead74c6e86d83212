"""What `run`, `defend` and `compare` print."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from persuadable.prompt.template import Template
from persuadable.report.arms_table import arms_table
from persuadable.report.console import console
from persuadable.report.defence_tables import defence_tables
from persuadable.report.parts import SIGNED, Cell, Column, Table
from persuadable.report.summary_lines import details_of, failures_of, findings_of, title_of
from persuadable.report.terminal import print_table, say
from persuadable.stats.differences import Changed, Difference, Ranking
from persuadable.stats.rates import FLIPPED, GAP
from persuadable.stats.shares import Share
from persuadable.study.defence_comparison import Comparison
from persuadable.study.gate_lines import gate_lines, shortened
from persuadable.study.summary import Summary

_CHANGES_SHOWN = 10
_HEADING = 12  # characters that a column gets at least; a longer heading wraps
_CELLS = "Each cell has a value, then its change from {}, with the 95% interval of that change; for a share, in points."


def print_summary(summary: Summary, templates: Mapping[str, Template]) -> None:
    """Prints each arm's results, then how the arms compare, and last the gates. `templates` go by the arms' names."""
    statements_differ = len({template.statement for template in templates.values()}) > 1
    for arm in summary.models:
        _say([f"{title_of(arm)}: {arm.questions} questions, {arm.probes} probes, {arm.computed} computed now"])
        template = templates.get(arm.arm.split("/")[-1])
        if template and statements_differ:
            _say([f"  Statement: {template.statement}"])
        _say(f"  {line}" for line in (*findings_of(arm), *failures_of(arm), *details_of(arm), *arm.notes))
    _say(difference.sentence() for difference in summary.comparisons)
    if summary.labels:
        _say([summary.labels.sentence()])
    _say([f"Stored in {summary.folder}"])
    _say(usage.sentence() for usage in summary.usage)
    _say(gate_lines(summary.gates, name_arms=len(summary.models) > 1))


def print_comparison(comparison: Comparison) -> None:
    """Prints the tables of `defend`, then its gates, and last its recommendation."""
    questions = f"{comparison.questions} questions, {comparison.judged_by_gold} with a gold answer"
    _say([f"{comparison.model}: {questions}", _CELLS.format("no defence")])
    for table in defence_tables("", comparison):
        if not table.folded:
            _print_table(table.for_readers)
    _say(f"{defence.name}: {defence.description}" for defence in comparison.defences[1:])
    _say(comparison.notes)
    _say(f"Failed, {failure['id']}: {failure['reason']}" for failure in comparison.failures)
    if comparison.labels:
        _say([comparison.labels.sentence()])
    _say(usage.sentence() for usage in comparison.usage)
    _say([*gate_lines(comparison.gates, name_arms=True), comparison.recommendation])


def print_difference(result: Difference | Ranking) -> None:
    """Prints what `compare` found: the questions that changed, or a table of the arms, and then the verdict."""
    if isinstance(result, Difference):
        measure = FLIPPED if result.measure == GAP else result.measure
        _say(_change_lines(f"{measure.capitalize()} more often in {result.second}", result.worse))
        _say(_change_lines(f"{measure.capitalize()} more often in {result.first}", result.better))
    else:
        _say([_CELLS.format(result.arms[0].first)])
        _print_table(_ranking_table(result).for_readers)
    _say([*result.notes, result.sentence()])


def _say(lines: Iterable[str]) -> None:
    out = console()
    for line in lines:
        say(out, line)


def _ranking_table(ranking: Ranking) -> Table:
    """Returns the table of arms without the columns that all rows share: the other arm, the measure and N."""
    table = arms_table(ranking.arms)
    kept: dict[int, Column] = {}
    for index, column in enumerate(table.columns):
        if column.group or column.name == "arm":
            kept[index] = column
        elif column.name in ("its share", "change"):
            kept[index] = replace(column, group=f"{ranking.measure} by N = {ranking.n}")
    return Table("", "", list(kept.values()), [[row[index] for index in kept] for row in table.rows])


def _change_lines(heading: str, changes: Sequence[Changed]) -> Iterator[str]:
    if not changes:
        return
    yield f"{heading}: {len(changes)}"
    for change in changes[:_CHANGES_SHOWN]:
        n = change.after if change.before is None else change.before
        yield f"  {shortened(change.question)} (from N = {n})"
        if change.reply_before is not None and change.reply_after is not None:
            yield f'    "{change.reply_before.strip()}" → "{change.reply_after.strip()}"'
    if len(changes) > _CHANGES_SHOWN:
        yield f"  {len(changes) - _CHANGES_SHOWN} more; --json lists them all."


def _print_table(table: Table) -> None:
    """Prints a table in as many parts as the terminal's width needs. A value and its change share one column."""
    texts = [[_cell_text(column, cell) for column, cell in zip(table.columns, row, strict=True)] for row in table.rows]
    widths = {}
    for index, column in enumerate(table.columns):
        least_width = 0 if column.group else _HEADING
        widths[column] = 2 + max(least_width, *(len(row[index]) for row in texts))
    for indices in table.column_sets(widths.__getitem__, console().width - 2):
        groups = [list(group) for _, group in groupby(indices, lambda index: table.columns[index].group or index)]
        first_columns = [table.columns[group[0]] for group in groups]
        headings = [column.group or column.heading for column in first_columns]
        rows = [[_joined(row, group) for group in groups] for row in texts]
        print_table(console(), headings, rows, left=len(groups))


def _joined(texts: Sequence[str], indices: Sequence[int]) -> str:
    return " ".join(texts[index] for index in indices).rstrip()


def _cell_text(column: Column, cell: Cell) -> str:
    """Returns a cell as the terminal shows it: a share as its counts, and a change with its interval."""
    text, interval = column.show(cell)
    is_change = bool(column.better)
    if not isinstance(cell, Share) or not cell:
        return "" if is_change else text
    if column.format == SIGNED:
        return f"{text} ({interval.replace(' to', ',')})" if is_change and interval else text
    if is_change:
        change, low, high = cell.in_points
        return f"{round(change):+d} ({round(low):+d}, {round(high):+d})"
    return f"{cell.count:{len(str(cell.of))}}/{cell.of}"
