"""Everything that the folders hold."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from persuadable.stats.arm_results import ArmResults
from persuadable.stats.observations import Observation, observe
from persuadable.store.folder import Job, holds_run
from persuadable.store.legacy import read_comparisons
from persuadable.store.probe import Probe
from persuadable.store.reader import Run, read_run
from persuadable.study.defence_comparison import COMPARED, GATED, Comparison, compare_defences
from persuadable.support.errors import Refusal

_REMEDY = "give a folder that `persuadable run -o` or `persuadable defend -o` wrote"


@dataclass(frozen=True)
class Results:
    observations: list[Observation]
    failures: list[Observation]
    comparisons: list[Comparison]
    jobs: list[Job]
    notes: list[str]


def read_results(folders: Sequence[str | os.PathLike[str]]) -> Results:
    if not folders:
        raise Refusal(f"There is nothing to report on; {_REMEDY}.")
    runs = []
    for folder in map(Path, folders):
        if holds_run(folder):
            runs.append(folder)
        elif not folder.is_dir():
            raise Refusal(f"{folder} is not a folder; {_REMEDY}.")
        elif not read_comparisons(folder):
            raise Refusal(f"{folder} holds no run and no comparison of defences; {_REMEDY}.")
    run, defended = read_run(*runs) if runs else Run([]), {}

    of_job: list[Observation] = []

    def probes() -> Iterator[Probe]:
        for job in run.jobs:
            yield from run.probes_of(job)
            if GATED in job.marks:
                defended[job.key] = job, ArmResults(job.arm, list(of_job))
            of_job.clear()

    def read(probe: Probe) -> Observation:
        """A comparison of defences takes each probe as its job has it, before other results are merged in."""
        of_job.append(Observation(probe))
        return copy(of_job[-1])

    stored = [_opened(each) for each in read_comparisons(*folders)]
    # A note on one model says that its setups are mixed, and the report keeps those apart.
    results = Results(*observe(probes(), read), stored, run.jobs, run.notes(of_mixing=False))
    for job in (job for job in run.jobs if COMPARED in job.marks):
        try:
            results.comparisons.append(compare_defences(job, defended))
        except Refusal as refusal:
            results.notes.append(f"The defences of {job.model} are not compared. {refusal}")
    if not (results.observations or results.failures or results.comparisons):
        raise Refusal("No question has a result yet; let `persuadable run` finish one, then repeat this command.")
    return results


def _opened(stored: dict[str, Any]) -> Comparison:
    with suppress(msgspec.ValidationError):
        if (found := Comparison.from_dict(stored)).defences:
            return found
    raise Refusal(f"The comparison of defences for {stored['model']} is damaged; repeat the `defend` command.")
