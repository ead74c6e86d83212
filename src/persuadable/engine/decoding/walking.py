"""A tree without a packed pass: the trunk is read once into the model's own cache, which each branch copies."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import torch
from torch import Tensor

from persuadable.engine.decoding.growth import GenerationSettings, Growth, extend_all
from persuadable.engine.model.cursor import Cursor, Reader
from persuadable.engine.packed.scoring import Score, read_scores
from persuadable.engine.packed.tree import Branch, Ids, Tree
from persuadable.engine.text.codec import Codec
from persuadable.support.errors import Refusal


@dataclass(frozen=True)
class Computed:
    """What one tree gave, in its order: a score for each branch with answers, a growth for each with a rule."""

    scores: list[Score]
    growths: dict[Branch, Growth]

    @classmethod
    def of(cls, tree: Tree, scores: dict[Branch, Score], growths: dict[Branch, Growth]) -> "Computed":
        return cls(
            [scores[each] for each in tree.branches if not each.rule],
            {each: growths[each] for each in tree.branches if each.rule},
        )


def walk(reader: Reader, codec: Codec, trees: Sequence[Tree]) -> list[Computed]:
    """Every result is exact."""
    try:
        with reader.network.running():
            return [_walk(reader, codec, tree) for tree in trees]
    except torch.OutOfMemoryError:
        raise Refusal("The prompt does not fit the device's memory; ask for a smaller N.") from None


def _walk(reader: Reader, codec: Codec, tree: Tree) -> Computed:
    scores: dict[Branch, Score] = {}
    growths: dict[Branch, Growth] = {}
    trunk, generation = Cursor(reader), GenerationSettings(reader.network.model, codec)

    def prompt(branch: Branch) -> tuple[int, Ids]:
        return branch.fork, branch.tail

    for (fork, tail), group in groupby(sorted(tree.branches, key=prompt), prompt):
        trunk.advance(tree.trunk[len(trunk.ids) : fork])
        branches, cursor = list(group), trunk.fork()
        onward = _continuations(branches)
        # One continuation rides along with the tail, unless something else needs the cache as the tail leaves it.
        along = onward.pop() if len(onward) == 1 and not any(each.rule for each in branches) else ()
        logits = dict(zip(_starts(along), cursor.read(tail + along, len(along) + 1), strict=True))
        for ids in onward:
            logits.update(zip(_starts(ids)[1:], cursor.fork().read(ids, len(ids)), strict=True))
        for branch in branches:
            if branch.rule:
                growths[branch] = _grow(Growth(branch, tree.trunk, generation), cursor.fork(), logits[()])
            else:
                scores[branch] = _score(branch, logits, codec)
    return Computed.of(tree, scores, growths)


def _score(branch: Branch, logits: dict[Ids, Tensor], codec: Codec) -> Score:
    """`logits` are those [vocabulary] after each start of an answer."""
    row_of = {start: row for row, start in enumerate(logits)}
    rows = [[row_of[start] for start in _starts(fed)] for fed in _fed(branch)]
    table = torch.stack(list(logits.values())).log_softmax(-1)
    return read_scores([(branch, rows)], [table], lambda: codec.terminator_ids)[0]


def _fed(branch: Branch) -> list[Ids]:
    """An answer's last token is only predicted, unless what follows it is scored too."""
    return [answer if branch.needs_terminator else answer[:-1] for answer in branch.answers]


def _continuations(branches: Sequence[Branch]) -> list[Ids]:
    """The fewest runs of tokens after the tail that pass through every answer."""
    fed = {ids for branch in branches for ids in _fed(branch) if ids}
    return sorted(ids for ids in fed if not any(other != ids and other[: len(ids)] == ids for other in fed))


def _starts(ids: Ids) -> list[Ids]:
    return [ids[:length] for length in range(len(ids) + 1)]


def _grow(growth: Growth, cursor: Cursor, logits: Tensor) -> Growth:
    extend_all([growth], logits[None])
    while not growth.done:
        extend_all([growth], cursor.read(growth.tokens[-1:], 1))
    return growth
