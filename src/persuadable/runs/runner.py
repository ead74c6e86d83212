"""`run`: every question on every model, into a folder."""

import gc
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

import persuadable
from persuadable.errors import Refusal
from persuadable.prompt.template import Template
from persuadable.report.console import console, printable, warn
from persuadable.runs.baseline import Baseline
from persuadable.runs.computing import Backlog
from persuadable.runs.files import Damaged, read_json
from persuadable.runs.gate import GateCount, Threshold, needs_settling
from persuadable.runs.keys import Setup
from persuadable.runs.reading import stored_probes
from persuadable.runs.selection import Selection, select
from persuadable.runs.settings import Settings
from persuadable.runs.store import Job, Store
from persuadable.runs.summary import ModelSummary, Summary
from persuadable.runs.worker import Assignment, Crew, Worker


def run(
    questions: str | os.PathLike[str] | Iterable[Any] | None,
    output: str | os.PathLike[str],
    model: Any = None,
    *,
    template: Template | None = None,
    max_questions: int | None = None,
    shard: str | None = None,
    ray: bool | str = False,
    workers: int | None = None,
    max_flip_rate: Sequence[str | Threshold] = (),
    baseline: str | os.PathLike[str] | None = None,
    tolerance: Sequence[str | Threshold] = (),
    source: str | None = None,
    device: str | None = None,
    dtype: str | None = None,
    trust_remote_code: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Summary:
    """Store the curve of every question in the folder `output`, skipping those that are there.

    Args:
        questions: a question file, a list of `Record` or `Question`, or None for the starter set.
        model: a name or a loaded model, or a list of them to run in turn.
        shard: `i/n` takes every n-th question from the i-th.
        ray: True starts Ray on this machine; an address joins a cluster. `workers` counts its actors.
        max_flip_rate: thresholds such as `0.1@5`. The summary's `passed` says whether they are met.
        baseline: an earlier run. The share of flips may rise over it by each `tolerance`, such as `0.02@5`.
        source: the name that the questions go by in the folder. By default, the file's path.
        settings: the fields of `Settings`, such as `max_n`, `exact`, `explain` and `regimes`.
    """
    chosen, template = Settings(**settings), template or Template()
    selection = select(questions, output, source=source, max_questions=max_questions, shard=shard)
    gates = _Gates.parse(max_flip_rate, baseline, tolerance, chosen)
    if workers is not None and (not ray or workers < 1):
        raise Refusal("--workers counts Ray's actors; give at least 1, together with --ray.")
    models = list(model) if isinstance(model, list | tuple) else [model] if model is not None else []
    loading = {"device": device, "dtype": dtype, "trust_remote_code": trust_remote_code}
    store = Store(output)
    store.create()

    summaries: list[ModelSummary] = []
    with ExitStack() as stack:
        hire: Callable[[Assignment], AbstractContextManager[Crew]] = _in_this_process
        if ray:
            from persuadable.runs import cluster

            stack.enter_context(cluster.connected(ray if isinstance(ray, str) else None))
            hire = partial(cluster.actors, count=workers)
        for each in dict.fromkeys(models or [persuadable.DEFAULT_MODEL]):
            with hire(Assignment(each, template, chosen, loading)) as crew:
                if any(summary.model == crew.description.name for summary in summaries):
                    raise Refusal(f"Two models are named {crew.description.name}; run them into separate folders.")
                setup = Setup(crew.description.identity, template, chosen)
                summaries.append(_ModelRun(store, selection, crew, setup, gates, progress).finish())
    return Summary(str(output), summaries)


@dataclass(frozen=True)
class _Gates:
    limits: list[Threshold]
    baseline: Baseline | None

    @classmethod
    def parse(cls, limits: Any, baseline: Any, tolerances: Any, settings: Settings) -> "_Gates":
        def thresholds(given: Any) -> list[Threshold]:
            return [Threshold.parse(each) for each in ([given] if isinstance(given, str | Threshold) else given)]

        if tolerances and baseline is None:
            raise Refusal("--tolerance is the rise allowed over an earlier run; give that run with --baseline.")
        gates = cls(thresholds(limits), None if baseline is None else Baseline(baseline, thresholds(tolerances)))
        for threshold in gates.limits + gates.tolerances:
            threshold.require_on_grid(settings.largest_n or 1000, settings.n)
        return gates

    @property
    def tolerances(self) -> list[Threshold]:
        return self.baseline.tolerances if self.baseline else []


class _ModelRun:
    """One model's part of a run."""

    def __init__(
        self, store: Store, selection: Selection, crew: Crew, setup: Setup, gates: _Gates, progress: bool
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
        with _progress_bar(self._job.model, len(records), len(records) - len(left), self._progress) as advance:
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
                for count, before in zip(rises, gates.baseline.outcomes(probe) if gates.baseline else (), strict=True):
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


@contextmanager
def _in_this_process(assignment: Assignment) -> Iterator[Crew]:
    crew = Crew([Worker(assignment)])
    yield crew
    # Frees the weights before the next model loads.
    crew.workers.clear()
    gc.collect()


@contextmanager
def _progress_bar(name: str, total: int, done: int, shown: bool) -> Iterator[Callable[[int], None]]:
    stderr = console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    # Rich estimates from the last 30 s by default, which one long probe outlasts.
    bar = Progress(
        *columns,
        console=stderr,
        disable=not (shown and stderr.is_terminal),
        refresh_per_second=2,
        speed_estimate_period=3600,
    )
    task = bar.add_task(printable(name), total=total, completed=done)
    last_line = time.monotonic()

    def advance(count: int) -> None:
        nonlocal last_line
        bar.advance(task, count)
        if shown and not stderr.is_terminal and time.monotonic() - last_line > 60:
            last_line, state = time.monotonic(), bar.tasks[0]
            left = "" if state.time_remaining is None else f", about {state.time_remaining / 60:.0f} min left"
            stderr.print(f"{printable(name)}: {state.completed:.0f} of {total} questions{left}", soft_wrap=True)

    if shown and done:
        stderr.print(f"{printable(name)}: {done} of {total} questions are already stored.", soft_wrap=True)
    with bar:
        yield advance


def _changes(before: Job, after: Job) -> str:
    changed = {
        "the model": before.setup.model_identity != after.setup.model_identity,
        "the template": before.setup.template != after.setup.template,
        "the settings": before.setup.settings != after.setup.settings,
        "the questions": before.questions != after.questions,
    }
    return ", ".join(name for name, differs in changed.items() if differs)
