"""Keeping a server's cookies in a jar of the standard library, which knows their paths and lifetimes."""

from http.cookiejar import CookieJar
from typing import Any
from urllib.request import Request


def with_cookies(headers: dict[str, str], jar: CookieJar, url: str) -> dict[str, str]:
    """Returns the headers with the jar's cookies for `url`, after any cookie that they already have."""
    if not jar:
        return headers
    request = Request(url)
    jar.add_cookie_header(request)
    from_jar = request.get_header("Cookie")
    if not from_jar:
        return headers
    given = [value for name, value in headers.items() if name.lower() == "cookie"]
    others = {name: value for name, value in headers.items() if name.lower() != "cookie"}
    return others | {"Cookie": "; ".join([*given, from_jar])}


def keep_cookies(raw_response: Any, jar: CookieJar, url: str) -> None:
    """Puts the cookies that urllib3's response sets into the jar."""
    if "Set-Cookie" in raw_response.headers:
        jar.extract_cookies(raw_response, Request(url))
