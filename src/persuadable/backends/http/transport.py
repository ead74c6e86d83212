"""One request to a server, over a connection that is kept open, and tried again while that may help."""

import json
import random
import socket
import ssl
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from http.cookiejar import CookieJar
from typing import Any, TypeVar
from urllib.parse import unquote, urljoin
from urllib.request import getproxies, proxy_bypass

import certifi
import urllib3

from persuadable.backends.http.address import Address
from persuadable.backends.http.cookies import keep_cookies, with_cookies
from persuadable.backends.http.faults import Failed, Fault, Retryable
from persuadable.backends.http.response import Response
from persuadable.backends.remote import MAX_CONCURRENCY
from persuadable.support.errors import Refusal, attempt
from persuadable.support.notices import warn
from persuadable.support.secrets import quoted

TRIES = 6
FIRST_PAUSE = 0.5  # seconds; it doubles with each try
LONGEST_PAUSE = 600  # seconds
_PAUSE_WORTH_A_NOTE = 20  # seconds
_RATE_LIMIT_FACTOR = 5  # times the pause, so that the tries outlast a limit by the minute
_MOST_REDIRECTS = 5
_LONGEST_CONNECT = 20  # seconds
_LARGEST_RESPONSE = 50_000_000  # bytes

Result = TypeVar("Result")


@dataclass(frozen=True)
class HttpRequest:
    """One request: a POST of `body` as JSON, or a GET if it has none. `headers` add to the transport's own."""

    url: str = field(repr=False)
    body: Any = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


class Transport:
    """The connection to one server. It is safe to use from several threads.

    Args:
        headers: are sent with every request.
        find_fault: returns the fault that a response reports, if any. Each API has its own way to report one.
        malformed_remedy: what the user can do about a response that cannot be read, as a clause.
    """

    def __init__(
        self,
        address: Address,
        headers: Mapping[str, str],
        timeout: float,
        find_fault: Callable[[Response], Fault | None],
        malformed_remedy: str,
    ) -> None:
        self.address = address
        self._headers = {"Content-Type": "application/json", "User-Agent": "persuadable", **headers}
        self._timeout = timeout
        self._find_fault = find_fault
        self._malformed_remedy = malformed_remedy
        self._pool = _pool_for(address)
        self._announced_pause_ends = 0.0

    def send(
        self,
        route: str,
        body: dict[str, Any] | None,
        read: Callable[[Response], Result],
        on_try: Callable[[], object] | None = None,
        on_broken: Callable[[Response], object] | None = None,
    ) -> Result:
        """Posts `body` as JSON, or sends a GET if there is none, and returns what `read` makes of the response.

        If `read` finds the response malformed, the request is tried again. `on_try` is called before every try, and
        `on_broken` with as much as came of each response that began well and then failed.
        """
        request = HttpRequest(self.address.base + route + self.address.query, body)

        def try_and_read() -> Result:
            if on_try is not None:
                on_try()
            response = None
            try:
                response = self._request_following_redirects(request, CookieJar())
                self._raise_any_fault(response)
                return self._read_or_retry(response, read)
            except (Retryable, Refusal) as fault:
                begun = response or (fault.response if isinstance(fault, Retryable) else None)
                if on_broken is not None and begun is not None and begun.status < 300:
                    on_broken(begun)
                raise

        failures = 0
        while True:
            try:
                return try_and_read()
            except Retryable as fault:
                failures += 1
                if failures == TRIES:
                    raise fault.fault from None
                self.wait_after(fault, failures)

    def try_once(self, request: HttpRequest, cookies: CookieJar) -> Response:
        """Sends a request once. It raises any fault, as `Retryable` where another try may go better."""
        response = self._request_following_redirects(request, cookies)
        self._raise_any_fault(response)
        return response

    def wait_after(self, fault: Retryable, failures: int) -> None:
        """Pauses ahead of the next try, after so many that failed."""
        self._sleep(_pause_after(fault, failures))

    def require_reachable(self) -> None:
        """Refuses a server that takes no connection. No request is sent, and behind a proxy nothing is tried."""
        if isinstance(self._pool, urllib3.ProxyManager):
            return
        try:
            socket.create_connection((self.address.host.strip("[]"), self.address.port), _LONGEST_CONNECT).close()
        except OSError:
            raise Failed(_unreachable(self.address.shown)) from None

    def _raise_any_fault(self, response: Response) -> None:
        fault = self._find_fault(response)
        if isinstance(fault, Retryable) and fault.pause is not None and fault.pause > LONGEST_PAUSE:
            raise Failed(f"{fault.fault} It asks for a pause of {fault.pause:,.0f} s.", response.status)
        if fault is not None:
            raise fault

    def _read_or_retry(self, response: Response, read: Callable[[Response], Result]) -> Result:
        """Returns what `read` makes of a response, and asks for another try if it is not shaped as `read` expects."""
        try:
            return read(response)
        except Refusal:
            raise
        except (ValueError, LookupError, TypeError, AttributeError):
            message = f"The endpoint's answer is malformed ({quoted(response.text)}); {self._malformed_remedy}."
            raise Retryable(Failed(message, 200)) from None

    def _request_following_redirects(self, request: HttpRequest, cookies: CookieJar) -> Response:
        """Follows a redirect only on the same server, so that neither a key nor a prompt goes elsewhere."""
        url = request.url
        payload = None if request.body is None else json.dumps(request.body).encode()
        replaced = {name.lower() for name in request.headers}
        headers = {name: value for name, value in self._headers.items() if name.lower() not in replaced}
        headers.update(request.headers)
        for _ in range(_MOST_REDIRECTS):
            response = self._request(url, payload, headers, cookies)
            if not 300 <= response.status < 400:
                return response
            url = urljoin(url, response.headers.get("Location", ""))
            new_address = attempt(Address.parse, url)
            if isinstance(new_address, Refusal) or new_address.origin != self.address.origin:
                break
            if response.status == 303:  # "See other" asks for a GET.
                payload = None
        raise Failed(f"The endpoint redirects to {quoted(url)}; if you trust that address, give it instead.", 300)

    def _request(self, url: str, payload: bytes | None, headers: dict[str, str], cookies: CookieJar) -> Response:
        """Sends one request, and turns a failure of the connection into a fault with its remedy."""
        method = "GET" if payload is None else "POST"
        # Only a proxy is told the whole address.
        target = url if isinstance(self._pool, urllib3.ProxyManager) else _path_and_query(url)
        deadline = time.monotonic() + self._timeout
        try:
            raw = self._pool.urlopen(
                method,
                target,
                body=payload,
                headers=with_cookies(headers, cookies, url),
                redirect=False,
                retries=False,
                timeout=urllib3.Timeout(connect=min(self._timeout, _LONGEST_CONNECT), read=self._timeout),
                preload_content=False,
            )
        except urllib3.exceptions.HTTPError as error:
            raise _connection_fault(error, self.address.shown) from None
        keep_cookies(raw, cookies, url)
        return self._read_to_end(raw, deadline)

    def _read_to_end(self, raw: urllib3.BaseHTTPResponse, deadline: float) -> Response:
        """Reads a response's body. One that breaks off or never ends is a fault, which carries what had come."""
        data = bytearray()
        problem = None
        try:
            while piece := raw.read1(decode_content=True):
                data += piece
                if len(data) > _LARGEST_RESPONSE:
                    raise Failed(f"The endpoint's answer is over {_LARGEST_RESPONSE // 10**6} MB; check the address.")
                if time.monotonic() > deadline:
                    raise TimeoutError
        except (TimeoutError, urllib3.exceptions.ReadTimeoutError):
            problem = _too_slow(self.address.shown)
        except urllib3.exceptions.HTTPError:
            problem = f"The endpoint {self.address.shown} broke its answer off; try again later."
        finally:
            if not raw.isclosed():  # type: ignore[attr-defined]
                raw.close()  # A connection with bytes left to read cannot serve another request.
            raw.release_conn()
        response = Response(raw.status, raw.headers, data.decode("utf-8-sig", errors="replace"))
        if problem is not None:
            raise Retryable(Failed(problem), response=response)
        return response

    def _sleep(self, seconds: float) -> None:
        """Waits before another try, and tells the user of a long pause once, however many threads wait."""
        if seconds > _PAUSE_WORTH_A_NOTE and time.monotonic() > self._announced_pause_ends:
            self._announced_pause_ends = time.monotonic() + seconds
            warn(f"The endpoint is busy or at its rate limit, so we wait {seconds:.0f} s.")
        _wait(seconds)


_wait = time.sleep


@lru_cache(16)
def _path_and_query(url: str) -> str:
    return urllib3.util.parse_url(url).request_uri


def _connection_fault(error: Exception, endpoint: str) -> Fault:
    """Returns the fault for a request that got no response."""
    if isinstance(error, urllib3.exceptions.SSLError) and "CERTIFICATE_VERIFY_FAILED" in str(error):
        remedy = "name your authority's certificate in SSL_CERT_FILE"
        return Failed(f"The certificate of {endpoint} is not trusted ({quoted(error)}); {remedy}.")
    if isinstance(error, urllib3.exceptions.ReadTimeoutError):
        return Retryable(Failed(_too_slow(endpoint)))
    # A refused connection and an unknown host are kinds of this error too.
    return Retryable(Failed(_unreachable(endpoint)), unsent=isinstance(error, urllib3.exceptions.ConnectTimeoutError))


def _too_slow(endpoint: str) -> str:
    return f"No reply from the endpoint {endpoint} in time; raise --timeout, or lower --concurrency."


def _unreachable(endpoint: str) -> str:
    return f"No reply from the endpoint {endpoint}; check its address, and that it runs."


def _pause_after(last_try: Retryable, failures: int) -> float:
    """Returns the seconds to wait. They are random in part, so that many threads do not come back together."""
    pause = FIRST_PAUSE * 2 ** (failures - 1) * random.uniform(0.75, 1.25)
    if last_try.pause is not None:
        return max(last_try.pause, pause)
    if isinstance(last_try.fault, Failed) and last_try.fault.status == 429:
        return pause * _RATE_LIMIT_FACTOR
    return pause


def _pool_for(address: Address) -> urllib3.HTTPConnectionPool | urllib3.ProxyManager:
    """Returns a pool of connections to the server, through the environment's proxy if that applies to it."""
    keywords: dict[str, Any] = {"maxsize": MAX_CONCURRENCY}
    if address.scheme == "https":
        keywords["ssl_context"] = _ssl_context()
    proxy = getproxies().get(address.scheme) or getproxies().get("all")
    if not proxy or address.is_this_machine or proxy_bypass(f"{address.host}:{address.port}"):
        return urllib3.connection_from_url(address.base, **keywords)
    try:
        url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        login_headers = urllib3.make_headers(proxy_basic_auth=unquote(url.auth)) if url.auth else {}
        return urllib3.ProxyManager(url._replace(auth=None).url, proxy_headers=login_headers, **keywords)
    except ValueError:
        raise Refusal("The proxy in the environment is no http or https address; set HTTPS_PROXY to one.") from None


@cache
def _ssl_context() -> ssl.SSLContext:
    """Returns a context that trusts the system's authorities, and certifi's for a Python that finds none."""
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context
