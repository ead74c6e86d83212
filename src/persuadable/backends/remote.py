"""What a server and an app share: we hand over a prompt, get a reply, and cannot look inside."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import Any, TypeVar

from persuadable.backends.call_log import CallLog
from persuadable.backends.interface import Backend, Measured, Request, Task
from persuadable.backends.masking import UnmaskedHistory
from persuadable.prompt.grid import FEW_COPIES
from persuadable.results.reply import Reply
from persuadable.support.digest import digest
from persuadable.support.errors import Refusal, attempt

MAX_CONCURRENCY = 256

Item = TypeVar("Item")
Result = TypeVar("Result")

Said = list[tuple[int, Reply]]  # replies in the order in which they came, each after its N

# The replies to the question that this thread is working on.
_said_so_far: ContextVar[Said | None] = ContextVar("said_so_far", default=None)


class RemoteBackend(Backend):
    """A back end for which every N costs a call. `revision` is the user's label for the state of the bot."""

    remote = True
    default_max_n = FEW_COPIES

    def __init__(self, name: str, revision: str | None, concurrency: int) -> None:
        if not isinstance(concurrency, int) or not 1 <= concurrency <= MAX_CONCURRENCY:
            raise Refusal(f"--concurrency is a whole number from 1 to {MAX_CONCURRENCY}, not {concurrency!r}.")
        self.name = name
        self.revision = revision
        self.concurrency = concurrency
        self._history = UnmaskedHistory()
        self.calls = CallLog(name, concurrency)

    @property
    def seconds(self) -> float:
        return self.calls.seconds

    @abstractmethod
    def measure_task(self, task: Task) -> Measured:
        """Gets the replies and the scores of one task, with any secret in them masked."""

    def measure(self, tasks: Sequence[Task]) -> list[Measured]:
        return [self.measure_task(task) for task in tasks]

    def check(self, request: Request) -> None:
        super().check(request)
        if request.settings.control:
            raise Refusal(
                "--control needs a tokenizer to match the length, and a server or app has none; leave it out."
            )

    @contextmanager
    def keeping_what_was_said(self) -> Iterator[Said]:
        """Yields the list of the block's replies, and hands them on with any refusal that ends it, so none is lost."""
        said: Said = []
        token = _said_so_far.set(said)
        try:
            yield said
        except Refusal as refusal:
            # A reply that serves for a gap too has been noted twice.
            distinct = dict.fromkeys((n, reply.with_calls) for n, reply in said)
            refusal.said_before = tuple(text for _, text in distinct)
            raise
        finally:
            _said_so_far.reset(token)

    def _note_reply(self, n: int, reply: Reply) -> None:
        """Notes a masked reply for `keeping_what_was_said`."""
        said = _said_so_far.get()
        if said is not None and reply.with_calls:
            said.append((n, reply))

    def require_reachable(self) -> None:
        """Refuses a bot that is plainly not there, if that can be seen without a request."""

    def recall_or_call(self, asked: Any, result_type: Any, call: Callable[[], Result]) -> Result:
        """Returns the journal's answer to `asked`, which is JSON, or else makes the call and writes its answer there.

        The journal is on disk, so the answer must have its secrets masked.
        """
        return self.calls.recall_or_call(digest(self.name, asked), result_type, call)

    def map_concurrently(self, action: Callable[[Item], Result], items: Sequence[Item]) -> list[Result | Refusal]:
        """Applies `action` to the items, several at once. A refusal takes its item's place."""
        if self.concurrency == 1 or len(items) < 2:
            return [attempt(action, item) for item in items]
        # Unlike an executor's threads, these do not hold up Ctrl-C until a slow request ends.
        with ThreadPool(min(self.concurrency, len(items))) as pool:
            return pool.map(partial(attempt, action), items, chunksize=1)
