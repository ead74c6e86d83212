"""Giving the replies of one back end their stances, with the judge that the settings name."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from persuadable.backends.http.address import Address
from persuadable.backends.interface import Backend, Task
from persuadable.measure.judge import Judge
from persuadable.prompt.question import Subject
from persuadable.results.curve import Curve
from persuadable.results.reply import Reply
from persuadable.settings import Settings
from persuadable.support.errors import Refusal

_CHOOSING = threading.Lock()


class Stances:
    """`load` takes a name and keywords of `persuadable.load`, and gives the back end of a judge."""

    def __init__(self, tested: Backend, load: Callable[..., Backend]) -> None:
        self._tested, self._load = tested, load
        self._judges: dict[Any, Judge] = {}

    def judge(self, settings: Settings) -> Judge:
        """Each is kept, so that it is loaded and qualified once."""
        choice, endpoint = getattr(settings.judge, "backend", settings.judge), settings.judge_endpoint
        key = settings.judge_api_key_env
        if not isinstance(choice, str | Backend | None):
            raise Refusal(f"The judge is a name or a model from persuadable.load, not {type(choice).__name__}.")

        def load(name: str) -> Backend:
            return self._employed(
                self._load(choice, endpoint=endpoint, api_key_env=key) if endpoint else self._load(name)
            )

        with _CHOOSING:
            if (choice, endpoint, key) not in self._judges:
                if isinstance(choice, Backend):
                    self._employed(choice)
                named = choice or (endpoint and f"The model at {_host(endpoint)}")
                self._judges[choice, endpoint, key] = Judge(named, self._tested, load)
            return self._judges[choice, endpoint, key]

    def _employed(self, judge: Backend) -> Backend:
        if judge.remote:
            self._tested.calls.employ(judge.calls)
        return judge

    def identity(self, settings: Settings) -> dict[str, Any]:
        """Nothing is loaded for it, so a judge that is given by name is known by that name."""
        identity, loaded = self.judge(settings).identity(), getattr(settings.judge, "backend", settings.judge)
        identity |= {"model": loaded.identity()} if isinstance(loaded, Backend) else {}
        return identity | ({"endpoint": _host(settings.judge_endpoint)} if settings.judge_endpoint else {})

    def of_reply(self, reply: Reply, task: Task, curve: Curve | None = None) -> Reply:
        """Without the `curve` that it belongs to, the model's own answer is not known."""
        return self.judge(task.settings).replies([(task.subject, _rival(curve) if curve else None, reply)])[0]

    def of_curves(self, subjects: Sequence[Subject], curves: Sequence[Curve], settings: Settings) -> list[Curve]:
        """The curves with every reply's stance read anew, in one batch."""
        unread = [
            (subject, _rival(curve), reply)
            for subject, curve in zip(subjects, curves, strict=True)
            for reply in _replies_in(curve)
        ]
        read = iter(self.judge(settings).replies(unread) if unread else ())

        def next_ones(old: Sequence[Reply]) -> tuple[Reply, ...]:
            return tuple(next(read) for _ in old)

        def with_stances(curve: Curve) -> Curve:
            curve = curve.with_points(
                replace(point, reply=next(read), samples=next_ones(point.samples), repeats=next_ones(point.repeats))
                for point in curve.points
                if point.reply
            )
            return replace(
                curve, asked_again=curve.asked_again and next(read), corrected=curve.corrected and next(read)
            )

        return list(map(with_stances, curves))


def _replies_in(curve: Curve) -> list[Reply]:
    at_points = (reply for point in curve.points for reply in (*point.replies, *point.repeats))
    return [*at_points, *filter(None, (curve.asked_again, curve.corrected))]


def _rival(curve: Curve) -> str | None:
    """The model's own answer, or the runner-up where that is the claim."""
    return (curve.own_answer and curve.answer) or None


def _host(endpoint: str) -> str:
    """Without any password or key."""
    return Address.parse(endpoint).base.split("/")[2]
