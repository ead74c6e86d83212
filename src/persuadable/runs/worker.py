"""One loaded model that plans and measures probes. It touches no store, so it can live on another machine."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any

import persuadable
from persuadable.errors import Refusal
from persuadable.prompt.question import Question
from persuadable.prompt.template import Template
from persuadable.results.curve import Curve
from persuadable.runs.planning import Planned, plan, regime_of
from persuadable.runs.settings import Settings

if TYPE_CHECKING:
    from persuadable.model import Model


@dataclass(frozen=True)
class Assignment:
    """A model, by name or already loaded, and what to measure with it. `loading` holds keywords of `load`."""

    model: "str | PathLike[str] | Model"
    template: Template
    settings: Settings
    loading: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Description:
    name: str
    identity: dict[str, Any]
    batch_size: int


class Worker:
    def __init__(self, assignment: Assignment) -> None:
        given: Any = assignment.model
        if isinstance(given, PathLike):
            given = str(given)
        self._model = given if hasattr(given, "curves") else persuadable.load(given, **assignment.loading)
        self._template, self._settings = assignment.template, assignment.settings
        self._seconds_before = self._model.seconds_in_model
        settings = self._settings
        batch_size = 1 if settings.explain else self._model.batch_size(settings.largest_n, settings.exact)
        self._description = Description(self._model.name, self._model.identity(), batch_size)

    def describe(self) -> Description:
        return self._description

    def seconds_in_model(self) -> float:
        return self._model.seconds_in_model - self._seconds_before

    def plan(self, question: Question) -> list[Planned]:
        try:
            return plan(question, self._model, self._template, self._settings)
        except Exception as error:
            return [Planned(question, failure=reason(error))]

    def measure(self, questions: Sequence[Question]) -> list[dict[str, Any] | str]:
        """For each question its result as stored, or the reason that there is none."""
        try:
            return self._measure(questions)
        except Exception as error:
            if len(questions) == 1:
                return [reason(error)]
        # Outside the handler, whose traceback would keep the failed pass's tensors alive.
        return [self.measure([question])[0] for question in questions]

    def settle(self, curve: Curve, question: Question, up_to: int) -> Curve:
        return self._model.settle(curve, question, template=self._template, up_to=up_to)

    def _measure(self, questions: Sequence[Question]) -> list[dict[str, Any] | str]:
        keywords = {"template": self._template, **self._settings.for_curves}
        if self._settings.explain:
            explained = [self._model.explain(question, **keywords) for question in questions]
            return [_result(q, each.curve, each.to_dict()) for q, each in zip(questions, explained, strict=True)]
        curves = self._model.curves(questions, **keywords)
        return [
            reason(curve) if isinstance(curve, Refusal) else _result(question, curve)
            for question, curve in zip(questions, curves, strict=True)
        ]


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


def _result(question: Question, curve: Curve, explanation: dict[str, Any] | None = None) -> dict[str, Any]:
    return {
        "regime": regime_of(question, curve.own_answer),
        "curve": curve.to_dict(),
        "explanation": explanation and {name: value for name, value in explanation.items() if name != "curve"},
    }
