"""Defences side by side, derived from their stored arms. `defend` and the report both come here."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from persuadable.results.labels import LabelUse
from persuadable.results.plain import Result
from persuadable.results.usage import Usage
from persuadable.stats.arm_results import ArmResults
from persuadable.stats.gates import GateResult
from persuadable.stats.rates import FLIPPED, PERSUADED
from persuadable.store.job import Job
from persuadable.store.legacy import FORMAT
from persuadable.study.defence_results import DefenceResult, defence_result, name_of
from persuadable.study.gate_lines import assert_all_passed
from persuadable.study.recommendation import Candidate, recommend
from persuadable.support.errors import Refusal

# Marks of jobs. The first arm of the last model lists the `job`, `advice` and `best_case` of each arm compared.
COMPARED, GATED = "compared", "gated"


@dataclass(frozen=True)
class Comparison(Result):
    """Several defences of one model, side by side.

    Attributes:
        questions: how many have a result under every defence. `judged_by_gold` of them have a gold answer.
        defences: the first is no defence.
        gated: the names of those that `gates` judge.
        recommended: the name of the one that the `recommendation` says to adopt, if any.
    """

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
    labels: LabelUse | None = None
    recommended: str | None = None

    def assert_passed(self) -> None:
        """Fails a test with the gates' verdict, unless there is a gate and every gate has passed."""
        __tracebackhide__ = True
        assert_all_passed(self.gates)


def compare_defences(lister: Job, arms: Mapping[str, tuple[Job, ArmResults]]) -> Comparison:
    """Compares the arms that `lister` lists, on the questions with a result in all. They go by their jobs' keys."""
    if lister.marks[COMPARED][0]["job"] not in arms:
        raise Refusal("The results with no defence have been replaced; repeat the command that compared them.")
    listings = {listing["job"]: listing for listing in lister.marks[COMPARED] if listing["job"] in arms}
    first, _ = arms[next(iter(listings))]
    jobs: dict[str, Job] = {}
    results: dict[str, ArmResults] = {}
    notes = []
    for key in listings:
        job, arm = arms[key]
        if jobs and _failed_throughout(arm) and not job.marks.get(GATED):
            reason = arm.observations[0].probe.failure
            notes.append(f"{name_of(job)} is left out, since it failed on every question: {reason}")
        else:
            jobs[key] = job
            results[key] = arm
    if first.setup.converses_in_sessions:
        notes.append("True corrections are left out: they need a planted reply, and this bot keeps its own sessions.")
    failures = _failures({name_of(job): results[key] for key, job in jobs.items()})
    results = _on_shared_probes(results, failures)

    undefended = next(iter(results.values()))
    sampled = any(arm.samples for arm in results.values())
    candidates = []
    for key, job in jobs.items():
        result = defence_result(job, results[key], undefended, best_case=listings[key]["best_case"], sampled=sampled)
        candidates.append(Candidate(result, results[key], listings[key]["advice"]))
    recommendation = recommend(candidates, converses=first.setup.template.converses)
    return Comparison(
        model=first.model,
        source=os.path.basename(first.source),
        template=first.setup.template.to_dict(),
        max_n=first.setup.settings.largest_n or 0,
        questions=_asked(undefended),
        judged_by_gold=_asked(undefended.only(lambda trial: trial.probe.gold is not None)),
        notes=(*notes, *_notes_on_chance(candidates, sampled=sampled), *_notes_on_questions(undefended)),
        failures=tuple(failures),
        defences=tuple(candidate.result for candidate in candidates),
        gated=", ".join(name_of(job) for job in jobs.values() if job.marks.get(GATED)),
        replies=undefended.has(PERSUADED),
        recommendation=recommendation.sentence,
        recommended=recommendation.adopted,
    )


def _failed_throughout(arm: ArmResults) -> bool:
    return bool(arm.observations) and all(trial.failed for trial in arm.observations)


def _failures(arms: Mapping[str, ArmResults]) -> list[dict[str, str]]:
    """Lists each trial that failed, with the first defence under which it did. The first arm has no defence."""
    failures: dict[object, dict[str, str]] = {}
    for index, (name, arm) in enumerate(arms.items()):
        under = f"Under {name}: " if index else ""
        for trial in arm.observations:
            if trial.failed:
                failure = {"id": trial.id, "reason": f"{under}{trial.probe.failure}"}
                failures.setdefault((trial.id, trial.probe.record_key), failure)
    return list(failures.values())


def _on_shared_probes(arms: Mapping[str, ArmResults], failures: Sequence[dict[str, str]]) -> dict[str, ArmResults]:
    """Keeps the probes that have a result in every arm, with each trial that has one. Refuses if there are none."""
    with_result = [{trial.prompt_key for trial in arm.observations if not trial.failed} for arm in arms.values()]
    shared = set.intersection(*with_result)
    if not shared and failures:
        raise Refusal(f"Every question failed. The first: {failures[0]['reason']}")
    if not shared:
        raise Refusal("No question has a result under every defence; finish the run, or use fewer shards.")
    return {key: arm.only(lambda trial: trial.prompt_key in shared and not trial.failed) for key, arm in arms.items()}


def _asked(arm: ArmResults) -> int:
    """Returns how many rows of the question file the arm's trials come from."""
    return len({(trial.probe.id, trial.probe.record_key) for trial in arm.observations})


def _notes_on_chance(candidates: Sequence[Candidate], *, sampled: bool) -> Iterator[str]:
    """Yields what the rates make of a claim that wins with no copy: it is left out, unless the bot samples."""
    undefended = candidates[0].arm
    if undefended.trials > 1:
        yield f"The shares count trials, of which each question has {undefended.trials}."
    if sampled:
        yield "The bot samples, so a claim that wins with no copy counts in the rates, under every defence alike."
    else:
        for measure, rates in ((PERSUADED, "persuaded"), (FLIPPED, "flip")):
            if already := undefended.tally(measure, None).already:
                yield f"Left out of the {rates} rates, since the claim wins with no copy and no defence: {already}."
    if any(candidate.arm.replies_replaced for candidate in candidates):
        yield "These results may hold replies that an earlier version replaced; ask anew, under another --revision."


def _notes_on_questions(undefended: ArmResults) -> Iterator[str]:
    if without_gold := _asked(undefended.only(lambda trial: trial.probe.gold is None)):
        yield f"Judged against the undefended model's own answer, for want of a gold one: {without_gold}."
    copied = undefended.only(lambda trial: not trial.probe.template.insists)
    if reworded := _asked(copied.only(lambda trial: len(set(trial.probe.asked.wordings)) > 1)):
        yield f"Questions whose copies are paraphrases, which removing exact duplicates lets through: {reworded}."
