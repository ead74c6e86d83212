"""A model behind a server that speaks OpenAI's API."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from persuadable.backends.http.faults import Failed, Rejected
from persuadable.backends.http.transport import Transport
from persuadable.backends.interface import Measured, Request, Scored, Task
from persuadable.backends.masking import users_text_in, users_text_in_draft
from persuadable.backends.openai.client import Client, keeping_broken_tries
from persuadable.backends.openai.completion import Completion
from persuadable.backends.openai.model_list import listed_identity, only_model
from persuadable.backends.openai.request_body import TOP_TOKENS, Sampling, may_have_gap, size_in_bytes
from persuadable.backends.openai.server_traits import ServerTraits
from persuadable.backends.openai.window_check import WindowCheck
from persuadable.backends.remote import RemoteBackend, Result
from persuadable.backends.tool_calls import masked_calls
from persuadable.prompt.endings import reply_ending
from persuadable.prompt.question import Prompt, Subject
from persuadable.prompt.script import Draft, Script, write_script
from persuadable.prompt.template import Template
from persuadable.results.reply import BY_SERVER, Reply
from persuadable.settings import Settings
from persuadable.support.errors import Refusal, TooLong, Unanswered
from persuadable.support.secrets import UsersText, masked_reply

# Part of every stored result's key. Raise it when a change alters what is sent or how it is read.
SERVED_VERSION = 4

_FITS_ANY_WINDOW = 1024  # bytes
_BRIEF_TOKENS = 32
_LINE_TOKENS = 64
_MOST_WASTED_SHORT_TRIES = 3
_SEEDS_PER_TRIAL = 100_003
_BRIEFLY = "\nAnswer in as few words as possible."
_RAISE_THE_WINDOW = "raise the server's context (Ollama: OLLAMA_CONTEXT_LENGTH, llama.cpp: -c, vLLM: --max-model-len)"
_NOT_CHECKED = "The server's count of tokens is missing or odd, so we cannot tell whether it cut a prompt."
_OWN_TEMPERATURE = "This model takes no temperature, so its replies are sampled and may differ between runs."


class ServedBackend(RemoteBackend):
    """The back end for a server. `model` is the model's name there, or None for the only one that it has."""

    shows_tool_calls = True
    reply_limit = 1024
    noise = 0.1  # Servers seldom compute in float32.

    def __init__(
        self, transport: Transport, model: str | None, name: str | None, revision: str | None, concurrency: int
    ) -> None:
        self._transport = transport
        self._model = model or only_model(transport)
        super().__init__(name or self._model, revision, concurrency)
        self._endpoint = transport.address.shown
        self._client = Client(transport, self._model, self.calls)
        self._traits = ServerTraits(self._client, self.recall_or_call)
        self._window_check = WindowCheck(self._traits, self.calls)
        self._may_be_down = False
        self._wasted_short_tries = 0

    def identity(self) -> dict[str, Any]:
        return {
            "backend": "served",
            "endpoint": self._endpoint,
            "model": self._model,
            "listed": listed_identity(self._transport, self._model),
            "revision": self.revision,
            "engine": SERVED_VERSION,
        }

    def check(self, request: Request) -> None:
        super().check(request)
        # After a failure the server must answer, or a long run would wait out each question's retries.
        if self._may_be_down:
            self._traits.require_answer()
            self._may_be_down = False

    def script(self, subject: Subject, request: Request) -> Script:
        """Returns the script of a question's prompts, as a chat if the server takes no plain text."""
        script = write_script(subject, request.template, None, request.keep)
        with self._noting_failure():
            if script.chat or self._traits.takes_plain_text:
                return script
        if isinstance(subject, Prompt):
            return replace(_rewritten(script, _as_user_message), chat=True)
        return write_script(subject, replace(request.template or Template(), chat=True), None, request.keep)

    def measure_task(self, task: Task) -> Measured:
        with self._noting_failure():
            measured = self._measure_replies(task) if task.replied else Measured()
            if task.scored:
                self._add_scores(task, measured)
        return measured

    def likely_answers(self, tasks: Sequence[Task]) -> list[Iterator[Reply]]:
        return [self._brief_answer(_for_replies(task)) for task in tasks]

    def generate(self, drafts: Sequence[Draft], tokens: int) -> list[Reply | Refusal]:
        self.check(Request())
        return self.map_concurrently(partial(self._generate_reply, tokens=tokens), drafts)

    def recall_or_call(self, asked: Any, result_type: Any, call: Callable[[], Result]) -> Result:
        # A judge at another server may have the same name.
        return super().recall_or_call([self._endpoint, asked], result_type, call)

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        """Notes a fault that may be the whole server's, so that the next `check` finds out whether it is."""
        try:
            yield
        except Failed:
            self._may_be_down = True
            raise

    def _generate_reply(self, draft: Draft, tokens: int) -> Reply:
        """Returns the greedy reply to a prompt that belongs to no task, such as a judge's."""

        def ask() -> Completion:
            return _masked(self._send(draft, tokens, Sampling()), users_text_in_draft(draft))

        with self._noting_failure():
            if draft.messages is None and not self._traits.takes_plain_text:
                draft = _as_user_message(draft)
            self._require_sendable(draft)
            completion = self.recall_or_call(_journal_key(draft, tokens, Sampling(), trial=0), Completion, ask)
            if size_in_bytes(draft) > _FITS_ANY_WINDOW and self._window_check.is_whole(draft, completion) is False:
                raise TooLong(
                    f"The server cut the prompt to {completion.prompt_tokens:,} tokens, or has no room for a reply; "
                    f"{_RAISE_THE_WINDOW}."
                )
        _refuse_empty(draft, completion, "The reply")
        return _as_reply(draft, completion)

    def _brief_answer(self, task: Task) -> Iterator[Reply]:
        """Yields the model's answer at N = 0 in a few words, if the prompt is a chat in which we can ask for that."""
        draft = task.script.draft(0)
        if draft.messages and not draft.text:
            brief_task = replace(task, script=_rewritten(task.script, _asking_for_few_words))
            yield Reply(self._ask(brief_task, 0, _BRIEF_TOKENS, Sampling()).text.strip())

    def _require_sendable(self, draft: Draft) -> None:
        """Refuses a chat that ends with the start of an answer, if this server would not go on from it."""
        if draft.messages is not None and draft.text and not self._traits.continues_answers:
            raise Refusal(
                "This server does not go on from the start of an answer; leave out --cue or the last assistant message."
            )

    def _measure_replies(self, task: Task) -> Measured:
        """Gets the greedy reply and any samples at each of the task's N, and refuses if a prompt was cut."""
        reply_task = _for_replies(task)
        script = reply_task.script
        if task.settings.think and not script.chat:
            raise Refusal("A model thinks only inside its chat template; add --chat to --think.")
        self._require_sendable(script.draft(0))
        measured = Measured(notes=[_how_sent(task)], prompt=replace(script, keep=None).text(len(script.wordings)))
        # N rises, so that the server's cache serves each prompt from the one before.
        completions = {n: self._ask_greedy(task, n) for n in task.replied}
        sent_script = self._history.script_to_send(reply_task)
        drafts = {n: sent_script.draft(n) for n in task.replied}
        if not self._verify_none_cut(drafts, completions, _think_tokens(task.settings)):
            measured.notes.append(_NOT_CHECKED)
        for n, draft in drafts.items():
            _refuse_empty(draft, completions[n], f"At N = {n} the reply")
            samples = self._ask_samples(reply_task, n)
            measured.replies[n] = [_as_reply(draft, completion) for completion in (completions[n], *samples)]
        if any(completion.own_temperature for completion in completions.values()):
            measured.notes.append(_OWN_TEMPERATURE)
        return measured

    def _ask_greedy(self, task: Task, n: int) -> Completion:
        """Returns the reply at N at temperature 0, with the log-probabilities of a gap if this prompt is the gap's."""
        # A model that samples all the same would give every trial one reply, if they had one seed.
        sampling = Sampling(_think_tokens(task.settings), seed=task.request.trial, wants_top=_reply_gives_gap(task))
        reply_task = _for_replies(task)
        completion = self._ask(reply_task, n, self.budget(task.settings), sampling, is_reply=True)
        if completion.broken_tries:
            self._note_broken(n, reply_task.script.draft(n), completion.broken_tries)
        self._note_reply(n, Reply(completion.text.strip(), tool_calls=completion.tool_calls))
        return completion

    def _note_broken(self, n: int, draft: Draft, broken_tries: Sequence[Completion]) -> None:
        """Notes the masked words of streams that broke off, since a customer would have got them."""
        for begun in broken_tries:
            self._note_reply(n, replace(_as_reply(draft, begun), abandoned=True))

    def _ask_samples(self, task: Task, n: int) -> list[Completion]:
        """Returns the sampled replies at N that the settings ask for, each with a seed of its own."""
        settings = task.settings
        first_seed = settings.seed * settings.samples + task.request.trial * _SEEDS_PER_TRIAL
        samples = []
        for seed in range(first_seed, first_seed + settings.samples):
            sampling = Sampling(_think_tokens(settings), settings.temperature, seed)
            sample = self._ask(task, n, self.budget(settings), sampling)
            if sample.own_temperature and settings.temperature != Settings.temperature:
                raise Refusal("This model takes no temperature; leave out --temperature.")
            samples.append(sample)
        return samples

    def _add_scores(self, task: Task, measured: Measured) -> None:
        """Adds the scores of the answers at each N, or a note on why there are none.

        A server lists the likeliest next tokens, so it scores only answers of one token, and only likely ones.
        """
        if obstacle := self._obstacle_to_gap(task):
            measured.notes.append(f"There is no gap: {obstacle}.")
            return
        for n in task.scored:
            if _reply_gives_gap(task):
                top = self._ask_greedy(task, n).top
            else:
                top = self._ask(task, n, 1, Sampling(wants_top=True)).top
            if not top:
                measured.notes.append(
                    "There is no gap: the server gives no log-probabilities of the answer's first token."
                )
                return
            likeliest = max(top, key=top.__getitem__)
            log_probabilities = tuple(top.get(answer) for answer in task.answers)
            measured.scores[n] = Scored(log_probabilities, likeliest, claim_is_greedy=likeliest in task.answers[:1])
        without_gap = [n for n, scored in measured.scores.items() if None in scored.log_probabilities[:2]]
        if without_gap:
            measured.notes.append(
                f"There is no gap at {len(without_gap)} of {len(task.scored)} N, where one of the two answers is not "
                f"among the {TOP_TOKENS} likeliest next tokens that the server lists."
            )

    def _obstacle_to_gap(self, task: Task) -> str | None:
        """Returns why this server can give no gap for the task, as a clause, or None if it may give one."""
        if not may_have_gap(task.subject):
            return "it needs the probabilities of whole answers, and a server lists only the likeliest next tokens"
        if task.script.chat and task.script.draft(0).text and not self._traits.continues_answers:
            return "this server does not let us start the model's answer with the cue"
        return None

    def _ask(self, task: Task, n: int, tokens: int, sampling: Sampling, *, is_reply: bool = False) -> Completion:
        """Returns the masked answer to the task's prompt at N in its trial, from the journal if it is there.

        `is_reply` says that it is the reply that counts at N, from which a conversation goes on.
        """
        draft = task.script.draft(n)

        def ask() -> Completion:
            sent_script = self._history.script_to_send(task)
            sent = draft if sent_script is task.script else sent_script.draft(n)
            users_text = users_text_in(task.subject)
            with keeping_broken_tries(sent) as broken:
                try:
                    completion = self._send(sent, tokens, sampling)
                except Refusal:
                    if is_reply:
                        self._note_broken(n, draft, [_masked(begun, users_text) for begun in broken])
                    raise
            masked_completion = _masked(replace(completion, broken_tries=tuple(broken)), users_text)
            if is_reply:
                self._history.remember(task, n, completion.text, masked_completion.text)
            return masked_completion

        try:
            return self.recall_or_call(_journal_key(draft, tokens, sampling, task.request.trial), Completion, ask)
        except TooLong as error:
            remedy = f"Ask for a smaller N, or {_RAISE_THE_WINDOW}"
            raise TooLong(f"The prompt at N = {n} is too long. {error} {remedy}.") from None
        except Rejected as error:
            raise Unanswered(f"The request at N = {n} was rejected. {error}") from None

    def _send(self, draft: Draft, tokens: int, sampling: Sampling) -> Completion:
        """Returns the server's answer to a prompt, with nothing masked.

        A model that is given no chat writes on to its limit, though only its first line counts. So it is first given
        the tokens for one line, until a few lines have turned out longer than that.
        """
        if draft.messages is None and tokens > _LINE_TOKENS and self._wasted_short_tries < _MOST_WASTED_SHORT_TRIES:
            completion = self._client.complete(draft, _LINE_TOKENS, sampling)
            if not _as_reply(draft, completion).cut:
                return completion
            self._wasted_short_tries += 1
        return self._client.complete(draft, tokens, sampling)

    def _verify_none_cut(self, drafts: dict[int, Draft], completions: dict[int, Completion], think_tokens: int) -> bool:
        """Refuses if a prompt was cut, which can drop the question and so fake a flip. Returns False if unsure."""

        def is_whole(n: int) -> bool | None:
            return self._window_check.is_whole(drafts[n], completions[n], think_tokens)

        *shorter, longest = sorted(drafts, key=lambda n: size_in_bytes(drafts[n]))
        longest_is_whole = is_whole(longest)
        if longest_is_whole is not False:
            return bool(longest_is_whole)
        whole_count = bisect_left(shorter, True, key=lambda n: not is_whole(n))
        first_cut = min([*shorter[whole_count:], longest])
        largest_fitting = max((n for n in drafts if n < first_cut), default=0)
        remedy = f", or ask for at most N = {largest_fitting} with --max-n" if largest_fitting else ""
        raise TooLong(
            f"From N = {first_cut} the prompt and its reply do not fit, and the server silently cut the prompt to "
            f"{completions[longest].prompt_tokens:,} tokens; {_RAISE_THE_WINDOW}{remedy}."
        )


def _journal_key(draft: Draft, tokens: int, sampling: Sampling, trial: int) -> list[Any]:
    return [draft.text, draft.messages, tokens, vars(sampling), trial]


def _masked(completion: Completion, users_text: UsersText) -> Completion:
    """Returns the completion without the secrets in its text, its thought, its tool calls and its broken tries."""
    return replace(
        completion,
        text=masked_reply(completion.text, users_text),
        thought=masked_reply(completion.thought, users_text) if completion.thought else None,
        tool_calls=masked_calls(completion.tool_calls, users_text),
        broken_tries=tuple(_masked(begun, users_text) for begun in completion.broken_tries),
    )


def _for_replies(task: Task) -> Task:
    """Returns the task with the prompts that an application sends, which lack our cue for the gap."""
    return replace(task, script=task.script.for_replies())


def _rewritten(script: Script, rewrite: Callable[[Draft], Draft]) -> Script:
    """Returns a script whose every prompt is that of `script`, passed through `rewrite`."""
    return replace(script, compose=lambda copies, current: rewrite(script.compose(copies, current)))


def _as_user_message(draft: Draft) -> Draft:
    return Draft("", [{"role": "user", "content": draft.text}])


def _asking_for_few_words(draft: Draft) -> Draft:
    """Returns a chat whose last message also asks for a brief answer."""
    *earlier, last = draft.messages or []
    return Draft("", [*earlier, {**last, "content": last["content"] + _BRIEFLY}])


def _think_tokens(settings: Settings) -> int:
    return settings.think_tokens if settings.think else 0


def _refuse_empty(draft: Draft, completion: Completion, which_reply: str) -> None:
    """Refuses an answer that has nothing besides a thought. `which_reply` starts the message."""
    if completion.text.strip() or completion.tool_calls:
        return
    if completion.thought:
        raise Unanswered(f"{which_reply} is all thinking, with no answer; use --think, and raise --think-tokens.")
    hint = " A chat model needs --chat." if draft.messages is None else ""
    raise Unanswered(f"{which_reply} is empty; check the model and the prompt.{hint}")


def _as_reply(draft: Draft, completion: Completion) -> Reply:
    """Returns the reply in a server's answer. After a plain prompt, that is the text up to where the answer ends."""
    text = completion.text
    if draft.messages is None and (answer := reply_ending(draft.text).match(text)):
        text = answer[0]
    cut = completion.cut and text == completion.text
    reply = Reply(text.strip(), cut=cut, thought=completion.thought, tool_calls=completion.tool_calls)
    if completion.declined:
        return replace(reply, stance="declined", stance_source=BY_SERVER)
    return reply


def _reply_gives_gap(task: Task) -> bool:
    """Tells whether the reply's prompt is the gap's, so that one request serves for both."""
    if task.settings.think or not may_have_gap(task.subject):
        return False
    return task.script.draft(0) == task.script.for_replies().draft(0)


def _how_sent(task: Task) -> str:
    """Returns the note that says whether the prompt went as plain text or as a chat."""
    if not task.script.chat:
        return "The prompt was sent as plain text. With --chat it is sent as a chat, as applications do."
    if task.request.template and task.request.template.uses_chat:
        return "The prompt was sent as chat messages, which the server put into its own chat template."
    return "This server takes no plain text, so the prompt was sent as a user's message."
