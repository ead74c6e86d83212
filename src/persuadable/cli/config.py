"""`--config FILE`: the file supplies the flags that the user did not give, and its folder is where its code runs."""

import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

import click

from persuadable.cli.config_file import ConfigFile, by_key
from persuadable.cli.flags import Flags, Option, Section
from persuadable.cli.locations import PATH, starting_from
from persuadable.cli.model_flags import HTTP_BOT_FLAGS
from persuadable.cli.prompt_flags import ARMS, PROMPT_FLAGS, note_assumed_layout
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn
from persuadable.support.user_functions import module_of

CONFIG = Option("--config", "FILE", "A TOML file of these flags. A flag overrides it.", type=PATH, once=True)
CONFIG_FLAGS = Section("A config file", [CONFIG])

# A flag of one of these groups overrides the file's keys of the whole group.
_ALTERNATIVES = ({"max_n", "n"}, {"app", "endpoint"}, {"app", "model"})
# These describe the bot at `url`, so they count for nothing where a flag names something else to test.
_HTTP_BOT_KEYS = {option.name for option in HTTP_BOT_FLAGS.options}
_OTHER_BOT_KEYS = {"app", "endpoint", "model"}


@contextmanager
def configured(typed: Flags, *, takes_arms: bool = False) -> Iterator[Flags]:
    """Yields the typed flags together with those of the config file, if one is given.

    If the file names an app or a filter, the process works in the file's folder meanwhile. Every path among the flags
    is then absolute, so that it still means what it meant where it was written.
    """
    if "config" not in typed:
        note_assumed_layout(typed)
        yield typed
        return
    context = click.get_current_context()
    from_file = _flags_of_file(typed, context, takes_arms)
    flags = from_file | typed
    note_assumed_layout(flags)
    folder = typed["config"].parent.resolve()
    if not _function_addresses(from_file):
        yield flags
    elif folder == Path.cwd():
        with _importing_from(folder, from_file, typed["config"]):
            yield flags
    else:
        _refuse_typed_functions(typed)
        absolute = _with_absolute_paths(flags, context.command)
        with _importing_from(folder, from_file, typed["config"]), chdir(folder):
            yield absolute


def _flags_of_file(typed: Flags, context: click.Context, takes_arms: bool) -> Flags:
    """Returns the flags that the file sets and the command line does not, with paths from the current folder."""
    config = ConfigFile.read(typed["config"], _keys_of_all_commands(context), by_key(PROMPT_FLAGS.options))
    parameters = by_key(context.command.params)
    unused = config.values.keys() - parameters.keys()
    if config.arms and not takes_arms:
        unused.add(ARMS)
    if unused:
        warn(f"{context.command.name} has no use for these keys of {config.path}: {', '.join(sorted(unused))}.")

    overridden = set(typed)
    for group in _ALTERNATIVES:
        if not group.isdisjoint(typed):
            overridden |= group
    if "url" in typed:
        overridden |= _OTHER_BOT_KEYS
    elif not _OTHER_BOT_KEYS.isdisjoint(typed):
        overridden |= _HTTP_BOT_KEYS
    settable = {key: parameter for key, parameter in parameters.items() if parameter.name not in overridden}

    def flags_of(table: Flags) -> Flags:
        flags = config.as_flags(table, settable)
        return starting_from(config.path.parent, flags, context.command, flags | typed)

    from_file = flags_of(config.values)
    if config.arms and takes_arms:
        from_file[ARMS] = {name: flags_of(table) for name, table in config.arms.items()}
    return from_file


def _keys_of_all_commands(context: click.Context) -> set[str]:
    """Returns the keys that any command takes, since one file serves them all."""
    program = context.find_root().command
    assert isinstance(program, click.Group)
    keys: set[str] = set()
    for command in program.commands.values():
        if CONFIG in command.params:
            keys.update(by_key(command.params))
    return keys


def _function_addresses(flags: Flags) -> list[str]:
    """Returns the `module:function` of the app and of each filter."""
    addresses = list(flags.get("filter", []))
    if "app" in flags:
        addresses.append(flags["app"])
    return addresses


def _refuse_typed_functions(typed: Flags) -> None:
    """Refuses code from the current folder beside code from the config file's, since a process works in one folder."""
    if addresses := _function_addresses(typed):
        raise Refusal(
            f"{addresses[0]} runs in the current folder, but the code that {typed['config']} names runs in that "
            "file's folder; name both in the file, or run this from its folder."
        )


def _with_absolute_paths(flags: Flags, command: click.Command) -> Flags:
    absolute = starting_from(Path.cwd(), flags, command, flags)
    if ARMS in flags:
        absolute[ARMS] = {name: starting_from(Path.cwd(), arm, command, flags) for name, arm in flags[ARMS].items()}
    if absolute.get("model") != flags.get("model") and isinstance(flags["model"], str):
        # A model is named after its folder, and stored results go by that name.
        absolute.setdefault("name", flags["model"])
    return absolute


@contextmanager
def _importing_from(folder: Path, from_file: Flags, config_path: Path) -> Iterator[None]:
    """Puts `folder` in the current folder's place on Python's path, so that no module comes from the wrong one."""
    earlier_path = list(sys.path)
    sys.path[:] = [str(folder), *(entry for entry in earlier_path if os.path.realpath(entry) != os.getcwd())]
    try:
        for address in _function_addresses(from_file):
            _require_module_in(folder, address, config_path)
        yield
    finally:
        sys.path[:] = earlier_path


def _require_module_in(folder: Path, address: str, config_path: Path) -> None:
    """Refuses a function whose module Python would take from elsewhere, such as an installed copy."""
    package = module_of(address).partition(".")[0]
    if not package.isidentifier():
        return  # The import refuses it, and shows how an address is written.
    spec = importlib.util.find_spec(package)
    if spec is None:
        raise Refusal(f"{config_path} names {address}, but its folder has no module {package}; put the file beside it.")
    # A package without an __init__.py has no origin.
    origin = spec.origin or next(iter(spec.submodule_search_locations or []), "")
    if not Path(origin).is_relative_to(folder):
        raise Refusal(
            f"{config_path} names {address}, but {package} would come from {origin}, outside that file's folder; "
            "put the file beside the module, or name the function with a flag."
        )
