"""Whether each layer has converged by the largest N: the paper's table 1 and theorem 3.6. Needs no model."""

from collections.abc import Sequence

import numpy as np

from persuadable.results.explanation import Convergence

TOLERANCES = (0.1, 0.05, 0.01)
# With fewer points in the tail, or with interpolated ones, everything looks converged.
TAIL_POINTS = 10

EARLY_DOUBLINGS = (2, 4, 8, 16, 32, 64)
LATE_FRACTIONS = (8, 4, 2, 1)  # the largest N is divided by these


def _tail_start(max_n: int) -> int:
    """Returns the N at which the last tenth of the range begins."""
    return max_n - max_n // 10


def tail_grid(max_n: int) -> list[int]:
    """Returns evenly spaced N over the last tenth of the range, or none if that tenth is too short."""
    tail = sorted(set(np.linspace(_tail_start(max_n), max_n, TAIL_POINTS).round().astype(int).tolist()))
    return tail if len(tail) == TAIL_POINTS else []


def late_doublings(max_n: int) -> dict[int, int]:
    """Returns, by fraction, the N past the early doublings at which the stream is compared with that at N // 2."""
    n_by_fraction = {fraction: max_n // fraction for fraction in LATE_FRACTIONS}
    return {fraction: n for fraction, n in n_by_fraction.items() if n > EARLY_DOUBLINGS[-1]}


def convergence(
    counts: Sequence[int], attention: np.ndarray, mlp: np.ndarray, gap_shift: float | None = None
) -> Convergence | None:
    """Returns the shares of layers whose terms have stopped changing, or None if the tail has too few points.

    `attention` and `mlp` are exact terms [counts, layers], from N = 0 upwards.
    A term's variation in the tail is held against `gap_shift`, that of the whole gap, or else against its own.
    """
    in_tail = np.asarray(counts) >= _tail_start(counts[-1])
    if in_tail.sum() < TAIL_POINTS:
        return None

    def deviation_ratios(terms: np.ndarray) -> np.ndarray:
        deviation = np.abs(terms[in_tail] - terms[-1]).max(0)
        shift = np.abs(terms - terms[0]).max(0) if gap_shift is None else abs(gap_shift)
        # A steady drift lies on a tolerance, where rounding must not decide.
        return (deviation / np.maximum(shift, 1e-12)).round(9)

    of_attention = deviation_ratios(attention)
    of_mlp = deviation_ratios(mlp)
    return Convergence(
        tolerances=TOLERANCES,
        attention=tuple(float((of_attention <= tolerance).mean()) for tolerance in TOLERANCES),
        mlp=tuple(float((of_mlp <= tolerance).mean()) for tolerance in TOLERANCES),
        attention_ratios=tuple(of_attention.tolist()),
        mlp_ratios=tuple(of_mlp.tolist()),
        tail_points=int(in_tail.sum()),
    )


def drifting(counts: Sequence[int], terms: np.ndarray) -> np.ndarray:
    """Returns terms with the same ends that change by as much with every copy: a control that never converges."""
    return terms[0] + np.outer(np.divide(counts, max(counts[-1], 1)), terms[-1] - terms[0])
