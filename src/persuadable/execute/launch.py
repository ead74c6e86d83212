"""What surrounds the computing of a model's arms: their folder, workers, jobs and journal."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from persuadable.data.records import is_model_labelled_by
from persuadable.execute import cluster
from persuadable.execute.executor import Executor
from persuadable.execute.plan import ArmPlan
from persuadable.execute.question_set import QuestionSet
from persuadable.execute.reuse import CaptureChooser
from persuadable.execute.worker import Worker
from persuadable.results.usage import Usage
from persuadable.store.arm_names import arm_name, check_name
from persuadable.store.folder import Store
from persuadable.store.job import Job
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn


def check_launch(name: str | None, ray: bool | str, workers: int | None) -> None:
    """Refuses a bad name of an arm, and a number of workers without Ray."""
    check_name(name)
    if workers is not None and (not ray or workers < 1):
        raise Refusal("--workers counts Ray's actors; give at least 1, together with --ray.")


@contextmanager
def open_store(folder: str | os.PathLike[str] | None) -> Iterator[Store]:
    """Opens a run's folder, or makes it. Without a folder, the results go to one that is deleted afterwards."""
    if folder is None:
        with TemporaryDirectory() as temporary, open_store(temporary) as store:
            yield store
        return
    store = Store(folder)
    store.create()
    yield store


@contextmanager
def start_workers(plans: Sequence[ArmPlan], *, on_ray: bool, count: int | None) -> Iterator[list[Worker]]:
    """Loads the model that the plans share, in this process or in `count` actors, and lets go of it afterwards."""
    if on_ray:
        with cluster.actors(plans, count) as workers:
            yield workers
        return
    workers = [Worker(plans)]
    yield workers
    workers.clear()


def make_jobs(
    store: Store,
    questions: QuestionSet,
    plans: Sequence[ArmPlan],
    worker: Worker,
    *,
    name: str | None,
    several_models: bool,
) -> dict[int, Job]:
    """Makes the job of each plan that the worker's model can be run in, by the plan's index. None is recorded yet."""
    info = worker.info()
    for plan, setup in zip(plans, info.setups, strict=True):
        if isinstance(setup, str) and not plan.arm.optional:
            raise Refusal(setup)
    own_labels = sum(is_model_labelled_by(record, info.name) for record in questions.records.values())
    if own_labels:
        warn(
            f"{own_labels} questions are model-labelled by {info.name}, "
            "which is right on its own labels by construction."
        )

    model_of_arm = {job.arm: job.model for job in store.jobs(set_damaged_aside=True)}
    listing_key = store.write_questions(questions.listing)
    jobs = {}
    for index, (plan, setup) in enumerate(zip(plans, info.setups, strict=True)):
        if isinstance(setup, str):
            warn(f"The arm {plan.arm.label} is left out. {setup}")
            continue
        job = Job(
            model=info.name,
            source=questions.source,
            setup=setup,
            questions=listing_key,
            asked=len(questions.asked),
            arm=arm_name(name, info.name, plan.arm.label, several_models=several_models, taken=model_of_arm),
        )
        jobs[index] = CaptureChooser(store, questions, worker, index, plan).with_capture(job)
    return jobs


@contextmanager
def journalled(executors: Sequence[Executor], *, resumable: bool) -> Iterator[None]:
    """Keeps each reply of one model's arms as it arrives, and records at the end that their command ran through."""
    first = executors[0]
    path = first.store.journal_path([executor.job.setup for executor in executors], first.questions.shard)
    if first.plan.needs_fresh_replies:
        path.unlink(missing_ok=True)
    for executor in executors:
        executor.resumes_journal = path.exists()
    try:
        with first.workers[0].keeping_replies(path):
            yield
    except KeyboardInterrupt:
        if resumable:
            warn(f"Stopped. {how_to_resume(first.store, first.plan)}")
        raise
    for executor in executors:
        executor.mark_ended()


def how_to_resume(store: Store, plan: ArmPlan) -> str:
    """Says where the results of a stopped command are, and what the same command will do with them."""
    stopped = f"What was finished is in {store.folder}"
    if plan.needs_fresh_replies:
        return f"{stopped}. Without a gate the same command resumes; with one and no --revision, it starts anew."
    return f"{stopped}, and the same command resumes."


def usage_of(workers: Sequence[Worker]) -> list[Usage]:
    """Adds up the requests and tokens that the workers have used."""
    return Usage.by_model(sum((worker.used() for worker in workers), Counter()))
