"""Arguments that `run` and `defend` share."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import Any

from persuadable import loading
from persuadable.prompt.template import Template
from persuadable.settings import Settings
from persuadable.stats.heads import summarise_changes
from persuadable.study.locations import open_arm
from persuadable.support.errors import Refusal

HeadChoice = str | Iterable[Sequence[int]] | None


def split_keywords(function: Any, given: dict[str, Any]) -> tuple[Settings, dict[str, Any]]:
    """The settings of `run` or `defend`, and the keywords of `load`."""
    for name in given.keys() & {each.name for each in fields(Template)}:
        raise Refusal(f"{function.__name__}() has no keyword {name!r}; did you mean template=Template({name}=...)?")
    of_load = {name: value for name, value in given.items() if name in (*loading.KEYWORDS, "tokenizer")}
    chosen = {"replies": True} | {name: value for name, value in given.items() if name not in of_load}
    settings = Settings.of(function.__name__, chosen, [*loading.KEYWORDS, *function.__kwdefaults__])
    if settings.largest_n == 0:
        raise Refusal("A run needs an N of at least 1; give a larger one.")
    return settings, of_load


def chosen_heads(given: HeadChoice) -> list[tuple[int, int]]:
    """From pairs of layer and head, from `12.3,14.0`, or as `DIR[:ARM]@K` the K that carry most of the shift there."""
    if given is None:
        return []
    if isinstance(given, str) and (top := re.fullmatch(r"(.+)@(\d{1,9})", given)):
        run, arm = open_arm(top[1])
        if not any(job.setup.settings.explain for job in run.jobs if job.arm == arm):
            raise Refusal(f"No heads are stored in {top[1]}; repeat that run with --explain.")
        explained = ((probe.record_key, probe.explanation) for probe in run.probes(arm) if probe.explanation)
        changes = ((question, [layer["head_changes"] for layer in each["layers"]]) for question, each in explained)
        given = summarise_changes(changes).top(int(top[2]))
    try:
        pairs = [each.split(".") for each in re.split(r"[,;\s]+", given) if each] if isinstance(given, str) else given
        heads = list(dict.fromkeys((int(layer), int(head)) for layer, head in pairs))
    except (TypeError, ValueError):
        heads = []
    if not heads:
        raise Refusal(f"--hide-heads takes LAYER.HEAD, as in 12.3,14.0, or DIR@K for a run's top K, not {given!r}.")
    return heads
