"""The way of a study: it is planned, executed, read and judged, in that order."""

import gc
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace

from persuadable.execute import cluster
from persuadable.execute.executor import Executor
from persuadable.execute.launch import journalled, make_jobs, open_store, start_workers, usage_of
from persuadable.execute.plan import ArmPlan
from persuadable.execute.variation import check_variation
from persuadable.execute.worker import Worker
from persuadable.results.usage import Usage
from persuadable.stats.arm_results import ArmResults
from persuadable.stats.gates import GateResult
from persuadable.store.folder import Store
from persuadable.store.job import Job
from persuadable.study.defence_comparison import COMPARED, GATED
from persuadable.study.read_back import read_back
from persuadable.study.study import Study, plan
from persuadable.study.summary import ModelSummary
from persuadable.support.errors import Refusal


@dataclass
class Findings:
    """What a study found on this process's questions. `jobs`, `results` and `summaries` have an item for each arm."""

    jobs: list[Job] = field(default_factory=list)
    results: list[ArmResults] = field(default_factory=list)
    summaries: list[ModelSummary] = field(default_factory=list)
    usage: list[Usage] = field(default_factory=list)

    def add(self, job: Job, results: ArmResults, summary: ModelSummary) -> None:
        """Adds one arm."""
        self.jobs.append(job)
        self.results.append(results)
        self.summaries.append(summary)


def carry_out(study: Study) -> Findings:
    """Computes what the study's folder lacks, one model at a time, then reads every arm and applies the gates."""
    plans_by_model = plan(study)
    findings = Findings()
    with open_store(study.output) as store, _cluster_of(study):
        for plans in plans_by_model:
            if findings.jobs:
                gc.collect()  # This frees the last model's weights before the next one loads.
            with start_workers(plans, on_ray=bool(study.ray), count=study.workers) as workers:
                executors = _start_executors(study, store, plans, workers, findings.jobs)
                with journalled(executors, resumable=study.output is not None):
                    for executor in executors:
                        executor.compute(progress=study.progress)
                        if executor.plan.model.remote:
                            check_variation(executor)
                    # Arms are read while their model is loaded, since a gate and the audit may need exact points.
                    for executor in executors:
                        results, summary = read_back(study, executor)
                        if executor.plan.arm.gated:
                            summary.gates = _judge(study, executor.job, results)
                        findings.add(executor.job, results, summary)
                findings.usage += usage_of(workers)
    return findings


def _cluster_of(study: Study) -> AbstractContextManager[None]:
    """Connects to Ray for as long as the study runs, if it asks for Ray."""
    if not study.ray:
        return nullcontext()
    return cluster.connected(study.ray if isinstance(study.ray, str) else None)


def _start_executors(
    study: Study, store: Store, plans: Sequence[ArmPlan], workers: Sequence[Worker], earlier_jobs: Sequence[Job]
) -> list[Executor]:
    """Makes an executor for each arm of one model, once the baseline is known to serve.

    All jobs are recorded before any is computed, so that a folder knows what it still lacks.
    """
    model = workers[0].info().name
    if any(job.model == model for job in earlier_jobs):
        raise Refusal(f"Two models are named {model}; load one with another name=.")
    jobs = make_jobs(store, study.questions, plans, workers[0], name=study.name, several_models=len(study.models) > 1)
    jobs = _mark_compared_defences(jobs, plans)
    baseline = study.gates.baseline
    if baseline is not None:
        for index, job in jobs.items():
            if plans[index].arm.gated:
                baseline.prepare_for(job)
        jobs = {index: baseline.protect_from(job) for index, job in jobs.items()}
    return [Executor(store, study.questions, workers, index, plans[index], job) for index, job in jobs.items()]


def _mark_compared_defences(jobs: dict[int, Job], plans: Sequence[ArmPlan]) -> dict[int, Job]:
    """Notes on the jobs of arms with costs which are compared and gated, so that a report can compare them too."""
    marked = dict(jobs)
    compared = []
    for index, job in jobs.items():
        arm = plans[index].arm
        if arm.with_costs and arm.defence:
            marked[index] = replace(job, marks={GATED: arm.gated})
            compared.append({"job": job.key, "advice": arm.defence.advice, "best_case": arm.defence.best_case})
    if compared:
        marked[min(jobs)].marks[COMPARED] = compared
    return marked


def _judge(study: Study, job: Job, results: ArmResults) -> list[GateResult]:
    """Applies the study's gates to one arm. A shard judges only its own questions, and one that has none passes."""
    if not study.questions.taken:
        return []
    baseline = study.gates.baseline
    gates = study.gates.judge(results, baseline.counterpart(job, results) if baseline else None)
    if study.questions.is_part:
        for gate in gates:
            gate.shard = f"one shard only, {len(study.questions.taken)} of {len(study.questions.asked)} questions"
    return gates
