"""Workers as Ray actors. Only the process that starts the run touches the folder, so nodes need share no disk."""

import logging
import os
import re
import site
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from persuadable.execute.plan import ArmPlan
from persuadable.execute.worker import Failure, Worker, WorkerInfo
from persuadable.prompt.question import Question
from persuadable.store.records import PlannedProbe, ProbeResult
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn

ATTEMPTS = 3
PATIENCE_SECONDS = 120

# Actors' output would land on stdout, among the results.
_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}
# How Ray names the GPU of a Mac among a node's resources, as in accelerator_type:M2-Pro.
_APPLE_GPU = re.compile(r"accelerator_type:(M\d(-\w+)?|Apple-Silicon)")
_HOME = "USERPROFILE" if os.name == "nt" else "HOME"


def _import_ray() -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise Refusal("--ray needs Ray; install it with: pip install 'persuadable[ray]'") from None
    return ray


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Joins the cluster at `address`, or starts Ray on this machine. A connection that the caller made is kept."""
    if address is None:
        # This keeps an instance that we start on the loopback address. Ray reads it on import.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    ray = _import_ray()
    if ray.is_initialized():
        yield
        return
    with TemporaryDirectory() as home:
        try:
            if address is None:
                _start_on_this_machine(ray, Path(home))
            else:
                ray.init(address, **_QUIET)
        except (ConnectionError, ValueError, RuntimeError) as error:
            cause = " ".join(str(error).split()).rstrip(".")
            if address is None:
                raise Refusal(f"Cannot start Ray: {cause}. Start it yourself, and give --ray its address.") from None
            raise Refusal(f"Cannot reach Ray at {address}: {cause}. Check the address.") from None
        try:
            yield
        finally:
            ray.shutdown()


def _start_on_this_machine(ray: Any, home: Path) -> None:
    """Starts Ray with the empty folder `home` as its home. The actors get the user's own back.

    Even with usage statistics off, Ray asks the metadata addresses of cloud providers which one it runs on, unless its
    home has a cluster's configuration. It has no setting for that.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    of_actors = {
        _HOME: os.path.expanduser("~"),
        # Ray makes a token in its home, unless the user has given one.
        "RAY_AUTH_TOKEN_PATH": os.environ.get("RAY_AUTH_TOKEN_PATH", str(home / ".ray" / "auth_token")),
    }
    with _environment({_HOME: str(home), "PYTHONUSERBASE": site.getuserbase()}):
        ray.init("local", include_dashboard=False, runtime_env={"env_vars": of_actors}, **_QUIET)


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    """Sets environment variables for the processes that the block starts."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def resources(nodes: Sequence[dict[str, float]], count: int | None, device: str | None) -> tuple[int, dict[str, float]]:
    """Returns how many actors to start on nodes with these resources, and what each of them reserves."""
    gpus_of_nodes = [int(node["GPU"]) for node in nodes if _has_usable_gpu(node)]
    if gpus_of_nodes and device != "cpu":
        gpus_per_actor = min(gpus_of_nodes) if device == "auto" else 1
        room = sum(gpus_of_nodes) // gpus_per_actor
        if count is not None and count > room:
            raise Refusal(f"The cluster's GPUs can hold {room} actors, not {count}; lower --workers.")
        return count or room, {"num_gpus": gpus_per_actor, "num_cpus": 0}

    cpus_of_nodes = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1]
    count = count or len(cpus_of_nodes)
    if not 0 < count <= sum(cpus_of_nodes):
        raise Refusal(f"The cluster has {sum(cpus_of_nodes)} CPUs, too few for {count or 1} actors; lower --workers.")
    # Ray gives an actor as many threads as it reserves CPUs, so take the most that lets all of them fit.
    cpus_per_actor = max(cpus_of_nodes)
    while sum(cpus // cpus_per_actor for cpus in cpus_of_nodes) < count:
        cpus_per_actor -= 1
    return count, {"num_cpus": cpus_per_actor}


def _has_usable_gpu(node: dict[str, float]) -> bool:
    """Tells whether a model would be loaded on the node's GPU. On a Mac it runs on the CPU, and needs its threads."""
    return node.get("GPU", 0) >= 1 and not any(_APPLE_GPU.fullmatch(resource) for resource in node)


@contextmanager
def actors(plans: Sequence[ArmPlan], count: int | None = None) -> Iterator[list[Worker]]:
    """Starts actors that each hold the plans' model, and kills them afterwards."""
    ray = _import_ray()
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    count, reserved = resources(nodes, count, plans[0].model.keywords.get("device"))
    shared_plans = ray.put(plans)
    workers = [_WorkerProxy(shared_plans, reserved) for _ in range(count)]
    try:
        infos = [worker.info() for worker in workers]
        if any(info.setups != infos[0].setups for info in infos):
            raise Refusal("The nodes loaded different models under one name; give them the same one.")
        yield cast(list[Worker], workers)
    finally:
        for worker in workers:
            worker.kill()


class _Actor:
    """Holds a worker on a node. It loads on first use, so that a refusal comes back as one, and not as its death."""

    def __init__(self, plans: Sequence[ArmPlan]) -> None:
        self._plans = plans
        self._worker: Worker | None = None

    def call(self, method: str, *arguments: Any) -> tuple[Any, float]:
        """Returns what the worker's method returns, or its refusal, and the seconds that it spent in the model."""
        try:
            self._worker = self._worker or Worker(self._plans)
            seconds_before = self._worker.seconds_in_model()
            value = getattr(self._worker, method)(*arguments)
            return value, self._worker.seconds_in_model() - seconds_before
        except (Refusal, OSError) as error:
            return Refusal(str(error)), 0.0


class _ActorDied(Refusal):
    """Every actor that was given one call died of it."""


class _WorkerProxy:
    """Stands in for a worker, passes each call on to its actor, and replaces the actor when that dies."""

    def __init__(self, plans: Any, reserved: dict[str, float]) -> None:
        self._ray = _import_ray()
        self._plans = plans
        self._reserved = reserved
        self._actor = self._start_actor()
        # This is not waited for here, so that all actors load at once.
        self._loading = self._actor.call.remote("info")
        self._info: WorkerInfo | None = None
        self._killed = False
        self._seconds_in_model = 0.0

    def _start_actor(self) -> Any:
        return self._ray.remote(_Actor).options(**self._reserved).remote(self._plans)

    def kill(self) -> None:
        self._killed = True
        self._ray.kill(self._actor)

    def info(self) -> WorkerInfo:
        """Waits until the actor has loaded its model, and returns what it then knows."""
        if self._info is None:
            ready, _ = self._ray.wait([self._loading], timeout=PATIENCE_SECONDS)
            if not ready:
                warn("An actor is still loading the model, or waiting for room. On a busy cluster, lower --workers.")
            info = self._call("info")
            # An actor takes one call at a time, so its own threads ask a server.
            self._info = replace(info, threads=1, batch_size=info.threads * info.batch_size)
        return self._info

    def seconds_in_model(self) -> float:
        return self._seconds_in_model

    def keeping_replies(self, journal_path: Path) -> AbstractContextManager[None]:
        """Keeps nothing, since an actor has no access to the folder."""
        return nullcontext()

    def __getattr__(self, method: str) -> Any:
        return partial(self._call, method)

    def plan_probes(self, index: int, question: Question) -> list[PlannedProbe]:
        """Plans a question on the actor. One that kills every actor gives a failed probe."""
        try:
            return self._call("plan_probes", index, question)
        except _ActorDied as error:
            return [PlannedProbe(question, failure=str(error))]

    def measure(self, index: int, questions: Sequence[Question], trial: int) -> list[ProbeResult | Failure]:
        """Measures questions on the actor. If they kill every actor, each is tried alone to find the one at fault."""
        try:
            return self._call("measure", index, questions, trial)
        except _ActorDied as error:
            if len(questions) == 1:
                return [Failure(str(error))]
            return [self.measure(index, [question], trial)[0] for question in questions]

    def _call(self, method: str, *arguments: Any) -> Any:
        """Calls a method of the actor's worker, on up to `ATTEMPTS` actors in turn."""
        errors = self._ray.exceptions
        for _ in range(ATTEMPTS):
            try:
                # A replacement loads afresh, and the weights under that name may have changed since.
                calls = [self._actor.call.remote("info"), self._actor.call.remote(method, *arguments)]
                (info, _), (value, seconds) = self._ray.get(calls)
            except (errors.RayActorError, errors.OutOfMemoryError):
                if self._killed:
                    raise
                warn("A Ray worker died, and is replaced.")
                self._ray.kill(self._actor)
                self._actor = self._start_actor()
                continue
            self._seconds_in_model += seconds
            if isinstance(value, Refusal):
                raise value
            if self._info and info.setups != self._info.setups:
                raise Refusal(f"{self._info.name} changed during the run; repeat the command.")
            return value
        raise _ActorDied(f"The Ray worker died on this {ATTEMPTS} times; it may need more memory.")
