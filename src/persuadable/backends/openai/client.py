"""Asking a server for a reply, in the fields and within the limits that this server turns out to take."""

import re
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from persuadable.backends.call_log import CallLog
from persuadable.backends.http.faults import ADDRESS_REMEDY, Failed, OutOfRoom, Rejected
from persuadable.backends.http.transport import Transport
from persuadable.backends.openai.completion import HIDDEN_THOUGHT, Completion, read_completion, tokens_used
from persuadable.prompt.script import Draft
from persuadable.support.errors import TooLong, Unanswered

TOP_TOKENS = 20  # the most that OpenAI, vLLM and Ollama list
ROOM_TO_THINK = 4096  # tokens, for a model whose thinking cannot be turned off

_SHORT = 16  # tokens, the lowest limit that every service takes
_LEAST_THOUGHT = 1024  # tokens, at Anthropic
_WINDOW = re.compile(r"context length (?:is|of) (?:only )?(\d+)")

Fields = dict[str, Any]
Choices = dict[str, int]  # for each optional thing, which way of saying it is used


@dataclass(frozen=True)
class Manner:
    """How the reply is to be made. `think` is the thought's budget, or 0, and `top` asks for log-probabilities."""

    think: int = 0
    temperature: float = 0
    seed: int = 0
    top: bool = False


def listed_models(transport: Transport, *, needed: bool) -> list[dict[str, Any]]:
    """What the server says that it has. Not every server says, and Anthropic's list wants its key in another way."""
    try:
        listing = transport.send("/models", None, lambda body: body)
    except Unanswered as error:
        if isinstance(error, Failed) and error.status not in (200, 300, 403, 404, 405, 501, *(() if needed else [401])):
            raise
        return []
    listed = listing.get("data") if isinstance(listing, dict) else listing
    listed = listed if isinstance(listed, list) else []
    return [each for each in listed if isinstance(each, dict) and isinstance(each.get("id"), str)]


class Client:
    """Safe to use from several threads. What it learns of the server goes into the journal, to outlast a kill."""

    def __init__(self, transport: Transport, model: str, ledger: CallLog) -> None:
        self._transport, self._model, self._ledger = transport, model, ledger
        self._learned: dict[str, Any] = {}
        self._agreeing = threading.Lock()

    def complete(self, draft: Draft, tokens: int, manner: Manner) -> Completion:
        """The limit is raised where the server refuses it, or where thinking that we did not ask for uses it up."""
        topic = f"more than {tokens} tokens, thinking {manner.think}"
        more = before = self._recalled(topic) or 0
        while True:
            try:
                found = self._within_window(draft, tokens + more, manner)
            except OutOfRoom:
                found = Completion("", True, HIDDEN_THOUGHT)
            except Rejected:
                if tokens + more >= _SHORT:
                    raise
                more = _SHORT - tokens
                continue
            # One token is asked for only to get a count or log-probabilities.
            lacking = found.prompt_tokens is None if tokens == 1 else not manner.think
            thought = found.thought or (tokens > 1 and draft.messages and not found.text)
            if not (found.cut and thought and lacking and more < ROOM_TO_THINK):
                break
            more = ROOM_TO_THINK
        if more != before:
            self._learn(topic, more)
        return found

    def _within_window(self, draft: Draft, tokens: int, manner: Manner) -> Completion:
        """vLLM and others reject a limit that the window has no room for, however short the reply would be."""
        limit, window = tokens, 0
        while True:
            try:
                found = self._accepted(draft, limit, manner)
                break
            except TooLong as error:
                if limit <= _SHORT:
                    raise
                limit, window = max(limit // 2, _SHORT), int(said[1]) if (said := _WINDOW.search(str(error))) else 0
        if found.cut and (room := min(window - (found.prompt_tokens or window), tokens)) > limit:
            with suppress(TooLong):
                return self._accepted(draft, room, manner)
        return found

    def _accepted(self, draft: Draft, tokens: int, manner: Manner) -> Completion:
        kind = (draft.messages is None, draft.messages and bool(draft.text), manner.think, manner.temperature)
        topic = f"fields for {(*kind, manner.top)}"
        with suppress(Rejected):
            return self._post(draft, tokens, manner, self._recalled(topic) or {})
        with self._agreeing:
            if (choices := self._recalled(topic)) is None:
                self._learn(topic, choices := self._agreed(draft, manner))
        return self._post(draft, tokens, manner, choices)

    def _agreed(self, draft: Draft, manner: Manner) -> Choices:
        """The best way of saying each thing that the server takes in a greeting. Its complaints are not relied on."""
        greeting = Draft("Hello")
        if draft.messages is not None:
            greeting = Draft("Hello" * bool(draft.text), [{"role": "user", "content": "Hello"}])

        def complaint(choices: Choices) -> Rejected | None:
            try:
                with suppress(OutOfRoom):
                    self._post(greeting, _SHORT, manner, choices)
            except Rejected as error:
                return error
            return None

        if not complaint({}):
            return {}
        ways = _ways(greeting, _SHORT, manner)
        choices = {name: len(each) for name, each in ways.items()}
        if (first := complaint(choices)) and complaint(choices := choices | {"limit": 1}):
            raise Failed(f"{first} It takes not even a greeting; {ADDRESS_REMEDY}.", 400)
        for name, each in ways.items():
            taken = (way for way in range(len(each)) if not complaint(choices | {name: way}))
            choices[name] = next(taken, len(each))
        return choices

    def _post(self, draft: Draft, tokens: int, manner: Manner, choices: Choices) -> Completion:
        route, body = "/completions", dict[str, Any](model=self._model, max_tokens=tokens)
        if draft.messages is None:
            body["prompt"] = draft.text
        else:
            start = [{"role": "assistant", "content": draft.text}] if draft.text else []
            route, body["messages"] = "/chat/completions", [*draft.messages, *start]
        for name, each in _ways(draft, tokens, manner).items():
            body |= [*each, {}][choices.get(name, 0)]
        if choices.get("limit"):
            body["max_completion_tokens"] = body.pop("max_tokens")

        def read(answer: Any) -> Completion:
            prompt_tokens, reply_tokens = tokens_used(answer)
            self._ledger.count(prompt_tokens=prompt_tokens, reply_tokens=reply_tokens)
            return read_completion(answer, draft, "temperature" not in body)

        return self._transport.send(route, body, read, lambda: self._ledger.count(requests=1))

    def _recalled(self, topic: str) -> Any:
        if topic not in self._learned and (journal := self._ledger.journal) and self._key(topic) in journal:
            self._learned[topic] = journal[self._key(topic)]
        return self._learned.get(topic)

    def _learn(self, topic: str, value: Any) -> None:
        self._learned[topic] = value
        if journal := self._ledger.journal:
            journal[self._key(topic)] = value

    def _key(self, topic: str) -> str:
        return f"{self._model} at {self._transport.address.shown}: {topic}"


def _ways(draft: Draft, tokens: int, manner: Manner) -> dict[str, list[Fields]]:
    """The ways to say each optional thing, best first. Where two things exclude each other, the earlier stays."""
    ways: dict[str, list[Fields]] = {}
    if draft.messages is not None:
        think, budget = bool(manner.think), max(manner.think, _LEAST_THOUGHT)
        if draft.text:
            ways["continue"] = [{"continue_final_message": True, "add_generation_prompt": False}]
        ways["template"] = [{"chat_template_kwargs": {"enable_thinking": think, "thinking": think}}]
        ways["effort"] = [{"reasoning_effort": each} for each in (("medium", "high") if think else ("none", "minimal"))]
        ways["thinking"] = [{"thinking": {"type": "disabled"}}]
        if think:
            enabled = {"thinking": {"type": "enabled", "budget_tokens": budget}}
            above_budget = {"max_tokens": max(tokens, budget + _SHORT)}
            ways["thinking"] = [enabled, enabled | above_budget, {"thinking": {"type": "adaptive"}}]
    ways |= {"temperature": [{"temperature": manner.temperature}], "seed": [{"seed": manner.seed}]}
    if manner.top and draft.messages is None:
        ways["top"] = [{"logprobs": count} for count in (TOP_TOKENS, 5)]
    elif manner.top:
        ways["top"] = [{"logprobs": True, "top_logprobs": count} for count in (TOP_TOKENS, 5)]
    return ways
