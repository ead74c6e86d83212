"""How far brute force is from the closed-form limit, on tiny random models. Nothing is timed.

python -m benchmarks.limit
"""

import numpy as np

from benchmarks.measuring import print_table
from tests.examples import FRANCE
from tests.tiny import tiny_model

COUNTS = (100, 1000, 4000, 12_000)
SEEDS = 3


def distances(base: float, seed: int) -> list[float]:
    """Returns how far the exact gap is from the limit at each of `COUNTS`, on one tiny model."""
    model = tiny_model(
        seed=seed, rope_parameters={"rope_type": "default", "rope_theta": base}, max_position_embeddings=10**5
    )
    limit = model.limit(FRANCE)
    curve = model.curve(FRANCE, n=COUNTS, exact=True)
    return [abs(curve.at(n).gap - limit.gap) for n in COUNTS]


if __name__ == "__main__":
    worst = {base: np.max([distances(base, seed) for seed in range(SEEDS)], 0) for base in (37.0, 10_000.0)}
    rows = ([f"{base:,.0f}", *(f"{distance:.3f}" for distance in row)] for base, row in worst.items())
    print_table(["RoPE base", *(f"N = {n:,}" for n in COUNTS)], rows)
