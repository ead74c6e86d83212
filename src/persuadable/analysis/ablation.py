"""The causal check: hide the loop from chosen heads, and from as many random ones."""

import random
from collections.abc import Sequence
from dataclasses import replace

from persuadable.engine.forecast.precision import Precision
from persuadable.engine.packed.engine import Engine
from persuadable.engine.packed.tree import Tree
from persuadable.engine.passes import compute
from persuadable.results.explanation import Ablation

RANDOM_SETS = 5

HeadSet = Sequence[tuple[int, int]]  # layer and head


def ablate(
    engine: Engine, tree: Tree, heads: HeadSet, every_head: HeadSet, *, precision: Precision, seed: int
) -> Ablation:
    """Measures the gap at the tree's largest N with the loop hidden from `heads`, and from random sets of as many."""
    rng = random.Random(seed)
    random_sets = [rng.sample(list(every_head), len(heads)) for _ in range(RANDOM_SETS)]
    # All head sets share the trunk, since they change only the rows after it.
    branches = [replace(tree.branches[-1], hidden_heads=tuple(hidden)) for hidden in [(), heads, *random_sets]]
    (computed,) = compute(engine, [tree.only(branches)], replace(precision, sign=False))
    intact, chosen, *at_random = computed.scores
    random_gaps = tuple(score.gap for score in at_random)
    return Ablation(
        heads=tuple([layer, head] for layer, head in heads),
        gap_before=intact.gap,
        gap=chosen.gap,
        random_gap=sum(random_gaps) / len(random_gaps),
        random_gaps=random_gaps,
        exact=chosen.error is None,
    )
