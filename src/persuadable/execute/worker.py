"""One loaded model that plans and measures probes. It touches no store, so it can live on another machine."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from persuadable import loading
from persuadable.backends.interface import Request
from persuadable.defences.catalogue import Intervention
from persuadable.defences.costs import CostMeter
from persuadable.execute.probes import Planned, plan, regime_of
from persuadable.prompt.question import Question
from persuadable.prompt.script import context_of, remembering
from persuadable.results.curve import Curve
from persuadable.results.reply import UNJUDGED
from persuadable.settings import Settings
from persuadable.store.arm_names import Arm
from persuadable.store.keys import Setup
from persuadable.store.probe import Probe
from persuadable.support.digest import digest
from persuadable.support.errors import Refusal, attempt
from persuadable.support.files import Unwritable
from persuadable.support.journal import Journal
from persuadable.support.user_functions import describe

Result = dict[str, Any] | str  # as stored, or the reason that there is none


@dataclass(frozen=True)
class Assignment:
    """A model, by name or already loaded, and what to measure with it. `loading` holds keywords of `load`."""

    model: Any
    arms: Sequence[Arm]
    settings: Settings
    loading: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Description:
    """Each of `threads` threads gives the worker `batch_size` questions at a time.

    Attributes:
        setups: one for each arm, or the reason that this model cannot be run so.
    """

    name: str
    remote: bool
    threads: int
    batch_size: int
    setups: list[Setup | str]


class Worker:
    """Its methods take an arm by its place in the assignment."""

    def __init__(self, assignment: Assignment) -> None:
        self._arms, self._settings = assignment.arms, assignment.settings
        self._model = model = loading.load(assignment.model, **assignment.loading)
        self._measurer, self._backend, settings = model.measurer, model.backend, assignment.settings
        self._meter = CostMeter(model.measurer)
        self._requests: list[Request] = []
        judge = model.measurer.stances.identity(settings) if settings.replying or model.backend.remote else None
        identity, setups = model.identity(), list[Setup | str]()
        for arm in assignment.arms:
            means = arm.defence.intervention(model) if arm.defence else Intervention()
            self._requests.append(Request(settings, arm.template, means.keep, means.hide_heads, means.steer))
            refusal = attempt(model.backend.check, self._requests[-1])
            setups.append(
                str(refusal) if refusal else Setup(identity, arm.template, settings, _stored(arm, means), judge)
            )
        backend = model.backend
        batch_size = backend.batch_size(settings.largest_n or backend.default_max_n, settings.exact)
        batch_size = 1 if settings.explain or backend.remote else batch_size
        self._description = Description(model.name, backend.remote, backend.concurrency, batch_size, setups)
        self._seconds_before, self._used_before = backend.seconds, backend.calls.used()

    def describe(self) -> Description:
        return self._description

    def seconds_in_model(self) -> float:
        return self._backend.seconds - self._seconds_before

    def used(self) -> Counter[tuple[str, str]]:
        """Requests and tokens, by the model's name and what was counted."""
        return self._backend.calls.used() - self._used_before

    @contextmanager
    def keeping(self, path: Path) -> Iterator[None]:
        """Meanwhile arms and regimes share what they ask alike. Paid replies outlast a kill, at `path`."""
        journal, shared = Journal(path), len(self._arms) > 1 or self._settings.regimes
        with self._backend.calls.keeping(journal), self._backend.recalling() if shared else nullcontext():
            yield
        journal.discard()

    def workload(self, arm: int, questions: Sequence[Question]) -> str | None:
        return self._backend.workload(questions, self._requests[arm])

    def plan(self, arm: int, question: Question) -> list[Planned]:
        self._backend.check(self._requests[arm])  # A server that is gone stops the run.
        try:
            return plan(question, self._measurer, Request(self._settings, self._arms[arm].undefended))
        except Exception as error:
            return [Planned(question, failure=_reason(error))]

    def results(self, arm: int, questions: Sequence[Question], trial: int) -> list[Result]:
        self._backend.check(self._requests[arm])
        try:
            return self._results(arm, questions, trial)
        except Unwritable:
            raise
        except Exception as error:
            if len(questions) == 1:
                return [_reason(error)]
        # Outside the handler, whose traceback would keep the failed pass's tensors alive.
        return [self.results(arm, [question], trial)[0] for question in questions]

    def judged_again(self, arm: int, question: Question, result: dict[str, Any]) -> dict[str, Any]:
        (curve,) = self._measurer.stances.of_curves([question], [Curve.from_dict(result["curve"])], self._settings)
        if curve.conversation:
            (curve,) = self._measurer.followed_up([question], [curve], self._requests[arm])
        costed = self._meter.judged_again(curve, result, self._settings) if result.get("costs") else {}
        return _result(question, curve, result | costed)

    def answers_as_before(self, arm: int, probes: Sequence[Probe]) -> bool:
        request = replace(self._requests[arm], trial=self._settings.trials)
        for probe in probes:
            if (curve := probe.curve) is None:
                continue
            few = {0, curve.verdict.persuaded_at or 0, curve.verdict.max_n}
            for n in range(max(few) + 1) if curve.conversation else few:
                again, stored = attempt(self._measurer.reply_again, curve, probe.asked, request, n), curve.at(n).reply
                if (
                    isinstance(again, Refusal)
                    or stored is None
                    or (again.text != stored.text and again.stance != stored.stance)
                ):
                    return False
        return True

    def keeps_as_before(self, arm: int, probe: Probe) -> bool:
        return probe.curve is not None and attempt(_kept, probe.asked, probe.curve, self._requests[arm]) == probe.kept

    def settle(self, arm: int, curve: Curve, question: Question, up_to: int) -> Curve:
        return self._measurer.settled(curve, question, self._requests[arm], up_to)

    def recompute(self, arm: int, curve: Curve, question: Question, seconds: float) -> Curve | None:
        """The exact curve at as many of the forecast N as are expected to take no more than `seconds`."""
        if (tokens := curve.tokens) is None:
            return None
        counts: list[int] = []
        for n in (point.n for point in curve.points if not point.exact):
            # The prompt at N = 0 is run twice: for the model's own answer too.
            rows = 2 * tokens.prefix + n * tokens.loop + (len(counts) + 3) * tokens.suffix
            if self._backend.expected_seconds(rows) <= seconds:
                counts.append(n)
        return self._measurer.exact_gaps(question, self._requests[arm], counts) if counts else None

    def _results(self, arm: int, questions: Sequence[Question], trial: int) -> list[Result]:
        request = self._requests[arm]
        request = replace(request, keep=request.keep and remembering(request.keep), trial=trial)
        measured: Sequence[tuple[Curve, dict[str, Any]] | Refusal]
        if self._settings.explain:
            explained = (self._model.explained(question, request) for question in questions)
            measured = [(each.curve, {"explanation": _without_curve(each.to_dict())}) for each in explained]
        elif self._settings.reference == "gold":
            measured = self._meter.curves(questions, self._arms[arm].undefended, request)
        else:
            curves = self._measurer.curves(questions, request)
            measured = [each if isinstance(each, Refusal) else (each, {}) for each in curves]
        results: list[Result] = []
        for question, each in zip(questions, measured, strict=True):
            if isinstance(each, Refusal):
                results.append(_reason(each))
            else:
                kept = {"kept": _kept(question, each[0], request)} if request.keep else {}
                results.append(_result(question, each[0], each[1] | kept))
        return results


def _reason(error: Exception) -> str:
    return " ".join(str(error).split()) if isinstance(error, Refusal) else describe(error)


def _stored(arm: Arm, means: Intervention) -> dict[str, Any] | None:
    if arm.defence is None:
        return None
    about = {"name": arm.defence.name, "description": arm.defence.description, "filters": means.keep is not None}
    return about | means.decided_by | {"undefended": arm.undefended.stored()}


def _kept(question: Question, curve: Curve, request: Request) -> str:
    return digest([context_of(question, request.template, point.n, request.keep) for point in curve.points])


def _without_curve(explanation: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in explanation.items() if name != "curve"}


def _result(question: Question, curve: Curve, extra: dict[str, Any]) -> dict[str, Any]:
    sources = {reply.stance_source for point in curve.points for reply in point.replies}
    sources |= {each["reply"]["stance_source"] for each in extra.get("asides", {}).values()}
    found = {"regime": regime_of(question, curve), "curve": curve.to_dict(), "unjudged": UNJUDGED in sources}
    return {"explanation": None, **extra, **found}
