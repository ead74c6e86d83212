"""The types of flags whose values may name something on disk, and so depend on the folder that they start from."""

import os
import re
from pathlib import Path
from typing import Any

import click

from persuadable.cli.flags import Flags


class Location(click.ParamType):
    """Text that starts with a path, such as `DIR:ARM`."""

    name = "location"

    def convert(self, value: Any, parameter: click.Parameter | None, context: click.Context | None) -> Any:
        # This is what a shell makes of a variable that is not set, and it would pass for the current folder.
        if value == "":
            self.fail("It is empty.", parameter, context)
        return value

    def within(self, folder: Path, value: Any, flags: Flags) -> Any:
        """Returns what `value` means if it starts from `folder`."""
        return os.path.join(folder, value)


class FileOrFolder(Location):
    """A path."""

    def convert(self, value: Any, parameter: click.Parameter | None, context: click.Context | None) -> Path:
        return Path(super().convert(value, parameter, context))

    def within(self, folder: Path, value: Any, flags: Flags) -> Path:
        return folder / value


class NameOrLocation(Location):
    """A location if something of that name is on disk, and otherwise a name, such as a model's on the hub.

    It is always a name when the flag called `endpoint` is given, since that server is then what knows it.
    """

    def __init__(self, endpoint: str | None = None) -> None:
        self.endpoint = endpoint

    def within(self, folder: Path, value: Any, flags: Flags) -> str:
        path_without_arm = re.split("[:@]", value)[0]
        if self.endpoint in flags or not (folder / path_without_arm).exists():
            return value
        return os.path.join(folder, value)


PATH = FileOrFolder()


def starting_from(folder: Path, values: Flags, command: click.Command, all_flags: Flags) -> Flags:
    """Returns `values` with every relative path among them joined to `folder`."""
    located = dict(values)
    for parameter in command.params:
        if parameter.name not in values or not isinstance(parameter.type, Location):
            continue
        value = values[parameter.name]
        if isinstance(value, list):
            located[parameter.name] = [parameter.type.within(folder, item, all_flags) for item in value]
        else:
            located[parameter.name] = parameter.type.within(folder, value, all_flags)
    return located
