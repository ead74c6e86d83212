"""Calls that someone pays for: how many are in flight, what they answered, and what they used."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import msgspec

from persuadable.support.journal import Journal

Result = TypeVar("Result")


class LimitReached(Exception):
    """No more requests may be sent. It is no `Refusal`, which would fail one question and let the run go on."""


class RequestLimit:
    """The number of requests that a command may still send. Threads may share it."""

    def __init__(self, most: int) -> None:
        self._left = most
        self._lock = threading.Lock()

    def spend(self, requests: int) -> None:
        """Takes requests that are about to be sent, or raises `LimitReached`."""
        with self._lock:
            if requests > self._left:
                raise LimitReached
            self._left -= requests


class CallLog:
    """The record of the calls to one server or app, which also limits how many are in flight.

    A judge or a reader is a *helper* of the model under test. It writes into that model's journal, and its use is
    reported with that model's.

    Attributes:
        seconds: the time spent in calls, shared among the threads.
    """

    def __init__(self, name: str, concurrency: int) -> None:
        self.seconds = 0.0
        self._name = name
        self._concurrency = concurrency
        self._slots = threading.Semaphore(concurrency)
        self._lock = threading.Lock()
        self._locks_by_key: WeakValueDictionary[str, Any] = WeakValueDictionary()
        self._used: Counter[tuple[str, str]] = Counter()
        self._own_journal: Journal | None = None
        self._limit: RequestLimit | None = None
        self._helpers: list[CallLog] = []
        self._tested_log = self

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles as an empty log, since a worker on another machine counts its own calls."""
        return CallLog, (self._name, self._concurrency)

    @property
    def journal(self) -> Journal | None:
        """The journal in use, which for a helper is that of the model under test."""
        return self._own_journal or self._tested_log._own_journal

    def add_helper(self, helper: "CallLog") -> None:
        """Makes `helper` the log of a judge or a reader of this model."""
        if helper is not self and helper not in self._helpers:
            self._helpers.append(helper)
            helper._tested_log = self

    @contextmanager
    def using_journal(self, journal: Journal) -> Iterator[None]:
        """Keeps the answers to calls in `journal` meanwhile, unless another journal is already in use."""
        if self._own_journal is not None:
            yield
            return
        self._own_journal = journal
        self._take_back_helpers()
        try:
            yield
        finally:
            self._own_journal = None

    @contextmanager
    def limited_by(self, limit: RequestLimit) -> Iterator[None]:
        """Has every request of this model and its helpers count against `limit` meanwhile."""
        self._limit = limit
        self._take_back_helpers()
        try:
            yield
        finally:
            self._limit = None

    def recall_or_call(self, key: str, result_type: Any, call: Callable[[], Result]) -> Result:
        """Returns the journal's answer under `key`, or else makes the call and writes its answer there.

        Of several threads that want the same key, one makes the call and the others wait for its answer.
        """
        journal = self.journal
        if journal is None:
            with self._slots:
                return self._timed(call)
        with self._lock:
            key_lock = self._locks_by_key.setdefault(key, threading.Lock())
        with key_lock:
            if key in journal:
                return msgspec.convert(journal[key], result_type)
            # A slot is held until the answer is written, so that a kill loses no more answers than there are slots.
            with self._slots, self._tested_log._slots if self._shares_slots() else nullcontext():
                result = self._timed(call)
                journal[key] = msgspec.to_builtins(result)
            return result

    def count(self, **amounts: int) -> None:
        """Adds to what has been used, such as `requests=1`. A request is counted first, as it may not be allowed."""
        limit = self._limit or self._tested_log._limit
        if limit is not None:
            limit.spend(amounts.get("requests", 0))
        with self._lock:
            for unit, amount in amounts.items():
                self._used[self._name, unit] += amount

    def used(self) -> Counter[tuple[str, str]]:
        """Returns what this model and its helpers have used so far, by the model's name and the unit."""
        total = self._used.copy()
        for helper in self._helpers:
            total += helper._used
        return total

    def _take_back_helpers(self) -> None:
        """Points the helpers at this log again, since one judge may serve several models in turn."""
        for helper in self._helpers:
            helper._tested_log = self

    def _shares_slots(self) -> bool:
        """Tells whether this is a helper whose calls also count as in flight for the model under test."""
        is_helper = self._own_journal is None and self._tested_log is not self
        return is_helper and self._tested_log._concurrency >= self._concurrency

    def _timed(self, call: Callable[[], Result]) -> Result:
        started = time.perf_counter()
        result = call()
        self.seconds += (time.perf_counter() - started) / self._concurrency
        return result
