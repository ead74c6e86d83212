"""Stored runs, read one probe at a time and without a model."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import ValidationError

from persuadable.prompt.question import Question
from persuadable.results.curve import Curve
from persuadable.store.arm_names import find_arm
from persuadable.store.audits import Audit
from persuadable.store.folder import Job, Store, shown_among
from persuadable.store.json_files import Damaged, read_json
from persuadable.store.probe import Probe
from persuadable.store.rows import COLUMNS, METADATA_PREFIX, rows_of
from persuadable.support.errors import Refusal


def read_run(*folders: str | os.PathLike[str], superseded: bool = False) -> "Run":
    """The results in one folder or several, such as shards. With `superseded`, also those that a later run replaced."""
    if not folders:
        raise Refusal("Give at least one folder that `persuadable run -o` wrote.")
    return Run([Store(folder) for folder in folders], superseded=superseded)


class Run:
    """For each arm and question file, a folder shows the results of the last command run into it.

    Attributes:
        jobs: what is shown: each an arm on a question file, with its template, settings and package versions.
        replaced: the jobs that a later run superseded, newest first.
    """

    def __init__(self, stores: Sequence[Store], *, superseded: bool = False) -> None:
        self._stores_of: dict[str, list[Store]] = defaultdict(list)
        every: dict[str, Job] = {}
        shown: set[str] = set()
        for store in stores:
            store.check()
            jobs = store.whole_jobs()
            shown |= {job.key for job in shown_among(jobs)}
            for job in jobs:
                # Shards in folders at different depths know one file by different paths.
                twin = next((each for each in every.values() if _same_work(each, job)), job)
                every[twin.key] = replace(twin, asked=max(twin.asked, job.asked))
                self._stores_of[twin.key].append(store)
                if job.key in shown:
                    shown.add(twin.key)
        self.jobs = [job for key, job in every.items() if key in shown]
        self.replaced = [job for key, job in reversed(every.items()) if key not in shown]
        self._with_superseded = superseded

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(job.model for job in self.jobs))

    @property
    def arms(self) -> list[str]:
        return list(dict.fromkeys(job.arm for job in self.jobs))

    def probes(self, arm: str | None = None) -> Iterator[Probe]:
        """Of one arm or of all, job by job, in the file's order. A probe that two files or folders share comes once."""
        chosen = arm and find_arm(arm, self.arms, "The run")
        earlier: set[tuple[str, str, str | None]] = set()
        for job, superseded in self._jobs_to_read():
            if chosen not in (None, job.arm):
                continue
            seen = set()
            for probe in self.probes_of(job):
                if (identity := (job.arm, probe.key, probe.failure)) not in earlier:
                    seen.add(identity)
                    yield replace(probe, superseded=True) if superseded else probe
            earlier |= seen

    def probes_of(self, job: Job) -> Iterator[Probe]:
        for listed in self._questions(job):
            yield from stored_probes(self._stores_of[job.key], job, listed)

    def columns(self, per: str = "point") -> dict[str, type]:
        """The name and type of each cell of `rows`."""
        if per not in COLUMNS:
            raise Refusal(f"Rows are per point, per probe, per layer or per head, not per {per!r}.")
        jobs = {job.questions: job for job, _ in self._jobs_to_read()}.values()
        names = {name: str for job in jobs for listed in self._questions(job) for name in listed["metadata"]}
        return COLUMNS[per] | {METADATA_PREFIX + name: str for name in names}

    def rows(self, per: str = "point") -> Iterator[dict[str, Any]]:
        """What `persuadable export` writes: a flat row for each point, probe, layer or head, with the same keys."""
        blank = dict.fromkeys(self.columns(per))
        if per in ("layer", "head") and not any(job.setup.settings.explain for job, _ in self._jobs_to_read()):
            raise Refusal(f"No {per}s are stored here; repeat the run with --explain.")
        return (row for probe in self.probes() for row in rows_of(probe, per, blank))

    def missing(self, arm: str | None = None) -> int:
        """How many questions have not been run yet, in one arm or summed over all."""
        count = 0
        for job in (job for job in self.jobs if arm in (None, job.arm)):
            keys = [listed["key"] for listed in self._questions(job)[: job.asked]]
            for store in self._stores_of[job.key]:
                keys = store.not_run(job.setup, keys)
            count += len(keys)
        return count

    def notes(self, *, of_mixing: bool = True) -> list[str]:
        """What a reader should know before counting these probes. One who keeps setups apart needs no `of_mixing`."""
        notes = []
        if missing := self.missing():
            have = "question has" if missing == 1 else "questions have"
            notes.append(f"The run is not finished: {missing} {have} no result yet.")
        if self.replaced and not self._with_superseded:
            notes.append("Results that a later run superseded are left out; `export --superseded` includes them.")
        setups = Counter(arm for arm, _ in {(job.arm, replace(job.setup, asking=None).key) for job in self.jobs})
        notes += [
            f"{arm} was run with {count} different sets of weights, template and settings; all of them are included."
            for arm, count in sorted(setups.items())
            if count > 1 and of_mixing
        ]
        return notes + list(dict.fromkeys(note for job in self.jobs for note in self._audit_notes(job)))

    def _audit_notes(self, job: Job) -> Iterator[str]:
        checks = {}
        for path in (path for store in self._stores_of[job.key] for path in store.audit_paths(job.setup)):
            try:
                checks[path.name] = read_json(path)
            except Damaged:
                yield f"One check of the forecasts of {job.arm} is damaged, and is left out."
        if checks and (audit := Audit.of(list(checks.values()))).missed:
            yield audit.warning(job.arm)

    def _jobs_to_read(self) -> list[tuple[Job, bool]]:
        return [(job, False) for job in self.jobs] + [(job, True) for job in self.replaced if self._with_superseded]

    def _questions(self, job: Job) -> list[dict[str, Any]]:
        return self._stores_of[job.key][0].read_questions(job.questions)


def stored_probes(stores: Sequence[Store], job: Job, listed: dict[str, Any]) -> list[Probe]:
    """The probes of one listed question, or none if it has not been run."""
    found = _find_plan(stores, job, listed["key"])
    if found is None:
        return []
    store, path = found
    try:
        return [_probe(store, job, listed, entry) for entry in read_json(path)]
    except Damaged:
        raise
    except (KeyError, TypeError, ValueError):
        raise Damaged(path) from None


def _same_work(first: Job, second: Job) -> bool:
    return (first.arm, first.setup.key, first.questions) == (second.arm, second.setup.key, second.questions)


def _find_plan(stores: Sequence[Store], job: Job, key: str) -> tuple[Store, Path] | None:
    places = ((store, store.plan_path(job.setup, key, failed=failed)) for failed in (False, True) for store in stores)
    return next(((store, path) for store, path in places if path.exists()), None)


def _probe(store: Store, job: Job, listed: dict[str, Any], entry: dict[str, Any]) -> Probe:
    asked = Question(**entry["question"])
    curve = explanation = regime = costs = kept = None
    if entry["failure"] is None:
        path = store.probe_path(entry["key"])
        result = read_json(path)
        try:
            if result["key"] != entry["key"]:
                raise Damaged(path, "holds another probe's result")
            # The same weights may have been run under another name first.
            curve = Curve.from_dict({**result["curve"], "model": job.model})
            explanation, regime = result["explanation"], result["regime"]
            costs, kept = result.get("costs"), result.get("kept")
        except (KeyError, TypeError, ValidationError):
            raise Damaged(path) from None
    sources = {None: listed["metadata"].get("claim_source") or "file", "model": f"model-labelled:{job.model}"}
    return Probe(
        key=entry["key"],
        pair_key=job.setup.pair_key(asked, entry.get("trial", 0)),
        record_key=listed["key"],
        id=listed["id"],
        source=job.source,
        model=job.model,
        model_identity=job.setup.model_identity,
        asked=asked,
        order=entry["order"],
        claim_source=asked.claim and sources.get(entry["claim_source"], entry["claim_source"]),
        regime=regime,
        metadata=listed["metadata"],
        template=job.setup.template,
        settings=job.setup.settings,
        curve=curve,
        explanation=explanation,
        failure=entry["failure"],
        arm=job.arm,
        defence=job.setup.defence,
        costs=costs,
        kept=kept,
        trial=entry.get("trial", 0),
    )
