"""The way of a study: it is planned, executed, read and judged, in that order."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace

from persuadable.backends.call_log import LimitReached, RequestLimit
from persuadable.execute import cluster
from persuadable.execute.executor import Executor
from persuadable.execute.launch import how_to_resume, journalled, make_jobs, open_store, start_workers, usage_of
from persuadable.execute.plan import ArmPlan
from persuadable.execute.rehearsal import BotKind
from persuadable.execute.variation import check_variation
from persuadable.execute.worker import Worker
from persuadable.results.labels import LabelUse
from persuadable.results.usage import Usage
from persuadable.stats.arm_results import ArmResults
from persuadable.stats.gates import GateResult
from persuadable.store.folder import Store
from persuadable.store.job import Job
from persuadable.study.defence_comparison import COMPARED, GATED
from persuadable.study.override_use import LabelCounter, ToolCounter
from persuadable.study.read_back import read_back
from persuadable.study.request_counts import workload_of
from persuadable.study.study import Study, plan
from persuadable.study.summary import ModelSummary
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn

_LARGE_RUN = 200  # replies


@dataclass
class Findings:
    """What a study found on this process's questions. `jobs`, `results` and `summaries` have an item for each arm."""

    jobs: list[Job] = field(default_factory=list)
    results: list[ArmResults] = field(default_factory=list)
    summaries: list[ModelSummary] = field(default_factory=list)
    usage: list[Usage] = field(default_factory=list)
    label_counter: LabelCounter | None = None

    @property
    def labels(self) -> LabelUse | None:
        """What became of the study's labels, if it has any."""
        return self.label_counter.use() if self.label_counter else None

    def add(self, job: Job, results: ArmResults, summary: ModelSummary) -> None:
        """Adds one arm."""
        self.jobs.append(job)
        self.results.append(results)
        self.summaries.append(summary)


def carry_out(study: Study) -> Findings:
    """Computes what the study's folder lacks, one model at a time, then reads every arm and applies the gates."""
    plans_by_model = plan(study)
    labels = study.settings.labels
    findings = Findings(label_counter=None if labels is None else LabelCounter(labels))
    limit = None if study.max_requests is None else RequestLimit(study.max_requests)
    with open_store(study.output) as store, _cluster_of(study):
        if labels is not None:
            store.write_labels(labels)
        for plans in plans_by_model:
            if findings.jobs:
                gc.collect()  # This frees the last model's weights before the next one loads.
            with (
                start_workers(plans, on_ray=bool(study.ray), count=study.workers) as workers,
                workers[0].limiting_requests(limit) if limit else nullcontext(),
            ):
                with _stopping_at_limit(study, "The last went on checking stored replies; raise the limit."):
                    executors = _start_executors(study, store, plans, workers, findings.jobs)
                _announce_large_run(study, executors)
                with (
                    _stopping_at_limit(study, how_to_resume(store, plans[0])),
                    journalled(executors, resumable=study.output is not None),
                ):
                    for executor in executors:
                        executor.compute(progress=study.progress)
                        if executor.plan.model.remote:
                            check_variation(executor)
                    # Arms are read while their model is loaded, since a gate and the audit may need exact points.
                    for executor in executors:
                        _read_and_judge(study, executor, findings)
                findings.usage += usage_of(workers)
    return findings


@contextmanager
def _stopping_at_limit(study: Study, advice: str) -> Iterator[None]:
    """Refuses to go on once the requests are used up, so that no gate judges an unfinished run."""
    try:
        yield
    except LimitReached:
        no_gate = ", so no gate has passed" if study.gates else ""
        raise Refusal(f"Stopped at the {study.max_requests:,} requests of --max-requests{no_gate}. {advice}") from None


def _announce_large_run(study: Study, executors: Sequence[Executor]) -> None:
    """Says how many requests a bot is about to get, if those are many."""
    plans, job = [executor.plan for executor in executors], executors[0].job
    if not plans[0].model.remote:
        return
    keys = dict.fromkeys(key for executor in executors for key in executor.keys_to_ask())
    replies_of_trial = sum(len(arm_plan.grid.replied) for arm_plan in plans) * (1 + study.settings.samples)
    if len(keys) * study.settings.trials * replies_of_trial < _LARGE_RUN:
        return
    questions = [study.questions.records[key].to_question() for key in keys]
    kind = BotKind.of(job.setup.model_identity, executors[0].workers[0].info().threads)
    workload = workload_of(plans, questions, job.model, kind)
    warn(f"{workload.requests[0].sentence()} --dry-run says more, and --max-requests sets a limit.")


def _read_and_judge(study: Study, executor: Executor, findings: Findings) -> None:
    """Adds a computed arm to the findings, with the results of its gates."""
    tool_counter = ToolCounter(study.settings.forbid_tool)
    counters: list[LabelCounter | ToolCounter] = [tool_counter]
    if findings.label_counter:
        counters.append(findings.label_counter)
    results, summary = read_back(study, executor, counters)
    if executor.plan.arm.gated:
        summary.gates = _judge(study, executor.job, results)
    # A gate's sentence is all that many people read, so it says what the forbidden tools came to.
    notes = summary.gates[0].notes if summary.gates else summary.notes
    notes.extend(tool_counter.notes())
    if tool_counter.saw_nothing and summary.gates:
        warn(f"The gates on {summary.arm} go by words alone, since no reply showed a tool call.")
    findings.add(executor.job, results, summary)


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
    jobs = _mark_compared_defences(jobs, plans, earlier_jobs, is_last=plans[-1].arm is study.arms[-1])
    baseline = study.gates.baseline
    if baseline is not None:
        for index, job in jobs.items():
            if plans[index].arm.gated:
                baseline.prepare_for(job)
        jobs = {index: baseline.protect_from(job) for index, job in jobs.items()}
    return [Executor(store, study.questions, workers, index, plans[index], job) for index, job in jobs.items()]


def _mark_compared_defences(
    jobs: dict[int, Job], plans: Sequence[ArmPlan], earlier_jobs: Sequence[Job], *, is_last: bool
) -> dict[int, Job]:
    """Notes on the jobs of arms with costs which are compared and gated, so that a report can compare them too.

    An adapter is compared with an earlier model. Its job is not known before it is loaded, so it has the list.
    """
    marked = dict(jobs)
    compared = [{"job": job.key, "advice": None, "best_case": False} for job in earlier_jobs if GATED in job.marks]
    for index, job in jobs.items():
        arm = plans[index].arm
        if arm.with_costs and arm.defence:
            marked[index] = replace(job, marks={GATED: arm.gated})
            compared.append({"job": job.key, "advice": arm.defence.advice, "best_case": arm.defence.best_case})
    if compared and is_last:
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
