"""Keeping keys and passwords out of what is printed or stored. Every refusal and every notice passes through here."""

import json
import os
import re
from functools import lru_cache
from urllib.parse import quote

MASK = "***"
SECRET_NAME = re.compile(
    r"(?:key|token|secret|pass(?:word|wd|phrase)?|[_-]pwd|credentials?|auth(?:orization)?)(?:[_-]|\Z)",
    re.I,
)

_SHORTEST = 6  # characters; a variable with fewer holds a switch or a count
_LONGEST_WORD = 15
_LONGEST_QUOTE = 300
# Each keeps its first group.
_SHAPES = re.compile(
    r"(://[^\s/:@]*:)[^\s/]+(?=@)"
    r"|(\b(?:Bearer|Basic) )(?=[\w.~+/-]{0,19}[\d=]|[\w.~+/-]{20})[\w.~+/=-]{8,}"
    r"|([?&][\w-]{0,20}(?i:key|token|secret|password|sig)=)[^\s&'\")]+"
    r"|(\bsk-)[\w-]{16,}"
)

_known: set[str] = set()


def hide(*secrets: str) -> None:
    """From now on these are masked, as are the values of the variables that are named like secrets."""
    _known.update(filter(None, secrets))


def masked(failure: str) -> str:
    """Without any secret that we know, or anything that is shaped like one."""
    for secret in _spellings():
        if secret in failure:
            whole_word = len(secret) < _SHORTEST
            failure = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)" if whole_word else re.escape(secret), MASK, failure)
    failure = _SHAPES.sub(lambda found: found[found.lastindex or 0] + MASK, failure)
    return failure.encode(errors="backslashreplace").decode()


def quoted(failure: object) -> str:
    """The start of someone else's words, on one line. Masking comes first, since a cut secret would not be known."""
    return " ".join(masked(str(failure)).split())[:_LONGEST_QUOTE]


def storable(reply: str) -> str:
    """A bot may pass an error on as its reply. A secret that is a mere word or number stays: it may be the answer."""
    for secret in _spellings() if reply else ():
        if secret in reply and not _is_plain(secret):
            reply = reply.replace(secret, MASK)
    # JSON and Python can spell half of a surrogate pair, which no file can store.
    return reply.encode(errors="replace").decode()


def _is_plain(secret: str) -> bool:
    return len(secret) < _SHORTEST or (len(secret) <= _LONGEST_WORD and (secret.isalpha() or secret.isdigit()))


def _spellings() -> list[str]:
    values = (os.environ.get(name, "").strip() for name in _secret_names(tuple(os.environ)))
    return _spelt(frozenset(_known).union(each for each in values if len(each) >= _SHORTEST))


@lru_cache(1)
def _secret_names(names: tuple[str, ...]) -> list[str]:
    return list(filter(SECRET_NAME.search, names))


@lru_cache(1)
def _spelt(secrets: frozenset[str]) -> list[str]:
    """As they stand in plain text, an address, JSON or a repr. Longest first, since one may hold another."""
    ways = (str, lambda it: quote(it, "", errors="replace"), lambda it: json.dumps(it)[1:-1], lambda it: repr(it)[1:-1])
    return sorted({way(each) for each in secrets if not os.path.exists(each) for way in ways}, key=len, reverse=True)
