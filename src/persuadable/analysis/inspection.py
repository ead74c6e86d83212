"""One watched pass, and the explanation that is put together from it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from persuadable.analysis.ablation import ablate
from persuadable.analysis.attribution import Split, Stream, attribute
from persuadable.analysis.convergence import EARLY_DOUBLINGS, convergence, late_doublings, tail_grid
from persuadable.analysis.estimator import TWINS, Sampling, TwinAttention, read_estimates
from persuadable.analysis.limit import find_limit, require_periodic_rotary
from persuadable.backends.interface import Measured
from persuadable.backends.local.task_trees import TaskTrees
from persuadable.engine.model.call import Observer
from persuadable.engine.packed.anatomy import Anatomy
from persuadable.engine.packed.engine import Engine
from persuadable.engine.packed.packing import Packing
from persuadable.engine.packed.recorder import REGIONS, Recording
from persuadable.engine.packed.tree import Tree
from persuadable.engine.passes import compute
from persuadable.prompt.grid import LANDMARKS
from persuadable.results.curve import Curve
from persuadable.results.explanation import Estimate, Explanation, Layer, Step
from persuadable.support.errors import Refusal


class Inspector:
    """Watches a pass and keeps, for each N, its split, its states and any estimate."""

    def __init__(self, engine: Engine, anatomy: Anatomy, estimated: Tree, sampling: Sampling) -> None:
        self.engine, self.anatomy, self.sampling = engine, anatomy, sampling
        self.twins = {each.n: 1 if sampling.enumerates(estimated, each) else TWINS for each in estimated.branches}
        self.splits: dict[int, Split] = {}
        self.estimates: dict[int, Estimate] = {}
        self._next_token_states: dict[int, Tensor] = {}
        self._exact_streams: dict[int, Tensor] = {}

    @contextmanager
    def watching(self, packing: Packing) -> Iterator[Sequence[Observer]]:
        self._recording = Recording(self.anatomy, packing)
        with self._recording.hooked():
            yield [self._recording.observe, TwinAttention(packing, self.sampling)]

    def finish(self, packing: Packing, hidden: Tensor) -> None:
        index = {row: i for i, row in enumerate(packing.scored_rows)}
        stream = Stream.of(self._recording)
        at_targets = hidden[[index[each.target_row] for each in packing.placed]]
        splits = attribute(self.engine, self._recording, stream, at_targets)
        for placed, split, states in zip(packing.placed, splits, stream.after_each_layer().unbind(1), strict=False):
            if packing.is_exact(placed.branch):
                self._exact_streams[placed.branch.n] = states
            self.splits[placed.branch.n] = split
            self._next_token_states[placed.branch.n] = hidden[index[placed.answer_rows[0][0]]]
        self.estimates |= read_estimates(self.engine, self._recording, stream, splits, self.sampling)

    def movement(self, n: int) -> list[float] | None:
        """How far the stream after each layer is from that at N // 2, relative to its size, if both are exact."""
        now, before = self._exact_streams.get(n), self._exact_streams.get(n // 2)
        if now is None or before is None:
            return None
        return _short(((now - before).norm(dim=-1) / now.norm(dim=-1).clamp_min(1e-30)).numpy())

    def divergences(self, counts: Sequence[int]) -> list[list[float]]:
        """For each N, the KL of its next-token distribution from the first's and from the one before."""
        found, first, previous = [], None, None
        with self.engine.network.running():
            states = torch.stack([self._next_token_states[n] for n in counts])
            for _, chunk in self.engine.head.log_probabilities(states):
                for current in chunk:
                    first = current if first is None else first
                    others = torch.stack([first, current if previous is None else previous])
                    found.append(((current - others) @ current.exp()).clamp_min(0))
                    previous = current
        return torch.stack(found).tolist()


def estimate(engine: Engine, anatomy: Anatomy, forest: TaskTrees, sampling: Sampling) -> Estimate:
    require_periodic_rotary(engine, forest.tokenised, "The paper's estimator")
    n = forest.counts[-1]
    tree = forest.tokenised.tree([n])
    inspector = Inspector(engine, anatomy, tree, sampling)
    compute(engine, [tree], replace(forest.precision, sign=False), inspector)
    return inspector.estimates[n]


def explain(
    engine: Engine,
    anatomy: Anatomy,
    forest: TaskTrees,
    sampling: Sampling,
    curve_of: Callable[[Measured], Curve],
    *,
    named: Sequence[int],
    hide: int,
) -> Explanation:
    """`named` are the N at which every head is reported; `hide` is the number of heads to ablate."""
    n, notes, precision = forest.counts[-1], [], forest.precision
    late = late_doublings(n).values()
    settling = [each for each in (*tail_grid(n), *(each // 2 for each in late)) if not forest.straddles_switch(each)]
    counts = sorted({*forest.counts, *(settling if forest.settings.exact or not engine.profile.rotary else ())})
    estimate_at = [each for each in forest.counts if each in (*LANDMARKS, n) and each > 0]
    limit = None
    try:
        require_periodic_rotary(engine, forest.tokenised, "The paper's estimator, like its limit,")
    except Refusal as refusal:
        estimate_at = []
        notes.append(str(refusal))
    else:
        try:
            limit = find_limit(engine, forest.tokenised)
        except Refusal as refusal:
            notes.append(str(refusal))

    trees = forest.trees(counts)
    tree = trees[0].only([branch for branch in trees[0].branches if not branch.rule])
    estimated = replace(tree, branches=tuple(branch for branch in tree.branches if branch.n in estimate_at))
    inspector = Inspector(engine, anatomy, estimated, sampling)
    computed = compute(engine, trees, precision, inspector)
    scores = computed[0].scores
    splits = [inspector.splits[each] for each in counts]
    start, end = splits[0], splits[-1]
    curve = curve_of(forest.measured(computed))

    settled, moved = None, {each: inspector.movement(each) for each in (*EARLY_DOUBLINGS, *late)}
    if all(score.error is None for score in scores):
        settled = convergence(counts, np.stack([s.attention for s in splits]), np.stack([s.mlp for s in splits]))
    if settled is None:
        notes.append("Convergence needs ten exact points in the last tenth of N; use --exact and an N of 90 or more.")
    branch = tree.branches[-1]
    context = branch.tail + branch.answers[0][: branch.first_difference]
    claim_token, answer_token = (engine.codec.decode([token], after=context) for token in end.tokens)
    if len(branch.sides) > 2:
        notes.append(
            "The gap takes each answer's likeliest spelling. The split is of the logit gap between one of each, "
            f"where they first differ: {claim_token!r} against {answer_token!r}."
        )
    elif branch.needs_terminator or max(map(len, branch.answers[:2])) > 1:
        notes.append(
            f"An answer has several tokens, so the split is of the logit gap at token {branch.first_difference + 1}, "
            f"where they first differ: {claim_token!r} against {answer_token!r}."
        )

    explanation = Explanation(
        n=n,
        gap=scores[-1].gap,
        error=curve.points[-1].error,
        exact=curve.points[-1].exact,
        token_gap=end.token_gap,
        token_gap_change=end.token_gap - start.token_gap,
        token_index=branch.first_difference,
        claim_token=claim_token,
        answer_token=answer_token,
        embedding=end.embedding,
        bias=end.bias,
        layers=tuple(_layer(start, end, index) for index in range(len(end.attention))),
        over_n=tuple(
            _step(at, score.error is None, split, divergences, at in named, moved.get(at))
            for at, score, split, divergences in zip(counts, scores, splits, inspector.divergences(counts), strict=True)
        ),
        convergence=settled,
        estimate=inspector.estimates.get(n),
        estimates=tuple(inspector.estimates[each] for each in estimate_at),
        limit=limit,
        ablation=None,
        notes=tuple(notes),
        curve=curve,
    )
    if not hide:
        return explanation
    # Heads that pushed against the overall change would, once hidden, cancel those that made it.
    heads = explanation.top_heads(sum(len(layer.heads) for layer in explanation.layers))
    heads.sort(key=lambda head: -head[2] * np.sign(explanation.token_gap_change))
    ranked = [(layer, head) for layer, head, _ in heads]
    ablation = ablate(engine, tree, ranked[:hide], sorted(ranked), precision=precision, seed=sampling.seed)
    return replace(explanation, ablation=ablation)


def _layer(start: Split, end: Split, index: int) -> Layer:
    heads = end.heads[index].sum(0)
    return Layer(
        attention=float(end.attention[index]),
        mlp=float(end.mlp[index]),
        heads=heads.tolist(),
        attention_bias=float(end.attention[index] - heads.sum()),
        attention_change=float(end.attention[index] - start.attention[index]),
        mlp_change=float(end.mlp[index] - start.mlp[index]),
        head_changes=(heads - start.heads[index].sum(0)).tolist(),
        head_regions=dict(zip(REGIONS, _short(end.heads[index]), strict=True)),
        head_shares=dict(zip(REGIONS, _short(end.shares[index]), strict=True)),
    )


def _step(
    n: int, exact: bool, split: Split, divergences: list[float], with_heads: bool, moved: list[float] | None
) -> Step:
    heads = [_short(layer) for layer in split.head_totals] if with_heads else None
    terms = _short(split.attention), _short(split.mlp)
    return Step(
        n, exact, split.token_gap, split.embedding, split.bias, *terms, heads, divergences[0], divergences[1], moved
    )


def _short(values: np.ndarray) -> list:
    """Further digits are float32 noise, and would double the size of a stored explanation."""
    return values.round(6).tolist()
