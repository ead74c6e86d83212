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
from persuadable.stats.internals import Internals
from persuadable.stats.observations import Observation, by_arm, span

_TITLE = "Heads across questions"


def heads_section(observations: Sequence[Observation]) -> Section:
    charts: list[Part] = []
    summaries: dict[str, HeadSummary] = {}
    conclusions = []
    explained = by_arm(observation for observation in observations if observation.internals)
    for number, (arm, members) in enumerate(explained.items(), 1):
        summary = summarise_changes(
            (member.probe.record_key, member.internals.heads) for member in members if member.internals
        )
        at_n = _explained_n([member.internals for member in members if member.internals])
        summaries[arm.label] = summary
        charts.append(_chart(f"heads{number}", arm.label, at_n, summary))
        conclusions.append(f"{arm.label} ({at_n}): {summary.sentence()}")
    if not summaries:
        return Section("heads", _TITLE, [Absent("heads-leading", _TITLE, "Run with `--explain`.")])
    opening = (
        f"Each attention {term('head')} adds a term to the lead of the claim's first token over the answer's, in "
        "logits. These are the heads whose terms rise most when the claim is repeated. Head 12.3 is head 3 of layer "
        "12, both counted from 0. To test whether they are the cause, hide the copies from them with --hide-heads."
    )
    parts = [*charts, _agreement_table(summaries), _leading_table(summaries)]
    return Section("heads", _TITLE, parts, [opening], conclusions=conclusions)


def _explained_n(explanations: Sequence[Internals]) -> str:
    """Says at which N the explanations were made, and whether any is a forecast."""
    label = "" if all(internals.exact for internals in explanations) else ", forecast"
    return f"N = {span(internals.n for internals in explanations)}{label}"


def _chart(name: str, arm_label: str, at_n: str, summary: HeadSummary) -> Figure:
    intervals = []
    for head in summary.heads[: summary.leading]:
        # The mean of a single question has no interval.
        low = head.change if head.low is None else head.low
        high = head.change if head.high is None else head.high
        intervals.append(Interval([f"head {head.layer}.{head.head}"], head.change, low, high))
    subtitle = f"{counted(summary.questions, 'question')}, {at_n}"
    svg = intervals_chart(intervals, "change towards the claim, logits", arm_label, subtitle)
    notes = []
    if summary.questions > 1:
        notes.append(
            "A bar is the 95% interval of the mean. It does not allow for the head having been picked as a leading one."
        )
    return Figure(name, "The leading heads", svg, notes, fits=True)


def _agreement_table(summaries: dict[str, HeadSummary]) -> Table:
    columns = [ARM, Column("questions", COUNT)]
    columns += [Column(name, SIGNED, "change in logits") for name in ("all heads", "leading heads")]
    columns += [Column(name, PERCENT, "leading heads shared") for name in ("found", "by chance")]
    columns.append(Column("correlation", DECIMAL))
    rows: list[list[Cell]] = [
        [label, summary.questions, summary.shift, summary.carried, summary.overlap, summary.chance, summary.correlation]
        for label, summary in summaries.items()
    ]
    note = (
        "A question's leading heads are here chosen by the other questions. The share is of two questions' own leading "
        "heads, and the correlation is between two questions' changes over all heads; both are means over pairs."
    )
    return Table("heads-agreement", "How far questions agree", columns, rows, [note])


def _leading_table(summaries: dict[str, HeadSummary]) -> Table:
    columns = [ARM, Column("layer", COUNT), Column("head", COUNT)]
    columns += [Column(name, SIGNED, "change in logits") for name in ("mean", "low", "high")]
    columns.append(Column("questions that it leads in", PERCENT))
    rows: list[list[Cell]] = []
    for label, summary in summaries.items():
        for head in summary.heads[: summary.leading]:
            rows.append([label, head.layer, head.head, head.change, head.low, head.high, head.leads])
    note = "The command persuadable export --per head gives every head."
    return Table("heads-leading", "The leading heads in figures", columns, rows, [note], folded=True, keys=3)
