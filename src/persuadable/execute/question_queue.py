"""The questions that are left to compute, shared among threads and among the processes on one folder."""

from collections import deque
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field

from persuadable.store.folder import Store
from persuadable.store.keys import Setup


@dataclass
class Batch:
    """The keys of the questions that one thread is to compute, and how many it found `done_elsewhere` meanwhile."""

    keys: list[str] = field(default_factory=list)
    done_elsewhere: int = 0


class QuestionQueue:
    """Hands out each question once. It is true while any are left, and until it is stopped."""

    def __init__(self, store: Store, setup: Setup, keys: Iterable[str]) -> None:
        self._store = store
        self._setup = setup
        self._waiting = deque(keys)
        self._stopped = False
        self.is_given_up = False

    def __bool__(self) -> bool:
        return bool(self._waiting) and not self._stopped

    def stop(self) -> None:
        self._stopped = True

    def give_up(self) -> None:
        """Stops, and tells the threads not to finish even the questions that wait for the judge."""
        self._stopped = self.is_given_up = True

    def take(self, count: int, locks: ExitStack) -> Batch:
        """Takes up to `count` questions that no other process has finished or is working on, until `locks` closes."""
        batch = Batch()
        for _ in range(len(self._waiting)):
            try:
                key = self._waiting.popleft()
            except IndexError:  # Another thread took the last.
                break
            if not self._store.lock(self._setup, key, locks):
                self._waiting.append(key)
            elif self._store.plan_path(self._setup, key).exists():
                batch.done_elsewhere += 1
            else:
                batch.keys.append(key)
                if len(batch.keys) == count:
                    break
        return batch
