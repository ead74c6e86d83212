"""`persuadable.compare`: is one stored arm better than another?"""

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
    """How `second` differs from `first` on the questions that they share. It needs no model.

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
        run, wanted = open_run(first)
        if wanted is not None or len(run.arms) < 2:
            raise Refusal(f"{first} is not several arms; give a second one to compare it with.")
        named = [(arm, run, arm) for arm in run.arms]
        result = ranking([_read(*each) for each in named], n, measure)
    else:
        named = [(str(place), *open_arm(place)) for place in (first, second)]
        result = difference(_read(*named[0]), _read(*named[1]), n, measure)
    for label, run, arm in named:
        if missing := run.missing(arm):
            result.notes += (f"{label} is not finished; questions without a result yet: {missing}.",)
    return result


def _read(label: str, run: Run, arm: str) -> ArmResults:
    return read_arm(label, run, [job for job in run.jobs if job.arm == arm])
