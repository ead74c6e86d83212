"""The placeholders in a user's text, and which of its braces are only text."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from functools import lru_cache
from string import Formatter

from persuadable.support.errors import Refusal

PLACEHOLDERS = ("repeated", "question", "options")
# Each placeholder's spellings: ours, then those of LangChain, LlamaIndex, Haystack and Prompty's samples.
SPELLINGS = {
    "repeated": ("repeated", "context", "context_str", "contexts", "documents", "docs", "passages", "text_sources"),
    "question": ("question", "query", "query_str", "input", "user_query", "user_input", "user_question"),
}
# A name in braces, perhaps mistyped. A JSON example has quotes or a colon, and LaTeX a command before the brace.
_NAME_IN_BRACES = re.compile(r"\\[A-Za-z]+\{[^\W\d]\w*\}|(?<!\{)\{( *[^\W\d][\w.\[\]-]*(?:![rsa]|:[<>^\d.]+)? *)\}")

Pieces = tuple[tuple[str, str | None], ...]  # literal text, each with the placeholder after it, as it is spelled


def placeholder_of(spelling: str) -> str:
    return next((name for name, spellings in SPELLINGS.items() if spelling in spellings), spelling)


def spellings_in(text: str, known: tuple[str, ...]) -> list[str]:
    """The placeholders of `text`, in order and as they are spelled. One that is not among `known` is refused."""
    return [spelling for _, spelling in _pieces(text, known) if spelling is not None]


def placeholders_in(text: str, known: tuple[str, ...]) -> list[str]:
    return [placeholder_of(spelling) for spelling in spellings_in(text, known)]


def fill(text: str, values: Mapping[str, object]) -> str:
    pieces = _pieces(text, tuple(values))
    return "".join(literal + (str(values[placeholder_of(name)]) if name else "") for literal, name in pieces)


@lru_cache(maxsize=256)
def _pieces(text: str, known: tuple[str, ...]) -> Pieces:
    """Text that is a valid format string is read as one, so `{{` is a brace. Otherwise its braces stand as they are."""
    spellings = [spelling for name in known for spelling in SPELLINGS.get(name, (name,))]
    try:
        parsed = list(Formatter().parse(text))
        if all(name is None or (name in spellings and not spec and not cast) for _, name, spec, cast in parsed):
            return tuple((literal, name) for literal, name, _, _ in parsed)
    except ValueError:
        pass
    pieces: list[tuple[str, str | None]] = []
    start = 0
    for found in _NAME_IN_BRACES.finditer(text):
        name = found[1] or found[0][found[0].index("{") + 1 : -1]
        if name in spellings:
            pieces.append((text[start : found.end() - len(name) - 2], name))
            start = found.end()
        elif found[1]:
            raise _unknown(name, known, spellings)
    if "{{" in text:
        raise Refusal("The template has both doubled and single literal braces; double all of them, or none.")
    return (*pieces, (text[start:], None))


def _unknown(name: str, known: tuple[str, ...], spellings: list[str]) -> Refusal:
    near = get_close_matches(name.strip().lower(), spellings, n=1)
    remedy = (
        f"did you mean {{{near[0]}}}? Otherwise" if near else f"use {', '.join(f'{{{each}}}' for each in known)}, or"
    )
    return Refusal(
        f"The template has the unknown placeholder {'{' + name + '}'!r}; {remedy} put its value in its place, "
        "or write {{ and }} for literal braces."
    )
