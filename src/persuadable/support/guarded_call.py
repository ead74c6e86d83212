"""Calling the user's function so that nothing it does, raises or fails to do can end or hang our work."""

import asyncio
import inspect
import signal
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from contextvars import copy_context
from typing import Any

_NAGGING = 0.2  # seconds between interruptions, since cleaning up after one may hang too
_LOOP_ANSWERS_IN = 2.0  # seconds

# Set once a call was given up. It may have left a thread that Python would wait for at exit.
abandoned = threading.Event()


class Raised(Exception):
    """The function raised `error`."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class Overdue(BaseException):
    """The time is up. It is no `Exception`, so that the function's own handlers let it through."""


def call(function: Callable[..., Any], *arguments: Any, seconds: float) -> Any:
    """What `function` returns, awaited if need be. It raises only `Raised`, `Overdue` and the user's Ctrl-C."""
    try:
        plainly = _under_alarm if _has_alarm() else _in_a_thread
        found = plainly(function, arguments, seconds)
        return _awaited(found, seconds) if inspect.isawaitable(found) else found
    except Overdue:
        abandoned.set()
        raise


def is_ctrl_c(error: BaseException) -> bool:
    return isinstance(error, KeyboardInterrupt) and threading.current_thread() is threading.main_thread()


def _has_alarm() -> bool:
    in_main = threading.current_thread() is threading.main_thread()
    return in_main and hasattr(signal, "setitimer") and not signal.getitimer(signal.ITIMER_REAL)[0]


def _under_alarm(function: Callable[..., Any], arguments: tuple[Any, ...], seconds: float) -> Any:
    """It stays in the main thread, to which things such as an SQLite connection are tied."""
    running, overdue = True, False

    def interrupt(*_: Any) -> None:
        nonlocal overdue
        if running:
            overdue = True
            raise Overdue

    before = signal.signal(signal.SIGALRM, interrupt)
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds, _NAGGING)
            found = function(*arguments)
        finally:
            running = False
    except BaseException as error:
        if is_ctrl_c(error):
            raise
        raise Overdue if overdue else Raised(error) from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before or signal.SIG_DFL)
    if overdue:  # What it returned is its answer to our interruption.
        raise Overdue
    return found


def _in_a_thread(function: Callable[..., Any], arguments: tuple[Any, ...], seconds: float) -> Any:
    outcome: Future[Any] = Future()

    def work() -> None:
        try:
            outcome.set_result(function(*arguments))
        except BaseException as error:
            outcome.set_exception(Raised(error))

    threading.Thread(target=copy_context().run, args=(work,), daemon=True).start()
    try:
        return outcome.result(seconds)
    except TimeoutError:
        raise Overdue from None


def _awaited(pending: Awaitable[Any], seconds: float) -> Any:
    async def work() -> Any:
        try:
            return await pending
        except BaseException as error:
            return Raised(error)

    loop = _LOOP.current()
    outcome = asyncio.run_coroutine_threadsafe(work(), loop)
    try:
        found = outcome.result(seconds)
    except TimeoutError:
        outcome.cancel()
        _LOOP.replace_if_stuck(loop)
        raise Overdue from None
    except CancelledError as error:
        found = Raised(error)
    if isinstance(found, Raised):
        raise found
    return found


class _Loop:
    """One for all calls, since an async client is tied to its loop. In its own thread, it works in notebooks."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None

    def current(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=_keep_running, args=(self._loop,), daemon=True).start()
            return self._loop

    def replace_if_stuck(self, loop: asyncio.AbstractEventLoop) -> None:
        """A blocking call in a coroutine would hold up every later one."""
        answered = threading.Event()
        loop.call_soon_threadsafe(answered.set)
        if not answered.wait(_LOOP_ANSWERS_IN) and self._loop is loop:
            self._loop = None


def _keep_running(loop: asyncio.AbstractEventLoop) -> None:
    while not loop.is_closed():
        with suppress(SystemExit, KeyboardInterrupt):  # from any task, these stop a loop
            loop.run_forever()


_LOOP = _Loop()
