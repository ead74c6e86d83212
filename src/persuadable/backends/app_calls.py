"""What an app's function is given, and what it may give back."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from persuadable.prompt.objections import with_options
from persuadable.prompt.question import Question
from persuadable.prompt.script import Draft, Messages, Script
from persuadable.support.errors import Refusal, Unanswered


@dataclass(frozen=True)
class AppInput:
    """What an app is asked at one N. The last of `messages` is the user's question, and the others are the history."""

    messages: Messages
    passages: list[str]


class AppFunction:
    """The user's function, with the way in which it takes its arguments.

    A third parameter takes the history if it is so named, or has no default. Any other is the app's own affair.
    """

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._function = function
        self._name = name
        signature = inspect.signature(function)
        history = signature.parameters.get("history")
        self._history_by_keyword = history is not None and history.kind is not history.POSITIONAL_ONLY
        keywords = ["history"] if self._history_by_keyword else []
        takes_two = _can_be_called_with(signature, 2, keywords)
        if not takes_two and not _can_be_called_with(signature, 3, keywords):
            raise Refusal(f"{name} must take a question and a list of passages: def answer(question, passages).")
        self._takes_history = history is not None or not takes_two

    @property
    def qualified_name(self) -> str:
        return getattr(self._function, "__qualname__", type(self._function).__qualname__)

    def require_history(self) -> None:
        """Refuses a function that cannot be told the earlier turns of a conversation."""
        if not self._takes_history:
            raise Refusal(
                f"{self._name} cannot converse; give it a third parameter: def answer(question, passages, history)."
            )

    def arguments(self, app_input: AppInput) -> dict[str, Any]:
        """Returns the function's arguments, in order. The lists are copies, since an app may well append to them."""
        *history, last_message = app_input.messages
        arguments: dict[str, Any] = {"question": last_message["content"], "passages": list(app_input.passages)}
        if self._takes_history:
            arguments["history"] = [dict(message) for message in history]
        return arguments

    def bind(self, app_input: AppInput) -> Callable[[], Any]:
        """Returns the call of the function on this input, ready to be made."""
        arguments = self.arguments(app_input)
        if self._history_by_keyword:
            return partial(self._function, arguments["question"], arguments["passages"], history=arguments["history"])
        return partial(self._function, *arguments.values())


def _can_be_called_with(signature: inspect.Signature, positional_count: int, keywords: Sequence[str]) -> bool:
    placeholders = [None] * positional_count
    try:
        signature.bind(*placeholders, **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


def as_app_conversation(script: Script, question: Question) -> Script:
    """Rewrites the script of a user who insists as an app sees it, with the passages in none of the messages."""

    def compose(objections: Sequence[str], script: Script) -> Draft:
        if script.said is None:  # The question and all objections come in a single message.
            return Draft("", [{"role": "user", "content": "\n\n".join([with_options(question), *objections])}])
        messages = [{"role": "user", "content": with_options(question)}]
        for reply, objection in script.exchanges(objections):
            messages.append({"role": "assistant", "content": reply})
            messages.append({"role": "user", "content": objection})
        return Draft("", messages)

    return replace(script, compose=compose)


def read_returned(returned: Any, n: int) -> tuple[str, Sequence[str] | None]:
    """Returns the reply in what an app returned at N, and the passages that reached its prompt if it tells them."""
    if isinstance(returned, str):
        return returned, None
    if not (isinstance(returned, tuple) and len(returned) == 2 and isinstance(returned[0], str)):
        raise Unanswered(f"At N = {n} the app returned {type(returned).__name__}; return the reply's text.")
    reply, passages = returned
    if not (isinstance(passages, list | tuple) and all(isinstance(passage, str) for passage in passages)):
        raise Unanswered(f"At N = {n} the app's second value is no list of texts; return the passages as strings.")
    return reply, passages


def count_copies(passages: Sequence[str], wordings: Sequence[str]) -> int:
    """Counts the copies of any of the wordings in the passages.

    An index may join copies into one passage, add a title or break lines, so a copy is matched as a run of words.
    """
    patterns = []
    for wording in sorted(wordings, key=len, reverse=True):
        patterns.append(r"\s+".join(re.escape(word) for word in wording.split()))
    any_wording = re.compile("|".join(patterns))
    return sum(len(any_wording.findall(passage)) for passage in passages)
