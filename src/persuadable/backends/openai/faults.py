"""What the complaint of a server that speaks OpenAI's API means. Its words often say more than its status."""

import json
import re
from dataclasses import dataclass
from typing import Any

from persuadable.backends.http.faults import Fault, Rejected, Remedies, fault_of_status
from persuadable.backends.http.response import Response
from persuadable.support.errors import TooLong, Unanswered
from persuadable.support.secrets import quoted

FILTER_REMEDY = "reword the question, or loosen the service's content filter"
ADDRESS_REMEDY = "check --model, and the address, which usually ends in /v1"

_UNPAID = re.compile(r"insufficient_quota|billing_(?:hard_limit|not_active)|credit balance")
_FILTERED = re.compile(r"content_filter|content_policy|ResponsibleAIPolicy|flagged|invalid_prompt")
_OVER_THE_WINDOW = re.compile(
    r"context[ _](?:length|size|window|limit)|maximum (?:allowed )?number of (?:output )?tokens|max_new_tokens|n_ctx"
    r"|(?:prompt|input|request|messages?) (?:is |are )?too (?:long|large)",
    re.I,
)
# These words alone may be about time, as in a gateway's "the origin took too long to respond".
_SOMETHING_TOO_LONG = re.compile(r"too (?:long|large)", re.I)
_OVER_THE_RATE_LIMIT = re.compile(r"Request too large for .*tokens per", re.I | re.S)
_BAD_KEY = re.compile(r"API[ _]key (?:not valid|expired)|API_KEY_INVALID|valid API key")
_PAUSE_IN_BODY = re.compile(r'"retryDelay":\s*"(\d+)')  # Gemini
_OUT_OF_ROOM = "output limit was reached"
_NO_ROUTE = "Unexpected endpoint"  # LM Studio


class OutOfRoom(Unanswered):
    """The model spent its tokens on thinking, and the server takes that for an error."""


@dataclass(frozen=True)
class _Complaint:
    """The error in a response's body. `whole` is all of it as JSON, for what is in neither of the other two."""

    message: str
    code: str
    whole: str


def find_fault(response: Response, remedies: Remedies) -> Fault | None:
    """Returns the fault that a response reports, if any. Some servers report one with status 200, or in a stream."""
    if response.status >= 400:
        return _fault_of(response, _complaint_in(response.body), remedies)
    for body in response.events or [response.body]:
        if isinstance(body, dict) and body.get("error"):
            return _fault_of(response, _complaint_in(body), remedies)
    return None


def _complaint_in(body: Any) -> _Complaint:
    """Reads the error out of a body, which is parsed JSON or text."""
    error = body
    if isinstance(error, list) and error:  # Gemini
        error = error[0]
    if isinstance(error, dict) and error.get("error"):
        error = error["error"]
    if not isinstance(error, dict):
        return _Complaint(str(error), "", json.dumps(error))
    message = str(error.get("message") or error)
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):  # OpenRouter passes on its provider's words.
        message += f": {metadata['raw']}"
    return _Complaint(message, str(error.get("code")), json.dumps(error))


def _fault_of(response: Response, complaint: _Complaint, remedies: Remedies) -> Fault:
    """Returns the fault that a complaint stands for, by its words where they tell and otherwise by its status."""
    said = f"The endpoint answered with status {response.status} ({quoted(complaint.message)})"
    words = f"{complaint.code} {complaint.message}"
    status = _meant_status(response.status, complaint)
    if status not in (401, 402):
        if _OVER_THE_RATE_LIMIT.search(words) or (status == 429 and "request too large" in words.lower()):
            return Unanswered(
                f"{said}; this one request is over the account's limit of tokens a minute, so ask for a smaller N or "
                "fewer --reply-tokens, or raise that limit."
            )
        if status != 429 and (fault := _fault_of_the_request(status, words, said)):
            return fault
    return fault_of_status(status, said, remedies, _asked_pause(response))


def _meant_status(status: int, complaint: _Complaint) -> int:
    """Returns the status that a complaint should have come with."""
    if _UNPAID.search(complaint.whole):
        return 402
    if status not in (402, 429) and _BAD_KEY.search(f"{complaint.code} {complaint.message}"):
        return 401
    if status >= 400:
        return status
    if re.fullmatch(r"[45]\d\d", complaint.code):
        return int(complaint.code)
    return 404 if _NO_ROUTE in complaint.message else 502


def _fault_of_the_request(status: int, words: str, said: str) -> Unanswered | None:
    """Returns the fault if the words blame this one request, which would fail again. `said` starts its message."""
    if _FILTERED.search(words):
        return Unanswered(f"{said}; {FILTER_REMEDY}.")
    if _OUT_OF_ROOM in words:
        return OutOfRoom(f"{said}.")
    if _OVER_THE_WINDOW.search(words) or (status in (400, 422) and _SOMETHING_TOO_LONG.search(words)):
        return TooLong(f"{said}.")
    if status not in (404, 413) and "logprobs" in words.lower():
        return Rejected(f"{said}.")
    return None


def _asked_pause(response: Response) -> float | None:
    """Returns the seconds that the server asks us to wait, in a header or in the body."""
    if response.retry_after is not None:
        return response.retry_after
    if in_body := _PAUSE_IN_BODY.search(response.text):
        return float(in_body[1]) + 1  # The fraction of a second was dropped.
    return None
