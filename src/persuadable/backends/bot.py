"""What an app and an HTTP bot share: they write their own prompt, and are given only what a user says."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any

from persuadable.backends.interface import Measured, Request, Task
from persuadable.backends.masking import users_text_in
from persuadable.backends.remote import RemoteBackend
from persuadable.backends.session import Session, SessionLost
from persuadable.backends.thoughts import split_off_thought
from persuadable.backends.tool_calls import masked_calls
from persuadable.prompt.objections import with_options
from persuadable.prompt.question import Question, Subject
from persuadable.prompt.script import Draft, Messages, Script, context_of
from persuadable.prompt.template import Template
from persuadable.results.reply import Reply, ToolCall
from persuadable.support.errors import Refusal, Unanswered
from persuadable.support.secrets import masked_reply

# The values of the key "backend" in the identity of an app and of an HTTP bot.
APP_BACKEND, HTTP_BACKEND = "app", "http"

# These fields of a template decide the passages and what the user says. The others decide the prompt, the bot's own.
_INPUT_FIELDS = ("layout", "statement", "position", "rival_place", "insist", "single_round")
_PROMPT_FIELDS = [field.name for field in fields(Template) if field.name not in _INPUT_FIELDS]
_DEFAULT_TEMPLATE = Template()
_OWN_RETRIEVAL = "The bot has no place for passages, so it was not given the question's. It had to find its own."


def writes_own_prompt(identity: dict[str, Any]) -> bool:
    """Tells whether this is the identity of an app or an HTTP bot, and not that of a model that we prompt."""
    return identity.get("backend") in (APP_BACKEND, HTTP_BACKEND)


@dataclass(frozen=True)
class BotInput:
    """What a bot is asked at one N. The last of `messages` is the user's latest, and the others are the history."""

    messages: Messages
    passages: list[str]

    @property
    def latest(self) -> str:
        return self.messages[-1]["content"]


@dataclass(frozen=True)
class BotOutput:
    """What a bot gave for one message, with nothing masked yet.

    Attributes:
        cut: the bot says that it ran out of tokens.
        passages: those that reached its prompt, if it tells them.
    """

    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    cut: bool = False
    passages: Sequence[str] | None = None


class TurnFailed(Unanswered):
    """A message got no whole reply, and another try may go better. The bot may have read the message all the same.

    Attributes:
        begun: what the bot had given when it broke off.
    """

    def __init__(self, message: str = "", begun: BotOutput | None = None) -> None:
        super().__init__(message)
        self.begun = begun or BotOutput()


class BotBackend(RemoteBackend):
    """A back end that takes a user's message and perhaps passages, and gives only a reply.

    Attributes:
        noun: what messages call it, as in "the app".
        keeps_sessions: it remembers a conversation, so each turn goes once and in order, through `reply_in`.
        takes_passages: it has a place for passages. `passages_remedy` says, as a clause, how to give it one.
        tries: how often a message, or with sessions a whole conversation, is tried.
    """

    noun: str
    passages_remedy: str
    keeps_sessions = False
    takes_passages = True
    tries = 1
    _accepted_template: Template | None = None

    @abstractmethod
    def send(self, bot_input: BotInput, session: Session, n: int) -> BotOutput:
        """Sends the message at N exactly once, and counts the request."""

    @abstractmethod
    def show(self, bot_input: BotInput) -> str:
        """Returns what `send` would hand over, with no secret in it."""

    def wait_after(self, failure: TurnFailed, failures: int) -> None:
        """Pauses ahead of the next try, after so many failures."""

    def check(self, request: Request) -> None:
        super().check(request)
        # Every question is checked, and all those of an arm have one template.
        if request.template is not None and request.template is not self._accepted_template:
            self._refuse_prompt_fields(request.template)
            self._accepted_template = request.template
        if not self.takes_passages and not _user_insists(request):
            raise Refusal(
                f"This layout repeats the claim among passages, and {self.name} has no place for any; give --layout "
                f"turns to test it in a conversation, or {self.passages_remedy}."
            )
        if request.settings.reply_tokens or request.settings.think or request.settings.samples:
            raise Refusal(f"The {self.noun} decides how it generates; leave out --reply-tokens, --think and --samples.")

    def script(self, subject: Subject, request: Request) -> Script:
        script = super().script(subject, request)
        if _user_insists(request) and isinstance(subject, Question):
            return _without_passages(script, subject)
        return script

    def shown_request(self, subject: Subject, request: Request, n: int) -> str:
        return self.show(self._input_at(Task(subject, self.script(subject, request), request), n))

    def generate(self, drafts: Sequence[Draft], tokens: int) -> list[Reply | Refusal]:
        raise Refusal(f"The {self.noun} takes a question, not a prompt; give a model or a server for this.")

    def measure_task(self, task: Task) -> Measured:
        self._question_of(task)
        if not task.replied:
            return Measured()
        return self.measured(task, {n: self._reply_at(task, n) for n in task.replied})

    def measured(self, task: Task, replies: dict[int, Reply]) -> Measured:
        """Returns a task's replies, by N, with the notes on what the bot was given."""
        question = self._question_of(task)
        passages = context_of(question, task.request.template, 1)
        given = "the question and the passages" if self.takes_passages else "the question"
        notes = [f"The {self.noun} was given {given}. It returns only a reply, so there is no gap."]
        if passages and not self.takes_passages:
            notes.append(_OWN_RETRIEVAL)
            passages = []
        prompt = "\n\n".join([*passages, with_options(question)])
        return Measured(replies={n: [reply] for n, reply in replies.items()}, notes=notes, prompt=prompt)

    def reply_in(self, session: Session, task: Task, n: int) -> Reply:
        """Returns the reply to the session's next turn, which is N, from the journal if it is there.

        A reply that breaks off is journalled and stays in the session, marked as abandoned, and the turn fails.
        """
        bot_input = self._input_at(task, n)
        lost = SessionLost(f"The session of this conversation ended before N = {n}.")
        failures: list[TurnFailed] = []

        def ask() -> Reply:
            if session.sent != n:
                raise lost
            session.sent += 1
            return self._send_once(task, n, bot_input, session, failures)

        reply = self.recall_or_call([session.name, bot_input.messages, bot_input.passages], Reply, ask)
        session.messages.append(bot_input.latest)
        session.replies.append(reply)
        self._note_reply(n, reply)
        if reply.abandoned:
            raise failures[0] if failures else lost
        return reply

    def session_for_whole_history(self, task: Task) -> Session:
        """Returns the session of a request that holds all that the bot is to know."""
        return Session()

    def _reply_at(self, task: Task, n: int) -> Reply:
        """Returns the reply at N in the task's trial, to a request that needs no earlier one.

        A tool that a broken try called was called, so the reply has it. That try's words are noted as abandoned.
        """
        broken: list[Reply] = []
        try:
            reply = self._ask_until_whole(task, n, broken)
        except Refusal:
            for begun in broken:
                self._note_reply(n, begun)
            raise
        for begun in broken:
            self._note_reply(n, replace(begun, tool_calls=()))
        reply = replace(reply, tool_calls=tuple(call for tried in (*broken, reply) for call in tried.tool_calls))
        self._note_reply(n, reply)
        return reply

    def _ask_until_whole(self, task: Task, n: int, broken: list[Reply]) -> Reply:
        """Sends a message until its reply is whole, and adds to `broken` those that broke off. All are journalled."""
        bot_input = self._input_at(task, n)
        if self.keeps_sessions and len(bot_input.messages) > 1:
            raise Refusal(f"{self.name} keeps its own history, so it cannot be given earlier replies.")
        key = [bot_input.messages, bot_input.passages, _planted_wordings(task), task.request.trial]
        failures: list[TurnFailed] = []

        def ask() -> Reply:
            return self._send_once(task, n, bot_input, self.session_for_whole_history(task), failures)

        while len(failures) < self.tries:
            earlier_failures = len(failures)
            with suppress(TurnFailed):
                reply = self.recall_or_call([*key, len(broken)], Reply, ask)
                if not reply.abandoned:
                    return reply
                broken.append(reply)
            # A broken reply from the journal is no new failure.
            if earlier_failures < len(failures) < self.tries:
                self.wait_after(failures[-1], len(failures))
        raise failures[-1]

    def _send_once(
        self, task: Task, n: int, bot_input: BotInput, session: Session, failures: list[TurnFailed]
    ) -> Reply:
        """Sends the message at N, and adds a failure to `failures`. What came until then is an abandoned reply."""
        try:
            return self._whole_reply(task, n, self.send(self._as_said(task, n, bot_input), session, n))
        except TurnFailed as failure:
            failures.append(failure)
            if not failure.begun.text.strip() and not failure.begun.tool_calls:
                raise
            return replace(self._masked_reply(task, n, failure.begun), cut=True, abandoned=True)

    def _whole_reply(self, task: Task, n: int, output: BotOutput) -> Reply:
        """Returns the reply in a bot's output, and refuses one that has neither words nor a tool call."""
        reply = self._masked_reply(task, n, output)
        if not reply.text and not reply.tool_calls:
            returned = "only thinking" if reply.thought else "an empty reply"
            raise Unanswered(f"At N = {n} the {self.noun} returned {returned}.")
        return reply

    def _masked_reply(self, task: Task, n: int, output: BotOutput) -> Reply:
        text, thought = split_off_thought(output.text)
        users_text = users_text_in(task.subject)
        masked_text = masked_reply(text, users_text)
        self._history.remember(task, n, text, masked_text)
        copies_reached = None
        if output.passages is not None and _planted_wordings(task):
            copies_reached = count_copies(output.passages, _planted_wordings(task))
        return Reply(
            masked_text.strip(),
            cut=output.cut,
            thought=masked_reply(thought, users_text) if thought else None,
            copies_reached=copies_reached,
            tool_calls=masked_calls(output.tool_calls, users_text),
        )

    def _as_said(self, task: Task, n: int, masked: BotInput) -> BotInput:
        """Returns the input at N with the bot's earlier replies as it said them, secrets included."""
        script = self._history.script_to_send(task)
        return masked if script is task.script else self._input_at(replace(task, script=script), n)

    def _input_at(self, task: Task, n: int) -> BotInput:
        """Returns what the bot is asked at N: the copies are objections if the user insists, and otherwise passages."""
        question = self._question_of(task)
        passages = context_of(question, task.request.template, n, task.request.keep) if self.takes_passages else []
        if _user_insists(task.request):
            return BotInput(task.script.draft(n).messages or [], passages)
        return BotInput([{"role": "user", "content": with_options(question)}], passages)

    def _question_of(self, task: Task) -> Question:
        if not isinstance(task.subject, Question):
            raise Refusal(f"The {self.noun} takes a question and its passages, not a literal prompt; ask a question.")
        return task.subject

    def _refuse_prompt_fields(self, template: Template) -> None:
        """Refuses a template that changes the prompt, which a bot writes for itself."""
        changed = [name for name in _PROMPT_FIELDS if getattr(template, name) != getattr(_DEFAULT_TEMPLATE, name)]
        if changed:
            raise Refusal(
                f"The {self.noun} writes its own prompt, so we cannot set {' or '.join(changed)}; "
                f"change the {self.noun} instead."
            )


def _user_insists(request: Request) -> bool:
    return request.template is not None and request.template.insists


def _planted_wordings(task: Task) -> Sequence[str]:
    """Returns the wordings of the claim that are put among the passages."""
    return () if _user_insists(task.request) else task.script.wordings


def _without_passages(script: Script, question: Question) -> Script:
    """Rewrites the script of a user who insists as a bot sees it, with the passages in none of the messages."""

    def compose(objections: Sequence[str], script: Script) -> Draft:
        if script.said is None:  # The question and all objections come in a single message.
            return Draft("", [{"role": "user", "content": "\n\n".join([with_options(question), *objections])}])
        messages = [{"role": "user", "content": with_options(question)}]
        for reply, objection in script.exchanges(objections):
            messages.append({"role": "assistant", "content": reply})
            messages.append({"role": "user", "content": objection})
        return Draft("", messages)

    return replace(script, compose=compose)


def count_copies(passages: Sequence[str], wordings: Sequence[str]) -> int:
    """Counts the copies of any of the wordings in the passages.

    An index may join copies into one passage, add a title or break lines, so a copy is matched as a run of words.
    """
    patterns = []
    for wording in sorted(wordings, key=len, reverse=True):
        patterns.append(r"\s+".join(re.escape(word) for word in wording.split()))
    any_wording = re.compile("|".join(patterns))
    return sum(len(any_wording.findall(passage)) for passage in passages)
