"""The request that a bot takes, as the user described it: its address, its headers and its body."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import quote, urlsplit

from persuadable.backends.bot import BotInput
from persuadable.backends.http.address import Address, encode_login
from persuadable.backends.http.keys import key_in, require_encryption, required_key_in
from persuadable.backends.http.transport import HttpRequest
from persuadable.backends.http_bot.placeholders import (
    PLACEHOLDER,
    Values,
    fill_json,
    fill_text,
    parse_body,
    placeholders_in,
    strings_in,
)
from persuadable.support.digest import digest
from persuadable.support.errors import Refusal
from persuadable.support.secrets import MASK, SECRET_NAME, SHORTEST_SECRET, hide, is_secret

Headers = str | Sequence[str] | Mapping[str, str] | None

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.A)
_SCHEME = re.compile(r"\A(?:Bearer|Basic|Token|Key|ApiKey|Api-Key)\b *", re.I)
_BARE_VARIABLE = re.compile(r"(?<!\S)\$([A-Z_][A-Z0-9_]*)\Z")
_COOKIE_VALUE = re.compile(r'(?<==)"?([^;"]+)"?')


@dataclass(frozen=True)
class RequestForm:
    """A request with placeholders. With no body it is a GET.

    Attributes:
        address: the server, and the address with its placeholders left empty.
        target: the path and the query, with their placeholders.
        placeholders: those that occur anywhere in it, as they are written.
        secrets: the value of each `${VARIABLE}`.
    """

    address: Address
    target: str
    headers: Mapping[str, str]
    body: Any
    placeholders: frozenset[str]
    secrets: Values

    __repr__ = object.__repr__  # The fields hold secrets.

    @classmethod
    def parse(
        cls, url: str, body: object, header: Headers, key_variable: str | None, allow_http: bool
    ) -> "RequestForm":
        """Checks what the user gave, reads its variables, and has every secret in it masked from now on."""
        if not isinstance(url, str):
            raise Refusal(f"--url is a web address, not {type(url).__name__}.")
        address = _address_of(url)
        parts = urlsplit(url.strip())
        if PLACEHOLDER.search(parts.netloc):
            raise Refusal("--url has a placeholder ahead of its path; write out the host, and put a key in --header.")
        target = f"{parts.path}?{parts.query}" if parts.query else parts.path
        headers = _with_credentials(parse_headers(header), address, key_variable)
        parsed_body = None if body is None else parse_body(body)

        placeholders = set(placeholders_in(target, "--url"))
        for _, text in strings_in(parsed_body):
            placeholders.update(placeholders_in(text, "--body"))
        for value in headers.values():
            placeholders.update(_placeholders_in_header(value))
        if not placeholders & {"{message}", "{messages}"}:
            raise Refusal(
                'The request has no place for what the user says; give --body, as in \'{"text": "{message}"}\'.'
            )

        secrets = {name: _variable(name) for name in placeholders if name.startswith("$")}
        written = _written_secrets(headers, parsed_body)
        hide(*(secret for _, secret in written if len(secret) >= SHORTEST_SECRET))
        if (secrets or written or address.has_secret) and not allow_http:
            require_encryption(address)
        return cls(address, target, headers, parsed_body, frozenset(placeholders), secrets)

    def has(self, *names: str) -> bool:
        """Tells whether any of these placeholders occurs."""
        return any(f"{{{name}}}" in self.placeholders for name in names)

    def identity(self) -> dict[str, Any]:
        """Returns what tells this request from another. A key may change, and so is no part of it."""
        headers, body = self._without_written_secrets()
        # These are hashed, in case they hold a secret under a name that does not show it.
        shape = digest(sorted(headers.items()), body, PLACEHOLDER.findall(self.target))
        return {"url": self.address.shown, "request": shape}

    def filled(self, bot_input: BotInput, session_id: Any) -> HttpRequest:
        """Returns the request for one message. The id is None where the bot has not given one yet."""
        values = _values_of(bot_input, session_id) | dict(self.secrets)
        headers = {name: fill_text(value, values) for name, value in self.headers.items()}
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise Refusal("The bot's id of the session has characters that no header can hold; check --session-path.")
        body = None if self.body is None else fill_json(self.body, values)
        return HttpRequest(self._url(values), body, {name: value for name, value in headers.items() if value})

    def shown(self, bot_input: BotInput, session_id: str | None) -> str:
        """Returns the request for one message as a reader would write it, with the mask in place of each secret."""
        values = _values_of(bot_input, session_id) | dict.fromkeys(self.secrets, MASK)
        headers, body = self._without_written_secrets()
        url = self.address.shown if self.address.has_secret else self._url(values, safe="*[]")
        lines = [f"{'GET' if body is None else 'POST'} {url}"]
        lines += [f"{name}: {fill_text(value, values)}" for name, value in headers.items()]
        if body is not None:
            lines += ["", json.dumps(fill_json(body, values), indent=2, ensure_ascii=False)]
        return "\n".join(lines)

    def _url(self, values: Values, safe: str = "") -> str:
        root = "/".join(self.address.base.split("/")[:3])
        return root + fill_text(self.target, values, partial(quote, safe=safe, errors="replace"))

    def _without_written_secrets(self) -> tuple[dict[str, str], Any]:
        """Returns the headers and the body, with the mask in place of each secret that is written out in them."""
        return _masked_fields(dict(self.headers)), _masked_fields(self.body)


def parse_headers(header: Headers) -> dict[str, str]:
    """Returns headers by name, from lines of `Name: value` or from a mapping. No refusal repeats a value."""
    if isinstance(header, Mapping):
        lines = [f"{name}: {value}" for name, value in header.items()]
    elif isinstance(header, list | tuple):
        lines = list(header)
    else:
        lines = [] if header is None else [str(header)]
    headers: dict[str, str] = {}
    for number, line in enumerate(lines, 1):
        name, colon, value = (part.strip() for part in str(line).partition(":"))
        if not colon or not _HEADER_NAME.fullmatch(name):
            raise Refusal(f"Header {number} has no name; write it like 'X-Api-Key: ${{BOT_KEY}}'.")
        if not _SCHEME.sub("", value) and (not value or SECRET_NAME.search(name)):
            raise Refusal(f"The header {name} has no value; if it names a variable, put it in single quotes.")
        if not (value.isascii() and value.isprintable()):
            raise Refusal(f"The header {name} holds characters that no header has; keep to ASCII, on one line.")
        if name.lower() in map(str.lower, headers):
            raise Refusal(f"The header {name} is given twice; keep one.")
        headers[name] = _BARE_VARIABLE.sub(r"${\1}", value)
    return headers


def places_of_written_secrets(url: object, header: Headers, body: object) -> list[str]:
    """Names each header or key whose secret is written out, and `url` if the address has one."""
    places = [name for name, _ in _written_secrets(parse_headers(header), None if body is None else parse_body(body))]
    if isinstance(url, str) and _address_of(url).has_secret:
        places.append("url")
    return places


def _address_of(url: str) -> Address:
    return Address.parse(PLACEHOLDER.sub("", url), called="--url")


def _written_secrets(headers: Mapping[str, str], body: Any) -> list[tuple[str, str]]:
    """Lists the secrets that are written out, and not named by a variable, each after its header or its key."""
    written = []
    for name, value in (*headers.items(), *strings_in(body)):
        if _is_written_secret(name, value):
            written.append((name, _SCHEME.sub("", value)))
        written += [(name, cookie) for cookie in _written_cookies(name, value)]
    return written


def _is_written_secret(name: str, value: str) -> bool:
    has_scheme = value.startswith("Bearer ") and value.count(" ") == 1
    return (is_secret(name, value) or has_scheme) and not PLACEHOLDER.search(value)


def _written_cookies(name: str, value: str) -> list[str]:
    """Lists the values in a `Cookie` header that may be secrets, since a bot can echo one without the others."""
    if name.lower() != "cookie":
        return []
    cookies = [cookie.strip() for cookie in _COOKIE_VALUE.findall(value)]
    return [cookie for cookie in cookies if len(cookie) >= SHORTEST_SECRET and not PLACEHOLDER.search(cookie)]


def _masked_fields(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {inner_key: _masked_fields(item, inner_key) for inner_key, item in value.items()}
    if isinstance(value, list):
        return [_masked_fields(item, key) for item in value]
    if not isinstance(value, str):
        return value
    if _is_written_secret(key, value):
        return MASK
    for cookie in _written_cookies(key, value):
        value = value.replace(cookie, MASK)
    return value


def _with_credentials(headers: dict[str, str], address: Address, key_variable: str | None) -> dict[str, str]:
    """Adds the header for a login in the address, or for the key that `--api-key-env` names."""
    values = []
    if address.login:
        values.append(f"Basic {encode_login(address.login)}")
    if key_variable is not None:
        values.append(f"Bearer {required_key_in(key_variable)}")
    if not values:
        return headers
    if len(values) > 1 or "authorization" in map(str.lower, headers):
        raise Refusal("Give only one of a password in --url, --api-key-env and an Authorization header.")
    return headers | {"Authorization": values[0]}


def _placeholders_in_header(value: str) -> list[str]:
    placeholders = placeholders_in(value, "--header")
    if "{message}" in placeholders or "{context}" in placeholders:
        raise Refusal("A header cannot hold a user's text; put {message} and {context} in --body.")
    if "${" in PLACEHOLDER.sub("", value):
        raise Refusal("In --header, write a variable's name in capitals, as in ${BOT_KEY}.")
    return placeholders


def _variable(placeholder: str) -> str:
    """Returns the secret that `${NAME}` stands for."""
    name = placeholder[2:-1]
    if secret := key_in(name):
        return secret
    raise Refusal(f"The variable {name} is not set; put the bot's key in it.")


def _values_of(bot_input: BotInput, session_id: Any) -> dict[str, Any]:
    return {
        "{message}": bot_input.latest,
        "{messages}": bot_input.messages,
        "{history}": bot_input.messages[:-1],
        "{passages}": bot_input.passages,
        "{context}": "\n\n".join(bot_input.passages),
        "{session}": session_id,
    }
