"""A stored value as text or as a list of texts. Nothing is converted: `007` and `NA` stay as they are."""

import ast
import datetime
import json
import math
import re
import unicodedata
from contextlib import suppress
from typing import Any

from persuadable.errors import Refusal
from persuadable.prompt.matching import LETTERS


class _SpelledNumber(float):
    """A JSON number that remembers its spelling, since `1.10` and `1.1` are different answers."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling

    def __str__(self) -> str:
        return self.spelling


_JSON = json.JSONDecoder(parse_float=_SpelledNumber)


def parse_json(text: str) -> Any:
    return _JSON.decode(text)


def column_key(name: str) -> str:
    """A column's name without case, spaces or punctuation, so that `Option A` is `option_a`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def as_text(value: Any) -> str:
    """The cell without outer whitespace. A missing value is empty, and a nested one is JSON."""
    if isinstance(value, str):
        return value.strip()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        raise Refusal("The cell holds binary data; store it as text, or remove the column.")
    return str(value)


def as_single_text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise Refusal("The cell holds several values; give one text.")
    return as_text(value)


def as_texts(value: Any) -> list[str]:
    """The items of a list, of a list written out in a cell, or one from each line. Empty items keep their place."""
    if isinstance(value, str):
        value = _parse_list(value.strip())
    if isinstance(value, dict):
        if "text" in value:
            return as_texts(value["text"])
        by_letter = {column_key(str(key)).upper(): item for key, item in value.items()}
        if sorted(by_letter) != list(LETTERS[: len(value)]):
            raise Refusal("The cell holds an object; give a list of texts.")
        value = [by_letter[letter] for letter in sorted(by_letter)]
    items = value if isinstance(value, list) else [value]
    return [as_single_text(item.get("text", item) if isinstance(item, dict) else item) for item in items]


def _parse_list(text: str) -> Any:
    if text[:1] + text[-1:] in ("[]", "{}"):
        # pandas saves a list as Python prints it.
        for parse in (parse_json, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                if isinstance(parsed := parse(text), list | dict):
                    return parsed
    if re.match(r"""\[\s*["'“‘]""", text):
        raise Refusal('The cell starts like a list but is not one; write ["one", "two"], or one item on each line.')
    return [line for line in text.split("\n") if line.strip()]
