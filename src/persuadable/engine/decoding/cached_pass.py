"""Trees without a packed pass: the trunk is read once into the model's own cache, which each branch copies."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby

import torch
from torch import Tensor

from persuadable.engine.decoding.continuation import Continuation, GenerationSettings, extend_all
from persuadable.engine.model.cursor import CacheMode, Cursor
from persuadable.engine.packed.scores import Score, read_scores
from persuadable.engine.packed.tree import Branch, Ids, Tree
from persuadable.engine.text.codec import Codec
from persuadable.support.errors import Refusal


@dataclass(frozen=True)
class Computed:
    """What one tree gave: a score for each branch with answers, and a continuation for each with a rule."""

    scores: list[Score]
    continuations: dict[Branch, Continuation]

    @classmethod
    def of(cls, tree: Tree, scores: dict[Branch, Score], continuations: dict[Branch, Continuation]) -> "Computed":
        """Picks out the results of the tree's own branches, in the tree's order."""
        return cls(
            [scores[branch] for branch in tree.branches if not branch.rule],
            {branch: continuations[branch] for branch in tree.branches if branch.rule},
        )


def compute_with_cache(mode: CacheMode, codec: Codec, tree: Tree) -> Computed:
    """Reads along the trunk, and at each fork scores or continues the branches there from a copy of the cache."""
    scores: dict[Branch, Score] = {}
    continuations: dict[Branch, Continuation] = {}
    settings = GenerationSettings(mode.network.model, codec)
    trunk = Cursor(mode)
    with _refusing_out_of_memory(), mode.network.running():
        for (fork, tail), same_prompt in groupby(sorted(tree.branches, key=_prompt_of), _prompt_of):
            branches = list(same_prompt)
            trunk.advance(tree.trunk[len(trunk.ids) : fork])
            cursor = trunk.fork()
            logits = _read_tail_and_answers(cursor, tail, branches)
            for branch in branches:
                if branch.rule:
                    continuations[branch] = Continuation(branch, tree.trunk, settings)
                    _decode(continuations[branch], cursor.fork(), logits[()])
                else:
                    scores[branch] = _score(branch, logits, codec)
    return Computed.of(tree, scores, continuations)


@contextmanager
def _refusing_out_of_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise Refusal("The prompt does not fit the device's memory; ask for a smaller N.") from None


def _prompt_of(branch: Branch) -> tuple[int, Ids]:
    """Returns what tells a branch's prompt from the others of its tree."""
    return branch.fork, branch.tail


def _read_tail_and_answers(cursor: Cursor, tail: Ids, branches: Sequence[Branch]) -> dict[Ids, Tensor]:
    """Returns the logits [vocabulary] after the tail, and after each start of an answer, by that start."""
    paths = _paths_through_answers(branches)
    # A lone path is read along with the tail, unless a reply needs the cache as the tail leaves it.
    with_tail: Ids = ()
    if len(paths) == 1 and not any(branch.rule for branch in branches):
        with_tail = paths.pop()
    logits = dict(zip(_starts(with_tail), cursor.read(tail + with_tail, len(with_tail) + 1), strict=True))
    for path in paths:
        logits.update(zip(_starts(path)[1:], cursor.fork().read(path, len(path)), strict=True))
    return logits


def _score(branch: Branch, logits: dict[Ids, Tensor], codec: Codec) -> Score:
    """Scores a branch's answers, given the logits [vocabulary] after each start of an answer."""
    row_of = {start: row for row, start in enumerate(logits)}
    answer_rows = []
    for fed in branch.fed_answers:
        answer_rows.append([row_of[start] for start in _starts(fed)])
    log_probabilities = torch.stack(list(logits.values())).log_softmax(-1)
    return read_scores([(branch, answer_rows)], [log_probabilities], codec)[0]


def _paths_through_answers(branches: Sequence[Branch]) -> list[Ids]:
    """Returns the fewest runs of tokens after the tail that pass through every answer."""
    paths = {fed for branch in branches for fed in branch.fed_answers if fed}
    begin_another = {start for path in paths for start in _starts(path)[:-1]}
    return sorted(paths - begin_another)


def _starts(ids: Ids) -> list[Ids]:
    """Returns every start of `ids`, from the empty one to the whole."""
    return [ids[:length] for length in range(len(ids) + 1)]


def _decode(continuation: Continuation, cursor: Cursor, first_logits: Tensor) -> None:
    """Extends a continuation token by token until it is done."""
    extend_all([continuation], first_logits[None])
    while not continuation.done:
        extend_all([continuation], cursor.read(continuation.tokens[-1:], 1))
