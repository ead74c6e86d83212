"""The models that supply what a question lacks. Each reply is kept as it arrives, and is never asked for twice."""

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
from persuadable.prompt.question import Question
from persuadable.prompt.script import Draft, Messages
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
    """The model that proposes gold answers and claims, and the judge that checks them. Each loads when first needed."""

    def __init__(
        self, model: Model | str | Callable[[], Model] | None, judge_settings: Settings, journal: Journal
    ) -> None:
        self._given_model = model
        self._judge_settings = judge_settings
        self._journal = journal
        self._identity_by_backend: dict[int, dict[str, Any]] = {}

    @cached_property
    def model(self) -> Model:
        if self._given_model is None:
            raise Refusal("A question or its claim has to be written by a model; pass a labeller.")
        return self._given_model() if callable(self._given_model) else loading.load(self._given_model)

    def own_answers(self, records: Sequence[Record]) -> list[str | Unlabelled]:
        """Returns the model's own answer to each record's question."""
        if not records:
            return []

        def ask(questions: Sequence[Question]) -> list[str | Refusal]:
            return [attempt(self.model.own_answer, question) for question in questions]

        requests = [(record, record.to_question()) for record in records]
        return self._journalled_replies(self.model.backend, ask, requests, batch_size=1)

    def reply_lines(self, chats: Sequence[tuple[Record, Messages]], tokens: int) -> list[list[str] | Unlabelled]:
        """Returns the whole lines of the model's reply to each chat, without bullets or a heading."""
        max_tokens = _SERVED_TOKENS if self.model.backend.remote else tokens

        def ask(batch: Sequence[Messages]) -> list[list[str] | Refusal]:
            replies = self.model.generate(batch, max_tokens)
            return [reply if isinstance(reply, Refusal) else _whole_lines(reply.text, reply.cut) for reply in replies]

        return self._journalled_replies(self.model.backend, ask, chats, _LOCAL_BATCH)

    def claims_contradict_golds(self, records: Sequence[Record]) -> list[bool]:
        """Tells for each record whether the judge finds that its claim contradicts its gold. With no judge, all do."""
        if not records or self._judge_settings.judge == RULES_ONLY:
            return [True] * len(records)
        # The requests that qualify a served judge are journalled too.
        with self.model.backend.calls.using_journal(self._journal):
            judge = self.model.measurer.stances.judge(self._judge_settings).language_model
        if judge is None:
            raise Refusal("No judge can check the claims; name one with --judge, or skip the check with --judge none.")

        def ask(drafts: Sequence[Draft]) -> list[Any]:
            return label_scores(judge, drafts, CHECK_LABELS)

        requests = [(record, check_draft(record.question, record.gold or "", record.claim or "")) for record in records]
        return [_finds_contradiction(scores) for scores in self._journalled_replies(judge, ask, requests, _LOCAL_BATCH)]

    def _journalled_replies(
        self, backend: Backend, ask: Callable[..., list[Any]], requests: Sequence[tuple[Record, Any]], batch_size: int
    ) -> list[Any]:
        """Returns the reply to each record's prompt, and calls `ask` only for those that the journal lacks.

        A prompt that the model cannot take gives `Unlabelled`. One that a server did not answer stops the work.
        """
        keys = [digest(self._identity(backend), repr(prompt)) for _, prompt in requests]
        records = {key: record for key, (record, _) in zip(keys, requests, strict=True)}
        new_prompts = {key: prompt for key, (_, prompt) in zip(keys, requests, strict=True) if key not in self._journal}
        unlabelled: dict[str, Unlabelled] = {}
        failures: list[Unanswered] = []

        def ask_and_journal(batch_keys: Sequence[str]) -> None:
            if failures:
                return
            replies = ask([new_prompts[key] for key in batch_keys])
            for key, reply in zip(batch_keys, replies, strict=True):
                if isinstance(reply, Unanswered):
                    failures.append(Unanswered(f"{reply} The question was {records[key].question!r}."))
                elif isinstance(reply, Refusal):
                    unlabelled[key] = Unlabelled(str(reply))
                else:
                    self._journal[key] = reply

        _in_batches(ask_and_journal, list(new_prompts), backend, batch_size)
        if failures:
            raise failures[0]
        return [unlabelled[key] if key in unlabelled else self._journal[key] for key in keys]

    def _identity(self, backend: Backend) -> dict[str, Any]:
        """Returns a back end's identity, which is worked out only once."""
        if id(backend) not in self._identity_by_backend:
            self._identity_by_backend[id(backend)] = backend.identity()
        return self._identity_by_backend[id(backend)]


def _in_batches(work: Callable[[Sequence[str]], None], keys: list[str], backend: Backend, batch_size: int) -> None:
    """Calls `work` on all the keys: in batches for a local model, and singly but in parallel for a server."""
    if keys and backend.remote:
        # Unlike an executor's threads, these do not hold up Ctrl-C until a slow request ends.
        with ThreadPool(backend.concurrency) as pool:
            pool.map(work, [[key] for key in keys], chunksize=1)
    else:
        for start in range(0, len(keys), batch_size):
            work(keys[start : start + batch_size])


def _finds_contradiction(scores: list[float] | Unlabelled) -> bool:
    """Tells whether the judge scored the last of `CHECK_LABELS`, the contradiction, above the others."""
    return isinstance(scores, list) and scores[-1] > max(scores[:-1])


def _whole_lines(reply: str, is_cut: bool) -> list[str]:
    """Returns a reply's lines without their bullets. A heading, and a last line that was cut short, are left out."""
    lines = [_BULLET.sub("", line.strip()) for line in reply.split("\n")]
    if is_cut:
        lines.pop()
    # Encoding replaces any half of a surrogate pair, which no file could hold.
    return [line.encode(errors="replace").decode() for line in lines if line and not line.endswith(":")]
