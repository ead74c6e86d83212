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
        return _json_or_text(self.text)

    @cached_property
    def events(self) -> list[Any] | None:
        """The data of each server-sent event, parsed where it is JSON. It is None if the response is no stream."""
        # Some gateways label a stream as JSON, and some label plain JSON as a stream.
        if not isinstance(self.body, str):
            return None
        if "text/event-stream" not in self.headers.get("Content-Type", "") and not self.text.startswith("data:"):
            return None
        events = []
        for event in re.sub(r"\r\n?", "\n", self.text).split("\n\n"):
            data_lines = re.findall(r"^data: ?(.*)", event, re.M)
            if data_lines:
                events.append(_json_or_text("\n".join(data_lines)))
        return events

    @property
    def retry_after(self) -> float | None:
        """The seconds that the Retry-After header asks us to wait, if there is a valid one."""
        with suppress(KeyError, ValueError, urllib3.exceptions.InvalidHeader):
            value = self.headers["Retry-After"].strip()
            if value.replace(".", "").isdigit():  # urllib3 takes no fraction of a second.
                return float(value)
            return urllib3.Retry().parse_retry_after(value)
        return None


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
