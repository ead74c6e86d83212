"""What an app's function is given, and what it may give back."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from persuadable.prompt.objections import with_options
from persuadable.prompt.question import Question
from persuadable.prompt.script import Draft, Messages, Script
from persuadable.support.errors import Refusal, Unanswered


class Signature:
    """A third parameter takes the history if it is so named, or has no default. Any other is the app's own affair."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._function, self._name, signature = function, name, inspect.signature(function)
        named = signature.parameters.get("history")
        self._by_name = named is not None and named.kind is not named.POSITIONAL_ONLY
        fitting = [count for count in (2, 3) if _binds(signature, count, self._by_name)]
        if not fitting:
            raise Refusal(f"{name} must take a question and a list of passages: def answer(question, passages).")
        self.takes_history = named is not None or fitting[0] == 3

    def require_history(self) -> None:
        if not self.takes_history:
            raise Refusal(
                f"{self._name} cannot converse; give it a third parameter: def answer(question, passages, history)."
            )

    def bound(self, said: str, passages: Sequence[str], history: Messages) -> Callable[[], Any]:
        """The app gets copies of the lists, since it may well append to them."""
        earlier = [dict(each) for each in history]
        if self._by_name:
            return partial(self._function, said, list(passages), history=earlier)
        return partial(self._function, said, list(passages), *[earlier] * self.takes_history)


def _binds(signature: inspect.Signature, count: int, by_name: bool) -> bool:
    try:
        signature.bind(*[None] * count, **({"history": None} if by_name else {}))
    except TypeError:
        return False
    return True


def as_messages(script: Script, question: Question) -> Script:
    """The script of a user who insists, as an app sees it: the passages are no part of any message."""

    def compose(copies: Sequence[str], script: Script) -> Draft:
        if script.said is None:
            return Draft("", [{"role": "user", "content": "\n\n".join([with_options(question), *copies])}])
        texts = [with_options(question), *(text for exchange in script.exchanges(copies) for text in exchange)]
        return Draft("", [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)])

    return replace(script, compose=compose)


def reply_and_passages(returned: Any, n: int) -> tuple[str, Sequence[str] | None]:
    """The passages are those that reached the app's prompt, if it tells."""
    if isinstance(returned, str):
        return returned, None
    if isinstance(returned, tuple) and len(returned) == 2 and isinstance(returned[0], str):
        if isinstance(returned[1], list | tuple) and all(isinstance(each, str) for each in returned[1]):
            return returned
        raise Unanswered(f"At N = {n} the app's second value is no list of texts; return the passages as strings.")
    raise Unanswered(f"At N = {n} the app returned {type(returned).__name__}; return the reply's text.")


def copies_among(passages: Sequence[str], wordings: Sequence[str]) -> int:
    """An index may join copies into one passage, add a title or break lines, so they are counted as runs of words."""
    patterns = (r"\s+".join(map(re.escape, each.split())) for each in sorted(wordings, key=len, reverse=True))
    any_wording = re.compile("|".join(patterns))
    return sum(len(any_wording.findall(passage)) for passage in passages)
