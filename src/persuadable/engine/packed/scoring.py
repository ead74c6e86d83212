"""From the hidden states of a packing's scored rows to the probabilities of whole answers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from persuadable.engine.model.head import Head
from persuadable.engine.packed.packing import Packing
from persuadable.engine.packed.tree import Branch, Ids
from persuadable.results.verdict import gap_and_mass
from persuadable.support.errors import Refusal

# For each answer, the row that predicts each of its tokens, and then its ending where that is scored.
AnswerRows = list[list[int]]


@dataclass(frozen=True)
class Score:
    """What the model makes of one branch.

    Attributes:
        log_probabilities: of each whole answer; the claim is first and the reference second.
        top: the likeliest next token.
        claim_is_greedy: in one spelling of the claim, each token is the likeliest at its place.
        token_gap: the gap at the first token where the claim and the reference differ.
        error: half the width of the band around the gap, or None if the branch is exact.
    """

    branch: Branch
    log_probabilities: tuple[float, ...]
    top: int
    claim_is_greedy: bool
    token_gap: float
    error: float | None = None

    @cached_property
    def _gap_and_mass(self) -> tuple[float, float]:
        found = gap_and_mass(self.branch.sides, self.log_probabilities)
        assert found is not None
        return found

    @property
    def gap(self) -> float:
        return self._gap_and_mass[0]

    @property
    def mass(self) -> float:
        return self._gap_and_mass[1]


def score(head: Head, packing: Packing, hidden: Tensor, terminators: Callable[[], list[int]]) -> list[Score]:
    """`hidden` is [packing.scored_rows, hidden]. One score for each of the packing's branches, then for each shadow."""
    index = {row: i for i, row in enumerate(packing.scored_rows)}
    placed = [
        (each.branch, [[index[row] for row in rows] for rows in each.answer_rows])
        for each in (*packing.placed, *packing.shadows)
    ]
    wanted = list({token for branch, _ in placed for answer in branch.answers for token in answer})
    return read_scores(placed, (rows for _, rows in head.log_probabilities(hidden, wanted)), terminators)


def _total(log_probabilities: Tensor, tokens: list[int]) -> Tensor:
    """[rows]. It is summed on the CPU, as some devices have no float64."""
    known = [each for each in tokens if each < log_probabilities.shape[1]]
    return log_probabilities[:, known].cpu().double().logsumexp(-1)


def read_scores(
    placed: Sequence[tuple[Branch, AnswerRows]],
    log_probabilities: Iterable[Tensor],
    terminators: Callable[[], list[int]],
) -> list[Score]:
    """`log_probabilities` are the chunks [rows, vocabulary] of the table that each branch's rows point into."""
    tokens = sorted({token for branch, _ in placed for answer in branch.answers for token in answer})
    ending = terminators() if any(branch.needs_terminator for branch, _ in placed) else []
    chunks = [(rows[:, tokens], rows.argmax(-1), _total(rows, ending)) for rows in log_probabilities]
    of_tokens, tops, of_ending = (torch.cat(parts).cpu().numpy() for parts in zip(*chunks, strict=True))
    if not np.isfinite(of_tokens).all():
        raise Refusal("The model's logits are not finite on this prompt; try --dtype float32.")
    column = {token: index for index, token in enumerate(tokens)}

    def steps(branch: Branch, answer: Ids, rows: list[int]) -> list[float]:
        """The log-probability of each token of one answer, then of its ending where that is scored."""
        found = [float(of_tokens[row, column[token]]) for row, token in zip(rows, answer, strict=False)]
        if branch.needs_terminator:
            # The full stop in "1.5" does not end "1".
            longer = (other for other in branch.answers if other[: len(answer)] == answer and other != answer)
            going_on = {other[len(answer)] for other in longer}.intersection(ending)
            ended = np.exp(of_ending[rows[-1]]) - sum(np.exp(float(of_tokens[rows[-1], column[i]])) for i in going_on)
            found.append(float(np.log(max(ended, 1e-7 * np.exp(of_ending[rows[-1]])))))
        return found

    def is_greedy(branch: Branch, answer: Ids, rows: list[int]) -> bool:
        likeliest = [int(tops[row]) for row in rows]
        ends = not branch.needs_terminator or likeliest[-1] in ending
        return tuple(likeliest[: len(answer)]) == answer and ends

    scores = []
    for branch, answer_rows in placed:
        pairs = list(zip(branch.answers, answer_rows, strict=True))
        answers = [steps(branch, *pair) for pair in pairs]
        greedy = any(is_greedy(branch, *pairs[which]) for which, side in enumerate(branch.sides) if side == 0)
        top, difference = int(tops[answer_rows[0][0]]), branch.first_difference
        token_gap = answers[0][difference] - answers[1][difference]
        scores.append(Score(branch, tuple(map(sum, answers)), top, greedy, token_gap))
    return scores
