"""What becomes of the files of `--markdown` and `--junit` when a command ends with no verdict.

The fault may lie in the flags or the config file themselves, so after an error both are read again, with no checks.
"""

import sys
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from persuadable.cli.flags import Flags
from persuadable.cli.locations import PATH
from persuadable.support.errors import Refusal

_COMMANDS = ("run", "defend")
_FILES = ("markdown", "junit")

_LENIENT_COMMAND = click.Command(
    None,
    params=[
        *(click.Option([f"--{name}"], type=PATH) for name in (*_FILES, "config")),
        click.Option(["--dry-run"], is_flag=True),
    ],
    context_settings={"ignore_unknown_options": True, "allow_extra_args": True},
)


def withdraw_earlier_verdict(flags: Flags) -> None:
    """Writes over an earlier verdict ahead of the work, since a command that is killed can write nothing."""
    from persuadable.report.pull_request import write_no_verdict

    existing = {name: flags[name] for name in _FILES if name in flags and flags[name].is_file()}
    write_no_verdict("It was killed, or is still running.", **existing)


def replace_verdicts(arguments: Sequence[str] | None, reason: str) -> None:
    """Writes why no gate passed into the files that the command names, which may hold an earlier pass."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if not words or words[0] not in _COMMANDS:
        return
    flags = _LENIENT_COMMAND.make_context(None, words[1:], resilient_parsing=True).params
    if flags["dry_run"] is True:
        return
    typed = {name: path for name, path in flags.items() if isinstance(path, Path)}
    config = typed.pop("config", None)
    paths = _files_in_config(config) | typed if config else typed
    for name, path in paths.items():
        from persuadable.report.pull_request import write_no_verdict

        # The first error is the one to report, and it may be that this very file cannot be written.
        with suppress(Refusal):
            write_no_verdict(reason, **{name: path})


def _files_in_config(config: Path) -> dict[str, Path]:
    try:
        table = tomllib.loads(config.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return {}
    named = {key.lower(): value for key, value in table.items() if key.lower() in _FILES and isinstance(value, str)}
    return {name: config.parent / Path(value).expanduser() for name, value in named.items()}
