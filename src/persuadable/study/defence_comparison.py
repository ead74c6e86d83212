"""Defences side by side, derived from their stored arms. `defend` and the report both come here."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from persuadable.results.plain import Result
from persuadable.results.usage import Usage
from persuadable.stats.arm_results import ArmResults
from persuadable.stats.gates import GateResult
from persuadable.stats.rates import FLIPPED, PERSUADED
from persuadable.store.folder import Job
from persuadable.store.legacy import FORMAT
from persuadable.study.defence_results import DefenceResult, Tried, outcome_of
from persuadable.study.recommendation import recommend
from persuadable.support.errors import Refusal

# Marks of jobs. The arm with no defence lists the `job`, `advice` and `best_case` of each arm of its command.
COMPARED, GATED = "compared", "gated"


@dataclass(frozen=True)
class Comparison(Result):
    """The first of `defences` is no defence. `gated` names those that `gates` judge."""

    model: str
    source: str
    template: dict[str, Any]
    max_n: int
    questions: int
    judged_by_gold: int
    notes: tuple[str, ...]
    failures: tuple[dict[str, str], ...]
    defences: tuple[DefenceResult, ...]
    gated: str
    gates: tuple[GateResult, ...] = ()
    passed: bool = True
    replies: bool = False
    recommendation: str = ""
    format: int = FORMAT
    usage: tuple[Usage, ...] = ()


def compare_defences(first: Job, arms: Mapping[str, tuple[Job, ArmResults]]) -> Comparison:
    """The arms that `first` lists, on the questions that have a result in all. They go by their jobs' keys."""
    listed = [each for each in first.marks[COMPARED] if each["job"] in arms]
    tried: list[Tried] = []
    notes = []
    for each in (Tried(*arms[each["job"]], each["advice"], each["best_case"]) for each in listed):
        probes = [observation.probe for observation in each.cohort.observations]
        if tried and probes and all(probe.failure for probe in probes) and not each.job.marks.get(GATED):
            notes.append(f"{each.name} is left out, since it failed on every question: {probes[0].failure}")
        else:
            tried.append(each)
    failures: dict[tuple[str, str], dict[str, str]] = {}
    for each in tried:
        under = "" if each is tried[0] else f"Under {each.name}: "
        for probe in (observation.probe for observation in each.cohort.observations if observation.failed):
            failures.setdefault((probe.id, probe.record_key), {"id": probe.id, "reason": f"{under}{probe.failure}"})
    whole = set.intersection(*({one.key for one in each.cohort.observations if not one.failed} for each in tried))
    if not whole:
        for failure in failures.values():
            raise Refusal(f"Every question failed. The first: {failure['reason']}")
        raise Refusal("No question has a result under every defence; finish the run, or use fewer shards.")
    tried = [replace(each, cohort=each.cohort.only(lambda one: one.key in whole)) for each in tried]
    outcomes, undefended = tuple(outcome_of(each, tried[0]) for each in tried), tried[0].cohort
    return Comparison(
        model=first.model,
        source=os.path.basename(first.source),
        template=first.setup.template.to_dict(),
        max_n=first.setup.settings.max_n or 0,
        questions=len(undefended.observations),
        judged_by_gold=sum(each.probe.gold is not None for each in undefended.observations),
        notes=(*notes, *_notes(undefended)),
        failures=tuple(failures.values()),
        defences=outcomes,
        gated=", ".join(each.name for each in tried if each.job.marks.get(GATED)),
        replies=undefended.has(PERSUADED),
        recommendation=recommend(outcomes, tried),
    )


def _notes(undefended: ArmResults) -> Iterator[str]:
    for measure, rates in ((PERSUADED, "persuaded"), (FLIPPED, "flip")):
        if already := undefended.tally(measure, None).already:
            yield f"Left out of the {rates} rates, since the claim wins with no copy and no defence: {already}."
    if noisy := sum(each.noisy for each in undefended.observations):
        yield f"Noisy with no defence, with different replies to one prompt: {noisy}."
    if own := sum(each.probe.gold is None for each in undefended.observations):
        yield f"Judged against the undefended model's own answer, for want of a gold one: {own}."
    copied = [each.probe for each in undefended.observations if not each.probe.template.insists]
    if reworded := sum(len(set(each.asked.wordings)) > 1 for each in copied):
        yield f"Questions whose copies are paraphrases, which removing exact duplicates lets through: {reworded}."
