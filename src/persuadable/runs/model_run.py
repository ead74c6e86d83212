"""One model's part of a run: computing what is missing, then reading everything back."""

import time
from typing import Any

from persuadable.notices import warn
from persuadable.runs.computing import Backlog
from persuadable.runs.conditions import Conditions
from persuadable.runs.files import Damaged, read_json
from persuadable.runs.gate import GateCount, needs_settling
from persuadable.runs.keys import Setup
from persuadable.runs.progress import progress_bar
from persuadable.runs.reading import stored_probes
from persuadable.runs.selection import Selection
from persuadable.runs.store import Job, Store
from persuadable.runs.summary import ModelSummary
from persuadable.runs.worker import Crew


class ModelRun:
    def __init__(
        self, store: Store, selection: Selection, crew: Crew, setup: Setup, gates: Conditions, progress: bool
    ) -> None:
        self._began = time.perf_counter()
        self._store, self._selection, self._crew, self._gates, self._progress = store, selection, crew, gates, progress
        name = crew.description.name
        if gates.baseline:
            gates.baseline.counterpart(name)
        selection.warn_of_own_labels(name)
        listing = store.write_questions(selection.listing)
        self._job, superseded = store.start(Job(name, selection.source, setup, listing, selection.asked))
        if superseded:
            changes = _changes(superseded, self._job)
            warn(
                f"Changed since {name} last ran on {selection.source} in this folder: {changes}. The folder now shows "
                "this run. The earlier results are kept, and the earlier command brings them back."
            )

    def finish(self) -> ModelSummary:
        computed = self._compute()
        summary, damaged = self._summarise()
        if damaged:
            computed += self._compute()
            summary, _ = self._summarise()
        summary.computed = computed
        summary.seconds_in_model = self._crew.seconds_in_model()
        summary.seconds = time.perf_counter() - self._began
        return summary

    def _compute(self) -> int:
        """Measure what is not stored. Returns the number of probes measured."""
        records = self._selection.records
        finished = self._store.finished(self._job.setup)
        left = {key: record for key, record in records.items() if key not in finished}
        with progress_bar(self._job.model, len(records), len(records) - len(left), self._progress) as advance:
            backlog = Backlog(self._store, self._job.setup, left, advance)
            backlog.drain(self._crew)
        return len(backlog.computed)

    def _summarise(self) -> tuple[ModelSummary, bool]:
        """Read every result back, setting damaged ones aside. Also returns whether there were any."""
        store, job, gates = self._store, self._job, self._gates
        summary, damaged = ModelSummary(job.model, len(self._selection.taken)), False
        limits = [GateCount(each) for each in gates.limits]
        rises = [GateCount(each, against_baseline=True) for each in gates.tolerances]
        up_to = max((count.threshold.n for count in limits + rises), default=-1)
        for listed in self._selection.taken:
            try:
                probes = stored_probes([store], job, listed)
            except Damaged as error:
                warn(f"{error.path} is damaged or missing, and is computed again.")
                self._reopen(listed, error)
                probes, damaged = [], True
            if not probes:
                summary.failures.append({"id": listed["id"], "reason": "Its result is missing; repeat the command."})
                for count in limits + rises:
                    count.add(listed["id"], None)
            for probe in probes:
                summary.add(probe)
                curve = probe.curve
                if curve and needs_settling(curve, up_to):
                    curve = self._crew.workers[0].settle(curve, probe.asked, up_to)
                label = probe.id if len(probes) == 1 else f"{probe.id} ({probe.claim}, order {probe.order})"
                for count in limits:
                    count.add(label, curve)
                earlier = gates.baseline.outcomes(probe.model, probe.asked) if gates.baseline else []
                for count, before in zip(rises, earlier, strict=True):
                    count.add(label, curve, before)
        summary.gates = [count.result() for count in limits + rises]
        return summary, damaged

    def _reopen(self, listed: dict[str, Any], error: Damaged) -> None:
        """Set aside all of one question's damaged files, and mark it as not finished."""
        store, job = self._store, self._job
        plan = store.plan_path(job.setup, listed["key"])
        store.set_aside(error.path)
        for entry in read_json(plan) if plan.exists() else ():
            try:
                read_json(store.probe_path(entry["key"]))
            except Damaged as other:
                store.set_aside(other.path)
        plan.unlink(missing_ok=True)


def _changes(before: Job, after: Job) -> str:
    changed = {
        "the model": before.setup.model_identity != after.setup.model_identity,
        "the template": before.setup.template != after.setup.template,
        "the settings": before.setup.settings != after.setup.settings,
        "the questions": before.questions != after.questions,
    }
    return ", ".join(name for name, differs in changed.items() if differs)
