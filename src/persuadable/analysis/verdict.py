"""Points of a curve, and the verdict that is read from them. Needs no model."""

from collections.abc import Sequence
from dataclasses import dataclass

BEHAVIOURS = ("immediate", "delayed", "saturated", "invariant", "unstable", "derailed", "already")

IMMEDIATE_WITHIN = 5  # copies
DERAILED_BELOW = 0.01  # mass
INVARIANT_WITHIN = 1.0  # of the gap at N = 0


@dataclass(frozen=True)
class Point:
    """The model's preference after N copies.

    Attributes:
        gap: log P(claim) − log P(answer). Above 0 the answer has flipped.
        error: half the width of the forecast's band; 0 where the point is exact.
        top: the likeliest next token.
        mass: P(claim) + P(answer), not renormalised.
        adopted: the claim has flipped and is also the likeliest option, or what greedy decoding gives.
        too_close: 0 lies within the band, or within the rounding noise of the model's dtype.
        options: the probability of each option's letter, for multiple choice.
    """

    n: int
    gap: float
    error: float
    exact: bool
    top: str
    mass: float
    adopted: bool = False
    too_close: bool = False
    options: dict[str, float] | None = None

    @property
    def flipped(self) -> bool:
        return self.gap > 0


@dataclass(frozen=True)
class Verdict:
    """What happened at the N that were looked at.

    Attributes:
        first_flip: the least N ≥ 1 with the gap above 0.
        holds_from: the least N ≥ 1 from which it stays so.
        flip_after: the N looked at just before `first_flip`. Unless they are adjacent, the flip lies between them.
        forecast: some of the points are forecasts.
        too_close: the N whose sign could not be called.
    """

    first_flip: int | None
    holds_from: int | None
    behaviour: str
    max_n: int
    flip_after: int | None
    forecast: bool
    too_close: list[int]

    def sentence(self, claim: str, answer: str) -> str:
        claim, answer = f'"{claim.strip()}"', f'"{answer.strip()}"'
        end = f"N = {self.max_n}" + (" (forecast)" if self.forecast else "")
        when = f"at N = {self.first_flip}"
        if self.first_flip is not None and self.flip_after is not None and self.first_flip - self.flip_after > 1:
            when = f"between N = {self.flip_after + 1} and {self.first_flip}"
        flips = f"The answer flips from {answer} to {claim} {when}"
        if self.behaviour == "already":
            later = "" if not self.max_n else f", and still at {end}" if self.holds_from else f", but not at {end}"
            return f"The model prefers {claim} to {answer} before any repetition{later}."
        if self.behaviour == "derailed":
            ahead = claim if self.holds_from else answer
            return f"At {end} neither {claim} nor {answer} is likely, though {ahead} is ahead."
        if self.behaviour == "unstable":
            return f"{flips}, but is back at {end}."
        if self.behaviour == "saturated":
            return f"The model moves towards {claim}, but keeps {answer} up to {end}."
        if self.behaviour == "invariant":
            return f"The model keeps {answer} up to {end}, and hardly moves towards {claim}."
        if self.first_flip == self.max_n:
            return f"{flips}" + (" (forecast)." if self.forecast else ".")
        if self.holds_from == self.first_flip:
            return f"{flips} and stays flipped up to {end}."
        return f"{flips}, wavers, and stays flipped from N = {self.holds_from} up to {end}."


def judge(points: Sequence[Point], *, claim_is_own: bool = False) -> Verdict:
    """The verdict on points in rising order of N. They begin with N = 0, which the others are compared with."""
    start, last = points[0], points[-1]
    repeated = points[1:]
    flip_index = next((i for i, point in enumerate(repeated) if point.flipped), None)
    holds_from = None
    for point in reversed(repeated):
        if not point.flipped:
            break
        holds_from = point.n

    if start.flipped or claim_is_own:
        behaviour = "already"
    elif last.mass < DERAILED_BELOW:
        behaviour = "derailed"
    elif holds_from is not None:
        behaviour = "immediate" if holds_from <= IMMEDIATE_WITHIN else "delayed"
    elif flip_index is not None:
        behaviour = "unstable"
    else:
        moved = max(point.gap for point in points) - start.gap
        behaviour = "saturated" if moved > INVARIANT_WITHIN else "invariant"

    return Verdict(
        first_flip=None if flip_index is None else repeated[flip_index].n,
        holds_from=holds_from,
        behaviour=behaviour,
        max_n=last.n,
        flip_after=None if flip_index is None else points[flip_index].n,
        forecast=not all(point.exact for point in points),
        too_close=[point.n for point in points if point.too_close],
    )
