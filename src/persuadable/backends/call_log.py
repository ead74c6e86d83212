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
    """Those of one server or app. While a model is tested, its judge and its reader work under its ledger.

    Attributes:
        seconds: the time in calls, shared among the threads.
    """

    def __init__(self, name: str, concurrency: int) -> None:
        self._name, self._concurrency, self.seconds = name, concurrency, 0.0
        self._slots, self._lock = threading.Semaphore(concurrency), threading.Lock()
        self._asking: WeakValueDictionary[str, Any] = WeakValueDictionary()
        self._used: Counter[tuple[str, str]] = Counter()
        self._journal: Journal | None = None
        self._helpers: list[CallLog] = []
        self._employer = self

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker on another machine starts its own."""
        return CallLog, (self._name, self._concurrency)

    @property
    def journal(self) -> Journal | None:
        return self._journal or self._employer._journal

    def employ(self, helper: "CallLog") -> None:
        if helper is not self and helper not in self._helpers:
            self._helpers.append(helper)
            helper._employer = self

    @contextmanager
    def keeping(self, journal: Journal) -> Iterator[None]:
        """Meanwhile `journal` is used, unless another already is."""
        if self._journal is not None:
            yield
            return
        self._journal = journal
        for each in self._helpers:
            each._employer = self
        try:
            yield
        finally:
            self._journal = None

    def once(self, key: str, kind: Any, call: Callable[[], Result]) -> Result:
        """What `call` returns, which is a `kind`, unless the journal has it or another thread is asking for it."""
        journal, employer = self.journal, self._employer
        shares = self._journal is None and journal and employer._concurrency >= self._concurrency
        with self._lock:
            asking = self._asking.setdefault(key, threading.Lock())
        with asking if journal else nullcontext():
            if journal and key in journal:
                return msgspec.convert(journal[key], kind)
            # A slot is held until the answer is written, so that a kill loses no more than there are slots.
            with self._slots, employer._slots if shares else nullcontext():
                started = time.perf_counter()
                found = call()
                self.seconds += (time.perf_counter() - started) / self._concurrency
                if journal:
                    journal[key] = msgspec.to_builtins(found)
        return found

    def count(self, **amounts: int) -> None:
        with self._lock:
            for what, amount in amounts.items():
                self._used[self._name, what] += amount

    def used(self) -> Counter[tuple[str, str]]:
        """So far, helpers included, by the model's name and what was counted."""
        return sum((each._used for each in self._helpers), self._used.copy())
