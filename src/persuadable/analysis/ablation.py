"""The causal check: hide the loop from chosen heads, and from as many random ones."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor

from persuadable.engine.attention import Observer, Sight, mix_values
from persuadable.engine.engine import Engine
from persuadable.engine.layout import Layout
from persuadable.engine.passes import measure
from persuadable.engine.tree import Tree
from persuadable.results.explanation import Ablation

RANDOM_SETS = 5

HeadSet = Sequence[tuple[int, int]]  # layer and head


class LoopBlinder:
    """In the branch of variant v, the heads `head_sets[v]` do not see the loop from any token after it."""

    def __init__(self, head_sets: Sequence[HeadSet]) -> None:
        self.head_sets = head_sets
        self.twins: dict[int, int] = {}

    @contextmanager
    def watching(self, layout: Layout) -> Iterator[Sequence[Observer]]:
        loop_end = layout.tree.branches[0].loop_end

        def blind(sight: Sight) -> None:
            hidden = torch.zeros(sight.query.shape[:2], dtype=torch.bool)  # [heads, rows]
            for row in range(sight.rows.start, sight.rows.stop):
                heads = [head for layer, head in self.head_sets[layout.variants[row]] if layer == sight.call.index]
                hidden[heads, row - sight.rows.start] = layout.positions[row] >= loop_end
            if hidden.any():
                in_loop = (sight.positions >= layout.tree.prefix) & (sight.positions < loop_end)
                logits = sight.call.logits(sight.query, sight.keys) + sight.mask
                logits.masked_fill_(hidden.to(in_loop.device)[..., None] & in_loop, -torch.inf)
                sight.output.copy_(mix_values(sight.call.weights(logits), sight.values))

        yield [blind]

    def finish(self, layout: Layout, hidden: Tensor) -> None:
        """The scores are all that is wanted."""


def ablate(engine: Engine, tree: Tree, heads: HeadSet, every_head: HeadSet, *, exact: bool, seed: int) -> Ablation:
    """All head sets share the trunk, since they change only the rows after it."""
    rng = random.Random(seed)
    head_sets = [(), heads, *(rng.sample(list(every_head), len(heads)) for _ in range(RANDOM_SETS))]
    variants = tree.only([replace(tree.branches[-1], variant=variant) for variant in range(len(head_sets))])
    intact, chosen, *others = measure(engine, [variants], exact=exact, watcher=LoopBlinder(head_sets), refine=False)[0]
    return Ablation(
        heads=tuple([layer, head] for layer, head in heads),
        gap_before=intact.gap,
        gap=chosen.gap,
        random_gap=sum(each.gap for each in others) / len(others),
        random_gaps=tuple(each.gap for each in others),
        exact=chosen.error is None,
    )
