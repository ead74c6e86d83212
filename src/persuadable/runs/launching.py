"""Taking every arm of a command through every model, into a folder."""

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from persuadable.errors import Refusal
from persuadable.notices import warn
from persuadable.runs.arm_run import ArmRun
from persuadable.runs.arms import arm_name, check_name
from persuadable.runs.selection import Selection
from persuadable.runs.store import Job, Store
from persuadable.runs.worker import Assignment, Crew, Worker

Read = TypeVar("Read")


@dataclass(frozen=True, kw_only=True)
class Launch:
    """How a command's work is done.

    Attributes:
        name: what the user calls the arms.
        optional: the places of the arms that are left out, with a note, on a model that cannot be run so.
        before_computing: called with each arm's name and its model's, so that it may refuse early.
    """

    name: str | None = None
    ray: bool | str = False
    workers: int | None = None
    progress: bool = True
    optional: Sequence[int] = ()
    before_computing: Callable[[str, str], object] = lambda arm, model: None

    def __post_init__(self) -> None:
        check_name(self.name)
        if self.workers is not None and (not self.ray or self.workers < 1):
            raise Refusal("--workers counts Ray's actors; give at least 1, together with --ray.")

    def carry_out(
        self,
        selection: Selection,
        assignments: Sequence[Assignment],
        folder: str | os.PathLike[str] | None,
        read: Callable[[list[ArmRun]], Read],
    ) -> list[Read]:
        """`read` gets the arms of each model in turn, while that is loaded. Without a folder, nothing is kept."""
        results, models = [], set[str]()
        with ExitStack() as stack:
            store = Store(stack.enter_context(TemporaryDirectory()) if folder is None else folder)
            store.create()
            hire: Callable[[Assignment], AbstractContextManager[Crew]] = _in_this_process
            if self.ray:
                from persuadable.runs import cluster

                stack.enter_context(cluster.connected(self.ray if isinstance(self.ray, str) else None))
                hire = partial(cluster.actors, count=self.workers)
            for assignment in assignments:
                if models:
                    gc.collect()  # Frees the last model's weights before the next one loads.
                with hire(assignment) as crew:
                    if crew.description.name in models:
                        raise Refusal(f"Two models are named {crew.description.name}; load one with another name=.")
                    models.add(crew.description.name)
                    arms = self._start(store, selection, assignment, crew, len(assignments) > 1)
                    try:
                        for arm in arms:
                            arm.compute(progress=self.progress)
                        results.append(read(arms))
                    except KeyboardInterrupt:
                        if folder is not None:
                            warn(f"Stopped. What was finished is in {folder}, and the same command resumes.")
                        raise
        return results

    def _start(
        self, store: Store, selection: Selection, assignment: Assignment, crew: Crew, several_models: bool
    ) -> list[ArmRun]:
        """All are recorded before any is computed, so that a folder knows what it still lacks."""
        model = crew.description.name
        taken = {job.arm: job.model for job in store.jobs(set_damaged_aside=True)}
        served: dict[int, Any] = {}
        for place, (arm, setup) in enumerate(zip(assignment.arms, crew.description.setups, strict=True)):
            if not isinstance(setup, str):
                name = arm_name(self.name, model, arm.label, several_models=several_models, taken=taken)
                self.before_computing(name, model)
                served[place] = name, setup
            elif place in self.optional:
                warn(f"The arm {arm.label} is left out. {setup}")
            else:
                raise Refusal(setup)
        selection.warn_of_own_labels(model)
        listing, asked = store.write_questions(selection.listing), len(selection.asked)
        return [
            ArmRun(store, selection, crew, place, Job(model, selection.source, setup, listing, asked, arm=name))
            for place, (name, setup) in served.items()
        ]


@contextmanager
def _in_this_process(assignment: Assignment) -> Iterator[Crew]:
    crew = Crew([Worker(assignment)])
    yield crew
    crew.workers.clear()
