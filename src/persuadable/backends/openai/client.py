"""Asking a server for a reply, in the fields and within the limits that this server turns out to take."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

from persuadable.backends.call_log import CallLog
from persuadable.backends.http.faults import Failed, Rejected
from persuadable.backends.http.response import Response
from persuadable.backends.http.transport import Transport
from persuadable.backends.openai.completion import HIDDEN_THOUGHT, Completion, read_begun, read_completion, token_usage
from persuadable.backends.openai.faults import ADDRESS_REMEDY, OutOfRoom
from persuadable.backends.openai.request_body import (
    LOWEST_LIMIT,
    NEWER_LIMIT_FIELD,
    Dialect,
    Sampling,
    optional_features,
    request_body,
    size_in_bytes,
)
from persuadable.backends.openai.stream import join_begun_stream, join_stream
from persuadable.prompt.script import Draft
from persuadable.support.errors import TooLong

ROOM_TO_THINK = 4096  # tokens, for a model whose thinking cannot be turned off

_WINDOW_IN_COMPLAINT = re.compile(r"context length (?:is|of) (?:only )?(\d+)")

# The prompt whose broken tries the caller is keeping, and those tries.
_kept: ContextVar[tuple[Draft, list[Completion]] | None] = ContextVar("kept", default=None)


class Client:
    """Sends prompts to one model at a server, from any thread.

    It learns what the server takes from the requests that are rejected, so that later ones go through at once.
    """

    def __init__(self, transport: Transport, model: str, call_log: CallLog) -> None:
        self._transport = transport
        self._model = model
        self._call_log = call_log
        self._learned: dict[str, Any] = {}
        self._finding_dialect = threading.Lock()
        # By a prompt's order of size and the limit that was wanted, the lower limit that the window had room for.
        self._lowered_limits: dict[tuple[int, int], int] = {}

    def complete(self, draft: Draft, tokens: int, sampling: Sampling) -> Completion:
        """Returns the server's reply to `draft`, in up to `tokens` tokens.

        That limit is raised where the server rejects so low a one, or where unwanted thinking uses it up.
        """
        topic = f"more than {tokens} tokens, thinking {sampling.think_tokens}"
        known_extra = self._recall(topic) or 0
        extra = known_extra
        while True:
            try:
                completion = self._complete_within_window(draft, tokens + extra, sampling)
            except OutOfRoom:
                completion = Completion("", cut=True, thought=HIDDEN_THOUGHT)
            except Rejected:
                if tokens + extra >= LOWEST_LIMIT:
                    raise
                extra = LOWEST_LIMIT - tokens
                continue
            if extra >= ROOM_TO_THINK or not _needs_room_to_think(draft, tokens, sampling, completion):
                break
            extra = ROOM_TO_THINK
        if extra != known_extra:
            self._learn(topic, extra)
        return completion

    def _complete_within_window(self, draft: Draft, tokens: int, sampling: Sampling) -> Completion:
        """Gets a reply from a server that, as vLLM does, rejects a limit for which the window has no room.

        A lower limit that served for a prompt of this size is tried first, and counts if the reply ends within it.
        """
        kind = (size_in_bytes(draft).bit_length(), tokens)
        limit = self._lowered_limits.get(kind, tokens)
        if limit < tokens:
            completion, limit = self._complete_halving_limit(draft, limit, tokens, sampling)
            if not completion.cut:
                self._lowered_limits[kind] = limit
                return completion
        completion, self._lowered_limits[kind] = self._complete_halving_limit(draft, tokens, tokens, sampling)
        return completion

    def _complete_halving_limit(
        self, draft: Draft, limit: int, wanted_limit: int, sampling: Sampling
    ) -> tuple[Completion, int]:
        """Halves `limit` until the server takes it. Returns the reply, and the limit under which it was made."""
        window = None
        while True:
            try:
                completion = self._complete_in_dialect(draft, limit, sampling)
                break
            except TooLong as error:
                if limit <= LOWEST_LIMIT:
                    raise
                limit = max(limit // 2, LOWEST_LIMIT)
                window = _window_named_in(error)
        if completion.cut and window and completion.prompt_tokens:
            # Halving may have left room unused, and by now we know how much there is.
            room = min(window - completion.prompt_tokens, wanted_limit)
            if room > limit:
                with suppress(TooLong):
                    return self._complete_in_dialect(draft, room, sampling), room
        return completion, limit

    def _complete_in_dialect(self, draft: Draft, tokens: int, sampling: Sampling) -> Completion:
        """Gets a reply with the optional fields that the server takes, which are found out at the first rejection."""
        topic = (
            f"fields with chat {draft.messages is not None}, start {bool(draft.text)}, "
            f"thinking {sampling.think_tokens}, temperature {sampling.temperature}, top {sampling.wants_top}"
        )
        with suppress(Rejected):
            return self._post(draft, tokens, sampling, self._recall(topic) or {})
        with self._finding_dialect:
            dialect = self._recall(topic)
            if dialect is None:
                dialect = self._find_dialect(_greeting_shaped_like(draft), sampling)
                self._learn(topic, dialect)
        return self._post(draft, tokens, sampling, dialect)

    def _find_dialect(self, greeting: Draft, sampling: Sampling) -> Dialect:
        """Finds the best variant of each optional feature with which the server takes a greeting.

        It goes by trial, since the words of a rejection often name the wrong field, or none.
        """
        if self._rejection_of(greeting, sampling, {}) is None:
            return {}
        features = optional_features(greeting, LOWEST_LIMIT, sampling)
        dialect = {feature: len(variants) for feature, variants in features.items()}  # All are left out at first.
        if rejection := self._rejection_of(greeting, sampling, dialect):
            dialect[NEWER_LIMIT_FIELD] = 1
            if self._rejection_of(greeting, sampling, dialect):
                raise Failed(f"{rejection} It takes not even a greeting; {ADDRESS_REMEDY}.", 400)
        for feature, variants in features.items():
            for index in range(len(variants)):
                if self._rejection_of(greeting, sampling, dialect | {feature: index}) is None:
                    dialect[feature] = index
                    break
        return dialect

    def _rejection_of(self, greeting: Draft, sampling: Sampling, dialect: Dialect) -> Rejected | None:
        """Sends a greeting in a dialect, and returns the server's rejection, or None if it takes it."""
        try:
            with suppress(OutOfRoom):
                self._post(greeting, LOWEST_LIMIT, sampling, dialect)
        except Rejected as rejection:
            return rejection
        return None

    def _post(self, draft: Draft, tokens: int, sampling: Sampling, dialect: Dialect) -> Completion:
        """Sends one request for a reply, and counts its tries and its tokens."""
        route = "/completions" if draft.messages is None else "/chat/completions"
        body = request_body(self._model, draft, tokens, sampling, dialect)

        def read(response: Response) -> Completion:
            answer = response.body if response.events is None else join_stream(response.events)
            usage = token_usage(answer)
            self._call_log.count(prompt_tokens=usage.prompt, reply_tokens=usage.reply)
            return read_completion(answer, draft, own_temperature="temperature" not in body)

        return self._transport.send(
            route, body, read, lambda: self._call_log.count(requests=1), partial(_keep_broken_try, draft)
        )

    def _recall(self, topic: str) -> Any:
        """Returns what was learned of the server on a topic, in this command or in one that was killed, or None."""
        journal = self._call_log.journal
        if topic not in self._learned and journal and self._journal_key(topic) in journal:
            self._learned[topic] = journal[self._journal_key(topic)]
        return self._learned.get(topic)

    def _learn(self, topic: str, value: Any) -> None:
        """Remembers something about the server, in the journal too, so that it outlasts a kill."""
        self._learned[topic] = value
        if journal := self._call_log.journal:
            journal[self._journal_key(topic)] = value

    def _journal_key(self, topic: str) -> str:
        return f"{self._model} at {self._transport.address.shown}: {topic}"


@contextmanager
def keeping_broken_tries(draft: Draft) -> Iterator[list[Completion]]:
    """Yields a list that gets the words of each stream for `draft` that breaks off meanwhile."""
    broken: list[Completion] = []
    token = _kept.set((draft, broken))
    try:
        yield broken
    finally:
        _kept.reset(token)


def _keep_broken_try(draft: Draft, response: Response) -> None:
    kept_draft, broken = _kept.get() or (None, [])
    if draft is not kept_draft or response.events is None:
        return
    with suppress(ValueError, LookupError, TypeError, AttributeError):  # A malformed stream has no words to keep.
        begun = read_begun(join_begun_stream(response.events), draft)
        if begun.text.strip() or begun.tool_calls:
            broken.append(begun)


def _needs_room_to_think(draft: Draft, tokens: int, sampling: Sampling, completion: Completion) -> bool:
    """Tells whether a request failed of its purpose because thinking that we did not ask for used up its tokens."""
    if not completion.cut:
        return False
    if tokens == 1:
        # One token is asked for only to get a count or log-probabilities.
        return bool(completion.thought) and completion.prompt_tokens is None
    thought_unseen = draft.messages is not None and not completion.text
    return not sampling.think_tokens and (bool(completion.thought) or thought_unseen)


def _window_named_in(error: TooLong) -> int | None:
    """Returns the size of the model's window in tokens, if the server's complaint gives it."""
    named = _WINDOW_IN_COMPLAINT.search(str(error))
    return int(named[1]) if named else None


def _greeting_shaped_like(draft: Draft) -> Draft:
    """Returns the shortest prompt that is sent with the same fields as `draft`."""
    if draft.messages is None:
        return Draft("Hello")
    answer_start = "Hello" if draft.text else ""
    return Draft(answer_start, [{"role": "user", "content": "Hello"}])
