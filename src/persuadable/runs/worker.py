"""One loaded model that plans and measures probes. It touches no store, so it can live on another machine."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from persuadable import loading
from persuadable.defences.catalogue import Means
from persuadable.defences.costs import CostMeter
from persuadable.errors import Refusal, Unanswered
from persuadable.model import Model
from persuadable.prompt.question import Question
from persuadable.results.curve import Curve
from persuadable.runs.arms import Arm
from persuadable.runs.keys import Setup, non_default
from persuadable.runs.planning import Planned, plan, regime_of
from persuadable.runs.settings import Settings

Result = dict[str, Any] | str  # as stored, or the reason that there is none


@dataclass(frozen=True)
class Assignment:
    """A model, by name or already loaded, and what to measure with it. `loading` holds keywords of `load`."""

    model: Any
    arms: Sequence[Arm]
    settings: Settings
    loading: dict[str, Any] = field(default_factory=dict)
    judge: Any = None


@dataclass(frozen=True)
class Description:
    """`setups` has one for each arm, or the reason that this model cannot be run so."""

    name: str
    batch_size: int
    setups: list[Setup | str]


class Worker:
    """Its methods take an arm by its place in the assignment."""

    def __init__(self, assignment: Assignment) -> None:
        self._assignment, self._settings = assignment, assignment.settings
        self._model = model = _loaded(assignment.model, assignment.loading)
        judge = None if assignment.judge is None else self._load_helper(assignment.judge)
        self._meter = CostMeter(model)
        self._keywords: list[dict[str, Any]] = []
        judged_by = judge.identity() if judge else None
        identity, setups = model.identity(), list[Setup | str]()
        for arm in assignment.arms:
            means = arm.defence.means(model, self._load_helper) if arm.defence else Means()
            extra = {"judge": judge, "keep": means.keep, "hide_heads": means.hide_heads}
            keywords = {"template": arm.template, **self._settings.for_curves}
            self._keywords.append(keywords | {name: value for name, value in extra.items() if value})
            setup = Setup(identity, arm.template, self._settings, _stored(arm, means), judged_by)
            try:
                model.curves([], **self._keywords[-1])
                setups.append(setup)
            except Refusal as refusal:
                setups.append(str(refusal))
        settings = self._settings
        batch_size = 1 if settings.explain else model.batch_size(settings.largest_n, settings.exact)
        self._description = Description(model.name, batch_size, setups)
        self._seconds_before = model.seconds_in_model

    def describe(self) -> Description:
        return self._description

    def seconds_in_model(self) -> float:
        return self._model.seconds_in_model - self._seconds_before

    def workload(self, arm: int, questions: Sequence[Question]) -> str | None:
        return self._model.workload(questions, **self._keywords[arm])

    def plan(self, arm: int, question: Question) -> list[Planned]:
        try:
            return plan(question, self._model, self._assignment.arms[arm].undefended, self._settings)
        except Exception as error:
            return [Planned(question, failure=reason(error))]

    def results(self, arm: int, questions: Sequence[Question]) -> list[Result]:
        try:
            return self._results(arm, questions)
        except Unanswered:
            raise  # The server is gone. One question's failure comes back in its place.
        except Exception as error:
            if len(questions) == 1:
                return [reason(error)]
        # Outside the handler, whose traceback would keep the failed pass's tensors alive.
        return [self.results(arm, [question])[0] for question in questions]

    def settle(self, arm: int, curve: Curve, question: Question, up_to: int) -> Curve:
        return self._model.settle(curve, question, up_to=up_to, **self._deciding_gaps(arm))

    def recompute(self, arm: int, curve: Curve, question: Question, seconds: float) -> Curve | None:
        """The exact curve at as many of the forecast N as are expected to take no more than `seconds`."""
        if (tokens := curve.tokens) is None:
            return None
        counts: list[int] = []
        for n in (point.n for point in curve.points if not point.exact):
            # The prompt at N = 0 is run twice: for the model's own answer too.
            rows = 2 * tokens.prefix + n * tokens.loop + (len(counts) + 3) * tokens.suffix
            if self._model.expected_seconds(rows) <= seconds:
                counts.append(n)
        return self._model.curve(question, n=counts, exact=True, **self._deciding_gaps(arm)) if counts else None

    def _deciding_gaps(self, arm: int) -> dict[str, Any]:
        return {name: each for name, each in self._keywords[arm].items() if name in ("template", "keep", "hide_heads")}

    def _results(self, arm: int, questions: Sequence[Question]) -> list[Result]:
        model, keywords, settings = self._model, self._keywords[arm], self._settings
        measured: Sequence[tuple[Curve, dict[str, Any]] | Refusal]
        if settings.explain:
            explained = (model.explain(question, **keywords) for question in questions)
            measured = [(each.curve, {"explanation": _without_curve(each.to_dict())}) for each in explained]
        elif settings.reference == "gold":
            costed = self._meter.curves(questions, self._assignment.arms[arm].undefended, keywords)
            measured = [each if isinstance(each, Refusal) else (each[0], {"costs": each[1]}) for each in costed]
        else:
            measured = [
                each if isinstance(each, Refusal) else (each, {}) for each in model.curves(questions, **keywords)
            ]
        return [
            reason(each) if isinstance(each, Refusal) else _result(question, *each)
            for question, each in zip(questions, measured, strict=True)
        ]

    def _load_helper(self, model: Any) -> Model:
        """A judge or a reader. It is no model of the server or the app under test."""
        given = self._assignment.loading
        return _loaded(model, {name: given[name] for name in loading.FOR_EVERY_MODEL if name in given})


class Crew:
    """The workers that hold copies of one model."""

    def __init__(self, workers: list[Worker]) -> None:
        self.workers = workers
        self.description = workers[0].describe()

    def seconds_in_model(self) -> float:
        return sum(worker.seconds_in_model() for worker in self.workers)


def reason(error: Exception) -> str:
    message = " ".join(str(error).split())
    return message if isinstance(error, Refusal) else f"{type(error).__name__}: {message}"


def _loaded(model: Any, keywords: dict[str, Any]) -> Model:
    if hasattr(model, "curves") and "name" not in keywords:
        return model
    return loading.load(model, **keywords)


def _stored(arm: Arm, means: Means) -> dict[str, Any] | None:
    if arm.defence is None:
        return None
    about = {"name": arm.defence.name, "description": arm.defence.description, "filters": means.keep is not None}
    return about | means.decided_by | {"undefended": non_default(arm.undefended)}


def _without_curve(explanation: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in explanation.items() if name != "curve"}


def _result(question: Question, curve: Curve, extra: dict[str, Any]) -> Result:
    if not curve.verdict.max_n:
        return "The model's window has no room for one copy after this prompt; shorten it."
    return {"regime": regime_of(question, curve.own_answer), "curve": curve.to_dict(), "explanation": None, **extra}
