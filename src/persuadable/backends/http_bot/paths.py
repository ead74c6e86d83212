"""Finding the reply, the tool calls and the session's id in a bot's response."""

import json
import re
from collections.abc import Iterator
from typing import Any

import jmespath

from persuadable.backends.bot import BotOutput
from persuadable.backends.http_bot.events import Events
from persuadable.backends.tool_calls import UnreadableCall, read_tool_calls
from persuadable.support.errors import Refusal, Unanswered
from persuadable.support.secrets import quoted

_HOLDS_CALLS = re.compile(r"(?:tool|function)_?calls?|calls", re.I)
_KINDS_OF_CALLS = ("tool_call", "tool-call", "tool_use", "function_call")
_PLAIN_KEY = re.compile(r"[A-Za-z_]\w*", re.A)
_MOST_SUGGESTED = 5
_DEEPEST = 8


class WrongPath(Unanswered):
    """The response is whole, and does not have what the user said it would."""


class Path:
    """A JMESPath expression, with the flag that gave it."""

    def __init__(self, flag: str, expression: object) -> None:
        self.flag = flag
        self.expression = expression
        try:
            self._compiled = jmespath.compile(expression)
        except (jmespath.exceptions.JMESPathError, TypeError):
            raise Refusal(
                f"{flag} {expression!r} is no JMESPath; write it like data.text or choices[0].message.content."
            ) from None

    def values_in(self, events: Events) -> list[Any]:
        """Returns the value in each event that has one. A condition that does not hold gives none."""
        values = []
        for event in events.items:
            try:
                value = self._compiled.search(event.data)
            except jmespath.exceptions.JMESPathTypeError:
                continue  # A function in the path met an event of another kind.
            except jmespath.exceptions.JMESPathError as error:
                raise self.refusal(f"cannot be applied ({quoted(error)})", events) from None
            if value is not None and value is not False:
                values.append(value)
        return values

    def refusal(self, problem: str, events: Events, remedy: str = "") -> WrongPath:
        return WrongPath(f"{self.flag} {self.expression} {problem}. {_what_was_sent(events)}{remedy}")


class Paths:
    """Where a bot's response has each thing. Without a path to the reply, the response has to be plain text."""

    def __init__(self, reply: str | None, tools: str | None, session: str | None) -> None:
        self.reply = None if reply is None else Path("--reply-path", reply)
        self.tools = None if tools is None else Path("--tools-path", tools)
        self.session = None if session is None else Path("--session-path", session)

    def identity(self) -> list[object]:
        return [path.expression if path else None for path in (self.reply, self.tools, self.session)]

    def output_in(self, events: Events) -> BotOutput:
        """Returns the words and the tool calls in a response. Either may be empty."""
        text = "".join(self._pieces_in(events))
        cut = any(event.ran_out_of_tokens for event in events.items)
        if self.tools is None:
            return BotOutput(text, cut=cut)
        try:
            return BotOutput(text, read_tool_calls(self.tools.values_in(events)), cut)
        except UnreadableCall as error:
            raise self.tools.refusal(f"leads to no tool calls, since {error}", events) from None

    def require_reply(self, events: Events) -> None:
        """Refuses a response that has nothing at all at the path to the reply."""
        if self.reply is not None and not self.reply.values_in(events):
            raise self.reply.refusal("finds nothing", events, _where_text_is(events))

    def session_in(self, events: Events, *, required: bool) -> Any:
        """Returns the last id that a response gives for its session, or None."""
        assert self.session is not None
        ids = [value for value in self.session.values_in(events) if value != ""]
        if not ids and not required:
            return None
        if not ids or not isinstance(ids[-1], str | int):
            raise self.session.refusal("finds no id", events)
        return ids[-1]

    def _pieces_in(self, events: Events) -> list[str]:
        if self.reply is None:
            return _plain_pieces(events)
        pieces = []
        for value in self.reply.values_in(events):
            items = value if isinstance(value, list) else [value]
            if not all(isinstance(item, str | int | float) and not isinstance(item, bool) for item in items):
                raise self.reply.refusal("leads to something that is no text", events, _where_text_is(events))
            pieces.append("\n".join(map(str, items)))
        return pieces


def place_of_tool_calls(events: Events) -> str | None:
    """Returns a path at which a response plainly has tool calls, if there is one."""
    for event in events.items:
        for key in ("event", "type"):
            if isinstance(event.data, dict) and event.data.get(key) in _KINDS_OF_CALLS:
                return f"{key} == '{event.data[key]}' && @"
        for path, value in _values_by_path(event.data):
            if value and isinstance(value, list | dict) and _HOLDS_CALLS.fullmatch(path.rpartition(".")[2]):
                return path
    return None


def _plain_pieces(events: Events) -> list[str]:
    """Returns the pieces of a response that is no more than text. In a stream, a piece such as `[1]` is text too."""
    spoken = [event for event in events.items if not event.is_end and not event.is_error]
    structures = (dict,) if events.is_stream else (dict, list)
    if any(isinstance(event.data, structures) for event in spoken) or not spoken:
        raise WrongPath(f"Say where the reply is with --reply-path. {_what_was_sent(events)}{_where_text_is(events)}")
    if all(isinstance(event.data, str) and event.data != event.text for event in spoken):
        return [event.data for event in spoken]  # Each is a string of JSON.
    return [event.text for event in spoken]


def _what_was_sent(events: Events) -> str:
    sent = "The bot sent events such as" if events.is_stream else "The bot sent"
    return f"{sent}: {quoted(events.excerpt()) or 'nothing'}"


def _where_text_is(events: Events) -> str:
    """Returns a remark that lists the paths with the most words, or nothing if no path has any."""
    words_by_path: dict[str, int] = {}
    for event in events.items:
        for path, value in _values_by_path(event.data):
            if isinstance(value, str) and value:
                words_by_path[path] = words_by_path.get(path, 0) + value.count(" ")
    paths = sorted(words_by_path, key=lambda path: words_by_path[path], reverse=True)[:_MOST_SUGGESTED]
    return f" (it has text at {quoted(', '.join(paths))})" if paths else ""


def _values_by_path(data: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yields the values inside JSON data with their paths. Of a list, only the first item is looked into."""
    if path:
        yield path, data
    if depth == _DEEPEST:
        return
    if isinstance(data, list) and data:
        yield from _values_by_path(data[0], f"{path}[0]", depth + 1)
    elif isinstance(data, dict):
        for key, value in data.items():
            step = key if _PLAIN_KEY.fullmatch(key) else json.dumps(key)
            yield from _values_by_path(value, f"{path}.{step}" if path else step, depth + 1)
