"""A server's response, read as JSON, as server-sent events or as text."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import urllib3


@dataclass(frozen=True)
class Response:
    """The whole response to one request."""

    status: int
    headers: Mapping[str, str]
    text: str

    @cached_property
    def body(self) -> Any:
        """The parsed JSON, or the text if it is no JSON."""
        return json_or_text(self.text)

    @property
    def content_type(self) -> str:
        return self.headers.get("Content-Type", "").lower()

    @property
    def is_text(self) -> bool:
        """Whether the response as a whole is no JSON."""
        return self.body == self.text

    @property
    def is_event_stream(self) -> bool:
        # Some gateways label a stream as JSON, and some label plain JSON as a stream.
        return self.is_text and ("text/event-stream" in self.content_type or self.text.startswith(("data:", "event:")))

    @cached_property
    def named_events(self) -> list[tuple[str, str]]:
        """The name and the data of each server-sent event. The name is empty where the server gives none."""
        events = []
        for event in re.sub(r"\r\n?", "\n", self.text).split("\n\n"):
            data_lines = re.findall(r"^data: ?(.*)", event, re.M)
            name = re.search(r"^event: ?(.*)", event, re.M)
            if data_lines or name:
                events.append((name[1] if name else "", "\n".join(data_lines)))
        return events

    @cached_property
    def events(self) -> list[Any] | None:
        """The data of each server-sent event, parsed where it is JSON. It is None if the response is no stream."""
        if not self.is_event_stream:
            return None
        return [json_or_text(data) for _, data in self.named_events]

    @property
    def retry_after(self) -> float | None:
        """The seconds that the Retry-After header asks us to wait, if there is a valid one."""
        with suppress(KeyError, ValueError, urllib3.exceptions.InvalidHeader):
            value = self.headers["Retry-After"].strip()
            if value.replace(".", "").isdigit():  # urllib3 takes no fraction of a second.
                return float(value)
            return urllib3.Retry().parse_retry_after(value)
        return None


def json_or_text(text: str) -> Any:
    """Returns the values in a text of JSON, and any other text as it is."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
