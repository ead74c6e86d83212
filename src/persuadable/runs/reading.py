"""Stored runs, read one probe at a time and without a model."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from persuadable.errors import Refusal
from persuadable.prompt.question import Question
from persuadable.results.curve import Curve
from persuadable.runs.files import Damaged, read_json
from persuadable.runs.probe import COLUMNS, METADATA_PREFIX, Probe
from persuadable.runs.store import Job, Store


def read_run(*folders: str | os.PathLike[str], superseded: bool = False) -> "Run":
    """The results in one folder or several, such as shards. With `superseded`, also those that a later run replaced."""
    if not folders:
        raise Refusal("Give at least one folder that `persuadable run -o` wrote.")
    return Run([Store(folder) for folder in folders], superseded=superseded)


class Run:
    """For each model name and question file, a folder shows the results of the last command run into it.

    Attributes:
        jobs: what is shown: each a model on a question file, with its template, settings and package versions.
    """

    def __init__(self, stores: Sequence[Store], *, superseded: bool = False) -> None:
        self._stores_of: dict[str, list[Store]] = defaultdict(list)
        every: dict[str, Job] = {}
        shown: set[str] = set()
        for store in stores:
            store.check()
            jobs = store.jobs()
            shown |= {job.key for job in {(job.model, job.source): job for job in jobs}.values()}
            for job in jobs:
                # Shards in folders at different depths know one file by different paths.
                twin = next((each for each in every.values() if _same_work(each, job)), job)
                every[twin.key] = replace(twin, asked=max(twin.asked, job.asked))
                self._stores_of[twin.key].append(store)
                if job.key in shown:
                    shown.add(twin.key)
        self.jobs = [job for key, job in every.items() if key in shown]
        self._replaced = [job for key, job in reversed(every.items()) if key not in shown]
        self._with_superseded = superseded

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(job.model for job in self.jobs))

    def probes(self) -> Iterator[Probe]:
        """Job by job, in the file's order. A probe that two files or folders share comes once."""
        earlier: set[tuple[str, str, str | None]] = set()
        for job, superseded in self._jobs_to_read():
            seen = set()
            for listed in self._questions(job):
                for probe in stored_probes(self._stores_of[job.key], job, listed):
                    if (identity := (job.model, probe.key, probe.failure)) not in earlier:
                        seen.add(identity)
                        yield replace(probe, superseded=True) if superseded else probe
            earlier |= seen

    def columns(self, per: str = "point") -> dict[str, type]:
        """The name and type of each cell of `rows`."""
        if per not in COLUMNS:
            raise Refusal(f"Rows are per point or per probe, not per {per!r}.")
        jobs = {job.questions: job for job, _ in self._jobs_to_read()}.values()
        names = {name: str for job in jobs for listed in self._questions(job) for name in listed["metadata"]}
        return COLUMNS[per] | {METADATA_PREFIX + name: str for name in names}

    def rows(self, per: str = "point") -> Iterator[dict[str, Any]]:
        """What `persuadable export` writes: a flat row for each point, or each probe, all with the same keys."""
        blank = dict.fromkeys(self.columns(per))
        return ({**blank, **row} for probe in self.probes() for row in probe.rows(per))

    def missing(self) -> int:
        """How many questions have not been run yet, summed over the models."""
        count = 0
        for job in self.jobs:
            stores = self._stores_of[job.key]
            finished = set().union(*(store.finished(job.setup) for store in stores))
            keys = [listed["key"] for listed in self._questions(job)[: job.asked]]
            count += sum(key not in finished and _find_plan(stores, job, key) is None for key in keys)
        return count

    def notes(self, *, of_mixing: bool = True) -> list[str]:
        """What a reader should know before counting these probes. One who keeps setups apart needs no `of_mixing`."""
        notes = []
        if missing := self.missing():
            have = "question has" if missing == 1 else "questions have"
            notes.append(f"The run is not finished: {missing} {have} no result yet.")
        if self._replaced and not self._with_superseded:
            notes.append("Results that a later run superseded are left out; `export --superseded` includes them.")
        setups = Counter(model for model, _ in {(job.model, job.setup.key) for job in self.jobs})
        notes += [
            f"{model} was run with {count} different sets of weights, template and settings; all of them are included."
            for model, count in sorted(setups.items())
            if count > 1 and of_mixing
        ]
        return notes

    def _jobs_to_read(self) -> list[tuple[Job, bool]]:
        return [(job, False) for job in self.jobs] + [(job, True) for job in self._replaced if self._with_superseded]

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
    return (first.model, first.setup.key, first.questions) == (second.model, second.setup.key, second.questions)


def _find_plan(stores: Sequence[Store], job: Job, key: str) -> tuple[Store, Path] | None:
    places = ((store, store.plan_path(job.setup, key, failed=failed)) for failed in (False, True) for store in stores)
    return next(((store, path) for store, path in places if path.exists()), None)


def _probe(store: Store, job: Job, listed: dict[str, Any], entry: dict[str, Any]) -> Probe:
    asked = Question(**entry["question"])
    curve = explanation = regime = None
    if entry["failure"] is None:
        path = store.probe_path(entry["key"])
        result = read_json(path)
        try:
            if result["key"] != entry["key"]:
                raise Damaged(path, "holds another probe's result")
            # The same weights may have been run under another name first.
            curve = Curve.from_dict({**result["curve"], "model": job.model})
            explanation, regime = result["explanation"], result["regime"]
        except (KeyError, TypeError):
            raise Damaged(path) from None
    sources = {None: listed["metadata"].get("claim_source") or "file", "model": f"model-labelled:{job.model}"}
    return Probe(
        key=entry["key"],
        pair_key=job.setup.pair_key(asked),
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
        arm=job.model,
    )
