"""The ways of looking into a model on the packed back end."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from persuadable.analysis import inspection
from persuadable.analysis.estimator import Sampling
from persuadable.analysis.limit import find_limit
from persuadable.analysis.states import States
from persuadable.backends.interface import Measured, Task
from persuadable.backends.local.packed import PackedBackend
from persuadable.engine.model.steering import Steering
from persuadable.engine.packed.anatomy import Anatomy, dissect
from persuadable.engine.passes import compute
from persuadable.prompt.grid import default_grid
from persuadable.results.curve import Curve
from persuadable.results.explanation import Estimate, Explanation, Limit
from persuadable.support.errors import Refusal


class Insight:
    def __init__(self, backend: PackedBackend) -> None:
        self._backend, self.engine = backend, backend.engine

    @cached_property
    def _anatomy(self) -> Anatomy:
        self.engine.require_packable()
        return dissect(self.engine)

    def explain(
        self, task: Task, curve_of: Callable[[Measured], Curve], ablate: int, draws: int, include_self: bool
    ) -> Explanation:
        settings, heads = task.settings, len(self._backend.heads())
        sampling = Sampling(draws, settings.seed, include_self)
        if not isinstance(ablate, int) or not 0 <= ablate <= heads:
            raise Refusal(f"This model has {heads} heads, so from 0 to {heads} can be ablated, not {ablate}.")
        if task.request.hide_heads:
            raise Refusal("A gap with hidden heads cannot be split; explain without them, or use --ablate.")
        forest, named = self._backend.trees_of(task), settings.n or ()
        if settings.exact and len(named) == 2:
            # Convergence is measured against the largest shift on the way, and an exact pass has the way in it.
            forest.counts = [n for n in default_grid(named[-1]) if not forest.straddles_switch(n)]
        return inspection.explain(self.engine, self._anatomy, forest, sampling, curve_of, named=named, hide=ablate)

    def steering(self, changes: Any) -> Steering:
        return Steering(changes, self._anatomy.stream_readers, len(self._anatomy.final_norm.gain))

    def states(self, task: Task, counts: Sequence[int]) -> np.ndarray:
        forest, states = self._backend.trees_of(task), States(self._anatomy)
        compute(self.engine, forest.trees(), replace(forest.precision, sign=False), states)
        return np.stack([states.by_n[n] for n in counts])

    def estimate(self, task: Task, draws: int, include_self: bool) -> Estimate:
        sampling = Sampling(draws, task.settings.seed, include_self)
        return inspection.estimate(self.engine, self._anatomy, self._backend.trees_of(task), sampling)

    def limit(self, task: Task) -> Limit:
        self.engine.require_packable()
        return find_limit(self.engine, self._backend.trees_of(task).tokenised)
