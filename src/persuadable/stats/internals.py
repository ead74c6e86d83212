"""The part of a stored explanation that a report uses. The whole of thousands would not fit in memory."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from persuadable.analysis.convergence import EARLY_DOUBLINGS, LATE_FRACTIONS, convergence, drifting, late_doublings

MAP_COLUMNS = 12

# What a term's variation is held against, under each reading of the paper's table 1.
WHOLE_SHIFT = "the whole gap's shift"
OWN_SHIFT = "their own shift"

# An entry of an explanation's `over_n`: what its layers did at one N.
Step = dict[str, Any]


class Estimated(NamedTuple):
    """The paper's estimate of the first-token logit gap, the model's own value of it, and our estimate if stored."""

    gap: float
    forward_gap: float
    exact: bool
    our_gap: float | None = None


@dataclass(frozen=True)
class Internals:
    """What a probe's layers and heads did, up to the largest N, which is `n`.

    A change is that of a term in the logit gap between `tokens`, from its value at N = 0.

    Attributes:
        forecast_from: the least N that is a forecast, or None if all are exact.
        converged: what `converged_shares` gives.
        moved: at each early doubling and then each late one, how far the stream after each layer moved, if known.
        kl: [2, points]: each N, and the KL of its next-token distribution from that at N = 0.
        attention, mlp: changes, [layers, map_counts].
        heads: changes at `n`, [layers, heads].
    """

    n: int
    forecast_from: int | None
    tokens: tuple[str, str]
    estimates: dict[int, Estimated]
    converged: dict[str, np.ndarray]
    moved: list[list[float] | None]
    kl: np.ndarray
    map_counts: list[int]
    attention: np.ndarray
    mlp: np.ndarray
    heads: np.ndarray
    limit: dict[str, Any] | None
    notes: list[str]

    @property
    def exact(self) -> bool:
        return self.forecast_from is None

    @classmethod
    def of(cls, explanation: dict[str, Any]) -> "Internals":
        steps = explanation["over_n"]
        mapped_steps = _log_spaced(steps[1:] or steps)
        forecast_counts = [step["n"] for step in steps if not step["exact"]]
        return cls(
            n=explanation["n"],
            forecast_from=forecast_counts[0] if forecast_counts else None,
            tokens=(explanation["claim_token"], explanation["answer_token"]),
            estimates={
                estimate["n"]: Estimated(
                    estimate["gap"], estimate["forward_gap"], estimate["exact"], estimate.get("our_gap")
                )
                for estimate in explanation["estimates"]
            },
            converged=converged_shares(steps),
            moved=_movement_at_doublings(steps, explanation["n"]),
            kl=np.array([(step["n"], step["kl_from_zero"]) for step in steps]).T,
            map_counts=[step["n"] for step in mapped_steps],
            attention=_changes_since(steps[0], mapped_steps, "attention"),
            mlp=_changes_since(steps[0], mapped_steps, "mlp"),
            heads=_padded_with_zeros([layer["head_changes"] for layer in explanation["layers"]]),
            limit=explanation["limit"],
            notes=explanation["notes"],
        )


def _changes_since(start: Step, steps: list[Step], part: str) -> np.ndarray:
    """Returns how far each layer's `attention` or `mlp` term is from its value at `start`: [layers, steps]."""
    terms = np.array([step[part] for step in steps])
    return (terms - start[part]).T.astype(np.float32)


def _padded_with_zeros(rows: list[list[float]]) -> np.ndarray:
    width = max(map(len, rows))
    return np.array([row + [0] * (width - len(row)) for row in rows], dtype=np.float32)


def _movement_at_doublings(steps: list[Step], largest_n: int) -> list[list[float] | None]:
    moved_by_n = {step["n"]: step.get("moved") for step in steps}
    late_n = late_doublings(largest_n)
    early = [moved_by_n.get(n) for n in EARLY_DOUBLINGS]
    late = [moved_by_n.get(late_n.get(fraction)) for fraction in LATE_FRACTIONS]
    return early + late


def converged_shares(steps: list[Step]) -> dict[str, np.ndarray]:
    """Returns the shares of layers that have converged, under each reading of table 1.

    An array has a row for the measured terms and one for the control. Its columns are attention and MLP, at each
    tolerance. The result is empty unless every step is exact and the last tenth of N has enough of them.
    """
    if not all(step["exact"] for step in steps):
        return {}
    counts = [step["n"] for step in steps]
    attention = np.array([step["attention"] for step in steps])  # [steps, layers]
    mlp = np.array([step["mlp"] for step in steps])
    shift_by_reading = {WHOLE_SHIFT: steps[-1]["token_gap"] - steps[0]["token_gap"], OWN_SHIFT: None}
    shares = {}
    for reading, shift in shift_by_reading.items():
        measured = convergence(counts, attention, mlp, shift)
        control = convergence(counts, drifting(counts, attention), drifting(counts, mlp), shift)
        if measured is not None and control is not None:
            rows = [np.column_stack([result.attention, result.mlp]).ravel() for result in (measured, control)]
            shares[reading] = np.array(rows)
    return shares


def _log_spaced(steps: list[Step]) -> list[Step]:
    """Returns up to `MAP_COLUMNS` of the steps, as evenly spaced in log N as they allow."""
    if len(steps) <= MAP_COLUMNS:
        return steps
    log_counts = np.log([step["n"] for step in steps])
    targets = np.linspace(log_counts[0], log_counts[-1], MAP_COLUMNS)
    nearest = np.abs(log_counts - targets[:, None]).argmin(1)
    return [steps[index] for index in sorted(set(nearest))]
