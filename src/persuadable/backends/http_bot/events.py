"""A bot's response as a list of events, and what those say about how it ended."""

import json
from dataclasses import dataclass, replace
from typing import Any

from persuadable.backends.http.response import Response, json_or_text

_LAST_DATA = "[DONE]"
# These are the keys by which an event tells what kind it is, and the kinds that end a stream.
_KIND_KEYS = ("event", "type", "status")
_ENDING_KINDS = ("done", "end", "finish", "complete", "message_end", "message_stop", "response.completed")
_FAILING_KINDS = ("error", "response.failed")
_REASON_KEYS = ("finish_reason", "done_reason", "stop_reason", "finishReason")
_OUT_OF_TOKENS = ("length", "max_tokens")


@dataclass(frozen=True)
class Event:
    """One server-sent event, one line of JSON, or a whole response that is no stream.

    Attributes:
        data: `text` as JSON values, or as it is if it is no JSON. In a dict, `event` has any name of the event.
    """

    text: str
    data: Any
    name: str = ""

    @property
    def kinds(self) -> list[str]:
        """The words with which the event says what it is."""
        labels = [self.name, *(self._fields.get(key) for key in _KIND_KEYS)]
        return [label.lower() for label in labels if isinstance(label, str)]

    @property
    def is_error(self) -> bool:
        reports_error = bool(self._fields.get("error")) or "error" in self._reasons
        return reports_error or any(kind in _FAILING_KINDS for kind in self.kinds)

    @property
    def is_end(self) -> bool:
        if self.text.strip() == _LAST_DATA or self._fields.get("done") is True or self._reasons:
            return True
        return any(kind in _ENDING_KINDS for kind in self.kinds)

    @property
    def promises_more(self) -> bool:
        """Whether the event says that it is not the last."""
        return self._fields.get("done") is False or any("delta" in choice for choice in self._choices)

    @property
    def ran_out_of_tokens(self) -> bool:
        return any(reason in _OUT_OF_TOKENS for reason in self._reasons)

    @property
    def _fields(self) -> dict[str, Any]:
        return self.data if isinstance(self.data, dict) else {}

    @property
    def _choices(self) -> list[dict[str, Any]]:
        choices = self._fields.get("choices")
        return [choice for choice in choices if isinstance(choice, dict)] if isinstance(choices, list) else []

    @property
    def _reasons(self) -> list[str]:
        """Why the reply ended, as far as the event says."""
        reasons = [record.get(key) for record in (self._fields, *self._choices) for key in _REASON_KEYS]
        return [reason.lower() for reason in reasons if isinstance(reason, str) and reason]


@dataclass(frozen=True)
class Events:
    """All the events of one response.

    Attributes:
        ragged: the response stops in the middle of an event.
    """

    items: list[Event]
    is_stream: bool
    ragged: bool = False

    @classmethod
    def of(cls, response: Response) -> "Events":
        """Reads server-sent events, lines of JSON, one JSON value, or plain text."""
        if response.is_event_stream:
            items = [_named(data, name) for name, data in response.named_events]
            is_closed = response.text.endswith(("\n", "\r"))
            # Some servers leave out the blank line after their last event, which is whole if it can be read.
            is_whole = is_closed or not items or items[-1].is_end or isinstance(items[-1].data, dict)
            return cls(items, is_stream=True, ragged=not is_whole)
        text = response.text
        if not response.is_text or not text.lstrip().startswith("{"):
            is_stream = "ndjson" in response.content_type or "jsonl" in response.content_type
            return cls([Event(text, response.body)], is_stream)
        lines = [Event(line, json_or_text(line)) for line in text.split("\n") if line.strip()]
        whole_lines = [line for line in lines if isinstance(line.data, dict)]
        return cls(whole_lines, is_stream=True, ragged=len(whole_lines) < len(lines))

    @property
    def has_end(self) -> bool:
        return any(event.is_end for event in self.items)

    @property
    def promises_end(self) -> bool:
        return self.is_stream and any(event.promises_more for event in self.items)

    def from_last_error(self) -> "Events | None":
        """Returns the last error with the events after it, or None if there is no error."""
        places = [place for place, event in enumerate(self.items) if event.is_error]
        return replace(self, items=self.items[places[-1] :]) if places else None

    def excerpt(self) -> str:
        """Returns the events as one text, with only the first of those that have the same keys and kinds."""
        first_by_shape: dict[str, str] = {}
        for event in self.items:
            shape = json.dumps([event.kinds, sorted(event.data) if isinstance(event.data, dict) else None])
            first_by_shape.setdefault(shape, event.text)
        return " ".join(first_by_shape.values())


def _named(text: str, name: str) -> Event:
    data = json_or_text(text)
    if name and isinstance(data, dict):
        data = {"event": name} | data
    return Event(text, data, name)
