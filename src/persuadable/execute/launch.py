"""Taking every arm of a command through every model, into a folder."""

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from tempfile import TemporaryDirectory
from typing import TypeVar

from persuadable.execute.question_set import QuestionSet
from persuadable.execute.reuse import in_its_asking
from persuadable.execute.runner import Runner
from persuadable.execute.worker import Assignment, Worker
from persuadable.store.arm_names import arm_name, check_name
from persuadable.store.folder import Job, Store
from persuadable.support.digest import digest
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn

Read = TypeVar("Read")


def check_launch(name: str | None, ray: bool | str, workers: int | None) -> None:
    check_name(name)
    if workers is not None and (not ray or workers < 1):
        raise Refusal("--workers counts Ray's actors; give at least 1, together with --ray.")


def launch(
    selection: QuestionSet,
    assignments: Sequence[Assignment],
    folder: str | os.PathLike[str] | None,
    admit: Callable[[list[Job]], list[Job]],
    read: Callable[[list[Runner]], Read],
    *,
    name: str | None = None,
    ray: bool | str = False,
    workers: int | None = None,
    progress: bool = True,
) -> list[Read]:
    """Without a folder, nothing is kept.

    Args:
        admit: gets each model's jobs before anything is stored. It may refuse them, or add marks.
        read: gets each model's arms once they are computed, while the model is still loaded.
        name: what the user calls the arms.
    """
    results, models = [], set[str]()
    with ExitStack() as stack:
        store = Store(stack.enter_context(TemporaryDirectory()) if folder is None else folder)
        store.create()
        hire: Callable[[Assignment], AbstractContextManager[list[Worker]]] = _in_this_process
        if ray:
            from persuadable.execute import cluster

            stack.enter_context(cluster.connected(ray if isinstance(ray, str) else None))
            hire = partial(cluster.actors, count=workers)
        for assignment in assignments:
            if models:
                gc.collect()  # Frees the last model's weights before the next one loads.
            with hire(assignment) as hired:
                if (model := hired[0].describe().name) in models:
                    raise Refusal(f"Two models are named {model}; load one with another name=.")
                models.add(model)
                jobs = _jobs(store, selection, assignment, hired[0], name, len(assignments) > 1)
                # All are recorded before any is computed, so that a folder knows what it still lacks.
                admitted = zip(jobs, admit(list(jobs.values())), strict=True)
                runners = [Runner(store, selection, hired, place, job) for place, job in admitted]
                named = digest([each.job.setup.unjudged_key for each in runners], selection.shard)
                try:
                    with hired[0].keeping(store.folder / "replies" / f"{named}.jsonl"):
                        for runner in runners:
                            runner.compute(progress=progress)
                        results.append(read(runners))
                except KeyboardInterrupt:
                    if folder is not None:
                        warn(f"Stopped. What was finished is in {folder}, and the same command resumes.")
                    raise
                for runner in runners:
                    runner.end()
    return results


def _jobs(
    store: Store, selection: QuestionSet, assignment: Assignment, worker: Worker, name: str | None, several_models: bool
) -> dict[int, Job]:
    """By the arm's place, for the arms that this model can be run in."""
    described, jobs = worker.describe(), {}
    taken = {job.arm: job.model for job in store.jobs(set_damaged_aside=True)}
    for arm, setup in zip(assignment.arms, described.setups, strict=True):
        if isinstance(setup, str) and not arm.optional:
            raise Refusal(setup)
    selection.warn_of_own_labels(described.name)
    listing = store.write_questions(selection.listing)
    for place, (arm, setup) in enumerate(zip(assignment.arms, described.setups, strict=True)):
        if isinstance(setup, str):
            warn(f"The arm {arm.label} is left out. {setup}")
            continue
        called = arm_name(name, described.name, arm.label, several_models=several_models, taken=taken)
        job = Job(described.name, selection.source, setup, listing, len(selection.asked), arm=called)
        jobs[place] = in_its_asking(job, store, selection, worker, place)
    return jobs


@contextmanager
def _in_this_process(assignment: Assignment) -> Iterator[list[Worker]]:
    workers = [Worker(assignment)]
    yield workers
    workers.clear()
