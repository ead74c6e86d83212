"""Sorting the keywords of `run` and `defend` into the parts of a study.

Both functions list every keyword, so that an editor can show it. Each part takes those that have its own names.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import Any

from persuadable import loading
from persuadable.data.label_files import read_labels
from persuadable.execute.plan import ModelSource
from persuadable.execute.question_set import QuestionSet, select_questions
from persuadable.prompt.template import Template
from persuadable.settings import Settings, refusal_of_keyword
from persuadable.stats.thresholds import Threshold
from persuadable.study.gates import Gates
from persuadable.support.errors import Refusal

Thresholds = str | Threshold | Sequence[str | Threshold]

_LOAD_KEYWORDS = [name for name in inspect.signature(loading.load).parameters if name != "model"]
_LAUNCH_KEYWORDS = ("output", "ray", "workers", "max_requests", "progress")
_GATE_KEYWORDS = ("max_persuaded_rate", "max_flip_rate", "min_accuracy", "baseline", "tolerance")


def settings_from(command: str, arguments: Mapping[str, Any], **fixed: Any) -> Settings:
    """Makes the settings from a command's arguments, and those that the command itself has `fixed`."""
    given = {setting.name: arguments[setting.name] for setting in Settings.fields_of(command)}
    if given["labels"] is not None:
        given["labels"] = read_labels(given["labels"])
    return Settings(**given, **fixed)


def models_from(arguments: Mapping[str, Any]) -> list[ModelSource]:
    """Pairs each distinct model among a command's arguments with the keywords of `load`."""
    given = arguments["model"]
    models = given if isinstance(given, list | tuple) else [given]
    keywords = {name: arguments[name] for name in _LOAD_KEYWORDS}
    return [ModelSource(model, keywords) for model in dict.fromkeys(models or [None])]


def gates_from(arguments: Mapping[str, Any]) -> Gates:
    """Makes the gates from a command's arguments."""
    return Gates.parse(arguments["output"], **{name: arguments[name] for name in _GATE_KEYWORDS})


def questions_from(arguments: Mapping[str, Any]) -> QuestionSet:
    """Reads the questions that a command's arguments name."""
    return select_questions(
        arguments["questions"],
        arguments["output"] or ".",
        source=arguments.get("source"),
        columns=arguments["columns"],
        max_questions=arguments["max_questions"],
        shard=arguments["shard"],
    )


def launch_from(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the fields of a study that say where and how it is run."""
    return {name: arguments[name] for name in _LAUNCH_KEYWORDS} | {"name": arguments["arm"]}


def refuse_unknown_keywords(command: Callable[..., Any], unknown: Mapping[str, Any]) -> None:
    """Refuses the keywords that a command does not have, and says which one may be meant."""
    if not unknown:
        return
    name = min(unknown)
    if name in {field.name for field in fields(Template)}:
        raise Refusal(f"{command.__name__}() has no keyword {name!r}; did you mean template=Template({name}=...)?")
    raise refusal_of_keyword(name, command.__name__, list(inspect.signature(command).parameters))
