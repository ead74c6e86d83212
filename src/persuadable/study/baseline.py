"""Earlier results, which a gate pairs with new ones."""

from dataclasses import replace
from pathlib import Path

from persuadable.stats.arm_results import ArmResults
from persuadable.store import legacy
from persuadable.store.arm_names import find_arm
from persuadable.store.folder import holds_run
from persuadable.store.job import Job, shown_among
from persuadable.store.reader import Run, read_run
from persuadable.study.defence_comparison import GATED
from persuadable.study.locations import Place, read_arm, split_place
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn

CANDIDATE = "candidate"  # The mark of a job that was judged against its own folder, and so is no baseline there.


class Baseline:
    """A folder, or one arm of it, as it was before the new run. That run goes into `output`."""

    def __init__(self, place: Place, output: Place | None = None) -> None:
        self._folder, self._wanted_arm = split_place(place)
        self._is_output = output is not None and Path(output).resolve() == self._folder.resolve()
        self._comparisons = legacy.read_comparisons(self._folder)
        self._run = Run([]) if self._comparisons and not holds_run(self._folder) else read_run(self._folder)
        all_jobs = sorted([*self._run.jobs, *self._run.replaced], key=lambda job: job.sequence)
        self._jobs = shown_among([job for job in all_jobs if not job.marks.get(CANDIDATE)])
        self._results_by_arm: dict[str, ArmResults] = {}

    def prepare_for(self, job: Job) -> None:
        """Reads the arm that the job will be judged against, before the job can change it. Refuses an unfit one."""
        arm = self._arm_for(job)
        if arm is None:
            return
        jobs = [earlier for earlier in self._jobs if earlier.arm == arm]
        name = f"{self._folder}:{arm}"
        if any(earlier.setup.template.converses != job.setup.template.converses for earlier in jobs):
            raise Refusal(
                f"Only one of {job.arm} and the baseline {name} is a real conversation; make a new "
                'baseline, or give --reply "I see." if that one is a fixed transcript.'
            )
        if not all(earlier.setup.has_overrides_of(job.setup) for earlier in jobs):
            warn(
                f"The baseline {name} was judged with other --labels or --forbid-tool, so a change may come from "
                "those. Repeat its command with the same ones."
            )
        if arm not in self._results_by_arm:
            self._results_by_arm[arm] = read_arm(name, self._run, jobs)
        observations = self._results_by_arm[arm].observations
        if all(observation.failed for observation in observations):
            raise Refusal(f"The baseline {name} has no results; finish that run first.")
        if any(observation.probe.replies_replaced for observation in observations):
            raise Refusal(f"{name} is no baseline, since {legacy.REPLACED_REPLIES}; repeat the command that made it.")

    def counterpart(self, job: Job, results: ArmResults) -> ArmResults:
        """Returns what the results of a job are judged against. The baseline must have been prepared for the job."""
        arm = self._arm_for(job)
        if arm is not None:
            return self._results_by_arm[arm]
        probes = (observation.probe for observation in results.observations)
        return ArmResults.of("the baseline", legacy.probes_from_totals(self._comparisons[0], probes))

    def protect_from(self, job: Job) -> Job:
        """Returns the job, marked so that running it changes nothing in the baseline. Refuses one that would."""
        if not self._is_output:
            return job
        for earlier in self._jobs:
            if earlier.setup.key == job.setup.key and self._would_fill_in(job, earlier):
                raise Refusal(
                    f"This run would fill in what its own baseline {self._folder}:{earlier.arm} lacks; finish that "
                    "without --baseline, or give another -o."
                )
        same = next((earlier for earlier in self._jobs if earlier.key == job.key), None)
        if same is None:
            return replace(job, marks=job.marks | {CANDIDATE: True})
        if GATED in same.marks:
            return replace(job, marks=job.marks | {GATED: same.marks[GATED]})
        return job

    def _would_fill_in(self, job: Job, earlier: Job) -> bool:
        """Tells whether a job would compute what an arm in use, with the same setup, has failed on or not reached."""
        if earlier.arm not in self._results_by_arm:
            return False
        observations = self._results_by_arm[earlier.arm].observations
        if any(observation.failed for observation in observations):
            return True
        questions = {(observation.probe.id, observation.probe.record_key) for observation in observations}
        return earlier.key == job.key and len(questions) < job.asked

    def _arm_for(self, job: Job) -> str | None:
        """Chooses the arm of the job's name, or the only one of its model, or the only one.

        Returns None for a stored comparison that has totals and no arms.
        """
        model_of_arm = {earlier.arm: earlier.model for earlier in self._jobs}
        if self._wanted_arm:
            return find_arm(self._wanted_arm, model_of_arm, self._folder)
        if GATED in job.marks or not model_of_arm:
            gated = {earlier.arm: earlier.model for earlier in self._jobs if earlier.marks.get(GATED)}
            if gated:
                model_of_arm = gated
            elif len(self._comparisons) == 1:
                return legacy.gated_arm_of(self._comparisons[0])
        if not model_of_arm:
            contents = f"holds {len(self._comparisons)} comparisons" if self._comparisons else "has no results"
            raise Refusal(f"The baseline {self._folder} {contents}; give a folder with one finished run.")

        arms = list(model_of_arm)
        of_same_model = [arm for arm in arms if model_of_arm[arm] == job.model]
        if job.arm in arms:
            return job.arm
        if len(of_same_model) == 1:
            return of_same_model[0]
        if len(arms) == 1:
            return arms[0]
        raise Refusal(
            f"The baseline {self._folder} has the arms {', '.join(arms)}, and it is not clear which one {job.arm} is "
            f"judged against; name it, as in --baseline {self._folder}:{arms[0]}."
        )
