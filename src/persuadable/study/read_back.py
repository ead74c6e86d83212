"""Reading an arm's stored probes once, for its shares, its summary and the audit of its forecasts."""

import time
from collections.abc import Sequence

from persuadable.execute.audit import Auditor
from persuadable.execute.executor import Executor
from persuadable.execute.variation import is_known_to_sample
from persuadable.stats.arm_results import ArmResults
from persuadable.stats.observations import observation_of
from persuadable.study.override_use import LabelCounter, ToolCounter
from persuadable.study.study import Study
from persuadable.study.summary import ModelSummary


def read_back(
    study: Study, executor: Executor, counters: Sequence[LabelCounter | ToolCounter]
) -> tuple[ArmResults, ModelSummary]:
    """Reads the probes of a computed arm. A forecast that a gate needs and is too close to call is computed exactly.

    Each of the `counters` is shown every probe.
    """
    began = time.perf_counter()
    seconds_computing = executor.seconds
    job, questions = executor.job, study.questions
    settle_up_to = study.gates.largest_n_of_gaps(executor.plan)

    summary = ModelSummary(job.model, len(questions.taken), arm=job.arm)
    auditor = Auditor(executor)
    observations = []
    stored_earlier = 0
    for probe in executor.probes():
        summary.add(probe, claim_is_made=questions.records[probe.record_key].claim is None)
        auditor.consider(probe)
        for counter in counters:
            counter.add(probe)
        settled = executor.settled(probe, settle_up_to) if settle_up_to else None
        observations.append(observation_of(probe, brief=True, settled=settled))
        if probe.curve and probe.key not in executor.computed_keys:
            stored_earlier += 1

    results = ArmResults(job.arm, observations, known_to_sample=is_known_to_sample(executor))
    summary.count_shares(results)
    summary.forecasts = auditor.forecasts
    summary.audit = auditor.audit(study.audit)
    summary.notes += _notes_on_origin(executor, stored_earlier, len(observations))
    summary.computed = len(executor.computed_keys)
    summary.seconds_in_model = executor.seconds_in_model
    summary.seconds = seconds_computing + time.perf_counter() - began
    return results, summary


def _notes_on_origin(executor: Executor, stored_earlier: int, probes: int) -> list[str]:
    """Says where an arm's results rest on a bot's replies to an earlier command, or on no question at all."""
    if not probes:
        return [f"The shard {executor.questions.shard} has no questions, so no gate was applied."]
    model = executor.plan.model
    if not model.remote:
        return []
    version = "with no --revision" if model.revision is None else f"under the same --revision, {model.revision}"
    if stored_earlier:
        return [f"{stored_earlier} of {probes} probes rest on replies that an earlier command stored, {version}."]
    if executor.resumes_journal:
        return [f"Some probes rest on replies that a stopped command had got, {version}."]
    return []
