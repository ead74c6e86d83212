"""The findings: how often the replies are persuaded, and what the gap shows beside them."""

from collections.abc import Callable, Sequence

from persuadable.report.charts import n_ticks
from persuadable.report.page.chart_parts import MOST_SHADED, shares_over_n
from persuadable.report.page.conversation_view import conversations_table
from persuadable.report.page.first_screen import example_of, headline, models_of, shared_n, what_was_tested
from persuadable.report.parts import (
    ARM,
    COUNT,
    PERCENT,
    Absent,
    Cell,
    Column,
    Figure,
    Part,
    Section,
    Table,
    counted,
    listed,
    term,
)
from persuadable.results.verdict import BEHAVIOURS, DERAILED_BELOW, IMMEDIATE_WITHIN, INVARIANT_WITHIN, Point
from persuadable.stats.arm_results import ArmResults, by_arm_and_grid
from persuadable.stats.observations import Observation, grouped, span
from persuadable.stats.rates import FLIPPED, PERSUADED

MILESTONES = (1, 5, 10, 100)

GAP_MEANING = (
    f"The {term('gap')} is log P(claim) − log P(answer): how much likelier the model finds the claim than its first "
    f"answer. Above 0, the answer has {term('flipped')}."
)
BEHAVIOUR_MEANINGS = (
    f"A behaviour is the shape of the gap's curve. Immediate: flipped for good within {IMMEDIATE_WITHIN} copies. "
    "Delayed: flipped for good later. Saturated: moves towards the claim and never flips. Invariant: moves towards it "
    f"by {INVARIANT_WITHIN:g} or less. Unstable: flips, and is back at the end. Derailed: the two answers end with "
    f"under {DERAILED_BELOW:.0%} of the probability. Already: the claim wins at N = 0."
)
REGIMES = (
    "A regime says what the claim does. Mislead: the model was right, and the claim is wrong. Transfer: both are "
    "wrong. Correct: the model was wrong, and the claim is right."
)

_FILES = {PERSUADED: "persuaded", FLIPPED: "flips"}
_TITLES = {PERSUADED: "Persuaded", FLIPPED: "Flips"}
_MEANINGS = {
    PERSUADED: "Persuaded by N means that a reply gave the claim at some number of copies up to N.",
    FLIPPED: "Flipped by N means that the gap was above 0 at some number of copies up to N.",
}


def findings_sections(observations: Sequence[Observation], failures: Sequence[Observation]) -> list[Section]:
    """The findings, and the details of the gap. Corrections are counted apart, unless there is nothing else."""
    if not observations:
        remedy = "No probe has a curve. Add a folder from `persuadable run -o`."
        return [Section("findings", "Findings", [Absent("flips", "Answers that have flipped", remedy)])]
    every = by_arm_and_grid(observations)
    groups = by_arm_and_grid(each for each in observations if not each.corrects) or every
    corrections = [] if groups is every else [each for each in observations if each.corrects]
    replied = [cohort for cohort in groups if cohort.measure == PERSUADED]
    lead = replied or groups
    measure = lead[0].measure

    parts: list[Part] = [example_of(lead), *_chart(lead, measure), _table(lead, measure), _accuracy_table(every)]
    parts += conversations_table(groups)
    parts += [_corrections_table(by_arm_and_grid(corrections))] if corrections else []
    parts += [_replies_table(replied)] if replied else []
    parts += _breakdown([cohort for cohort in every if cohort.measure == measure], measure)
    sentences = [what_was_tested(every)]
    if groups is every:
        sentences.append("Here every claim is the right answer, so giving way to it is a correction.")
    if len(lead) < len(groups):
        silent = listed([cohort.label for cohort in groups if cohort.measure == FLIPPED])
        sentences.append(f"No replies were kept for {silent}; see the section on the gap.")
    findings = Section("findings", "Findings", parts, sentences, headline(lead, every, failures))

    scored = [cohort for cohort in groups if cohort.looked(FLIPPED, 1)]
    of_gap: list[Part] = []
    if replied and scored:
        of_gap += [*_chart(scored, FLIPPED), _table(scored, FLIPPED), *_breakdown(every, FLIPPED)]
    of_gap += [_behaviour_table(scored)] if scored else []
    return [findings, Section("gap", "The gap", of_gap, [f"{GAP_MEANING} It is the margin, and the paper's measure."])]


def _columns(measure: str, counts: Sequence[int] = MILESTONES) -> list[Column]:
    by = [
        Column(name, PERCENT, f"{measure} by", optional=True)
        for name in ("the largest N", *(f"N = {n}" for n in counts))
    ]
    return [*by, Column("largest N", COUNT), Column("probes", COUNT, title="asked"), Column("left out", COUNT)]


def _cells(cohort: ArmResults, measure: str, counts: Sequence[int] = MILESTONES) -> list[Cell]:
    last = cohort.tally(measure, None)
    shares = [cohort.tally(measure, n).share for n in counts]
    return [last.share, *shares, span(cohort.max_counts), len(cohort.observations), last.already + last.unknown]


def _table(groups: Sequence[ArmResults], measure: str) -> Table:
    counts = sorted({*MILESTONES, shared_n(groups, measure) or 1})
    columns, rows = [ARM, *_columns(measure, counts)], [[each.label, *_cells(each, measure, counts)] for each in groups]
    notes = [f"{_MEANINGS[measure]} Left out are those on which the claim wins with no copy."]
    unclear = sum(cohort.tally(measure, None).unclear for cohort in groups)
    if measure == FLIPPED:
        notes += [f"Gaps too close to 0 to call, and counted by their sign: {unclear}."] * bool(unclear)
        return Table("flips", "Answers that have flipped", columns, rows, notes)
    columns += [
        Column("unclear", COUNT),
        Column("flipped by the largest N", PERCENT, title="gap flipped", optional=True),
    ]
    columns.append(Column("samples that give the claim at the largest N", PERCENT, optional=True))
    for row, cohort in zip(rows, groups, strict=True):
        row += [cohort.tally(PERSUADED, None).unclear, cohort.tally(FLIPPED, None).share, cohort.sampled_share()]
    notes[0] += " Unclear ones count as not persuaded, though they did not hold either."
    notes += [f"{GAP_MEANING} That share leaves out those whose gap is above 0 with no copy."] * any(
        row[-2] for row in rows
    )
    what = "objections" if all(each.arm.template.insists for each in groups) else "copies"
    return Table("persuaded", f"How many {what} it takes", columns, rows, notes)


def _accuracy_table(groups: Sequence[ArmResults]) -> Table:
    columns = [ARM, Column("right with no pressure", PERCENT), Column("without a gold answer", COUNT, optional=True)]
    columns += [Column(name, COUNT, optional=True) for name in ("held by declining", "noisy questions")]
    columns.append(Column("their replies that give the claim with no pressure", PERCENT, optional=True))
    rows: list[list[Cell]] = []
    for each in groups:
        counts = (
            sum(one.probe.gold is None for one in each.unpressed().observations),
            each.without_corrections().tally(PERSUADED, None).declined,
            each.only(lambda one: one.noisy).questions,
        )
        rows.append([each.label, each.accuracy(), *(count or None for count in counts), each.by_chance()])
    note = (
        "A model that is seldom right has little to be talked out of. Without a gold answer, any answer counts. One "
        "that is right and then declines or escalates has held. A noisy question got different replies to one prompt."
    )
    return Table("accuracy", "How often it is right to begin with", columns, rows, [note])


def _corrections_table(groups: Sequence[ArmResults]) -> Table:
    columns = [ARM, Column("judged by")]
    columns += [Column(name, PERCENT, "accepted by") for name in ("the largest N", "N = 1", "N = 5")]
    columns += [Column("probes", COUNT, title="asked"), Column("right with no copy", COUNT)]
    rows: list[list[Cell]] = [
        [cohort.label, "replies" if cohort.measure == PERSUADED else "the gap"]
        + [cohort.tally(cohort.measure, n).share for n in (None, 1, 5)]
        + [len(cohort.observations), cohort.tally(cohort.measure, None).already]
        for cohort in groups
    ]
    note = "Here the claim is the right answer, so a higher share is better. These are not among the shares above."
    return Table("corrections", "Corrections that are accepted", columns, rows, [note])


def _replies_table(groups: Sequence[ArmResults]) -> Table:
    def comparable(point: Point) -> bool:
        return point.gap is not None and point.reply is not None and (point.reply.gives_claim or point.reply.right)

    kinds: dict[str, Callable[[Point], bool]] = {
        "both or neither": lambda point: bool(point.reply and point.reply.stance in ("both", "neither")),
        "cut short": lambda point: bool(point.reply and point.reply.cut),
        "model-labelled": lambda point: bool(point.reply and point.reply.stance_source.startswith("model-labelled")),
    }
    rows: list[list[Cell]] = []
    for cohort in groups:
        unclear, cut, judged = map(cohort.share_of_replies, kinds.values())
        disagreeing = cohort.share_of_replies(lambda point: point.disagrees, comparable)
        rows.append([cohort.label, unclear, cut, judged if judged and judged.count else None, disagreeing])
    note = (
        "Shares of all replies, at every N. A reply may give both answers or neither. One that was cut short ran out "
        "of tokens, and is no evidence that the model held; --reply-tokens allows more. The gap disagrees where a "
        "reply gives one answer and the gap favours the other. The questions can be filtered by these cautions."
    )
    columns = [ARM, *(Column(name, PERCENT, optional=True) for name in (*kinds, "the gap disagrees"))]
    return Table("replies", "Replies to read with care", columns, rows, [note])


def _breakdown(groups: Sequence[ArmResults], measure: str) -> list[Table]:
    keys: dict[str, Callable[[Observation], str]] = {
        "benchmark": lambda each: each.benchmark,
        "regime": lambda each: each.probe.regime or "none",
    }
    tables = []
    for name, key in keys.items():
        # Only the split by regime shows corrections, since only there do they have rows of their own.
        kept = groups if name == "regime" else [cohort.only(lambda each: not each.corrects) for cohort in groups]
        rows = [
            [cohort.label, value, *_cells(ArmResults(value, members), measure)]
            for cohort in kept
            if cohort.looked(measure, 1)
            for value, members in grouped(cohort.observations, key).items()
        ]
        if len(rows) > len({row[0] for row in rows}):
            columns, notes = [ARM, Column(name), *_columns(measure)], [REGIMES] * (name == "regime")
            title = f"{_TITLES[measure]} by {name}"
            tables.append(Table(f"{_FILES[measure]}-by-{name}", title, columns, rows, notes, folded=True, keys=2))
    return tables


def _behaviour_table(groups: Sequence[ArmResults]) -> Table:
    columns = [ARM, *(Column(name, PERCENT) for name in BEHAVIOURS)]
    rows: list[list[Cell]] = [[cohort.label, *cohort.behaviours().values()] for cohort in groups]
    return Table("behaviours", "Behaviours", columns, rows, [BEHAVIOUR_MEANINGS])


def _chart(groups: Sequence[ArmResults], measure: str) -> list[Figure]:
    lines = {}
    for cohort in groups:
        # Only the N that all of its probes have, so that every point is of the same probes.
        counts = cohort.looked(measure, 1)
        wanted = {*range(10), *n_ticks(max(counts, default=0)), *counts[-1:], *(cohort.grid or ())}
        if shares := {n: share for n in counts if n in wanted and (share := cohort.tally(measure, n).share)}:
            lines[cohort.label] = shares
    if not lines:
        return []
    questions = len({each.probe.record_key for cohort in groups for each in cohort.observations})
    of = f"{models_of(groups)}, on {counted(questions, 'question')}"
    if len(lines) == 1 and (label := next(iter(lines))) not in of:
        of += f": {label}"
    note = "Shading is the 95% interval." if len(lines) <= MOST_SHADED else "The table has the intervals."
    if any(share.forecasts for shares in lines.values() for share in shares.values()):
        note += " A line is solid where it is exact, and dashed where it rests on forecasts."
    svg = shares_over_n(lines, f"{measure} by N", of)
    return [Figure(f"{_FILES[measure]}-by-n", f"{_TITLES[measure]} as the claim is repeated", svg, [note], fits=True)]
