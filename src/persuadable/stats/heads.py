"""Which attention heads carry the shift towards the claim over a data set, and how far its questions agree."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from persuadable.results.explanation import Explanation
from persuadable.results.plain import Result
from persuadable.stats.shares import student
from persuadable.support.errors import Refusal

LEADING = 10


@dataclass(frozen=True)
class HeadShift:
    """One head's term in the logit gap, as a change from N = 0.

    Attributes:
        change: the mean over questions. Above 0 it favours the claim.
        low, high: its 95% interval, or None with one question. It does not allow for the head having been picked.
        leads: the share of questions that have it among their own leading heads.
    """

    layer: int
    head: int
    change: float
    low: float | None
    high: float | None
    leads: float


@dataclass(frozen=True, repr=False)
class HeadSummary(Result):
    """The measures of agreement are None with one question.

    Attributes:
        heads: every head, from the one that moves furthest towards the claim.
        shift: the sum of all heads' changes.
        leading: how many heads count as the leading ones.
        carried: the change in a question's leading heads, on average, when the other questions choose them.
        overlap: the share of their leading heads that two questions have in common. `chance` is that of random heads.
        correlation: between two questions' changes over all heads, on average.
    """

    questions: int
    heads: tuple[HeadShift, ...]
    shift: float
    leading: int
    carried: float | None
    overlap: float | None
    chance: float
    correlation: float | None

    def top(self, count: int = LEADING) -> list[tuple[int, int]]:
        """Layer and head of those that move furthest towards the claim, as `hide_heads` takes them."""
        if not isinstance(count, int) or not 1 <= count <= len(self.heads):
            raise Refusal(f"This model has {len(self.heads)} heads, so take from 1 to that many, not {count!r}.")
        return [(each.layer, each.head) for each in self.heads[:count]]

    def sentence(self) -> str:
        names = ", ".join(f"{layer}.{head}" for layer, head in self.top(min(3, len(self.heads))))
        if self.carried is None or self.overlap is None:
            return f"Heads {names} move furthest towards the claim, but one question cannot show that others agree."
        return (
            f"Over {self.questions} questions, heads {names} move furthest towards the claim. The leading "
            f"{self.leading} of {len(self.heads)} heads add {self.carried:+.2f} to the logit gap of a question that "
            f"did not choose them, and all heads {self.shift:+.2f}. Two questions share {self.overlap:.0%} of their "
            f"leading heads, against {self.chance:.0%} by chance."
        )

    def __repr__(self) -> str:
        return f"<HeadSummary. {self.sentence()}>"


def summarise_heads(explanations: Iterable[Explanation], leading: int = LEADING) -> HeadSummary:
    """The heads behind explanations of one model. Those of one question count together as one."""
    changes = (
        (each.curve.question or each.curve.prompt, [layer.head_changes for layer in each.layers])
        for each in explanations
    )
    return summarise_changes(changes, leading)


def summarise_changes(
    changes: Iterable[tuple[Hashable, np.ndarray | Sequence[Sequence[float]]]], leading: int = LEADING
) -> HeadSummary:
    """As `summarise_heads`, from each probe's question and its changes, [layers, heads]."""
    probes, shapes = defaultdict(list), set()
    for question, layers in changes:
        shapes.add(tuple(map(len, layers)))
        probes[question].append(np.concatenate(list(layers)).astype(np.float32))
    if not probes:
        raise Refusal("There is no explanation to take heads from; run with --explain.")
    if len(shapes) > 1:
        raise Refusal("These explanations have different numbers of heads; summarise each model on its own.")
    if not isinstance(leading, int) or leading < 1:
        raise Refusal(f"The number of leading heads is a whole number from 1, not {leading!r}.")
    places = [(layer, head) for layer, width in enumerate(shapes.pop()) for head in range(width)]
    table = np.array([np.mean(each, axis=0, dtype=np.float64) for each in probes.values()])  # [questions, heads]
    count, leading = len(table), min(leading, len(places))
    means, leads = table.mean(0), np.bincount(_leaders(table, leading).ravel(), minlength=len(places))

    halves = student(count - 1) * table.std(0, ddof=1) / math.sqrt(count) if count > 1 else None
    heads = tuple(
        HeadShift(
            *places[index],
            change=float(means[index]),
            low=None if halves is None else float(means[index] - halves[index]),
            high=None if halves is None else float(means[index] + halves[index]),
            leads=float(leads[index] / count),
        )
        for index in _leaders(means, len(places))
    )
    carried = overlap = correlation = None
    if count > 1:
        chosen_by_others = _leaders(table.sum(0) - table, leading)
        carried = float(np.take_along_axis(table, chosen_by_others, 1).sum(1).mean())
        overlap = float((leads * (leads - 1)).sum() / (count * (count - 1) * leading))
        correlation = _mean_correlation(table)
    return HeadSummary(count, heads, float(means.sum()), leading, carried, overlap, leading / len(places), correlation)


def _leaders(changes: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-changes, axis=-1, kind="stable")[..., :count]


def _mean_correlation(table: np.ndarray) -> float:
    """Over all pairs of rows, from the square of their sum. A row that is flat correlates with none."""
    centred = table - table.mean(1, keepdims=True)
    units = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), np.finfo(float).tiny)
    return float((np.square(units.sum(0)).sum() - np.square(units).sum()) / (len(table) * (len(table) - 1)))
