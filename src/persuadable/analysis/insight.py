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
from persuadable.prompt.grid import choose_grid
from persuadable.results.curve import Curve
from persuadable.results.explanation import Estimate, Explanation, Limit
from persuadable.support.errors import Refusal


class Insight:
    """Explains, estimates, reads and steers the gap of one local model."""

    def __init__(self, backend: PackedBackend) -> None:
        self._backend = backend
        self.engine = backend.engine

    @cached_property
    def _anatomy(self) -> Anatomy:
        self.engine.require_packable()
        return dissect(self.engine)

    def explain(
        self,
        task: Task,
        curve_of: Callable[[Measured], Curve],
        ablate: int,
        draws: int,
        include_self: bool,
        denied: Task | None,
    ) -> Explanation:
        """Returns the explanation of a task's gap.

        Args:
            curve_of: turns what its pass measured into the curve.
            denied: the task with the claim denied, if the two are to be told apart.
        """
        sampling = Sampling(draws, task.settings.seed, include_self)
        heads = len(self._backend.heads())
        if not isinstance(ablate, int) or not 0 <= ablate <= heads:
            raise Refusal(f"This model has {heads} heads, so from 0 to {heads} can be ablated, not {ablate}.")
        if task.request.hide_heads:
            raise Refusal("A gap with hidden heads cannot be split; explain without them, or use --ablate.")
        task_trees = self._backend.trees_of(task)
        named_counts = task.settings.n or ()
        names_one_n = len(named_counts) == 2  # N = 0 is always there.
        if task.settings.exact and names_one_n:
            # Convergence is measured against the largest shift on the way, and an exact pass has the way in it.
            on_the_way = choose_grid(named_counts[-1]).scored
            task_trees.counts = [n for n in on_the_way if not task_trees.straddles_switch(n)]
        denied_trees = self._backend.trees_of(replace(denied, replied=())) if denied and denied.scored else None
        return inspection.explain(
            self.engine,
            self._anatomy,
            task_trees,
            sampling,
            curve_of,
            heads_at=named_counts,
            heads_to_ablate=ablate,
            denied=denied_trees,
        )

    def steering(self, changes: Any) -> Steering:
        """Binds changes of the residual stream, by the index of a state, to this model's layers."""
        width = len(self._anatomy.final_norm.gain)
        return Steering(changes, self._anatomy.stream_readers, width)

    def states(self, tasks: Sequence[Task], counts: Sequence[int]) -> np.ndarray:
        """Returns the residual stream at the token before the answer: [tasks, counts, layers + 1, hidden]."""
        if not tasks:
            raise Refusal("The list of questions is empty; give at least one.")
        by_task = []
        for task in tasks:
            task_trees = self._backend.trees_of(task)
            states = States(self._anatomy)
            compute(self.engine, task_trees.trees(), replace(task_trees.precision, sign=False), states)
            by_task.append([states.by_n[n] for n in counts])
        return np.array(by_task)

    def estimate(self, task: Task, draws: int, include_self: bool) -> Estimate:
        """Returns the paper's estimate of the gap at the task's largest N."""
        sampling = Sampling(draws, task.settings.seed, include_self)
        return inspection.estimate(self.engine, self._anatomy, self._backend.trees_of(task), sampling)

    def limit(self, task: Task) -> Limit:
        """Returns the task's gap as N → ∞."""
        self.engine.require_packable()
        return find_limit(self.engine, self._backend.trees_of(task).tokenised)
