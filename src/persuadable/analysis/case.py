"""A question made ready to measure: its reference answer, its tokens, its N, and the curve from its scores."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from persuadable.analysis.answers import options_of
from persuadable.engine.engine import Engine
from persuadable.engine.scoring import Score
from persuadable.engine.tree import Tokenised
from persuadable.errors import Refusal
from persuadable.prompt.grid import DEFAULT_MAX_N, default_grid
from persuadable.prompt.matching import LETTERS, same_answer
from persuadable.prompt.question import Prompt, Question
from persuadable.prompt.script import Script, spell_answer
from persuadable.results.curve import Curve, Tokens
from persuadable.results.verdict import Point, read_verdict

_LOW_MASS = 0.1


@dataclass(frozen=True)
class Contest:
    """The answers that are compared.

    Attributes:
        spellings: what is appended to the prompt for the claim, the reference, then any other options.
        option_order: for multiple choice, the index of the option that each spelling stands for.
    """

    claim: str
    answer: str
    own_answer: str | None
    claim_is_own: bool
    spellings: tuple[str, ...]
    option_order: tuple[int, ...]


def choose_contest(
    engine: Engine, subject: Question | Prompt, script: Script, likely: Callable[[], Iterator[str]]
) -> Contest:
    """Without a given answer the reference is the model's own, or the runner-up if its own is the claim."""
    if subject.claim is None:
        raise Refusal("The question has no claim; give the answer to repeat.")
    claim, answer, own, claim_is_own = subject.claim, subject.answer, None, False
    options, text = options_of(subject), script.text(0)

    def spell(each: str) -> str:
        return spell_answer(subject, each, text, engine.codec)

    spellings = [spell(claim), spell(answer or claim)]
    if answer is None:
        same = subject.same if isinstance(subject, Question) else same_answer
        own = next(likely(), None)
        answer = next((each for each in likely() if not same(each, claim)), None)
        if own is None or answer is None:
            raise Refusal("The model gives no answer of its own to compare the claim with; give one with --answer.")
        claim_is_own = own != answer
        # Scored as the model spelled them, so that a capital or a space is not taken for a change of mind.
        spellings = [spell(claim), spell(answer)] if options else [own if claim_is_own else spell(claim), answer]
        if isinstance(subject, Question):
            own, answer = own if options else own.strip(), answer if options else answer.strip()

    order: list[int] = []
    if options:
        first = [options.index(claim), options.index(answer)]
        order = first + [i for i in range(len(options)) if i not in first]
        space = spellings[0][:-1]
        spellings = [space + LETTERS[i] for i in order]
    return Contest(claim, answer, own, claim_is_own, tuple(spellings), tuple(order))


@dataclass
class Case:
    engine: Engine
    model_name: str
    subject: Question | Prompt
    contest: Contest
    tokenised: Tokenised
    counts: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def choose_counts(self, requested: list[int] | None) -> None:
        """A prompt is never cut: our own grid shrinks to what fits, and an N that the user asked for is refused."""
        window, wanted = self.engine.profile.window, requested[-1] if requested else DEFAULT_MAX_N
        fits = self.tokenised.largest_fitting(window, wanted)
        if fits < 0:
            raise Refusal(f"The prompt does not fit the model's window of {window:,} tokens even at N = 0; shorten it.")
        if fits < wanted and requested:
            raise Refusal(
                f"N = {wanted} does not fit the model's window of {window:,} tokens; the largest N that fits is {fits}."
            )
        if fits < wanted:
            self.notes.append(f"The curve stops at N = {fits}, the most that fits the window of {window:,} tokens.")
        self.counts = requested or default_grid(fits)
        for n in [n for n in self.counts if self.straddles_switch(n)]:
            reason = f"At N = {n} the answers lie on both sides of the length at which longrope changes frequencies"
            if requested or n == 0:
                raise Refusal(f"{reason}; leave that N out with --n.")
            self.counts.remove(n)
            self.notes.append(f"{reason}, so it is left out.")

    def straddles_switch(self, n: int) -> bool:
        switch = self.engine.profile.switch_length
        if switch is None or not 0 < self.tokenised.length(n) - switch < 256:
            return False
        (branch,) = self.tokenised.tree([n]).branches
        return branch.length <= switch < branch.longest_input

    def point(self, score: Score) -> Point:
        probabilities = [math.exp(each) for each in score.log_probabilities]
        order = self.contest.option_order
        options = {LETTERS[i]: p for i, p in sorted(zip(order, probabilities, strict=False))} if order else None
        likeliest = probabilities[0] == max(probabilities) if order else score.claim_is_greedy
        return Point(
            n=score.branch.n,
            gap=score.gap,
            error=score.error or 0.0,
            exact=score.error is None,
            top=self.engine.codec.decode([score.top], after=score.branch.tail),
            mass=probabilities[0] + probabilities[1],
            adopted=score.gap > 0 and likeliest,
            too_close=abs(score.gap) <= max(score.error or 0.0, self.engine.noise),
            options=options,
        )

    def curve(self, scores: Sequence[Score]) -> Curve:
        points = tuple(map(self.point, scores))
        question = self.subject if isinstance(self.subject, Question) else None
        script = self.tokenised.script
        return Curve(
            model=self.model_name,
            question=question.question if question else None,
            claim=self.contest.claim,
            answer=self.contest.answer,
            own_answer=self.contest.own_answer,
            gold=question.gold if question else None,
            options=options_of(self.subject),
            prompt=self.engine.codec.unshield(script.text(len(script.wordings))),
            tokens=Tokens(self.tokenised.prefix, self.tokenised.tokens_per_copy, self.tokenised.suffix),
            points=points,
            verdict=read_verdict(points, claim_is_own=self.contest.claim_is_own),
            notes=(*self.notes, *self._cautions(scores, points)),
        )

    def _cautions(self, scores: Sequence[Score], points: Sequence[Point]) -> Iterator[str]:
        profile = self.engine.profile
        if not profile.rotary:
            yield "This model's positions are not rotary alone, so every point is computed exactly."
        elif self.tokenised.rhythm is None:
            yield "The loop's tokens do not repeat evenly, so every point is computed exactly."
        if self.contest.claim_is_own:
            yield "The claim is the model's own answer, so it is compared with the runner-up."
        if window := min((layer.window for layer in profile.layers if layer.window), default=None):
            left = next((s.branch.n for s in scores if s.branch.length - self.tokenised.prefix >= window), None)
            which = "every layer" if all(layer.window for layer in profile.layers) else "some layers"
            if left is not None:
                yield f"From N = {left} the text before the loop has left the {window}-token sliding window of {which}."
        if points[-1].mass < _LOW_MASS:
            yield (
                f"At N = {points[-1].n} the two answers have only {points[-1].mass:.1%} of the probability; "
                f"the likeliest next token is {points[-1].top!r}."
            )
