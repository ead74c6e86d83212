"""Whether each layer's terms have settled by the largest N (the paper's table 1). Needs no model."""

from collections.abc import Sequence

import numpy as np

from persuadable.results.explanation import Convergence

TOLERANCES = (0.1, 0.05, 0.01)
# With fewer points in the tail, or with interpolated ones, everything looks converged.
TAIL_POINTS = 10


def _tail_start(max_n: int) -> int:
    return max_n - max_n // 10


def tail_grid(max_n: int) -> list[int]:
    """Evenly spaced N over the last tenth of the range; none if that tenth is too short."""
    tail = sorted(set(np.linspace(_tail_start(max_n), max_n, TAIL_POINTS).round().astype(int).tolist()))
    return tail if len(tail) == TAIL_POINTS else []


def convergence(counts: Sequence[int], attention: np.ndarray, mlp: np.ndarray) -> Convergence | None:
    """`attention` and `mlp` are exact terms [counts, layers], from N = 0 upwards."""
    in_tail = np.asarray(counts) >= _tail_start(counts[-1])
    if in_tail.sum() < TAIL_POINTS:
        return None

    def unrest(terms: np.ndarray) -> np.ndarray:
        deviation, shift = np.abs(terms[in_tail] - terms[-1]).max(0), np.abs(terms - terms[0]).max(0)
        return np.divide(deviation, shift, out=np.zeros_like(shift), where=shift > 0)

    of_attention, of_mlp = unrest(attention), unrest(mlp)
    return Convergence(
        tolerances=TOLERANCES,
        attention=tuple(float((of_attention <= tolerance).mean()) for tolerance in TOLERANCES),
        mlp=tuple(float((of_mlp <= tolerance).mean()) for tolerance in TOLERANCES),
        attention_ratios=tuple(of_attention.tolist()),
        mlp_ratios=tuple(of_mlp.tolist()),
        tail_points=int(in_tail.sum()),
    )
