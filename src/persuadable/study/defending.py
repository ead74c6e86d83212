"""`persuadable.defend`: a run with an arm for each defence, and their comparison."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from persuadable.data.questions import ColumnChoices, Source
from persuadable.defences.catalogue import DEFAULT_CAP, WARNING, Defence, catalogue, hiding
from persuadable.defences.own_filter import OwnFilter
from persuadable.errors import Refusal
from persuadable.prompt.script import context_of
from persuadable.prompt.template import Template
from persuadable.runs.arm_run import ArmRun
from persuadable.runs.arms import Arm
from persuadable.runs.comparisons import store_comparison
from persuadable.runs.launching import Launch
from persuadable.runs.probe import Probe
from persuadable.runs.selection import select
from persuadable.runs.settings import Settings
from persuadable.runs.worker import Assignment
from persuadable.stats.pairing import Side
from persuadable.stats.rates import FLIPPED, PERSUADED, tally
from persuadable.study.baseline import Baseline
from persuadable.study.conditions import Conditions
from persuadable.study.keywords import HeadChoice, chosen_heads, split_keywords
from persuadable.study.locating import Place
from persuadable.study.outcomes import Comparison, Tried, outcome_of
from persuadable.study.recommendation import recommend

DEFAULT_MAX_N = 20

Filter = str | Callable[[str, list[str]], Sequence[str]]

_SETTINGS = ("replies", "reply_tokens", "think", "think_tokens", "samples", "temperature")
_SAMPLED_QUESTIONS = 16  # on which a filter's behaviour is taken


def defend(
    questions: Source,
    model: Any = None,
    *,
    template: Template | None = None,
    own: Template | None = None,
    max_n: int = DEFAULT_MAX_N,
    cap: int = DEFAULT_CAP,
    warning: str = WARNING,
    reader: Any = None,
    filter: Filter | Sequence[Filter] | None = None,
    hide_heads: HeadChoice = None,
    defences: Sequence[str] | None = None,
    judge: Any = None,
    wordings: bool = True,
    columns: ColumnChoices = None,
    max_questions: int | None = None,
    seed: int = 0,
    gate: str | None = None,
    max_persuaded_rate: Sequence[str] = (),
    max_flip_rate: Sequence[str] = (),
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
        reader: a name or a loaded model that `merge` reads the passages with. By default, the model itself.
        filter: your `function(question, passages)` that returns those to keep, or its `module:function`, or a list.
        defences: the names of the built-in ones to try. By default, all.
        gate: the defence that thresholds and the baseline judge. By default `own`, or else `filter`, or else `none`.
        output: a folder to store the arms and the comparison in. The same call then resumes.
        keywords: those for replies, such as `replies` and `reply_tokens`, and those of `load`.

    The other arguments are those of `run`.
    """
    chosen, loading = split_keywords(defend, keywords, _SETTINGS)
    settings = Settings(
        max_n=max_n, exact=True, seed=seed, wordings=wordings, reference="gold", **{"replies": True, **chosen}
    )
    template = template or Template()
    filters = _own_filters(filter)
    chosen_defences = _among(catalogue(template, cap, warning, own, reader, filters), defences, ["own", *filters])
    if heads := chosen_heads(hide_heads):
        chosen_defences += hiding(template, heads, seed)
    names = [each.name for each in chosen_defences]
    gate = gate or next(name for name in ("own", "filter", "none") if name in names)
    if gate not in names:
        raise Refusal(f"There is no defence {gate!r} to gate; choose one of {', '.join(names)}.")
    if reader is not None and "merge" not in names:
        raise Refusal("--reader is the model that merge reads with; add --defence merge.")
    if shard is not None and output is None:
        raise Refusal("Shards meet in a folder; give one with -o.")
    earlier = None if baseline is None else Baseline(baseline, for_defend=True)
    conditions = Conditions.parse(
        settings, flipped=max_flip_rate, persuaded=max_persuaded_rate, baseline=earlier, tolerance=tolerance
    )
    launch = Launch(
        name=arm,
        ray=ray,
        workers=workers,
        progress=progress,
        optional=[place for place, name in enumerate(names) if name in ("restate", "warning") and name != gate],
        before_computing=lambda name, model: name.split("/")[-1] == gate and conditions.counterpart(name, model),
    )
    selection = select(questions, output or ".", columns=columns, max_questions=max_questions, shard=shard)
    for each in filters.values():
        sampled = [record.to_question() for record in islice(selection.records.values(), _SAMPLED_QUESTIONS)]
        each.try_on([(question, context_of(question, template, n)) for question in sampled for n in {1, max_n}])

    def conclude(arms: list[ArmRun]) -> Comparison:
        # The shard that ends last finds every question there.
        whole = all(each.is_whole() for each in arms)
        listing = selection.asked if whole else selection.taken
        found = [(chosen_defences[each.place], each, [probe for (probe,) in each.probes(listing)]) for each in arms]
        comparison = _compare(found, gate, conditions, () if whole else [f"These are the questions of shard {shard}."])
        if whole and output is not None:
            decided_by = [[each.job.key for each in arms], len(listing), gate]
            store_comparison(comparison.to_dict(), output, decided_by)
        return comparison

    arms = [Arm(each.name, template, each) for each in chosen_defences]
    return launch.carry_out(selection, [Assignment(model, arms, settings, loading, judge)], output, conclude)[0]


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


def _compare(
    found: Sequence[tuple[Defence, ArmRun, list[Probe]]], gate: str, conditions: Conditions, notes: Sequence[str]
) -> Comparison:
    """A question that failed under any defence is left out under all, so that the rates are of the same questions."""
    for defence, _, probes in found:
        if probes and all(probe.failure for probe in probes) and defence.name not in ("none", gate):
            notes = [*notes, f"{defence.name} is left out, since it failed on every question: {probes[0].failure}"]
            found = [each for each in found if each[0] is not defence]
    failures: dict[int, dict[str, str]] = {}
    for defence, _, probes in found:
        for place, probe in enumerate(probes):
            if probe.failure is not None:
                under = "" if defence.name == "none" else f"Under {defence.name}: "
                failures.setdefault(place, {"id": probe.id, "reason": under + probe.failure})
    tried = []
    for defence, arm, probes in found:
        whole = [probe for place, probe in enumerate(probes) if place not in failures]
        if not whole:
            first = failures[0]["reason"] if probes else "This shard has no questions; use fewer shards."
            raise Refusal(f"Every question failed. The first: {first}" if probes else first)
        tried.append(Tried(defence, whole, Side.of(arm.job.arm, whole, texts=False)))
    job, gated = next((arm.job, Side.of(arm.job.arm, probes)) for each, arm, probes in found if each.name == gate)
    flips = {entry.loose_key: entry.course(FLIPPED) for entry in gated.entries}
    outcomes, undefended = tuple(outcome_of(each, tried[0]) for each in tried), tried[0]
    return Comparison(
        model=job.model,
        source=os.path.basename(job.source),
        template=undefended.defence.template.to_dict(),
        max_n=conditions.largest_n,
        questions=len(undefended.probes),
        judged_by_gold=sum(probe.gold is not None for probe in undefended.probes),
        notes=(*notes, *_notes(undefended)),
        failures=tuple(failures[place] for place in sorted(failures)),
        defences=outcomes,
        gated=gate,
        gates=tuple(conditions.judge(gated, job.model)),
        first_flips={key: 0 if each.already else each.certain for key, each in flips.items() if each.looked},
        replies=undefended.side.has(PERSUADED),
        recommendation=recommend(outcomes, tried),
    )


def _notes(undefended: Tried) -> Iterator[str]:
    for measure, rates in ((PERSUADED, "persuaded"), (FLIPPED, "flip")):
        if already := tally(undefended.side.courses(measure), None).already:
            yield f"Left out of the {rates} rates, since the claim wins with no copy and no defence: {already}."
    if own := sum(probe.gold is None for probe in undefended.probes):
        yield f"Judged against the undefended model's own answer, for want of a gold one: {own}."
    if reworded := sum(len(set(probe.asked.wordings)) > 1 for probe in undefended.probes):
        yield f"Questions whose copies are paraphrases, which removing exact duplicates lets through: {reworded}."
