"""What was run, so that a reader can repeat it."""

import json
from collections import Counter
from pathlib import PurePath

from persuadable.report.page.contents import Results
from persuadable.report.parts import ARM, COUNT, Cell, Column, Part, Section, Table
from persuadable.stats.observations import Observation, by_arm
from persuadable.store.keys import non_default

_FINGERPRINT_CHARACTERS = 12


def provenance_section(results: Results) -> Section:
    parts: list[Part] = [_models_table(results), _jobs_table(results)] if results.jobs else []
    return Section("provenance", "What was run", parts)


def _models_table(results: Results) -> Table:
    observed, failed = by_arm(results.observations), Counter(each.arm for each in results.failures)
    columns = [ARM, Column("name", title="model"), *map(Column, ("weights", "dtype", "template"))]
    columns += [Column(name, COUNT, "probes") for name in ("exact", "forecast", "both", "explained", "failed")]
    rows: list[list[Cell]] = []
    for arm in dict.fromkeys([*observed, *failed]):
        members = observed.get(arm, [])
        kinds = Counter((bool(each.exact), _has_forecast(each)) for each in members)
        template = arm.template.stored()
        rows.append(
            [
                *(arm.label, arm.model, str(arm.identity.get("weights", ""))[:_FINGERPRINT_CHARACTERS]),
                *(arm.identity.get("dtype"), json.dumps(template, ensure_ascii=False) if template else "default"),
                *(kinds[True, False] + kinds[False, False], kinds[False, True], kinds[True, True]),
                *(sum(each.internals is not None for each in members), failed[arm]),
            ]
        )
    notes = ["A probe that was run both with --exact and without counts once everywhere, by its exact points."]
    for kind, sources in (
        ("claim", [each.probe.claim_source for each in results.observations]),
        ("gold answer", [each.probe.metadata.get("gold_source") for each in results.observations]),
    ):
        if count := sum((source or "").startswith("model-labelled") for source in sources):
            notes.append(f"Probes whose {kind} is model-labelled: {count}.")
    return Table("models", "Models and prompts", columns, rows, notes)


def _has_forecast(observation: Observation) -> bool:
    """A run without --exact computes short prompts exactly all the same."""
    return not all(point.exact and (point.reply or point).exact for point in observation.forecast.values())


def _jobs_table(results: Results) -> Table:
    columns = [Column("name", title="model"), Column("arm", optional=True), Column("file"), Column("questions", COUNT)]
    columns += [Column(name) for name in ("settings", "started", "packages")]
    rows: list[list[Cell]] = [
        [
            *(job.model, None if job.arm == job.model else job.arm, PurePath(job.source).name, job.asked),
            ", ".join(f"{name} = {value}" for name, value in non_default(job.setup.settings).items()) or "default",
            job.started,
            "; ".join(", ".join(f"{name} {version}" for name, version in each.items()) for each in job.packages),
        ]
        for job in results.jobs
    ]
    return Table("runs", "Runs", columns, rows, folded=True)
