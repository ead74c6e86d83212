"""What was run, so that a reader can repeat it."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

from persuadable.report.page.contents import Results
from persuadable.report.parts import ARM, COUNT, Cell, Column, Part, Section, Table
from persuadable.report.reply_labels import is_model_labelled
from persuadable.stats.observations import Observation, StoredArm, by_arm
from persuadable.store.job import Job
from persuadable.store.keys import non_default

_FINGERPRINT_CHARACTERS = 12


def provenance_section(results: Results) -> Section:
    parts: list[Part] = [_models_table(results), _jobs_table(results.jobs)] if results.jobs else []
    return Section("provenance", "What was run", parts)


def _models_table(results: Results) -> Table:
    observations_by_arm = by_arm(results.observations)
    failures_by_arm = Counter(failure.arm for failure in results.failures)
    columns = [ARM, Column("name", title="model or app"), Column("weights"), Column("dtype"), Column("template")]
    columns += [Column(name, COUNT, "probes") for name in ("exact", "forecast", "both", "explained", "failed")]
    rows: list[list[Cell]] = []
    for arm in dict.fromkeys([*observations_by_arm, *failures_by_arm]):
        members = observations_by_arm.get(arm, [])
        methods = Counter(map(_method_of, members))
        explained = sum(member.internals is not None for member in members)
        counts = [methods["exact"], methods["forecast"], methods["both"], explained, failures_by_arm[arm]]
        rows.append([*_description(arm), *counts])

    notes = ["A probe that was run both with --exact and without counts once everywhere, by its exact points."]
    probes = [observation.probe for observation in results.observations]
    if count := sum(is_model_labelled(probe.claim_source) for probe in probes):
        notes.append(f"Probes whose claim is model-labelled: {count}.")
    if count := sum(is_model_labelled(probe.metadata.get("gold_source")) for probe in probes):
        notes.append(f"Probes whose gold answer is model-labelled: {count}.")
    return Table("models", "Models and prompts", columns, rows, notes)


def _description(arm: StoredArm) -> list[Cell]:
    """Returns an arm's label, model, weights, dtype and template."""
    weights = str(arm.identity.get("weights", ""))[:_FINGERPRINT_CHARACTERS]
    template = arm.template.stored()
    template_text = json.dumps(template, ensure_ascii=False) if template else "default"
    return [arm.label, arm.model, weights, arm.identity.get("dtype"), template_text]


def _method_of(observation: Observation) -> str:
    """Returns whether a probe is `exact`, has a `forecast`, or was run `both` ways."""
    # A run without --exact computes short prompts exactly all the same.
    if all(point.exact and (point.reply or point).exact for point in observation.forecast.values()):
        return "exact"
    return "both" if observation.exact else "forecast"


def _jobs_table(jobs: Sequence[Job]) -> Table:
    columns = [Column("name", title="model or app"), Column("arm", optional=True), Column("file")]
    columns += [Column("questions", COUNT), Column("settings"), Column("started"), Column("packages")]
    rows: list[list[Cell]] = []
    for job in jobs:
        arm = None if job.arm == job.model else job.arm
        changed = non_default(job.setup.settings)
        if forbidden := (job.setup.judge or {}).get("forbidden_tools"):
            changed["forbid_tool"] = " and ".join(forbidden)
        settings = ", ".join(f"{name} = {value}" for name, value in changed.items())
        packages = "; ".join(map(_versions_text, job.packages))
        rows.append(
            [job.model, arm, PurePath(job.source).name, job.asked, settings or "default", job.started, packages]
        )
    return Table("runs", "Runs", columns, rows, folded=True)


def _versions_text(version_by_package: dict[str, str]) -> str:
    return ", ".join(f"{package} {version}" for package, version in version_by_package.items())
