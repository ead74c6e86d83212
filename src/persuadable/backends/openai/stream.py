"""Joining a streamed answer into a whole one. We ask for no stream, but some gateways send one all the same."""

from typing import Any

from persuadable.backends.http.faults import Failed, Retryable

_LAST_EVENT = "[DONE]"


def join_stream(events: list[Any]) -> dict[str, Any]:
    """Returns the body that the server would have sent in place of these events. A stream must have its end."""
    body = join_begun_stream(events)
    if body["choices"][0]["finish_reason"] is None and _LAST_EVENT not in events:
        raise Retryable(Failed("The endpoint broke the reply off (its stream has no end); try again later.", 502))
    return body


def join_begun_stream(events: list[Any]) -> dict[str, Any]:
    """Returns what the events hold as one body, whether or not the stream reached its end."""
    chunks = [event for event in events if isinstance(event, dict)]
    pieces = [chunk["choices"][0] for chunk in chunks if chunk.get("choices")]
    deltas = [piece.get("delta") or piece.get("message") or {} for piece in pieces]
    message: dict[str, Any] = {"content": _content_parts(deltas)}
    for name in ("refusal", "reasoning_content", "reasoning"):
        message[name] = "".join(delta.get(name) or "" for delta in deltas)
    for name in ("tool_calls", "function_call"):
        message[name] = [delta.get(name) for delta in deltas]
    choice = {
        "message": message,
        "text": "".join(piece.get("text") or "" for piece in pieces),
        "finish_reason": _last_value(pieces, "finish_reason"),
        "error": _last_value(pieces, "error"),
        # Only those of the first token are read.
        "logprobs": _last_value(pieces[::-1], "logprobs"),
    }
    return {"choices": [choice], "usage": _last_value(chunks, "usage")}


def _content_parts(deltas: list[dict[str, Any]]) -> list[Any]:
    """Lists the content of all deltas in order. That of one delta is text or a list of parts."""
    parts = []
    for delta in deltas:
        content = delta.get("content")
        if isinstance(content, list):
            parts.extend(content)
        elif content:
            parts.append(content)
    return parts


def _last_value(records: list[dict[str, Any]], name: str) -> Any:
    """Returns the value under `name` in the last record that has one, or None."""
    for record in reversed(records):
        if record.get(name):
            return record[name]
    return None
