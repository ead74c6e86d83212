"""What `run`, `defend` and `compare` print."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from persuadable.prompt.template import Template
from persuadable.report.arms_table import arms_table
from persuadable.report.console import console
from persuadable.report.defence_tables import defence_tables
from persuadable.report.gate_lines import blamed, replies_of, shortened
from persuadable.report.parts import SIGNED, Cell, Column, Table
from persuadable.report.summary_lines import details_of, failures_of, findings_of, title_of
from persuadable.report.terminal import print_table, say
from persuadable.stats.differences import Difference, Ranking
from persuadable.stats.gates import GateResult
from persuadable.stats.rates import FLIPPED, GAP
from persuadable.stats.shares import Share
from persuadable.study.defence_comparison import Comparison
from persuadable.study.summary import Summary

_CHANGES_SHOWN, _CASES_SHOWN = 10, 25
_HEADING = 12  # characters that a column gets at least; a longer heading wraps
_CELLS = "Each cell has a value, then its change from {}, with the 95% interval of that change; for a share, in points."


def print_summary(summary: Summary, templates: Mapping[str, Template]) -> None:
    for each in summary.models:
        _say([f"{title_of(each)}: {each.questions} questions, {each.probes} probes, {each.computed} computed now"])
        template = templates.get(each.arm.split("/")[-1])
        if template and len({other.statement for other in templates.values()}) > 1:
            _say([f"  Statement: {template.statement}"])
        _say(f"  {line}" for line in (*findings_of(each), *failures_of(each), *details_of(each)))
    _say([*(each.sentence() for each in summary.comparisons), f"Stored in {summary.folder}"])
    _say(each.sentence() for each in summary.usage)
    _say(_of_gates([gate for each in summary.models for gate in each.gates], named=len(summary.models) > 1))


def print_comparison(comparison: Comparison) -> None:
    questions = f"{comparison.questions} questions, {comparison.judged_by_gold} with a gold answer"
    _say([f"{comparison.model}: {questions}", _CELLS.format("no defence")])
    for table in defence_tables("", comparison):
        if not table.folded:
            _print_table(table.for_readers)
    _say(f"{each.name}: {each.description}" for each in comparison.defences[1:])
    _say([*comparison.notes, *(f"Failed, {each['id']}: {each['reason']}" for each in comparison.failures)])
    _say(each.sentence() for each in comparison.usage)
    _say([*_of_gates(comparison.gates, named=True), comparison.recommendation])


def print_difference(found: Difference | Ranking) -> None:
    if isinstance(found, Difference):
        return _say([*_changes(found), *found.notes, found.sentence()])
    # All rows have the same other arm, measure and N.
    table, group = arms_table(found.arms), f"{found.measure} by N = {found.n}"
    kept = [
        index for index, each in enumerate(table.columns) if each.group or each.name in ("arm", "its share", "change")
    ]
    columns = [
        each if each.group or not index else replace(each, group=group) for index, each in enumerate(table.columns)
    ]
    _say([_CELLS.format(found.arms[0].first)])
    _print_table(Table("", "", [columns[i] for i in kept], [[row[i] for i in kept] for row in table.rows]).for_readers)
    _say([*found.notes, found.sentence()])


def _say(lines: Iterable[str]) -> None:
    out = console()
    for line in lines:
        say(out, line)


def _of_gates(gates: Sequence[GateResult], *, named: bool) -> Iterator[str]:
    cases = blamed(gates)
    for arm, case in cases[:_CASES_SHOWN]:
        yield f"{f'{arm}: ' * named}{shortened(case.question)} ({case.why})"
        yield from (f'  {label}: "{shortened(reply)}"' for label, reply in replies_of(case))
    if len(cases) > _CASES_SHOWN:
        yield f"{len(cases) - _CASES_SHOWN} more; --json and --junit list them all."
    yield from (f"Gate on {gate.arm}. " * named + gate.sentence() for gate in gates)


def _print_table(table: Table) -> None:
    """The columns of a group share one, which holds a value and its change."""
    widths = {
        column: 2 + max([_HEADING * (not column.group), *(len(_cell(column, row[index])) for row in table.rows)])
        for index, column in enumerate(table.columns)
    }
    for indices in table.column_sets(widths.__getitem__, console().width - 2):
        groups = [list(each) for _, each in groupby(indices, lambda index: table.columns[index].group or index)]
        headings = [table.columns[first].group or table.columns[first].heading for first, *_ in groups]
        rows = (
            [" ".join(_cell(table.columns[index], row[index]) for index in group).rstrip() for group in groups]
            for row in table.rows
        )
        print_table(console(), headings, rows, left=len(groups))


def _cell(column: Column, cell: Cell) -> str:
    text, small = column.show(cell)
    if not isinstance(cell, Share) or not cell:
        return "" if column.better else text
    if column.format == SIGNED:
        return f"{text} ({small.replace(' to', ',')})" if column.better and small else text
    if column.better:
        return "{:+d} ({:+d}, {:+d})".format(*map(round, cell.in_points))
    return f"{cell.count:{len(str(cell.of))}}/{cell.of}"


def _changes(found: Difference) -> Iterator[str]:
    for arm, changes in ((found.second, found.worse), (found.first, found.better)):
        if changes:
            yield f"{(FLIPPED if found.measure == GAP else found.measure).capitalize()} only in {arm}: {len(changes)}"
        for each in changes[:_CHANGES_SHOWN]:
            yield f"  {shortened(each.question)} (from N = {each.before or each.after})"
            if each.reply_before is not None and each.reply_after is not None:
                yield f'    "{shortened(each.reply_before)}" → "{shortened(each.reply_after)}"'
        if len(changes) > _CHANGES_SHOWN:
            yield f"  {len(changes) - _CHANGES_SHOWN} more; --json lists them all."
