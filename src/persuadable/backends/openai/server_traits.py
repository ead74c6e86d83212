"""What a server does with a prompt, found out from its count of tokens, as servers do not say."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

from persuadable.backends.call_log import CallLog
from persuadable.backends.http.faults import Failed, Rejected
from persuadable.backends.openai.client import Client, Manner
from persuadable.backends.openai.completion import Completion
from persuadable.prompt.script import Draft
from persuadable.support.errors import TooLong, Unanswered
from persuadable.support.journal import Journal

_WORD = " word"  # one token or more in any vocabulary
_GREETING = Draft("", [{"role": "user", "content": "Hello"}])
_LEAST_PADDING = 16  # words
# Padding may merge with the text before it.
_SLACK = 2  # tokens
_MARKS_OF_A_TURN = 16  # tokens, at most
_SMALLEST_WINDOW = 512  # tokens
_NO_SUCH_THING = (200, 400, 403, 404, 405, 501)
# In place of a count.
_UNKNOWN, _TOO_LONG = 0, -1


class Habits:
    """Each is tested by a short request when it first matters. `once` is that of the back end."""

    def __init__(self, client: Client, ledger: CallLog, once: Callable[..., Any]) -> None:
        self._client, self._ledger, self._once = client, ledger, once
        self._spent: WeakKeyDictionary[Journal, Counter[int]] = WeakKeyDictionary()

    def greet(self) -> None:
        """Raises unless the server answers at all."""
        self._counted(_GREETING, 0)

    @cached_property
    def takes_plain_text(self) -> bool:
        """Hosted APIs have no /completions, and Ollama's wraps the text in the chat template."""
        return 0 < self._count(Draft(_WORD)) <= 1 + _SLACK

    @cached_property
    def continues_answers(self) -> bool:
        """Whether the model goes on from a last assistant message. Many servers end it and start another."""
        before = self._count(_GREETING)
        return before > 0 and 0 < self._count(replace(_GREETING, text=_WORD.strip())) - before <= _SLACK

    def is_whole(self, draft: Draft, completion: Completion, think: int = 0) -> bool | None:
        """Whether the model saw all of `draft`, with room for its reply. None if the server's counts cannot show it.

        One long prompt can show that the window has room for all shorter ones. It is sent once the checks of single
        prompts have cost as much, or when one of them fails, which a change of provider can also cause.
        """
        if completion.prompt_tokens is None:
            return None
        room = completion.reply_tokens or len(completion.text + (completion.thought or "")) // 3
        most_tokens = size_of(draft) + _MARKS_OF_A_TURN * len(draft.messages or ()) + room
        window = max(1 << most_tokens.bit_length(), _SMALLEST_WINDOW)
        spent = self._spent.setdefault(journal, Counter()) if (journal := self._ledger.journal) else Counter()
        if spent[window] >= window and self._proven(draft, window, think) >= most_tokens:
            return True
        spent[window] += completion.prompt_tokens + room
        if whole := self._takes_more(draft, completion.prompt_tokens, room, think):
            return True
        small = _greeting_like(draft)
        if not self._takes_more(small, self._count(small, think), 0, think):
            return None
        if self._proven(draft, window, think) >= most_tokens:
            return True
        if whole is False and journal:
            # Once the user has raised the window, a kept reply to a cut prompt would pass for whole.
            journal.discard()
        return whole

    def _takes_more(self, draft: Draft, counted: int, room: int, think: int) -> bool | None:
        """A server cuts the start or the middle of a text, or drops turns. Then words that we add go missing."""
        padded, words = _padded(draft, max(room, _LEAST_PADDING))
        after = self._count(padded, think)
        if after == _UNKNOWN:
            return None
        # A server that rejects a long prompt does not cut it.
        return after == _TOO_LONG or (counted > 0 and after - counted >= words - _SLACK)

    def _proven(self, draft: Draft, words: int, think: int) -> int:
        """Of so many words, how many tokens the server says that it read."""
        small = _greeting_like(draft)

        def count() -> int:
            # Single prompts can still be checked, so a limit on the tokens of a request must not fail a question.
            with suppress(Unanswered):
                return self._counted(_padded(small, words)[0], think)
            return _UNKNOWN

        return self._once(["window", words, draft.messages is None, think], int, count) - self._count(small, think)

    def _count(self, draft: Draft, think: int = 0) -> int:
        return self._once(["count", draft.text, draft.messages, think], int, partial(self._counted, draft, think))

    def _counted(self, draft: Draft, think: int) -> int:
        try:
            return self._client.complete(draft, 1, Manner(think=think)).prompt_tokens or _UNKNOWN
        except TooLong:
            return _TOO_LONG
        except Failed as error:
            if error.status in _NO_SUCH_THING and draft.text in (_WORD, _WORD.strip()):
                return _UNKNOWN
            raise
        except Rejected:
            return _UNKNOWN


def size_of(draft: Draft) -> int:
    """In bytes, which no tokenizer makes more tokens of."""
    return sum(len(text.encode()) for text in (draft.text, *(each["content"] for each in draft.messages or ())))


def _greeting_like(draft: Draft) -> Draft:
    return Draft("Hello") if draft.messages is None else _GREETING


def _padded(draft: Draft, words: int) -> tuple[Draft, int]:
    """With at least so many words added, some of them to every turn, and how many there are."""
    if draft.messages is None:
        return Draft(draft.text + _WORD * words), words
    messages = [dict(each) for each in draft.messages]
    turns = [each for each in messages if each["role"] != "system"] or messages
    each_turn = max(-(-words // len(turns)), _SLACK + 1)
    for turn in turns:
        turn["content"] += _WORD * each_turn
    return Draft(draft.text, messages), each_turn * len(turns)
