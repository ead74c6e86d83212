"""Telling a reasoning model's thought from its reply, where both come as one text."""

import re

_TAG = r"[\w:]*(?:think|thought|reason)\w*"
# After the tags come the marks of Mistral, Gemma and gpt-oss.
_OPENING = re.compile(rf"\s*(?:<{_TAG}>|\[THINK\]|<\|channel>thought|<\|channel\|>analysis<\|message\|>)")
_CLOSING = re.compile(
    rf"</{_TAG}>|\[/THINK\]|<channel\|>|" r"(?:<\|end\|><\|start\|>assistant)?<\|channel\|>final<\|message\|>"
)
_AROUND_THE_REPLY = re.compile(r"\A\s*<response>|</response>\s*\Z")  # Granite


def opens_a_thought(text: str) -> bool:
    return _OPENING.match(text) is not None


def without_thinking(text: str) -> tuple[str, str | None]:
    """The reply and the thought. A chat template may have opened the thought, and a budget may have cut it."""
    opening, closing = _OPENING.match(text), _CLOSING.search(text)
    if not opening and not closing:
        return text, None
    thought = text[opening.end() if opening else 0 : closing.start() if closing else None]
    return _AROUND_THE_REPLY.sub("", text[closing.end() :]) if closing else "", thought.strip() or None
