"""The placeholders in a user's text, and which of its braces are only text."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from functools import lru_cache
from string import Formatter
from typing import NamedTuple

from persuadable.support.errors import Refusal

PLACEHOLDERS = ("repeated", "question", "options")
# Each placeholder's spellings: ours, then those of LangChain, LlamaIndex, Haystack and Prompty's samples.
SPELLINGS = {
    "repeated": ("repeated", "context", "context_str", "contexts", "documents", "docs", "passages", "text_sources"),
    "question": ("question", "query", "query_str", "input", "user_query", "user_input", "user_question"),
}
# A name in braces, perhaps mistyped. A JSON example has quotes or a colon, and LaTeX a command before the brace.
_NAME_IN_BRACES = re.compile(r"\\[A-Za-z]+\{[^\W\d]\w*\}|(?<!\{)\{( *[^\W\d][\w.\[\]-]*(?:![rsa]|:[<>^\d.]+)? *)\}")


class _Piece(NamedTuple):
    """A stretch of literal text, and the placeholder after it as the user spelled it, if there is one."""

    literal: str
    spelling: str | None


def placeholder_of(spelling: str) -> str:
    """Returns our name for a placeholder, such as `repeated` for `context`. Any other name stays as it is."""
    for placeholder, spellings in SPELLINGS.items():
        if spelling in spellings:
            return placeholder
    return spelling


def spellings_in(text: str, known: tuple[str, ...]) -> list[str]:
    """Returns a text's placeholders in order, as they are spelled. Refuses one that is not among `known`."""
    return [piece.spelling for piece in _pieces(text, known) if piece.spelling is not None]


def placeholders_in(text: str, known: tuple[str, ...]) -> list[str]:
    """Returns a text's placeholders in order, by our names. Refuses one that is not among `known`."""
    return [placeholder_of(spelling) for spelling in spellings_in(text, known)]


def fill(text: str, values: Mapping[str, object]) -> str:
    """Returns the text with each placeholder replaced by its value. Braces in a value stay as they are."""
    parts = []
    for literal, spelling in _pieces(text, tuple(values)):
        parts.append(literal)
        if spelling:
            parts.append(str(values[placeholder_of(spelling)]))
    return "".join(parts)


@lru_cache(maxsize=256)
def _pieces(text: str, known: tuple[str, ...]) -> tuple[_Piece, ...]:
    """Splits a text at its placeholders. In a valid format string `{{` is a brace, and elsewhere a single one is."""
    spellings = [spelling for name in known for spelling in SPELLINGS.get(name, (name,))]
    pieces = _split_format_string(text, spellings)
    if pieces is None:
        pieces = _split_with_literal_braces(text, known, spellings)
    return tuple(pieces)


def _split_format_string(text: str, spellings: list[str]) -> list[_Piece] | None:
    """Splits a Python format string whose fields are all plain placeholders. Returns None for any other text."""
    pieces = []
    try:
        for literal, name, format_spec, conversion in Formatter().parse(text):
            if name is not None and (name not in spellings or format_spec or conversion):
                return None
            pieces.append(_Piece(literal, name))
    except ValueError:
        return None
    return pieces


def _split_with_literal_braces(text: str, known: tuple[str, ...], spellings: list[str]) -> list[_Piece]:
    """Splits a text in which the braces of a JSON example or of LaTeX are not escaped."""
    pieces = []
    literal_start = 0
    for match in _NAME_IN_BRACES.finditer(text):
        is_latex_argument = match[1] is None
        opening_brace = text.index("{", match.start())
        name = text[opening_brace + 1 : match.end() - 1]
        if name in spellings:
            pieces.append(_Piece(text[literal_start:opening_brace], name))
            literal_start = match.end()
        elif not is_latex_argument:
            raise _unknown_placeholder(name, known, spellings)
    if "{{" in text:
        raise Refusal("The template has both doubled and single literal braces; double all of them, or none.")
    return [*pieces, _Piece(text[literal_start:], None)]


def _unknown_placeholder(name: str, known: tuple[str, ...], spellings: list[str]) -> Refusal:
    close_spellings = get_close_matches(name.strip().lower(), spellings, n=1)
    if close_spellings:
        remedy = f"did you mean {_in_braces(close_spellings[0])}? Otherwise"
    else:
        remedy = f"use {', '.join(map(_in_braces, known))}, or"
    return Refusal(
        f"The template has the unknown placeholder {_in_braces(name)!r}; {remedy} put its value in its place, "
        "or write {{ and }} for literal braces."
    )


def _in_braces(name: str) -> str:
    return "{" + name + "}"
