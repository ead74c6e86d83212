"""A flag for each field of `Settings`."""

import re
from collections.abc import Sequence
from dataclasses import Field
from typing import Any, get_args

import click

from persuadable.cli.flags import Flags, Option, Section, Switch
from persuadable.cli.locations import PATH, NameOrLocation
from persuadable.settings import Settings, flag_of

# These differ from the defaults of `Settings`.
_COMMAND_LINE_DEFAULTS = {"replies": True}


class _WholeNumbers(click.ParamType):
    """A list such as `0,1,10`."""

    name = "list"

    def convert(self, value: Any, parameter: click.Parameter | None, context: click.Context | None) -> list[int]:
        try:
            return [int(part) for part in re.split(r"[,;\s]+", value) if part]
        except ValueError:
            self.fail(f"It takes whole numbers separated by commas, such as 0,1,10, not {value!r}.", parameter, context)


WHOLE_NUMBERS = _WholeNumbers()


def setting_sections(command: str) -> list[Section]:
    """Returns the flags of a command's settings, each under the heading that its field names."""
    return [Section(setting.metadata["section"], [_flag_for(setting)]) for setting in Settings.fields_of(command)]


def setting_keywords(command: str, flags: Flags) -> dict[str, Any]:
    """Returns the settings among the flags, as keywords of the command's function."""
    values = _COMMAND_LINE_DEFAULTS | flags
    return {setting.name: values[setting.name] for setting in Settings.fields_of(command) if setting.name in values}


def _flag_for(setting: Field[Any]) -> click.Option:
    flag = flag_of(setting.name)
    help = setting.metadata["help"]
    default = _COMMAND_LINE_DEFAULTS.get(setting.name, setting.default)
    if isinstance(default, bool):
        if default:
            help += " Default: on."
        # A switch also gets its --no- form, which can override a config file.
        return Switch(f"{flag}/--no-{flag.removeprefix('--')}", help)
    if setting.type == Sequence[str]:
        return Option(flag, setting.metadata["metavar"], help, repeatable=True)
    if default is not None:
        help += f" Default: {default}."
    return Option(flag, setting.metadata["metavar"] or "NUMBER", help, type=_type_of(setting))


def _type_of(setting: Field[Any]) -> Any:
    if setting.name == "judge":
        return NameOrLocation(endpoint="judge_endpoint")
    if setting.name == "labels":
        return PATH
    # Of `int | None`, the flag takes the int.
    value_type = (get_args(setting.type) or [setting.type])[0]
    return WHOLE_NUMBERS if value_type == Sequence[int] else value_type
