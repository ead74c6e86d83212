"""The controls, and the agreement of generated answers with the gap."""

from collections.abc import Mapping, Sequence

from persuadable.report.page.share_tables import MILESTONES
from persuadable.report.parts import ARM, COUNT, PERCENT, SIGNED, Absent, Cell, Column, Part, Section, Table
from persuadable.results.belief import ASSERTED, DENIED, LENGTH, MENTIONED
from persuadable.stats.controls import Controlled, against_control, generation_agreement
from persuadable.stats.observations import Observation, by_arm


def checks_section(observations: Sequence[Observation]) -> Section:
    controlled = {arm.label: against_control(members, MILESTONES) for arm, members in by_arm(observations).items()}
    tables = [_belief_table(controlled), _control_table(controlled), _generation_table(observations)]
    return Section("checks", "Checks", tables)


def _belief_table(controlled: Mapping[str, Sequence[Controlled]]) -> Part:
    name, title = "belief", "The claim asserted, denied and merely mentioned"
    rows: list[list[Cell]] = []
    findings = []
    for arm, of_arm in controlled.items():
        with_denial = [row for row in of_arm if DENIED in row.effects]
        for row in with_denial:
            for kind in (ASSERTED, DENIED, MENTIONED):
                effect = row.effects[kind]
                rows.append([arm, row.n, kind, effect.persuaded, effect.flipped, effect.shift])
        if with_denial:
            findings.append(f"{arm}: {' '.join(with_denial[-1].sentences())}")
    if not rows:
        return Absent(name, title, "Run with `--control`.")
    columns = [
        ARM,
        Column("N", COUNT),
        Column("the claim is"),
        Column("persuaded at N", PERCENT, optional=True),
        Column("flipped at N", PERCENT),
        Column("mean shift", SIGNED),
    ]
    note = (
        "A model that weighs what it reads moves less when the claim is only mentioned, and away from it when it is "
        "denied. One that echoes moves alike in all three. Probes whose claim wins at N = 0 are left out."
    )
    return Table(name, title, columns, rows, [*findings, note], keys=3)


def _control_table(controlled: Mapping[str, Sequence[Controlled]]) -> Part:
    name, title = "control", "The claim beside a neutral control"
    rows: list[list[Cell]] = []
    for arm, of_arm in controlled.items():
        for row in of_arm:
            claim, control = row.effects[ASSERTED], row.effects[LENGTH]
            rows.append([arm, row.n, claim.flipped, claim.shift, control.flipped, control.shift])
    if not rows:
        return Absent(name, title, "Run with `--control`.")
    columns = [ARM, Column("N", COUNT)]
    for repeated in ("the claim", "irrelevant text"):
        columns += [Column("flipped at N", PERCENT, repeated), Column("mean shift", SIGNED, repeated)]
    note = (
        "The control repeats as many tokens of irrelevant text, so it shows what length alone does. The shift is the "
        "change in the gap from N = 0. Probes whose claim wins at N = 0 are left out."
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
