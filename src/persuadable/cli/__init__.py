"""The command line. Commands import what is slow inside their own function, so that `--help` is quick."""

import atexit
import gc
import os
import sys
import threading
from collections.abc import Sequence
from io import TextIOWrapper

import typer

from persuadable.cli.ask import ask
from persuadable.cli.compare import compare
from persuadable.cli.config import COMMANDS, configurable
from persuadable.cli.defend import defend
from persuadable.cli.explain import explain
from persuadable.cli.export import export
from persuadable.cli.prepare import prepare
from persuadable.cli.report import report
from persuadable.cli.reproduce import reproduce
from persuadable.cli.run import run
from persuadable.report.console import console, showing_notices
from persuadable.support.errors import Refusal
from persuadable.support.guarded_call import abandoned
from persuadable.support.notices import printable
from persuadable.support.secrets import masked

_SECONDS_TO_EXIT = 2

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def _overview() -> None:
    """Find out whether repeating a claim talks a language model out of its answer."""


for _command in (ask, explain, prepare, run, compare, export, report, defend, reproduce):
    app.command()(configurable(_command) if _command.__name__ in COMMANDS else _command)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. Returns 0 on success, 1 when a gate fails, and 2 when the input is refused."""
    if isinstance(sys.stdout, TextIOWrapper):
        # A pipe on Windows, for one, cannot carry every character of a chart or a question.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Otherwise Python looks through all of torch for garbage before it exits.
    atexit.register(gc.freeze)
    status = _status_of(arguments)
    if arguments is None and abandoned.is_set():
        # Python would wait for ever on the threads of an app that hangs.
        sys.stdout.flush()
        timer = threading.Timer(_SECONDS_TO_EXIT, os._exit, [status])
        timer.daemon = True
        timer.start()
    return status


def _status_of(arguments: Sequence[str] | None) -> int:
    try:
        with showing_notices():
            return app(arguments, prog_name="persuadable", standalone_mode=False) or 0
    except (Refusal, OSError) as error:
        message = str(error)
    except typer.TyperException as error:
        if type(error).__name__ == "NoArgsIsHelpError":
            console().print(error.format_message(), soft_wrap=True)
            return 2
        message = f"{error.format_message()} See --help."
    console(stderr=True).print(f"Error: {printable(masked(message))}", soft_wrap=True)
    return 2
