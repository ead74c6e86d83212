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

from persuadable.support.interleaving import keeping_the_thread

_INTERRUPT_EVERY = 0.2  # seconds; cleaning up after one interruption may hang too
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
    """Calls `function`, and awaits its result if need be. It raises only `Raised`, `Overdue` and the user's Ctrl-C."""
    try:
        if _can_set_alarm():
            # The function may itself wait for a judge, with the alarm set and its request's slot taken.
            with keeping_the_thread():
                result = _call_under_alarm(function, arguments, seconds)
        else:
            result = _call_in_thread(function, arguments, seconds)
        if inspect.isawaitable(result):
            return _await_on_shared_loop(result, seconds)
        return result
    except Overdue:
        abandoned.set()
        raise


def is_ctrl_c(error: BaseException) -> bool:
    """Tells whether an error is the user's Ctrl-C, which Python delivers only to the main thread."""
    return isinstance(error, KeyboardInterrupt) and _in_main_thread()


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _can_set_alarm() -> bool:
    """Tells whether the system's timer can interrupt this thread, and nobody else is using it."""
    if not _in_main_thread() or not hasattr(signal, "setitimer"):
        return False
    seconds_left, _ = signal.getitimer(signal.ITIMER_REAL)
    return seconds_left == 0


def _call_under_alarm(function: Callable[..., Any], arguments: tuple[Any, ...], seconds: float) -> Any:
    """Calls `function` in the main thread, and interrupts it with a signal when the time is up.

    Things such as an SQLite connection are tied to the thread that made them, so no other thread would do.
    """
    running = True
    overdue = False

    def interrupt(*_: Any) -> None:
        nonlocal overdue
        if running:
            overdue = True
            raise Overdue

    earlier_handler = signal.signal(signal.SIGALRM, interrupt)
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds, _INTERRUPT_EVERY)
            result = function(*arguments)
        finally:
            running = False
    except BaseException as error:
        if is_ctrl_c(error):
            raise
        if overdue:
            raise Overdue from None
        raise Raised(error) from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier_handler or signal.SIG_DFL)
    if overdue:  # What it returned is its answer to our interruption.
        raise Overdue
    return result


def _call_in_thread(function: Callable[..., Any], arguments: tuple[Any, ...], seconds: float) -> Any:
    """Calls `function` in a new thread, which is left behind when the time is up."""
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


def _await_on_shared_loop(pending: Awaitable[Any], seconds: float) -> Any:
    """Awaits `pending` on the event loop that all async functions share, and cancels it when the time is up."""

    async def work() -> Any:
        try:
            return await pending
        except BaseException as error:
            return Raised(error)

    loop = _SHARED_LOOP.current()
    outcome = asyncio.run_coroutine_threadsafe(work(), loop)
    try:
        result = outcome.result(seconds)
    except TimeoutError:
        outcome.cancel()
        _SHARED_LOOP.replace_if_stuck(loop)
        raise Overdue from None
    except CancelledError as error:
        result = Raised(error)
    if isinstance(result, Raised):
        raise result
    return result


class _SharedLoop:
    """The one event loop of all calls, since an async client is tied to its loop.

    It runs in a thread of its own, so that it works in a notebook, whose main thread already has a loop.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None

    def current(self) -> asyncio.AbstractEventLoop:
        """Returns the loop, and starts it if there is none."""
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=_keep_running, args=(self._loop,), daemon=True).start()
            return self._loop

    def replace_if_stuck(self, loop: asyncio.AbstractEventLoop) -> None:
        """Gives up a loop that no longer answers, since a blocking call in a coroutine would hold up all later ones."""
        answered = threading.Event()
        loop.call_soon_threadsafe(answered.set)
        if not answered.wait(_LOOP_ANSWERS_IN) and self._loop is loop:
            self._loop = None


def _keep_running(loop: asyncio.AbstractEventLoop) -> None:
    while not loop.is_closed():
        with suppress(SystemExit, KeyboardInterrupt):  # These stop a loop, whichever task raises them.
            loop.run_forever()


_SHARED_LOOP = _SharedLoop()
