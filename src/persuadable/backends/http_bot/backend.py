"""A deployed bot behind a web address."""

from dataclasses import replace
from http.cookiejar import CookieJar
from typing import Any

from persuadable.backends.bot import HTTP_BACKEND, BotBackend, BotInput, BotOutput, TurnFailed
from persuadable.backends.http.faults import Failed, Fault, Rejected, Remedies, Retryable, fault_of_status
from persuadable.backends.http.response import Response
from persuadable.backends.http.transport import TRIES, Transport
from persuadable.backends.http_bot.events import Event, Events
from persuadable.backends.http_bot.paths import Paths, WrongPath, place_of_tool_calls
from persuadable.backends.http_bot.request_form import RequestForm
from persuadable.backends.interface import Request, Task
from persuadable.backends.session import KEEPS_SESSIONS, SHOWN_ID, Session
from persuadable.support.digest import digest
from persuadable.support.errors import Refusal, Unanswered, attempt
from persuadable.support.notices import warn
from persuadable.support.secrets import quoted

# Part of every stored result's key. Raise it when a change alters what is sent or how it is read.
HTTP_BOT_VERSION = 1

_REMEDIES = Remedies(key="check the key, which goes in --header or --api-key-env", address="check --url")
_NO_MEMORY = (
    "The request has no {session} and no {messages}, and the bot set no cookie, so it cannot tell which conversation "
    "a message belongs to; put one of the two in --body."
)


class _RequestFailed(TurnFailed):
    """A turn that failed in a way for which the transport knows how long to wait."""

    def __init__(self, message: str, begun: BotOutput | None, fault: Retryable) -> None:
        super().__init__(message, begun)
        self.fault = fault


class HttpBotBackend(BotBackend):
    """The back end for any bot that answers a request of the user's own description.

    A request with no `{session}` and no history is taken to be for a bot that knows a conversation by its cookies.
    """

    noun = "bot"
    passages_remedy = "put {passages} or {context} in --body"
    tries = TRIES

    def __init__(
        self, form: RequestForm, paths: Paths, name: str | None, revision: str | None, concurrency: int, timeout: float
    ) -> None:
        if paths.session is not None and not form.has("session"):
            raise Refusal("--session-path reads the bot's id of a session; put {session} where the request returns it.")
        super().__init__(name or form.address.base.split("/")[2], revision, concurrency)
        self._form = form
        self._paths = paths
        self._transport = Transport(form.address, {}, timeout, _find_fault, malformed_remedy="check --url")
        self._rests_on_cookies = not form.has("session", "messages", "history")
        self.keeps_sessions = form.has("session") or self._rests_on_cookies
        self.shows_tool_calls = paths.tools is not None
        self.takes_passages = form.has("passages", "context")
        self._cookies_by_conversation: dict[str, CookieJar] = {}

        # What the responses so far have shown.
        self._has_replied = False
        self._has_called_tools = False
        self._streams_have_an_end = False
        self._failures_in_a_row = 0
        self._last_failure = ""
        self._mistake: str | None = None

    def identity(self) -> dict[str, Any]:
        return {
            "backend": HTTP_BACKEND,
            **self._form.identity(),
            "paths": self._paths.identity(),
            KEEPS_SESSIONS: self.keeps_sessions,
            "revision": self.revision,
            "engine": HTTP_BOT_VERSION,
        }

    def check(self, request: Request) -> None:
        """Also stops a run that cannot go on, so that it does not wait out the retries of every question."""
        super().check(request)
        mistake, self._mistake = self._mistake, None
        if mistake is not None:
            raise Refusal(mistake)
        if self._failures_in_a_row >= self.tries:
            self.require_reachable()
        if self._failures_in_a_row >= self.tries * (self.concurrency + 2):
            self._failures_in_a_row = 0
            raise Unanswered(f"{self.name} fails on one question after another. {self._last_failure}")

    def require_reachable(self) -> None:
        self._transport.require_reachable()

    def show(self, bot_input: BotInput) -> str:
        awaits_id = self._paths.session is not None and len(bot_input.messages) == 1
        return self._form.shown(bot_input, None if awaits_id else SHOWN_ID)

    def session_for_whole_history(self, task: Task) -> Session:
        if self.keeps_sessions or not task.request.converses:
            return Session()
        conversation = digest(repr(task.subject), repr(task.request.template), task.request.trial)
        if task.replied == [0]:
            self._cookies_by_conversation.pop(conversation, None)
        return Session(cookies=self._cookies_by_conversation.setdefault(conversation, CookieJar()))

    def wait_after(self, failure: TurnFailed, failures: int) -> None:
        assert isinstance(failure, _RequestFailed)
        self._transport.wait_after(failure.fault, failures)

    def send(self, bot_input: BotInput, session: Session, n: int) -> BotOutput:
        try:
            output = self._exchange(bot_input, session)
        except Retryable as fault:
            if fault.unsent and not self._has_replied:
                # A bot that was never there is not waited for.
                self._note_failure(fault.fault, tries=self.tries)
                raise fault.fault from None
            self._note_failure(fault.fault, tries=1)
            raise _RequestFailed(f"At N = {n}: {fault.fault}", self._begun_in(fault.response), fault) from None
        except (Failed, Rejected, WrongPath) as fault:
            self._note_failure(fault, tries=self.tries)
            if not self._has_replied and not isinstance(fault, Rejected):
                self._mistake = str(fault)
            raise
        self._has_replied = True
        self._failures_in_a_row = 0
        return output

    def _note_failure(self, fault: Refusal, tries: int) -> None:
        """Counts a failure as so many tries. One that ends its question at once counts as all of them."""
        self._failures_in_a_row += tries
        self._last_failure = str(fault)

    def _exchange(self, bot_input: BotInput, session: Session) -> BotOutput:
        """Sends one request, and reads the response."""
        is_first = len(bot_input.messages) == 1
        if self._rests_on_cookies and not is_first and not session.cookies:
            self._mistake = _NO_MEMORY
            raise Refusal(_NO_MEMORY)
        awaits_id = is_first and self._paths.session is not None
        request = self._form.filled(bot_input, None if awaits_id else session.id)
        self.calls.count(requests=1)
        response = self._transport.try_once(request, session.cookies)

        if response.is_text and "text/html" in response.content_type and "<html" in response.text.lower():
            raise Failed(f"The bot sent a web page ({quoted(response.text)}); check --url, and any key.")
        events = Events.of(response)
        self._raise_if_broken(events, response)
        output = self._paths.output_in(events)
        self._look_for_missed_calls(events, output)
        if not output.tool_calls:
            self._paths.require_reply(events)
        if self._paths.session is not None:
            given_id = self._paths.session_in(events, required=awaits_id)
            session.id = session.id if given_id is None else given_id
        return output

    def _raise_if_broken(self, events: Events, response: Response) -> None:
        """Asks for another try if a response is no whole reply."""
        cause = None
        if error := self._final_error_in(events):
            cause = quoted(error.text)
        elif events.ragged:
            cause = f"it stops in the middle: {quoted(response.text[-100:])}"
        elif events.has_end:
            self._streams_have_an_end |= events.is_stream
        elif (events.is_stream and self._streams_have_an_end) or events.promises_end:
            cause = "its stream has no end"
        if cause is not None:
            fault = Failed(f"The bot broke its reply off ({cause}); try again later.", response.status)
            raise Retryable(fault, response=response)

    def _final_error_in(self, events: Events) -> Event | None:
        """Returns an error after which the bot said no more. One that it got over, such as a tool's, does not count."""
        ending = events.from_last_error()
        if ending is None:
            return None
        error, *later = ending.items
        # A response that is no stream may have its reply beside the error.
        rest = replace(ending, items=later) if events.is_stream else ending
        return None if self._readable_part(rest).text.strip() else error

    def _begun_in(self, response: Response | None) -> BotOutput:
        """Returns as much of a reply as came in a response that broke off."""
        if response is None or response.status >= 300:
            return BotOutput()
        return self._readable_part(Events.of(response))

    def _readable_part(self, events: Events) -> BotOutput:
        output = attempt(self._paths.output_in, events)
        return BotOutput() if isinstance(output, Refusal) else output

    def _look_for_missed_calls(self, events: Events, output: BotOutput) -> None:
        """Speaks up where the bot first calls a tool that is not read. Until then, a wrong path cannot show."""
        if self._has_called_tools:
            return
        place = place_of_tool_calls(events)
        if not output.tool_calls and place is not None:
            if self._paths.tools is not None:
                refusal = self._paths.tools.refusal(f"misses the tool calls at {place}", events)
                self._mistake = str(refusal)
                raise refusal
            warn(f'The bot calls tools, which are not read; add --tools-path "{place}".')
        self._has_called_tools = bool(output.tool_calls or place)


def _find_fault(response: Response) -> Fault | None:
    if response.status < 400:
        return None
    complaint = f"The bot answered with status {response.status} ({quoted(response.text)})"
    if response.status in (400, 422):
        complaint += "; compare --show-prompt 0 with the request that it expects"
    return fault_of_status(response.status, complaint, _REMEDIES, response.retry_after)
