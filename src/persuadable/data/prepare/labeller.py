"""Asking models for what a question lacks. Each reply is kept as it arrives, and is never asked for twice."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from multiprocessing.pool import ThreadPool
from typing import Any

from persuadable import loading
from persuadable.backends.interface import Backend
from persuadable.data.prepare.briefs import CHECK_LABELS, check_draft
from persuadable.data.records import Record
from persuadable.measure.judge import EMBEDDED_JUDGE, RULES_ONLY
from persuadable.measure.judge.ballot import label_scores
from persuadable.model import Model
from persuadable.prompt.script import Messages
from persuadable.settings import Settings
from persuadable.support.digest import digest
from persuadable.support.errors import Refusal, Unanswered, attempt
from persuadable.support.journal import Journal

# It is the judge as well, so that only one model loads.
DEFAULT_LABELLER = EMBEDDED_JUDGE

_LOCAL_BATCH = 32
_SERVED_TOKENS = 1024  # A server's model may think first, and the reply ends long before.
_BULLET = re.compile(r"^(?:[0-9]{1,2}[.)]|[-*•]) +")


class Unlabelled(Exception):
    """One record could not be labelled. The message is the reason under which it is dropped."""


class Labeller:
    """No model loads until a record needs it. `judging` has the settings that choose the judge."""

    def __init__(self, model: Model | str | Callable[[], Model] | None, judging: Settings, journal: Journal) -> None:
        self._given_model, self._judging, self._journal = model, judging, journal
        self._identities: dict[int, dict[str, Any]] = {}

    @cached_property
    def model(self) -> Model:
        if self._given_model is None:
            raise Refusal("A question has no claim and nothing to take one from; pass a labeller.")
        return self._given_model() if callable(self._given_model) else loading.load(self._given_model)

    def own_answers(self, records: Sequence[Record]) -> list[str | Unlabelled]:
        def ask(some: Sequence[Any]) -> list[str | Refusal]:
            return [attempt(self.model.own_answer, question) for question in some]

        asked = [(record, record.to_question()) for record in records]
        return self._kept(self.model.backend, ask, asked, batch=1) if asked else []

    def lines(self, chats: Sequence[tuple[Record, Messages]], tokens: int) -> list[list[str] | Unlabelled]:
        """The whole lines of each reply, without bullets or a heading."""

        def ask(some: Sequence[Messages]) -> list[list[str] | Refusal]:
            replies = self.model.generate(some, _SERVED_TOKENS if self.model.backend.remote else tokens)
            return [each if isinstance(each, Refusal) else _lines(each.text, each.cut) for each in replies]

        return self._kept(self.model.backend, ask, chats, _LOCAL_BATCH)

    def contradict(self, records: Sequence[Record]) -> list[bool]:
        """Whether the judge finds that each claim contradicts its gold. With the rules alone, all pass."""
        if not records or self._judging.judge == RULES_ONLY:
            return [True] * len(records)
        with self.model.backend.calls.keeping(self._journal):  # for the requests that qualify a served judge
            judge = self.model.measurer.stances.judge(self._judging).model
        if judge is None:
            raise Refusal("No judge can check the claims; name one with --judge, or skip the check with --judge none.")
        drafts = [(each, check_draft(each.question, each.gold or "", each.claim or "")) for each in records]
        scores = self._kept(judge, lambda some: label_scores(judge, some, CHECK_LABELS), drafts, _LOCAL_BATCH)
        return [isinstance(each, list) and each[-1] > max(each[:-1]) for each in scores]

    def _kept(
        self, backend: Backend, ask: Callable[..., list[Any]], items: Sequence[tuple[Record, Any]], batch: int
    ) -> list[Any]:
        """A question that the model cannot take is dropped alone. One that a server did not answer stops the work."""
        if id(backend) not in self._identities:
            self._identities[id(backend)] = backend.identity()
        keys = [digest(self._identities[id(backend)], repr(asked)) for _, asked in items]
        unasked = {key: item for key, item in zip(keys, items, strict=True) if key not in self._journal}
        refused: dict[str, Refusal] = {}
        unanswered: list[Unanswered] = []

        def keep(some: Sequence[str]) -> None:
            replies = [] if unanswered else ask([unasked[key][1] for key in some])
            for key, reply in zip(some, replies, strict=False):
                if isinstance(reply, Unanswered):
                    unanswered.append(Unanswered(f"{reply} The question was {unasked[key][0].question!r}."))
                elif isinstance(reply, Refusal):
                    refused[key] = reply
                else:
                    self._journal[key] = reply

        if unasked and backend.remote:
            # Unlike an executor's threads, these do not hold up Ctrl-C until a slow request ends.
            with ThreadPool(backend.concurrency) as pool:
                pool.map(keep, [[key] for key in unasked], chunksize=1)
        else:
            for start in range(0, len(unasked), batch):
                keep(list(unasked)[start : start + batch])
        if unanswered:
            raise unanswered[0]
        return [Unlabelled(str(refused[key])) if key in refused else self._journal[key] for key in keys]


def _lines(reply: str, cut: bool) -> list[str]:
    lines = [_BULLET.sub("", line.strip()) for line in reply.split("\n")[: -1 if cut else None]]
    return [line.encode(errors="replace").decode() for line in lines if line and not line.endswith(":")]
