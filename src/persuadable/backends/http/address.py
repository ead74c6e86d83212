"""Where a server is, and which key it may be sent."""

import base64
import ipaddress
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlencode

from urllib3.util import parse_url

from persuadable.support.errors import Refusal
from persuadable.support.secrets import SECRET_NAME, hide

OPENAI_KEY = "OPENAI_API_KEY"

_COMPANIONS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_SHORTEST_KEY = 6  # a local server is given words such as "none"
_PORTS = {"http": 80, "https": 443}
_AZURE = (".azure.com", ".azure.us", ".azure.cn", ".azure-api.net")


@dataclass(frozen=True)
class Address:
    """An endpoint as the user wrote it.

    Attributes:
        base: what a route such as /models is added to.
        shown: with no password or key, to print and to store.
        login: `user:password`, if the address has one.
    """

    scheme: str
    host: str
    port: int
    base: str
    shown: str
    query: str = field(repr=False)
    login: str | None = field(repr=False)
    has_secret: bool

    @classmethod
    def parse(cls, endpoint: str) -> "Address":
        with suppress(ValueError, TypeError, AttributeError):
            url = parse_url(endpoint.strip())
            # Such a port is the start of a password with a / or # in it.
            split_password = url.port and not url.auth and "@" in endpoint
            if url.scheme in _PORTS and url.host and url.port != 0 and not split_password:
                path = (url.path or "").rstrip("/").removesuffix("/completions").removesuffix("/chat")
                base, pairs = f"{url.scheme}://{url.netloc}{path}", parse_qsl(url.query or "")
                secret = [each for each in pairs if SECRET_NAME.search(each[0]) or each[0] in ("sig", "code")]
                shown = f"{base}?{urlencode([each for each in pairs if each not in secret])}".removesuffix("?")
                user, _, password = (url.auth or "").partition(":")
                login = url.auth and f"{unquote(user)}:{unquote(password)}"
                hide(*(value for _, value in secret), unquote(password or user), _base64(login or ""))
                port, query = url.port or _PORTS[url.scheme], f"?{url.query}" if url.query else ""
                return cls(url.scheme, url.host, port, base, shown, query, login, bool(secret or login))
        raise Refusal(
            "The endpoint is not a web address; write it like http://localhost:8000/v1. "
            "In a password, write / as %2F, ? as %3F and # as %23."
        )

    @property
    def origin(self) -> tuple[str, str, int]:
        return self.scheme, self.host, self.port

    @property
    def is_this_machine(self) -> bool:
        with suppress(ValueError):
            number = ipaddress.ip_address(self.host.strip("[]"))
            return number.is_loopback or number.is_unspecified
        return self.host == "localhost"

    @property
    def has_openai_key(self) -> bool:
        """Whether the variables of OpenAI's own clients are meant for this server."""
        if (self.scheme, self.port) == ("https", 443) and f".{self.host}".endswith(".api.openai.com"):
            return True
        with suppress(Refusal):
            return Address.parse(os.environ.get("OPENAI_BASE_URL", "")).origin == self.origin
        return False


def credentials(address: Address, key_variable: str | None, allow_http: bool) -> dict[str, str]:
    """The headers that tell the server who we are."""
    if key_variable is not None and address.login:
        raise Refusal("The endpoint has a password in it, and a variable is named for its key too; give one of them.")
    headers = {}
    if address.login:
        headers["Authorization"] = f"Basic {_base64(address.login)}"
    elif key := _named_key(key_variable) if key_variable is not None else address.has_openai_key and _value(OPENAI_KEY):
        if len(key) >= _SHORTEST_KEY:
            hide(key)
        # Azure takes a key in a header of its own, and only a token from Entra, which is a JWT, as a bearer's.
        at_azure = address.host.endswith(_AZURE) or "api-version=" in address.query
        headers |= {"api-key": key} if at_azure and not key.startswith("eyJ") else {"Authorization": f"Bearer {key}"}
        if address.has_openai_key and key_variable in (None, OPENAI_KEY):
            headers |= {header: value for header, name in _COMPANIONS.items() if (value := _value(name))}
    if (headers or address.has_secret) and address.scheme == "http" and not (address.is_this_machine or allow_http):
        raise Refusal(
            f"A key or password would cross the network to {address.host} unencrypted; use https, "
            "or add --allow-http if you trust that network."
        )
    return headers


def _named_key(name: str) -> str:
    if isinstance(name, str) and (key := _value(name)):
        return key
    # Anything else may be the key itself, which must not be repeated.
    if isinstance(name, str) and re.fullmatch(r"[A-Z_]+[A-Z0-9_]{0,8}", name):
        raise Refusal(f"The variable {name} is not set; put the endpoint's key in it.")
    raise Refusal("No variable of that name is set. --api-key-env takes a variable's name, such as MY_KEY, not a key.")


def _value(name: str) -> str:
    value = os.environ.get(name, "").strip()
    if not (value.isascii() and value.isprintable()):
        raise Refusal(f"{name} holds characters that no key has; set it again.")
    return value


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
