"""The paper's estimator (section 4.2 and appendix C.1), and ours beside it.

Each layer's attention at the target is recomputed as if every copy had the last copy's keys and values. That is
written into a twin of the target row, so the model's own layer does the output projection and the first-order MLP pass.

In our estimator the first copies keep their own keys and values, since they differ most from the last. It draws no
sample, and is read from one more twin.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from persuadable.analysis.attribution import Split, Stream
from persuadable.engine.model.call import AttentionBlock
from persuadable.engine.model.rotary import as_complex
from persuadable.engine.packed.engine import Engine
from persuadable.engine.packed.packing import Packing, Placed
from persuadable.engine.packed.recorder import Recording
from persuadable.engine.packed.tree import Branch, Tree
from persuadable.results.explanation import DEFAULT_DRAWS, KEPT_COPIES, Estimate, LayerEstimate
from persuadable.support.errors import Refusal

MAX_DRAWS = 10**9

# The first twin gives the paper's estimate. The others repeat it with fresh draws, to measure its sampling error.
_SAMPLING_TWINS = 9
_CLIP = 80.0
_EPSILON = 1e-12


@dataclass(frozen=True)
class Sampling:
    """How the estimator draws the loop's keys.

    Attributes:
        draws: the paper's D.
        include_self: the target attends to itself. In the paper's appendix C.1 it does not.
    """

    draws: int = DEFAULT_DRAWS
    seed: int = 0
    include_self: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.draws, int) or not 1 <= self.draws <= MAX_DRAWS:
            raise Refusal(f"The number of draws must be a whole number from 1 to {MAX_DRAWS:,}, not {self.draws}.")

    def enumerates(self, tree: Tree, branch: Branch) -> bool:
        """Whether every key of the loop is taken once, so that there is no sampling error."""
        return self.draws >= branch.loop_end - tree.prefix

    def twins(self, tree: Tree, branch: Branch) -> int:
        """Returns how many twins a branch needs: those of the paper's estimator, and a last one for ours."""
        return (1 if self.enumerates(tree, branch) else _SAMPLING_TWINS) + 1


def draw_counts(keys: int, draws: int, twins: int, generator: torch.Generator) -> Tensor:
    """Returns how much each loop key weighs in each twin's sum: [twins, keys], with an expectation of 1 everywhere."""
    if draws >= keys:
        return torch.ones(twins, keys, dtype=torch.float64)
    drawn = torch.randint(keys, (twins, draws), generator=generator)
    weight = torch.full((twins, draws), keys / draws, dtype=torch.float64)
    return torch.zeros(twins, keys, dtype=torch.float64).scatter_add_(1, drawn, weight)


class TwinAttention:
    """An observer that gives every twin row its estimator's attention output."""

    def __init__(self, packing: Packing, sampling: Sampling) -> None:
        self.packing = packing
        self.sampling = sampling
        self._kept_end = packing.tree.prefix + KEPT_COPIES * (packing.tree.period or 1)

    def __call__(self, sight: AttentionBlock) -> None:
        for placed in self.packing.placed:
            # Attention is computed for a block of rows at a time, which may have only some of the twins.
            row_by_twin = {
                twin: row - sight.rows.start
                for twin, row in enumerate(placed.twin_rows)
                if sight.rows.start <= row < sight.rows.stop
            }
            if row_by_twin:
                rows = list(row_by_twin.values())
                outputs = self._head_outputs(sight, placed, rows[0])
                sight.output[rows] = outputs[list(row_by_twin)].to(sight.output.dtype)

    def _head_outputs(self, sight: AttentionBlock, placed: Placed, row: int) -> Tensor:
        """Returns the attention output for every twin of a branch: [twins, heads, value_dim]."""
        call = sight.call
        prefix = self.packing.tree.prefix
        loop_end = placed.branch.loop_end
        period = self.packing.tree.period or 1
        visible = sight.mask[row].isfinite()
        in_loop = (sight.positions >= prefix) & (sight.positions < loop_end)

        # The last copy stands for the copies.
        last_copy = visible & in_loop & (sight.positions >= loop_end - period)
        loop_weights = self._loop_weights(sight, placed, row, last_copy)  # [twins, heads, last_copy]
        numerators = torch.einsum("thj,hjd->thd", loop_weights, _values_by_head(sight, last_copy))
        normalisers = loop_weights.sum(-1) + (0 if call.sinks is None else call.sinks.double().exp())

        # The keys outside the loop are attended to as they are.
        outside = visible & ~in_loop
        if not self.sampling.include_self:
            outside &= sight.positions < self.packing.positions[sight.rows.start + row]
        numerator, normaliser = _attention_sums(sight, row, outside)
        numerators += numerator
        normalisers += normaliser

        # So are those of the first copies, in our estimator.
        numerator, normaliser = _attention_sums(sight, row, visible & in_loop & (sight.positions < self._kept_end))
        numerators[-1] += numerator
        normalisers[-1] += normaliser
        return numerators / (normalisers + _EPSILON)[..., None]

    def _loop_weights(self, sight: AttentionBlock, placed: Placed, row: int, last_copy: Tensor) -> Tensor:
        """Returns each twin's sum of exp(logit) over the offsets M of each token j of a copy: [twins, heads, j]."""
        call = sight.call
        rotary = call.kind.rotary
        assert rotary is not None
        device = sight.keys.device
        prefix = self.packing.tree.prefix
        loop_end = placed.branch.loop_end
        period = self.packing.tree.period or 1

        def as_pairs(vectors: Tensor) -> Tensor:
            return as_complex(vectors.float().contiguous()) if sight.paired else rotary.paired(vectors)

        query = as_pairs(sight.query[:, row])
        keys = as_pairs(sight.keys[:, last_copy])
        products = query[:, None].conj() * keys.repeat_interleave(len(query) // len(keys), 0)  # [heads, j, pairs]

        copies = math.ceil((loop_end - prefix) / period)
        offsets = torch.arange(copies, device=device) * period
        angles = offsets.double()[:, None] * rotary.frequencies(device).double()  # [M, pairs]
        logits = call.scale * (products.real.double() @ angles.cos().T + products.imag.double() @ angles.sin().T)
        if call.softcap is not None:
            logits = torch.tanh(logits / call.softcap) * call.softcap

        positions = sight.positions[last_copy, None] - offsets  # [j, M]
        seen = positions >= prefix
        if call.kind.window is not None:
            seen &= positions > self.packing.positions[sight.rows.start + row] - call.kind.window
        generator = torch.Generator().manual_seed(hash((self.sampling.seed, placed.branch.n, call.index)))
        counts = draw_counts(max(loop_end - prefix, 1), self.sampling.draws, len(placed.twin_rows) - 1, generator)
        sampled = counts.to(device)[:, (positions - prefix).clamp_min(0)]  # [twins - 1, j, M]
        after_kept_copies = (positions >= self._kept_end).to(sampled)
        counted = torch.cat([sampled, after_kept_copies[None]]) * seen
        return torch.einsum("hjm,tjm->thj", _exponentiate(logits), counted)


def _attention_sums(sight: AttentionBlock, row: int, keys: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the softmax's numerator [heads, value_dim] and normaliser [heads] over the keys that `keys` marks."""
    logits = sight.call.logits(sight.query[:, row, None], sight.keys[:, keys])[:, 0]  # [heads, keys]
    weights = _exponentiate(logits)
    return torch.einsum("hk,hkd->hd", weights, _values_by_head(sight, keys)), weights.sum(-1)


def _values_by_head(sight: AttentionBlock, keys: Tensor) -> Tensor:
    """Returns the values of the keys that `keys` marks, as each query head reads them: [heads, keys, value_dim]."""
    return sight.values[:, keys].double().repeat_interleave(len(sight.query) // len(sight.keys), 0)


def _exponentiate(logits: Tensor) -> Tensor:
    return logits.double().clamp(-_CLIP, _CLIP).exp()


def read_estimates(
    engine: Engine, recording: Recording, stream: Stream, splits: list[Split], sampling: Sampling
) -> dict[int, Estimate]:
    """Returns by N the estimate of each branch that has twins: their stream along the direction between the answers."""
    packing = recording.packing
    norm = recording.anatomy.final_norm
    estimates = {}
    first_twin = len(packing.placed)  # The stream has the target rows first, and then their twins.
    for placed, split in zip(packing.placed, splits, strict=True):
        if not placed.twin_rows:
            continue
        twins = stream.at(slice(first_twin, first_twin + len(placed.twin_rows)))
        first_twin += len(placed.twin_rows)
        delta = split.contrast[None]  # [1, hidden]
        total = twins.total()
        normed = engine.network.apply(norm.module, total).cpu().double()
        gaps = normed @ delta[0] + split.offset
        embedding, attention, mlp = (part[0] for part in twins.along(norm.pull_back(delta, total, normed)))
        unscaled = delta / engine.head.scale
        _, raw_attention, raw_mlp = (part[0] for part in twins.along(unscaled))
        terms_by_layer = torch.stack([attention, mlp, raw_attention, raw_mlp], 1).tolist()
        enumerated = sampling.enumerates(packing.tree, placed.branch)
        estimates[placed.branch.n] = Estimate(
            n=placed.branch.n,
            gap=float(gaps[0]),
            raw_gap=float(total[0] @ unscaled[0]),
            forward_gap=split.token_gap,
            sampling_error=0.0 if enumerated else float(gaps[:-1].std()),
            exact=packing.is_exact(placed.branch),
            draws=sampling.draws,
            enumerated=enumerated,
            seed=sampling.seed,
            include_self=sampling.include_self,
            embedding=float(embedding),
            bias=split.bias,
            layers=tuple(
                LayerEstimate(attention=terms[0], mlp=terms[1], raw_attention=terms[2], raw_mlp=terms[3])
                for terms in terms_by_layer
            ),
            our_gap=float(gaps[-1]),
        )
    return estimates
