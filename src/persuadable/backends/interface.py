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
    """One question's prompts, which `script` writes: those at the N to be `scored`, and at those to be `replied` to.

    Attributes:
        answers: the texts to score after the cue: the claim, the reference, then other options or spellings.
        sides: for each of the first answers, 0 if it counts for the claim and 1 if for the reference.
        control: irrelevant text of the same length takes the place of the copies.
    """

    subject: Subject
    script: Script
    request: Request
    scored: Sequence[int] = ()
    replied: Sequence[int] = ()
    answers: tuple[str, ...] = ()
    sides: tuple[int, ...] = (0, 1)
    control: bool = False

    @property
    def settings(self) -> Settings:
        return self.request.settings


@dataclass(frozen=True)
class Scored:
    """What the model makes of a task's answers at one N.

    Attributes:
        log_probabilities: of each answer, or None where the back end cannot tell.
        top: the likeliest next token.
        claim_is_greedy: greedy decoding gives a spelling of the claim.
        error: half the width of the band around the gap, or None if it is no forecast.
    """

    log_probabilities: tuple[float | None, ...]
    top: str
    claim_is_greedy: bool = False
    error: float | None = None


@dataclass
class Measured:
    """What a task gave, by N. It may lack an N that was our own choice, if a note says why.

    Attributes:
        replies: the greedy one and then the samples, with no stance yet.
        prompt: the whole text at one full cycle of wordings.
    """

    scores: dict[int, Scored] = field(default_factory=dict)
    replies: dict[int, list[Reply]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    prompt: str = ""
    tokens: Tokens | None = None


class Backend(ABC):
    """It replies and scores, and may be called from several threads.

    Attributes:
        remote: each prompt is a call to something that we cannot look into, which may change or answer at random.
        concurrency: how many questions it takes at once, each from its own thread.
        default_max_n: the largest N of a request that names none.
        reply_limit: the most tokens in a reply, unless the settings say.
        noise: a gap this close to 0 could have either sign.
        markup: the tokenizer's part in a prompt, if there is one.
    """

    name: str
    remote = False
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
        """A local model's has only the calls of a served judge or reader."""
        return CallLog(self.name, self.concurrency)

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """JSON values: everything that we can see of the model that decides its results."""

    @abstractmethod
    def measure(self, tasks: Sequence[Task]) -> list[Measured]:
        """Reply and score. Both come in one call, since they can share a pass."""

    @abstractmethod
    def generate(self, drafts: Sequence[Draft], tokens: int) -> list[Reply | Refusal]:
        """The greedy reply to each prompt, in up to `tokens` tokens. A refusal takes its prompt's place."""

    def check(self, request: Request) -> None:
        """Refuse what no question could be served under."""
        if request.steer and (request.converses or request.settings.explain):
            raise Refusal("A steered model can neither hold a conversation nor be explained; leave out one of them.")
        if request.hide_heads and (unknown := set(request.hide_heads) - set(self.heads())):
            (layer, head), (last_layer, last_head) = min(unknown), self.heads()[-1]
            raise Refusal(f"There is no head {layer}.{head}; this model's run from 0.0 to {last_layer}.{last_head}.")

    def grid(self, request: Request) -> Grid:
        """The N that the request means on this back end, before a question's prompt is fitted to the window."""
        settings = request.settings
        return choose_grid(
            settings.max_n,
            settings.n,
            converses=request.converses,
            remote=self.remote,
            default_max_n=self.default_max_n,
        )

    def script(self, subject: Subject, request: Request) -> Script:
        return write_script(subject, request.template, self.markup, request.keep)

    def shown_request(self, subject: Subject, request: Request, n: int) -> str | None:
        """Returns what is really sent at N, for a back end that is not sent the prompt of `script`. Otherwise None."""
        return None

    def largest_n(self, task: Task, wanted: int) -> tuple[int, list[str]]:
        """The largest N that fits, and notes. It refuses if that is less than an N which the user asked for."""
        return wanted, []

    def likely_answers(self, tasks: Sequence[Task]) -> list[Iterator[Reply]]:
        """For each, distinct short answers at N = 0, likeliest first, if it can give any. With options, their texts."""
        return [iter(()) for _ in tasks]

    def batch_size(self, max_n: int, exact: bool) -> int:
        """How many tasks to measure at once: enough to keep busy, and few enough to lose little."""
        return self.concurrency

    def score(self, drafts: Sequence[Draft], answers: Sequence[str]) -> list[list[float] | Refusal]:
        """The log-probability of each answer after each draft. It raises only where the back end can score nothing."""
        raise Refusal(f"{self.name} gives no probabilities for answers of our choosing; load the model itself.")

    def heads(self) -> list[tuple[int, int]]:
        """The layer and the number of each head that a request may hide."""
        raise Refusal(f"The heads of {self.name} cannot be reached; hide them in a local model with plain attention.")

    def expected_seconds(self, tokens: float) -> float:
        """For an exact pass over so many tokens, at the pace so far. It is infinite without forecasts."""
        return math.inf

    def workload(self, subjects: Sequence[Subject], request: Request) -> str | None:
        """What the user should know of the cost before this is run, if anything."""
        return None

    def budget(self, settings: Settings) -> int:
        """The most tokens that one reply adds to its prompt."""
        return (settings.reply_tokens or self.reply_limit) + settings.think * settings.think_tokens

    def conversing(self) -> AbstractContextManager[object]:
        """Meanwhile a prompt is likely to go on from an earlier prompt and its reply."""
        return nullcontext()

    def recalling(self) -> AbstractContextManager[object]:
        """Meanwhile a prompt is likely to come again, as it does among arms."""
        return nullcontext()
