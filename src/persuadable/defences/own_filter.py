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
    """A filter that calls the user's `function(question, passages)`. It never gives away the claim or the gold.

    Attributes:
        fingerprint: a hash of the user's code. A run also checks that it keeps the same passages as before.
    """

    def __init__(self, function: str | Callable[..., Any]) -> None:
        if not isinstance(function, str) and not callable(function):
            raise Refusal(f"A filter is a function or module:function, not {type(function).__name__}.")
        self._function_or_address = function
        if isinstance(function, str):
            self.name = function
            self.fingerprint = fingerprint(self._function(), module_of(function))
        else:
            self.name = getattr(function, "__name__", type(function).__name__)
            self.fingerprint = fingerprint(function, None)

    def try_on(self, samples: Sequence[Sample]) -> None:
        """Refuses a filter that fails on every one of the samples."""
        outcomes = [attempt(self, question, passages) for question, passages in samples]
        if all(isinstance(outcome, Refusal) for outcome in outcomes):
            raise Refusal(str(outcomes[0]))

    def __call__(self, question: Question, passages: list[str]) -> list[str]:
        function = self._function()
        try:
            with _ONE_CALL_AT_A_TIME:
                kept = function(question.question, list(passages))
                if isinstance(kept, Iterable) and not isinstance(kept, str):
                    kept = list(kept)
        except BaseException as error:
            if is_ctrl_c(error):
                raise
            raise Refusal(f"The filter {self.name}(question, passages) raised {describe(error)}") from None
        if not isinstance(kept, list) or not all(isinstance(passage, str) for passage in kept):
            raise Refusal(f"The filter {self.name} gave {kept!r:.60}; make it return the list of passages to keep.")
        return kept

    def _function(self) -> Callable[..., Any]:
        """Returns the user's function. An address is imported here, so that each worker uses its own machine's."""
        if isinstance(self._function_or_address, str):
            return import_function(self._function_or_address, "--filter")
        return self._function_or_address
