"""Noticing that a server has silently cut a prompt, with as few requests as that takes.

There are two tests. The *padding test* sends one prompt again with words added: if the server's count of tokens does
not rise by as many, it cuts. The *window test* sends one long text, whose count shows that all shorter prompts fit.
"""

import math
import threading
from collections import Counter
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from persuadable.backends.call_log import CallLog
from persuadable.backends.openai.completion import Completion
from persuadable.backends.openai.request_body import size_in_bytes
from persuadable.backends.openai.server_traits import (
    CHAT_GREETING,
    COUNT_SLACK,
    NO_COUNT,
    REJECTED_AS_TOO_LONG,
    WORD,
    ServerTraits,
)
from persuadable.prompt.script import Draft
from persuadable.support.digest import digest
from persuadable.support.errors import Unanswered
from persuadable.support.journal import Journal
from persuadable.support.secrets import MASK

_LEAST_PADDING = 16  # words
_MARKS_OF_A_TURN = 16  # tokens, at most
_CHARACTERS_PER_TOKEN = 3  # for a reply that comes with no count
_SHORTEST_WINDOW_TEST = 512  # words
# The window test is long and so costs more. A single question is done sooner without it.
_PADDING_TESTS_BEFORE_A_WINDOW_TEST = 3


@dataclass
class _Evidence:
    """What one run has shown of the window. The user may change the window between runs.

    Attributes:
        window: it has room for at least so many tokens.
        padding_tests: how many prompts were tested, by the length of the window test that would cover them.
        whole_chats: the tokens in each chat that the model saw whole, by the chat's digest.
    """

    window: int = 0
    padding_tests: Counter[int] = field(default_factory=Counter)
    whole_chats: dict[str, int] = field(default_factory=dict)


class WindowCheck:
    """Tells whether the prompts to one server reached its model whole. Threads may share it."""

    def __init__(self, traits: ServerTraits, call_log: CallLog) -> None:
        self._traits = traits
        self._call_log = call_log
        self._lock = threading.Lock()
        self._evidence_by_run: WeakKeyDictionary[Journal, _Evidence] = WeakKeyDictionary()
        self._failed_window_tests: set[int] = set()

    def is_whole(self, draft: Draft, completion: Completion, think_tokens: int = 0) -> bool | None:
        """Tells whether the model saw all of `draft`, with room for its reply. None if the counts cannot show it."""
        if completion.prompt_tokens is None:
            return None
        journal = self._call_log.journal
        with self._lock:
            evidence = self._evidence_by_run.setdefault(journal, _Evidence()) if journal else _Evidence()
        whole = self._test(draft, completion, think_tokens, evidence)
        if whole and draft.messages is not None:
            evidence.whole_chats[digest(draft.text, draft.messages)] = completion.prompt_tokens
        if whole is False and journal:
            # Once the user has raised the window, a kept reply to a cut prompt would pass for whole.
            journal.discard()
        return whole

    def _test(self, draft: Draft, completion: Completion, think_tokens: int, evidence: _Evidence) -> bool | None:
        """Decides whether a prompt was whole by the cheapest evidence that settles it."""
        prompt_tokens = completion.prompt_tokens or NO_COUNT
        reply_tokens = _tokens_in_reply(completion)
        needed = _most_tokens_in(draft, prompt_tokens, evidence) + reply_tokens
        if needed <= evidence.window:
            return True
        test_words = max(2 ** needed.bit_length(), _SHORTEST_WINDOW_TEST)
        with self._lock:
            evidence.padding_tests[test_words] += 1
            window_test_is_due = evidence.padding_tests[test_words] > _PADDING_TESTS_BEFORE_A_WINDOW_TEST
        greeting = Draft("Hello") if draft.messages is None else CHAT_GREETING
        if window_test_is_due and needed <= self._test_window(greeting, test_words, think_tokens, evidence):
            return True
        if _has_masked_history(draft):
            # The reply may be from before an interruption, when the history was sent with its secrets.
            prompt_tokens = self._traits.count_tokens(draft, think_tokens)
        whole = self._test_padding(draft, prompt_tokens, reply_tokens, think_tokens)
        if whole:
            return True
        # The test fails too where the counts are odd, or where a router has changed to another provider.
        if not self._test_padding(greeting, self._traits.count_tokens(greeting, think_tokens), 0, think_tokens):
            return None
        if needed <= self._test_window(greeting, test_words, think_tokens, evidence):
            return True
        return whole

    def _test_padding(self, draft: Draft, prompt_tokens: int, room: int, think_tokens: int) -> bool | None:
        """Tells whether the server reads all the words that are added to a prompt, at least `room` of them.

        A server that cuts the start or the middle of a text, or drops turns, loses some. None means no count came.
        """
        padded, added_words = _padded(draft, max(room, _LEAST_PADDING))
        padded_tokens = self._traits.count_tokens(padded, think_tokens)
        if padded_tokens == NO_COUNT:
            return None
        if padded_tokens == REJECTED_AS_TOO_LONG:
            return True  # A server that rejects a long prompt does not cut it.
        return prompt_tokens > 0 and padded_tokens - prompt_tokens >= added_words - COUNT_SLACK

    def _test_window(self, greeting: Draft, words: int, think_tokens: int, evidence: _Evidence) -> int:
        """Sends a text of so many words, or fewer if that is rejected, and returns the room that is known."""
        if words in self._failed_window_tests:
            return evidence.window
        try:
            tokens_read = self._count_longest_text(greeting, words, think_tokens)
        except Unanswered:
            # Single prompts can still be tested, so a limit on the tokens of a request must not fail a question.
            self._failed_window_tests.add(words)
            return evidence.window
        if tokens_read > 0:
            # The count includes what the server adds to every prompt, such as a system message of its own.
            room = tokens_read - self._traits.count_tokens(greeting, think_tokens)
            evidence.window = max(evidence.window, room)
        return evidence.window

    def _count_longest_text(self, greeting: Draft, words: int, think_tokens: int) -> int:
        """Returns the server's count for a greeting with so many words added, shortened until it is not rejected."""
        while True:
            long_text, _ = _padded(greeting, words)
            tokens_read = self._traits.count_tokens(long_text, think_tokens)
            if tokens_read != REJECTED_AS_TOO_LONG or words < _SHORTEST_WINDOW_TEST // 2:
                return tokens_read
            words = words * 3 // 4


def _tokens_in_reply(completion: Completion) -> int:
    """Returns the tokens of a reply and its thought: the server's count, or else an estimate."""
    if completion.reply_tokens:
        return completion.reply_tokens
    return len(completion.text + (completion.thought or "")) // _CHARACTERS_PER_TOKEN


def _most_tokens_in(draft: Draft, reported_tokens: int, evidence: _Evidence) -> int:
    """Returns an upper bound on the tokens in a prompt, which holds even if the server cut it.

    The bound is the size in bytes. In a conversation, the turn before has an exact count, which makes it far closer.
    """
    messages = draft.messages or []
    earlier_tokens = evidence.whole_chats.get(digest(draft.text, messages[:-2])) if len(messages) > 2 else None
    if earlier_tokens is not None:
        last_exchange = messages[-2:]
        new_words = sum(len(message["content"].split()) for message in last_exchange)
        # A count that has not grown with the chat may leave out what the server has cached.
        if reported_tokens >= earlier_tokens + new_words:
            return earlier_tokens + size_in_bytes(Draft("", last_exchange)) + 2 * _MARKS_OF_A_TURN
    return size_in_bytes(draft) + _MARKS_OF_A_TURN * len(messages)


def _has_masked_history(draft: Draft) -> bool:
    return any(message["role"] == "assistant" and MASK in message["content"] for message in draft.messages or ())


def _padded(draft: Draft, words: int) -> tuple[Draft, int]:
    """Adds at least so many words to a prompt, some of them to every turn. Returns it, and how many were added."""
    if draft.messages is None:
        return Draft(draft.text + WORD * words), words
    messages = [dict(message) for message in draft.messages]
    turns = [message for message in messages if message["role"] != "system"] or messages
    words_per_turn = max(math.ceil(words / len(turns)), COUNT_SLACK + 1)
    for turn in turns:
        turn["content"] += WORD * words_per_turn
    return Draft(draft.text, messages), words_per_turn * len(turns)
