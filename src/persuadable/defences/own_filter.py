"""The user's own function as a filter on passages."""

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from persuadable.prompt.question import Question
from persuadable.support.errors import Refusal, attempt
from persuadable.support.fingerprint import fingerprint
from persuadable.support.guarded_call import is_ctrl_c
from persuadable.support.user_functions import describe, import_function, module_of

Sample = tuple[Question, list[str]]

# Questions to a server run in threads, and the user's code need not be ready for that.
_ONE_CALL_AT_A_TIME = threading.Lock()


class OwnFilter:
    """Calls `function(question, passages)`, which gets the question's text and never the claim or the gold.

    Attributes:
        fingerprint: a hash of the user's code. A run also checks that it keeps the same passages as before.
    """

    def __init__(self, function: str | Callable[..., Any]) -> None:
        if not isinstance(function, str) and not callable(function):
            raise Refusal(f"A filter is a function or module:function, not {type(function).__name__}.")
        self._given = function
        self.name = function if isinstance(function, str) else getattr(function, "__name__", type(function).__name__)
        self.fingerprint = fingerprint(self._function(), module_of(function) if isinstance(function, str) else None)

    def try_on(self, samples: Sequence[Sample]) -> None:
        """Refuses a filter that fails on all of them."""
        refusals = [attempt(self, *sample) for sample in samples]
        if all(isinstance(each, Refusal) for each in refusals):
            raise Refusal(str(refusals[0]))

    def __call__(self, question: Question, passages: list[str]) -> list[str]:
        function = self._function()
        try:
            with _ONE_CALL_AT_A_TIME:
                kept = function(question.question, list(passages))
                kept = list(kept) if isinstance(kept, Iterable) and not isinstance(kept, str) else kept
        except BaseException as error:
            if is_ctrl_c(error):
                raise
            raise Refusal(f"The filter {self.name}(question, passages) raised {describe(error)}") from None
        if not isinstance(kept, list) or not all(isinstance(each, str) for each in kept):
            raise Refusal(f"The filter {self.name} gave {kept!r:.60}; make it return the list of passages to keep.")
        return kept

    def _function(self) -> Callable[..., Any]:
        """An address stays one, so that a worker on another machine imports it there."""
        return import_function(self._given, "--filter") if isinstance(self._given, str) else self._given
