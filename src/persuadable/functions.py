"""Finding the user's own function from `module:function`."""

import os
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from persuadable.errors import Refusal


def import_function(address: str, flag: str) -> Callable[..., Any]:
    """As `python -m` does, this looks in the current folder first. `flag` is the option that the user gave it to."""
    module, _, function = address.partition(":")
    module = module.removesuffix(".py").removeprefix("./").replace("/", ".")
    if not all(part.isidentifier() for part in f"{module}.{function}".split(".")):
        raise Refusal(f"{flag} takes module:function, such as my_app:answer, not {address!r}.")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        found = pkgutil.resolve_name(f"{module}:{function}")
    except (Exception, SystemExit) as error:
        raise Refusal(
            f"Cannot import {address} ({describe(error)}); check the name, and run this from the module's folder."
        ) from error
    if not callable(found):
        raise Refusal(f"{address} is a {type(found).__name__}; give {flag} a function.")
    return found


def describe(error: BaseException) -> str:
    """An exception from code that is not ours, on one line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}".removesuffix(": ")
