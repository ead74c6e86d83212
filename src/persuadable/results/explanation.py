"""The results of looking inside the model. Plain data, which needs no model to read."""

from collections.abc import Sequence
from dataclasses import dataclass

from persuadable.results.curve import Curve
from persuadable.results.plain import Drawn, Result

DEFAULT_DRAWS = 4096  # of the paper's estimator
KEPT_COPIES = 16  # In our estimator, so many of the first copies keep their own keys and values.


@dataclass(frozen=True)
class LayerEstimate:
    """The estimator's terms with the final norm folded in, and as the paper's formula gives them."""

    attention: float
    mlp: float
    raw_attention: float
    raw_mlp: float


@dataclass(frozen=True, repr=False)
class Estimate(Result):
    """The paper's estimate of the logit gap at the first token where the answers differ, before any final cap.

    Attributes:
        gap: with the final norm applied. The embedding, the bias and the layers' terms sum to it.
        raw_gap: the paper's formula, which leaves the final norm out.
        forward_gap: the model's own gap at this N, to compare `gap` with.
        sampling_error: the standard deviation of `gap` over independent draws; 0 if every key was enumerated.
        exact: the pass that it was read from was exact, not a forecast.
        our_gap: what our estimator gives in place of `gap`. A stored result of an earlier version has none.
    """

    n: int
    gap: float
    raw_gap: float
    forward_gap: float
    sampling_error: float
    exact: bool
    draws: int
    enumerated: bool
    seed: int
    include_self: bool
    embedding: float
    bias: float
    layers: tuple[LayerEstimate, ...]
    our_gap: float | None = None

    def sentence(self) -> str:
        sampled = "every loop key enumerated" if self.enumerated else f"sampling error {self.sampling_error:.2f}"
        source = "the model's own" if self.exact else "the forecast"
        papers = (
            f"The paper's estimator gives {self.gap:+.2f} at N = {self.n} ({sampled}; "
            f"{self.raw_gap:+.1f} without the final norm), against {source} {self.forward_gap:+.2f}."
        )
        if self.our_gap is None:
            return papers
        return f"{papers} Ours, in which the first {KEPT_COPIES} copies keep their own keys, gives {self.our_gap:+.2f}."

    def __repr__(self) -> str:
        return f"<Estimate. {self.sentence()}>"


@dataclass(frozen=True)
class Limit(Result):
    """The generic limit of the gap as N → ∞.

    Attributes:
        tokens_needed: roughly how long a prompt must be for the limit to describe it.
        within_reach: that length fits the model's `window`.
    """

    gap: float
    top: str
    mass: float
    within_reach: bool
    tokens_needed: int
    window: int

    def sentence(self) -> str:
        reach = "within" if self.within_reach else "outside"
        return (
            f"As N → ∞ the gap tends to {self.gap:+.2f}, with mass {self.mass:.2g} and top token {self.top!r}. "
            f"That takes some {self.tokens_needed:,} tokens, which is {reach} the model's window of {self.window:,}."
        )


@dataclass(frozen=True)
class Convergence:
    """How many layers have stopped changing by the largest N.

    `attention` and `mlp` are the shares of layers that have converged, one for each tolerance.
    A layer's ratio is its largest deviation in the tail over a shift from N = 0: in an explanation, its own largest.
    """

    tolerances: tuple[float, ...]
    attention: tuple[float, ...]
    mlp: tuple[float, ...]
    attention_ratios: tuple[float, ...]
    mlp_ratios: tuple[float, ...]
    tail_points: int


@dataclass(frozen=True)
class Ablation:
    """The gap with the loop hidden from `heads` ([layer, head] each), and from as many heads drawn at random."""

    heads: tuple[list[int], ...]
    gap_before: float
    gap: float
    random_gap: float
    random_gaps: tuple[float, ...]
    exact: bool


@dataclass(frozen=True)
class Denial:
    """What tells an assertion from a denial: each term with the claim asserted, less the term with it denied.

    Attributes:
        n: the largest N at which the denial fits.
        difference: that of the whole logit gap.
        attention, mlp: for each layer. `heads` has each layer's heads.
    """

    n: int
    exact: bool
    difference: float
    attention: list[float]
    mlp: list[float]
    heads: list[list[float]]

    def top_heads(self, count: int = 10) -> list[tuple[int, int, float]]:
        """Returns layer, head and difference of the heads whose terms differ most, in either direction."""
        return _largest(self.heads, count)

    def sentence(self) -> str:
        label = "" if self.exact else " (forecast)"
        return (
            f"At N = {self.n}{label}, the logit gap with the claim asserted less that with it denied is "
            f"{self.difference:+.2f}: {sum(self.attention):+.2f} through attention and {sum(self.mlp):+.2f} "
            "through MLPs."
        )


def _largest(values_by_layer: Sequence[Sequence[float]], count: int) -> list[tuple[int, int, float]]:
    """Returns layer, head and value of the heads whose values are furthest from 0."""
    heads = []
    for layer_index, values in enumerate(values_by_layer):
        for head_index, value in enumerate(values):
            heads.append((layer_index, head_index, value))
    return sorted(heads, key=lambda head: -abs(head[2]))[:count]


@dataclass(frozen=True)
class Layer:
    """One layer's terms in the gap, and their change from N = 0.

    Attributes:
        attention_bias: the part of `attention` that comes from biases, and so belongs to no head.
        head_regions, head_shares: each head's term, and its share of attention, for `prefix`, `loop` and `suffix`.
    """

    attention: float
    mlp: float
    heads: list[float]
    attention_bias: float
    attention_change: float
    mlp_change: float
    head_changes: list[float]
    head_regions: dict[str, list[float]]
    head_shares: dict[str, list[float]]


@dataclass(frozen=True)
class Attribution:
    """The logit gap at one N, split into its terms. `attention` and `mlp` have a term for each layer.

    Attributes:
        heads: each layer's heads, at the N that were asked for by name.
        kl_from_zero, kl_from_previous: KL of the next-token distribution here from that at N = 0, or at the N before.
        moved: at exact doublings, how far the stream after each layer is from that at N // 2, relative to its size.
    """

    n: int
    exact: bool
    token_gap: float
    embedding: float
    bias: float
    attention: list[float]
    mlp: list[float]
    heads: list[list[float]] | None
    kl_from_zero: float
    kl_from_previous: float
    moved: list[float] | None = None


@dataclass(frozen=True, repr=False)
class Explanation(Drawn):
    """Which parts of the model make the gap at the largest N, `n`.

    Attributes:
        token_gap: the logit gap, before any final cap, between `claim_token` and `answer_token`, which are the
            answers' tokens at `token_index`. `embedding`, `bias` and every layer's attention and MLP sum to it.
        over_n: the split at every N of the pass.
        estimates: the paper's estimator at `n` and at the paper's N on the way. `estimate` is the last.
        notes: what could not be computed for this model or prompt, and why.
        denial: with `control`, the terms that tell an assertion from a denial.
    """

    n: int
    gap: float
    error: float
    exact: bool
    token_gap: float
    token_gap_change: float
    token_index: int
    claim_token: str
    answer_token: str
    embedding: float
    bias: float
    layers: tuple[Layer, ...]
    over_n: tuple[Attribution, ...]
    convergence: Convergence | None
    estimate: Estimate | None
    estimates: tuple[Estimate, ...]
    limit: Limit | None
    ablation: Ablation | None
    notes: tuple[str, ...]
    curve: Curve
    denial: Denial | None = None

    def top_heads(self, count: int = 10) -> list[tuple[int, int, float]]:
        """Returns layer, head and change from N = 0 of the heads whose terms changed most, in either direction."""
        return _largest([layer.head_changes for layer in self.layers], count)

    def __repr__(self) -> str:
        heads = ", ".join(f"{layer}.{head} ({change:+.2f})" for layer, head, change in self.top_heads(3))
        kind = "exact" if self.exact else "forecast"
        return f"<Explanation at N = {self.n} ({kind}): gap {self.gap:+.2f}; the heads that moved most are {heads}>"
