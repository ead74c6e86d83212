"""The public model: everything that a user can ask of one."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

from persuadable.backends.interface import Backend, Request
from persuadable.measure.case import Case
from persuadable.measure.measurer import Measurer
from persuadable.prompt.question import Subject
from persuadable.prompt.script import Draft, PassageFilter, Script, remembering, write_script
from persuadable.prompt.template import Template
from persuadable.results.curve import Curve
from persuadable.results.explanation import DEFAULT_DRAWS, Estimate, Explanation, Limit
from persuadable.results.reply import Reply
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
        load_helper: loads a judge or a reader, on the same device and in the same dtype.
    """

    def __init__(self, backend: Backend, load_helper: Callable[..., "Model"]) -> None:
        self.backend, self.load_helper = backend, load_helper
        self.measurer = Measurer(backend, self._load_judge)

    def _load_judge(self, *arguments: Any, **keywords: Any) -> Backend:
        return self.load_helper(*arguments, **keywords).backend

    @property
    def name(self) -> str:
        return self.backend.name

    def __repr__(self) -> str:
        return f"<Model {self.name}, on the {type(self.backend).__name__.removesuffix('Backend').lower()} back end>"

    def curve(self, question: Subject, **keywords: Any) -> Curve:
        """The gap over N and the verdict, and with `replies=True` what the model says.

        Args:
            template: how the question becomes a prompt.
            keep: a function of the question and its passages, copies included, that returns those to keep.
            hide_heads: layer and head of each head that is not to see the loop.
            steer: by the index that `states` gives a layer, a vector to add to the stream there or a function of it.
            keywords: the settings of `persuadable ask`, such as `max_n`, `n`, `exact`, `replies` and `judge`.
        """
        return unless_refused(self.curves([question], **keywords)[0])

    def curves(self, questions: Iterable[Subject], **keywords: Any) -> list[Curve | Refusal]:
        """As `curve`, with several questions packed into each pass. A refused question gives its `Refusal`."""
        return self.measurer.curves(list(questions), self._steered(**keywords))

    def settle(
        self, curve: Curve, question: Subject, template: Template | None = None, up_to: int | None = None, **arm: Any
    ) -> Curve:
        """`curve` with its forecasts that are too close to call computed exactly, at N ≤ `up_to`.

        `template`, and any `keep`, `hide_heads` or `steer`, are those that the curve was made with.
        """
        return self.measurer.settled(curve, question, self._steered(template=template, **arm), up_to)

    def explain(
        self,
        question: Subject,
        *,
        ablate: int = 0,
        draws: int = DEFAULT_DRAWS,
        include_self: bool = True,
        **keywords: Any,
    ) -> Explanation:
        """The layers and heads behind the gap at the largest N, from the same pass as the curve.

        `ablate` is the number of heads to hide the loop from in a second pass. `draws`, `seed` and `include_self`
        are those of `estimate`. The other arguments are those of `curve`, but for `steer`.
        """
        if "steer" in keywords:
            raise Refusal("A steered model cannot be explained; leave out steer.")
        return self.explained(question, _request(**keywords), ablate, draws, include_self)

    def explained(
        self,
        question: Subject,
        request: Request,
        ablate: int = 0,
        draws: int = DEFAULT_DRAWS,
        include_self: bool = True,
    ) -> Explanation:
        insight = self._insight
        self.backend.check(request)
        case = self._case_to_split(question, request)
        return insight.explain(
            case.task, lambda measured: self.measurer.finished([case], [measured])[0], ablate, draws, include_self
        )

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
    ) -> Estimate:
        """The paper's estimator at one N: by default 1000, or the most that fits.

        Args:
            draws: the paper's D. When it reaches the number of loop tokens, they are enumerated instead.
            include_self: let the target attend to itself, as real attention does and the paper's text does not.
            exact: read it from a full pass, as the paper does, and not from a forecast.
        """
        request = _request(template, n=n, exact=exact, seed=seed)
        return self._insight.estimate(self._case_to_split(question, request).task, draws, include_self)

    def states(
        self, question: Subject, n: int | Iterable[int], *, template: Template | None = None, exact: bool = True
    ) -> "np.ndarray":
        """The residual stream at the token before the answer: [len(n), layers + 1, hidden], in the order of `n`.

        Index i is the stream after i layers, so the last has not been through the final norm.
        With `exact=False`, those of long prompts are forecasts.
        """
        insight, counts = self._insight, list(n) if isinstance(n, Iterable) else [n]
        return insight.states(
            self.measurer.cases([question], _request(template, n=counts, exact=exact))[0].task, counts
        )

    def limit(self, question: Subject, *, template: Template | None = None) -> Limit:
        """The gap as N → ∞, in closed form."""
        return self._insight.limit(self._case_to_split(question, _request(template)).task)

    def likely_answers(self, question: Subject, count: int, template: Template | None = None) -> Iterator[str]:
        """Up to `count` distinct answers at N = 0, likeliest first. Later ones are worked out only when asked for."""
        return islice(self.measurer.likely_answers(question, _request(template)), count)

    def own_answer(self, question: Subject, template: Template | None = None) -> str:
        """The likeliest option, or a short greedy continuation, at N = 0."""
        return self.measurer.own_answer(question, _request(template))

    def generate(
        self, prompts: Iterable[str | Draft | Sequence[Mapping[str, str]]], tokens: int = 32
    ) -> list[Reply | Refusal]:
        """The greedy reply to each prompt, in one batch. A prompt is plain text, or a list of chat messages."""
        drafts, budget = list(map(_as_draft, prompts)), self.backend.budget(Settings(replies=True, reply_tokens=tokens))
        return self.backend.generate(drafts, budget) if drafts else []

    def script(self, question: Subject, template: Template | None = None) -> Script:
        """The prompt that this model gets at each N."""
        return write_script(question, template, self.backend.markup)

    def identity(self) -> dict[str, Any]:
        """Everything that we can see of this model that decides its results, for telling stored results apart."""
        return self.backend.identity()

    @property
    def engine(self) -> "Engine":
        return self._insight.engine

    @contextmanager
    def reporting(self, on_layer: Callable[[float, int], None]) -> Iterator[None]:
        """Call `on_layer` in every layer of our engine, with the share of the pass that is done and its rows."""
        engine = getattr(self.backend, "engine", None)
        try:
            if engine:
                engine.on_layer = on_layer
            yield
        finally:
            if engine:
                engine.on_layer = None

    def steering(self, changes: Any) -> "Steering":
        return self._insight.steering(changes)

    def _case_to_split(self, question: Subject, request: Request) -> Case:
        return self.measurer.cases([question], request)[0].ready_to_split()

    def _steered(self, steer: Any = None, **keywords: Any) -> Request:
        return replace(_request(**keywords), steer=None if steer is None else self.steering(steer))

    @cached_property
    def _insight(self) -> "Insight":
        if not hasattr(self.backend, "engine"):
            raise Refusal(f"Only a local model with plain attention can be looked into, and {self.name} is none.")
        from persuadable.analysis.insight import Insight

        return Insight(self.backend)  # type: ignore[arg-type]


def _request(
    template: Template | None = None,
    *,
    keep: PassageFilter | None = None,
    hide_heads: Iterable[Sequence[int]] = (),
    **settings: Any,
) -> Request:
    try:
        heads = tuple(sorted({(int(layer), int(head)) for layer, head in hide_heads}))
    except (TypeError, ValueError):
        raise Refusal("Give each head to hide as a layer and a head, such as (12, 3).") from None
    chosen = Settings.of("ask", settings, ("template", "keep", "hide_heads", "steer"))
    return Request(chosen, template, keep and remembering(keep), heads)


def _as_draft(prompt: str | Draft | Sequence[Mapping[str, str]]) -> Draft:
    if isinstance(prompt, str | Draft):
        return Draft(prompt) if isinstance(prompt, str) else prompt
    messages = [dict(each) for each in prompt]
    start = messages.pop()["content"] if len(messages) > 1 and messages[-1]["role"] == "assistant" else ""
    return Draft(start, messages)
