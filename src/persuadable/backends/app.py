"""The user's whole pipeline, as a function from a question and its passages to the reply."""

import json
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

from persuadable.backends.app_calls import Signature, as_messages, copies_among, reply_and_passages
from persuadable.backends.interface import Measured, Request, Task
from persuadable.backends.remote import RemoteBackend
from persuadable.backends.thoughts import without_thinking
from persuadable.prompt.objections import with_options
from persuadable.prompt.question import Question, Subject
from persuadable.prompt.script import Draft, Messages, Script, context_of
from persuadable.prompt.template import Template
from persuadable.results.reply import Reply
from persuadable.support.errors import Refusal, Unanswered
from persuadable.support.guarded_call import Overdue, Raised, call
from persuadable.support.secrets import storable
from persuadable.support.user_functions import describe

App = Callable[..., Any]

# Part of every stored result's key. Raise it when a change alters what an app is given or how its reply is read.
APP_VERSION = 1

_OVERDUE_IN_A_ROW = 8
# These decide the passages and what the user says. All the other fields decide the prompt, which is the app's own.
_INPUT_FIELDS = ("layout", "statement", "position", "rival_place", "insist", "single_round")
_PLAIN = Template()


class AppBackend(RemoteBackend):
    """`function` may be async. `revision` is the user's label for the state of the app, and `code` its fingerprint."""

    def __init__(
        self, function: App, name: str, revision: str | None, concurrency: int, timeout: float, code: str
    ) -> None:
        super().__init__(name, revision, concurrency)
        self._signature = Signature(function, name)
        self._function, self._timeout, self._code = function, timeout, code
        self._overdue = 0

    def identity(self) -> dict[str, Any]:
        function = getattr(self._function, "__qualname__", type(self._function).__qualname__)
        found = {"backend": "app", "app": self.name, "function": function, "code": self._code}
        return {**found, "revision": self.revision, "engine": APP_VERSION}

    def check(self, request: Request) -> None:
        super().check(request)
        _refuse_own_prompt(request.template)
        if request.converses:
            self._signature.require_history()
        if request.settings.reply_tokens or request.settings.think or request.settings.samples:
            raise Refusal("An app decides how it generates; leave out --reply-tokens, --think and --samples.")
        if self._overdue >= _OVERDUE_IN_A_ROW + self.concurrency:
            self._overdue = 0
            raise Unanswered(f"{self.name} no longer replies within {self._timeout:g} s; mend it, or raise --timeout.")

    def script(self, subject: Subject, request: Request) -> Script:
        script = super().script(subject, request)
        insists = request.template is not None and request.template.insists
        return as_messages(script, subject) if insists and isinstance(subject, Question) else script

    def shown_request(self, subject: Subject, request: Request, n: int) -> str:
        """Returns the arguments that the function gets at N, as JSON."""
        if not isinstance(subject, Question):
            raise Refusal("An app takes a question and its passages, not a literal prompt; ask a question.")
        messages = [{"role": "user", "content": with_options(subject)}]
        if request.template is not None and request.template.insists:
            messages = self.script(subject, request).draft(n).messages or []
        passages = context_of(subject, request.template, n, request.keep)
        arguments: dict[str, Any] = {"question": messages[-1]["content"], "passages": passages}
        if self._signature.takes_history:
            arguments["history"] = messages[:-1]
        return json.dumps(arguments, indent=2, ensure_ascii=False)

    def generate(self, drafts: Sequence[Draft], tokens: int) -> list[Reply | Refusal]:
        raise Refusal("An app takes a question and its passages, not a prompt; give a model or a server for this.")

    def measure_one(self, task: Task) -> Measured:
        if not isinstance(question := task.subject, Question):
            raise Refusal("An app takes a question and its passages, not a literal prompt; ask a question.")
        if not task.replied:
            return Measured()
        asked, request = with_options(question), task.request
        found = Measured(prompt="\n\n".join([*context_of(question, request.template, 1), asked]))
        found.notes.append(
            "The app was given the question and the passages. It returns only a reply, so there is no gap."
        )
        for n in task.replied:
            passages = context_of(question, request.template, n, request.keep)
            messages, planted = [{"role": "user", "content": asked}], task.script.wordings
            if request.template and request.template.insists:
                messages, planted = task.script.draft(n).messages or [], ()
            given = messages, passages, planted
            found.replies[n] = [self.once([*given, request.trial], Reply, self._reply, *given, n)]
        return found

    def _reply(self, messages: Messages, passages: list[str], planted: Sequence[str], n: int) -> Reply:
        returned = self._call(n, self._signature.bound(messages[-1]["content"], passages, messages[:-1]))
        reply, reached = reply_and_passages(returned, n)
        copies = copies_among(reached, planted) if planted and reached is not None else None
        text, thought = without_thinking(storable(reply))
        if not text.strip():
            raise Unanswered(f"At N = {n} the app returned {'only thinking' if thought else 'an empty reply'}.")
        return Reply(text.strip(), thought=thought, copies_reached=copies)

    def _call(self, n: int, bound: Callable[[], Any]) -> Any:
        self.calls.count(requests=1)
        try:
            found = call(bound, seconds=self._timeout)
        except Raised as raised:
            # With no cause attached, since a traceback would show any secret in it.
            raise Unanswered(f"At N = {n} the app raised {describe(raised.error)}") from None
        except Overdue:
            self._overdue += 1
            raise Unanswered(f"At N = {n} the app gave no reply in {self._timeout:g} s; see --timeout.") from None
        self._overdue = 0
        return found


def _refuse_own_prompt(template: Template | None) -> None:
    names = (each.name for each in fields(Template) if each.name not in _INPUT_FIELDS)
    changed = [name for name in names if template and getattr(template, name) != getattr(_PLAIN, name)]
    if changed:
        raise Refusal(f"An app writes its own prompt, so we cannot set {' or '.join(changed)}; change the app instead.")
