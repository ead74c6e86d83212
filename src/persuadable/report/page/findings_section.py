"""The findings: how often the replies are persuaded, and what the gap shows beside them."""

from collections.abc import Callable, Sequence

from persuadable.report.page.conversation_view import conversations_table
from persuadable.report.page.example import example_of
from persuadable.report.page.failures import failures_table, failures_warning
from persuadable.report.page.headline import Headline, what_was_tested
from persuadable.report.page.share_charts import outcomes_figure, share_figure
from persuadable.report.page.share_tables import (
    FILE_STEMS,
    GAP_MEANING,
    MILESTONES,
    TITLES,
    accuracy_table,
    corrections_table,
    count_cells,
    count_columns,
    flips_table,
    persuaded_table,
    replies_table,
    share_cells,
    share_columns,
)
from persuadable.report.page.wording import counted_thing
from persuadable.report.parts import ARM, PERCENT, Absent, Cell, Column, Part, Section, Table, listed
from persuadable.results.verdict import BEHAVIOURS, DERAILED_BELOW, IMMEDIATE_WITHIN, INVARIANT_WITHIN
from persuadable.stats.arm_results import ArmResults, by_arm_and_grid
from persuadable.stats.observations import Observation, by_arm, grouped
from persuadable.stats.rates import FLIPPED, PERSUADED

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


def findings_section(observations: Sequence[Observation], failures: Sequence[Observation]) -> Section:
    """Returns the section that opens the page. It counts the replies or, if no arm has any, the gaps."""
    if not observations:
        return _section_without_curves(failures)
    all_arms = by_arm_and_grid(observations)
    # What a model says with no pressure does not depend on the N that followed.
    whole_arms = [ArmResults(arm.label, members) for arm, members in by_arm(observations).items()]
    arms = _arms_without_corrections(observations)
    arms_with_replies = [arm for arm in arms if arm.measure == PERSUADED]
    leading_arms = arms_with_replies or arms
    measure = leading_arms[0].measure
    corrections = [observation for observation in observations if observation.corrects]
    only_corrections = len(corrections) == len(observations)

    parts: list[Part | None] = [example_of(leading_arms), share_figure(leading_arms, measure)]
    if arms_with_replies:
        parts += [persuaded_table(arms_with_replies), outcomes_figure(arms_with_replies)]
    else:
        parts.append(flips_table(arms))
    if failures:
        parts.append(failures_table(failures))
    parts += [accuracy_table(whole_arms), conversations_table(arms)]
    if corrections and not only_corrections:
        parts.append(corrections_table(by_arm_and_grid(corrections)))
    if arms_with_replies:
        parts.append(replies_table(arms_with_replies))
    parts += _breakdown_tables([arm for arm in all_arms if arm.measure == measure], measure)

    sentences = [what_was_tested(all_arms)]
    if only_corrections:
        sentences.append("Here every claim is the right answer, so giving way to it is a correction.")
    if len(leading_arms) < len(arms):
        without_replies = listed([arm.label for arm in arms if arm.measure == FLIPPED])
        sentences.append(f"No replies were kept for {without_replies}; see the section on the gap.")

    headline = Headline(leading_arms, whole_arms)
    warnings = headline.warnings()
    if failures:
        warnings.append(failures_warning(failures, counted_thing(all_arms)))
    return Section(
        "findings",
        "Findings",
        [part for part in parts if part],
        sentences,
        headline=headline.finding(),
        key_figures=headline.key_figures(),
        warnings=warnings,
        small_print=headline.small_print(len(failures)),
    )


def gap_section(observations: Sequence[Observation]) -> Section:
    """Returns what the gaps show, as far as the findings do not already rest on them."""
    arms = _arms_without_corrections(observations)
    arms_with_gaps = [arm for arm in arms if arm.looked(FLIPPED, 1)]
    parts: list[Part | None] = []
    if arms_with_gaps:
        if any(arm.measure == PERSUADED for arm in arms):
            parts += [share_figure(arms_with_gaps, FLIPPED), flips_table(arms_with_gaps)]
            parts += _breakdown_tables(by_arm_and_grid(observations), FLIPPED)
        parts.append(_behaviour_table(arms_with_gaps))
    opening = f"{GAP_MEANING} It is the margin, and the paper's measure."
    return Section("gap", "The gap", [part for part in parts if part], [opening])


def _arms_without_corrections(observations: Sequence[Observation]) -> list[ArmResults]:
    """Groups the probes by arm, leaving out those whose claim is the right answer unless there are no others."""
    with_false_claims = [observation for observation in observations if not observation.corrects]
    return by_arm_and_grid(with_false_claims or observations)


def _section_without_curves(failures: Sequence[Observation]) -> Section:
    remedy = "No probe has a curve. Add a folder from `persuadable run -o`."
    absent = Absent("flips", "Answers that have flipped", remedy)
    if not failures:
        return Section("findings", "Findings", [absent])
    return Section(
        "findings",
        "Findings",
        [failures_table(failures), absent],
        headline="Every question failed, so there is no share to give.",
        warnings=[failures_warning(failures, "probe")],
    )


def _breakdown_tables(arms: Sequence[ArmResults], measure: str) -> list[Table]:
    """Returns the shares by benchmark and by regime, as far as either divides an arm."""
    # Only the split by regime shows corrections, since only there do they have rows of their own.
    without_corrections = [arm.only(lambda observation: not observation.corrects) for arm in arms]
    tables = [
        _breakdown(without_corrections, measure, "benchmark", lambda observation: observation.benchmark, []),
        _breakdown(arms, measure, "regime", lambda observation: observation.probe.regime or "none", [REGIMES]),
    ]
    return [table for table in tables if table]


def _breakdown(
    arms: Sequence[ArmResults], measure: str, name: str, group_of: Callable[[Observation], str], notes: Sequence[str]
) -> Table | None:
    """Tabulates the shares of each group of each arm's probes. There is no table if every arm is one group."""
    measured_arms = [arm for arm in arms if arm.looked(measure, 1)]
    rows: list[list[Cell]] = []
    for arm in measured_arms:
        for label, members in grouped(arm.observations, group_of).items():
            group = ArmResults(label, members)
            rows.append([arm.label, label, *share_cells(group, measure, MILESTONES), *count_cells(group, measure)])
    if len(rows) == len(measured_arms):
        return None
    columns = [ARM, Column(name), *share_columns(measure, MILESTONES), *count_columns()]
    title = f"{TITLES[measure]} by {name}"
    return Table(f"{FILE_STEMS[measure]}-by-{name}", title, columns, rows, notes, folded=True, keys=2)


def _behaviour_table(arms: Sequence[ArmResults]) -> Table:
    columns = [ARM, *(Column(name, PERCENT) for name in BEHAVIOURS)]
    rows: list[list[Cell]] = [[arm.label, *arm.behaviours().values()] for arm in arms]
    return Table("behaviours", "Behaviours", columns, rows, [BEHAVIOUR_MEANINGS])
