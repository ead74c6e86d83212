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
    """Imports `module:function`, looking in the current folder first. `flag` is the option that named it."""
    module = module_of(address)
    function_name = address.partition(":")[2]
    if not all(part.isidentifier() for part in f"{module}.{function_name}".split(".")):
        raise Refusal(f"{flag} takes module:function, such as my_app:answer, not {address!r}.")
    _search_first(os.getcwd())
    try:
        function = pkgutil.resolve_name(f"{module}:{function_name}")
    except BaseException as error:
        if is_ctrl_c(error):
            raise
        raise Refusal(
            f"Cannot import {address} ({describe(error)}); check the name, and run this from the module's folder."
        ) from None
    if not callable(function):
        raise Refusal(f"{address} is a {type(function).__name__}; give {flag} a function.")
    return function


def _search_first(folder: str) -> None:
    """Moves `folder` to the front of the places where Python looks for modules."""
    other_places = [place for place in sys.path if place != folder]
    sys.path[:] = [folder, *other_places]


def module_of(address: str) -> str:
    """Returns the module's name in `module:function`, where the module may be written as a file's path."""
    return address.partition(":")[0].removesuffix(".py").removeprefix("./").replace("/", ".")


def describe(error: BaseException) -> str:
    """Describes an exception from code that is not ours, on one line."""
    with suppress(Exception):  # Even its text is not our code.
        return f"{type(error).__name__}: {quoted(error)}".removesuffix(": ")
    return type(error).__name__
