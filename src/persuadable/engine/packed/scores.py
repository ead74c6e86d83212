"""From the hidden states of a packing's scored rows to the probabilities of answers, and the gap between them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from persuadable.engine.model.head import Head
from persuadable.engine.packed.packing import Packing
from persuadable.engine.packed.tree import Branch, Ids, shared_length
from persuadable.engine.text.codec import Codec
from persuadable.results.verdict import ANSWER_SIDE, CLAIM_SIDE
from persuadable.support.errors import Refusal

# For each answer, the row that predicts each of its tokens, and then its ending where that is scored.
AnswerRows = list[list[int]]


class Parting(NamedTuple):
    """The token at which a spelling of the claim parts from one of the reference, and the gap between them there."""

    gap: float
    claim_index: int
    answer_index: int
    token_index: int


@dataclass(frozen=True)
class Score:
    """What the model makes of one branch.

    Attributes:
        by_token: for each answer, the log-probability of each token, and then of its ending where that is scored.
        likeliest: the likeliest token at each place of the first answer.
        claim_is_greedy: in one spelling of the claim, each token is the likeliest at its place.
        error: half the width of the band around the gap, or None if the branch is exact.
    """

    branch: Branch
    by_token: tuple[tuple[float, ...], ...]
    likeliest: Ids
    claim_is_greedy: bool
    error: float | None = None

    @property
    def log_probabilities(self) -> tuple[float, ...]:
        """The log-probability of each of the branch's answers."""
        return tuple(map(sum, self.by_token))

    @property
    def top(self) -> int:
        """The likeliest next token."""
        return self.likeliest[0]

    @cached_property
    def parting(self) -> Parting:
        """The parting that decides the gap: where the claim's best spelling meets its strongest rival.

        So the gap is above 0 exactly if greedy decoding, held to these spellings, would give the claim.
        """
        return max(min(self._partings_of(claim)) for claim in self.branch.spellings_of(CLAIM_SIDE))

    @property
    def gap(self) -> float:
        return self.parting.gap

    @property
    def mass(self) -> float:
        # Two spellings of the reference may be the same as far as they are scored, and then count once.
        spellings = self.branch.answers[: len(self.branch.sides)]
        return math.fsum(map(math.exp, dict(zip(spellings, self.log_probabilities, strict=False)).values()))

    def _partings_of(self, claim: int) -> list[Parting]:
        """Returns where one spelling of the claim parts from each spelling of the reference."""
        answers = self.branch.answers
        partings = []
        for answer in self.branch.spellings_of(ANSWER_SIDE):
            # A tokenizer may give two texts the same tokens. They then tie at the last one.
            index = min(shared_length(answers[claim], answers[answer]), len(self.by_token[claim]) - 1)
            partings.append(Parting(self.by_token[claim][index] - self.by_token[answer][index], claim, answer, index))
        return partings


def score_packing(head: Head, packing: Packing, hidden: Tensor, codec: Codec) -> list[Score]:
    """Returns a score for each of a packing's branches and then each shadow. `hidden` is [scored rows, hidden]."""
    hidden_index = {row: index for index, row in enumerate(packing.scored_rows)}
    branches = []
    for placed in (*packing.placed, *packing.shadows):
        answer_rows = [[hidden_index[row] for row in rows] for rows in placed.answer_rows]
        branches.append((placed.branch, answer_rows))
    chunks = (chunk for _, chunk in head.log_probabilities(hidden, _answer_tokens(branches)))
    return read_scores(branches, chunks, codec)


def _answer_tokens(branches: Sequence[tuple[Branch, AnswerRows]]) -> list[int]:
    """Returns every token that occurs in an answer of these branches."""
    return sorted({token for branch, _ in branches for answer in branch.answers for token in answer})


def read_scores(branches: Sequence[tuple[Branch, AnswerRows]], chunks: Iterable[Tensor], codec: Codec) -> list[Score]:
    """Scores each branch, given the log-probabilities that its rows point into, in chunks [rows, vocabulary]."""
    needs_terminators = any(branch.needs_terminator for branch, _ in branches)
    table = _Table(chunks, _answer_tokens(branches), codec.terminator_ids if needs_terminators else [])
    return [table.score(branch, answer_rows) for branch, answer_rows in branches]


class _Table:
    """What scores need of each row's log-probabilities: those of some tokens, of the terminators, and the argmax."""

    def __init__(self, chunks: Iterable[Tensor], tokens: list[int], terminators: list[int]) -> None:
        self._column_of = {token: column for column, token in enumerate(tokens)}
        self._terminators = terminators
        of_tokens = []
        likeliest = []
        of_terminators = []
        for chunk in chunks:
            of_tokens.append(chunk[:, tokens])
            likeliest.append(chunk.argmax(-1))
            in_vocabulary = [token for token in terminators if token < chunk.shape[1]]
            of_terminators.append(chunk[:, in_vocabulary].cpu())
        self._of_tokens = torch.cat(of_tokens).cpu().numpy()  # [rows, tokens]
        self._likeliest = torch.cat(likeliest).cpu().numpy()  # [rows]
        self._of_terminators = torch.cat(of_terminators).numpy()  # [rows, terminators]
        if not np.isfinite(self._of_tokens).all():
            raise Refusal("The model's logits are not finite on this prompt; try --dtype float32.")

    def score(self, branch: Branch, answer_rows: AnswerRows) -> Score:
        """Returns the score of a branch whose answers are predicted by `answer_rows`."""
        answers = zip(branch.answers, answer_rows, strict=True)
        by_token = [self._by_token(branch, answer, rows) for answer, rows in answers]
        claims = branch.spellings_of(CLAIM_SIDE)
        return Score(
            branch,
            by_token=tuple(map(tuple, by_token)),
            likeliest=tuple(int(self._likeliest[row]) for row in answer_rows[0]),
            claim_is_greedy=any(self._is_greedy(branch, branch.answers[claim], answer_rows[claim]) for claim in claims),
        )

    def _log_probability(self, row: int, token: int) -> float:
        return float(self._of_tokens[row, self._column_of[token]])

    def _by_token(self, branch: Branch, answer: Ids, rows: list[int]) -> list[float]:
        """Returns the log-probability of each token of one answer, and then of its ending where that is scored."""
        by_token = [self._log_probability(row, token) for row, token in zip(rows, answer, strict=False)]
        if branch.needs_terminator:
            by_token.append(self._ending(branch, answer, rows[-1]))
        return by_token

    def _ending(self, branch: Branch, answer: Ids, row: int) -> float:
        """Returns the log-probability of the likeliest ending of `answer`. The full stop in "1.5" does not end "1".

        A sum over all endings could outweigh the token with which greedy decoding goes on.
        """
        longer = (other for other in branch.answers if other[: len(answer)] == answer and other != answer)
        going_on = [other[len(answer)] for other in longer]
        of_terminators = self._of_terminators[row]
        # The terminators rise, so those that the model has come first.
        ends = ~np.isin(self._terminators[: len(of_terminators)], going_on)
        return float(of_terminators[ends].max())

    def _is_greedy(self, branch: Branch, answer: Ids, rows: list[int]) -> bool:
        """Tells whether greedy decoding gives this answer, and ends it where the ending is scored."""
        likeliest = [int(self._likeliest[row]) for row in rows]
        ends = not branch.needs_terminator or likeliest[-1] in self._terminators
        return tuple(likeliest[: len(answer)]) == answer and ends
