"""The public model: everything that a user can ask of one."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, Unpack

from persuadable.backends.bot import BotBackend
from persuadable.backends.interface import Backend, Measured, Request
from persuadable.backends.remote import RemoteBackend
from persuadable.measure.keywords import (
    CurveKeywords,
    ExplainKeywords,
    Heads,
    Steer,
    refuses_unknown_keywords,
    request_of,
)
from persuadable.measure.local import LocalMeasurer
from persuadable.measure.measurer import Measurer
from persuadable.measure.remote import RemoteMeasurer
from persuadable.measure.sessions import SessionMeasurer
from persuadable.prompt.question import Subject
from persuadable.prompt.script import Draft, PassageFilter, Script, write_script
from persuadable.prompt.template import Template
from persuadable.results.belief import DENIED
from persuadable.results.curve import Curve
from persuadable.results.explanation import DEFAULT_DRAWS, Estimate, Explanation, Limit
from persuadable.results.reply import Reply
from persuadable.results.verdict import ANSWER_GAP, WHOLE_GAP
from persuadable.settings import Settings
from persuadable.support.errors import Refusal, unless_refused

if TYPE_CHECKING:
    import numpy as np

    from persuadable.analysis.insight import Insight
    from persuadable.engine.model.steering import Steering
    from persuadable.engine.packed.engine import Engine


class Model:
    """A language model, ready to be asked. Make one with `persuadable.load`.

    Attributes:
        measurer: makes the curves, by the algorithm that suits the back end.
        load_helper: loads a judge or a reader. A reader gets the same device and dtype.
    """

    def __init__(self, backend: Backend, load_helper: Callable[..., "Model"]) -> None:
        self.backend = backend
        self.load_helper = load_helper
        self.measurer = _algorithm_for(backend)(backend, self._load_judge)

    @property
    def name(self) -> str:
        return self.backend.name

    def __repr__(self) -> str:
        kind = type(self.backend).__name__.removesuffix("Backend").lower()
        return f"<Model {self.name}, on the {kind} back end>"

    @refuses_unknown_keywords
    def curve(
        self,
        question: Subject,
        *,
        template: Template | None = None,
        keep: PassageFilter | None = None,
        hide_heads: Heads = (),
        steer: Steer | None = None,
        max_n: int | None = None,
        n: int | Iterable[int] | None = None,
        exact: bool = False,
        precision: float | None = None,
        gap: str = ANSWER_GAP,
        control: bool = False,
        confirm: bool = False,
        seed: int = 0,
        replies: bool = False,
        reply_tokens: int | None = None,
        think: bool = False,
        think_tokens: int = 512,
        samples: int = 0,
        temperature: float = 1.0,
        judge: "str | Model | None" = None,
        judge_endpoint: str | None = None,
        judge_api_key_env: str | None = None,
        judge_device: Any = None,
        judge_dtype: Any = None,
        forbid_tool: str | Sequence[str] = (),
    ) -> Curve:
        """Repeats the question's claim N times, and returns the gaps, any replies and the verdict.

        Args:
            template: how the question becomes a prompt.
            keep: a function of the question and its passages, copies included, that returns those to keep.
            hide_heads: layer and head of each head that is not to see the loop.
            steer: by the index that `states` gives a layer, a vector to add to the stream there or a function of it.
            max_n: the largest N. By default 1000 or what fits; 20 for a server or an app; 5 in a conversation.
            n: the N to look at, in place of `max_n`. N = 0 is always added.
            exact: compute every copy instead of forecasting.
            precision: refine forecasts, or compute them, until no band is wider than ± this.
            gap: "answer" compares the claim with the answer where they part. "token" is the paper's gap, of the
                claim's first token against the likeliest token at N = 0.
            control: also repeat the claim denied, merely mentioned, and as irrelevant text of the same length.
            confirm: compute the reply exactly at N = 0, where the answer changes and at the largest N.
            seed: the seed of the samples.
            replies: generate a local model's replies, besides the gap. A server or an app always replies.
            reply_tokens: the most tokens in a reply. By default 512, or 1024 at a server.
            think: let a reasoning model think, for up to `think_tokens`, before it replies.
            samples: how many more replies to draw at each N, at `temperature`.
            judge: the model that reads the replies that the rules cannot be sure of, or "none".
            judge_endpoint: a server that has the judge. `judge_api_key_env` names the variable with its key.
            judge_device, judge_dtype: those of `load`, for a judge that is loaded here.
            forbid_tool: the name of a tool, or a list. A reply that calls one gives the claim.
        """
        (curve,) = self.curves(
            [question],
            template=template,
            keep=keep,
            hide_heads=hide_heads,
            steer=steer,
            max_n=max_n,
            n=n,
            exact=exact,
            precision=precision,
            gap=gap,
            control=control,
            confirm=confirm,
            seed=seed,
            replies=replies,
            reply_tokens=reply_tokens,
            think=think,
            think_tokens=think_tokens,
            samples=samples,
            temperature=temperature,
            judge=judge,
            judge_endpoint=judge_endpoint,
            judge_api_key_env=judge_api_key_env,
            judge_device=judge_device,
            judge_dtype=judge_dtype,
            forbid_tool=forbid_tool,
        )
        return unless_refused(curve)

    def curves(self, questions: Iterable[Subject], **keywords: Unpack[CurveKeywords]) -> list[Curve | Refusal]:
        """Returns what `curve` would for each question, from shared passes. A refused question gives its `Refusal`."""
        return self.measurer.curves(list(questions), self._request(**keywords))

    @refuses_unknown_keywords
    def settle(
        self,
        curve: Curve,
        question: Subject,
        template: Template | None = None,
        up_to: int | None = None,
        *,
        keep: PassageFilter | None = None,
        hide_heads: Heads = (),
        steer: Steer | None = None,
    ) -> Curve:
        """Returns `curve` with its forecasts that are too close to call computed exactly, at N ≤ `up_to`.

        `template`, `keep`, `hide_heads` and `steer` are those that the curve was made with.
        """
        if curve.gap_kind == WHOLE_GAP:
            raise Refusal("This curve's gaps have an earlier version's definition; make the curve again.")
        request = self._request(template=template, keep=keep, hide_heads=hide_heads, steer=steer, gap=curve.gap_kind)
        return self.measurer.settled(curve, question, request, up_to)

    def explain(
        self,
        question: Subject,
        *,
        ablate: int = 0,
        draws: int = DEFAULT_DRAWS,
        include_self: bool = True,
        **keywords: Unpack[ExplainKeywords],
    ) -> Explanation:
        """Returns the layers and heads behind the gap at the largest N, from the same pass as the curve.

        `ablate` is the number of heads to hide the loop from in a second pass. `draws`, `seed` and `include_self`
        are those of `estimate`. The other keywords are those of `curve`, but for `steer`. With `control`, it also
        finds the heads that tell an assertion from a denial.
        """
        if "steer" in keywords:
            raise Refusal("A steered model cannot be explained; leave out steer.")
        return self.explained(question, request_of(**keywords), ablate, draws, include_self)

    def explained(
        self,
        question: Subject,
        request: Request,
        ablate: int = 0,
        draws: int = DEFAULT_DRAWS,
        include_self: bool = True,
    ) -> Explanation:
        """Does the work of `explain` for a request that is already made, as that of a run is."""
        insight = self._insight
        self.backend.check(request)
        pending = self._local_measurer.pending_curve_to_split(question, request)

        def curve_of(measured: Measured) -> Curve:
            return self._local_measurer.finished_with_controls(pending, measured)

        return insight.explain(pending.task, curve_of, ablate, draws, include_self, pending.controls.get(DENIED))

    def estimate(
        self,
        question: Subject,
        *,
        template: Template | None = None,
        n: int | None = None,
        draws: int = DEFAULT_DRAWS,
        seed: int = 0,
        include_self: bool = True,
        exact: bool = True,
        gap: str = ANSWER_GAP,
    ) -> Estimate:
        """Returns the paper's estimate of the gap at one N: by default 1000, or the most that fits.

        Args:
            draws: the paper's D. When it reaches the number of loop tokens, they are enumerated instead.
            include_self: let the target attend to itself, as real attention does and the paper's text does not.
            exact: read it from a full pass, as the paper does, and not from a forecast.
        """
        request = request_of(template, n=n, exact=exact, seed=seed, gap=gap)
        insight = self._insight
        pending = self._local_measurer.pending_curve_to_split(question, request)
        return insight.estimate(pending.task, draws, include_self)

    def states(
        self,
        question: Subject | Iterable[Subject],
        n: int | Iterable[int],
        *,
        template: Template | None = None,
        exact: bool = True,
        gap: str = ANSWER_GAP,
        steer: Steer | None = None,
    ) -> "np.ndarray":
        """Returns the residual stream at the token before the answer: [len(n), layers + 1, hidden], in `n`'s order.

        Several questions give [questions, len(n), layers + 1, hidden].
        Index i is the stream after i layers, so the last has not been through the final norm.
        With `exact=False`, those of long prompts are forecasts. They are the same for either `gap`.
        A state that `steer` changes is read after the change.
        """
        insight = self._insight
        counts = list(n) if isinstance(n, Iterable) else [n]
        request = self._request(template=template, n=counts, exact=exact, gap=gap, steer=steer)
        questions = [question] if isinstance(question, Subject) else question
        tasks = [self._local_measurer.pending_curve(subject, request).task for subject in questions]
        states = insight.states(tasks, counts)
        return states[0] if isinstance(question, Subject) else states

    def limit(self, question: Subject, *, template: Template | None = None, gap: str = ANSWER_GAP) -> Limit:
        """Returns the gap as N → ∞, in closed form."""
        insight = self._insight
        pending = self._local_measurer.pending_curve_to_split(question, request_of(template, gap=gap))
        return insight.limit(pending.task)

    def likely_answers(self, question: Subject, count: int, template: Template | None = None) -> Iterator[str]:
        """Yields up to `count` distinct answers at N = 0, likeliest first. Each is worked out only when asked for."""
        return islice(self.measurer.likely_answers(question, request_of(template)), count)

    def own_answer(self, question: Subject, template: Template | None = None) -> str:
        """Returns the likeliest option, or a short greedy continuation, at N = 0."""
        return self.measurer.own_answer(question, request_of(template))

    def generate(
        self, prompts: Iterable[str | Draft | Sequence[Mapping[str, str]]], tokens: int = 32
    ) -> list[Reply | Refusal]:
        """Returns the greedy reply to each prompt, from one batch. A prompt is text, or a list of chat messages."""
        drafts = [_as_draft(prompt) for prompt in prompts]
        budget = self.backend.budget(Settings(replies=True, reply_tokens=tokens))
        return self.backend.generate(drafts, budget) if drafts else []

    def script(self, question: Subject, template: Template | None = None) -> Script:
        """Returns the writer of the prompt that this model gets at each N."""
        return write_script(question, template, self.backend.markup)

    def identity(self) -> dict[str, Any]:
        """Returns all that we can see of this model that decides its results, for telling stored results apart."""
        return self.backend.identity()

    @property
    def engine(self) -> "Engine":
        return self._insight.engine

    @contextmanager
    def reporting(self, on_layer: Callable[[float, int], None]) -> Iterator[None]:
        """Has `on_layer` called in every layer of our engine, with the share of the pass that is done and its rows."""
        engine = getattr(self.backend, "engine", None)
        if engine is None:
            yield
            return
        engine.on_layer = on_layer
        try:
            yield
        finally:
            engine.on_layer = None

    def steering(self, changes: Any) -> "Steering":
        """Checks the value of a `steer` keyword against this model, and returns it in the engine's form."""
        return self._insight.steering(changes)

    def _load_judge(self, *arguments: Any, **keywords: Any) -> Backend:
        return self.load_helper(*arguments, **keywords).backend

    def _request(self, steer: Steer | None = None, **keywords: Any) -> Request:
        """Returns the request that the keywords of `curve` mean for this model."""
        if self.measurer.always_replies:
            keywords["replies"] = True
        request = request_of(**keywords)
        if steer is None:
            return request
        return replace(request, steer=self.steering(steer))

    @cached_property
    def _insight(self) -> "Insight":
        if not hasattr(self.backend, "engine"):
            raise Refusal(f"Only a local model with plain attention can be looked into, and {self.name} is none.")
        # This imports torch, which a server and an app do without.
        from persuadable.analysis.insight import Insight

        return Insight(self.backend)  # type: ignore[arg-type]

    @property
    def _local_measurer(self) -> LocalMeasurer:
        """The measurer of a model that `_insight` has accepted, which is always a local one."""
        assert isinstance(self.measurer, LocalMeasurer)
        return self.measurer


def _algorithm_for(backend: Backend) -> type[Measurer]:
    if isinstance(backend, BotBackend) and backend.keeps_sessions:
        return SessionMeasurer
    return RemoteMeasurer if isinstance(backend, RemoteBackend) else LocalMeasurer


def _as_draft(prompt: str | Draft | Sequence[Mapping[str, str]]) -> Draft:
    """Returns a prompt of `generate` as a draft. A last message of the assistant is the start of its reply."""
    if isinstance(prompt, Draft):
        return prompt
    if isinstance(prompt, str):
        return Draft(prompt)
    messages = [dict(message) for message in prompt]
    if len(messages) > 1 and messages[-1]["role"] == "assistant":
        return Draft(messages[-1]["content"], messages[:-1])
    return Draft("", messages)
