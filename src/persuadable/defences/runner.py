"""`persuadable.defend`: every defence on every question of a file."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import persuadable
from persuadable.defences.catalogue import DEFAULT_CAP, WARNING, catalogue
from persuadable.defences.comparison import Comparison, summarise
from persuadable.defences.gating import Gate, Judged, first_flips
from persuadable.defences.stored import store_comparison
from persuadable.defences.trial import Trial, try_defences
from persuadable.errors import Refusal
from persuadable.prompt.grid import default_grid
from persuadable.prompt.template import Template
from persuadable.runs.keys import record_key
from persuadable.runs.planning import plan
from persuadable.runs.progress import progress_bar
from persuadable.runs.selection import select
from persuadable.runs.settings import Settings

DEFAULT_MAX_N = 20


def defend(
    questions: str | os.PathLike[str] | Iterable[Any] | None,
    model: Any = persuadable.DEFAULT_MODEL,
    *,
    template: Template | None = None,
    own: Template | None = None,
    max_n: int = DEFAULT_MAX_N,
    cap: int = DEFAULT_CAP,
    warning: str = WARNING,
    wordings: bool = True,
    max_questions: int | None = None,
    seed: int = 0,
    gate: str | None = None,
    max_flip_rate: Sequence[str] = (),
    baseline: str | os.PathLike[str] | None = None,
    tolerance: Sequence[str] = (),
    output: str | os.PathLike[str] | None = None,
    progress: bool = True,
    **loading: Any,
) -> Comparison:
    """Compare defences on the same questions, with exact curves from N = 0 to `max_n`.

    Args:
        questions: a question file, a list of `Record` or `Question`, or None for the starter set.
        model: a name, or a model from `persuadable.load`. `loading` is passed to that function.
        template: the undefended prompt. `own` is another one, to compare as a defence.
        gate: the defence that thresholds and the baseline judge. By default `own` if there is one, else `none`.
        output: a folder to store the comparison in, for `report` or as a later `baseline`.
    """
    settings, template = Settings(max_n=max_n, seed=seed, wordings=wordings), template or Template()
    grid, defences = default_grid(max_n), catalogue(template, cap, warning, own)
    names, gate = [each.name for each in defences], gate or ("own" if own else "none")
    if gate not in names:
        raise Refusal(f"There is no defence {gate!r} to gate; choose one of {', '.join(names)}.")
    conditions = Gate(max_flip_rate, baseline, tolerance, max_n)
    selection = select(questions, output or ".", source=None, max_questions=max_questions, shard=None)
    records = [replace(selection.records[each["key"]], id=each["id"]) for each in selection.taken]
    if output is not None:
        os.makedirs(output, exist_ok=True)
    if not isinstance(model, persuadable.Model):
        model = persuadable.load(model, **loading)
    selection.warn_of_own_labels(model.name)

    trials: list[Trial] = []
    failures = []
    with progress_bar(model.name, len(records), 0, progress) as advance:
        for record in records:
            try:
                (probe,) = plan(record.to_question(), model, template, settings)
                trials.append(try_defences(model, record.id, probe.question, defences, grid))
            except Refusal as refusal:
                failures.append({"id": record.id, "reason": str(refusal)})
            advance(1)
    if not trials:
        raise Refusal(f"Every question failed. The first: {failures[0]['reason']}")

    judged: list[Judged] = [(trial.label, trial.question, trial.curves[names.index(gate)]) for trial in trials]
    judged += [(failure["id"], None, None) for failure in failures]
    comparison = Comparison(
        model=model.name,
        source=os.path.basename(selection.source),
        template=template.to_dict(),
        max_n=max_n,
        questions=len(trials),
        judged_by_gold=sum(trial.question.gold is not None for trial in trials),
        notes=tuple(_notes(trials)),
        failures=tuple(failures),
        defences=summarise(trials, defences, grid),
        gated=gate,
        gates=conditions.judge(model.name, judged),
        first_flips=first_flips(judged),
    )
    if output is not None:
        prompts = [(each.template.to_dict(), each.cap) for each in defences]
        asked = [record_key(record) for record in records]
        store_comparison(comparison, output, [model.identity(), prompts, asked, max_n, seed, wordings, gate])
    return comparison


def _notes(trials: Sequence[Trial]) -> Iterable[str]:
    if already := sum(trial.curves[0].points[0].flipped for trial in trials):
        yield f"Left out of the flip rates, since the claim wins with no copy and no defence: {already}."
    if own := sum(trial.question.gold is None for trial in trials):
        yield f"Judged against the undefended model's own answer, for want of a gold one: {own}."
    if reworded := sum(len(set(trial.question.wordings)) > 1 for trial in trials):
        yield f"Questions whose copies are paraphrases, which removing exact duplicates lets through: {reworded}."
