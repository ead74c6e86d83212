"""Finding the user's own function from `module:function`."""

import os
import pkgutil
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from persuadable.support.errors import Refusal
from persuadable.support.guarded_call import is_ctrl_c
from persuadable.support.secrets import quoted


def import_function(address: str, flag: str) -> Callable[..., Any]:
    """As `python -m` does, this looks in the current folder first. `flag` is the option that the user gave it to."""
    module, function = module_of(address), address.partition(":")[2]
    if not all(part.isidentifier() for part in f"{module}.{function}".split(".")):
        raise Refusal(f"{flag} takes module:function, such as my_app:answer, not {address!r}.")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        found = pkgutil.resolve_name(f"{module}:{function}")
    except BaseException as error:
        if is_ctrl_c(error):
            raise
        raise Refusal(
            f"Cannot import {address} ({describe(error)}); check the name, and run this from the module's folder."
        ) from None
    if not callable(found):
        raise Refusal(f"{address} is a {type(found).__name__}; give {flag} a function.")
    return found


def module_of(address: str) -> str:
    return address.partition(":")[0].removesuffix(".py").removeprefix("./").replace("/", ".")


def describe(error: BaseException) -> str:
    """An exception from code that is not ours, on one line."""
    with suppress(Exception):  # Even its text is not our code.
        return f"{type(error).__name__}: {quoted(error)}".removesuffix(": ")
    return type(error).__name__
