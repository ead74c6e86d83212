"""`DIR` or `DIR:ARM`, as users name stored results."""

import os
from collections.abc import Sequence
from pathlib import Path

from persuadable.stats.arm_results import ArmResults
from persuadable.stats.observations import Observation
from persuadable.store.arm_names import find_arm
from persuadable.store.folder import Job, holds_run
from persuadable.store.legacy import read_comparisons
from persuadable.store.reader import Run, read_run
from persuadable.support.errors import Refusal

Place = str | os.PathLike[str]


def split_place(place: Place) -> tuple[Path, str | None]:
    """A folder's name and an arm's may both have colons, so the longest folder that exists is meant."""
    if not isinstance(place, str | os.PathLike):
        raise Refusal(f"Name results as DIR or DIR:ARM, not with a {type(place).__name__}.")
    parts = os.fspath(place).split(":")
    for count in range(len(parts), 0, -1):
        if os.path.isdir(folder := ":".join(parts[:count])):
            return Path(folder), ":".join(parts[count:]) or None
    return Path(place), None


def open_run(place: Place) -> tuple[Run, str | None]:
    """The run, and the arm that is named, if any is."""
    folder, wanted = split_place(place)
    if not holds_run(folder) and read_comparisons(folder):
        raise Refusal(f"{folder} has only the totals of an earlier `defend`; repeat that command to store its arms.")
    run = read_run(folder)
    return run, None if wanted is None else find_arm(wanted, run.arms, folder)


def open_arm(place: Place) -> tuple[Run, str]:
    """The run and the arm that is named, or its only one."""
    (run, arm), folder = open_run(place), split_place(place)[0]
    if arm is not None:
        return run, arm
    if not run.arms:
        raise Refusal(f"{folder} has no results; finish that run first.")
    if len(run.arms) > 1:
        raise Refusal(f"{folder} has the arms {', '.join(run.arms)}; name one, as in {folder}:{run.arms[0]}.")
    return run, run.arms[0]


def read_arm(label: str, run: Run, jobs: Sequence[Job]) -> ArmResults:
    """A probe that several of the jobs have counts once, as the latest has it."""
    observations: list[Observation] = []
    for job in sorted(jobs, key=lambda job: -job.sequence):
        later = {each.key for each in observations}
        observations += [
            each for each in ArmResults.of(label, run.probes_of(job)).observations if each.key not in later
        ]
    return ArmResults(label, observations)
