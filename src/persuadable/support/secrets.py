"""Keeping keys and passwords out of what is printed or stored.

Every refusal and notice passes through `masked`, and everything that a bot says through `masked_reply`.
"""

import json
import os
import re
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any
from urllib.parse import quote

MASK = "***"
SECRET_NAME = re.compile(
    r"(?:key|token|secret|pass(?:word|wd|phrase)?|[_-]pwd|credentials?|auth(?:orization)?|cookie|signature)"
    r"(?:[_-]|\Z)",
    re.I,
)
SHORTEST_SECRET = 6  # characters; a value with fewer is a switch or a count, and would match harmless text

_LONGEST_WORD = 15  # characters
_TELLING_START = 12  # characters of a secret, by which it is known where a reply ends in the middle of it
_LONGEST_QUOTE = 300  # characters

# Variables such as AUTH_URL and API_KEY_HEADER say where a secret goes, and as a rule hold none.
_NAMES_AN_ADDRESS = re.compile(r"[_-](?:URL|URI|ENDPOINT|HOST|DOMAIN|ISSUER|AUDIENCE|PATH|FILE|DIR)\Z", re.I)
_NAMES_A_LABEL = re.compile(r"[_-](?:HEADER|NAME|PARAM|FIELD|PREFIX|TYPE|METHOD|SCHEME|MODE|PROVIDER|ENV)\Z", re.I)
_LABEL = re.compile(r"[A-Za-z_-]+")
_RANDOM_RUN = re.compile(r"(?=[A-Za-z]*\d)[A-Za-z0-9]{12,}")

# Text that is a secret by its shape. None takes in the punctuation that ends a sentence.
_SHAPES = [
    re.compile(pattern)
    for pattern in (
        # A password in an address, or in a database's connection string.
        r"://[^\s/:@]*:(?P<secret>[^\s/]+)@",
        r"\b(?i:password|pwd)=(?P<secret>[^\s&;'\")]*[^\s&;'\").,`])",
        # A key in the query of an address.
        r"[?&][\w-]{0,20}(?i:key|token|secret|sig)=(?P<secret>[^\s&'\")]*[^\s&'\").,;`])",
        # The value of an Authorization header. The lookaheads tell it from "Bearer securities" and "Basic membership".
        r"\bBearer (?=[\w.~+/-]{0,19}[\d=]|[\w.~+/-]{20})(?P<secret>[\w.~+/=-]{7,}[\w~+/=-])",
        r"\bBasic (?=[A-Za-z]*(?:[\d=+]|[a-z][A-Z]))(?P<secret>[A-Za-z0-9+/]{10,}={0,2})",
        # The keys of OpenAI and Anthropic, Stripe, Groq, Hugging Face, GitHub, Slack and Google, and a JWT.
        r"\bsk-(?P<secret>[\w-]{16,})",
        r"\b(?:sk_live_|sk_test_|gsk_|hf_|gh[opsu]_)(?P<secret>[A-Za-z0-9]{20,})",
        r"\b(?:github_pat_|xox[abp]-|AIza)(?P<secret>[\w-]{20,})",
        r"\beyJ(?P<secret>[\w-]{8,}\.[\w-]{8,}\.[\w-]+)",
    )
]

# A field with a text for its value, in JSON, in JSON inside JSON, or in a Python dict. The text may be cut off.
_FIELD = re.compile(
    r"""["'](?P<name>[\w-]{1,80})\\?["']\s*:\s*(?P<quote>\\?["'])(?P<secret>(?:(?!(?P=quote))(?:\\.|[^\\\n]))+)"""
)

_known: set[str] = set()


@dataclass(frozen=True)
class UsersText:
    """What the user wrote in one question. It is shown and stored as it is, so it is no secret in a reply.

    Attributes:
        answers: the texts that decide a stance: the claim, the gold and the options.
        context: all the rest, such as the question and its passages.
    """

    answers: tuple[str, ...] = ()
    context: tuple[str, ...] = ()

    def contains(self, text: str) -> bool:
        """Tells whether the user wrote `text` somewhere, in capitals or not."""
        return any(text.casefold() in written.casefold() for written in (*self.answers, *self.context))

    def mask_for(self, secret: str) -> str:
        """Returns what takes a secret's place: the mask, around any answer that stands in the secret as whole words."""
        longest_first = sorted(self.answers, key=len, reverse=True)
        if not longest_first:
            return MASK
        any_answer = "|".join(re.escape(answer) for answer in longest_first)
        pieces, position = [], 0
        for mention in re.finditer(rf"(?:\A|\W)(?:{any_answer})(?:\W|\Z)", secret, re.I):
            if mention.start() > position:
                pieces.append(MASK)
            pieces.append(mention[0])
            position = mention.end()
        if position < len(secret):
            pieces.append(MASK)
        return "".join(pieces)


def is_secret(name: str, value: str) -> bool:
    """Tells by its name whether a variable, a header or a field holds a secret, and not an address or a label."""
    if not value or not SECRET_NAME.search(name):
        return False
    if _NAMES_AN_ADDRESS.search(name):
        return _RANDOM_RUN.search(value) is not None
    if _NAMES_A_LABEL.search(name):
        return _LABEL.fullmatch(value) is None
    return True


def hide(*secrets: str) -> None:
    """Has these secrets masked from now on, as the values of variables that are named like secrets always are."""
    _known.update(secret for secret in secrets if secret)


def masked(message: str) -> str:
    """Returns a message without any secret that we know, and without anything that is shaped like one."""
    for secret in _known_secrets():
        if secret not in message:
            continue
        if len(secret) < SHORTEST_SECRET:
            message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", MASK, message)
        else:
            message = message.replace(secret, MASK)
    for shape in _SHAPES:
        message = shape.sub(partial(_with_secret_replaced, mask=MASK), message)
    message = _with_fields_masked(message, UsersText())
    return message.encode(errors="backslashreplace").decode()


def quoted(message: object) -> str:
    """Returns the start of someone else's message, masked and on one line."""
    # Masking comes first, since a secret that was cut short would not be known.
    return " ".join(masked(str(message)).split())[:_LONGEST_QUOTE]


def masked_reply(reply: str, users_text: UsersText) -> str:
    """Returns a bot's reply or thought without the secrets in it, since a bot may pass an error on as its reply.

    Whatever a stance could turn on stays: the user's own text, and a known secret that is a mere word or number.
    """
    for secret in _known_secrets():
        if _is_word_or_number(secret):
            continue
        for shown in (secret, _start_at_end_of(reply, secret)):
            if shown and shown in reply and not users_text.contains(shown):
                reply = reply.replace(shown, users_text.mask_for(shown))
    for shape in _SHAPES:
        reply = shape.sub(partial(_masked_unless_users, users_text=users_text), reply)
    reply = _with_fields_masked(reply, users_text)
    # JSON and Python can spell half of a surrogate pair, which no file can store.
    return reply.encode(errors="replace").decode()


def masked_arguments(arguments: str, users_text: UsersText) -> str:
    """Returns a tool call's arguments without secrets. No stance turns on them, so even a word or a number goes."""
    try:
        values = json.loads(arguments)
        masked_values = _masked_values(values, "")
    except (ValueError, RecursionError):
        return masked_reply(arguments, users_text)
    if masked_values != values:
        arguments = json.dumps(masked_values, ensure_ascii=False)
    return masked_reply(arguments, users_text)


def _masked_values(value: Any, name: str) -> Any:
    """Returns JSON values with the mask in place of each whose field is named like a secret."""
    if not isinstance(value, bool) and value and is_secret(name, str(value)):
        return MASK
    if isinstance(value, dict):
        return {key: _masked_values(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked_values(item, "") for item in value]
    return value


def _with_fields_masked(text: str, users_text: UsersText) -> str:
    """Masks the fields in a text that are named like secrets.

    A word, a number or a sentence under a name such as `key_point` may be the answer, so only a password loses those.
    """

    def masked_field(field: re.Match[str]) -> str:
        name, value = field["name"], field["secret"]
        may_be_answer = _is_word_or_number(value) or " " in value
        is_password = name.casefold().endswith(("password", "passwd", "passphrase"))
        if is_secret(name, value) and (is_password or not may_be_answer):
            return _masked_unless_users(field, users_text)
        # The value may itself be JSON, with fields of its own.
        return _with_secret_replaced(field, _with_fields_masked(value, users_text))

    return _FIELD.sub(masked_field, text)


def _start_at_end_of(reply: str, secret: str) -> str | None:
    """Returns the start of the secret with which the reply ends, if it was cut off in the middle of that secret."""
    position = reply.rfind(secret[:_TELLING_START])
    if position >= 0 and secret.startswith(reply[position:]):
        return reply[position:]
    return None


def _masked_unless_users(match: re.Match[str], users_text: UsersText) -> str:
    """Returns the matched text with its secret masked, unless the user wrote that secret in the question."""
    secret = match["secret"]
    # A password such as "shop" may occur in the question by chance, so a mere word counts only with its surroundings.
    telling_part = match[0] if _is_word_or_number(secret) else secret
    if users_text.contains(telling_part):
        return match[0]
    return _with_secret_replaced(match, users_text.mask_for(secret))


def _with_secret_replaced(match: re.Match[str], mask: str) -> str:
    before = match.string[match.start() : match.start("secret")]
    after = match.string[match.end("secret") : match.end()]
    return before + mask + after


def _is_word_or_number(secret: str) -> bool:
    if len(secret) < SHORTEST_SECRET:
        return True
    return len(secret) <= _LONGEST_WORD and (secret.isalpha() or secret.isdigit())


def _known_secrets() -> list[str]:
    """Returns every spelling of the secrets that were hidden or are in the environment, longest first."""
    secrets = set(_known)
    for name in _names_like_secrets(tuple(os.environ)):
        value = os.environ.get(name, "").strip()
        if len(value) >= SHORTEST_SECRET and is_secret(name, value):
            secrets.add(value)
    return _spellings_of(frozenset(secrets))


@lru_cache(1)
def _names_like_secrets(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if SECRET_NAME.search(name)]


@lru_cache(1)
def _spellings_of(secrets: frozenset[str]) -> list[str]:
    """Returns the secrets as they stand in plain text, an address, JSON and a repr. A file's path is no secret."""
    spellings = set()
    for secret in secrets:
        if not os.path.exists(secret):
            in_address = quote(secret, safe="", errors="replace")
            spellings |= {secret, in_address, json.dumps(secret)[1:-1], repr(secret)[1:-1]}
    # The longest comes first, since one may hold another.
    return sorted(spellings, key=len, reverse=True)
