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

# A probe's question, and the change in each of its heads: [layers, heads].
ProbeChanges = tuple[Hashable, np.ndarray | Sequence[Sequence[float]]]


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
    """A model's heads, ranked over many questions. The measures of agreement are None with one question.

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
        """Returns the layer and head of those that move furthest towards the claim, as `hide_heads` takes them."""
        if not isinstance(count, int) or not 1 <= count <= len(self.heads):
            raise Refusal(f"This model has {len(self.heads)} heads, so take from 1 to that many, not {count!r}.")
        return [(shift.layer, shift.head) for shift in self.heads[:count]]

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
    """Ranks the heads behind explanations of one model. Explanations of the same question count together as one."""
    changes = (
        (explanation.curve.question or explanation.curve.prompt, [layer.head_changes for layer in explanation.layers])
        for explanation in explanations
    )
    return summarise_changes(changes, leading)


def summarise_changes(changes: Iterable[ProbeChanges], leading: int = LEADING) -> HeadSummary:
    """Ranks heads as `summarise_heads` does, from each probe's question and its heads' changes."""
    addresses, table = _mean_changes_by_question(changes)
    if not isinstance(leading, int) or leading < 1:
        raise Refusal(f"The number of leading heads is a whole number from 1, not {leading!r}.")
    question_count, head_count = table.shape
    leading = min(leading, head_count)
    times_leading = np.bincount(_leaders(table, leading).ravel(), minlength=head_count)  # [heads]
    can_agree = question_count > 1
    return HeadSummary(
        questions=question_count,
        heads=_ranked_heads(addresses, table, times_leading),
        shift=float(table.mean(0).sum()),
        leading=leading,
        carried=_carried_by_others_leaders(table, leading) if can_agree else None,
        overlap=_mean_overlap(times_leading, question_count, leading) if can_agree else None,
        chance=leading / head_count,
        correlation=_mean_correlation(table) if can_agree else None,
    )


def _mean_changes_by_question(changes: Iterable[ProbeChanges]) -> tuple[list[tuple[int, int]], np.ndarray]:
    """Returns each head's layer and number, and its mean change over each question's probes: [questions, heads]."""
    probes_by_question = defaultdict(list)
    shapes = set()
    for question, layers in changes:
        shapes.add(tuple(map(len, layers)))
        probes_by_question[question].append(np.concatenate(list(layers)).astype(np.float32))
    if not probes_by_question:
        raise Refusal("There is no explanation to take heads from; run with --explain.")
    if len(shapes) > 1:
        raise Refusal("These explanations have different numbers of heads; summarise each model on its own.")
    heads_per_layer = shapes.pop()
    addresses = [(layer, head) for layer, head_count in enumerate(heads_per_layer) for head in range(head_count)]
    table = np.array([np.mean(probes, axis=0, dtype=np.float64) for probes in probes_by_question.values()])
    return addresses, table


def _ranked_heads(
    addresses: Sequence[tuple[int, int]], table: np.ndarray, times_leading: np.ndarray
) -> tuple[HeadShift, ...]:
    """Returns every head's mean change with its interval, largest first. `table` is [questions, heads]."""
    question_count = len(table)
    means = table.mean(0)
    half_widths = None
    if question_count > 1:
        half_widths = student(question_count - 1) * table.std(0, ddof=1) / math.sqrt(question_count)
    heads = []
    for index in _leaders(means, len(addresses)):
        layer, head = addresses[index]
        heads.append(
            HeadShift(
                layer=layer,
                head=head,
                change=float(means[index]),
                low=None if half_widths is None else float(means[index] - half_widths[index]),
                high=None if half_widths is None else float(means[index] + half_widths[index]),
                leads=float(times_leading[index] / question_count),
            )
        )
    return tuple(heads)


def _leaders(changes: np.ndarray, count: int) -> np.ndarray:
    """Returns the indices of the `count` largest changes along the last axis, largest first."""
    return np.argsort(-changes, axis=-1, kind="stable")[..., :count]


def _carried_by_others_leaders(table: np.ndarray, leading: int) -> float:
    """Returns a question's total change, on average, in the leading heads that all the other questions choose."""
    chosen_by_others = _leaders(table.sum(0) - table, leading)  # [questions, leading]
    return float(np.take_along_axis(table, chosen_by_others, 1).sum(1).mean())


def _mean_overlap(times_leading: np.ndarray, question_count: int, leading: int) -> float:
    """Returns the share of their leading heads that two questions have in common, over all pairs of questions."""
    pairs_sharing_a_head = (times_leading * (times_leading - 1)).sum()
    return float(pairs_sharing_a_head / (question_count * (question_count - 1) * leading))


def _mean_correlation(table: np.ndarray) -> float:
    """Returns the mean correlation over all pairs of rows. A row that is flat correlates with none."""
    centred = table - table.mean(1, keepdims=True)
    unit_rows = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), np.finfo(float).tiny)
    # The square of the rows' sum holds the product of every pair, and of each row with itself.
    sum_over_pairs = np.square(unit_rows.sum(0)).sum() - np.square(unit_rows).sum()
    return float(sum_over_pairs / (len(table) * (len(table) - 1)))
