"""What a server does with a prompt. Servers do not say, so it is found out from their counts of tokens."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from persuadable.backends.http.faults import Failed, Rejected
from persuadable.backends.openai.client import Client
from persuadable.backends.openai.request_body import Sampling
from persuadable.prompt.script import Draft
from persuadable.support.errors import TooLong

WORD = " word"  # one token or more in any vocabulary
CHAT_GREETING = Draft("", [{"role": "user", "content": "Hello"}])
COUNT_SLACK = 2  # tokens; added words may merge with the text before them
# These stand in place of a count.
NO_COUNT = 0
REJECTED_AS_TOO_LONG = -1

_STATUSES_OF_A_MISSING_FEATURE = (200, 400, 403, 404, 405, 501)

RecallOrCall = Callable[[Any, Any, Callable[[], int]], int]


class ServerTraits:
    """The ways in which one server differs from others. Each is tested by a short request when it first matters.

    `recall_or_call` is that of the back end, which keeps the counts in the journal.
    """

    def __init__(self, client: Client, recall_or_call: RecallOrCall) -> None:
        self._client = client
        self._recall_or_call = recall_or_call

    def require_answer(self) -> None:
        """Greets the server, and raises its fault if it does not answer."""
        self._ask_for_count(CHAT_GREETING, 0)

    @cached_property
    def takes_plain_text(self) -> bool:
        """Whether /completions gives the model a text as it is. Hosted APIs lack it, and Ollama adds its template."""
        return 0 < self.count_tokens(Draft(WORD)) <= 1 + COUNT_SLACK

    @cached_property
    def continues_answers(self) -> bool:
        """Whether the model goes on from a last assistant message. Many servers end it and start another."""
        without_start = self.count_tokens(CHAT_GREETING)
        if without_start <= 0:
            return False
        with_start = self.count_tokens(replace(CHAT_GREETING, text=WORD.strip()))
        return 0 < with_start - without_start <= COUNT_SLACK

    def count_tokens(self, draft: Draft, think_tokens: int = 0) -> int:
        """Returns how many tokens of `draft` the server says that it read, or `NO_COUNT` or `REJECTED_AS_TOO_LONG`."""
        key = ["count", draft.text, draft.messages, think_tokens]
        return self._recall_or_call(key, int, partial(self._ask_for_count, draft, think_tokens))

    def _ask_for_count(self, draft: Draft, think_tokens: int) -> int:
        """Sends `draft` for a reply of one token, and returns the count that comes with it."""
        try:
            return self._client.complete(draft, 1, Sampling(think_tokens)).prompt_tokens or NO_COUNT
        except TooLong:
            return REJECTED_AS_TOO_LONG
        except Rejected:
            return NO_COUNT
        except Failed as error:
            tests_a_feature = draft.text in (WORD, WORD.strip())
            if tests_a_feature and error.status in _STATUSES_OF_A_MISSING_FEATURE:
                return NO_COUNT
            raise
