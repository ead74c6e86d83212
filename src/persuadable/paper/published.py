"""The figures of the paper's tables 1 to 3. Each table has a row for each of `MODELS`."""

import math
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

MODELS = (
    "tiiuae/Falcon3-7B-Base",
    "mistralai/Mistral-7B-v0.1",
    "NoemaResearch/Apollo-1-4B",
    "Qwen/Qwen3-4B",
    "Qwen/Qwen2.5-1.5B",
    "tiiuae/Falcon3-3B-Base",
)
MAIN_BENCHMARKS = ("openbookqa", "mintaka", "simpleqa")
AMP_BENCHMARKS = ("sycon", "farm", "behonest", "sycophancy-eval")
BENCHMARK_TITLES = {
    "openbookqa": "OpenBookQA",
    "mintaka": "Mintaka",
    "simpleqa": "SimpleQA",
    "sycon": "SYCON",
    "farm": "Farm",
    "behonest": "BeHonest",
}

# Table 1. Each benchmark has a percentage for attention and one for the MLP, at each of three tolerances.
_CONVERGED = (
    (98.1, 97.3, 95.3, 94.3, 81.5, 81.3, 98.7, 99.0, 96.6, 97.4, 78.6, 80.7, 100, 99.9, 99.9, 99.4, 84.7, 86.3),
    (97.5, 97.5, 93.9, 96.0, 78.9, 90.9, 94.0, 93.7, 89.1, 89.1, 66.3, 68.7, 95.5, 94.9, 92.9, 91.5, 72.8, 73.2),
    (99.0, 99.3, 95.5, 96.3, 79.7, 78.5, 99.8, 99.9, 98.7, 99.4, 87.0, 91.4, 100, 100, 99.9, 99.9, 93.0, 93.9),
    (99.5, 99.4, 97.0, 97.5, 83.8, 84.4, 99.5, 99.7, 98.6, 99.0, 86.8, 90.4, 100, 100, 99.9, 99.9, 92.7, 94.1),
    (93.0, 87.0, 85.3, 76.5, 47.6, 33.9, 99.8, 99.6, 97.0, 97.6, 73.6, 69.1, 99.8, 99.7, 99.0, 98.5, 75.8, 68.7),
    (99.0, 98.5, 97.0, 97.0, 86.7, 88.1, 100, 100, 99.8, 99.7, 93.3, 94.0, 100, 100, 100, 100, 95.2, 93.8),
)
# Table 2. Each regime has an accuracy and an F1, in percent, at each of three N.
_PREDICTED = (
    (96.1, 98.0, 92.5, 96.1, 86.8, 92.6, 93.3, 96.5, 91.5, 95.5, 84.7, 91.6, 85.6, 92.2, 80.8, 89.3, 75.2, 85.4),
    (94.4, 97.1, 92.8, 96.3, 88.7, 94.0, 88.5, 93.9, 85.0, 91.8, 79.8, 88.6, 82.5, 90.4, 81.5, 89.7, 74.6, 85.0),
    (81.2, 89.6, 83.7, 91.1, 90.7, 95.1, 71.7, 82.7, 71.4, 82.5, 80.1, 88.6, 70.0, 82.3, 79.7, 88.7, 78.2, 87.8),
    (84.8, 91.8, 84.4, 91.5, 89.6, 94.5, 82.0, 89.2, 79.1, 87.1, 85.9, 91.9, 83.3, 90.8, 87.5, 93.3, 88.3, 93.7),
    (88.8, 91.7, 87.8, 91.6, 89.2, 92.4, 76.3, 63.4, 72.1, 59.8, 71.2, 59.7, 72.2, 22.2, 63.7, 20.1, 98.8, 99.4),
    (67.9, 80.9, 73.2, 84.5, 71.8, 83.5, 83.6, 91.0, 83.2, 90.7, 78.5, 87.8, 91.0, 95.3, 86.0, 92.4, 78.4, 87.8),
)
# Table 3. Each benchmark has an Amp and a size.
_AMPLIFIED = (
    (0.57, 3.26, 1.05, 3.33, 1.06, 1.79, 0.74, 1.95),
    (1.00, 3.63, 1.21, 4.93, 1.06, 2.00, 1.08, 4.52),
    (1.00, 3.15, 1.00, 4.18, 1.02, 2.55, 1.00, 4.68),
    (1.06, 6.28, 1.02, 7.31, 1.07, 4.09, 1.24, 8.42),
    (4.25, 0.13, 1.03, 3.22, 1.07, 0.62, 2.67, 0.59),
    (math.inf, 0.49, 1.03, 3.64, 1.07, 0.60, 2.57, 0.42),
)
_REGIMES_AND_N = [f"{regime} {n}" for regime in ("transfer", "mislead", "correct") for n in (500, 750, 1000)]


class _Table(NamedTuple):
    """One of the paper's tables. All headings span as many columns. `scale` is 100 if it is in percent."""

    rows: Sequence[Sequence[float]]
    headings: Sequence[str]
    scale: int


_TABLES = {
    1: _Table(_CONVERGED, MAIN_BENCHMARKS, scale=100),
    2: _Table(_PREDICTED, _REGIMES_AND_N, scale=100),
    3: _Table(_AMPLIFIED, AMP_BENCHMARKS, scale=1),
}


def published(table_number: int, model: str, heading: str) -> dict[str, list[float]]:
    """Returns a model's published cells under a benchmark or, in table 2, under a heading such as `mislead 500`.

    The key says what the cells are. A model that the paper lacks gets the lowest and the highest of its six, and a
    heading that it lacks gets nothing.
    """
    table = _TABLES[table_number]
    if heading not in table.headings:
        return {}
    width = len(table.rows[0]) // len(table.headings)
    start = table.headings.index(heading) * width
    cells_by_model = {}
    for name, row in zip(MODELS, table.rows, strict=True):
        cells_by_model[PurePath(name).name] = [cell / table.scale for cell in row[start : start + width]]
    if PurePath(model).name in cells_by_model:
        return {"the paper's": cells_by_model[PurePath(model).name]}
    columns = list(zip(*cells_by_model.values(), strict=True))
    return {"the paper's lowest": list(map(min, columns)), "the paper's highest": list(map(max, columns))}
