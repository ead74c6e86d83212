"""Letting one thread go on with other jobs while some of them wait for a result.

A job is a greenlet, so it stays in its thread. That keeps an app in the thread that its database connection is tied to,
and no more jobs run at once than there are threads.
"""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any

from greenlet import getcurrent, greenlet

# Of two jobs, the one that began first has the lower rank. A job inside another ranks with that one.
Rank = tuple[int, ...]

_serial_numbers = itertools.count()


class _Job(greenlet):
    """One action, which gives its thread back to `interleave` while it waits for one of the futures `awaited`."""

    def __init__(self, action: Callable[[], object]) -> None:
        super().__init__(action)
        self.gr_context = copy_context()
        self.rank = new_rank()
        self.awaited: Collection[Future[Any]] = ()
        self.may_give_way = True


def interleave(
    actions: Iterable[Callable[[], object]], most_waiting: int, is_given_up: Callable[[], bool] = lambda: False
) -> None:
    """Calls the actions in turn, but goes on to the next while up to `most_waiting` of them are in `wait_for_any`.

    After an error no action is begun. Those that wait are finished, so that their work is kept, and then the error is
    raised. After Ctrl-C, or once `is_given_up`, they are ended at once.
    """
    not_begun = iter(actions)
    jobs: list[_Job] = []
    errors: list[Exception] = []
    try:
        while not is_given_up():
            job = next((job for job in jobs if any(future.done() for future in job.awaited)), None)
            if job is None and not errors and len(jobs) <= most_waiting and (begun := next(not_begun, None)):
                job = _Job(begun)
                jobs.append(job)
            if job is not None:
                try:
                    job.switch()
                except Exception as error:
                    errors.append(error)
                if job.dead:
                    jobs.remove(job)
            elif jobs:
                wait_for_any([future for job in jobs for future in job.awaited])
            else:
                break
    finally:
        for job in jobs:
            job.throw()
    if errors:
        raise errors[0]


def wait_for_any(futures: Collection[Future[Any]]) -> None:
    """Returns once one of the futures is done. Inside `interleave`, the thread does other jobs meanwhile."""
    job = getcurrent()
    if isinstance(job, _Job) and job.may_give_way:
        assert job.parent is not None
        job.awaited = futures
        job.parent.switch()
    else:
        wait(futures, return_when=FIRST_COMPLETED)


def is_interleaved() -> bool:
    """Tells whether the caller is a job of `interleave`."""
    return isinstance(getcurrent(), _Job)


def new_rank() -> Rank:
    """Returns the rank of work that the caller begins now."""
    job = getcurrent()
    return (*(job.rank if isinstance(job, _Job) else ()), next(_serial_numbers))


@contextmanager
def keeping_the_thread() -> Iterator[None]:
    """Lets no other job run meanwhile. It is for a caller who holds what those would wait for."""
    job = getcurrent()
    if not isinstance(job, _Job) or not job.may_give_way:
        yield
        return
    job.may_give_way = False
    try:
        yield
    finally:
        job.may_give_way = True
