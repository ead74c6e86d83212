"""The ballots that wait for a judge's model. Whichever questions they come from, they are read in batches."""

import atexit
import ctypes
import heapq
import threading
from collections.abc import Callable, Container, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from typing import NamedTuple

from persuadable.measure.judge.ballot import Ballot
from persuadable.support.guarded_call import is_ctrl_c
from persuadable.support.interleaving import Rank, is_interleaved, new_rank, wait_for_any
from persuadable.support.progress import further_bar

_READER = "persuadable judge"
_SECONDS_TO_END = 2

# Each distinct ballot of a batch, with the futures of all who wait for it.
_Batch = dict[Ballot, list[Future[None]]]


class _Waiting(NamedTuple):
    rank: Rank
    ballot: Ballot
    future: Future[None]


class Backlog:
    """Has one reader work through the ballots for as long as any wait. Threads may share it.

    The oldest question's ballots go first, so that questions are finished and stored one after another.

    Args:
        prepare: loads the model if need be, and returns how many ballots it takes at once.
        read: has the model read one batch.
        already_read: the ballots that need no reading.
    """

    def __init__(
        self, prepare: Callable[[], int], read: Callable[[list[Ballot]], None], already_read: Container[Ballot]
    ) -> None:
        self._prepare = prepare
        self._read = read
        self._already_read = already_read
        self._heap: list[_Waiting] = []
        self._has_reader = False
        self._lock = threading.Lock()

    def wait_until_read(self, ballots: Sequence[Ballot]) -> None:
        """Adds the ballots, and returns when they have been read. It raises any error of their reading."""
        unread = [ballot for ballot in dict.fromkeys(ballots) if ballot not in self._already_read]
        entries = [_Waiting(new_rank(), ballot, Future()) for ballot in unread]
        if not entries:
            return
        try:
            self._add(entries)
            for entry in entries:
                if not entry.future.done():
                    wait_for_any([entry.future])
                entry.future.result()
        finally:
            for entry in entries:
                entry.future.cancel()

    def _add(self, entries: Sequence[_Waiting]) -> None:
        with self._lock:
            for entry in entries:
                heapq.heappush(self._heap, entry)
            if self._has_reader:
                return
            self._has_reader = True
        if threading.current_thread() is threading.main_thread() and not is_interleaved():
            # The caller has nothing else to do, and in this thread Ctrl-C ends the reading.
            self._read_all()
        else:
            threading.Thread(target=self._read_all, name=_READER, daemon=True).start()

    def _read_all(self) -> None:
        """Reads until no ballot waits. Once more than a batch has come, a bar shows how many are left."""
        batch: _Batch = {}
        try:
            size = self._prepare()
            with ExitStack() as stack:
                bar, done = None, 0
                while batch := self._take(size):
                    total = done + len(batch) + len(self._heap)
                    if total > size:
                        bar = bar or stack.enter_context(further_bar("Judging", total, done))
                        bar.grow(total, f"Judging {total:,} replies")
                    self._read_batch(batch)
                    done += len(batch)
                    if bar:
                        bar.advance(len(batch))
        except BaseException as error:
            self._fail_all(batch, error)
            if is_ctrl_c(error):
                raise

    def _take(self, size: int) -> _Batch:
        """Takes the next batch. If there is none, the reader's work is over."""
        batch: _Batch = {}
        with self._lock:
            while self._heap and len(batch) < size:
                _, ballot, future = heapq.heappop(self._heap)
                if not future.set_running_or_notify_cancel():
                    continue
                if ballot in self._already_read:
                    future.set_result(None)
                else:
                    batch.setdefault(ballot, []).append(future)
            self._has_reader = bool(batch)
        return batch

    def _read_batch(self, batch: _Batch) -> None:
        """Reads a batch. If that fails, each ballot is read alone, so that one question does not fail the others."""
        failure = None
        try:
            self._read(list(batch))
        except Exception as error:
            # A traceback would keep the failed pass's tensors alive.
            failure = error if len(batch) == 1 else error.with_traceback(None)
        for ballot, futures in batch.items():
            if failure is not None and len(batch) > 1:
                self._read_batch({ballot: futures})
                continue
            for future in futures:
                if failure is None:
                    future.set_result(None)
                else:
                    future.set_exception(failure)

    def _fail_all(self, batch: _Batch, error: BaseException) -> None:
        """Hands the error that ended the reader to all who wait."""
        with self._lock:
            futures = [entry.future for entry in self._heap if entry.future.set_running_or_notify_cancel()]
            self._heap.clear()
            self._has_reader = False
        futures += [future for of_ballot in batch.values() for future in of_ballot if not future.done()]
        for future in futures:
            future.set_exception(error)


@atexit.register
def _end_readers() -> None:
    """Ends any reader that Ctrl-C left in a batch. A thread that is inside PyTorch at exit aborts the process."""
    for thread in threading.enumerate():
        if thread.name == _READER and thread.ident is not None:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(SystemExit))
            thread.join(_SECONDS_TO_END)
