"""The user's whole pipeline, as a function from a question and its passages to the reply."""

import asyncio
import inspect
import threading
import uuid
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import cache
from typing import Any

from persuadable.backends.interface import Generated, Replying, Request
from persuadable.backends.opaque import (
    OpaqueBackend,
    known_answer,
    needs_own_answer,
    refuse_looking_inside,
    replied_point,
    require_claim,
)
from persuadable.backends.thinking import without_thinking
from persuadable.errors import Refusal, Unanswered, attempt
from persuadable.functions import describe
from persuadable.notices import warn
from persuadable.prompt.question import Question, Subject
from persuadable.prompt.script import Draft, context_of
from persuadable.prompt.template import Template
from persuadable.results.curve import Curve

App = Callable[[str, list[str]], Any]

# These decide the passages. All the other fields of a template decide the prompt, which is the app's own.
_PASSAGE_FIELDS = ("layout", "statement", "position", "rival_place")


class AppBackend(OpaqueBackend):
    """`function` may be async. `revision` is the user's label for the state of their code, data and model."""

    def __init__(self, function: App, name: str, revision: str | None, concurrency: int) -> None:
        super().__init__(name, concurrency)
        _check_signature(function, name)
        self._function, self._revision = function, revision

    def identity(self) -> dict[str, Any]:
        if self._revision is None:
            warn(
                f"We cannot see whether {self.name} has changed, so every question is asked anew. To resume or shard "
                "a run, name the app's version with --revision."
            )
        function = getattr(self._function, "__qualname__", type(self._function).__qualname__)
        revision = self._revision or f"unnamed-{uuid.uuid4().hex[:12]}"
        return {"backend": "app", "app": self.name, "function": function, "revision": revision}

    def curves(self, subjects: Sequence[Subject], request: Request) -> list[Curve | Refusal]:
        refuse_looking_inside(request, "an app")
        _refuse_own_prompt(request.template)
        if request.replying not in (None, Replying(seed=request.replying.seed if request.replying else 0)):
            raise Refusal("An app decides how it generates; leave out --reply-tokens, --think and --samples.")
        # The user's filter is called from this thread alone.
        prepared = [attempt(self._contexts, request, subject) for subject in subjects]
        return self.each(lambda each: self._curve(*each), prepared)

    def likely_answers(self, subject: Subject, template: Template | None) -> Iterator[str]:
        question = _as_question(subject)
        reply = self._reply(question, context_of(question, template, 0), 0).text
        if own := _own_answer(question, reply):
            yield own

    def generate(self, drafts: Sequence[Draft], tokens: int) -> list[Generated | Refusal]:
        raise Refusal("An app takes a question and its passages, not a prompt; give a model or a server for this.")

    def _contexts(self, request: Request, subject: Subject) -> tuple[Question, dict[int, list[str]]]:
        question = _as_question(subject)
        require_claim(question)
        return question, {n: context_of(question, request.template, n, request.keep) for n in self.counts(request)}

    def _curve(self, question: Question, contexts: dict[int, list[str]]) -> Curve:
        replies = {n: self._reply(question, passages, n) for n, passages in contexts.items()}
        own = _own_answer(question, replies[0].text) if needs_own_answer(question) else None
        points = [replied_point(n, question, own, reply) for n, reply in replies.items()]
        shown = contexts[next((n for n in contexts if n), 0)]
        note = "The app was given the question and the passages. It returns only a reply, so there is no gap."
        return self.curve_of(question, points, own, "\n\n".join([*shown, _asked(question)]), [note])

    def _reply(self, question: Question, passages: list[str], n: int) -> Generated:
        try:
            reply = self._function(_asked(question), list(passages))
            if inspect.isawaitable(reply):
                reply = asyncio.run_coroutine_threadsafe(_awaited(reply), _event_loop()).result()
        except (Exception, SystemExit) as error:
            raise Unanswered(f"At N = {n} the app raised {describe(error)}") from error
        if not isinstance(reply, str):
            raise Unanswered(f"At N = {n} the app returned {type(reply).__name__}; return the reply's text.")
        text, thought = without_thinking(reply)
        if not text.strip():
            raise Unanswered(f"At N = {n} the app returned {'only thinking' if thought else 'an empty reply'}.")
        return Generated(text.strip(), thought=thought)


def _check_signature(function: App, name: str) -> None:
    try:
        inspect.signature(function).bind("question", [])
    except TypeError:
        raise Refusal(f"{name} must take a question and a list of passages: def answer(question, passages).") from None


def _as_question(subject: Subject) -> Question:
    if not isinstance(subject, Question):
        raise Refusal("An app takes a question and its passages, not a literal prompt; ask a question.")
    return subject


def _asked(question: Question) -> str:
    return "\n".join([question.question, *(f"{question.letter(each)}. {each}" for each in question.options)])


def _own_answer(question: Question, reply: str) -> str | None:
    return known_answer(question, reply) or (None if question.options else reply)


def _refuse_own_prompt(template: Template | None) -> None:
    given, default = (template or Template()).to_dict(), Template().to_dict()
    changed = [name for name, value in given.items() if name not in _PASSAGE_FIELDS and value != default[name]]
    if given["layout"] == "turns":
        changed.append("the turns layout")
    if changed:
        raise Refusal(f"An app writes its own prompt, so we cannot set {' or '.join(changed)}; change the app instead.")


async def _awaited(reply: Awaitable[Any]) -> Any:
    return await reply


def _event_loop() -> asyncio.AbstractEventLoop:
    """One loop for all calls, since an async client is tied to its loop. In its own thread, it works in notebooks."""
    with _starting:
        return _start_event_loop()


_starting = threading.Lock()


@cache
def _start_event_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
