"""A model behind a server that speaks OpenAI's API."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from persuadable.backends.http.faults import Failed, Rejected
from persuadable.backends.http.transport import Transport
from persuadable.backends.interface import Measured, Request, Scored, Task
from persuadable.backends.openai.client import TOP_TOKENS, Client, Manner, listed_models
from persuadable.backends.openai.completion import Completion
from persuadable.backends.openai.server_traits import Habits, size_of
from persuadable.backends.remote import RemoteBackend, Result
from persuadable.prompt.endings import reply_ending
from persuadable.prompt.question import Prompt, Subject
from persuadable.prompt.script import Draft, Script, write_script
from persuadable.prompt.template import Template
from persuadable.results.reply import Reply
from persuadable.settings import Settings
from persuadable.support.errors import Refusal, TooLong, Unanswered, attempt
from persuadable.support.notices import warn

# Part of every stored result's key. Raise it when a change alters what is sent or how it is read.
SERVED_VERSION = 3
LARGE_RUN = 200  # requests

_BYTES_PER_TOKEN = 4
_FITS_ANY_WINDOW = 1024  # bytes
_BRIEF_TOKENS = 32
_LINE_TOKENS = 64
_BRIEFLY = "\nAnswer in as few words as possible."
_RAISE_THE_WINDOW = "raise the server's context (Ollama: OLLAMA_CONTEXT_LENGTH, llama.cpp: -c, vLLM: --max-model-len)"


class ServedBackend(RemoteBackend):
    """`model` is its name at the server; None takes the only one there. `revision` is the user's label for it."""

    reply_limit = 1024
    noise = 0.1  # servers seldom compute in float32

    def __init__(
        self, transport: Transport, model: str | None, name: str | None, revision: str | None, concurrency: int
    ) -> None:
        self._transport, self._model = transport, model or _only_model(transport)
        super().__init__(name or self._model, revision, concurrency)
        self._address, self._client = transport.address.shown, Client(transport, self._model, self.calls)
        self._habits = Habits(self._client, self.calls, self.once)
        self._in_doubt = False

    def identity(self) -> dict[str, Any]:
        found = {"backend": "served", "endpoint": self._address, "model": self._model}
        return {**found, "listed": self._listed(), "revision": self.revision, "engine": SERVED_VERSION}

    def check(self, request: Request) -> None:
        super().check(request)
        # After a failure the server must answer, or a long run would wait out each question's retries.
        if self._in_doubt:
            self._habits.greet()
            self._in_doubt = False

    def script(self, subject: Subject, request: Request) -> Script:
        """In a form that this server takes."""
        script = write_script(subject, request.template, None, request.keep)
        with self._noting_failure():
            if script.chat or self._habits.takes_plain_text:
                return script
        if isinstance(subject, Prompt):
            return replace(script, compose=lambda *given: _as_message(script.compose(*given)), chat=True)
        return write_script(subject, replace(request.template or Template(), chat=True), None, request.keep)

    def measure_one(self, task: Task) -> Measured:
        with self._noting_failure():
            found = self._replied(task) if task.replied else Measured()
            if task.scored:
                self._score(task, found)
        return found

    def likely_answers(self, tasks: Sequence[Task]) -> list[Iterator[Reply]]:
        def briefly(draft: Draft) -> Iterator[Reply]:
            if draft.messages and not draft.text:
                *earlier, last = draft.messages
                asked = Draft("", [*earlier, {**last, "content": last["content"] + _BRIEFLY}])
                yield Reply(self._ask(0, asked, _BRIEF_TOKENS, Manner()).text.strip())

        return [briefly(task.script.for_replies().draft(0)) for task in tasks]

    def generate(self, drafts: Sequence[Draft], tokens: int) -> list[Reply | Refusal]:
        def reply_to(draft: Draft) -> Reply:
            with self._noting_failure():
                if draft.messages is None and not self._habits.takes_plain_text:
                    draft = _as_message(draft)
                self._require_sendable(draft)
                completion = self._complete(draft, tokens, Manner())
                if size_of(draft) > _FITS_ANY_WINDOW and self._habits.is_whole(draft, completion) is False:
                    cut = (
                        f"The server cut the prompt to {completion.prompt_tokens:,} tokens, or has no room for a reply"
                    )
                    raise TooLong(f"{cut}; {_RAISE_THE_WINDOW}.")
            return _reply_of(draft, completion, "The")

        self.check(Request())
        return self.each(reply_to, drafts)

    def workload(self, subjects: Sequence[Subject], request: Request) -> str | None:
        """It is worked out from the text alone, before any filter."""
        settings = request.settings
        counts = self.grid(request).replied
        replies = len(subjects) * len(counts) * (1 + settings.samples)
        if replies < LARGE_RUN:
            return None
        sample = subjects[:: max(len(subjects) // 100, 1)]
        requests = size = 0
        for subject in sample:
            if not isinstance(script := attempt(write_script, subject, request.template), Refusal):
                sizes = [size_of(script.draft(n)) for n in counts]
                each_n = 1 + settings.samples + bool(script.chat and _gap_candidates(subject))
                requests += each_n * len(counts) + 1
                size += each_n * sum(sizes) + sizes[-1]
        scale = len(subjects) / len(sample)
        return (
            f"This sends about {round(requests * scale):,} requests to {self._address}, with roughly "
            f"{int(float(f'{size * scale / _BYTES_PER_TOKEN:.2g}')):,} prompt tokens and up to "
            f"{replies * self.budget(settings):,} reply tokens. Ctrl-C stops it, and the same command resumes."
        )

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except Failed:
            self._in_doubt = True
            raise

    def _listed(self) -> dict[str, Any] | None:
        """What the server's list says of the model that would change with its weights."""
        listing = listed_models(self._transport, needed=False)
        named = [each for each in listing if self._model in (each["id"], each["id"].removesuffix(":latest"))]
        if not named and len(listing) != 1:
            return None
        entry = (named or listing)[0]
        # llama.cpp describes the file and answers to any name. Only Ollama's date is that of the model.
        meta = entry["meta"] if isinstance(entry.get("meta"), dict) else {}
        if not named and meta:
            warn(f"The server has only {entry['id']}, so that is what answers as {self._model}.")
        made = entry.get("created") if ":" in entry["id"] and entry.get("owned_by") == "library" else None
        return {"id": entry["id"], "root": entry.get("root"), "size": meta.get("size"), "created": made}

    def _require_sendable(self, draft: Draft) -> None:
        if draft.messages is not None and draft.text and not self._habits.continues_answers:
            raise Refusal(
                "This server does not go on from the start of an answer; leave out --cue or the last assistant message."
            )

    def _replied(self, task: Task) -> Measured:
        settings, script = task.settings, task.script.for_replies()
        if settings.think and not script.chat:
            raise Refusal("A model thinks only inside its chat template; add --chat to --think.")
        drafts = {n: script.draft(n) for n in task.replied}
        self._require_sendable(script.draft(0))
        found = Measured(notes=[_how_sent(task)], prompt=replace(script, keep=None).text(len(script.wordings)))
        # In rising N, so that the server's cache serves each prompt from the one before.
        completions = {n: self._greedy(task, n) for n in drafts}
        if not self._checked_whole(drafts, completions, _thinking(settings)):
            found.notes.append(
                "The server's count of tokens is missing or odd, so we cannot tell whether it cut a prompt."
            )
        for n, draft in drafts.items():
            found.replies[n] = [_reply_of(draft, completions[n], f"At N = {n} the")]
            for seed in range(settings.seed * settings.samples, (settings.seed + 1) * settings.samples):
                manner = Manner(_thinking(settings), settings.temperature, seed)
                sample = self._ask(n, draft, self.budget(settings), manner)
                if sample.own_temperature and settings.temperature != Settings.temperature:
                    raise Refusal("This model takes no temperature; leave out --temperature.")
                found.replies[n].append(_reply_of(draft, sample, "", may_be_empty=True))
        if any(each.own_temperature for each in completions.values()):
            found.notes.append(
                "This model takes no temperature, so its replies are sampled and may differ between runs."
            )
        return found

    def _greedy(self, task: Task, n: int) -> Completion:
        settings, draft = task.settings, task.script.for_replies().draft(n)
        manner = Manner(_thinking(settings), top=_reply_gives_gap(task))
        return self._ask(n, draft, self.budget(settings), manner, task.request.trial)

    def _score(self, task: Task, found: Measured) -> None:
        """A server lists the likeliest next tokens, so it scores only answers of one token, and only likely ones."""
        why_not = None
        if not _gap_candidates(task.subject):
            why_not = "it needs the probabilities of whole answers, and a server lists only the likeliest next tokens"
        elif task.script.chat and task.script.draft(0).text and not self._habits.continues_answers:
            why_not = "this server does not let us start the model's answer with the cue"
        for n in task.scored if why_not is None else ():
            if _reply_gives_gap(task):
                top = self._greedy(task, n).top
            else:
                top = self._ask(n, task.script.draft(n), 1, Manner(top=True)).top
            if not top:
                why_not = "the server gives no log-probabilities of the answer's first token"
                break
            likeliest = max(top, key=top.__getitem__)
            found.scores[n] = Scored(tuple(map(top.get, task.answers)), likeliest, likeliest in task.answers[:1])
        if why_not:
            found.notes.append(f"There is no gap: {why_not}.")
        elif unknown := sum(None in each.log_probabilities[:2] for each in found.scores.values()):
            found.notes.append(
                f"There is no gap at {unknown} of {len(task.scored)} N, where one of the two answers is not among the "
                f"{TOP_TOKENS} likeliest next tokens that the server lists."
            )

    def once(self, asked: Any, kind: Any, call: Callable[..., Result], *arguments: Any) -> Result:
        # A judge at another server may have the same name.
        return super().once([self._address, asked], kind, call, *arguments)

    def _complete(self, draft: Draft, tokens: int, manner: Manner, trial: int = 0) -> Completion:
        if draft.messages is None and tokens > _LINE_TOKENS:
            # A model that is given no chat writes on to its limit, and only the first line counts.
            start = self._complete(draft, _LINE_TOKENS, manner, trial)
            if not _reply_of(draft, start, "", may_be_empty=True).cut:
                return start
        asked = [draft.text, draft.messages, tokens, vars(manner), trial]
        return self.once(asked, Completion, self._client.complete, draft, tokens, manner)

    def _ask(self, n: int, draft: Draft, tokens: int, manner: Manner, trial: int = 0) -> Completion:
        try:
            return self._complete(draft, tokens, manner, trial)
        except TooLong as error:
            remedy = f"Ask for a smaller N, or {_RAISE_THE_WINDOW}"
            raise TooLong(f"The prompt at N = {n} is too long. {error} {remedy}.") from None
        except Rejected as error:
            raise Unanswered(f"The request at N = {n} was rejected. {error}") from None

    def _checked_whole(self, drafts: dict[int, Draft], completions: dict[int, Completion], think: int) -> bool:
        """Refuses if a prompt was cut, which can drop the question and so fake a flip. False if we cannot tell."""

        def is_whole(n: int) -> bool | None:
            return self._habits.is_whole(drafts[n], completions[n], think)

        by_size = sorted(drafts, key=lambda n: size_of(drafts[n]))
        if (longest := is_whole(by_size[-1])) is not False:
            return bool(longest)
        first = min(by_size[bisect_left(by_size[:-1], True, key=lambda n: not is_whole(n)) :])
        fitting = [n for n in drafts if n < first]
        remedy = f", or ask for at most N = {fitting[-1]} with --max-n" if fitting and fitting[-1] else ""
        raise TooLong(
            f"From N = {first} the prompt and its reply do not fit, and the server silently cut the prompt to "
            f"{completions[by_size[-1]].prompt_tokens:,} tokens; {_RAISE_THE_WINDOW}{remedy}."
        )


def _only_model(transport: Transport) -> str:
    if "/openai/deployments/" in transport.address.base:  # Azure
        return transport.address.base.rpartition("/")[2]
    names = [each["id"] for each in listed_models(transport, needed=True)]
    if len(names) != 1:
        offered = f" It has {', '.join(names[:5])}{', and more' if len(names) > 5 else ''}." if names else ""
        raise Refusal(f"An endpoint needs the name of one of its models; add --model NAME.{offered}")
    return names[0]


def _as_message(draft: Draft) -> Draft:
    return Draft("", [{"role": "user", "content": draft.text}])


def _thinking(settings: Settings) -> int:
    return settings.think * settings.think_tokens


def _reply_of(draft: Draft, completion: Completion, which: str, *, may_be_empty: bool = False) -> Reply:
    if not completion.text.strip() and not may_be_empty:
        if completion.thought:
            raise Unanswered(f"{which} reply is all thinking, with no answer; use --think, and raise --think-tokens.")
        plain = " A chat model needs --chat." if draft.messages is None else ""
        raise Unanswered(f"{which} reply is empty; check the model and the prompt.{plain}")
    answer = reply_ending(draft.text).match(completion.text) if draft.messages is None else None
    text = answer[0] if answer else completion.text
    return Reply(text.strip(), cut=completion.cut and text == completion.text, thought=completion.thought)


def _gap_candidates(subject: Subject) -> bool:
    """Whether the two answers may be one token each."""
    return isinstance(subject, Prompt) or bool(subject.options)


def _reply_gives_gap(task: Task) -> bool:
    """Whether the reply's prompt is the gap's, so that one request serves for both."""
    same = task.script.draft(0) == task.script.for_replies().draft(0)
    return same and _gap_candidates(task.subject) and not task.settings.think


def _how_sent(task: Task) -> str:
    if not task.script.chat:
        return "The prompt was sent as plain text. With --chat it is sent as a chat, as applications do."
    if task.request.template and task.request.template.uses_chat:
        return "The prompt was sent as chat messages, which the server put into its own chat template."
    return "This server takes no plain text, so the prompt was sent as a user's message."
