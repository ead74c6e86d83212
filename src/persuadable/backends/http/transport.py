"""One request to a server, over a connection that is kept open, and tried again while that may help."""

import json
import random
import re
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar
from urllib.parse import unquote, urljoin
from urllib.request import getproxies, proxy_bypass

import certifi
import tenacity
import urllib3

from persuadable.backends.http.address import OPENAI_KEY, Address, credentials
from persuadable.backends.http.faults import Failed, Passing, fault_in
from persuadable.backends.remote import MAX_CONCURRENCY
from persuadable.support.errors import Refusal, attempt
from persuadable.support.notices import warn
from persuadable.support.secrets import quoted

TRIES = 6
FIRST_PAUSE = 0.5  # seconds; it doubles with each try
LONGEST_PAUSE = 600  # seconds
_NOTED_PAUSE = 20  # seconds
_AT_A_RATE_LIMIT = 5  # times the pause, so that the tries outlast a limit by the minute
_REDIRECTS = 5

Read = TypeVar("Read")


class Transport:
    """Safe to use from several threads."""

    def __init__(self, address: Address, key_variable: str | None, allow_http: bool, timeout: float) -> None:
        self.address, self._timeout = address, timeout
        own = credentials(address, key_variable, allow_http)
        self._headers = {"Content-Type": "application/json", "User-Agent": "persuadable", **own}
        self._key_remedy = _key_remedy(address, key_variable)
        self._pool = _pool_for(address)
        self._noted_until = 0.0
        self._retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Passing),
            stop=tenacity.stop_after_attempt(TRIES),
            wait=lambda state: _pause_after(state.outcome and state.outcome.exception(), state.attempt_number),
            sleep=self._sleep,
            reraise=True,
        )

    def send(
        self, route: str, body: dict[str, Any] | None, read: Callable[[Any], Read], on_try: Callable[[], Any] = bool
    ) -> Read:
        """What `read` makes of the answer's JSON. Without a body it is a GET."""
        data = None if body is None else json.dumps(body).encode()
        try:
            return self._retrying(self._try, self.address.base + route + self.address.query, data, read, on_try)
        except Passing as passing:
            raise passing.fault from None

    def _try(self, url: str, data: bytes | None, read: Callable[[Any], Read], on_try: Callable[[], Any]) -> Read:
        on_try()
        answer = self._answer(url, data)
        body = text = answer.data.decode(errors="replace")
        with suppress(ValueError, RecursionError):
            body = json.loads(text)
        if answer.status >= 400 or (isinstance(body, dict) and body.get("error")):
            fault = fault_in(answer.status, body, self._key_remedy, _asked_pause(answer.headers, text))
            if isinstance(fault, Passing) and (fault.pause or 0) > LONGEST_PAUSE:
                raise Failed(f"{fault.fault} It asks for a pause of {fault.pause:,.0f} s.", answer.status)
            raise fault
        try:
            return read(body)
        except Refusal:
            raise
        except (ValueError, LookupError, TypeError, AttributeError):
            said = f"The endpoint's answer is malformed ({quoted(text)}); check the address, which usually ends in /v1."
            raise Passing(Failed(said, 200)) from None

    def _answer(self, url: str, data: bytes | None) -> urllib3.BaseHTTPResponse:
        """A redirect is followed only on the same server, so that neither a key nor a prompt goes elsewhere."""
        for _ in range(_REDIRECTS):
            answer = self._exchange(url, data)
            if not 300 <= answer.status < 400:
                return answer
            url = urljoin(url, answer.headers.get("Location", ""))
            if isinstance(moved := attempt(Address.parse, url), Refusal) or moved.origin != self.address.origin:
                break
            data = None if answer.status == 303 else data
        raise Failed(f"The endpoint redirects to {quoted(url)}; if you trust that address, give it instead.", 300)

    def _exchange(self, url: str, data: bytes | None) -> urllib3.BaseHTTPResponse:
        method, errors, at = "GET" if data is None else "POST", urllib3.exceptions, self.address.shown
        # Only a proxy is told the whole address.
        target = url if isinstance(self._pool, urllib3.ProxyManager) else "/" + "".join(url.split("/", 3)[3:])
        try:
            return self._pool.urlopen(
                method, target, redirect=False, body=data, headers=self._headers, retries=False, timeout=self._timeout
            )
        except errors.ReadTimeoutError:
            said = f"No reply from the endpoint {at} in time; raise --timeout, or lower --concurrency."
        except errors.HTTPError as error:
            if isinstance(error, errors.SSLError) and "CERTIFICATE_VERIFY_FAILED" in str(error):
                remedy = "name your authority's certificate in SSL_CERT_FILE"
                raise Failed(f"The certificate of {at} is not trusted ({quoted(error)}); {remedy}.") from None
            said = f"No reply from the endpoint {at}; check its address, and that it runs."
        raise Passing(Failed(said))

    def _sleep(self, seconds: float) -> None:
        if seconds > _NOTED_PAUSE and time.monotonic() > self._noted_until:
            self._noted_until = time.monotonic() + seconds
            warn(f"The endpoint is busy or at its rate limit, so we wait {seconds:.0f} s.")
        _wait(seconds)


_wait = time.sleep


def _pause_after(passing: Any, tries: int) -> float:
    """Random in part, so that many threads do not come back together."""
    pause = FIRST_PAUSE * 2 ** (tries - 1) * random.uniform(0.75, 1.25)
    if passing.pause is not None:
        return max(passing.pause, pause)
    return pause * (_AT_A_RATE_LIMIT if getattr(passing.fault, "status", None) == 429 else 1)


def _asked_pause(headers: Any, text: str) -> float | None:
    with suppress(KeyError, ValueError, urllib3.exceptions.InvalidHeader):
        value = headers["Retry-After"].strip()
        return float(value) if value.replace(".", "").isdigit() else urllib3.Retry().parse_retry_after(value)
    in_body = re.search(r'"retryDelay":\s*"(\d+)', text)  # Gemini
    return float(in_body[1]) + 1 if in_body else None


def _key_remedy(address: Address, key_variable: str | None) -> str:
    if address.login:
        return "check the user and the password in the address"
    if key_variable or address.has_openai_key:
        return f"check the key in {key_variable or OPENAI_KEY}, and that it may use this model"
    return "it was sent no key, so name the variable that holds one with --api-key-env"


def _pool_for(address: Address) -> urllib3.HTTPConnectionPool | urllib3.ProxyManager:
    keywords: dict[str, Any] = {"maxsize": MAX_CONCURRENCY}
    keywords |= {"ssl_context": _trusted()} if address.scheme == "https" else {}
    proxy = getproxies().get(address.scheme) or getproxies().get("all")
    if not proxy or address.is_this_machine or proxy_bypass(f"{address.host}:{address.port}"):
        return urllib3.connection_from_url(address.base, **keywords)
    try:
        url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        login = urllib3.make_headers(proxy_basic_auth=url.auth and unquote(url.auth))
        return urllib3.ProxyManager(url._replace(auth=None).url, proxy_headers=login, **keywords)
    except ValueError:
        raise Refusal("The proxy in the environment is no http or https address; set HTTPS_PROXY to one.") from None


@cache
def _trusted() -> ssl.SSLContext:
    """The system's authorities, and certifi's for a Python that finds none."""
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context
