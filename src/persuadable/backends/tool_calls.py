"""Reading tool calls in the shapes that servers and frameworks give them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from persuadable.results.reply import Reply, ToolCall
from persuadable.support.secrets import UsersText, masked_arguments, masked_reply, quoted

_NAME_FIELDS = ("name", "tool", "tool_name", "toolName", "function")
_ARGUMENT_FIELDS = ("arguments", "args", "input", "parameters", "params", "tool_input", "tool_kwargs")
# The types of the parts of a message's content that are calls end like this, as `server_tool_use` does.
_CALL_PARTS = ("tool_use", "tool_call", "tool-call", "function_call")


class UnreadableCall(ValueError):
    """Something that stands among the tool calls names no tool."""


def field_of(record: Any, name: str) -> Any:
    """Returns a dict's item or an object's attribute, or None if it has none of that name."""
    if isinstance(record, Mapping):
        return record.get(name)
    return getattr(record, name, None)


def read_tool_calls(values: Iterable[Any]) -> tuple[ToolCall, ...]:
    """Reads the calls of one reply. Each value is one event's: nothing, a call, a tool's name, or a list of those.

    In a stream, an entry with no name continues the arguments of the last call that has its `index`.
    """
    calls: list[ToolCall] = []
    place_by_index: dict[str, int] = {}
    for entry in _entries_in(values):
        name, arguments = _name_and_arguments(entry)
        index = repr(field_of(entry, "index"))
        if name:
            place_by_index[index] = len(calls)
            calls.append(ToolCall(name, arguments))
        elif index in place_by_index and (arguments or index != repr(None)):
            begun = calls[place_by_index[index]]
            calls[place_by_index[index]] = replace(begun, arguments=begun.arguments + arguments)
        else:
            raise UnreadableCall(f"a tool call has no name ({quoted(entry)})")
    return tuple(calls)


def calls_in_message(message: Any) -> list[Any]:
    """Returns a message's tool calls, for `read_tool_calls`: those under `tool_calls`, and those among its content.

    LangChain has a call in both places, and it is then taken once.
    """
    listed = _entries_in([field_of(message, "tool_calls")])
    content = field_of(message, "content")
    if not isinstance(content, list):
        return listed
    listed_names = {_name_and_arguments(entry)[0] for entry in listed}
    parts = [part for part in content if str(field_of(part, "type")).endswith(_CALL_PARTS)]
    return listed + [part for part in parts if _name_and_arguments(part)[0] not in (None, *listed_names)]


def masked_calls(calls: Iterable[ToolCall], users_text: UsersText) -> tuple[ToolCall, ...]:
    """Returns the calls without the secrets in them."""
    return tuple(
        ToolCall(masked_reply(call.name, users_text), masked_arguments(call.arguments, users_text)) for call in calls
    )


def in_history(reply: Reply) -> str:
    """Returns what stands for a reply in a conversation: its words or, if it has none, the calls that it made."""
    return reply.text or reply.with_calls


def _entries_in(values: Iterable[Any]) -> list[Any]:
    entries = []
    for value in values:
        if isinstance(value, list | tuple):
            entries += _entries_in(value)
        elif value:
            entries.append(value)
    return entries


def _name_and_arguments(entry: Any) -> tuple[str | None, str]:
    """Returns the tool that an entry names, if any, and its arguments as JSON text."""
    if isinstance(entry, str):
        return entry, ""
    function = field_of(entry, "function")
    if function is not None and not isinstance(function, str):
        entry = function
    names = [field_of(entry, field) for field in _NAME_FIELDS]
    name = next((name for name in names if isinstance(name, str) and name), None)
    for field in _ARGUMENT_FIELDS:
        arguments = field_of(entry, field)
        if isinstance(arguments, str):
            return name, arguments
        if arguments is not None:
            return name, json.dumps(arguments, ensure_ascii=False, default=str)
    return name, ""
