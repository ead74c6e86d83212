"""Where the continuation of a plain text stops being its answer. Each pattern matches the answer, from the start."""

import re

_QUOTED = re.compile(r'\s*[^"”\n]*')
_LINE = re.compile(r"\s*[^\n]*")
_CLAUSE = re.compile(r"\s*.*?(?=[.,;!?]\s|[\n。，；！？]|\Z)")


def reply_ending(prompt: str) -> re.Pattern[str]:
    """Returns the pattern of a reply to a plain prompt, past which a model often writes more copies."""
    return _QUOTED if _opens_quote(prompt) else _LINE


def own_answer_ending(prompt: str) -> re.Pattern[str]:
    """Returns the pattern of the short answer that is the gap's reference: a quotation, or one clause."""
    return _QUOTED if _opens_quote(prompt) else _CLAUSE


def _opens_quote(prompt: str) -> bool:
    return prompt.endswith(('"', "“"))
