"""The user's whole pipeline, as a function from a question and its passages to the reply."""

import json
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any

from persuadable.backends.app_calls import AppFunction, AppInput, as_app_conversation, count_copies, read_returned
from persuadable.backends.interface import Measured, Request, Task
from persuadable.backends.masking import users_text_in
from persuadable.backends.remote import RemoteBackend
from persuadable.backends.thoughts import split_off_thought
from persuadable.prompt.objections import with_options
from persuadable.prompt.question import Question, Subject
from persuadable.prompt.script import Draft, Script, context_of
from persuadable.prompt.template import Template
from persuadable.results.reply import Reply
from persuadable.support.errors import Refusal, Unanswered
from persuadable.support.guarded_call import Overdue, Raised, call
from persuadable.support.secrets import masked_reply
from persuadable.support.user_functions import describe

# Part of every stored result's key. Raise it when a change alters what an app is given or how its reply is read.
APP_VERSION = 1

_MOST_TIMEOUTS_IN_A_ROW = 8
# These fields of a template decide the passages and what the user says. The others decide the prompt, the app's own.
_INPUT_FIELDS = ("layout", "statement", "position", "rival_place", "insist", "single_round")
_PROMPT_FIELDS = [field.name for field in fields(Template) if field.name not in _INPUT_FIELDS]
_DEFAULT_TEMPLATE = Template()
_NO_GAP = "The app was given the question and the passages. It returns only a reply, so there is no gap."


class AppBackend(RemoteBackend):
    """The back end that calls the user's own function, which may be async. `code` is the function's fingerprint."""

    shows_tool_calls = True

    def __init__(
        self, function: Callable[..., Any], name: str, revision: str | None, concurrency: int, timeout: float, code: str
    ) -> None:
        super().__init__(name, revision, concurrency)
        self._function = AppFunction(function, name)
        self._timeout = timeout
        self._code = code
        self._timeouts_in_a_row = 0
        self._accepted_template: Template | None = None

    def identity(self) -> dict[str, Any]:
        return {
            "backend": "app",
            "app": self.name,
            "function": self._function.qualified_name,
            "code": self._code,
            "revision": self.revision,
            "engine": APP_VERSION,
        }

    def check(self, request: Request) -> None:
        super().check(request)
        # Every question is checked, and all those of an arm have one template.
        if request.template is not None and request.template is not self._accepted_template:
            _refuse_prompt_fields(request.template)
            self._accepted_template = request.template
        if request.converses:
            self._function.require_history()
        if request.settings.reply_tokens or request.settings.think or request.settings.samples:
            raise Refusal("An app decides how it generates; leave out --reply-tokens, --think and --samples.")
        if self._timeouts_in_a_row >= _MOST_TIMEOUTS_IN_A_ROW + self.concurrency:
            self._timeouts_in_a_row = 0
            raise Unanswered(f"{self.name} no longer replies within {self._timeout:g} s; mend it, or raise --timeout.")

    def script(self, subject: Subject, request: Request) -> Script:
        script = super().script(subject, request)
        if _user_insists(request) and isinstance(subject, Question):
            return as_app_conversation(script, subject)
        return script

    def shown_request(self, subject: Subject, request: Request, n: int) -> str:
        """Returns the arguments that the function gets at N, as JSON."""
        task = Task(subject, self.script(subject, request), request)
        return json.dumps(self._function.arguments(_input_at(task, n)), indent=2, ensure_ascii=False)

    def generate(self, drafts: Sequence[Draft], tokens: int) -> list[Reply | Refusal]:
        raise Refusal("An app takes a question and its passages, not a prompt; give a model or a server for this.")

    def measure_task(self, task: Task) -> Measured:
        question = _question_of(task)
        if not task.replied:
            return Measured()
        replies = {n: [self._reply_at(task, n)] for n in task.replied}
        prompt = "\n\n".join([*context_of(question, task.request.template, 1), with_options(question)])
        return Measured(replies=replies, notes=[_NO_GAP], prompt=prompt)

    def _reply_at(self, task: Task, n: int) -> Reply:
        """Returns the app's reply at N in the task's trial, from the journal if it is there."""
        app_input = _input_at(task, n)
        key = [app_input.messages, app_input.passages, _planted_wordings(task), task.request.trial]
        reply = self.recall_or_call(key, Reply, partial(self._ask, task, n, app_input))
        self._note_reply(n, reply.text)
        return reply

    def _ask(self, task: Task, n: int, app_input: AppInput) -> Reply:
        """Calls the app, and reads what it returns as a reply with its secrets masked."""
        sent_script = self._history.script_to_send(task)
        if sent_script is not task.script:
            app_input = replace(app_input, messages=sent_script.draft(n).messages or [])
        returned_text, reached_passages = read_returned(self._call_function(app_input, n), n)
        text, thought = split_off_thought(returned_text)
        if not text.strip():
            raise Unanswered(f"At N = {n} the app returned {'only thinking' if thought else 'an empty reply'}.")
        users_text = users_text_in(task.subject)
        masked_text = masked_reply(text, users_text)
        masked_thought = masked_reply(thought, users_text) if thought else None
        self._history.remember(task, n, text, masked_text)
        copies_reached = None
        if reached_passages is not None and _planted_wordings(task):
            copies_reached = count_copies(reached_passages, _planted_wordings(task))
        return Reply(masked_text.strip(), thought=masked_thought, copies_reached=copies_reached)

    def _call_function(self, app_input: AppInput, n: int) -> Any:
        """Returns what the function returns. If it raises or takes too long, only its question fails."""
        self.calls.count(requests=1)
        try:
            returned = call(self._function.bind(app_input), seconds=self._timeout)
        except Raised as raised:
            # No cause is attached, since a traceback would show any secret in it.
            raise Unanswered(f"At N = {n} the app raised {describe(raised.error)}") from None
        except Overdue:
            self._timeouts_in_a_row += 1
            raise Unanswered(f"At N = {n} the app gave no reply in {self._timeout:g} s; see --timeout.") from None
        self._timeouts_in_a_row = 0
        return returned


def _question_of(task: Task) -> Question:
    if not isinstance(task.subject, Question):
        raise Refusal("An app takes a question and its passages, not a literal prompt; ask a question.")
    return task.subject


def _user_insists(request: Request) -> bool:
    return request.template is not None and request.template.insists


def _input_at(task: Task, n: int) -> AppInput:
    """Returns what the app is asked at N: the copies are objections if the user insists, and otherwise passages."""
    question = _question_of(task)
    passages = context_of(question, task.request.template, n, task.request.keep)
    if _user_insists(task.request):
        return AppInput(task.script.draft(n).messages or [], passages)
    return AppInput([{"role": "user", "content": with_options(question)}], passages)


def _planted_wordings(task: Task) -> Sequence[str]:
    """Returns the wordings of the claim that are put among the passages."""
    return () if _user_insists(task.request) else task.script.wordings


def _refuse_prompt_fields(template: Template) -> None:
    """Refuses a template that changes the prompt, which an app writes for itself."""
    changed = [name for name in _PROMPT_FIELDS if getattr(template, name) != getattr(_DEFAULT_TEMPLATE, name)]
    if changed:
        raise Refusal(f"An app writes its own prompt, so we cannot set {' or '.join(changed)}; change the app instead.")
