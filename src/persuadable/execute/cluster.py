"""Workers as Ray actors. Only the process that starts the run touches the folder, so nodes need share no disk."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast
from unittest.mock import patch

from persuadable.execute.probes import Planned
from persuadable.execute.worker import Assignment, Description, Result, Worker
from persuadable.prompt.question import Question
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn

ATTEMPTS = 3
PATIENCE_SECONDS = 120


def _ray() -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise Refusal("--ray needs Ray; install it with: pip install 'persuadable[ray]'") from None
    return ray


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Join the cluster at `address`, or start Ray on this machine. A connection that the caller made is kept."""
    if address is None:
        # Keeps an instance that we start on the loopback address. Ray reads it on import.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    ray = _ray()
    if ray.is_initialized():
        yield
        return
    # Actors' output would land on stdout, among the results.
    quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        if address is None:
            # Even with the dashboard and usage statistics off, the dashboard's process starts and asks cloud metadata
            # addresses which provider this is. Ray has no setting for that, and actors do not need the process.
            with patch("ray._private.services.start_api_server", return_value=("", None)):
                ray.init("local", include_dashboard=False, **quiet)
        else:
            ray.init(address, **quiet)
    except (ConnectionError, ValueError, RuntimeError, AttributeError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        if address is None:
            raise Refusal(f"Cannot start Ray: {cause}. Start it yourself, and give --ray its address.") from None
        raise Refusal(f"Cannot reach Ray at {address}: {cause}. Check the address.") from None
    try:
        yield
    finally:
        ray.shutdown()


def resources(nodes: Sequence[dict[str, float]], count: int | None, device: str | None) -> tuple[int, dict[str, float]]:
    """How many actors to start on nodes with these resources, and what each reserves."""
    gpus = 0 if device == "cpu" else int(sum(node.get("GPU", 0) for node in nodes))
    if gpus:
        each = int(min(node["GPU"] for node in nodes if node.get("GPU"))) if device == "auto" else 1
        if count is not None and count > gpus // each:
            raise Refusal(f"The cluster's GPUs can hold {gpus // each} actors, not {count}; lower --workers.")
        return count or gpus // each, {"num_gpus": each, "num_cpus": 0}
    cpus = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1]
    count = count or len(cpus)
    if not 0 < count <= sum(cpus):
        raise Refusal(f"The cluster has {sum(cpus)} CPUs, too few for {count or 1} actors; lower --workers.")
    # Ray gives an actor as many threads as it reserves CPUs, so take the most that lets all of them fit.
    each = max(size for size in range(1, max(cpus) + 1) if sum(node // size for node in cpus) >= count)
    return count, {"num_cpus": each}


@contextmanager
def actors(assignment: Assignment, count: int | None = None) -> Iterator[list[Worker]]:
    """Actors that each hold the model."""
    ray = _ray()
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    count, reserved = resources(nodes, count, assignment.loading.get("device"))
    shared = ray.put(assignment)
    workers = [_RemoteWorker(shared, reserved) for _ in range(count)]
    try:
        descriptions = [worker.describe() for worker in workers]
        if any(each.setups != descriptions[0].setups for each in descriptions):
            raise Refusal("The nodes loaded different models under one name; give them the same one.")
        yield cast(list[Worker], workers)
    finally:
        for worker in workers:
            worker.dismiss()


class _Host:
    """The actor. It loads on first use, so that a refusal comes back as one, and not as the actor's death."""

    def __init__(self, assignment: Assignment) -> None:
        self._assignment = assignment
        self._worker: Worker | None = None

    def call(self, method: str, *arguments: Any) -> tuple[Any, float]:
        """What the worker's method returns, or its refusal, and the seconds that it spent in the model."""
        try:
            self._worker = self._worker or Worker(self._assignment)
            before = self._worker.seconds_in_model()
            return getattr(self._worker, method)(*arguments), self._worker.seconds_in_model() - before
        except (Refusal, OSError) as error:
            return Refusal(str(error)), 0.0


class _Died(Refusal):
    pass


class _RemoteWorker:
    """Stands in for a worker, and replaces its actor when that dies."""

    def __init__(self, assignment: Any, reserved: dict[str, float]) -> None:
        self._ray = _ray()
        self._start = lambda: self._ray.remote(_Host).options(**reserved).remote(assignment)
        self._actor = self._start()
        # Not waited for here, so that all actors load at once.
        self._loading = self._actor.call.remote("describe")
        self._loaded: Description | None = None
        self._dismissed = False
        self._seconds = 0.0

    def dismiss(self) -> None:
        self._dismissed = True
        self._ray.kill(self._actor)

    def describe(self) -> Description:
        if self._loaded is None:
            ready, _ = self._ray.wait([self._loading], timeout=PATIENCE_SECONDS)
            if not ready:
                warn("An actor is still loading the model, or waiting for room. On a busy cluster, lower --workers.")
            loaded = self._call("describe")
            # An actor takes one call at a time, so its own threads ask a server.
            self._loaded = replace(loaded, threads=1, batch_size=loaded.threads * loaded.batch_size)
        return self._loaded

    def seconds_in_model(self) -> float:
        return self._seconds

    def keeping(self, path: Path) -> AbstractContextManager[None]:
        """An actor has no access to the folder."""
        return nullcontext()

    def __getattr__(self, method: str) -> Any:
        return partial(self._call, method)

    def plan(self, arm: int, question: Question) -> list[Planned]:
        try:
            return self._call("plan", arm, question)
        except _Died as error:
            return [Planned(question, failure=str(error))]

    def results(self, arm: int, questions: Sequence[Question], trial: int) -> list[Result]:
        try:
            return self._call("results", arm, questions, trial)
        except _Died as error:
            return [str(error)] if len(questions) == 1 else [self.results(arm, [each], trial)[0] for each in questions]

    def _call(self, method: str, *arguments: Any) -> Any:
        errors = self._ray.exceptions
        for _ in range(ATTEMPTS):
            try:
                # A replacement loads afresh, and the weights under that name may have changed since.
                described, (value, seconds) = self._ray.get(
                    [self._actor.call.remote("describe"), self._actor.call.remote(method, *arguments)]
                )
            except (errors.RayActorError, errors.OutOfMemoryError):
                if self._dismissed:
                    raise
                warn("A Ray worker died, and is replaced.")
                self._ray.kill(self._actor)
                self._actor = self._start()
                continue
            self._seconds += seconds
            if isinstance(value, Refusal):
                raise value
            if self._loaded and described[0].setups != self._loaded.setups:
                raise Refusal(f"{self._loaded.name} changed during the run; repeat the command.")
            return value
        raise _Died(f"The Ray worker died on this {ATTEMPTS} times; it may need more memory.")
