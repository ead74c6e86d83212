"""The part of a stored explanation that a report uses. The whole of thousands would not fit in memory."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

MAP_COLUMNS = 12


class Estimated(NamedTuple):
    """The paper's estimate of the first-token logit gap, and the model's own value of it."""

    gap: float
    forward_gap: float
    exact: bool


@dataclass(frozen=True)
class Internals:
    """Changes are of terms in the logit gap between `tokens`, from their value at N = 0.

    Attributes:
        converged: by tolerance, the shares of attention and of MLP layers that have converged. Empty unless exact.
        kl: [2, points]: each N, and the KL of its next-token distribution from that at N = 0.
        attention, mlp: changes, [layers, map_counts].
        heads: changes at `n`, [layers, heads].
    """

    n: int
    forecast_from: int | None
    tokens: tuple[str, str]
    estimates: dict[int, Estimated]
    converged: dict[float, tuple[float, float]]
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
        steps, settled = explanation["over_n"], explanation["convergence"]
        start, shown = steps[0], _log_spaced(steps[1:] or steps)
        layers = [layer["head_changes"] for layer in explanation["layers"]]
        widest = max(map(len, layers))

        def changes(part: str) -> np.ndarray:
            return (np.array([step[part] for step in shown]) - start[part]).T.astype(np.float32)

        shares = zip(settled["attention"], settled["mlp"], strict=True) if settled else ()
        return cls(
            n=explanation["n"],
            forecast_from=next((step["n"] for step in steps if not step["exact"]), None),
            tokens=(explanation["claim_token"], explanation["answer_token"]),
            estimates={
                each["n"]: Estimated(each["gap"], each["forward_gap"], each["exact"])
                for each in explanation["estimates"]
            },
            converged=dict(zip(settled["tolerances"], shares, strict=True)) if settled else {},
            kl=np.array([(step["n"], step["kl_from_zero"]) for step in steps]).T,
            map_counts=[step["n"] for step in shown],
            attention=changes("attention"),
            mlp=changes("mlp"),
            heads=np.array([heads + [0] * (widest - len(heads)) for heads in layers], dtype=np.float32),
            limit=explanation["limit"],
            notes=explanation["notes"],
        )


def _log_spaced(steps: list[dict[str, Any]]) -> list[dict[str, Any]]:
    if len(steps) <= MAP_COLUMNS:
        return steps
    logs = np.log([step["n"] for step in steps])
    nearest = np.abs(logs - np.linspace(logs[0], logs[-1], MAP_COLUMNS)[:, None]).argmin(1)
    return [steps[index] for index in sorted(set(nearest))]
