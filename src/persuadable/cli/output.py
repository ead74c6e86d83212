"""The flags that choose a command's output, and the plain ways of printing it."""

import json
from typing import Any

from persuadable.cli.flags import Option, Switch
from persuadable.report.console import console, without_runner_commands
from persuadable.support.notices import printable

OUTPUT = "Output"

JSON = Switch("--json", "Print the result as JSON.")
SHOW_PROMPT = Option("--show-prompt", "N", "Print the prompt with N copies, and stop.", type=int)


def print_json(result: Any) -> None:
    print(without_runner_commands(json.dumps(result.to_dict(), indent=2, allow_nan=False)))


def print_line(line: str) -> None:
    """Prints a line unwrapped, with any control characters in it spelt out."""
    console().print(printable(line), soft_wrap=True)
