"""Reading a config file: TOML whose keys are the names of flags."""

import difflib
import json
import re
import tomllib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from persuadable.cli.flags import Flags, Option
from persuadable.cli.setting_flags import WHOLE_NUMBERS
from persuadable.support.errors import Refusal
from persuadable.support.secrets import is_secret

MAX_CONFIG_BYTES = 1_000_000

_URL_WITH_PASSWORD = re.compile(r"^\w+://[^/]*@")


@dataclass(frozen=True)
class ConfigFile:
    """The contents of a config file, whose keys have been checked and spelt with underscores.

    Attributes:
        arms: by an arm's name, the keys in which that arm's prompt differs from the file's.
    """

    path: Path
    values: dict[str, Any]
    arms: dict[str, dict[str, Any]]

    @classmethod
    def read(cls, path: Path, known_keys: Collection[str], arm_keys: Collection[str]) -> "ConfigFile":
        values = _with_checked_keys(_read_toml(path), {*known_keys, "arms"}, str(path))
        _refuse_secrets_of_request(values, path)
        tables = values.pop("arms", {})
        if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
            raise Refusal(f"{path}: write each arm as a table, [arms.NAME], with keys such as template.")
        if not values and not tables:
            raise Refusal(f"{path} sets nothing; give it keys such as questions and app, or leave out --config.")
        arms = {name: _with_checked_keys(table, arm_keys, f"{path}, arm {name}") for name, table in tables.items()}
        return cls(path, values, arms)

    def as_flags(self, values: dict[str, Any], parameters: dict[str, click.Parameter]) -> Flags:
        """Returns the flags that `values` stand for. Keys that are not among `parameters` are left out."""
        flags = {}
        for key, value in values.items():
            if key in parameters and value != []:
                flags[parameters[key].name] = self._parse(key, value, parameters[key])
        return flags

    def _parse(self, key: str, value: Any, parameter: click.Parameter) -> Any:
        """Reads a value of the file as if it had been typed after its flag."""
        repeatable = isinstance(parameter, Option) and parameter.repeatable
        typed = _as_typed(key, value, parameter)
        if isinstance(typed, dict) or (isinstance(typed, list) and not repeatable):
            raise Refusal(f"{self.path}: {key} takes {'values' if repeatable else 'one value'}, not {value!r}.")
        items = typed if isinstance(typed, list) else [typed]
        try:
            parsed = [parameter.type.convert(str(item), None, None) for item in items]
        except click.BadParameter as error:
            raise Refusal(f"{self.path}: {key} cannot be {value!r}. {error.message}") from None
        return parsed if repeatable else parsed[0]


def by_key(parameters: Iterable[click.Parameter]) -> dict[str, click.Parameter]:
    """Returns the parameters that a config file can set, by their keys.

    A flag's key is its long name, with underscores. Of the arguments, only the file of questions has one.
    """
    keyed = {}
    for parameter in parameters:
        if parameter.name == "questions":
            keyed["questions"] = parameter
        elif isinstance(parameter, click.Option) and parameter.name != "config":
            keyed[parameter.opts[0].removeprefix("--").replace("-", "_")] = parameter
    return keyed


def _read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise Refusal(f"{path} is over {MAX_CONFIG_BYTES // 10**6} MB, too large for a config file.")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise Refusal(f"Cannot read {path} as TOML in UTF-8: {error}.") from None


def _with_checked_keys(table: dict[str, Any], known_keys: Collection[str], where: str) -> dict[str, Any]:
    """Returns the table with its keys in lower case and with underscores. Refuses unknown keys and secrets."""
    checked = {}
    for written, value in table.items():
        key = written.lower().replace("-", "_")
        names_secret = key not in known_keys and is_secret(key, str(value))
        if names_secret or (key.endswith("endpoint") and _URL_WITH_PASSWORD.match(str(value))):
            raise Refusal(
                f"{where}: {written} holds a secret. Put it in an environment variable, and name that with api_key_env."
            )
        if key not in known_keys:
            near = difflib.get_close_matches(key, known_keys, 1)
            remedy = f"did you mean {near[0]}?" if near else "the keys are the names of the flags in --help."
            raise Refusal(f"{where}: there is no key {written!r}; {remedy}")
        if key in checked:
            raise Refusal(f"{where}: {key} is set twice; keep one.")
        checked[key] = value
    return checked


def _refuse_secrets_of_request(values: dict[str, Any], path: Path) -> None:
    """Refuses a secret that is written out in the address, the headers or the body of an HTTP bot."""
    if not values.keys() & {"url", "header", "body"}:
        return
    # This imports a web client, which a local model and an app do without.
    from persuadable.backends.http_bot.request_form import places_of_written_secrets

    if places := places_of_written_secrets(values.get("url"), values.get("header"), values.get("body")):
        raise Refusal(
            f"{path}: {places[0]} holds a secret. Put it in an environment variable, and write ${{NAME}} in its place."
        )


def _as_typed(key: str, value: Any, parameter: click.Parameter) -> Any:
    """Rewrites the few tables and lists that a flag takes as text."""
    if key == "column" and isinstance(value, dict):
        return [f"{field}={column}" for field, column in value.items()]
    if key == "header" and isinstance(value, dict):
        return [f"{name}: {text}" for name, text in value.items()]
    if key == "body" and isinstance(value, dict | list):
        return json.dumps(value)
    takes_commas = key == "hide_heads" or parameter.type is WHOLE_NUMBERS
    # Floats are not joined, since TOML reads head 12.10 as 12.1.
    if takes_commas and isinstance(value, list) and not any(isinstance(item, float) for item in value):
        return ",".join(map(str, value))
    return value
