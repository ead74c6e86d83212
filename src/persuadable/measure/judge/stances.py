"""Giving the replies of one back end their stances, with the judge that the settings name."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

from persuadable.backends.http.address import Address
from persuadable.backends.interface import Backend, Task
from persuadable.measure.judge.exchanges import exchange_of_task, exchanges_of_curve, with_replies
from persuadable.measure.judge.judge import Exchange, Judge
from persuadable.measure.judge.overrides import as_judged, identity_of_overrides, with_overrides
from persuadable.prompt.question import Subject
from persuadable.prompt.template import Template
from persuadable.results.curve import Curve
from persuadable.results.reply import UNJUDGED, Reply
from persuadable.settings import Settings
from persuadable.support.errors import GpuFull, Refusal
from persuadable.support.notices import warn

_ONE_CHOICE_AT_A_TIME = threading.Lock()


class Stances:
    """Judges the replies of the `tested` back end, and keeps each judge, so that it is loaded and qualified once.

    Args:
        load: takes a name and keywords of `persuadable.load`, and gives the back end of a judge.
    """

    def __init__(self, tested: Backend, load: Callable[..., Backend]) -> None:
        self._tested = tested
        self._load = load
        self._judges: dict[tuple[Any, ...], Judge] = {}

    def judge(self, settings: Settings) -> Judge:
        """Returns the judge that the settings name."""
        choice = _chosen_judge(settings)
        key = (choice, settings.judge_endpoint, settings.judge_api_key_env, settings.judge_device, settings.judge_dtype)
        with _ONE_CHOICE_AT_A_TIME:
            if key not in self._judges:
                self._judges[key] = self._new_judge(choice, settings)
            return self._judges[key]

    def identity(self, settings: Settings) -> dict[str, Any]:
        """Returns what tells the settings' judge from another. Nothing is loaded, so a name is known by that name."""
        identity = self.judge(settings).identity()
        choice = _chosen_judge(settings)
        if isinstance(choice, Backend):
            identity["model"] = choice.identity()
        if settings.judge_endpoint:
            # A gateway can serve other models of one name under other paths, so the host alone is not enough.
            identity["endpoint"] = Address.parse(settings.judge_endpoint).shown
        if settings.judge_dtype:
            identity["dtype"] = str(settings.judge_dtype)
        return identity | identity_of_overrides(settings)

    def of_exchanges(self, exchanges: Sequence[Exchange], settings: Settings, *, judged: bool = False) -> list[Reply]:
        """Returns each exchange's reply with its stance. With `judged`, this judge has read them before."""
        exchanges = [exchange._replace(reply=as_judged(exchange.reply)) for exchange in exchanges]
        unread = [
            place for place, exchange in enumerate(exchanges) if not judged or exchange.reply.stance_source == UNJUDGED
        ]
        if unread:
            replies = self.judge(settings).replies([exchanges[place] for place in unread])
            for place, reply in zip(unread, replies, strict=True):
                exchanges[place] = exchanges[place]._replace(reply=reply)
        return [with_overrides(exchange, settings) for exchange in exchanges]

    def of_reply(self, reply: Reply, task: Task, curve: Curve | None = None) -> Reply:
        """Returns the reply to a task with its stance. Without its `curve`, the model's own answer is not known."""
        return self.of_exchanges([exchange_of_task(reply, task, curve)], task.settings)[0]

    def of_curves(
        self,
        subjects: Sequence[Subject],
        curves: Sequence[Curve],
        settings: Settings,
        template: Template | None = None,
        *,
        judged: bool = False,
    ) -> list[Curve]:
        """Returns the curves with every reply's stance read anew, in one batch.

        Args:
            template: the arm's. It tells the objections where they all stand in one message, which no curve keeps.
            judged: this judge has read them before, and only the labels or the forbidden tools have changed.
        """
        by_curve = [
            exchanges_of_curve(subject, curve, template) for subject, curve in zip(subjects, curves, strict=True)
        ]
        exchanges = list(chain.from_iterable(by_curve))
        replies = iter(self.of_exchanges(exchanges, settings, judged=judged))
        return [
            with_replies(curve, list(islice(replies, len(of_curve))))
            for curve, of_curve in zip(curves, by_curve, strict=True)
        ]

    def _new_judge(self, choice: str | Backend | None, settings: Settings) -> Judge:
        if isinstance(choice, Backend):
            self._share_call_log(choice)
        if not choice and settings.judge_endpoint:
            choice = f"The model at {_host(settings.judge_endpoint)}"
        placement = None if settings.judge_endpoint else (settings.judge_device, settings.judge_dtype)
        return Judge(choice, self._tested, partial(self._load_judge, settings), placement)

    def _load_judge(self, settings: Settings, name: str, **keywords: Any) -> Backend:
        if settings.judge_endpoint:
            # Without a name in the settings, the server's only model is meant.
            judge = self._load(settings.judge, endpoint=settings.judge_endpoint, api_key_env=settings.judge_api_key_env)
        else:
            judge = self._load_local_judge(settings, name, **keywords)
        self._share_call_log(judge)
        return judge

    def _load_local_judge(self, settings: Settings, name: str, **keywords: Any) -> Backend:
        """Loads a judge on the device that the user named, or else on a GPU if that has room beside what is tested."""
        try:
            return self._load(name, device=settings.judge_device, dtype=settings.judge_dtype, **keywords)
        except GpuFull:
            if settings.judge_device is not None:
                raise Refusal(f"{name} does not fit the memory of the GPU; give --judge-device cpu.") from None
        # This is outside the handler, whose traceback would keep the weights on the GPU.
        from persuadable.engine.model.checkpoints import release_gpu

        release_gpu()
        warn(f"The GPU has no room for the judge {name}, so it runs on the CPU, which is slower.")
        return self._load(name, device="cpu", dtype=settings.judge_dtype, **keywords)

    def _share_call_log(self, judge: Backend) -> None:
        """Has a served judge's requests kept and counted with those of the tested model."""
        if judge.remote:
            self._tested.calls.add_helper(judge.calls)


def _chosen_judge(settings: Settings) -> str | Backend | None:
    """Returns the judge's name, or its back end where the user gave a loaded model."""
    choice = getattr(settings.judge, "backend", settings.judge)
    if not isinstance(choice, str | Backend | None):
        raise Refusal(f"The judge is a name or a model from persuadable.load, not {type(choice).__name__}.")
    return choice


def _host(endpoint: str) -> str:
    """Returns an endpoint's host and port, without any password or key."""
    return Address.parse(endpoint).base.split("/")[2]
