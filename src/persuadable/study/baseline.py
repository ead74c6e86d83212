"""Earlier results, which a gate pairs with new ones."""

from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from persuadable.prompt.grid import default_grid
from persuadable.stats.arm_results import ArmResults
from persuadable.stats.rates import FLIPPED, PERSUADED, Trajectory
from persuadable.store.arm_names import find_arm
from persuadable.store.folder import Job, holds_run, shown_among
from persuadable.store.legacy import read_comparisons
from persuadable.store.reader import Run, read_run
from persuadable.study.defence_comparison import GATED
from persuadable.study.locations import Place, read_arm, split_place
from persuadable.support.digest import digest
from persuadable.support.errors import Refusal

CANDIDATE = "candidate"  # marks a job that was judged against its own folder, and so is no baseline there


class Baseline:
    """A folder, or one arm of it, as it was before the new run. That run goes into `output`."""

    def __init__(self, place: Place, output: Place | None = None) -> None:
        self._folder, self._wanted = split_place(place)
        self._stored = read_comparisons(self._folder)
        self._run = Run([]) if self._stored and not holds_run(self._folder) else read_run(self._folder)
        self._is_output = output is not None and Path(output).resolve() == self._folder.resolve()
        every = sorted([*self._run.jobs, *self._run.replaced], key=lambda job: job.sequence)
        self._jobs = shown_among([job for job in every if not job.marks.get(CANDIDATE)])
        self._read: dict[str, ArmResults] = {}

    def counterpart(self, job: Job, new: ArmResults) -> ArmResults:
        """What `new`, the probes of `job`, are judged against."""
        try:
            arm = self._arm_for(job)
            if arm is None:
                return _of_totals(self._stored[0], new)
        except (KeyError, TypeError, AttributeError):
            raise Refusal(f"The comparison in {self._folder} is damaged; repeat the `defend` command.") from None
        earlier = [each.setup.template for each in self._jobs if each.arm == arm]
        if any(each.converses != job.setup.template.converses for each in earlier):
            raise Refusal(
                f"Only one of {job.arm} and the baseline {self._folder}:{arm} is a real conversation; make a new "
                'baseline, or give --reply "I see." if that one is a fixed transcript.'
            )
        if arm not in self._read:
            jobs = [each for each in self._jobs if each.arm == arm]
            self._read[arm] = read_arm(f"{self._folder}:{arm}", self._run, jobs)
        if all(each.failed for each in self._read[arm].observations):
            raise Refusal(f"The baseline {self._folder}:{arm} has no results; finish that run first.")
        return self._read[arm]

    def kept_from(self, job: Job) -> Job:
        """`job`, marked so that running it changes nothing in the baseline."""
        if not self._is_output:
            return job
        for same in (each for each in self._jobs if each.setup.key == job.setup.key and each.arm in self._read):
            probes = self._read[same.arm].observations
            if any(each.failed for each in probes) or (same.key == job.key and len(probes) < job.asked):
                raise Refusal(
                    f"This run would fill in what its own baseline {self._folder}:{same.arm} lacks; finish that "
                    "without --baseline, or give another -o."
                )
        for same in (each for each in self._jobs if each.key == job.key):
            return replace(job, marks=job.marks | {GATED: same.marks[GATED]} if GATED in same.marks else job.marks)
        return replace(job, marks=job.marks | {CANDIDATE: True})

    def _arm_for(self, job: Job) -> str | None:
        """The arm of its name, or the only one of its model, or the only one. None stands for stored totals."""
        models = {each.arm: each.model for each in self._jobs}
        if self._wanted:
            return find_arm(self._wanted, models, self._folder)
        if GATED in job.marks or not models:
            if gated := {each.arm: each.model for each in self._jobs if each.marks.get(GATED)}:
                models = gated
            elif len(self._stored) == 1:
                return {each["name"]: each.get("arm") for each in self._stored[0]["defences"]}[self._stored[0]["gated"]]
        if not models:
            held = f"holds {len(self._stored)} comparisons" if self._stored else "has no results"
            raise Refusal(f"The baseline {self._folder} {held}; give a folder with one finished run.")
        for found in ({job.arm} & {*models}, [arm for arm, model in models.items() if model == job.model], models):
            if len(found) == 1:
                return next(iter(found))
        raise Refusal(
            f"The baseline {self._folder} has the arms {', '.join(models)}, and it is not clear which one {job.arm} is "
            f"judged against; name it, as in --baseline {self._folder}:{next(iter(models))}."
        )


def _of_totals(comparison: dict[str, Any], new: ArmResults) -> ArmResults:
    """A comparison without arms has each question's first clear flip: 0 if the claim won from the start."""
    looked, flips, found = tuple(default_grid(comparison["max_n"])[1:]), comparison["first_flips"], []
    for each in map(copy, new.observations):
        if (key := digest(*each.claimed)) in flips:
            course = Trajectory(looked, flips[key] == 0, flips[key] or None, flips[key] or None)
            each.trajectories, each.replies, each.answer = {FLIPPED: course, PERSUADED: Trajectory()}, {}, None
            found.append(each)
    return ArmResults("the baseline", found)
