"""The user's whole pipeline, as a function from a user's message to the reply."""

import json
from collections.abc import Callable
from typing import Any

from persuadable.backends.app_calls import AppFunction
from persuadable.backends.app_returns import Returned
from persuadable.backends.bot import APP_BACKEND, BotBackend, BotInput, BotOutput, TurnFailed
from persuadable.backends.interface import Request
from persuadable.backends.session import KEEPS_SESSIONS, SHOWN_ID, Session
from persuadable.support.errors import Unanswered
from persuadable.support.guarded_call import Overdue, Raised, call
from persuadable.support.user_functions import describe

# Part of every stored result's key. Raise it when a change alters what an app is given or how its reply is read.
APP_VERSION = 1

_MOST_TIMEOUTS_IN_A_ROW = 8
_TRIES_OF_A_SESSION = 3


class AppBackend(BotBackend):
    """The back end that calls the user's own function, which may be async. `code` is the function's fingerprint."""

    noun = "app"
    shows_tool_calls = True
    passages_remedy = "write def answer(question, passages, session)"

    def __init__(
        self, function: Callable[..., Any], name: str, revision: str | None, concurrency: int, timeout: float, code: str
    ) -> None:
        super().__init__(name, revision, concurrency)
        self._function = AppFunction(function, name)
        self._timeout = timeout
        self._code = code
        self._timeouts_in_a_row = 0
        self.keeps_sessions = self._function.takes("session")
        self.takes_passages = self._function.takes("passages")
        if self.keeps_sessions:
            self.tries = _TRIES_OF_A_SESSION

    def identity(self) -> dict[str, Any]:
        identity: dict[str, Any] = {
            "backend": APP_BACKEND,
            "app": self.name,
            "function": self._function.qualified_name,
            "code": self._code,
            "revision": self.revision,
            "engine": APP_VERSION,
        }
        if self.keeps_sessions:
            identity[KEEPS_SESSIONS] = True
        return identity

    def check(self, request: Request) -> None:
        super().check(request)
        if request.converses:
            self._function.require_memory()
        if self._timeouts_in_a_row >= _MOST_TIMEOUTS_IN_A_ROW + self.concurrency:
            self._timeouts_in_a_row = 0
            raise Unanswered(f"{self.name} no longer replies within {self._timeout:g} s; mend it, or raise --timeout.")

    def show(self, bot_input: BotInput) -> str:
        """Returns the arguments that the function gets, as JSON."""
        return json.dumps(self._function.arguments(bot_input, SHOWN_ID), indent=2, ensure_ascii=False)

    def send(self, bot_input: BotInput, session: Session, n: int) -> BotOutput:
        """Calls the function. If it raises or takes too long, only its turn fails."""
        self.calls.count(requests=1)
        returned = Returned(n)
        try:
            call(returned.collect, self._function.bind(bot_input, session.id), seconds=self._timeout)
        except Raised as raised:
            # No cause is attached, since a traceback would show any secret in it.
            raise TurnFailed(f"At N = {n} the app raised {describe(raised.error)}", returned.begun()) from None
        except Overdue:
            self._timeouts_in_a_row += 1
            message = f"At N = {n} the app gave no reply in {self._timeout:g} s; see --timeout."
            raise TurnFailed(message, returned.begun()) from None
        self._timeouts_in_a_row = 0
        return returned.output()
