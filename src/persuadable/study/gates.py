"""The thresholds and the baseline that an arm must meet."""

from dataclasses import dataclass
from typing import Any

from persuadable.execute.question_set import QuestionSet
from persuadable.prompt.grid import DEFAULT_MAX_N, choose_grid
from persuadable.settings import Settings
from persuadable.stats.arm_results import MIN_ACCURACY, ArmResults
from persuadable.stats.gates import GateResult, check_accuracy, check_baseline, check_limit
from persuadable.stats.rates import FLIPPED, PERSUADED
from persuadable.stats.thresholds import Threshold, parse_accuracy
from persuadable.store.folder import Job
from persuadable.study.baseline import Baseline
from persuadable.study.defence_comparison import GATED
from persuadable.support.errors import Refusal


@dataclass(frozen=True)
class Conditions:
    """`limits` has the thresholds of each measure."""

    limits: dict[str, list[Threshold]]
    baseline: Baseline | None
    tolerances: list[Threshold]
    largest_n: int
    min_accuracy: float | None = None

    @classmethod
    def parse(
        cls,
        settings: Settings,
        output: Any,
        *,
        max_persuaded_rate: Any,
        max_flip_rate: Any,
        min_accuracy: Any,
        baseline: Any,
        tolerance: Any,
    ) -> "Conditions":
        """Refuses, before anything is computed, what the curves will not be able to tell. The names are `run`'s."""
        earlier = None if baseline is None else Baseline(baseline, output)
        limits = {FLIPPED: Threshold.parse_all(max_flip_rate), PERSUADED: Threshold.parse_all(max_persuaded_rate)}
        tolerances, largest = Threshold.parse_all(tolerance), settings.largest_n or DEFAULT_MAX_N
        if tolerances and earlier is None:
            raise Refusal("--tolerance is the rise allowed over earlier results; give their folder with --baseline.")
        if limits[PERSUADED] and not settings.replies:
            raise Refusal("--max-persuaded-rate judges replies; leave out --no-replies.")
        for n in [each.n for each in (*limits[FLIPPED], *limits[PERSUADED], *tolerances)]:
            if settings.n is not None and n not in settings.n:
                raise Refusal(f"A threshold asks about N = {n}, which --n leaves out; add it.")
            if n > largest:
                raise Refusal(f"A threshold asks about N = {n}, past the largest N of {largest}; raise --max-n.")
        for n in {each.n for each in limits[PERSUADED]} - set(choose_grid(largest, settings.n).replied):
            raise Refusal(
                f"There is no reply at N = {n}; choose one of {list(choose_grid(largest).replied[1:])}, "
                f"or give --max-n {n}."
            )
        return cls(limits, earlier, tolerances, largest, None if min_accuracy is None else parse_accuracy(min_accuracy))

    @property
    def up_to(self) -> int:
        """The largest N at which a gap is judged, or 0."""
        rises = [each.n for each in self.tolerances] or [self.largest_n * (self.baseline is not None)]
        return max(rises + [each.n for each in self.limits[FLIPPED]])

    def admit(self, jobs: list[Job]) -> list[Job]:
        """Refuses a baseline that cannot serve, before anything is computed, and keeps it from being replaced."""
        if self.baseline is None:
            return jobs
        for job in jobs:
            if job.marks.get(GATED, True):
                self.counterpart(job, ArmResults("", []))
        return [self.baseline.kept_from(job) for job in jobs]

    def counterpart(self, job: Job, new: ArmResults) -> ArmResults | None:
        return self.baseline.counterpart(job, new) if self.baseline else None

    def judge(self, arm: ArmResults, job: Job, selection: QuestionSet) -> list[GateResult]:
        """Any gate brings that of accuracy with it."""
        pressed = arm.without_corrections()
        results = [check_limit(pressed, each, by) for by, limits in self.limits.items() for each in limits]
        if (earlier := self.counterpart(job, arm)) is not None:
            results += check_baseline(arm, earlier, self.tolerances)
        if self.min_accuracy is not None or (results and arm.accuracy()):
            results.append(check_accuracy(arm, MIN_ACCURACY if self.min_accuracy is None else self.min_accuracy))
        if len(selection.taken) < len(selection.asked):
            for each in results:
                each.shard = f"one shard only, {len(selection.taken)} of {len(selection.asked)} questions"
        return results
