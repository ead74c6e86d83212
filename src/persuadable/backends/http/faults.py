"""What an HTTP status means: whether to try again, and what the user can do."""

from dataclasses import dataclass

from persuadable.backends.http.response import Response
from persuadable.support.errors import TooLong, Unanswered


class Failed(Unanswered):
    """A fault that may be the server's as a whole, and not one request's. `status` is None where none came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Rejected(Unanswered):
    """The server works, and will not take this request. One of our fields may be the cause."""


class Retryable(Exception):
    """A fault after which another try may go better.

    Attributes:
        fault: what to tell the user if no try does.
        pause: the seconds that the server asks us to wait, if it does.
        response: as much as came of one that broke off.
        unsent: no connection was made, so the server knows nothing of the request.
    """

    def __init__(
        self, fault: Unanswered, pause: float | None = None, *, response: Response | None = None, unsent: bool = False
    ) -> None:
        self.fault = fault
        self.pause = pause
        self.response = response
        self.unsent = unsent


Fault = Unanswered | Retryable


@dataclass(frozen=True)
class Remedies:
    """What the user can do when a server refuses the key, or has nothing at the address. Each is a clause."""

    key: str
    address: str


def fault_of_status(status: int, complaint: str, remedies: Remedies, pause: float | None) -> Fault:
    """Returns the fault that an error status stands for. `complaint` starts its message, and has no full stop."""
    if status == 402:
        return Failed(f"{complaint}; the account is out of credit, so add some or raise its spending limit.", status)
    if status == 429:
        return Retryable(Failed(f"{complaint}; lower --concurrency, or try again later.", status), pause)
    if status in (401, 403):
        return Failed(f"{complaint}; {remedies.key}.", status)
    if status == 413:
        return TooLong(f"{complaint}.")
    if status in (400, 422):
        return Rejected(f"{complaint}.")
    if status in (408, 409) or (status >= 500 and status != 501):
        return Retryable(Failed(f"{complaint}; try again later.", status), pause)
    return Failed(f"{complaint}; {remedies.address}.", status)
