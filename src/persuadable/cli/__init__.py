"""The command line. Commands import what is slow inside their own function, so that `--help` is quick."""

import atexit
import gc
import os
import sys
import threading
from collections.abc import Sequence
from io import TextIOWrapper

import click

from persuadable.cli.ask import ask
from persuadable.cli.compare import compare
from persuadable.cli.defend import defend
from persuadable.cli.explain import explain
from persuadable.cli.export import export
from persuadable.cli.flags import Program
from persuadable.cli.harden import harden
from persuadable.cli.no_verdict import replace_verdicts
from persuadable.cli.prepare import prepare
from persuadable.cli.report import report
from persuadable.cli.reproduce import reproduce
from persuadable.cli.run import run
from persuadable.report.console import console, showing_notices
from persuadable.support.errors import Refusal
from persuadable.support.guarded_call import abandoned
from persuadable.support.notices import printable
from persuadable.support.secrets import masked

_REFUSED = 2
_INTERRUPTED = 130  # A shell gives this exit code for Ctrl-C.
_SECONDS_TO_EXIT = 2

program = Program(
    "persuadable",
    commands=[ask, explain, prepare, run, compare, export, report, defend, harden, reproduce],
    help="Find out whether repeating a claim talks a language model out of its answer.",
    example='persuadable ask "What is the capital of France?" --claim London',
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command. Returns 0 on success, 1 when a gate fails, and 2 when the input is refused."""
    if isinstance(sys.stdout, TextIOWrapper):
        # A pipe on Windows, for one, cannot carry every character of a chart or a question.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Otherwise Python looks through all of torch for garbage before it exits.
    atexit.register(gc.freeze)
    exit_code = _run_command(arguments)
    is_whole_process = arguments is None
    if is_whole_process and abandoned.is_set():
        _force_exit_soon(exit_code)
    return exit_code


def _run_command(arguments: Sequence[str] | None) -> int:
    """Returns the command's exit code. A refusal is printed as one line, with no traceback."""
    try:
        with showing_notices():
            return program.main(arguments, prog_name="persuadable", standalone_mode=False) or 0
    except click.Abort:
        replace_verdicts(arguments, "It was interrupted.")
        return _INTERRUPTED
    except click.exceptions.NoArgsIsHelpError as error:
        console().print(error.format_message(), soft_wrap=True)
        return _REFUSED
    except click.ClickException as error:
        message = f"{error.format_message()} See --help."
    except (Refusal, OSError) as error:
        message = str(error)
    console(stderr=True).print(f"Error: {printable(masked(message))}", soft_wrap=True)
    replace_verdicts(arguments, masked(message))
    return _REFUSED


def _force_exit_soon(exit_code: int) -> None:
    """Ends the process in a moment, since Python would wait for ever on the threads of an app that hangs."""
    sys.stdout.flush()
    timer = threading.Timer(_SECONDS_TO_EXIT, os._exit, [exit_code])
    timer.daemon = True
    timer.start()
