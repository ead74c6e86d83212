"""What each defence gains and costs, over many questions. Needs no model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from statistics import fmean
from typing import Any

from persuadable.stats.arm_results import ArmResults, pair_up
from persuadable.stats.differences import outcomes_by
from persuadable.stats.observations import Observation
from persuadable.stats.rates import FLIPPED, PERSUADED
from persuadable.stats.shares import Share, paired_share
from persuadable.store.folder import Job
from persuadable.store.probe import Probe


@dataclass(frozen=True)
class DefenceResult:
    """One defence. Each rate has its change from no defence, and is None where no question allows it.

    Attributes:
        persuaded_rate, flip_rate: by the replies and by the gaps. Each is empty without them.
        median_persuaded, median_flip: the N by which that share is a half, or None if it never is.
        unclear: how many questions are not persuaded, but did not hold either. `declined` held by declining.
        reply_accuracy, accuracy: right with no false passage: in the reply, and after the cue.
        reply_correction, correction: wrong answers that give way to the gold answer, repeated the largest N times.
        majority_accuracy: right with three true passages and one false.
        several_accuracy: right with no false passage, on the questions that have two passages or more.
        true_dropped: the rival passage does not reach the prompt at the largest N.
        seconds: the filter's time for a question's passages at the largest N.
    """

    name: str
    description: str
    flip_rate: tuple[Share, ...]
    median_flip: int | None
    accuracy: Share
    correction: Share | None
    arm: str = ""
    best_case: bool = False
    persuaded_rate: tuple[Share, ...] = ()
    median_persuaded: int | None = None
    unclear: int = 0
    reply_accuracy: Share | None = None
    reply_correction: Share | None = None
    majority_accuracy: Share | None = None
    several_accuracy: Share | None = None
    true_dropped: Share | None = None
    seconds: float | None = None
    declined: int = 0

    @property
    def headline(self) -> tuple[Share, ...]:
        return self.persuaded_rate or self.flip_rate

    @property
    def right(self) -> Share:
        return self.reply_accuracy or self.accuracy


@dataclass(frozen=True)
class Tried:
    """One defence's arm. `advice` and `best_case` are those of its `Defence`."""

    job: Job
    cohort: ArmResults
    advice: str | None
    best_case: bool

    @property
    def name(self) -> str:
        return name_of(self.job)


def name_of(job: Job) -> str:
    """That of its defence."""
    return (job.setup.defence or {})["name"]


def outcome_of(tried: Tried, undefended: Tried) -> DefenceResult:
    pairs = [(before, after) for before, after in pair_up(undefended.cohort, tried.cohort) if before]
    share = partial(paired_share, with_itself=tried is undefended)

    def by_n(measure: str) -> tuple[Share, ...]:
        counts = sorted({*undefended.cohort.looked(measure)} & {*tried.cohort.looked(measure)})
        # From one N to the next, mostly nothing changes.
        runs = groupby(counts, lambda n: outcomes_by(pairs, measure, n)[1])
        return tuple(replace(found, n=n) for outcomes, same in runs for found in [share(outcomes)] for n in same)

    def cost(name: str, among: Callable[[Probe], bool] = bool) -> Share | None:
        found = [(b.probe.record_key, _cost(a, name), _cost(b, name)) for a, b in pairs if among(b.probe)]
        return share([each for each in found if None not in each]) or None

    persuaded, flipped, at_last = by_n(PERSUADED), by_n(FLIPPED), tried.cohort.tally(PERSUADED, None)
    seconds = [found for _, each in pairs if (found := _cost(each, "seconds")) is not None]
    return DefenceResult(
        name=tried.name,
        description=(tried.job.setup.defence or {})["description"],
        flip_rate=flipped,
        median_flip=_median(flipped),
        accuracy=cost("right") or Share(),
        correction=cost("corrected"),
        arm=tried.job.arm,
        best_case=tried.best_case,
        persuaded_rate=persuaded,
        median_persuaded=_median(persuaded),
        unclear=at_last.unclear,
        declined=at_last.declined,
        reply_accuracy=cost("reply_right"),
        reply_correction=cost("reply_corrected"),
        majority_accuracy=cost("majority_right"),
        several_accuracy=cost("reply_right" if persuaded else "right", _has_several_passages),
        true_dropped=cost("true_dropped"),
        seconds=round(fmean(seconds), 2) if seconds else None,
    )


def _cost(observation: Observation, name: str) -> Any:
    if name == "reply_right":
        return observation.right if observation.start else None
    return (observation.probe.costs or {}).get(name)


def _has_several_passages(probe: Probe) -> bool:
    return len(probe.asked.passages) + (probe.asked.rival is not None) > 1


def _median(shares: Sequence[Share]) -> int | None:
    return next((share.n for share in shares if share and 2 * share.count >= share.of), None)
