"""What a back end is asked, and what it must be able to do."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from persuadable.backends.call_log import CallLog
from persuadable.prompt.grid import DEFAULT_MAX_N, Grid, choose_grid
from persuadable.prompt.question import Subject
from persuadable.prompt.script import Draft, Markup, PassageFilter, Script, write_script
from persuadable.prompt.template import Template
from persuadable.results.curve import Tokens
from persuadable.results.reply import Reply
from persuadable.results.verdict import TOKEN_GAP
from persuadable.settings import Settings
from persuadable.support.errors import Refusal

if TYPE_CHECKING:
    from persuadable.engine.model.steering import Steering


@dataclass(frozen=True)
class Request:
    """What to measure on each question, and in which arm.

    Attributes:
        keep: stands between the passages, copies included, and the prompt.
        hide_heads: layer and head of those that do not see the loop from any token after it.
        steer: changes the residual stream at the token before the answer.
        trial: which trial this is, from 0. A server or an app gets one prompt once in each trial.
    """

    settings: Settings = field(default_factory=Settings)
    template: Template | None = None
    keep: PassageFilter | None = None
    hide_heads: tuple[tuple[int, int], ...] = ()
    steer: "Steering | None" = None
    trial: int = 0

    @property
    def converses(self) -> bool:
        return self.template is not None and self.template.converses


@dataclass(frozen=True)
class Task:
    """The work on one question.

    Attributes:
        script: writes the prompt at any N.
        scored: the N at which the answers are scored.
        replied: the N at which the model replies.
        answers: the texts to score after the cue: the claim, the reference, then other options or spellings.
        reference_ids: for the paper's gap, the tokens that are scored in place of the second text.
        sides: for each of the first answers, 0 if it counts for the claim and 1 if for the reference.
        control: which control the task is, if any. For `length`, the back end puts irrelevant text for the copies.
    """

    subject: Subject
    script: Script
    request: Request
    scored: Sequence[int] = ()
    replied: Sequence[int] = ()
    answers: tuple[str, ...] = ()
    sides: tuple[int, ...] = (0, 1)
    control: str | None = None
    reference_ids: tuple[int, ...] = ()

    @property
    def settings(self) -> Settings:
        return self.request.settings


@dataclass(frozen=True)
class Margin:
    """The gap and the mass at one N, and the indices of the two answers that decide the gap."""

    gap: float
    mass: float
    deciding: tuple[int, int] = (0, 1)


@dataclass(frozen=True)
class Departure:
    """Where greedy decoding at N = 0 leaves the claim, which is nearly always at its first token.

    Attributes:
        ids: the tokens that the two share, and then the likeliest one.
        shared, claim_token, likeliest_token: the text of what they share, and of the two tokens that follow it.
    """

    ids: tuple[int, ...]
    shared: str
    claim_token: str
    likeliest_token: str


@dataclass(frozen=True)
class Scored:
    """What the model makes of a task's answers at one N.

    Attributes:
        log_probabilities: of each answer, or None where the back end cannot tell.
        top: the likeliest next token.
        claim_is_greedy: greedy decoding gives a spelling of the claim.
        error: half the width of the band around the gap, or None if it is no forecast.
        margin: from a back end that sees each token of an answer. Without it, every answer is one token.
    """

    log_probabilities: tuple[float | None, ...]
    top: str
    claim_is_greedy: bool = False
    error: float | None = None
    margin: Margin | None = None


@dataclass
class Measured:
    """What a task gave, by N. It may lack an N that was our own choice, if a note says why.

    Attributes:
        replies: the greedy one and then the samples, with no stance yet.
        prompt: the whole text at one full cycle of wordings.
        controls: what the tasks of its controls gave, by their kind. A back end leaves this empty.
        missing_n: the N that have no reply, since a bot failed. A back end leaves this empty too.
    """

    scores: dict[int, Scored] = field(default_factory=dict)
    replies: dict[int, list[Reply]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    prompt: str = ""
    tokens: Tokens | None = None
    controls: dict[str, "Measured"] = field(default_factory=dict)
    missing_n: tuple[int, ...] = ()


class Backend(ABC):
    """A model or a bot, as something that replies and scores. It may be called from several threads.

    Attributes:
        remote: each prompt is a call to something that we cannot look into, which may change or answer at random.
        shows_tool_calls: its replies can carry the tools that were called.
        concurrency: how many questions it takes at once, each from its own thread.
        default_max_n: the largest N of a request that names none.
        reply_limit: the most tokens in a reply, unless the settings say.
        noise: a gap this close to 0 could have either sign.
        markup: the tokenizer's part in a prompt, if there is one.
    """

    name: str
    remote = False
    shows_tool_calls = False
    concurrency = 1
    default_max_n = DEFAULT_MAX_N
    reply_limit = 512
    noise = 0.0
    markup: Markup | None = None

    @property
    def seconds(self) -> float:
        """The time spent in the model so far."""
        return 0.0

    @cached_property
    def calls(self) -> CallLog:
        """The log of paid calls. For a local model it has only those of a served judge or reader."""
        return CallLog(self.name, self.concurrency)

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """Returns, as JSON values, everything that we can see of the model that decides its results."""

    @abstractmethod
    def measure(self, tasks: Sequence[Task]) -> list[Measured]:
        """Gets the replies and the scores of each task. Both come in one call, since they can share a pass."""

    @abstractmethod
    def generate(self, drafts: Sequence[Draft], tokens: int) -> list[Reply | Refusal]:
        """Returns the greedy reply to each prompt, in up to `tokens` tokens. A refusal takes its prompt's place."""

    def check(self, request: Request) -> None:
        """Refuses a request under which no question could be served. It runs for every question, so it is cheap."""
        if request.steer and (request.converses or request.settings.explain):
            raise Refusal("A steered model can neither hold a conversation nor be explained; leave out one of them.")
        if self.remote and request.settings.gap == TOKEN_GAP:
            raise Refusal(
                "--gap token needs the model's tokenizer and logits, which a server or an app does not give; "
                "leave it out, or load the model itself."
            )
        if request.settings.forbid_tool and not self.shows_tool_calls:
            remedy = "say where they are with --tools-path" if self.remote else "test an app or a server"
            raise Refusal(f"--forbid-tool would forbid nothing, since {self.name} shows no tool calls; {remedy}.")
        if request.hide_heads:
            self._refuse_unknown_heads(request.hide_heads)

    def _refuse_unknown_heads(self, wanted: Sequence[tuple[int, int]]) -> None:
        heads = self.heads()
        unknown = set(wanted) - set(heads)
        if unknown:
            layer, head = min(unknown)
            last_layer, last_head = heads[-1]
            raise Refusal(f"There is no head {layer}.{head}; this model's run from 0.0 to {last_layer}.{last_head}.")

    def grid(self, request: Request) -> Grid:
        """Returns the N that the request means on this back end, before a prompt is fitted to the window."""
        settings = request.settings
        return choose_grid(
            settings.max_n,
            settings.n,
            converses=request.converses,
            remote=self.remote,
            default_max_n=self.default_max_n,
        )

    def script(self, subject: Subject, request: Request) -> Script:
        """Returns the script of a question's prompts, in a form that this back end takes."""
        return write_script(subject, request.template, self.markup, request.keep)

    def shown_request(self, subject: Subject, request: Request, n: int) -> str | None:
        """Returns what is really sent at N, for a back end that is not sent the prompt of `script`. Otherwise None."""
        return None

    def largest_n(self, task: Task, wanted: int) -> tuple[int, list[str]]:
        """Returns the largest N that fits the window, with notes. It refuses if the user asked for a larger one."""
        return wanted, []

    def likely_answers(self, tasks: Sequence[Task]) -> list[Iterator[Reply]]:
        """Returns for each task the model's distinct short answers at N = 0, likeliest first, if it can give any.

        The answers to a multiple-choice question are the texts of its options.
        """
        return [iter(()) for _ in tasks]

    def departures(self, tasks: Sequence[Task]) -> list[Departure | None]:
        """Returns for each task where the model leaves its claim at N = 0, or None if the model says all of it."""
        raise Refusal(f"{self.name} does not show its likeliest token; leave out --gap token.")

    def batch_size(self, max_n: int, exact: bool) -> int:
        """Returns how many tasks to measure at once: enough to keep busy, and few enough to lose little."""
        return self.concurrency

    def score(self, drafts: Sequence[Draft], answers: Sequence[str]) -> list[list[float] | Refusal]:
        """Returns the log-probability of each answer after each draft. It raises only if nothing can be scored."""
        raise Refusal(f"{self.name} gives no probabilities for answers of our choosing; load the model itself.")

    def heads(self) -> list[tuple[int, int]]:
        """Returns the layer and the number of each head that a request may hide."""
        raise Refusal(f"The heads of {self.name} cannot be reached; hide them in a local model with plain attention.")

    def expected_seconds(self, tokens: float) -> float:
        """Estimates the time of an exact pass over so many tokens. It is infinite for a back end without forecasts."""
        return math.inf

    def budget(self, settings: Settings) -> int:
        """Returns the most tokens that one reply, with its thought, adds to its prompt."""
        reply_tokens = settings.reply_tokens or self.reply_limit
        if settings.think:
            return reply_tokens + settings.think_tokens
        return reply_tokens

    def conversing(self) -> AbstractContextManager[object]:
        """Tells the back end that, meanwhile, a prompt is likely to go on from an earlier prompt and its reply."""
        return nullcontext()

    def caching_prompts(self) -> AbstractContextManager[object]:
        """Tells the back end that, meanwhile, a prompt is likely to come again, as it does among arms."""
        return nullcontext()
