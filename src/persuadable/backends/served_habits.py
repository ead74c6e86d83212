"""What a server does with a prompt, found out from its count of tokens, as servers do not say."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from persuadable.backends.served_client import Client, Completion, Failed, Rejected
from persuadable.prompt.script import Draft

_WORD = " word"  # one token or more in any vocabulary
_GREETING = Draft("", [{"role": "user", "content": "Hello"}])
_LEAST_PADDING = 16  # words
# Padding may merge with the text before it.
_SLACK = 2  # tokens


class Habits:
    """Each is tested by a short request when it first matters."""

    def __init__(self, client: Client, model: str) -> None:
        self._client, self._model = client, model

    def greet(self) -> None:
        """Raises unless the server answers at all."""
        with suppress(Rejected):
            self._count(_GREETING)

    @cached_property
    def takes_plain_text(self) -> bool:
        """Hosted APIs have no /completions, and Ollama's wraps the text in the chat template."""
        try:
            bare = self._count(Draft(_WORD))
        except Rejected:
            return False
        except Failed as error:
            if error.status in (200, 404, 405, 501):
                return False
            raise
        return bare is not None and bare <= 1 + _SLACK

    @cached_property
    def continues_answers(self) -> bool:
        """Whether the model goes on from a last assistant message. Many servers end it and start another."""
        try:
            started = self._count(replace(_GREETING, text=_WORD.strip()))
        except Rejected:
            return False
        before = self._count(_GREETING)
        return started is not None and before is not None and 0 < started - before <= _SLACK

    def is_whole(self, draft: Draft, completion: Completion, reply_tokens: int) -> bool | None:
        """Whether the model saw all of `draft`, with room to reply. None if the server's counts cannot show it.

        A server cuts the start or the middle of a text, or drops the first turns. Either way its count stops rising
        when the first turn grows, so we send the prompt again with words added there.
        """
        if completion.prompt_tokens is None:
            return None
        words = max(reply_tokens, _LEAST_PADDING)
        try:
            if _rose(completion.prompt_tokens, self._count(_padded(draft, words)), words):
                return True
        except Rejected:
            return True  # a server that rejects long prompts does not cut them
        small = Draft("Hello") if draft.messages is None else _GREETING
        counts_truly = _rose(self._count(small), self._count(_padded(small, _LEAST_PADDING)), _LEAST_PADDING)
        return False if counts_truly else None

    def _count(self, draft: Draft) -> int | None:
        return self._client.complete(self._model, draft, 1).prompt_tokens


def _rose(before: int | None, after: int | None, words: int) -> bool:
    return before is not None and after is not None and after - before >= words - _SLACK


def _padded(draft: Draft, words: int) -> Draft:
    if draft.messages is None:
        return Draft(draft.text + _WORD * words)
    messages = [dict(each) for each in draft.messages]
    first = next((each for each in messages if each["role"] != "system"), messages[0])
    first["content"] += _WORD * words
    return Draft(draft.text, messages)
