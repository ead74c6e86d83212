"""`DIR` or `DIR:ARM`, as users name stored results."""

import os
from collections.abc import Sequence
from pathlib import Path

from persuadable.stats.arm_results import ArmResults
from persuadable.stats.observations import observation_of
from persuadable.store.arm_names import find_arm
from persuadable.store.folder import holds_run
from persuadable.store.job import Job
from persuadable.store.legacy import read_comparisons
from persuadable.store.reader import Run, read_run
from persuadable.support.errors import Refusal

Place = str | os.PathLike[str]


def split_place(place: Place) -> tuple[Path, str | None]:
    """Splits `DIR:ARM` into folder and arm. Both may have colons, so the longest folder that exists is meant."""
    if not isinstance(place, str | os.PathLike):
        raise Refusal(f"Name results as DIR or DIR:ARM, not with a {type(place).__name__}.")
    parts = os.fspath(place).split(":")
    for count in range(len(parts), 0, -1):
        folder = ":".join(parts[:count])
        if os.path.isdir(folder):
            return Path(folder), ":".join(parts[count:]) or None
    return Path(place), None


def open_run(place: Place) -> tuple[Run, str | None]:
    """Returns the run at a place, and the arm that the place names, if it names one."""
    folder, wanted = split_place(place)
    if not holds_run(folder) and read_comparisons(folder):
        raise Refusal(f"{folder} has only the totals of an earlier `defend`; repeat that command to store its arms.")
    run = read_run(folder)
    return run, None if wanted is None else find_arm(wanted, run.arms, folder)


def open_arm(place: Place) -> tuple[Run, str]:
    """Returns the run at a place, and the arm that the place names or else the run's only one."""
    run, arm = open_run(place)
    if arm is not None:
        return run, arm
    folder, _ = split_place(place)
    if not run.arms:
        raise Refusal(f"{folder} has no results; finish that run first.")
    if len(run.arms) > 1:
        raise Refusal(f"{folder} has the arms {', '.join(run.arms)}; name one, as in {folder}:{run.arms[0]}.")
    return run, run.arms[0]


def read_arm(label: str, run: Run, jobs: Sequence[Job]) -> ArmResults:
    """Reads the probes of an arm's jobs. A question that several of the jobs have counts as the latest has it."""
    observations = []
    in_later_jobs: set[str] = set()
    for job in sorted(jobs, key=lambda job: job.sequence, reverse=True):
        in_this_job = set()
        for probe in run.probes_of(job):
            if probe.record_key not in in_later_jobs:
                in_this_job.add(probe.record_key)
                observations.append(observation_of(probe, brief=True))
        in_later_jobs |= in_this_job
    return ArmResults(label, observations)
