"""What a server's complaint means: whether to try again, and what the user can do."""

import json
import re
from typing import Any

from persuadable.support.errors import TooLong, Unanswered
from persuadable.support.secrets import quoted

_UNPAID = re.compile(r"insufficient_quota|billing_(?:hard_limit|not_active)|credit balance")
_FILTERED = re.compile(r"content_filter|content_policy|ResponsibleAIPolicy|flagged|invalid_prompt")
_TOO_LONG = re.compile(
    r"context[ _](?:length|size|window|limit)|too (?:long|large)|maximum (?:allowed )?number of (?:output )?tokens"
    r"|max_new_tokens|n_ctx",
    re.I,
)
_BAD_KEY = re.compile(r"API[ _]key (?:not valid|expired)|API_KEY_INVALID|valid API key")
_OUT_OF_ROOM = "output limit was reached"
_NO_ROUTE = "Unexpected endpoint"
FILTER_REMEDY = "reword the question, or loosen the service's content filter"
ADDRESS_REMEDY = "check --model, and the address, which usually ends in /v1"


class Failed(Unanswered):
    """The fault may be the server's as a whole, and not one request's. `status` is None where none came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Rejected(Unanswered):
    """The server works, and will not take this request. One of our fields may be the cause."""


class OutOfRoom(Unanswered):
    """The model spent its tokens on thinking, and the server takes that for an error."""


class Passing(Exception):
    """Another try may go better. `fault` is what to tell the user if none does.

    Attributes:
        pause: the seconds that the server asks us to wait, if it does.
    """

    def __init__(self, fault: Unanswered, pause: float | None = None) -> None:
        self.fault, self.pause = fault, pause


def fault_in(status: int, body: Any, key_remedy: str, pause: float | None) -> Unanswered | Passing:
    """`body` is parsed JSON or text. Some servers send an error with status 200, and the real one inside."""
    error = body[0] if isinstance(body, list) and body else body
    error = error.get("error") or error if isinstance(error, dict) else error
    message, code = (error.get("message") or error, error.get("code")) if isinstance(error, dict) else (error, None)
    if isinstance(error, dict) and isinstance(more := error.get("metadata"), dict) and more.get("raw"):
        message = f"{message}: {more['raw']}"  # OpenRouter passes on its provider's words
    said, whole = f"The endpoint answered with status {status} ({quoted(message)})", f"{code} {message}"
    if status == 200:
        status = int(str(code)) if re.fullmatch(r"[45]\d\d", str(code)) else 404 if _NO_ROUTE in whole else 502
    if status == 402 or _UNPAID.search(whole + json.dumps(error)):
        return Failed(f"{said}; the account is out of credit, so add some or raise its spending limit.", status)
    if status == 429:
        return Passing(Failed(f"{said}; lower --concurrency, or try again later.", status), pause)
    if status == 401 or _BAD_KEY.search(whole):
        return Failed(f"{said}; {key_remedy}.", 401)
    if _FILTERED.search(whole):
        return Unanswered(f"{said}; {FILTER_REMEDY}.")
    if _OUT_OF_ROOM in whole:
        return OutOfRoom(f"{said}.")
    if status == 413 or _TOO_LONG.search(whole):
        return TooLong(f"{said}.")
    if status in (400, 422) or (status != 404 and "logprobs" in whole.lower()):
        return Rejected(f"{said}.")
    if status in (408, 409) or (status >= 500 and status != 501):
        return Passing(Failed(f"{said}; try again later.", status), pause)
    return Failed(f"{said}; {key_remedy if status == 403 else ADDRESS_REMEDY}.", status)
