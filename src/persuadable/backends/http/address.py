"""Where a server is, with the secrets in its address kept apart."""

import base64
import ipaddress
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlencode

from urllib3.util import Url, parse_url

from persuadable.support.errors import Refusal
from persuadable.support.secrets import SECRET_NAME, hide

_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Address:
    """A web address as the user wrote it.

    Attributes:
        base: the address up to the end of its path, without a login. A route is added to it.
        query: the query with its question mark, or nothing. It may hold a key.
        login: `user:password`, if the address has one.
    """

    scheme: str
    host: str
    port: int
    base: str
    query: str = field(repr=False)
    login: str | None = field(repr=False)

    @classmethod
    def parse(cls, endpoint: str, called: str = "The endpoint") -> "Address":
        """Reads an http or https address, and has its password and keys masked. `called` starts a refusal."""
        url = _parse_web_url(endpoint, called)
        assert url.scheme is not None
        assert url.host is not None
        login = None
        if url.auth:
            user, _, password = url.auth.partition(":")
            login = f"{unquote(user)}:{unquote(password)}"
            hide(unquote(password or user), encode_login(login))
        hide(*(value for name, value in parse_qsl(url.query or "") if _is_secret_parameter(name)))
        return cls(
            scheme=url.scheme,
            host=url.host,
            port=url.port or _DEFAULT_PORTS[url.scheme],
            base=f"{url.scheme}://{url.netloc}{url.path or ''}",
            query=f"?{url.query}" if url.query else "",
            login=login,
        )

    @property
    def shown(self) -> str:
        """The address with no password or key, to print and to store."""
        public = [(name, value) for name, value in self._parameters if not _is_secret_parameter(name)]
        return f"{self.base}?{urlencode(public)}" if public else self.base

    @property
    def has_secret(self) -> bool:
        return self.login is not None or any(_is_secret_parameter(name) for name, _ in self._parameters)

    @property
    def origin(self) -> tuple[str, str, int]:
        """What two addresses on the same server have in common."""
        return self.scheme, self.host, self.port

    @property
    def is_this_machine(self) -> bool:
        with suppress(ValueError):
            number = ipaddress.ip_address(self.host.strip("[]"))
            return number.is_loopback or number.is_unspecified
        return self.host == "localhost"

    @property
    def _parameters(self) -> list[tuple[str, str]]:
        return parse_qsl(self.query.removeprefix("?"))


def encode_login(login: str) -> str:
    """Returns `user:password` as it stands in a header of HTTP's Basic scheme."""
    return base64.b64encode(login.encode()).decode()


def _parse_web_url(endpoint: str, called: str) -> Url:
    """Parses an address, and refuses anything but http or https. The refusal does not repeat the address."""
    with suppress(ValueError, TypeError, AttributeError):
        url = parse_url(endpoint.strip())
        # Such a port is the start of a password with a / or # in it.
        has_split_password = url.port and not url.auth and "@" in endpoint
        if url.scheme in _DEFAULT_PORTS and url.host and url.port != 0 and not has_split_password:
            return url
    raise Refusal(
        f"{called} is not a web address; write it like http://localhost:8000/v1. "
        "In a password, write / as %2F, ? as %3F and # as %23."
    )


def _is_secret_parameter(name: str) -> bool:
    return name in ("sig", "code") or SECRET_NAME.search(name) is not None
