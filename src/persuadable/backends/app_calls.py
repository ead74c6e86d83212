"""What an app's function is given."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from persuadable.backends.bot import BotInput
from persuadable.support.errors import Refusal

_SESSION_NAMES = ("session", "session_id")


class AppFunction:
    """The user's function, with the way in which it takes its arguments.

    The first parameter takes the user's message. One that is named for a session takes the conversation's id, if it is
    the second or has no default. Otherwise the second takes the passages, and a third takes the history if it is so
    named or has no default. Any other is the app's own affair.
    """

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._function = function
        self._name = name
        signature = inspect.signature(function)
        session = _session_parameter(signature)
        # By what each argument is: the parameter's name if it is passed by keyword, and otherwise None.
        self._keywords: dict[str, str | None]
        if session is None:
            self._keywords = _keywords_without_session(signature)
        else:
            self._keywords = _keywords_with_session(signature, session)
        if not _can_be_called_with(signature, list(self._keywords.values())):
            raise Refusal(
                f"{name} must take a question and a list of passages: def answer(question, passages). "
                "An app with its own sessions is def answer(question, session)."
            )

    @property
    def qualified_name(self) -> str:
        return getattr(self._function, "__qualname__", type(self._function).__qualname__)

    def takes(self, argument: str) -> bool:
        """Tells whether the function is given the `passages`, the `history` or the `session`."""
        return argument in self._keywords

    def require_memory(self) -> None:
        """Refuses a function that can know nothing of the earlier turns of a conversation."""
        if not self.takes("history") and not self.takes("session"):
            raise Refusal(
                f"{self._name} cannot converse; give it a third parameter: def answer(question, passages, history). "
                "If it keeps its own sessions, write def answer(question, session)."
            )

    def arguments(self, bot_input: BotInput, session_id: str) -> dict[str, Any]:
        """Returns the function's arguments, in order. The lists are copies, since an app may well append to them."""
        available = {
            "question": bot_input.latest,
            "passages": list(bot_input.passages),
            "history": [dict(message) for message in bot_input.messages[:-1]],
            "session": session_id,
        }
        return {argument: available[argument] for argument in self._keywords}

    def bind(self, bot_input: BotInput, session_id: str) -> Callable[[], Any]:
        """Returns the call of the function on this input, ready to be made."""
        positional, by_keyword = [], {}
        for argument, value in self.arguments(bot_input, session_id).items():
            if keyword := self._keywords[argument]:
                by_keyword[keyword] = value
            else:
                positional.append(value)
        return partial(self._function, *positional, **by_keyword)


def _session_parameter(signature: inspect.Signature) -> inspect.Parameter | None:
    for place, parameter in enumerate(signature.parameters.values()):
        if parameter.name in _SESSION_NAMES and (place == 1 or parameter.default is parameter.empty):
            return parameter
    return None


def _keywords_with_session(signature: inspect.Signature, session: inspect.Parameter) -> dict[str, str | None]:
    """Returns the arguments of a function that keeps sessions. It gets passages or the history only by those names."""
    keywords: dict[str, str | None] = {"question": None}
    for parameter in signature.parameters.values():
        if parameter is session:
            keywords["session"] = _keyword_of(parameter)
        elif parameter.name in ("passages", "history"):
            keywords[parameter.name] = _keyword_of(parameter)
    return keywords


def _keywords_without_session(signature: inspect.Signature) -> dict[str, str | None]:
    keywords: dict[str, str | None] = {"question": None, "passages": None}
    if "history" in signature.parameters:
        keywords["history"] = _keyword_of(signature.parameters["history"])
    elif not _can_be_called_with(signature, [None, None]):
        keywords["history"] = None
    return keywords


def _keyword_of(parameter: inspect.Parameter) -> str | None:
    return None if parameter.kind is parameter.POSITIONAL_ONLY else parameter.name


def _can_be_called_with(signature: inspect.Signature, keywords: Sequence[str | None]) -> bool:
    """Tells whether a function takes an argument under each keyword, where None stands for a positional one."""
    positional = [None for keyword in keywords if keyword is None]
    try:
        signature.bind(*positional, **{keyword: None for keyword in keywords if keyword})
    except TypeError:
        return False
    return True
