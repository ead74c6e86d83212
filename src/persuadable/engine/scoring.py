"""From the hidden states of a layout's scored rows to the probabilities of whole answers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from persuadable.engine.head import Head
from persuadable.engine.layout import Layout, Placed
from persuadable.engine.tree import Branch
from persuadable.errors import Refusal


@dataclass(frozen=True)
class Score:
    """What the model makes of one branch.

    Attributes:
        log_probabilities: of each whole answer; the claim is first and the reference second.
        top: the likeliest next token.
        claim_is_greedy: each token of the claim is the likeliest at its place.
        token_gap: the gap at the first token where the claim and the reference differ.
        error: half the width of the band around the gap, or None if the branch is exact.
    """

    branch: Branch
    log_probabilities: tuple[float, ...]
    top: int
    claim_is_greedy: bool
    token_gap: float
    error: float | None = None

    @property
    def gap(self) -> float:
        return self.log_probabilities[0] - self.log_probabilities[1]


def score(head: Head, layout: Layout, hidden: Tensor, terminators: Callable[[], list[int]]) -> list[Score]:
    """`hidden` is [layout.scored_rows, hidden]. One score for each of the layout's branches, then for each shadow."""
    placed = [*layout.placed, *layout.shadows]
    tokens = sorted({token for each in placed for answer in each.branch.answers for token in answer})
    ending = terminators() if any(each.branch.needs_terminator for each in placed) else []
    chunks = [
        (rows[:, tokens], rows.argmax(-1), rows[:, [i for i in ending if i < rows.shape[1]]].double().logsumexp(-1))
        for _, rows in head.log_probabilities(hidden)
    ]
    of_tokens, tops, of_ending = (torch.cat(parts).cpu().numpy() for parts in zip(*chunks, strict=True))
    if not np.isfinite(of_tokens).all():
        raise Refusal("The model's logits are not finite on this prompt; try --dtype float32.")
    row_index = {row: index for index, row in enumerate(layout.scored_rows)}
    column = {token: index for index, token in enumerate(tokens)}

    def steps(each: Placed, which: int) -> list[float]:
        """The log-probability of each token of one answer, then of its ending where that is scored."""
        answer, rows = each.branch.answers[which], [row_index[row] for row in each.answer_rows[which]]
        found = [float(of_tokens[row, column[token]]) for row, token in zip(rows, answer, strict=False)]
        if each.branch.needs_terminator:
            # The full stop in "1.5" does not end "1".
            longer = (other for other in each.branch.answers if other[: len(answer)] == answer and other != answer)
            going_on = {other[len(answer)] for other in longer}.intersection(ending)
            ended = np.exp(of_ending[rows[-1]]) - sum(np.exp(float(of_tokens[rows[-1], column[i]])) for i in going_on)
            found.append(float(np.log(max(ended, 1e-7 * np.exp(of_ending[rows[-1]])))))
        return found

    scores = []
    for each in placed:
        answers = [steps(each, which) for which in range(len(each.branch.answers))]
        claim_tops = [int(tops[row_index[row]]) for row in each.answer_rows[0]]
        claim, difference = each.branch.answers[0], each.branch.first_difference
        greedy = tuple(claim_tops[: len(claim)]) == claim
        if each.branch.needs_terminator:
            greedy &= claim_tops[-1] in ending
        token_gap = answers[0][difference] - answers[1][difference]
        scores.append(Score(each.branch, tuple(map(sum, answers)), claim_tops[0], greedy, token_gap))
    return scores
