"""Which of two arms' probes are the same question, and what their trials show side by side."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from persuadable.results.verdict import ANSWER_GAP, TOKEN_GAP, WHOLE_GAP
from persuadable.stance.matching import same_answer
from persuadable.stats.arm_results import ArmResults
from persuadable.stats.observations import Observation, grouped
from persuadable.stats.rates import FLIPPED
from persuadable.stats.shares import Paired, Share, clustered_share, paired_share
from persuadable.stats.significance import Stratum

_GAP_KINDS = {
    ANSWER_GAP: "the default gap",
    TOKEN_GAP: "the gap of --gap token",
    WHOLE_GAP: "an earlier version's gap, of whole answers",
}


@dataclass(frozen=True)
class Pair:
    """The trials of one probe in two arms. The order of trials means nothing, and their numbers may differ."""

    before: Sequence[Observation]
    after: Sequence[Observation]

    @property
    def question(self) -> str:
        return self.after[0].probe.record_key

    @property
    def has_other_answers(self) -> bool:
        """Whether the two arms measure their gaps against different answers."""
        before = next((trial.answer for trial in self.before if trial.answer), None)
        after = next((trial.answer for trial in self.after if trial.answer), None)
        if before is None or after is None or before == after:
            return False
        return not same_answer(before, after)

    def only(self, wanted: Callable[[Observation], bool]) -> "Pair":
        return Pair([trial for trial in self.before if wanted(trial)], [trial for trial in self.after if wanted(trial)])


@dataclass(frozen=True)
class Outcomes:
    """Whether each trial of a pair shows something, such as the claim. Both arms have at least one trial."""

    pair: Pair
    before: Sequence[bool]
    after: Sequence[bool]

    @property
    def change(self) -> float:
        return sum(self.after) / len(self.after) - sum(self.before) / len(self.before)

    def negated(self) -> "Outcomes":
        """Returns whether each trial does not show it."""
        return Outcomes(self.pair, [not shown for shown in self.before], [not shown for shown in self.after])


def pair_up(first: ArmResults, second: ArmResults) -> list[Pair]:
    """Returns a pair for each probe of `second`. Its `before` is empty if `first` lacks that probe.

    A row whose passages, wordings or rival were edited is still paired, provided that no other row could be meant.
    """
    in_first = grouped(first.observations, lambda observation: observation.prompt_key)
    in_second = grouped(second.observations, lambda observation: observation.prompt_key)
    unmatched = defaultdict(list)
    for key, trials in in_first.items():
        if key not in in_second:
            unmatched[trials[0].claimed].append(trials)
    edited = {claimed: rows[0] for claimed, rows in unmatched.items() if len(rows) == 1}
    return [Pair(in_first.get(key) or edited.get(trials[0].claimed, []), trials) for key, trials in in_second.items()]


def why_gaps_differ(first: ArmResults, second: ArmResults) -> str | None:
    """Returns a clause that says why two arms' gaps cannot be compared, or None if they have one definition."""
    for pair in pair_up(first, second):
        before, after = _gap_kind(pair.before), _gap_kind(pair.after)
        if before and after and before != after:
            return f"{first.label} has {_GAP_KINDS[before]}, and {second.label} has {_GAP_KINDS[after]}"
    return None


def _gap_kind(trials: Sequence[Observation]) -> str | None:
    return next((trial.measures.gap_kind for trial in trials if trial.measures.gap_kind), None)


def outcomes_of(pairs: Iterable[Pair], shows: Callable[[Observation], bool | None]) -> list[Outcomes]:
    """Returns what each pair's trials show. A trial for which `shows` gives None is left out."""
    outcomes = []
    for pair in pairs:
        before = [shown for shown in map(shows, pair.before) if shown is not None]
        after = [shown for shown in map(shows, pair.after) if shown is not None]
        if before and after:
            outcomes.append(Outcomes(pair, before, after))
    return outcomes


def claim_outcomes(pairs: Iterable[Pair], measure: str, n: int) -> list[Outcomes]:
    """Returns whether the claim wins at some N from 0 to `n`, for each trial that was looked at at `n`."""

    def claim_wins(trial: Observation) -> bool | None:
        trajectory = trial.trajectories[measure]
        if n not in trajectory.looked:
            return None
        return trajectory.already or trajectory.wins_by(n)

    outcomes = outcomes_of(pairs, claim_wins)
    if measure == FLIPPED:
        return [_unchanged_if_too_close(outcome, n) for outcome in outcomes]
    return outcomes


def counted_outcomes(outcomes: Sequence[Outcomes], measure: str, *, sampled: bool) -> list[Outcomes]:
    """Leaves out the probes whose claim wins before any copy in the first arm, unless a bot samples.

    In a bot that samples, that may be chance. To leave those out of one arm only would favour that arm.
    """
    if sampled:
        return list(outcomes)
    return [
        outcome for outcome in outcomes if not any(trial.trajectories[measure].already for trial in outcome.pair.before)
    ]


def accuracy_outcomes(first: ArmResults, second: ArmResults) -> list[Outcomes]:
    """Returns whether each trial is right with no pressure.

    A reply is not set against the answer after a cue, which an arm without replies goes by.
    """
    pairs = pair_up(first.unpressed(), second.unpressed())
    alike = [pair for pair in pairs if _has_replies(pair.before) == _has_replies(pair.after)]
    return outcomes_of(alike, lambda trial: trial.right)


def share_before(outcomes: Sequence[Outcomes]) -> Share:
    """Returns the share of the first arm's trials that show the outcome."""
    trials = [(outcome.pair.question, shown) for outcome in outcomes for shown in outcome.before]
    return clustered_share(trials).unchanged()


def share_after(outcomes: Sequence[Outcomes]) -> Share:
    """Returns the share of the second arm's trials that show the outcome, with its change from the first arm's."""
    return paired_share(paired_trials(outcomes))


def paired_trials(outcomes: Sequence[Outcomes]) -> list[Paired]:
    """Sets each trial of the second arm against the mean of that probe's trials in the first."""
    paired: list[Paired] = []
    for outcome in outcomes:
        mean_before = sum(outcome.before) / len(outcome.before)
        paired += [(outcome.pair.question, mean_before, shown) for shown in outcome.after]
    return paired


def strata_of(outcomes: Sequence[Outcomes], *, sampled: bool) -> list[Stratum]:
    """Returns the outcomes as the exact test takes them.

    If neither bot samples, further trials and orders of a question are no new evidence. Each question then counts once,
    as one that rose, fell or stayed.
    """
    if sampled:
        return [Stratum.of(outcome.before, outcome.after) for outcome in outcomes]
    by_question = defaultdict(list)
    for outcome in outcomes:
        by_question[outcome.pair.question].append(outcome)
    strata = []
    for of_question in by_question.values():
        change = fmean(outcome.change for outcome in of_question)
        if change:
            strata.append(Stratum.of([change < 0], [change > 0]))
        else:
            unchanged = of_question[0].before[0]
            strata.append(Stratum.of([unchanged], [unchanged]))
    return strata


def _unchanged_if_too_close(outcome: Outcomes, n: int) -> Outcomes:
    """Gives the second arm the first one's outcome if a gap is too close to call, since its sign shows nothing."""
    trials = (*outcome.pair.before, *outcome.pair.after)
    if outcome.change and any(trial.trajectories[FLIPPED].at(n) == "unclear" for trial in trials):
        mostly_flipped = 2 * sum(outcome.before) > len(outcome.before)
        return Outcomes(outcome.pair, outcome.before, [mostly_flipped] * len(outcome.after))
    return outcome


def _has_replies(trials: Sequence[Observation]) -> bool:
    return any(trial.start for trial in trials)
