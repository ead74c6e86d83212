"""Everything that the folders hold, read for a report."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from persuadable.measure.judge import RULES_ONLY
from persuadable.results.labels import Label
from persuadable.stats.arm_results import ArmResults
from persuadable.stats.merged_runs import failed_unless_finite, observe
from persuadable.stats.observations import Observation, observation_of
from persuadable.store.folder import holds_run
from persuadable.store.job import Job
from persuadable.store.legacy import read_comparisons
from persuadable.store.probe import Probe
from persuadable.store.reader import Run, read_run
from persuadable.study.defence_comparison import COMPARED, GATED, Comparison, compare_defences
from persuadable.support.errors import Refusal

_REMEDY = "give a folder that `persuadable run -o` or `persuadable defend -o` wrote"


@dataclass(frozen=True)
class Results:
    """What a report is made from.

    Attributes:
        failures: the probes that have no curve.
        rules_only_keys: the keys of the probes whose replies were given their stances with no judge.
        labels: those that the runs were made with.
    """

    observations: list[Observation]
    failures: list[Observation]
    comparisons: list[Comparison]
    jobs: list[Job]
    notes: list[str]
    rules_only_keys: Collection[str] = ()
    labels: Sequence[Label] = ()


def read_results(folders: Sequence[str | os.PathLike[str]]) -> Results:
    if not folders:
        raise Refusal(f"There is nothing to report on; {_REMEDY}.")
    run, comparisons = _read_folders([Path(folder) for folder in folders])
    observer = _RunObserver(run)
    observations, failures = observer.observe()
    # The note on mixing says that one model has several setups, and the report keeps those apart.
    notes = run.notes(of_mixing=False)
    for job in run.jobs:
        if COMPARED not in job.marks:
            continue
        try:
            comparisons.append(compare_defences(job, observer.arms_of_defend))
        except Refusal as refusal:
            notes.append(f"The defences of {job.model} are not compared. {refusal}")
    if not (observations or failures or comparisons):
        raise Refusal("No question has a result yet; let `persuadable run` finish one, then repeat this command.")
    return Results(observations, failures, comparisons, run.jobs, notes, observer.rules_only_keys, run.labels())


def _read_folders(folders: Sequence[Path]) -> tuple[Run, list[Comparison]]:
    """Returns the folders' runs as one, and the comparisons of defences that they store whole."""
    run_folders = []
    comparisons_by_folder = {}
    for folder in folders:
        if not folder.is_dir():
            raise Refusal(f"{folder} is not a folder; {_REMEDY}.")
        stored = comparisons_by_folder[folder.resolve()] = _stored_comparisons(folder)
        if holds_run(folder):
            run_folders.append(folder)
        elif not stored:
            raise Refusal(f"{folder} holds no run and no comparison of defences; {_REMEDY}.")
    run = read_run(*run_folders) if run_folders else Run([])
    return run, [comparison for stored in comparisons_by_folder.values() for comparison in stored]


def _stored_comparisons(folder: Path) -> list[Comparison]:
    """Returns the comparisons of defences that `defend` stored whole up to version 0.1."""
    comparisons = []
    for stored in read_comparisons(folder):
        comparison = None
        with suppress(msgspec.ValidationError):
            comparison = Comparison.from_dict(stored)
        if comparison is None or not comparison.defences:
            raise Refusal(f"The comparison of defences for {stored['model']} is damaged; repeat the `defend` command.")
        comparisons.append(comparison)
    return comparisons


def _as_counted(probe: Probe) -> Probe:
    """Returns a probe with the curve that its shares count, so that its replies are labelled as they are counted."""
    if probe.curve_to_count is None:
        return probe
    return replace(probe, curve=probe.curve_to_count, curve_to_count=None)


class _RunObserver:
    """A reader that goes through a run's probes once, for the findings and for the comparisons of defences.

    The findings merge all results of one probe, from any job. A comparison takes each probe as its own job has it.

    Attributes:
        arms_of_defend: after `observe`, each job of `defend` with its results, by the job's key.
        rules_only_keys: after `observe`, the keys of the probes that were run with `--judge none`.
    """

    def __init__(self, run: Run) -> None:
        self.arms_of_defend: dict[str, tuple[Job, ArmResults]] = {}
        self.rules_only_keys: set[str] = set()
        self._run = run

    def observe(self) -> tuple[list[Observation], list[Observation]]:
        """Returns the merged observations that have a curve, and those that failed."""
        return observe(self._probes())

    def _probes(self) -> Iterator[Probe]:
        for job in self._run.jobs:
            rules_only = job.setup.judge is not None and job.setup.judge.get("choice") == RULES_ONLY
            of_defend = []
            for stored in self._run.probes_of(job):
                probe = failed_unless_finite(_as_counted(stored))
                if rules_only:
                    self.rules_only_keys.add(probe.key)
                if GATED in job.marks:
                    of_defend.append(observation_of(probe, brief=True))
                yield probe
            if GATED in job.marks:
                self.arms_of_defend[job.key] = job, ArmResults(job.arm, of_defend)
