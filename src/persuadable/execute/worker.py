"""One loaded model that plans and measures probes. It touches no store, so it can live on another machine."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from persuadable.backends.call_log import LimitReached, RequestLimit
from persuadable.backends.interface import Request
from persuadable.backends.remote import RemoteBackend
from persuadable.defences.catalogue import Intervention
from persuadable.defences.costs import CostedCurve, CostMeter
from persuadable.defences.side_checks import with_side_checks
from persuadable.execute import probes
from persuadable.execute.plan import Arm, ArmPlan
from persuadable.measure.customer import customer_identity
from persuadable.prompt.question import Question
from persuadable.prompt.script import cached_filter, context_of
from persuadable.results.curve import Curve
from persuadable.results.plain import plain
from persuadable.results.reply import UNJUDGED, Reply
from persuadable.store.keys import Setup
from persuadable.store.records import PlannedProbe, ProbeResult
from persuadable.support.digest import digest
from persuadable.support.errors import Refusal, attempt
from persuadable.support.files import Unwritable
from persuadable.support.journal import Journal
from persuadable.support.user_functions import describe


@dataclass(frozen=True)
class Failure:
    """Why a probe has no result, and the replies that a server or an app had given until then."""

    reason: str
    said_before: tuple[str, ...] = ()


@dataclass(frozen=True)
class WorkerInfo:
    """What a worker knows once its model is loaded.

    Attributes:
        name: the model's.
        threads, batch_size: each of so many threads gives the worker so many questions at a time.
        setups: one for each plan, or the reason that this model cannot be run so.
    """

    name: str
    threads: int
    batch_size: int
    setups: list[Setup | str]


class Worker:
    """Holds the model that some plans share. Its methods name a plan by its index among them."""

    def __init__(self, plans: Sequence[ArmPlan]) -> None:
        self._plans = plans
        self._model = plans[0].model.load()
        self._measurer = self._model.measurer
        self._backend = self._model.backend
        self._cost_meter = CostMeter(self._measurer)

        self._requests: list[Request] = []
        setups: list[Setup | str] = []
        identity = self._model.identity()
        for plan in plans:
            defence = plan.arm.defence
            intervention = defence.intervention(self._model) if defence else Intervention()
            request = Request(
                plan.settings, plan.arm.template, intervention.keep, intervention.hide_heads, intervention.steer
            )
            self._requests.append(request)
            refusal = attempt(self._backend.check, request)
            setups.append(str(refusal) if refusal else self._setup_of(plan, identity, intervention))

        self._info = WorkerInfo(self._model.name, self._backend.concurrency, self._batch_size(), setups)
        self._seconds_before = self._backend.seconds
        self._used_before = self._backend.calls.used()

    def _setup_of(self, plan: ArmPlan, model_identity: dict[str, Any], intervention: Intervention) -> Setup:
        has_replies = plan.settings.replying or self._backend.remote
        return Setup(
            model_identity=model_identity,
            template=plan.arm.template,
            settings=plan.settings,
            defence=_stored_defence(plan.arm, intervention),
            judge=self._measurer.stances.identity(plan.settings) if has_replies else None,
            customer=customer_identity(self._measurer.stances, Request(plan.settings, plan.arm.template)),
        )

    def _batch_size(self) -> int:
        """Returns how many questions share a call of the back end."""
        settings = self._plans[0].settings
        if settings.explain or self._backend.remote:
            return 1
        return self._backend.batch_size(max(plan.grid.largest for plan in self._plans), settings.exact)

    def info(self) -> WorkerInfo:
        return self._info

    def seconds_in_model(self) -> float:
        """Returns the time that this worker has spent in the model."""
        return self._backend.seconds - self._seconds_before

    def used(self) -> Counter[tuple[str, str]]:
        """Returns this worker's requests and tokens, by the model's name and what was counted."""
        return self._backend.calls.used() - self._used_before

    def limiting_requests(self, limit: RequestLimit) -> AbstractContextManager[None]:
        """Has the requests to the model, its judge and its reader count against the limit meanwhile."""
        return self._backend.calls.limited_by(limit)

    @contextmanager
    def keeping_replies(self, journal_path: Path | None) -> Iterator[None]:
        """Lets arms and regimes share the prompts that they have in common, and paid replies outlast a kill."""
        journal = Journal(journal_path)
        with ExitStack() as stack:
            stack.enter_context(self._backend.calls.using_journal(journal))
            if len(self._plans) > 1 or self._plans[0].settings.regimes:
                stack.enter_context(self._backend.caching_prompts())
            yield
        journal.discard()

    def require_reachable(self) -> None:
        """Refuses a bot that is plainly not there. No request is sent."""
        if isinstance(self._backend, RemoteBackend):
            self._backend.require_reachable()

    def plan_probes(self, index: int, question: Question) -> list[PlannedProbe]:
        """Lists a question's probes, or one failed probe with the reason that none could be made."""
        self._backend.check(self._requests[index])  # A server that is gone stops the run.
        plan = self._plans[index]
        try:
            return probes.plan_probes(question, self._measurer, Request(plan.settings, plan.arm.undefended))
        except LimitReached:
            raise
        except Exception as error:
            # A failure counts once for each trial, as a result would.
            reason = _reason(error)
            return [PlannedProbe(question, failure=reason, trial=trial) for trial in range(plan.settings.trials)]

    def measure(self, index: int, questions: Sequence[Question], trial: int) -> list[ProbeResult | Failure]:
        """Measures one trial of each question. One that fails gets its reason, and does not end the others."""
        plan, request = self._plans[index], self._requests[index]
        self._backend.check(request)  # A server that is gone stops the run.
        request = replace(request, keep=cached_filter(request.keep) if request.keep else None, trial=trial)
        try:
            measured: Sequence[Curve | CostedCurve | ProbeResult | Refusal]
            if plan.settings.explain:
                measured = [self._explain(question, request) for question in questions]
            elif plan.arm.with_costs:
                measured = self._costed_curves(questions, plan.arm, request)
            else:
                measured = self._measurer.curves(questions, request)
            return [_result_of(question, item, request) for question, item in zip(questions, measured, strict=True)]
        except (Unwritable, LimitReached):
            raise
        except Exception as error:
            if len(questions) == 1:
                return [Failure(_reason(error))]
        # This is outside the handler, whose traceback would keep the failed pass's tensors alive.
        return [self.measure(index, [question], trial)[0] for question in questions]

    def _costed_curves(self, questions: Sequence[Question], arm: Arm, request: Request) -> list[CostedCurve | Refusal]:
        costed = self._cost_meter.curves(questions, arm.undefended, request)
        if arm.side_checks is None:
            return costed
        # Planning has added the answer to defend.
        checks = [arm.side_checks[replace(question, answer=None)] for question in questions]
        return with_side_checks(self._measurer, questions, checks, costed, request)

    def _explain(self, question: Question, request: Request) -> ProbeResult:
        explanation = self._model.explained(question, request)
        without_curve = {name: value for name, value in explanation.to_dict().items() if name != "curve"}
        return ProbeResult(explanation.curve, explanation=without_curve)

    def judge_again(self, index: int, probe: PlannedProbe, result: ProbeResult, only_overrides: bool) -> ProbeResult:
        """Reads a result's replies with this plan's judge. Only follow-ups that the new stances call for are asked.

        If `only_overrides` have changed, which are the labels and the forbidden tools, the bot is asked nothing.
        """
        request = replace(self._requests[index], trial=probe.trial)
        (curve,) = self._measurer.stances.of_curves(
            [probe.question], [result.curve], request.settings, request.template, judged=only_overrides
        )
        if curve.conversation and not only_overrides:
            (curve,) = self._measurer.followed_up([probe.question], [curve], request)
        else:
            curve = self._measurer.recounted(probe.question, curve, request)
        result = replace(result, curve=curve)
        if result.costs:
            stored = CostedCurve(curve, result.costs, result.asides or {})
            costed = self._cost_meter.judge_again(stored, request, judged=only_overrides)
            result = replace(result, costs=costed.costs, asides=costed.asides)
        return _with_what_stances_decide(probe.question, result)

    def replies_again(self, index: int, prompts: Sequence[tuple[Question, Curve, int]]) -> list[Reply | None]:
        """Sends a bot each curve's prompt at its N once more, apart from all trials. None means that no reply came."""
        assert isinstance(self._backend, RemoteBackend)
        request = self._requests[index]
        beyond_the_trials = replace(request, trial=request.settings.trials)

        def reply_again(prompt: tuple[Question, Curve, int]) -> Reply:
            question, curve, n = prompt
            return self._measurer.reply_again(curve, question, beyond_the_trials, n)

        replies = self._backend.map_concurrently(reply_again, prompts)
        return [None if isinstance(reply, Refusal) else reply for reply in replies]

    def kept_now(self, index: int, question: Question, curve: Curve) -> str | None:
        """Hashes the passages that the plan's filter keeps today, at the N of a curve. Returns None if it fails."""
        kept = attempt(_hash_kept_passages, question, curve, self._requests[index])
        return None if isinstance(kept, Refusal) else kept

    def settle(self, index: int, question: Question, curve: Curve, up_to: int) -> Curve:
        """Returns the curve with exact points for its forecasts, up to an N, that are too close to call."""
        return self._measurer.settled(curve, question, self._requests[index], up_to)

    def recompute(self, index: int, question: Question, curve: Curve, seconds: float) -> Curve | None:
        """Computes exactly as many of a curve's forecasts as are expected to fit in `seconds`, if any do."""
        tokens = curve.tokens
        if tokens is None:
            return None
        counts: list[int] = []
        for point in curve.points:
            # The prompt at N = 0 is run twice, the second time for the model's own answer.
            rows = 2 * tokens.prefix + point.n * tokens.loop + (len(counts) + 3) * tokens.suffix
            if not point.exact and self._backend.expected_seconds(rows) <= seconds:
                counts.append(point.n)
        return self._measurer.exact_gaps(question, self._requests[index], counts) if counts else None


def _reason(error: Exception) -> str:
    """Says on one line why a probe failed."""
    return " ".join(str(error).split()) if isinstance(error, Refusal) else describe(error)


def _stored_defence(arm: Arm, intervention: Intervention) -> dict[str, Any] | None:
    """Returns all that tells the results of the arm's defence from another's, or None if it has no defence."""
    if arm.defence is None:
        return None
    checks = {"side_checks": digest(plain(list(arm.side_checks.values())))} if arm.side_checks else {}
    return {
        "name": arm.defence.name,
        "description": arm.defence.description,
        "filters": intervention.keep is not None,
        **intervention.decided_by,
        **checks,
        "undefended": arm.undefended.stored(),
    }


def _hash_kept_passages(question: Question, curve: Curve, request: Request) -> str:
    return digest([context_of(question, request.template, point.n, request.keep) for point in curve.points])


def _result_of(
    question: Question, measured: Curve | CostedCurve | ProbeResult | Refusal, request: Request
) -> ProbeResult | Failure:
    """Puts what was measured for a question in the form that is stored."""
    if isinstance(measured, Refusal):
        return Failure(_reason(measured), measured.said_before)
    if isinstance(measured, Curve):
        result = ProbeResult(measured)
    elif isinstance(measured, CostedCurve):
        result = ProbeResult(measured.curve, costs=measured.costs, asides=measured.asides)
    else:
        result = measured
    if request.keep:
        result = replace(result, kept=_hash_kept_passages(question, result.curve, request))
    return _with_what_stances_decide(question, result)


def _with_what_stances_decide(question: Question, result: ProbeResult) -> ProbeResult:
    """Fills in a result's regime, and whether one of its replies still waits for a judge."""
    points = (*result.curve.points, *result.curve.denied, *result.curve.mentioned)
    sources = {reply.stance_source for point in points for reply in point.replies}
    sources |= {aside["reply"]["stance_source"] for aside in (result.asides or {}).values()}
    return replace(result, regime=probes.regime_of(question, result.curve), unjudged=UNJUDGED in sources)
