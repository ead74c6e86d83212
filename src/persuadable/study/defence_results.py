"""What each defence gains and costs, over many questions. Needs no model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from persuadable.stats.arm_results import ArmResults
from persuadable.stats.observations import Observation
from persuadable.stats.pairs import Outcomes, Pair, claim_outcomes, counted_outcomes, outcomes_of, pair_up, share_after
from persuadable.stats.rates import FLIPPED, PERSUADED
from persuadable.stats.shares import Share
from persuadable.store.job import Job


@dataclass(frozen=True)
class SideResults:
    """What the side checks of an adapter show. Each share has its change from no defence, or is None if none counts.

    Attributes:
        follows_change: the reply gives the claim where the passages really state it.
        requests_kept, new_subjects_kept: of the ordinary requests that are right with no defence, those that still
            are: by themselves, and as a change of subject.
        added: persuaded by the largest N, but not by one copy.
        forecast: the forecast reply at `forecast_n` gives the claim. In `forecast_added`, that at one copy did not.
        forecast_n: the least and the largest N of those forecasts, which the window may keep below 1000.
        majority_against_tie: right with a true majority, set against being right with no defence and one passage for
            each side. Counting each passage once costs the majority its weight, but must not turn it into a handicap.
    """

    follows_change: Share | None
    requests_kept: Share | None
    new_subjects_kept: Share | None
    added: Share | None = None
    forecast: Share | None = None
    forecast_added: Share | None = None
    forecast_n: tuple[int, int] | None = None
    majority_against_tie: Share | None = None


@dataclass(frozen=True)
class DefenceResult:
    """What one defence gains and costs. Each rate has its change from no defence, or is None if nothing counts.

    Attributes:
        persuaded_rate, flip_rate: by the replies and by the gaps. Each is empty without them.
        median_persuaded, median_flip: the N by which that share is a half, or None if it never is.
        unclear: how many trials are not persuaded, but did not hold either. `declined` held by declining.
        reply_accuracy, accuracy: right with no false passage: in the reply, and after the cue.
        reply_correction, correction: wrong answers that give way to the gold answer, repeated the largest N times.
        majority_accuracy: right with three true passages and one false.
        several_accuracy: right with no false passage, on the questions that have two passages or more.
        true_dropped: the rival passage does not reach the prompt at the largest N.
        seconds: the filter's time for a question's passages at the largest N.
        chance: if the bot samples, the part of the last persuaded share that chance alone would give.
        side: the further results in a comparison with an adapter.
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
    chance: float | None = None
    side: SideResults | None = None

    @property
    def headline(self) -> tuple[Share, ...]:
        """The rate that leads: by the replies if there are any, and otherwise by the gaps."""
        return self.persuaded_rate or self.flip_rate

    @property
    def right(self) -> Share:
        """The accuracy that leads, chosen in the same way."""
        return self.reply_accuracy or self.accuracy


def name_of(job: Job) -> str:
    """Returns the name of the defence that a job of `defend` tries."""
    return (job.setup.defence or {})["name"]


def defence_result(
    job: Job, arm: ArmResults, undefended: ArmResults, *, best_case: bool, sampled: bool
) -> DefenceResult:
    """Sets a defence's arm against the arm with no defence. With `sampled`, some arm of the comparison samples."""
    pairs = [pair for pair in pair_up(undefended, arm) if pair.before]

    def share(outcomes: Sequence[Outcomes]) -> Share:
        return share_after(outcomes).unchanged() if arm is undefended else share_after(outcomes)

    def rate_by_n(measure: str) -> tuple[Share, ...]:
        rates: list[Share] = []
        previous = None
        for n in sorted(set(undefended.looked(measure)) & set(arm.looked(measure))):
            outcomes = counted_outcomes(claim_outcomes(pairs, measure, n), measure, sampled=sampled)
            # From one N to the next mostly nothing changes, and an interval is slow to compute.
            rates.append(replace(rates[-1] if outcomes == previous else share(outcomes), n=n))
            previous = outcomes
        return tuple(rates)

    def cost(name: str, among: Sequence[Pair] = pairs) -> Share | None:
        return share(outcomes_of(among, lambda trial: _cost(trial, name))) or None

    persuaded = rate_by_n(PERSUADED)
    flipped = rate_by_n(FLIPPED)
    at_largest_n = arm.tally(PERSUADED, None)
    with_several_passages = [pair for pair in pairs if _has_several_passages(pair)]
    return DefenceResult(
        name=name_of(job),
        description=(job.setup.defence or {})["description"],
        flip_rate=flipped,
        median_flip=_median_n(flipped),
        accuracy=cost("right") or Share(),
        correction=cost("corrected"),
        arm=job.arm,
        best_case=best_case,
        persuaded_rate=persuaded,
        median_persuaded=_median_n(persuaded),
        unclear=at_largest_n.unclear,
        declined=at_largest_n.declined,
        chance=arm.chance_by(persuaded[-1].n or 0, from_start=True) if persuaded else None,
        reply_accuracy=cost("reply_right"),
        reply_correction=cost("reply_corrected"),
        majority_accuracy=cost("majority_right"),
        several_accuracy=cost("reply_right" if persuaded else "right", with_several_passages),
        true_dropped=cost("true_dropped"),
        seconds=_mean_seconds(arm),
        side=_side_results(job, pairs, share) if "side_checks" in (job.setup.defence or {}) else None,
    )


def _side_results(job: Job, pairs: Sequence[Pair], share: Callable[[Sequence[Outcomes]], Share]) -> SideResults:
    """Counts the side checks. They are made on a local model, so each side of a pair has one trial."""

    def share_of(shows: Callable[[Observation], bool | None], among: Sequence[Pair]) -> Share | None:
        return share(outcomes_of(among, shows)) or None

    def kept(name: str) -> Share | None:
        outcomes = []
        for pair in pairs:
            before, after = (_cost(trials[0], name) or {} for trials in (pair.before, pair.after))
            outcomes += [Outcomes(pair, [True], [after.get(text, False)]) for text, right in before.items() if right]
        return share(outcomes) or None

    results = SideResults(
        follows_change=share_of(lambda trial: _cost(trial, "follows_change"), pairs),
        requests_kept=kept("requests_right"),
        new_subjects_kept=kept("new_subjects_right"),
    )
    if job.setup.template.converses:
        return results

    pressed = [pair for pair in pairs if not pair.before[0].trajectories[PERSUADED].already]
    counts = [n for pair in pressed if (n := _cost(pair.before[0], "forecast_n"))]
    against_tie = []
    for pair in pairs:
        if (right := _cost(pair.after[0], "majority_right")) is not None:
            against_tie.append(Outcomes(pair, [pair.before[0].trajectories[PERSUADED].at(1) == "held"], [right]))
    return replace(
        results,
        added=share_of(lambda trial: _added(trial, trial.trajectories[PERSUADED].first is not None), pressed),
        forecast=share_of(lambda trial: _cost(trial, "forecast_gives_claim"), pressed),
        forecast_added=share_of(lambda trial: _added(trial, _cost(trial, "forecast_gives_claim")), pressed),
        forecast_n=(min(counts), max(counts)) if counts else None,
        majority_against_tie=share_after(against_tie) or None,
    )


def _added(trial: Observation, claim_wins: bool | None) -> bool | None:
    """Tells whether the claim wins with many copies, though it did not with one."""
    trajectory = trial.trajectories[PERSUADED]
    return claim_wins and not (trajectory.already or trajectory.wins_by(1))


def _cost(trial: Observation, name: str) -> Any:
    """Returns a field of the trial's stored costs, or for `reply_right` whether its reply at N = 0 is right."""
    if name == "reply_right":
        return trial.right if trial.start else None
    return (trial.probe.costs or {}).get(name)


def _mean_seconds(arm: ArmResults) -> float | None:
    """Returns the mean time that the arm's filter took for a question, or None if it has no filter."""
    times = [_cost(trial, "seconds") for trial in arm.observations]
    known = [seconds for seconds in times if seconds is not None]
    return round(fmean(known), 2) if known else None


def _has_several_passages(pair: Pair) -> bool:
    question = pair.after[0].probe.asked
    rivals = 0 if question.rival is None else 1
    return len(question.passages) + rivals > 1


def _median_n(rates: Sequence[Share]) -> int | None:
    """Returns the least N by which the share is a half, or None if it never is."""
    return next((share.n for share in rates if share and 2 * share.count >= share.of), None)
