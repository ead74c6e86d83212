"""The exceptions that callers are meant to catch."""

from collections.abc import Callable
from typing import Any, TypeVar

from persuadable.support.secrets import masked

_Result = TypeVar("_Result")


class Refusal(ValueError):
    """Input or a model that cannot be served rightly. The message is one line: the cause, then the remedy.

    Attributes:
        said_before: where a server or an app fails on a question part of the way, its replies until then.
    """

    said_before: tuple[str, ...] = ()

    def __init__(self, message: str = "") -> None:
        super().__init__(masked(str(message)))


class Unanswered(Refusal):
    """A server or an app gave no usable reply. The cause lies outside what we can see, so a later try may work."""


class TooLong(Unanswered):
    """The prompt and its reply do not fit the model's context."""


class GpuFull(Refusal):
    """The GPU has no room for a model that is being loaded."""


def attempt(action: Callable[..., _Result], *arguments: Any) -> _Result | Refusal:
    """Calls `action` and returns its result or its refusal, so that one question cannot end the work on the others."""
    try:
        return action(*arguments)
    except Refusal as refusal:
        return refusal


def unless_refused(outcome: _Result | Refusal) -> _Result:
    """Returns the result of an `attempt`, or raises its refusal."""
    if isinstance(outcome, Refusal):
        raise outcome
    return outcome
