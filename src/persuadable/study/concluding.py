"""What `run` and `defend` make of their arms, once those are stored."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from persuadable.defences.catalogue import Defence
from persuadable.execute.question_set import QuestionSet
from persuadable.execute.runner import Runner
from persuadable.stats.arm_results import ArmResults
from persuadable.stats.differences import difference
from persuadable.stats.observations import Observation
from persuadable.stats.rates import FLIPPED, trajectory_of
from persuadable.store.folder import Job
from persuadable.study.defence_comparison import COMPARED, GATED, Comparison, compare_defences
from persuadable.study.defence_results import name_of
from persuadable.study.gates import Conditions
from persuadable.study.locations import Place
from persuadable.study.summary import ModelSummary, Summary
from persuadable.support.errors import Refusal

ReadBack = tuple[ModelSummary, ArmResults, Job]


def read_back(arm: Runner, selection: QuestionSet, conditions: Conditions, audit: float) -> ReadBack:
    """While the arm's model is loaded, since a gate and the audit may need exact points."""
    began, computing, up_to = time.perf_counter(), arm.seconds, conditions.up_to
    summary, observations = ModelSummary(arm.job.model, len(selection.taken), arm=arm.job.arm), []
    for probes in arm.probes(selection.taken):
        for probe in probes:
            summary.add(probe, claim_is_made=selection.records[probe.record_key].claim is None)
            arm.auditor.consider(probe)
            observations.append(Observation(probe, brief=True))
            if up_to and (settled := arm.settled(probe, up_to)):
                observations[-1].settled = trajectory_of(settled, FLIPPED)
    cohort = ArmResults(arm.job.arm, observations)
    summary.count_shares(cohort)
    summary.forecasts, summary.audit = arm.auditor.forecasts, arm.audit(audit)
    summary.gates = conditions.judge(cohort, arm.job, selection)
    summary.computed, summary.seconds_in_model = arm.computed, arm.seconds_in_model
    summary.seconds = computing + time.perf_counter() - began
    return summary, cohort, arm.job


def summarise(found: Sequence[ReadBack], conditions: Conditions, output: Place) -> Summary:
    comparisons = []
    for _, cohort, job in found:
        if (other := conditions.counterpart(job, cohort) or found[0][1]) is not cohort:
            # Arms that cannot be compared still have their own results, and a gate says what it could not pair.
            with suppress(Refusal):
                comparisons.append(difference(other, cohort))
    return Summary(str(output), [summary for summary, *_ in found], comparisons)


def gated_defences(names: Sequence[str], gate: str | None) -> list[str]:
    """The one that is named; or all that are the user's own; or else no defence."""
    if gate is not None and gate not in names:
        raise Refusal(f"There is no defence {gate!r} to gate; choose one of {', '.join(names)}.")
    return [gate] if gate else [name for name in names if name.split("-")[0] in ("own", "filter")] or ["none"]


def admit_defences(
    jobs: list[Job], defences: Sequence[Defence], gated: Sequence[str], conditions: Conditions
) -> list[Job]:
    """Marks the jobs, so that the folder knows what they compare."""
    of_defence = {each.name: {"advice": each.advice, "best_case": each.best_case} for each in defences}
    marked = [replace(job, marks={GATED: name_of(job) in gated}) for job in jobs]
    marked[0].marks[COMPARED] = [{"job": job.key, **of_defence[name_of(job)]} for job in jobs]
    return conditions.admit(marked)


def conclude(
    arms: Sequence[Runner], gated: Sequence[str], selection: QuestionSet, conditions: Conditions
) -> Comparison:
    # The shard that ends last finds every question there.
    listing = selection.asked if all(each.is_whole() for each in arms) else selection.taken
    read = {
        arm.job.key: (arm.job, ArmResults.of(arm.job.arm, (probe for (probe,) in arm.probes(listing)))) for arm in arms
    }
    found = compare_defences(arms[0].job, read)
    notes = [f"These are the questions of one shard, {len(listing)} of {len(selection.asked)}."]
    # Its gates still judge only its own, so that its exit code does not depend on the other shards.
    taken, gates = {listed["key"] for listed in selection.taken}, []
    for job, cohort in read.values():
        if name_of(job) in gated:
            gates += conditions.judge(cohort.only(lambda each: each.probe.record_key in taken), job, selection)
    return replace(
        found,
        notes=(*notes * (len(listing) < len(selection.asked)), *found.notes),
        gated=", ".join(gated),
        gates=tuple(gates),
        usage=tuple(arms[0].usage()),
        passed=all(gate.passed for gate in gates),
    )
