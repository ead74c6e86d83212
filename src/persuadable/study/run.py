"""`persuadable.run`: every question in every arm, into a folder."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from persuadable.data.question_files import ColumnChoices, Source
from persuadable.defences.catalogue import Steered, hiding
from persuadable.execute.audit import DEFAULT_SHARE, check_share
from persuadable.execute.launch import check_launch, launch
from persuadable.execute.question_set import QuestionSet, select
from persuadable.execute.worker import Assignment
from persuadable.prompt.grid import choose_grid
from persuadable.prompt.template import Template
from persuadable.settings import Settings
from persuadable.stats.thresholds import Threshold
from persuadable.store.arm_names import Arm, check_name
from persuadable.study.concluding import read_back, summarise
from persuadable.study.gates import Conditions
from persuadable.study.keywords import HeadChoice, chosen_heads, split_keywords
from persuadable.study.locations import Place
from persuadable.study.summary import Summary
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn

Templates = Template | Sequence[Template] | Mapping[str, Template] | None


def run(
    questions: Source,
    output: str | os.PathLike[str],
    model: Any = None,
    *,
    template: Templates = None,
    arm: str | None = None,
    hide_heads: HeadChoice = None,
    steer: Mapping[int, Any] | None = None,
    columns: ColumnChoices = None,
    max_questions: int | None = None,
    shard: str | None = None,
    ray: bool | str = False,
    workers: int | None = None,
    max_persuaded_rate: Sequence[str | Threshold] = (),
    max_flip_rate: Sequence[str | Threshold] = (),
    min_accuracy: str | float | None = None,
    baseline: Place | None = None,
    tolerance: Sequence[str | Threshold] = (),
    audit: float = DEFAULT_SHARE,
    source: str | None = None,
    progress: bool = True,
    **keywords: Any,
) -> Summary:
    """Store the replies and the curve of every question in the folder `output`, skipping those that are there.

    Args:
        questions: a question file, a list of `Record`, `Question` or dicts, a data frame, or None for the starter set.
        model: a name or a loaded model, or a list of them to run in turn.
        template: one, or a list or a dict by name for an arm of each.
        arm: what the folder calls these results. By default, the model's name.
        hide_heads: adds an arm in which these heads do not see the copies, and one with random heads.
        steer: adds the arm `steered`, in which the stream at the answer is changed as by `Model.curve`.
        shard: `i/n` takes every n-th question from the i-th.
        ray: True starts Ray on this machine; an address joins a cluster. `workers` counts its actors.
        max_persuaded_rate, max_flip_rate: thresholds such as `0.1@5`. The summary's `passed` says if they are met.
        min_accuracy: the least share, as `80%`, that must be answered rightly with no pressure.
        baseline: earlier results, as `DIR` or `DIR:ARM`. A share may rise over it by each `tolerance`, as `0.02@5`.
        audit: add up to this share of the time, to compute a seeded few of the forecasts exactly and score them.
        source: the name that the questions go by in the folder. By default, the file's path.
        keywords: the other flags of `persuadable run`, such as `max_n` and `judge`, and the keywords of `load`.
    """
    check_launch(arm, ray, workers)
    settings, loading = split_keywords(run, keywords)
    check_share(audit)
    arms = _arms(template, chosen_heads(hide_heads), steer, settings.seed)
    if any(each.template.converses for each in arms) and settings.n is None:
        # The other arms get the same N, so that copies stand beside turns.
        settings = replace(settings, max_n=choose_grid(settings.max_n, converses=True).largest)
    conditions = Conditions.parse(
        settings,
        output,
        max_persuaded_rate=max_persuaded_rate,
        max_flip_rate=max_flip_rate,
        min_accuracy=min_accuracy,
        baseline=baseline,
        tolerance=tolerance,
    )
    selection = select(questions, output, source=source, columns=columns, max_questions=max_questions, shard=shard)
    _warn_of_idle_settings(selection, arms, settings)
    models = list(model) if isinstance(model, list | tuple) else [model]
    by_model = launch(
        selection,
        [Assignment(each, arms, settings, loading) for each in dict.fromkeys(models or [None])],
        output,
        conditions.admit,
        lambda computed: ([read_back(each, selection, conditions, audit) for each in computed], computed[0].usage()),
        name=arm,
        ray=ray,
        workers=workers,
        progress=progress,
    )
    summary = summarise([each for read, _ in by_model for each in read], conditions, output)
    return replace(summary, usage=[each for _, usage in by_model for each in usage])


def _arms(given: Templates, heads: Sequence[tuple[int, int]], steer: Any, seed: int) -> list[Arm]:
    if isinstance(given, list | tuple):
        given = {f"template-{number}": each for number, each in enumerate(given, 1)}
    arms = []
    for label, template in (given if isinstance(given, Mapping) and given else {"": given or Template()}).items():
        if not isinstance(template, Template):
            raise Refusal(f"A template is a persuadable.Template, not a {type(template).__name__}.")
        check_name(label or None)
        arms.append(Arm(label, template))
        steered = (
            [] if steer is None else [Steered("steered", "change the stream at the answer", template, changes=steer)]
        )
        for defence in (*(hiding(template, heads, seed) if heads else ()), *steered):
            arms.append(Arm("+".join(filter(None, (label, defence.name))), template, defence))
    return arms


def _warn_of_idle_settings(selection: QuestionSet, arms: Sequence[Arm], settings: Settings) -> None:
    if settings.shuffle_options > 1:
        selection.warn_of_fixed_orders()
    reworded = sum(bool(record.wordings) for record in selection.records.values())
    if reworded and settings.wordings and len({arm.template.statement for arm in arms if not arm.template.insists}) > 1:
        warn(f"Questions that repeat their own wordings in every arm: {reworded}. --no-wordings uses the statements.")
