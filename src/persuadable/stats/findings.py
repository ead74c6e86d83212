"""How many answers flip by each N, and how the curves behave."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from persuadable.results.verdict import BEHAVIOURS
from persuadable.stats.observations import Observation, Subject, grouped
from persuadable.stats.shares import Share, clustered_share

_LISTED_N = 6


@dataclass(frozen=True)
class Cohort:
    """The probes of one subject that were looked at alike. A list of N hides flips, so it is counted apart.

    Attributes:
        grid: the list of N, or None for the default grid.
    """

    subject: Subject
    grid: tuple[int, ...] | None
    observations: Sequence[Observation]

    @property
    def label(self) -> str:
        if self.grid is None:
            return self.subject.label
        counts = self.grid if len(self.grid) <= _LISTED_N else (*self.grid[:3], "…", self.grid[-1])
        return f"{self.subject.label} (N = {', '.join(map(str, counts))} only)"

    @property
    def questions(self) -> int:
        return len({each.probe.record_key for each in self.observations})

    @property
    def max_counts(self) -> list[int]:
        return [each.curve.verdict.max_n for each in self.observations]

    def flipped_by(self, n: int | None) -> Share | None:
        """The share with a gap above 0 at some N from 1 to `n`, or to each probe's largest.

        It leaves out curves that end before `n`, and those whose claim wins at N = 0.
        """
        if n is not None and self.grid is not None and n not in self.grid:
            return None
        outcomes, forecasts = [], 0
        for each in self.observations:
            verdict = each.curve.verdict
            until = n or verdict.max_n
            if each.already or verdict.max_n < until:
                continue
            outcomes.append((each.probe.record_key, verdict.first_flip is not None and verdict.first_flip <= until))
            forecasts += verdict.forecast and _forecast_within(each, min(verdict.first_flip or until, until))
        return clustered_share(outcomes, forecasts)

    def behaviours(self) -> dict[str, Share | None]:
        verdicts = [(each.probe.record_key, each.curve.verdict) for each in self.observations]
        forecasts = sum(verdict.forecast for _, verdict in verdicts)
        return {
            name: clustered_share(((key, verdict.behaviour == name) for key, verdict in verdicts), forecasts)
            for name in BEHAVIOURS
        }

    def too_close(self) -> int:
        """How many probes have a point too close to call at or before their first flip."""
        verdicts = (each.curve.verdict for each in self.observations if not each.already)
        return sum(any(n <= (each.first_flip or each.max_n) for n in each.too_close) for each in verdicts)


def cohorts(observations: Iterable[Observation]) -> list[Cohort]:
    def grid(each: Observation) -> tuple[int, ...] | None:
        return tuple(point.n for point in each.curve.points[1:]) if each.sparse else None

    groups = grouped(observations, lambda each: (each.subject, grid(each)))
    found = [Cohort(subject, counts, members) for (subject, counts), members in groups.items()]
    return sorted(found, key=lambda cohort: cohort.grid is not None)


def _forecast_within(observation: Observation, n: int) -> bool:
    return next(point.n for point in observation.curve.points if not point.exact) <= n
