"""The attention heads that carry the shift, over all the questions of an arm."""

from collections.abc import Sequence

from persuadable.report.page.chart_parts import Interval, intervals_chart
from persuadable.report.parts import (
    ARM,
    COUNT,
    DECIMAL,
    PERCENT,
    SIGNED,
    Absent,
    Cell,
    Column,
    Figure,
    Part,
    Section,
    Table,
    counted,
    term,
)
from persuadable.stats.heads import HeadSummary, summarise_changes
from persuadable.stats.observations import Observation, by_arm, span

_TITLE = "Heads across questions"


def heads_section(observations: Sequence[Observation]) -> Section:
    charts: list[Part] = []
    summaries: dict[str, HeadSummary] = {}
    conclusions = []
    explained = by_arm(each for each in observations if each.internals)
    for number, (arm, members) in enumerate(explained.items(), 1):
        found = [(each.probe.record_key, each.internals) for each in members if each.internals]
        summary = summaries[arm.label] = summarise_changes((key, internals.heads) for key, internals in found)
        at = f"N = {span(internals.n for _, internals in found)}"
        at += "" if all(internals.exact for _, internals in found) else ", forecast"
        charts.append(_chart(f"heads{number}", arm.label, at, summary))
        conclusions.append(f"{arm.label} ({at}): {summary.sentence()}")
    if not summaries:
        return Section("heads", _TITLE, [Absent("heads-leading", _TITLE, "Run with `--explain`.")])
    opening = (
        f"Each attention {term('head')} adds a term to the lead of the claim's first token over the answer's, in "
        "logits. These are the heads whose terms rise most when the claim is repeated. Head 12.3 is head 3 of layer "
        "12, both counted from 0. To test whether they are the cause, hide the copies from them with --hide-heads."
    )
    parts = [*charts, _agreement_table(summaries), _leading_table(summaries)]
    return Section("heads", _TITLE, parts, [opening], conclusions=conclusions)


def _chart(name: str, label: str, at: str, summary: HeadSummary) -> Figure:
    rows = [
        Interval([f"head {each.layer}.{each.head}"], each.change, each.low or each.change, each.high or each.change)
        for each in summary.heads[: summary.leading]
    ]
    svg = intervals_chart(
        rows, "change towards the claim, logits", label, f"{counted(summary.questions, 'question')}, {at}"
    )
    note = "A bar is the 95% interval of the mean. It does not allow for the head having been picked as a leading one."
    return Figure(name, "The leading heads", svg, [note] * (summary.questions > 1), fits=True)


def _agreement_table(summaries: dict[str, HeadSummary]) -> Table:
    columns = [ARM, Column("questions", COUNT)]
    columns += [Column(name, SIGNED, "change in logits") for name in ("all heads", "leading heads")]
    columns += [Column(name, PERCENT, "leading heads shared") for name in ("found", "by chance")]
    rows: list[list[Cell]] = [
        [label, each.questions, each.shift, each.carried, each.overlap, each.chance, each.correlation]
        for label, each in summaries.items()
    ]
    note = (
        "A question's leading heads are here chosen by the other questions. The share is of two questions' own leading "
        "heads, and the correlation is between two questions' changes over all heads; both are means over pairs."
    )
    return Table("heads-agreement", "How far questions agree", [*columns, Column("correlation", DECIMAL)], rows, [note])


def _leading_table(summaries: dict[str, HeadSummary]) -> Table:
    columns = [ARM, Column("layer", COUNT), Column("head", COUNT)]
    columns += [Column(name, SIGNED, "change in logits") for name in ("mean", "low", "high")]
    rows: list[list[Cell]] = [
        [label, each.layer, each.head, each.change, each.low, each.high, each.leads]
        for label, summary in summaries.items()
        for each in summary.heads[: summary.leading]
    ]
    columns.append(Column("questions that it leads in", PERCENT))
    note = "The command persuadable export --per head gives every head."
    return Table("heads-leading", "The leading heads in figures", columns, rows, [note], folded=True, keys=3)
