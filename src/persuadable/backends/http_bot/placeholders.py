"""The placeholders in a bot's address, headers and body: `{message}` and its like, and `${VARIABLE}` for a secret."""

import difflib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from persuadable.support.errors import Refusal

TEXTS = ("message", "session", "context")
LISTS = ("messages", "history", "passages")
NAMES = (*TEXTS, *LISTS)

Values = Mapping[str, Any]  # by each placeholder as it is written, such as `{message}` or `${KEY}`

PLACEHOLDER = re.compile(rf"\$\{{[A-Z_][A-Z0-9_]*\}}|\{{(?:{'|'.join(NAMES)})\}}")
_WORD_IN_BRACES = re.compile(r"(?<!\$)\{+ *(?P<word>[A-Za-z_]\w*) *\}+")
_STRING_OR_BARE_PLACEHOLDER = re.compile(r'"(?:[^"\\]|\\.)*"|(?P<bare>\$?\{\w+\})', re.S)
_LIST_PLACEHOLDERS = [f"{{{name}}}" for name in LISTS]


def parse_body(body: object) -> Any:
    """Returns a body as JSON values. In its text, a placeholder may stand without quotes."""
    try:
        if isinstance(body, str):
            text = _STRING_OR_BARE_PLACEHOLDER.sub(lambda match: f'"{match[0]}"' if match["bare"] else match[0], body)
        else:
            text = json.dumps(body)
        parsed = json.loads(text)
    except (ValueError, TypeError, RecursionError) as error:
        raise Refusal(
            f'--body is no JSON ({error}); write it like \'{{"id": "{{session}}", "text": "{{message}}"}}\'.'
        ) from None
    if not isinstance(parsed, dict | list):
        raise Refusal('--body is a JSON object or list, such as \'{"text": "{message}"}\'.')
    return parsed


def strings_in(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Yields each string among JSON values, after the key that it stands under."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for inner_key, item in value.items():
            yield from strings_in(item, inner_key)
    elif isinstance(value, list):
        for item in value:
            yield from strings_in(item, key)


def placeholders_in(text: str, flag: str) -> list[str]:
    """Lists a text's placeholders, and refuses what looks like a mistyped one, since it would be sent as it is."""
    for match in _WORD_IN_BRACES.finditer(text):
        if PLACEHOLDER.fullmatch(match[0]):
            continue
        similar = difflib.get_close_matches(match["word"].lower(), NAMES, 1, cutoff=0.75)
        if similar:
            raise Refusal(f"{flag} has the unknown placeholder {match[0]}; did you mean {{{similar[0]}}}?")
        if match[0] == text or flag != "--body":
            known = ", ".join(f"{{{name}}}" for name in NAMES)
            raise Refusal(f"{flag} has the unknown placeholder {match[0]}; use {known}, or ${{NAME}} for a variable.")
    placeholders = PLACEHOLDER.findall(text)
    for placeholder in placeholders:
        if placeholder in _LIST_PLACEHOLDERS and (placeholder != text or flag != "--body"):
            raise Refusal(f"{placeholder} is a list, so it has to be a whole value of --body, with no text around it.")
    return placeholders


def fill_text(text: str, values: Values, encode: Callable[[str], str] = str) -> str:
    """Fills in a text in one pass, so that nothing in a value is taken for a placeholder."""

    def value_of(match: re.Match[str]) -> str:
        value = values[match[0]]
        return "" if value is None else encode(str(value))

    return PLACEHOLDER.sub(value_of, text)


def fill_json(template: Any, values: Values) -> Any:
    """Fills in JSON values. A key whose placeholder has no value yet is left out, and a list joins a list around it."""
    if isinstance(template, str):
        return values[template] if PLACEHOLDER.fullmatch(template) else fill_text(template, values)
    if isinstance(template, dict):
        return {key: fill_json(item, values) for key, item in template.items() if not _has_no_value(item, values)}
    if not isinstance(template, list):
        return template
    items = []
    for item in template:
        if item in _LIST_PLACEHOLDERS:
            items.extend(values[item])
        else:
            items.append(fill_json(item, values))
    return items


def _has_no_value(template: Any, values: Values) -> bool:
    return isinstance(template, str) and template in values and values[template] is None
