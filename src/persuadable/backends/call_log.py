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
        for helper in self._helpers:
            # One judge may serve several models in turn.
            helper._tested_log = self
        try:
            yield
        finally:
            self._own_journal = None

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
        """Adds to what has been used, such as `requests=1`."""
        with self._lock:
            for unit, amount in amounts.items():
                self._used[self._name, unit] += amount

    def used(self) -> Counter[tuple[str, str]]:
        """Returns what this model and its helpers have used so far, by the model's name and the unit."""
        total = self._used.copy()
        for helper in self._helpers:
            total += helper._used
        return total

    def _shares_slots(self) -> bool:
        """Tells whether this is a helper whose calls also count as in flight for the model under test."""
        is_helper = self._own_journal is None and self._tested_log is not self
        return is_helper and self._tested_log._concurrency >= self._concurrency

    def _timed(self, call: Callable[[], Result]) -> Result:
        started = time.perf_counter()
        result = call()
        self.seconds += (time.perf_counter() - started) / self._concurrency
        return result
