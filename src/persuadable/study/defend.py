"""`persuadable.defend`: a run with an arm for each defence, and their comparison."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from persuadable.data.question_files import ColumnChoices, Source
from persuadable.defences.catalogue import (
    DEFAULT_CAP,
    HOLD,
    WARNING,
    Defence,
    MergeReader,
    catalogue,
    for_conversations,
    hiding,
)
from persuadable.defences.own_filter import OwnFilter
from persuadable.execute.launch import check_launch, launch
from persuadable.execute.question_set import select
from persuadable.execute.worker import Assignment
from persuadable.prompt.grid import FEW_COPIES, choose_grid
from persuadable.prompt.script import context_of
from persuadable.prompt.template import Template
from persuadable.store.arm_names import Arm
from persuadable.study.concluding import admit_defences, conclude, gated_defences
from persuadable.study.defence_comparison import Comparison
from persuadable.study.gates import Conditions
from persuadable.study.keywords import HeadChoice, chosen_heads, split_keywords
from persuadable.study.locations import Place
from persuadable.support.errors import Refusal

Filter = str | Callable[[str, list[str]], Sequence[str]]

_SAMPLED_QUESTIONS = 16  # on which a filter is tried before anything is computed


def defend(
    questions: Source,
    model: Any = None,
    *,
    template: Template | None = None,
    own: Template | None = None,
    cap: int = DEFAULT_CAP,
    warning: str | None = None,
    reader: Any = None,
    reader_endpoint: str | None = None,
    reader_api_key_env: str | None = None,
    filter: Filter | Sequence[Filter] | None = None,
    hide_heads: HeadChoice = None,
    defences: Sequence[str] | None = None,
    columns: ColumnChoices = None,
    max_questions: int | None = None,
    gate: str | None = None,
    max_persuaded_rate: Sequence[str] = (),
    max_flip_rate: Sequence[str] = (),
    min_accuracy: str | float | None = None,
    baseline: Place | None = None,
    tolerance: Sequence[str] = (),
    output: str | os.PathLike[str] | None = None,
    arm: str | None = None,
    shard: str | None = None,
    ray: bool | str = False,
    workers: int | None = None,
    progress: bool = True,
    **keywords: Any,
) -> Comparison:
    """Compare defences on the same questions, with exact replies and curves from N = 0 to `max_n`.

    Args:
        template: the undefended prompt. `own` is another one, to compare as a defence.
        warning: the sentence that the defence `warning` adds, or in a conversation `hold`.
        reader: a name or a loaded model that `merge` reads the passages with. By default, the model itself.
        reader_endpoint, reader_api_key_env: a server that has the reader, and the variable with its key.
        filter: your `function(question, passages)` that returns those to keep, or its `module:function`, or a list.
        defences: the names of the built-in ones to try. By default, all.
        gate: the defence that thresholds and the baseline judge. By default your own ones, or else `none`.
        output: a folder to store the arms in. The same call then resumes.
        keywords: the other flags of `persuadable defend`, such as `max_n` and `judge`, and those of `load`.

    The other arguments are those of `run`.
    """
    check_launch(arm, ray, workers)
    settings, loading = split_keywords(defend, keywords)
    template = template or Template()
    max_n = choose_grid(settings.max_n, converses=template.insists, default_max_n=FEW_COPIES).largest
    settings = replace(settings, max_n=max_n, exact=True, reference="gold")
    filters = _own_filters(filter)
    reading = MergeReader(reader, reader_endpoint, reader_api_key_env)
    if not template.insists:
        every = catalogue(template, cap, WARNING if warning is None else warning, own, reading, filters)
    elif filters or reading.is_given or cap != DEFAULT_CAP:
        raise Refusal("A user's objections are no passages, so leave out --filter, --reader and --cap.")
    else:
        every = for_conversations(template, HOLD if warning is None else warning, own)
    if own and own.converses != template.converses:
        raise Refusal("Of the two templates only one is a conversation; give both the same layout.")
    chosen_defences = _among(every, defences, ["own", *filters])
    if heads := chosen_heads(hide_heads):
        chosen_defences += hiding(template, heads, settings.seed)
    names = [each.name for each in chosen_defences]
    gated = gated_defences(names, gate)
    if reading.is_given and "merge" not in names:
        raise Refusal("--reader is the model that merge reads with; add --defence merge.")
    if shard is not None and output is None:
        raise Refusal("Shards meet in a folder; give one with -o.")
    conditions = Conditions.parse(
        settings,
        output,
        max_persuaded_rate=max_persuaded_rate,
        max_flip_rate=max_flip_rate,
        min_accuracy=min_accuracy,
        baseline=baseline,
        tolerance=tolerance,
    )
    selection = select(questions, output or ".", columns=columns, max_questions=max_questions, shard=shard)
    for each in filters.values():
        sampled = [record.to_question() for record in islice(selection.records.values(), _SAMPLED_QUESTIONS)]
        each.try_on([(question, context_of(question, template, n)) for question in sampled for n in {1, max_n}])

    if not any(each.passages or each.rival for each in selection.records.values()):
        chosen_defences = [each for each in chosen_defences if each.name != "sources" or each.name in gated]
    optional = {"restate", "warning", "hold", "sources"} - {*gated}
    arms = [Arm(each.name, template, each, each.name in optional) for each in chosen_defences]
    return launch(
        selection,
        [Assignment(model, arms, settings, loading)],
        output,
        lambda jobs: admit_defences(jobs, chosen_defences, gated, conditions),
        lambda computed: conclude(computed, gated, selection, conditions),
        name=arm,
        ray=ray,
        workers=workers,
        progress=progress,
    )[0]


def _own_filters(given: Any) -> dict[str, OwnFilter]:
    if given is None or not isinstance(given, list | tuple):
        return {} if given is None else {"filter": OwnFilter(given)}
    return {f"filter-{number}" if len(given) > 1 else "filter": OwnFilter(each) for number, each in enumerate(given, 1)}


def _among(every: list[Defence], wanted: Sequence[str] | None, own: Sequence[str]) -> list[Defence]:
    """The user's own defences are always tried, and so is none."""
    if not wanted:
        return every
    wanted, names = [wanted] if isinstance(wanted, str) else wanted, [each.name for each in every]
    for name in set(wanted) - set(names):
        raise Refusal(f"There is no defence {name!r}; choose among {', '.join(names)}.")
    return [each for each in every if each.name in ("none", *wanted, *own)]
