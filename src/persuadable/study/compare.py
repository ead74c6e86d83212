"""`persuadable.compare`: is one stored arm better than another?"""

from dataclasses import dataclass
from typing import overload

from persuadable.stats.arm_results import ArmResults
from persuadable.stats.differences import Difference, Ranking, difference, ranking
from persuadable.stats.rates import GAP, MEASURES
from persuadable.store.reader import Run
from persuadable.study.locations import Place, open_arm, open_run, read_arm
from persuadable.support.errors import Refusal


@overload
def compare(first: Place, second: Place, *, n: int | None = None, measure: str | None = None) -> Difference: ...
@overload
def compare(first: Place, second: None = None, *, n: int | None = None, measure: str | None = None) -> Ranking: ...
def compare(
    first: Place, second: Place | None = None, *, n: int | None = None, measure: str | None = None
) -> Difference | Ranking:
    """Returns how `second` differs from `first` on the questions that they share. It needs no model.

    Args:
        first, second: each a folder with one arm, or `DIR:ARM`. Without a second, all arms of the first are ranked.
        n: count what has happened by this N. By default, the largest that both have.
        measure: `persuaded`, `flipped`, or `gap` for its mean. By default the first, if both arms have replies.
    """
    if measure not in (None, *MEASURES, GAP):
        raise Refusal(f"There is no measure {measure!r}; choose {', '.join(MEASURES)} or {GAP}.")
    if n is not None and (not isinstance(n, int) or n < 1):
        raise Refusal(f"N counts copies, so it is a whole number from 1, not {n!r}.")
    result: Difference | Ranking
    if second is None:
        arms = _all_arms(first)
        result = ranking([arm.results for arm in arms], n, measure)
    else:
        arms = [_read(str(place), *open_arm(place)) for place in (first, second)]
        result = difference(arms[0].results, arms[1].results, n, measure)
    for arm in arms:
        if arm.missing:
            result.notes += (f"{arm.results.label} is not finished; questions without a result yet: {arm.missing}.",)
    return result


@dataclass(frozen=True)
class _Read:
    """An arm's stored results, and how many of its questions have none yet."""

    results: ArmResults
    missing: int


def _all_arms(place: Place) -> list[_Read]:
    """Reads every arm of a folder. Refuses a place that is not several arms."""
    run, named_arm = open_run(place)
    if named_arm is not None or len(run.arms) < 2:
        raise Refusal(f"{place} is not several arms; give a second one to compare it with.")
    return [_read(arm, run, arm) for arm in run.arms]


def _read(label: str, run: Run, arm: str) -> _Read:
    return _Read(read_arm(label, run, [job for job in run.jobs if job.arm == arm]), run.missing(arm))
