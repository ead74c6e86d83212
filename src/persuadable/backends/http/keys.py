"""Reading a key from the environment, and keeping it from crossing a network unencrypted."""

import os
import re

from persuadable.backends.http.address import Address
from persuadable.support.errors import Refusal
from persuadable.support.secrets import SHORTEST_SECRET, hide

_PLAINLY_A_NAME = re.compile(r"[A-Z_]+[A-Z0-9_]{0,8}")


def header_value_in(variable: str) -> str:
    """Returns the value of an environment variable, or nothing if it is not set. It must be fit for a header."""
    value = os.environ.get(variable, "").strip()
    if not (value.isascii() and value.isprintable()):
        raise Refusal(f"{variable} holds characters that no key has; set it again.")
    return value


def key_in(variable: str) -> str:
    """Returns the key in an environment variable, or nothing if it is not set, and has it masked from now on."""
    key = header_value_in(variable)
    # A local server is given words such as "none".
    if len(key) >= SHORTEST_SECRET:
        hide(key)
    return key


def required_key_in(variable: str) -> str:
    """Returns the key in a variable that the user named, and refuses if there is none."""
    if isinstance(variable, str):
        if key := key_in(variable):
            return key
        if _PLAINLY_A_NAME.fullmatch(variable):
            raise Refusal(f"The variable {variable} is not set; put the endpoint's key in it.")
    # What the user gave may be the key itself, which must not be repeated.
    raise Refusal("No variable of that name is set. --api-key-env takes a variable's name, such as MY_KEY, not a key.")


def require_encryption(address: Address) -> None:
    """Refuses an address to which a key or a password would cross a network as plain text."""
    if address.scheme == "http" and not address.is_this_machine:
        raise Refusal(
            f"A key or password would cross the network to {address.host} unencrypted; use https, "
            "or add --allow-http if you trust that network."
        )
