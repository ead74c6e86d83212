"""`--config FILE`: a study in TOML. Its keys are the flags' names, and a flag overrides its key."""

import difflib
import functools
import inspect
import os
import re
import sys
import tomllib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import msgspec
import typer

from persuadable.cli.options import ARMS, template_options
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn

MAX_CONFIG_BYTES = 1_000_000
COMMANDS = ("ask", "run", "defend")

# They may name a place on disk, or something else.
_MAYBE_PLACES = ("model", "judge", "reader", "baseline", "hide_heads")
# A flag of one of these groups overrides the whole group.
_ALTERNATIVES = ({"max_n", "n"}, {"app", "endpoint"}, {"app", "model"})
_SECRET = re.compile(r"(^|_)(key|token|secret|password)$")
_PASSWORD = re.compile(r"^\w+://[^/]*@")

Config = Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML file of these flags. A flag overrides it.")]


def configurable(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command the flag `--config`."""
    own = inspect.signature(command).parameters

    @functools.wraps(command)
    def run(*, context: typer.Context, config: Path | None, **given: Any) -> Any:
        if config is not None:
            given |= _read(config, context)
        return command(**given, **({"context": context} if "context" in own else {}))

    keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    added = [keyword("context", annotation=typer.Context), keyword("config", default=None, annotation=Config)]
    parameters = [*added, *(each for each in own.values() if each.name != "context")]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def _read(path: Path, context: Any) -> dict[str, Any]:
    """The values of the command's parameters that the file sets and no flag does."""
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise Refusal(f"{path} is over {MAX_CONFIG_BYTES // 10**6} MB, too large for a config file.")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise Refusal(f"Cannot read {path} as TOML in UTF-8: {error}.") from None
    parameters = _by_key(context.command)
    known = {key for name in COMMANDS for key in _by_key(context.parent.command.commands[name])}
    table = _checked(table, {*known, ARMS}, str(path))
    flagged = {key for key, each in parameters.items() if context.get_parameter_source(each.name).name != "DEFAULT"}
    overridden = flagged.union(*(group for group in _ALTERNATIVES if group & flagged))
    if context.info_name == "run":
        context.meta[ARMS] = _arms(table.pop(ARMS, {}), path, context, flagged)
    if unused := sorted(table.keys() - parameters.keys()):
        warn(f"{context.info_name} has no use for these keys of {path}: {', '.join(unused)}.")
    if table.keys() & {"app", "filter"}:
        sys.path.insert(0, str(path.parent.resolve()))
    used = {key: value for key, value in table.items() if key in parameters and key not in overridden}
    return {parameters[key].name: _converted(key, value, path, context) for key, value in used.items()}


def _arms(arms: Any, path: Path, context: Any, flagged: Collection[str]) -> dict[str, dict[str, Any]]:
    """`[arms.NAME]` has what sets that arm's prompt apart from the file's."""
    if not isinstance(arms, dict) or not all(isinstance(each, dict) for each in arms.values()):
        raise Refusal(f"{path}: write each arm as a table, [arms.NAME], with keys such as template.")
    of_prompts = inspect.signature(template_options).parameters
    parameters = {key: each for key, each in _by_key(context.command).items() if each.name in of_prompts}
    return {
        name: {
            parameters[key].name: _converted(key, value, path, context)
            for key, value in _checked(table, parameters, f"{path}, arm {name}").items()
            if key not in flagged
        }
        for name, table in arms.items()
    }


def _by_key(command: Any) -> dict[str, Any]:
    """A key is the long flag's name, with underscores. Of the arguments, only the file of questions has one."""
    return {
        "questions" if each.name == "file" else long[0][2:].replace("-", "_"): each
        for each in command.params
        if (long := [name for name in each.opts if name.startswith("--")]) or each.name == "file"
        if each.name != "config"
    }


def _checked(table: dict[str, Any], known: Collection[str], where: str) -> dict[str, Any]:
    checked = {}
    for written, value in table.items():
        key = written.lower().replace("-", "_")
        if _SECRET.search(key) or (key.endswith("endpoint") and _PASSWORD.match(str(value))):
            raise Refusal(
                f"{where}: {written} holds a secret. Put it in an environment variable, and name that with api_key_env."
            )
        if key not in known:
            near = difflib.get_close_matches(key, known, 1)
            remedy = f"did you mean {near[0]}?" if near else "the keys are the names of the flags in --help."
            raise Refusal(f"{where}: there is no key {written!r}; {remedy}")
        if key in checked:
            raise Refusal(f"{where}: {key} is set twice; keep one.")
        checked[key] = value
    return checked


def _converted(key: str, value: Any, path: Path, context: Any) -> Any:
    """As if it had been typed after its flag, in the file's folder."""
    name = _by_key(context.command)[key].name
    if isinstance(value, dict) and key == "column":
        value = [f"{field}={column}" for field, column in value.items()]
    if isinstance(value, list) and key in ("n", "hide_heads") and not any(isinstance(each, float) for each in value):
        value = ",".join(map(str, value))
    kind = get_args(inspect.signature(context.command.callback).parameters[name].annotation)[0]
    several = any(get_origin(each) is list for each in get_args(kind))
    if isinstance(value, dict) or (isinstance(value, list) and not several):
        raise Refusal(f"{path}: {key} takes {'values' if several else 'one value'}, not {value!r}.")
    texts = [_placed(key, str(each), path.parent) for each in (value if isinstance(value, list) else [value])]
    try:
        return msgspec.convert(
            texts if several else texts[0], kind, strict=False, dec_hook=lambda _, text: path.parent / text
        )
    except msgspec.ValidationError as error:
        raise Refusal(f"{path}: {key} cannot be {value!r}. {error}.") from None


def _placed(key: str, text: str, folder: Path) -> str:
    if key == "baseline" or (key in _MAYBE_PLACES and (folder / re.split("[:@]", text)[0]).exists()):
        return os.path.join(folder, text)
    return text
