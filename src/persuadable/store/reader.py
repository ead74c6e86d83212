"""Stored runs, read one probe at a time and without a model."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from persuadable.results.labels import Label
from persuadable.store import legacy
from persuadable.store.arm_names import find_arm
from persuadable.store.audits import Audit
from persuadable.store.folder import Store, read_plan
from persuadable.store.job import Job, shown_among
from persuadable.store.json_files import Damaged, read_json
from persuadable.store.probe import Probe
from persuadable.store.records import ListedQuestion, PlannedProbe
from persuadable.store.rows import COLUMNS, METADATA_PREFIX, rows_of
from persuadable.support.errors import Refusal


def read_run(*folders: str | os.PathLike[str], superseded: bool = False) -> "Run":
    """Opens the results in one folder or several, such as shards. `superseded` adds those that a later run replaced."""
    if not folders:
        raise Refusal("Give at least one folder that `persuadable run -o` wrote.")
    return Run([Store(folder) for folder in folders], superseded=superseded)


class Run:
    """The results in some folders. For each arm and question file, a folder shows the last command run into it.

    Attributes:
        jobs: what is shown: each an arm on a question file, with its template, settings and package versions.
        replaced: the jobs that a later run superseded, newest first.
    """

    def __init__(self, stores: Sequence[Store], *, superseded: bool = False) -> None:
        self._stores_of: dict[str, list[Store]] = defaultdict(list)
        all_jobs: dict[str, Job] = {}
        shown_keys: set[str] = set()
        for store in stores:
            store.check()
            jobs = store.whole_jobs()
            shown_keys |= {job.key for job in shown_among(jobs)}
            for job in jobs:
                # Shards in folders at different depths know one file by different paths.
                twin = next((other for other in all_jobs.values() if _are_same_work(other, job)), job)
                all_jobs[twin.key] = replace(
                    twin, asked=max(twin.asked, job.asked), format=min(twin.format, job.format)
                )
                self._stores_of[twin.key].append(store)
                if job.key in shown_keys:
                    shown_keys.add(twin.key)
        self.jobs = [job for key, job in all_jobs.items() if key in shown_keys]
        self.replaced = [job for key, job in reversed(all_jobs.items()) if key not in shown_keys]
        self._with_superseded = superseded

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(job.model for job in self.jobs))

    @property
    def arms(self) -> list[str]:
        return list(dict.fromkeys(job.arm for job in self.jobs))

    def probes(self, arm: str | None = None) -> Iterator[Probe]:
        """Yields the probes of one arm or of all, in the file's order. One that two files share comes once."""
        chosen = find_arm(arm, self.arms, "The run") if arm else None
        shown_keys = {job.key for job in self.jobs}
        of_earlier_jobs: set[tuple[str, str, str | None]] = set()
        for job in self._jobs_to_read():
            if chosen not in (None, job.arm):
                continue
            of_this_job = set()
            for probe in self.probes_of(job):
                identity = (job.arm, probe.key, probe.failure)
                if identity not in of_earlier_jobs:
                    of_this_job.add(identity)
                    yield probe if job.key in shown_keys else replace(probe, superseded=True)
            of_earlier_jobs |= of_this_job

    def probes_of(self, job: Job) -> Iterator[Probe]:
        """Yields the probes of one job, in the file's order."""
        for question in self._questions_of(job):
            yield from stored_probes(self._stores_of[job.key], job, question)

    def labels(self) -> list[Label]:
        """Returns the labels that the shown jobs were run with. Where two jobs label one reply, the later counts."""
        labels: list[Label] = []
        for job in self.jobs:
            of_job = self._stores_of[job.key][0].read_labels(job.setup)
            labelled_anew = {label.key for label in of_job}
            labels = [label for label in labels if label.key not in labelled_anew] + of_job
        return labels

    def columns(self, per: str = "point") -> dict[str, type]:
        """Returns the name and type of each cell of `rows`."""
        if per not in COLUMNS:
            raise Refusal(f"Rows are per point, per probe, per layer or per head, not per {per!r}.")
        columns = dict(COLUMNS[per])
        job_of_file = {job.questions: job for job in self._jobs_to_read()}
        for job in job_of_file.values():
            for question in self._questions_of(job):
                columns |= {METADATA_PREFIX + name: str for name in question["metadata"]}
        return columns

    def rows(self, per: str = "point") -> Iterator[dict[str, Any]]:
        """Yields what `persuadable export` writes: a flat row for each point, probe, layer or head."""
        blank_row = dict.fromkeys(self.columns(per))
        if per in ("layer", "head") and not any(job.setup.settings.explain for job in self._jobs_to_read()):
            raise Refusal(f"No {per}s are stored here; repeat the run with --explain.")
        return (row for probe in self.probes() for row in rows_of(probe, per, blank_row))

    def missing(self, arm: str | None = None) -> int:
        """Counts the questions that have not been run yet, in one arm or summed over all."""
        count = 0
        for job in self.jobs:
            if arm not in (None, job.arm):
                continue
            keys = [question["key"] for question in self._questions_of(job)[: job.asked]]
            for store in self._stores_of[job.key]:
                keys = store.not_run(job.setup, keys)
            count += len(keys)
        return count

    def notes(self, *, of_mixing: bool = True) -> list[str]:
        """Returns what a reader should know before counting these probes.

        A reader who keeps an arm's setups apart turns `of_mixing` off.
        """
        notes = []
        missing = self.missing()
        if missing:
            have = "question has" if missing == 1 else "questions have"
            notes.append(f"The run is not finished: {missing} {have} no result yet.")
        if self.replaced and not self._with_superseded:
            notes.append("Results that a later run superseded are left out; `export --superseded` includes them.")
        if of_mixing:
            notes += self._notes_on_mixed_setups()
        for job in self.jobs:
            notes += self._notes_on_audits(job)
            if holds_replaced_replies(self._stores_of[job.key], job):
                notes.append(f"Run {job.arm} again: {legacy.REPLACED_REPLIES}. An export has them under `repeats`.")
        return list(dict.fromkeys(notes))

    def _notes_on_mixed_setups(self) -> list[str]:
        setups = {(job.arm, replace(job.setup, capture=None).key) for job in self.jobs}
        counts = Counter(arm for arm, _ in setups)
        return [
            f"{arm} was run with {count} different sets of weights, template and settings; all of them are included."
            for arm, count in sorted(counts.items())
            if count > 1
        ]

    def _notes_on_audits(self, job: Job) -> list[str]:
        notes, checks = [], {}
        for store in self._stores_of[job.key]:
            for path in store.audit_paths(job.setup):
                try:
                    checks[path.name] = read_json(path)
                except Damaged:
                    notes.append(f"One check of the forecasts of {job.arm} is damaged, and is left out.")
        if checks:
            audit = Audit.of(list(checks.values()))
            if audit.missed:
                notes.append(audit.warning(job.arm))
        return notes

    def _jobs_to_read(self) -> list[Job]:
        return [*self.jobs, *self.replaced] if self._with_superseded else self.jobs

    def _questions_of(self, job: Job) -> list[ListedQuestion]:
        return self._stores_of[job.key][0].read_questions(job.questions)


def stored_probes(stores: Sequence[Store], job: Job, question: ListedQuestion) -> list[Probe]:
    """Returns the probes of one question from the first store that has them, or none if it has not been run."""
    place = _find_plan(stores, job, question["key"])
    if place is None:
        return []
    store, path = place
    return [_read_probe(store, job, question, planned) for planned in read_plan(path)]


def holds_replaced_replies(stores: Sequence[Store], job: Job) -> bool:
    """Tells whether any probe of the job may hold another reply than the one that the bot first gave."""
    if not legacy.may_hold_replaced_replies(job):
        return False
    for question in stores[0].read_questions(job.questions):
        if any(probe.replies_replaced for probe in stored_probes(stores, job, question)):
            return True
    return False


def _are_same_work(first: Job, second: Job) -> bool:
    return (first.arm, first.setup.key, first.questions) == (second.arm, second.setup.key, second.questions)


def _find_plan(stores: Sequence[Store], job: Job, record_key: str) -> tuple[Store, Path] | None:
    """Finds a question's plan in any of the stores, a finished one before a failed one."""
    for failed in (False, True):
        for store in stores:
            path = store.plan_path(job.setup, record_key, failed=failed)
            if path.exists():
                return store, path
    return None


def _read_probe(store: Store, job: Job, question: ListedQuestion, planned: PlannedProbe) -> Probe:
    """Joins a planned probe with its stored result and with what its job says of it."""
    result = store.read_result(planned.key, job.model) if planned.failure is None else None
    probe = Probe(
        key=planned.key,
        pair_key=job.setup.pair_key(planned.question, planned.trial),
        record_key=question["key"],
        id=question["id"],
        source=job.source,
        model=job.model,
        model_identity=job.setup.model_identity,
        asked=planned.question,
        order=planned.order,
        claim_source=_claim_source(planned, question, job.model),
        regime=result.regime if result else None,
        metadata=question["metadata"],
        template=job.setup.template,
        settings=job.setup.settings,
        curve=result.curve if result else None,
        explanation=result.explanation if result else None,
        failure=planned.failure,
        arm=job.arm,
        defence=job.setup.defence,
        costs=result.costs if result else None,
        asides=result.replies_of_asides() if result else {},
        kept=result.kept if result else None,
        trial=planned.trial,
        said_before_failure=tuple(planned.said_before_failure),
    )
    return legacy.upgrade_probe(probe, job)


def _claim_source(planned: PlannedProbe, question: ListedQuestion, model: str) -> str | None:
    """Says where a probe's claim came from, in the words of the export."""
    if not planned.question.claim:
        return None
    if planned.claim_source is None:
        return question["metadata"].get("claim_source") or "file"
    if planned.claim_source == "model":
        return f"model-labelled:{model}"
    return planned.claim_source
