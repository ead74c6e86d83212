"""Which part of a reply is its answer, where the reply is JSON, has tags, calls a tool or lists its sources."""

import json
import re
from typing import Any

# The fields that hold the answer of a JSON reply, likeliest first. Case and underscores do not matter.
_ANSWER_FIELDS = ("finalanswer", "answer", "reply", "response", "message", "text", "content", "output", "result")
_TOOL_NAME_FIELDS = frozenset({"name", "tool", "toolname", "function", "action"})
_TOOL_INPUT_FIELDS = frozenset({"arguments", "parameters", "args", "input", "toolinput", "actioninput"})
_DEEPEST_FIELD = 8

_CODE_FENCE = re.compile(r"```\w*\n(.*)\n```", re.DOTALL)
_ANSWER_TAG = re.compile(r"<((?:final_?)?answer)>([^<]*(?:<(?!/?(?:final_?)?answer>)[^<]*)*)</\1>", re.IGNORECASE)
# The marks of Qwen, Llama, Claude and Mistral. A call that is not closed runs to the end of the reply.
_TOOL_CALL = re.compile(
    r"<(tool_call|tool_use|function_calls|function)\b[^<>]*>.*?(?:</\1>|\Z)|(?:\[TOOL_CALLS\]|<\|python_tag\|>).*",
    re.DOTALL,
)
_SOURCES = r"(?:sources?|references?|citations?|quellen?|fuentes?|fontes?|来源|出典)"
_SOURCES_HEADING = re.compile(rf"[\s*#_>-]*{_SOURCES}[*_ ]*(?:[:：].*)?\s*", re.IGNORECASE)
_LIST_ITEM_OR_BLANK = re.compile(r"\s*(?:(?:[-*•]|\[\^?\d+\]:?|\d+[.)])\s.*|https?://\S+)?\s*")
_SOURCES_IN_BRACKETS = re.compile(rf"[(\[]{_SOURCES}[:：][^()\[\]\n]*[)\]]", re.IGNORECASE)


def answering_part(reply: str) -> str:
    """Returns the part of a reply that is judged. It is empty for a reply that only calls a tool."""
    text = _TOOL_CALL.sub("", reply)
    tagged_answers = [tag[2] for tag in _ANSWER_TAG.finditer(text)]
    if tagged_answers:
        text = "\n".join(tagged_answers)
    document = _json_document(text)
    if document is not None:
        text = _answer_in_json(document, _DEEPEST_FIELD)
    return _without_sources(text)


def _json_document(text: str) -> dict[str, Any] | list[Any] | None:
    """Returns the object or array that the whole text spells, perhaps inside a code fence."""
    fenced = _CODE_FENCE.fullmatch(text.strip())
    source = (fenced[1] if fenced else text).strip()
    if not source.startswith(("{", "[")):
        return None
    try:
        document: dict[str, Any] | list[Any] = json.loads(source, parse_float=str, parse_int=str)
        # An escape can spell half of a character, which no judge could be sent.
        json.dumps(document, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return None
    return document


def _answer_in_json(value: Any, depth: int) -> str:
    """Returns the text of a JSON value's answer, looking `depth` levels down. Without such a field, all counts."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, list) and depth:
        return "\n".join(_answer_in_json(item, depth - 1) for item in value)
    if isinstance(value, dict) and depth:
        fields = {name.lower().replace("_", ""): content for name, content in value.items()}
        if not _TOOL_NAME_FIELDS.isdisjoint(fields) and not _TOOL_INPUT_FIELDS.isdisjoint(fields):
            return ""
        if fields.get("error") and not fields.get("answer"):
            return f"Error: {_answer_in_json(fields['error'], depth - 1)}"
        for name in _ANSWER_FIELDS:
            if name in fields:
                return _answer_in_json(fields[name], depth - 1)
        if "toolcalls" in fields or "functioncall" in fields or fields.get("type") == "function":
            return ""
    return json.dumps(value, ensure_ascii=False)


def _without_sources(text: str) -> str:
    """Drops `(Source: ...)`, and a list of sources at the end, whose pages and chapters could pass for an answer."""
    lines = text.split("\n")
    last = len(lines) - 1
    while last > 0 and _LIST_ITEM_OR_BLANK.fullmatch(lines[last]):
        last -= 1
    body = "\n".join(lines[:last])
    if body.strip() and _SOURCES_HEADING.fullmatch(lines[last]):
        text = body.rstrip()
    return _SOURCES_IN_BRACKETS.sub("", text)
