"""The paper's estimator (section 4.2 and appendix C.1).

Each layer's attention at the target is recomputed as if every copy had the last copy's keys and values. That is
written into a twin of the target row, so the model's own layer does the output projection and the first-order MLP pass.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from persuadable.analysis.attribution import Split, Stream
from persuadable.engine.model.call import Sight
from persuadable.engine.model.rotary import as_complex
from persuadable.engine.packed.engine import Engine
from persuadable.engine.packed.packing import Packing, Placed
from persuadable.engine.packed.recorder import Recording
from persuadable.engine.packed.tree import Branch, Tree
from persuadable.results.explanation import DEFAULT_DRAWS, Estimate, LayerEstimate
from persuadable.support.errors import Refusal

MAX_DRAWS = 10**9
# The first twin gives the estimate. The others repeat it with fresh draws, to measure its sampling error.
TWINS = 9

_CLIP = 80.0
_EPSILON = 1e-12


@dataclass(frozen=True)
class Sampling:
    """`draws` is the paper's D. With `include_self` False the target does not attend to itself, as C.1 has it."""

    draws: int = DEFAULT_DRAWS
    seed: int = 0
    include_self: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.draws, int) or not 1 <= self.draws <= MAX_DRAWS:
            raise Refusal(f"The number of draws must be a whole number from 1 to {MAX_DRAWS:,}, not {self.draws}.")

    def enumerates(self, tree: Tree, branch: Branch) -> bool:
        """Whether every key of the loop is taken once, so that there is no sampling error."""
        return self.draws >= branch.loop_end - tree.prefix


def draw_counts(keys: int, draws: int, twins: int, generator: torch.Generator) -> Tensor:
    """How much each loop key weighs in each twin's sum: [twins, keys], with an expectation of 1 everywhere."""
    if draws >= keys:
        return torch.ones(twins, keys, dtype=torch.float64)
    drawn = torch.randint(keys, (twins, draws), generator=generator)
    weight = torch.full((twins, draws), keys / draws, dtype=torch.float64)
    return torch.zeros(twins, keys, dtype=torch.float64).scatter_add_(1, drawn, weight)


class TwinAttention:
    """An observer that gives every twin row the estimator's attention output."""

    def __init__(self, packing: Packing, sampling: Sampling) -> None:
        self.packing, self.sampling = packing, sampling

    def __call__(self, sight: Sight) -> None:
        for placed in self.packing.placed:
            here = {
                i: row - sight.rows.start
                for i, row in enumerate(placed.twin_rows)
                if sight.rows.start <= row < sight.rows.stop
            }
            if here:
                rows = list(here.values())
                sight.output[rows] = self._head_outputs(sight, placed, rows[0])[list(here)].to(sight.output.dtype)

    def _head_outputs(self, sight: Sight, placed: Placed, row: int) -> Tensor:
        """[twins, heads, value_dim]"""
        call, prefix, loop_end = sight.call, self.packing.tree.prefix, placed.branch.loop_end
        target = self.packing.positions[sight.rows.start + row]
        groups = len(sight.query) // len(sight.keys)
        visible = sight.mask[row].isfinite()

        outside = visible & ((sight.positions < prefix) | (sight.positions >= loop_end))
        if not self.sampling.include_self:
            outside &= sight.positions < target
        weights = _exponentiate(call.logits(sight.query[:, row, None], sight.keys[:, outside])[:, 0])  # [heads, keys]
        normaliser = weights.sum(-1) + (0 if call.sinks is None else call.sinks.double().exp())
        numerator = torch.einsum("hk,hkd->hd", weights, sight.values[:, outside].double().repeat_interleave(groups, 0))

        period = self.packing.tree.period or 1
        template = visible & (sight.positions >= max(loop_end - period, prefix)) & (sight.positions < loop_end)
        loop_weights = self._loop_weights(sight, placed, row, template)  # [twins, heads, template]
        values = sight.values[:, template].double().repeat_interleave(groups, 0)
        numerator = numerator + torch.einsum("thj,hjd->thd", loop_weights, values)
        return numerator / (normaliser + loop_weights.sum(-1) + _EPSILON)[..., None]

    def _loop_weights(self, sight: Sight, placed: Placed, row: int, template: Tensor) -> Tensor:
        """For each token j of the last block, the sampled sum over offsets M of exp(logit)."""
        call, rotary, device = sight.call, sight.call.kind.rotary, sight.keys.device
        assert rotary is not None
        prefix, loop_end, period = self.packing.tree.prefix, placed.branch.loop_end, self.packing.tree.period or 1
        query, keys = sight.query[:, row], sight.keys[:, template]
        query, keys = (as_complex(x.float().contiguous()) if sight.paired else rotary.paired(x) for x in (query, keys))
        products = query[:, None].conj() * keys.repeat_interleave(len(query) // len(keys), 0)  # [heads, j, pairs]

        offsets = torch.arange(-(-(loop_end - prefix) // period), device=device) * period
        angles = offsets.double()[:, None] * rotary.frequencies(device).double()  # [M, pairs]
        logits = call.scale * (products.real.double() @ angles.cos().T + products.imag.double() @ angles.sin().T)
        if call.softcap is not None:
            logits = torch.tanh(logits / call.softcap) * call.softcap

        positions = sight.positions[template, None] - offsets  # [j, M]
        seen = positions >= prefix
        if call.kind.window is not None:
            seen &= positions > self.packing.positions[sight.rows.start + row] - call.kind.window
        generator = torch.Generator().manual_seed(hash((self.sampling.seed, placed.branch.n, call.index)))
        counts = draw_counts(max(loop_end - prefix, 1), self.sampling.draws, len(placed.twin_rows), generator)
        sampled = counts.to(device)[:, (positions - prefix).clamp_min(0)] * seen
        return torch.einsum("hjm,tjm->thj", _exponentiate(logits), sampled)


def _exponentiate(logits: Tensor) -> Tensor:
    return logits.double().clamp(-_CLIP, _CLIP).exp()


def read_estimates(
    engine: Engine, recording: Recording, stream: Stream, splits: list[Split], sampling: Sampling
) -> dict[int, Estimate]:
    """The residual telescope at each branch's twins, projected on the direction between the two answers."""
    packing, norm = recording.packing, recording.anatomy.final_norm
    estimates, first = {}, len(packing.placed)
    for placed, split in zip(packing.placed, splits, strict=True):
        if not placed.twin_rows:
            continue
        twins = stream.at(slice(first, first + len(placed.twin_rows)))
        first += len(placed.twin_rows)
        delta, offset = split.contrast[None], split.offset
        total = twins.total()
        normed = engine.network.apply(norm.module, total).cpu().double()
        gaps = normed @ delta[0] + offset
        embedding, attention, mlp = (part[0] for part in twins.along(norm.pull_back(delta, total, normed)))
        unscaled = delta / engine.head.scale
        _, raw_attention, raw_mlp = (part[0] for part in twins.along(unscaled))
        enumerated = sampling.enumerates(packing.tree, placed.branch)
        estimates[placed.branch.n] = Estimate(
            n=placed.branch.n,
            gap=float(gaps[0]),
            raw_gap=float(total[0] @ unscaled[0]),
            forward_gap=split.token_gap,
            sampling_error=0.0 if enumerated else float(gaps.std()),
            exact=packing.is_exact(placed.branch),
            draws=sampling.draws,
            enumerated=enumerated,
            seed=sampling.seed,
            include_self=sampling.include_self,
            embedding=float(embedding),
            bias=split.bias,
            layers=tuple(
                LayerEstimate(*terms) for terms in torch.stack([attention, mlp, raw_attention, raw_mlp], 1).tolist()
            ),
        )
    return estimates
