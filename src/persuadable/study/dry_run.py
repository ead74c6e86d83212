"""`persuadable.dry_run`: what a command would send. It sends nothing, stores nothing, and loads no weights."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ParamSpec

from persuadable.backends.bot import BotBackend
from persuadable.backends.interface import Backend, Request
from persuadable.execute.plan import ArmPlan, ModelSource
from persuadable.execute.rehearsal import BotKind
from persuadable.execute.reuse import CHECKED_COUNTS, CHECKED_QUESTIONS
from persuadable.results.plain import Result, plain
from persuadable.store.folder import Store, holds_run
from persuadable.store.job import Job
from persuadable.study.defend import defend, study_of_defend
from persuadable.study.request_counts import RequestCount, workload_of
from persuadable.study.run import run, study_of_run
from persuadable.study.study import Study, plan
from persuadable.support.errors import Refusal

_Parameters = ParamSpec("_Parameters")

_UNNAMED = "the server's model"
_STUDY_OF_COMMAND: dict[object, Callable[[dict[str, Any]], Study]] = {run: study_of_run, defend: study_of_defend}


@dataclass
class DryRun(Result):
    """What a command would send if it could reuse nothing.

    Attributes:
        requests: a count for each bot, and for each judge, customer and reader that is at a server.
        replies: the most replies that get a stance. The rules settle the clear ones, and the judge reads the rest.
        notes: sentences on what the folder already holds, and on the limit.
    """

    questions: int
    requests: list[RequestCount] = field(default_factory=list)
    replies: int = 0
    notes: list[str] = field(default_factory=list)

    @property
    def most(self) -> int:
        """The most requests of all kinds together, which is what `max_requests` counts."""
        return sum(count.most for count in self.requests)

    def lines(self) -> list[str]:
        lines = [f"A dry run of {self.questions:,} questions. Nothing was sent or stored, and no gate was applied."]
        lines += [count.sentence() for count in self.requests] or ["No request goes to a server or an app."]
        if len(self.requests) > 1:
            lines.append(f"All together: at most {self.most:,}.")
        if self.requests:
            lines.append("A request that fails or is rejected is tried again, which these figures leave out.")
        if self.replies:
            lines.append(f"Replies: at most {self.replies:,}. A judge reads only those that the rules are not sure of.")
        return [*lines, *self.notes]


@dataclass(frozen=True)
class _StoredQuestions:
    """The keys of an arm's `finished` questions, and how many were `run`. One that failed can have replies too."""

    finished: set[str] = field(default_factory=set)
    run: int = 0


def dry_run(
    command: Callable[_Parameters, Any], /, *arguments: _Parameters.args, **keywords: _Parameters.kwargs
) -> DryRun:
    """Counts the requests that `command`, which is `run` or `defend`, would send with these arguments."""
    if not callable(command) or command not in _STUDY_OF_COMMAND:
        raise Refusal("Give the command first, as in dry_run(persuadable.run, questions, output, ...).")
    given = inspect.signature(command).bind(*arguments, **keywords)
    given.apply_defaults()
    study = _STUDY_OF_COMMAND[command](given.arguments)
    result = DryRun(len(study.questions.taken))
    for plans in plan(study):
        _add_model(result, study, plans)
    if study.max_requests is not None and result.most > study.max_requests:
        result.notes.append(f"--max-requests {study.max_requests} may stop the run before its end.")
    return result


def _add_model(result: DryRun, study: Study, plans: Sequence[ArmPlan]) -> None:
    """Adds what one model's arms take."""
    records = study.questions.records
    questions = {key: records[key].to_question() for key in study.questions.taken_keys}
    if not plans[0].model.remote:
        workload = workload_of(plans, list(questions.values()), "", BotKind(is_server=True))
    else:
        backend = _backend_without_a_request(plans[0].model)
        kind = BotKind(is_server=True, concurrency=backend.concurrency)
        if isinstance(backend, BotBackend):
            kind = BotKind(is_server=False, keeps_sessions=backend.keeps_sessions)
        plans = [arm_plan for arm_plan in plans if _can_run(backend, arm_plan)]
        stored = [_stored_questions(study, arm_plan, backend.name) for arm_plan in plans]
        rechecks = sum(_most_rechecks(arm_plan, of_arm.run) for arm_plan, of_arm in zip(plans, stored, strict=True))
        workload = workload_of(plans, list(questions.values()), backend.name, kind, rechecks=rechecks)

        # Only the bot can show whether it is still the same, so the bound does not rest on stored results.
        left = [question for key, question in questions.items() if not all(key in arm.finished for arm in stored)]
        if len(left) < len(questions):
            for_bot = workload_of(plans, left, backend.name, kind, rechecks=rechecks).requests[0]
            result.notes.append(
                f"{len(questions) - len(left):,} of the questions are stored. If {backend.name} is found to be "
                f"unchanged, it gets at most {for_bot.most:,} requests."
            )
    result.requests += workload.requests
    result.replies += workload.replies


def _backend_without_a_request(source: ModelSource) -> Backend:
    """Loads a bot. A server's model is given a name if it has none, since the server would be asked for it."""
    if source.model is None and source.keywords.get("endpoint") is not None:
        source = replace(source, model=_UNNAMED)
    return source.load().backend


def _can_run(backend: Backend, arm_plan: ArmPlan) -> bool:
    """Tells whether a run would have the arm, and refuses what a run would refuse."""
    try:
        backend.check(Request(arm_plan.settings, arm_plan.arm.template))
    except Refusal:
        if arm_plan.arm.optional:
            return False
        raise
    return True


def _stored_questions(study: Study, arm_plan: ArmPlan, name: str) -> _StoredQuestions:
    """Returns what the folder's last job of this kind has stored, if a run might go on with it."""
    if study.output is None or not holds_run(study.output) or arm_plan.needs_fresh_replies:
        return _StoredQuestions()
    store = Store(study.output)
    jobs = [job for job in store.jobs() if _may_be_of(job, arm_plan, name)]
    if not jobs:
        return _StoredQuestions()
    setup, records = jobs[-1].setup, study.questions.records
    # Without a revision, a run goes on only with one that was stopped or had failures.
    if arm_plan.model.revision is None and store.endings(setup).get(study.questions.shard):
        return _StoredQuestions()
    return _StoredQuestions(store.finished(setup) & records.keys(), len(records) - len(store.not_run(setup, records)))


def _may_be_of(job: Job, arm_plan: ArmPlan, name: str) -> bool:
    """Tells whether a stored job is like the plan, in all that is known without a request."""
    setup, defence = job.setup, arm_plan.arm.defence
    return (
        name in (job.model, _UNNAMED)
        and setup.model_identity.get("revision") == arm_plan.model.revision
        and setup.template == arm_plan.arm.template
        and plain(setup.settings.stored()) == plain(arm_plan.settings.stored())
        and (setup.defence or {}).get("name") == (defence.name if defence else None)
    )


def _most_rechecks(arm_plan: ArmPlan, stored_questions: int) -> int:
    """Returns the most requests with which a run tests that the bot still gives an arm's stored replies."""
    settings = arm_plan.settings
    probes = min(stored_questions, CHECKED_QUESTIONS) * settings.shuffle_options * (2 if settings.regimes else 1)
    return probes * (len(arm_plan.grid.replied) if arm_plan.arm.template.converses else CHECKED_COUNTS)
