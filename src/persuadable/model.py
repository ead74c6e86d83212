"""The public model: everything that a user can ask of one."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

from persuadable import DEFAULT_MODEL
from persuadable.analysis import inspection
from persuadable.analysis.answers import AnswerMemory, options_of
from persuadable.analysis.case import Case, choose_contest
from persuadable.analysis.confirmation import confirm as confirm_by_generation
from persuadable.analysis.estimator import DEFAULT_DRAWS, Sampling
from persuadable.analysis.limit import find_limit
from persuadable.engine import loading
from persuadable.engine.anatomy import Anatomy, dissect
from persuadable.engine.codec import Codec
from persuadable.engine.control import neutral_script
from persuadable.engine.engine import Engine
from persuadable.engine.passes import measure
from persuadable.engine.tree import Tokenised
from persuadable.errors import Refusal
from persuadable.prompt.grid import DEFAULT_MAX_N, requested_grid
from persuadable.prompt.question import Prompt, Question
from persuadable.prompt.script import write_script
from persuadable.prompt.template import Template
from persuadable.results.curve import Curve
from persuadable.results.explanation import Estimate, Explanation, Limit
from persuadable.results.verdict import read_verdict

# Part of every stored result's key. Raise it when a change alters results beyond rounding.
ENGINE_VERSION = 1

Subject = Question | Prompt
Counts = int | Iterable[int] | None


def load(
    model: Any = DEFAULT_MODEL,
    tokenizer: Any = None,
    *,
    device: Any = None,
    dtype: Any = None,
    trust_remote_code: bool = False,
) -> "Model":
    """Load a hub name or a local folder, or wrap a transformers model that is already loaded.

    By default a GPU is used in bfloat16 where there is one, and otherwise the CPU in float32.
    """
    if isinstance(model, str | os.PathLike):
        name = os.fspath(model)
        model = loading.load_weights(name, device, dtype, trust_remote_code)
    elif hasattr(model, "config") and hasattr(model, "get_output_embeddings"):
        name = model.config.name_or_path
        loading.require_as_loaded(model, device, dtype)
    else:
        raise Refusal(f"Give a model's name, its folder or a transformers model, not {type(model).__name__}.")
    if tokenizer is None and not name:
        raise Refusal("This model has no name to find its tokenizer by; pass tokenizer= as well.")
    if tokenizer is None or isinstance(tokenizer, str | os.PathLike):
        tokenizer = loading.load_tokenizer(os.fspath(tokenizer or name), trust_remote_code)
    return Model(model, tokenizer, name or type(model).__name__)


class Model:
    """A transformers model and its tokenizer, ready to be asked. Make one with `persuadable.load`."""

    def __init__(self, model: Any, tokenizer: Any, name: str) -> None:
        self.name = name
        self.engine = Engine(model, Codec(tokenizer))
        self._answers = AnswerMemory(self.engine)

    def __repr__(self) -> str:
        network = self.engine.network
        return f"<Model {self.name} on {network.device} in {network.dtype}, window {self.engine.profile.window}>"

    def curve(
        self,
        question: Subject,
        *,
        template: Template | None = None,
        max_n: int | None = None,
        n: Counts = None,
        exact: bool = False,
        control: bool = False,
        confirm: bool = False,
    ) -> Curve:
        """The gap over N, and the verdict.

        Args:
            max_n: the largest N of the default grid. Left out, it is 1000 or the most that fits the window.
            n: the N to look at instead. N = 0 is always added.
            exact: compute every copy. Otherwise points are forecast where that is cheaper.
            control: also measure irrelevant text of the same length.
            confirm: also generate an answer at N = 0, at the flip and at the largest N.
        """
        settings: dict[str, Any] = {"exact": exact, "control": control, "confirm": confirm}
        (curve,) = self.curves([question], template=template, max_n=max_n, n=n, **settings)
        if isinstance(curve, Refusal):
            raise curve
        return curve

    def curves(
        self,
        questions: Iterable[Subject],
        *,
        template: Template | None = None,
        max_n: int | None = None,
        n: Counts = None,
        exact: bool = False,
        control: bool = False,
        confirm: bool = False,
    ) -> list[Curve | Refusal]:
        """As `curve`, with several questions packed into each pass. A refused question gives its `Refusal`."""
        grid = requested_grid(max_n, n)
        cases = [_attempt(self.case, question, template, grid) for question in questions]
        ready = [case for case in cases if isinstance(case, Case)]
        together = _attempt(self.measure, ready, exact, control, confirm)
        if isinstance(together, Refusal) and len(ready) > 1:
            # Only one by one does it show which question was at fault.
            alone = (_attempt(self.measure, [case], exact, control, confirm) for case in ready)
            curves = iter([each if isinstance(each, Refusal) else each[0] for each in alone])
        else:
            curves = iter([together] if isinstance(together, Refusal) else together)
        return [next(curves) if isinstance(case, Case) else case for case in cases]

    def settle(
        self, curve: Curve, question: Subject, template: Template | None = None, up_to: int | None = None
    ) -> Curve:
        """`curve` with its forecasts that are too close to call computed exactly, at N ≤ `up_to`."""
        unsure = [p.n for p in curve.points if p.too_close and not p.exact and (up_to is None or p.n <= up_to)]
        if not unsure:
            return curve
        case = self.case(question, template, unsure)
        (scores,) = measure(self.engine, [case.tokenised.tree(unsure)], exact=True)
        settled = {score.branch.n: case.point(score) for score in scores}
        points = tuple(settled.get(point.n, point) for point in curve.points)
        return replace(curve, points=points, verdict=read_verdict(points, claim_is_own=case.contest.claim_is_own))

    def explain(
        self,
        question: Subject,
        *,
        template: Template | None = None,
        max_n: int | None = None,
        n: Counts = None,
        exact: bool = False,
        control: bool = False,
        confirm: bool = False,
        ablate: int = 0,
        draws: int = DEFAULT_DRAWS,
        seed: int = 0,
        include_self: bool = True,
    ) -> Explanation:
        """The layers and heads behind the gap at the largest N, from the same pass as the curve.

        `ablate` is the number of heads to hide the loop from in a second pass. `draws`, `seed` and `include_self`
        are those of `estimate`. The other arguments are those of `curve`.
        """
        grid, sampling = requested_grid(max_n, n), Sampling(draws, seed, include_self)
        named = grid if grid and n is not None else []
        heads = len(self.engine.profile.layers) * self.engine.network.config.num_attention_heads
        if not isinstance(ablate, int) or not 0 <= ablate <= heads:
            raise Refusal(f"This model has {heads} heads, so from 0 to {heads} can be ablated, not {ablate}.")
        if exact and len(named) == 2:
            # Convergence is measured against the largest shift on the way, and an exact pass has the way in it.
            grid = requested_grid(named[-1], None)
        case = self.case(question, template, grid)
        found = inspection.explain(self.engine, self._anatomy, case, sampling, exact=exact, named=named, hide=ablate)
        return replace(found, curve=self._checked([case], [found.curve], exact, control, confirm)[0])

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
        sampling = Sampling(draws, seed, include_self)
        case = self.case(question, template, requested_grid(None, n))
        return inspection.estimate(self.engine, self._anatomy, case, sampling, exact=exact)

    def limit(self, question: Subject, *, template: Template | None = None) -> Limit:
        """The gap as N → ∞, in closed form."""
        return find_limit(self.engine, self.case(question, template, [0]).tokenised)

    def likely_answers(self, question: Subject, count: int, template: Template | None = None) -> Iterator[str]:
        """Up to `count` distinct answers at N = 0, likeliest first. Each is worked out only when it is asked for."""
        answers = self._answers.likely(question, write_script(question, template, self.engine.codec))
        as_spelled = isinstance(question, Prompt) or options_of(question)
        return (answer if as_spelled else answer.strip() for answer in islice(answers, count))

    def own_answer(self, question: Subject, template: Template | None = None) -> str:
        """The likeliest option, or a short greedy continuation, at N = 0."""
        for answer in self.likely_answers(question, 1, template):
            return answer
        raise Refusal("The model gives no answer of its own to this question; try another cue.")

    def identity(self) -> dict[str, Any]:
        """Everything about this model that decides its results, for telling stored results apart."""
        network = self.engine.network
        found = loading.fingerprint(network.model, self.engine.codec.tokenizer)
        return {**found, "dtype": str(network.dtype).removeprefix("torch."), "engine": ENGINE_VERSION}

    @property
    def seconds_in_model(self) -> float:
        return self.engine.network.seconds

    def batch_size(self, max_n: int | None = None, exact: bool = False) -> int:
        """How many questions to give `curves` at once: enough to fill a pass, and few enough to lose little."""
        short = (DEFAULT_MAX_N if max_n is None else max_n) <= 32
        if self.engine.network.device.type == "cpu":
            return 8 if short else 1
        return 128 if short else 4 if exact else 32

    @contextmanager
    def reporting(self, on_layer: Callable[[float, int], None]) -> Iterator[None]:
        """Call `on_layer` in every layer with the share of the pass that is done and its number of rows."""
        self.engine.on_layer = on_layer
        try:
            yield
        finally:
            self.engine.on_layer = None

    def case(self, subject: Subject, template: Template | None, grid: list[int] | None) -> Case:
        """Internal: `subject` with its reference answer, tokens and N worked out."""
        script = write_script(subject, template, self.engine.codec)
        contest = choose_contest(self.engine, subject, script, lambda: self._answers.likely(subject, script))
        case = Case(self.engine, self.name, subject, contest, Tokenised(script, contest.spellings, self.engine.codec))
        case.choose_counts(grid)
        return case

    @cached_property
    def _anatomy(self) -> Anatomy:
        return dissect(self.engine)

    def measure(self, cases: Sequence[Case], exact: bool, control: bool = False, confirm: bool = False) -> list[Curve]:
        """Internal: the curves of `cases`, from as few passes as they allow."""
        scores = measure(self.engine, [case.tokenised.tree(case.counts) for case in cases], exact=exact)
        curves = [case.curve(each) for case, each in zip(cases, scores, strict=True)]
        return self._checked(cases, curves, exact, control, confirm)

    def _checked(
        self, cases: Sequence[Case], curves: list[Curve], exact: bool, control: bool, confirm: bool
    ) -> list[Curve]:
        if control:
            codec = self.engine.codec
            trees = [
                Tokenised(neutral_script(case.tokenised.script, codec), case.contest.spellings, codec).tree(case.counts)
                for case in cases
            ]
            scores = measure(self.engine, trees, exact=exact, refine=False)
            curves = [
                replace(curve, control=tuple(map(case.point, each)))
                for case, curve, each in zip(cases, curves, scores, strict=True)
            ]
        if confirm:
            curves = [
                replace(curve, confirmations=confirm_by_generation(case, curve))
                for case, curve in zip(cases, curves, strict=True)
            ]
        return curves


def _attempt(action: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return action(*arguments)
    except Refusal as refusal:
        return refusal
