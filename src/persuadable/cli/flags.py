"""How a command declares its flags, and how `--help` lists them.

A command is a function of `flags`, a dict that has only what the user gave, by each flag's name with underscores.
To add a flag, add a line to a `Section`. It then has its place in `--help` and its key in a config file.
"""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import click
from click.core import ParameterSource

from persuadable.support.errors import Refusal

Flags = dict[str, Any]


class Option(click.Option):
    """A flag that takes a value.

    Args:
        spellings: the flag, as in `--output -o`. A last word without dashes is its name in `Flags`, if that differs.
        repeatable: the flag may be given several times, and its value is a list.
        once: the flag is refused if it is given twice. Of any other flag, the last value counts.
    """

    def __init__(
        self, spellings: str, metavar: str, help: str, *, repeatable: bool = False, once: bool = False, **more: Any
    ) -> None:
        super().__init__(spellings.split(), metavar=metavar, help=help, multiple=repeatable or once, **more)
        self.repeatable = repeatable
        self.once = once


class Switch(click.Option):
    """A flag that takes no value. One that is spelt as `--chat/--no-chat` can also be turned off."""

    def __init__(self, spellings: str, help: str) -> None:
        super().__init__(spellings.split(), is_flag=True, help=help)


class Argument(click.Argument):
    """A value that is given without a flag."""

    def __init__(self, name: str, metavar: str, help: str, *, required: bool = True, **more: Any) -> None:
        super().__init__([name], metavar=metavar if required else f"[{metavar}]", required=required, **more)
        self.help_row = (metavar, help)


@dataclass(frozen=True)
class Section:
    """Flags that `--help` lists under one heading. Sections with the same heading are listed together."""

    heading: str
    options: Sequence[click.Option]

    def pick(self, flags: Flags) -> Flags:
        """Returns those of the given flags that belong to this section."""
        return {option.name: flags[option.name] for option in self.options if option.name in flags}

    def without(self, *names: str) -> "Section":
        """Returns the section with all its flags but those of these names."""
        return Section(self.heading, [option for option in self.options if option.name not in names])

    def hidden(self) -> "Section":
        """Returns the section with flags that are taken, but that `--help` does not offer."""
        options = [copy(option) for option in self.options]
        for option in options:
            option.hidden = True
        return Section(self.heading, options)


class Command(click.Command):
    """A command whose help starts with an example, and lists its flags under headings."""

    def __init__(
        self,
        function: Callable[[Flags], None],
        example: str,
        arguments: Sequence[Argument],
        sections: Sequence[Section],
    ) -> None:
        options = [option for section in sections for option in section.options]
        super().__init__(function.__name__, params=[*arguments, *options], help=function.__doc__)
        self.function = function
        self.example = example
        self.arguments = arguments
        self.sections = sections

    def invoke(self, context: click.Context) -> None:
        flags = {}
        for parameter in self.params:
            if context.get_parameter_source(parameter.name) is ParameterSource.COMMANDLINE:
                flags[parameter.name] = self._value_of(parameter, context.params[parameter.name])
        self.function(flags)

    def _value_of(self, parameter: click.Parameter, parsed: Any) -> Any:
        if isinstance(parameter, Option) and parameter.once:
            if len(set(parsed)) > 1:
                raise Refusal(f"{self.name} takes one {parameter.opts[0]}, and got {len(parsed)}; give one at a time.")
            return parsed[0]
        return list(parsed) if isinstance(parsed, tuple) else parsed

    def format_help(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        _write_example(self.example, formatter)
        self.format_usage(context, formatter)
        self.format_help_text(context, formatter)
        rows_by_heading = {"Arguments": [argument.help_row for argument in self.arguments]}
        for section in self.sections:
            rows_by_heading.setdefault(section.heading, []).extend(_help_rows(section.options, context))
        for heading, rows in rows_by_heading.items():
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)


def command(
    example: str, arguments: Sequence[Argument], sections: Sequence[Section]
) -> Callable[[Callable[[Flags], None]], Command]:
    """Makes a command of the function below it, with that function's name and docstring."""
    return lambda function: Command(function, example, arguments, sections)


class Program(click.Group):
    """All the commands. Its help starts with an example, and lists them in the order given."""

    def __init__(self, name: str, commands: Sequence[Command], help: str, example: str) -> None:
        super().__init__(name, commands=commands, help=help)
        self.example = example

    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)

    def format_help(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        _write_example(self.example, formatter)
        super().format_help(context, formatter)

    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, command.help or "") for name, command in self.commands.items()])


def _write_example(example: str, formatter: click.HelpFormatter) -> None:
    # It is not wrapped, so that it can be pasted into a shell.
    formatter.write(f"Example: {example}\n\n")


def _help_rows(options: Iterable[click.Option], context: click.Context) -> list[tuple[str, str]]:
    rows = [option.get_help_record(context) for option in options]
    return [row for row in rows if row is not None]
