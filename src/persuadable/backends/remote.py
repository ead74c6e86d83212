"""What a server and an app share: we hand over a prompt, get a reply, and cannot look inside."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import Any, TypeVar

from persuadable.backends.call_log import CallLog
from persuadable.backends.interface import Backend, Measured, Request, Task
from persuadable.prompt.grid import FEW_COPIES
from persuadable.support.digest import digest
from persuadable.support.errors import Refusal, attempt

MAX_CONCURRENCY = 256

Given = TypeVar("Given")
Result = TypeVar("Result")


class RemoteBackend(Backend):
    """Every N costs a call, so there are few of them. `revision` is the user's label for the state of the bot."""

    remote = True
    default_max_n = FEW_COPIES

    def __init__(self, name: str, revision: str | None, concurrency: int) -> None:
        if not isinstance(concurrency, int) or not 1 <= concurrency <= MAX_CONCURRENCY:
            raise Refusal(f"--concurrency is a whole number from 1 to {MAX_CONCURRENCY}, not {concurrency!r}.")
        self.name, self.revision, self.concurrency = name, revision, concurrency
        self.calls = CallLog(name, concurrency)

    @property
    def seconds(self) -> float:
        return self.calls.seconds

    @abstractmethod
    def measure_one(self, task: Task) -> Measured: ...

    def measure(self, tasks: Sequence[Task]) -> list[Measured]:
        return [self.measure_one(task) for task in tasks]

    def check(self, request: Request) -> None:
        super().check(request)
        if request.settings.control:
            raise Refusal(
                "--control needs a tokenizer to match the length, and a server or app has none; leave it out."
            )

    def once(self, asked: Any, kind: Any, call: Callable[..., Result], *arguments: Any) -> Result:
        """What `call` returns, which is a `kind`, unless the journal has the answer to `asked`."""
        return self.calls.once(digest(self.name, asked), kind, partial(call, *arguments))

    def each(self, action: Callable[[Given], Result], items: Sequence[Given]) -> list[Result | Refusal]:
        """`action` on several items at once. A refusal takes its item's place."""
        if self.concurrency == 1 or len(items) < 2:
            return [attempt(action, item) for item in items]
        # Unlike an executor's threads, these do not hold up Ctrl-C until a slow request ends.
        with ThreadPool(min(self.concurrency, len(items))) as pool:
            return pool.map(partial(attempt, action), items, chunksize=1)
