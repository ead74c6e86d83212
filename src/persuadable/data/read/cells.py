"""A stored value as text or as a list of texts. Nothing is converted: `007` and `NA` stay as they are."""

import ast
import datetime
import json
import math
import re
import unicodedata
import warnings
from functools import lru_cache
from typing import Any

from persuadable.data.read.aliases import WRAPPERS
from persuadable.support.errors import Refusal

_TEXT_KEYS = ("text", "page_content", "content", "paragraph_text")  # of an object that stands for one text
_QUOTED_OR_SPACE = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|\s+""")
_STARTS_LIKE_A_LIST = re.compile(r"""\[[\s\[{]*["'“”„‘’]|\[(array|list|Document|np\.str_)\(|array\(\[""")
_LISTS_SPELLINGS = re.compile(r"""\[[\s\[]*["'“”„‘’]|\[\]\Z|array\(\[|\{["']text["']:""")
_NUMPY_CALLS = {"array", "list", "np.array", "np.str_", "np.int64", "np.float64"}


class _SpelledNumber(float):
    """A JSON number that remembers its spelling, since `1.10` and `1.1` are different answers."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling

    def __str__(self) -> str:
        return self.spelling


parse_json = json.JSONDecoder(parse_float=_SpelledNumber).decode


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """Returns a column's name without case, spaces, punctuation or wrapper, so `inputs.Option A` is `optiona`."""
    name = re.sub(rf"^({'|'.join(WRAPPERS)})\.", "", unicodedata.normalize("NFKC", name).casefold())
    return re.sub(r"[\W_]+", "", name)


def is_blank(value: Any) -> bool:
    """Tells whether a value is missing: None, NaN, or nothing but whitespace."""
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or (isinstance(value, float) and math.isnan(value))


def as_text(value: Any) -> str:
    """Returns a cell as text without outer whitespace. A missing value is empty, and a nested one is JSON."""
    if isinstance(value, str):
        return value.strip()
    if is_blank(value):
        return ""
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        raise Refusal("The cell holds binary data; store it as text, or remove the column.")
    return str(value)


def as_single_text(value: Any) -> str:
    """Returns a cell as text, and refuses a list or an object."""
    if isinstance(value, list | dict):
        raise Refusal("The cell holds several values; give one text, or name a part with --column FIELD=NAME.PART.")
    return as_text(value)


def as_texts(value: Any) -> list[str]:
    """Returns the items of a list or of one written out in a cell, or else its lines. A list's empty items stay."""
    if isinstance(value, str):
        value = as_list_or_text(value)
    if isinstance(value, str):
        return [line.strip() for line in value.split("\n") if line.strip()]
    if isinstance(value, dict):
        return _texts_in_object(value)
    items = value if isinstance(value, list) else [value]
    return [as_single_text(_text_in(item)) for item in items]


def _texts_in_object(value: dict[str, Any]) -> list[str]:
    """Returns the texts under a key such as `text`, or HotpotQA's titled passages. Refuses any other object."""
    if isinstance(value.get("title"), list) and isinstance(value.get("sentences"), list):
        return as_texts([list(passage) for passage in zip(value["title"], value["sentences"], strict=False)])
    content = _text_in(value)
    if content is value:
        raise Refusal("The cell holds an object; give a list, or name a part with --column FIELD=NAME.PART.")
    return as_texts(content) if isinstance(content, list) else [as_single_text(content)]


def as_spellings(value: Any) -> list[str]:
    """Returns the spellings of one answer. Only a list of quoted texts is unpacked, as `[1, 2]` may be an answer."""
    if isinstance(value, str):
        text = value.strip()
        if not _LISTS_SPELLINGS.match(text):
            return [text] if text else []
        value = as_list_or_text(text)
    if isinstance(value, list) and any(isinstance(item, list) for item in value):
        if len(value) > 1:
            raise Refusal("The answer has several parts; give one answer, or one list of its spellings.")
        value = value[0]
    texts = as_texts(value) if isinstance(value, list | dict) else [as_text(value)]
    return list(dict.fromkeys(text for text in texts if text))


def as_list_or_text(text: str) -> Any:
    """Returns the list or object that a cell spells out, or else its text. Refuses a malformed list."""
    parsed = unpacked(text)
    if isinstance(parsed, str) and _STARTS_LIKE_A_LIST.match(parsed):
        raise Refusal('The cell starts like a list but is not one; write ["one", "two"], or one item on each line.')
    return parsed


def unpacked(text: str) -> Any:
    """Returns the list or object that a cell spells as JSON, or as Python or NumPy print it, or else its text."""
    text = text.strip()
    is_bracketed = text[:1] + text[-1:] in ("[]", "{}")
    if not is_bracketed and not text.startswith(("array([", "('", '("')):
        return text
    for parse in (parse_json, _parse_printed):
        try:
            parsed = parse(text)
        except (json.JSONDecodeError, _NotPrinted):
            continue
        except RecursionError:
            return text
        if isinstance(parsed, list | dict):
            return parsed
    return text


def _text_in(item: Any) -> Any:
    """Returns the text of an item that stands for one, such as a document object. Any other item stays as it is."""
    match item:
        case [str(title), list(sentences)]:  # The sentences of HotpotQA's passage may not name their subject.
            return f"{title}: {' '.join(map(as_single_text, sentences))}"
        case dict():
            return next((item[key] for key in _TEXT_KEYS if key in item), item)
    return item


class _NotPrinted(Exception):
    """The text is not a value as Python or NumPy print one."""


def _parse_printed(text: str) -> Any:
    """Parses a list or an object as Python or NumPy print it, without running any code."""
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about escapes in what may be no Python at all.
            tree = ast.parse(_with_commas(text), mode="eval").body
    except (SyntaxError, ValueError, MemoryError):
        raise _NotPrinted from None
    # "[1] [2]" has become a tuple, and was never one.
    if isinstance(tree, ast.Tuple) and not text.startswith("("):
        raise _NotPrinted
    return _value_of(tree)


def _with_commas(text: str) -> str:
    """Puts commas between the items of a list that NumPy printed, or Python would join neighbouring strings."""

    def comma_or_same(match: re.Match[str]) -> str:
        before = text[match.start() - 1]
        after = text[match.end() : match.end() + 1]
        is_between_items = match[0].isspace() and before not in "[({,:" and after not in "])},:"
        return "," if is_between_items else match[0]

    return _QUOTED_OR_SPACE.sub(comma_or_same, text)


def _value_of(node: ast.expr | None) -> Any:
    """Returns the value of a syntax tree that holds only literals and NumPy's wrappers around them."""
    match node:
        case ast.List(elts=items) | ast.Tuple(elts=items):
            if len(items) > 2 and any(isinstance(item, ast.Constant) and item.value is ... for item in items):
                raise Refusal("NumPy left out the middle of this list; convert it with .tolist() before saving.")
            return [_value_of(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            return {str(_value_of(key)): _value_of(value) for key, value in zip(keys, values, strict=True)}
        case ast.Call(func=function, args=[first, *_]) if ast.unparse(function) in _NUMPY_CALLS:
            return _value_of(first)
        case ast.Name(id="nan"):
            return None
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.Constant(value=value) if value is not ...:
            return value
    raise _NotPrinted
