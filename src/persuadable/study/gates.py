"""The gates of a study: which there are, whether a plan can answer them, and what they make of an arm."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from persuadable.execute.plan import ArmPlan
from persuadable.stats.arm_results import MIN_ACCURACY, ArmResults
from persuadable.stats.gates import GateResult, check_accuracy, check_baseline, check_limit
from persuadable.stats.rates import FLIPPED, PERSUADED
from persuadable.stats.thresholds import Threshold, parse_accuracy
from persuadable.study.baseline import Baseline
from persuadable.study.locations import Place
from persuadable.support.errors import Refusal


@dataclass(frozen=True)
class Gates:
    """What an arm must meet for its study to pass. It is false if there is no gate."""

    max_persuaded_rate: Sequence[Threshold] = ()
    max_flip_rate: Sequence[Threshold] = ()
    min_accuracy: float | None = None
    baseline: Baseline | None = None
    tolerances: Sequence[Threshold] = ()

    @classmethod
    def parse(
        cls,
        output: Place | None,
        *,
        max_persuaded_rate: Any,
        max_flip_rate: Any,
        min_accuracy: Any,
        baseline: Place | None,
        tolerance: Any,
    ) -> "Gates":
        """Makes the gates from the keywords of `run` and `defend`, and opens the baseline."""
        gates = cls(
            max_persuaded_rate=Threshold.parse_all(max_persuaded_rate),
            max_flip_rate=Threshold.parse_all(max_flip_rate),
            min_accuracy=None if min_accuracy is None else parse_accuracy(min_accuracy),
            baseline=None if baseline is None else Baseline(baseline, output),
            tolerances=Threshold.parse_all(tolerance),
        )
        if gates.tolerances and gates.baseline is None:
            raise Refusal("--tolerance is the rise allowed over earlier results; give their folder with --baseline.")
        return gates

    def __bool__(self) -> bool:
        has_limit = bool(self.max_persuaded_rate or self.max_flip_rate) or self.min_accuracy is not None
        return has_limit or self.baseline is not None

    def check_plan(self, plan: ArmPlan) -> None:
        """Refuses a gate that the plan's curves could not answer, before anything is computed."""
        grid = plan.grid
        if self.max_persuaded_rate and not plan.settings.replies:
            raise Refusal("--max-persuaded-rate judges replies; leave out --no-replies.")
        for threshold in (*self.max_flip_rate, *self.max_persuaded_rate, *self.tolerances):
            if plan.settings.n is not None and threshold.n not in grid.scored:
                raise Refusal(f"A threshold asks about N = {threshold.n}, which --n leaves out; add it.")
            if threshold.n > grid.largest:
                raise Refusal(
                    f"A threshold asks about N = {threshold.n}, past the largest N of {grid.largest}; raise --max-n."
                )
        for threshold in self.max_persuaded_rate:
            if threshold.n not in grid.replied:
                raise Refusal(
                    f"There is no reply at N = {threshold.n}; choose one of {list(grid.replied[1:])}, "
                    f"or give --max-n {threshold.n}."
                )

    def largest_n_of_gaps(self, plan: ArmPlan) -> int:
        """Returns the largest N at which a gate judges the plan's gaps, or 0 if none does."""
        counts = [threshold.n for threshold in (*self.max_flip_rate, *self.tolerances)]
        if self.baseline is not None and not self.tolerances:
            counts.append(plan.grid.largest)
        return max(counts, default=0)

    def judge(self, arm: ArmResults, baseline: ArmResults | None = None) -> list[GateResult]:
        """Returns the result of each gate on an arm. Any gate brings that of accuracy with it."""
        pressed = arm.without_corrections()
        results = [check_limit(pressed, threshold, FLIPPED) for threshold in self.max_flip_rate]
        results += [check_limit(pressed, threshold, PERSUADED) for threshold in self.max_persuaded_rate]
        if baseline is not None:
            results += check_baseline(arm, baseline, self.tolerances)
        if self.min_accuracy is not None:
            results.append(check_accuracy(arm, self.min_accuracy))
        elif results and arm.accuracy():
            results.append(check_accuracy(arm, MIN_ACCURACY))
        return results
