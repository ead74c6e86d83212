"""What an app's function may give back: text, a message with content and tool calls, or chunks of those."""

import inspect
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator, Mapping
from typing import Any

from persuadable.backends.bot import BotOutput
from persuadable.backends.tool_calls import UnreadableCall, calls_in_message, field_of, read_tool_calls
from persuadable.support.errors import Refusal, Unanswered, attempt

_MESSAGE_FIELDS = ("content", "tool_calls")


class Returned:
    """What one call at N has given so far. A generator's code runs as it is read, so reading is part of the call."""

    def __init__(self, n: int) -> None:
        self._n = n
        self._chunks: list[Any] = []
        self._passages: Any = None

    def collect(self, function: Callable[[], Any]) -> Awaitable[None] | None:
        """Calls the function and takes all that it gives. It returns whatever is left for the caller to await."""
        return self._take(function())

    def output(self) -> BotOutput:
        """Returns the reply of a call that ran to its end, and refuses anything that is none."""
        chunks = list(self._chunks)
        text = "".join(self._text_of(chunk) for chunk in chunks)
        try:
            tool_calls = read_tool_calls(calls_in_message(chunk) for chunk in chunks)
        except UnreadableCall as error:
            raise Unanswered(f"At N = {self._n} {error}; give each call a name and its arguments.") from None
        passages = self._passages
        is_list_of_texts = isinstance(passages, list | tuple) and all(isinstance(text, str) for text in passages)
        if passages is not None and not is_list_of_texts:
            raise Unanswered(
                f"At N = {self._n} the app's second value is no list of texts; return the passages as strings."
            )
        return BotOutput(text, tool_calls, passages=passages)

    def begun(self) -> BotOutput | None:
        """Returns what a call had given when it failed, if that can be read."""
        output = attempt(self.output)
        return None if isinstance(output, Refusal) else output

    def _take(self, value: Any) -> Awaitable[None] | None:
        if isinstance(value, tuple) and len(value) == 2 and not _is_message(value):
            value, self._passages = value
        if inspect.isawaitable(value):
            return self._take_when_ready(value)
        if isinstance(value, AsyncIterable):
            return self._take_as_they_come(value)
        if isinstance(value, Iterator):
            # One at a time, so that those ahead of an exception are kept.
            for chunk in value:
                self._chunks.append(chunk)
        else:
            self._chunks.append(value)
        return None

    async def _take_when_ready(self, pending: Awaitable[Any]) -> None:
        rest = self._take(await pending)
        if rest is not None:
            await rest

    async def _take_as_they_come(self, chunks: AsyncIterable[Any]) -> None:
        async for chunk in chunks:
            self._chunks.append(chunk)

    def _text_of(self, chunk: Any) -> str:
        """Returns the words in a chunk. A message's content is text, nothing, or a list of parts."""
        if isinstance(chunk, str):
            return chunk
        content = field_of(chunk, "content")
        if _is_message(chunk) and isinstance(content, str | None):
            return content or ""
        if isinstance(content, list):
            return "".join(_text_of_part(part) for part in content)
        raise Unanswered(
            f"At N = {self._n} the app returned {type(chunk).__name__}; return the reply's text, a generator of its "
            "chunks, or a dict or an object with content and tool_calls."
        )


def _is_message(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(name in value for name in _MESSAGE_FIELDS)
    return any(hasattr(value, name) for name in _MESSAGE_FIELDS)


def _text_of_part(part: Any) -> str:
    """Returns the words in one part of a message's content. Parts such as a thought or an image have none."""
    if isinstance(part, str):
        return part
    text = field_of(part, "text")
    return text if isinstance(text, str) else ""
