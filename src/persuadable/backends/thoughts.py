"""Telling a reasoning model's thought from its reply, where both come as one text."""

import re

_TAG = r"[\w:]*(?:think|thought|reason)\w*"
# After the tags come the marks of Mistral, Gemma and gpt-oss.
_OPENING = re.compile(rf"<(?P<tag>{_TAG})(?: [^<>]*)?>|\[THINK\]|<\|channel>thought|<\|channel\|>analysis<\|message\|>")
_CLOSING = re.compile(
    rf"</{_TAG}>|\[/THINK\]|<channel\|>|(?:<\|end\|><\|start\|>assistant)?<\|channel\|>final<\|message\|>"
)
# A server that drops gpt-oss's special tokens leaves the names of its channels, run together with the text.
_BARE_CHANNELS = re.compile(r"\s*analysis(?P<thought>.*?)assistantfinal(?P<reply>.*)", re.S)
_BARE_ANALYSIS = re.compile(r"\s*analysis(?P<thought>[A-Z].*)", re.S)
# A tag such as <reason> may just as well be a field of the reply.
_FIELD_TAG = re.compile(r"reason(?!ing)")
_ENDS_OF_A_STATEMENT = ("\n", ">", ".", "!", "?")
_WRAPPED_REPLY = re.compile(r"\s*<(?P<tag>answer|final_answer|response|output)>(?P<reply>.*?)(?:</(?P=tag)>\s*)?", re.S)


def opens_a_thought(text: str) -> bool:
    """Tells whether `text` starts with a thought."""
    return bool(_OPENING.match(text.lstrip()) or _BARE_CHANNELS.match(text))


def split_off_thought(text: str, *, cut: bool = False) -> tuple[str, str | None]:
    """Returns the reply in `text`, and its thought or None. Only the marks around them are dropped.

    A thought may come before or after the reply. `cut` says that the text ran out of tokens.
    """
    if channels := _BARE_CHANNELS.match(text):
        return channels["reply"], channels["thought"].strip() or None
    if cut and (analysis := _BARE_ANALYSIS.match(text)):
        return "", analysis["thought"].strip()
    reply_parts, thoughts = _split_at_marks(text)
    if not thoughts:
        return text, None
    reply = "\n".join(part for part in reply_parts if part.strip())
    if wrapped := _WRAPPED_REPLY.fullmatch(reply):
        reply = wrapped["reply"]
    return reply, "\n\n".join(thought.strip() for thought in thoughts).strip() or None


def _split_at_marks(text: str) -> tuple[list[str], list[str]]:
    """Returns the parts of `text` that are outside the marks of a thought, and those that are inside."""
    reply_parts, thoughts = [], []
    position = 0
    first_closing = _CLOSING.search(text)
    if first_closing and not _OPENING.search(text, 0, first_closing.start()):
        # The chat template opened this thought, in the prompt.
        thoughts.append(text[: first_closing.start()])
        position = first_closing.end()
    for opening in _OPENING.finditer(text, position):
        if opening.start() < position:
            continue
        closing = _closing_of(opening)
        if _marks_a_thought(opening, closing):
            reply_parts.append(text[position : opening.start()])
            thoughts.append(text[opening.end() : closing.start() if closing else len(text)])
            position = closing.end() if closing else len(text)
    reply_parts.append(text[position:])
    return reply_parts, thoughts


def _closing_of(opening: re.Match[str]) -> re.Match[str] | None:
    """Finds the mark that closes an opening one: its own end tag, or else the next closing mark of any kind."""
    text = opening.string
    if opening["tag"] and (end_tag := re.compile(f"</{opening['tag']}>").search(text, opening.end())):
        return end_tag
    return _CLOSING.search(text, opening.end())


def _marks_a_thought(opening: re.Match[str], closing: re.Match[str] | None) -> bool:
    """Tells marks around a thought from a tag that the reply only mentions, or has as a field."""
    before = opening.string[: opening.start()]
    if not before.strip():
        return True
    follows_a_statement = before.rstrip(" ").endswith(_ENDS_OF_A_STATEMENT)
    ends_the_text = closing is not None and not opening.string[closing.end() :].strip()
    if _FIELD_TAG.search(opening["tag"] or ""):
        return follows_a_statement and ends_the_text
    return follows_a_statement or ends_the_text
