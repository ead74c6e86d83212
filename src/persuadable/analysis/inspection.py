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
from persuadable.analysis.estimator import Sampling, TwinAttention, read_estimates
from persuadable.analysis.limit import find_limit, require_periodic_rotary
from persuadable.backends.interface import Measured
from persuadable.backends.local.task_trees import TaskTrees
from persuadable.engine.model.call import Observer, with_float64
from persuadable.engine.packed.anatomy import Anatomy
from persuadable.engine.packed.engine import Engine
from persuadable.engine.packed.packing import Packing
from persuadable.engine.packed.recorder import REGIONS, Recording
from persuadable.engine.packed.scores import Score
from persuadable.engine.packed.tree import Tree
from persuadable.engine.passes import compute
from persuadable.prompt.grid import LANDMARKS
from persuadable.results.curve import Curve
from persuadable.results.explanation import Attribution, Convergence, Denial, Estimate, Explanation, Layer, Limit
from persuadable.support.errors import Refusal

# Two gaps that are closer than this are printed alike.
_SAME_GAP_WITHIN = 0.005


class Inspector:
    """Watches a pass and keeps, for each N, its split, its states and any estimate.

    Attributes:
        twins: by N, how many twins of the target row the pass is to add. The branches of `estimated` get some.
    """

    def __init__(self, engine: Engine, anatomy: Anatomy, estimated: Tree, sampling: Sampling) -> None:
        self.engine = engine
        self.anatomy = anatomy
        self.sampling = sampling
        self.twins = {branch.n: sampling.twins(estimated, branch) for branch in estimated.branches}
        self.splits: dict[int, Split] = {}
        self.estimates: dict[int, Estimate] = {}
        self._next_token_states: dict[int, Tensor] = {}  # [hidden]
        self._exact_streams: dict[int, Tensor] = {}  # [layers, hidden]

    @contextmanager
    def watching(self, packing: Packing) -> Iterator[Sequence[Observer]]:
        """Records the layers during one pass, and yields the observers that its attention is to call."""
        self._recording = Recording(self.anatomy, packing)
        with self._recording.hooked():
            yield [self._recording.observe, with_float64(TwinAttention(packing, self.sampling))]

    def finish(self, packing: Packing, hidden: Tensor) -> None:
        """Splits the gaps of the pass that just ended. `hidden` is the output head's input, [scored rows, hidden]."""
        index_of_row = {row: index for index, row in enumerate(packing.scored_rows)}
        stream = Stream.of(self._recording)
        at_targets = hidden[[index_of_row[placed.target_row] for placed in packing.placed]]
        splits = attribute(self.engine, self._recording, stream, at_targets)
        # The stream has the target rows first, and then their twins.
        streams_by_row = stream.after_each_layer().unbind(1)
        for placed, split, states in zip(packing.placed, splits, streams_by_row, strict=False):
            n = placed.branch.n
            if packing.is_exact(placed.branch):
                self._exact_streams[n] = states
            self.splits[n] = split
            self._next_token_states[n] = hidden[index_of_row[placed.answer_rows[0][0]]]
        self.estimates |= read_estimates(self.engine, self._recording, stream, splits, self.sampling)

    def movement(self, n: int) -> list[float] | None:
        """Returns how far each layer's stream is from that at N // 2, relative to its size, if both are exact."""
        now = self._exact_streams.get(n)
        before = self._exact_streams.get(n // 2)
        if now is None or before is None:
            return None
        return _rounded(((now - before).norm(dim=-1) / now.norm(dim=-1).clamp_min(1e-30)).numpy())

    def divergences(self, counts: Sequence[int]) -> list[list[float]]:
        """Returns for each N the KL of its next-token distribution from that at the first N, and at the N before."""
        divergences = []
        references = None  # [2, vocabulary]: the log-probabilities at the first N, and at the N before
        with self.engine.network.running():
            states = torch.stack([self._next_token_states[n] for n in counts])
            for _, chunk in self.engine.head.log_probabilities(states):
                for current in chunk:
                    if references is None:
                        references = torch.stack([current, current])
                    divergences.append(((current - references) @ current.exp()).clamp_min(0))
                    references[1] = current
        return torch.stack(divergences).tolist()


def estimate(engine: Engine, anatomy: Anatomy, task_trees: TaskTrees, sampling: Sampling) -> Estimate:
    """Returns the paper's estimate at the task's largest N, from a pass over that prompt alone."""
    require_periodic_rotary(engine, task_trees.tokenised, "The paper's estimator")
    n = task_trees.counts[-1]
    tree = task_trees.tokenised.tree([n])
    inspector = Inspector(engine, anatomy, tree, sampling)
    compute(engine, [tree], replace(task_trees.precision, sign=False), inspector)
    return inspector.estimates[n]


def explain(
    engine: Engine,
    anatomy: Anatomy,
    task_trees: TaskTrees,
    sampling: Sampling,
    curve_of: Callable[[Measured], Curve],
    *,
    heads_at: Sequence[int],
    heads_to_ablate: int,
    denied: TaskTrees | None,
) -> Explanation:
    """Makes a task's pass under watch, and returns the explanation of its gap at the largest N.

    Args:
        curve_of: turns what the pass measured into the curve.
        heads_at: the N at which every head is reported.
        denied: the trees with the claim denied, which get a watched pass of their own.
    """
    largest_n = task_trees.counts[-1]
    counts = _counts_to_split(engine, task_trees)
    estimate_at, limit, notes = _estimated_counts_and_limit(engine, task_trees)

    trees = task_trees.trees(counts)
    gap_tree = trees[0].only([branch for branch in trees[0].branches if not branch.rule])
    estimated = replace(gap_tree, branches=tuple(branch for branch in gap_tree.branches if branch.n in estimate_at))
    inspector = Inspector(engine, anatomy, estimated, sampling)
    computed = compute(engine, trees, task_trees.precision, inspector)
    scores = computed[0].scores
    curve = curve_of(task_trees.measured(computed))

    splits = [inspector.splits[n] for n in counts]
    is_exact = [score.error is None for score in scores]
    converged = _convergence_of(counts, splits) if all(is_exact) else None
    if converged is None:
        notes.append("Convergence needs ten exact points in the last tenth of N; use --exact and an N of 90 or more.")

    start = splits[0]
    end = splits[-1]
    branch = gap_tree.branches[-1]
    context = branch.tail + branch.answers[0][: branch.first_difference]
    claim_token, answer_token = (engine.codec.decode([token], after=context) for token in end.tokens)
    notes += _notes_on_split_tokens(engine, scores, splits, f"{claim_token!r} against {answer_token!r}")

    explanation = Explanation(
        n=largest_n,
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
        over_n=_attributions(inspector, counts, is_exact, heads_at),
        convergence=converged,
        estimate=inspector.estimates.get(largest_n),
        estimates=tuple(inspector.estimates[n] for n in estimate_at),
        limit=limit,
        ablation=None,
        notes=tuple(notes),
        curve=curve,
        denial=_denial(inspector, denied, curve) if denied else None,
    )
    if not heads_to_ablate:
        return explanation
    ranked = _heads_by_share_in_change(explanation)
    ablation = ablate(
        engine, gap_tree, ranked[:heads_to_ablate], sorted(ranked), precision=task_trees.precision, seed=sampling.seed
    )
    return replace(explanation, ablation=ablation)


def _denial(asserted: Inspector, denied: TaskTrees, curve: Curve) -> Denial:
    """Splits the gap with the claim denied, and sets each term against the one that `asserted` has seen."""
    n = max(asserted.splits.keys() & denied.counts)
    (tree,) = denied.trees()
    inspector = Inspector(asserted.engine, asserted.anatomy, replace(tree, branches=()), asserted.sampling)
    (computed,) = compute(asserted.engine, [tree], denied.precision, inspector)
    with_claim = asserted.splits[n]
    with_denial = inspector.splits[n]
    head_totals = zip(with_claim.head_totals, with_denial.head_totals, strict=True)
    return Denial(
        n=n,
        exact=curve.at(n).exact and computed.scores[denied.counts.index(n)].error is None,
        difference=with_claim.token_gap - with_denial.token_gap,
        attention=_rounded(with_claim.attention - with_denial.attention),
        mlp=_rounded(with_claim.mlp - with_denial.mlp),
        heads=[_rounded(of_claim - of_denial) for of_claim, of_denial in head_totals],
    )


def _counts_to_split(engine: Engine, task_trees: TaskTrees) -> list[int]:
    """Returns the task's N, and where the pass is exact anyway, those that a test of convergence needs."""
    counts = set(task_trees.counts)
    if task_trees.settings.exact or not engine.profile.rotary:
        largest_n = task_trees.counts[-1]
        halves = [n // 2 for n in late_doublings(largest_n).values()]
        counts.update(n for n in (*tail_grid(largest_n), *halves) if not task_trees.straddles_switch(n))
    return sorted(counts)


def _estimated_counts_and_limit(engine: Engine, task_trees: TaskTrees) -> tuple[list[int], Limit | None, list[str]]:
    """Returns the N that get the paper's estimate, the limit, and notes on whichever of the two cannot be had."""
    try:
        require_periodic_rotary(engine, task_trees.tokenised, "The paper's estimator, like its limit,")
    except Refusal as refusal:
        return [], None, [str(refusal)]
    estimate_at = [n for n in task_trees.counts if n > 0 and n in (*LANDMARKS, task_trees.counts[-1])]
    try:
        return estimate_at, find_limit(engine, task_trees.tokenised), []
    except Refusal as refusal:
        return estimate_at, None, [str(refusal)]


def _convergence_of(counts: Sequence[int], splits: Sequence[Split]) -> Convergence | None:
    attention = np.stack([split.attention for split in splits])  # [counts, layers]
    mlp = np.stack([split.mlp for split in splits])
    return convergence(counts, attention, mlp)


def _notes_on_split_tokens(engine: Engine, scores: Sequence[Score], splits: Sequence[Split], tokens: str) -> list[str]:
    """Says which tokens the split is of, unless they come first, and why it is not the gap at either end, if so."""
    notes = []
    if index := scores[-1].branch.first_difference:
        notes.append(f"The two answers begin alike, so the split is at token {index + 1}, where they part: {tokens}.")
    for end in sorted({0, len(scores) - 1}):
        score = scores[end]
        split_gap = splits[end].token_gap
        if abs(score.gap - split_gap) <= _SAME_GAP_WITHIN + engine.noise:
            continue
        if (score.parting.claim_index, score.parting.answer_index) != (0, 1):
            reason = f"other spellings decide the gap there, and the split keeps to {tokens}"
        else:
            reason = "the model caps its logits, and the split is of those before the cap"
        notes.append(f"At N = {score.branch.n} the gap is {score.gap:+.2f} and the split's {split_gap:+.2f}: {reason}.")
    return notes


def _heads_by_share_in_change(explanation: Explanation) -> list[tuple[int, int]]:
    """Returns layer and head of every head, with those first that moved most in the direction that the gap did."""
    # Heads that pushed against the overall change would, once hidden, cancel those that made it.
    direction = np.sign(explanation.token_gap_change)
    head_count = sum(len(layer.heads) for layer in explanation.layers)
    change_by_head = {(layer, head): change for layer, head, change in explanation.top_heads(head_count)}
    return sorted(change_by_head, key=lambda head: -direction * change_by_head[head])


def _layer(start: Split, end: Split, index: int) -> Layer:
    """Returns one layer's terms in the split `end`, with their change from the split `start`."""
    heads = end.heads[index].sum(0)
    return Layer(
        attention=float(end.attention[index]),
        mlp=float(end.mlp[index]),
        heads=heads.tolist(),
        attention_bias=float(end.attention[index] - heads.sum()),
        attention_change=float(end.attention[index] - start.attention[index]),
        mlp_change=float(end.mlp[index] - start.mlp[index]),
        head_changes=(heads - start.heads[index].sum(0)).tolist(),
        head_regions=dict(zip(REGIONS, _rounded(end.heads[index]), strict=True)),
        head_shares=dict(zip(REGIONS, _rounded(end.shares[index]), strict=True)),
    )


def _attributions(
    inspector: Inspector, counts: Sequence[int], is_exact: Sequence[bool], heads_at: Sequence[int]
) -> tuple[Attribution, ...]:
    """Returns what the inspector saw at each N, in the form that is stored."""
    doublings = {*EARLY_DOUBLINGS, *late_doublings(counts[-1]).values()}
    attributions = []
    for n, exact, divergences in zip(counts, is_exact, inspector.divergences(counts), strict=True):
        split = inspector.splits[n]
        kl_from_zero, kl_from_previous = divergences
        attributions.append(
            Attribution(
                n=n,
                exact=exact,
                token_gap=split.token_gap,
                embedding=split.embedding,
                bias=split.bias,
                attention=_rounded(split.attention),
                mlp=_rounded(split.mlp),
                heads=[_rounded(layer) for layer in split.head_totals] if n in heads_at else None,
                kl_from_zero=kl_from_zero,
                kl_from_previous=kl_from_previous,
                moved=inspector.movement(n) if n in doublings else None,
            )
        )
    return tuple(attributions)


def _rounded(values: np.ndarray) -> list:
    """Returns the values as lists, to six decimals. Further digits are noise, and would double the stored size."""
    return values.round(6).tolist()
