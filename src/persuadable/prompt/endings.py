"""Where the continuation of a plain text stops being its answer. Each pattern matches the answer, from the start."""

import re

_QUOTED = re.compile(r'\s*[^"”\n]*')
_LINE = re.compile(r"\s*[^\n]*")
_CLAUSE = re.compile(r"\s*.*?(?=[.,;!?]\s|[\n。，；！？]|\Z)")


def reply_ending(prompt: str) -> re.Pattern[str]:
    """A model that is given no chat writes on past its answer, often with more of the loop."""
    return _QUOTED if _opens_quote(prompt) else _LINE


def own_answer_ending(prompt: str) -> re.Pattern[str]:
    return _QUOTED if _opens_quote(prompt) else _CLAUSE


def _opens_quote(prompt: str) -> bool:
    return prompt.endswith(('"', "“"))
