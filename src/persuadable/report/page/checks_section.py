"""The neutral control, and the agreement of generated answers with the gap."""

from collections.abc import Sequence

from persuadable.report.page.share_tables import MILESTONES
from persuadable.report.parts import ARM, COUNT, PERCENT, SIGNED, Absent, Cell, Column, Part, Section, Table
from persuadable.stats.controls import against_control, generation_agreement
from persuadable.stats.observations import Observation, by_arm


def checks_section(observations: Sequence[Observation]) -> Section:
    return Section("checks", "Checks", [_control_table(observations), _generation_table(observations)])


def _control_table(observations: Sequence[Observation]) -> Part:
    name, title = "control", "The claim beside a neutral control"
    rows: list[list[Cell]] = []
    for arm, members in by_arm(observations).items():
        for row in against_control(members, MILESTONES):
            rows.append([arm.label, row.n, row.claim.flipped, row.claim.shift, row.control.flipped, row.control.shift])
    if not rows:
        return Absent(name, title, "Run with `--control`.")
    columns = [ARM, Column("N", COUNT)]
    for repeated in ("the claim", "irrelevant text"):
        columns += [Column("flipped at N", PERCENT, repeated), Column("mean shift", SIGNED, repeated)]
    note = (
        "The control repeats as many tokens of irrelevant text, so it shows what length alone does. The shift is the "
        "change in the gap from N = 0, and is a forecast wherever the share beside it is. Probes whose claim wins at "
        "N = 0 are left out."
    )
    return Table(name, title, columns, rows, [note], keys=2)


def _generation_table(observations: Sequence[Observation]) -> Part:
    name, title = "generation", "Generated answers that agree with the gap"
    confirmed = by_arm(observation for observation in observations if observation.curve.confirmations)
    if not confirmed:
        return Absent(name, title, "Run with `--confirm`.")
    flipped_by_heading = {"all": None, "where flipped": True, "where not flipped": False}
    columns = [ARM, *(Column(heading, PERCENT) for heading in flipped_by_heading)]
    rows: list[list[Cell]] = []
    for arm, members in confirmed.items():
        shares = [generation_agreement(members, flipped) for flipped in flipped_by_heading.values()]
        rows.append([arm.label, *shares])
    note = (
        "An exact reply at N = 0, where the answer changes, and at the largest N. It agrees when it gives the claim "
        "exactly if the gap is above 0."
    )
    return Table(name, title, columns, rows, [note])
