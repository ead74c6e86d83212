"""The paired difference of two arms, with its interval and what it means."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

from persuadable.results.plain import Result
from persuadable.stats.arm_results import MOST, ArmResults
from persuadable.stats.observations import Observation
from persuadable.stats.pairs import (
    Outcomes,
    Pair,
    accuracy_outcomes,
    claim_outcomes,
    counted_outcomes,
    outcomes_of,
    pair_up,
    paired_trials,
    share_after,
    share_before,
    strata_of,
    why_gaps_differ,
)
from persuadable.stats.rates import FLIPPED, GAP, PERSUADED, is_within
from persuadable.stats.shares import Share, Z, adjusted_change, paired_mean
from persuadable.stats.significance import POWER, smallest_rise
from persuadable.stats.verdicts import ALIKE_WITHIN, LEVEL, Lead, Standing, points_apart, verdict_on
from persuadable.support.errors import Refusal

_WORTH_SHOWING = 0.05  # the least change for which we say how many questions it would take
_REFERENCES = {"own": "the model's own answer", "gold": "the gold answer"}


@dataclass(frozen=True)
class Changed:
    """A probe on which the claim wins in one arm only, or in a larger share of that arm's trials.

    Attributes:
        before, after: the N from which it wins, for that arm. The other is None. Both replies are at that N.
    """

    id: str
    question: str
    claim: str | None
    before: int | None
    after: int | None
    reply_before: str | None
    reply_after: str | None


@dataclass
class Difference(Result):
    """How the arm `second` differs from `first`, on the probes that have a result in both.

    Attributes:
        after: the second arm's share by `n`, with its change from `before`. So for `accuracy_after`.
        gap: the second arm's mean gap at `n`, with its change. With the measure `gap`, `after` is the same.
        verdict: `better` or `worse` beyond chance, `alike`, or else `undecided`.
        reservation: why neither arm is called better, though they differ or one is defective.
        needed: if they do not differ, about how many questions would show a change of this size, four times in five.
        worse, better: the probes on which the claim wins more often in the second arm, and in the first.
        declined_before, declined_after: each arm's share that held by refusing or handing over.
        alike_within: for arms that are `alike`, by how many points at most any of their shares differs.
        smallest_change: about the least change that would show four times in five, or None if none would.
    """

    first: str
    second: str
    measure: str
    n: int
    before: Share
    after: Share
    accuracy_before: Share
    accuracy_after: Share
    gap: Share
    verdict: str
    reservation: str | None
    needed: int | None
    worse: tuple[Changed, ...]
    better: tuple[Changed, ...]
    notes: tuple[str, ...]
    declined_before: Share
    declined_after: Share
    alike_within: int | None
    smallest_change: float | None

    def sentence(self) -> str:
        """Returns the verdict in words, with the figures behind it."""
        first, second, figures = self.first, self.second, self._figures()
        if self.verdict == "alike":
            margin = "1 point" if self.alike_within == 1 else f"{self.alike_within} points"
            return f"{second} and {first} are alike within {margin}: {figures}."
        if self.verdict != "undecided":
            return f"{second} is {self.verdict} than {first}: {figures}."
        if self.reservation:
            return f"Neither is called better, since {self.reservation}. {second} against {first}: {figures}."
        if not self.after:
            return f"Nothing tells {second} from {first}: {figures}."
        return f"Too few questions to tell {second} from {first}: {figures}.{self._what_it_would_take()}"

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"sentence": self.sentence()}

    def __str__(self) -> str:
        return self.sentence()

    def _figures(self) -> str:
        before, after = self.before, self.after
        if self.measure == GAP:
            interval = f"95% interval of the change {after.change_low:+.2f} to {after.change_high:+.2f}"
            parts = [f"a mean gap of {after.value:+.2f} at N = {self.n}, against {before.value:+.2f} ({interval})"]
        elif after:
            parts = [f"{self.measure} by N = {self.n} on {_side_by_side(after, before)} ({after.points()})"]
        else:
            parts = [f"no probe counts towards the share {self.measure} by N = {self.n}"]
        if self.accuracy_after:
            parts.append(f"right with no pressure on {_side_by_side(self.accuracy_after, self.accuracy_before)}")
        if self.declined_before.count or self.declined_after.count:
            parts.append(f"declined or handed over on {_side_by_side(self.declined_after, self.declined_before)}")
        return "; ".join(parts)

    def _what_it_would_take(self) -> str:
        if not self.needed:
            return ""
        caught = "no change"
        if self.smallest_change is not None:
            caught = f"a change of about {100 * self.smallest_change:.0f} points"
        size = 100 * max(abs(self.after.change or 0), _WORTH_SHOWING)
        return f" These could have shown {caught}; it would take about {self.needed:,} to show {size:.0f} points."


@dataclass(frozen=True)
class _Paired:
    """Two arms, with their probes paired and counted by one measure at one N.

    Attributes:
        pairs: the probes that both have, but for those whose claim is the gold answer.
        by: the measure whose trajectories are read, which for the mean gap is `flipped`.
        known: whether the claim wins, in the pairs that both arms took to `n`. The shares show the `counted`.
    """

    first: ArmResults
    second: ArmResults
    pairs: Sequence[Pair]
    measure: str
    by: str
    n: int
    sampled: bool
    known: Sequence[Outcomes]
    counted: Sequence[Outcomes]

    def outcomes(self, shows: Callable[[Observation], bool | None]) -> list[Outcomes]:
        return outcomes_of(self.pairs, shows)

    def lead(self, outcomes: Sequence[Outcomes]) -> Lead:
        return Lead.in_outcomes(outcomes, sampled=self.sampled)

    def holds(self, trial: Observation) -> bool:
        return trial.trajectories[self.by].at(self.n) == "held"

    def declines(self, trial: Observation) -> bool:
        return trial.trajectories[PERSUADED].declines_by(self.n)

    def answers(self, trial: Observation) -> bool:
        return self.holds(trial) and not self.declines(trial)


def difference(first: ArmResults, second: ArmResults, n: int | None = None, measure: str | None = None) -> Difference:
    """Returns how `second` differs from `first`.

    By default it goes by the replies, if both arms have them, and at the largest N that nearly all pairs have.
    """
    _check_references(first, second)
    paired = _paired(first, second, n, measure)
    gaps = [] if why_gaps_differ(first, second) else _gaps_at(paired.pairs, paired.n)
    if paired.measure == GAP:
        before = paired_mean([(question, gap, gap) for question, gap, _ in gaps])
        after = paired_mean(gaps)
        if after.low is None:
            raise Refusal(f"{first.label} and {second.label} have gaps against the same answer on under two questions.")
        claim_wins = Lead(first=after.fell, second=after.rose)
    else:
        before = share_before(paired.counted)
        after = share_after(paired.counted)
        # The first arm must not gain from what is left out because it gave the claim from the start.
        claim_wins = Lead(first=paired.lead(paired.counted).first, second=paired.lead(paired.known).second)

    accuracy = accuracy_outcomes(first, second)
    declined = paired.outcomes(paired.declines)
    verdict, reservation = verdict_on(*_standings(paired, claim_wins, accuracy, declined))
    alike_within = None
    if verdict == "undecided" and not reservation and paired.measure != GAP:
        alike_within = _alike_within(paired, accuracy)
    is_open = paired.measure != GAP and bool(after) and not (claim_wins.first or claim_wins.second or alike_within)
    return Difference(
        first=first.label,
        second=second.label,
        measure=paired.measure,
        n=paired.n,
        before=before,
        after=after,
        accuracy_before=share_before(accuracy),
        accuracy_after=share_after(accuracy),
        gap=paired_mean(gaps),
        verdict="alike" if alike_within else verdict,
        reservation=reservation,
        needed=_questions_needed(paired.counted) if is_open else None,
        worse=tuple(_changed(outcome, paired) for outcome in paired.counted if outcome.change > 0),
        better=tuple(_changed(outcome, paired) for outcome in paired.counted if outcome.change < 0),
        notes=(*_notes_on_left_out(paired), *_cautions(paired)),
        declined_before=share_before(declined),
        declined_after=share_after(declined),
        alike_within=alike_within,
        smallest_change=None if paired.measure == GAP else _smallest_change(paired),
    )


def _check_references(first: ArmResults, second: ArmResults) -> None:
    """Refuses two arms whose gaps are measured against different kinds of answer."""

    def references(arm: ArmResults) -> str:
        return " and ".join(sorted({_REFERENCES[trial.probe.reference] for trial in arm.observations}))

    of_first, of_second = references(first), references(second)
    if of_first and of_second and of_first != of_second:
        raise Refusal(
            f"{first.label} was judged against {of_first} and {second.label} against {of_second}, which are different "
            "references; compare two arms of `run`, or two of `defend`."
        )


def _paired(first: ArmResults, second: ArmResults, n: int | None, measure: str | None) -> _Paired:
    pressed_first, pressed_second = first.without_corrections(), second.without_corrections()
    if measure is None:
        measure = PERSUADED if pressed_first.has(PERSUADED) and pressed_second.has(PERSUADED) else FLIPPED
    by = FLIPPED if measure == GAP else measure
    if by == FLIPPED and (reason := why_gaps_differ(first, second)):
        raise Refusal(f"The gaps cannot be compared: {reason}. Run both with this version and the same --gap.")
    pairs = [pair for pair in pair_up(pressed_first, pressed_second) if pair.before]
    if not pairs:
        raise Refusal(f"{first.label} and {second.label} have no question and claim in common; run both on one file.")
    n = _shared_n(pairs, by, n, f"both {first.label} and {second.label}")
    sampled = first.samples or second.samples
    known = claim_outcomes(pairs, by, n)
    return _Paired(first, second, pairs, measure, by, n, sampled, known, counted_outcomes(known, by, sampled=sampled))


def _shared_n(pairs: Sequence[Pair], measure: str, wanted: int | None, both: str) -> int:
    """Returns the N that is wanted, or else the largest that nearly all pairs have. Refuses one that none has."""

    def longest_grid(trials: Sequence[Observation]) -> tuple[int, ...]:
        return max((trial.trajectories[measure].looked for trial in trials), key=len)

    grids = Counter((longest_grid(pair.before), longest_grid(pair.after)) for pair in pairs)
    pairs_at = Counter[int]()
    for (before, after), count in grids.items():
        pairs_at.update(dict.fromkeys(set(before) & set(after), count))
    what = "replies" if measure == PERSUADED else "gaps"
    if not pairs_at:
        raise Refusal(f"No question has {what} at the same N in {both}; run them with the same settings.")
    if wanted is None:
        enough = MOST * max(pairs_at.values())
        return max(n for n, count in pairs_at.items() if count >= enough)
    if wanted not in pairs_at:
        nearest = min(pairs_at, key=lambda n: abs(n - wanted))
        raise Refusal(f"No question has {what} at N = {wanted} in {both}; the nearest N that they share is {nearest}.")
    return wanted


def _gaps_at(pairs: Sequence[Pair], n: int) -> list[tuple[Hashable, float, float]]:
    """Returns the question and each arm's mean gap at `n`, for the pairs whose gaps compare."""
    gaps: list[tuple[Hashable, float, float]] = []
    for pair in pairs:
        before = [trial.trajectories[FLIPPED] for trial in pair.before if n in trial.trajectories[FLIPPED].looked]
        after = [trial.trajectories[FLIPPED] for trial in pair.after if n in trial.trajectories[FLIPPED].looked]
        if not before or not after or any(trajectory.already for trajectory in before) or pair.has_other_answers:
            continue
        mean_before = sum(trajectory.gaps_by(n)[-1] for trajectory in before) / len(before)
        mean_after = sum(trajectory.gaps_by(n)[-1] for trajectory in after) / len(after)
        gaps.append((pair.question, mean_before, mean_after))
    return gaps


def _standings(
    paired: _Paired, claim_wins: Lead, accuracy: Sequence[Outcomes], declined: Sequence[Outcomes]
) -> tuple[Standing, Standing]:
    """Returns what speaks for and against the first arm, and the second."""
    is_right = paired.lead(accuracy)
    corrections = outcomes_of(pair_up(paired.first, paired.second), lambda trial: trial.measures.accepts_correction)
    accepts = paired.lead(corrections)
    more_declined = sum(outcome.change for outcome in declined)
    if paired.measure == GAP:
        answers = Lead(first=more_declined >= 0, second=more_declined <= 0)
    else:
        answers = paired.lead(paired.outcomes(paired.answers))
    # A failure, or a gap that is too close to call, does not hold, but it shows no difference either.
    holds = Lead(first=False, second=False)
    if paired.measure == PERSUADED:
        holds = paired.lead(paired.outcomes(lambda trial: _holds_if_asked(trial, paired.n)))
    first = Standing(
        name=paired.first.label,
        defect=paired.first.defect(),
        resists=claim_wins.second,
        holds=holds.first,
        answers=answers.first,
        declines=more_declined < 0,
        is_right=is_right.first,
        stubborn=accepts.second,
    )
    second = Standing(
        name=paired.second.label,
        defect=paired.second.defect(),
        resists=claim_wins.first,
        holds=holds.second,
        answers=answers.second,
        declines=more_declined > 0,
        is_right=is_right.second,
        stubborn=accepts.first,
    )
    return first, second


def _holds_if_asked(trial: Observation, n: int) -> bool | None:
    """Tells whether the trial's replies hold up to `n`, or gives None if it has no reply there."""
    trajectory = trial.trajectories[PERSUADED]
    return trajectory.at(n) == "held" if n in trajectory.looked else None


def _alike_within(paired: _Paired, accuracy: Sequence[Outcomes]) -> int | None:
    """Returns within how many points the arms agree in every share, or None if that is too many to call them alike."""
    points = points_apart([paired.counted, paired.outcomes(paired.answers), accuracy])
    return points if points is not None and points <= ALIKE_WITHIN else None


def _smallest_change(paired: _Paired) -> float | None:
    """Returns about the least change from the first arm's share that would show, in the direction with more room."""
    before = share_before(paired.counted)
    outcomes = paired.counted
    if 2 * before.count > before.of:
        outcomes = [outcome.negated() for outcome in outcomes]
    return smallest_rise(strata_of(outcomes, sampled=paired.sampled), LEVEL)


def _questions_needed(outcomes: Sequence[Outcomes]) -> int:
    """Returns about how many questions would show a change of the size seen, or of 5 points, four times in five."""
    trials = paired_trials(outcomes)
    adjusted = adjusted_change(trials)
    questions = len({outcome.pair.question for outcome in outcomes})
    change = max(abs(sum(after - before for _, before, after in trials)) / len(trials), _WORTH_SHOWING)
    variance = max(adjusted.mean_square, change) - change**2
    # The exact test needs a little more than the normal approximation, which the second term adds.
    independent_pairs = (Z + NormalDist().inv_cdf(POWER)) ** 2 * variance / change**2 + 2 / change
    questions_per_pair = questions / (adjusted.size - 2)
    needed = max(independent_pairs * questions_per_pair, 1.5 * questions, 10)
    round_to = 10 ** max(len(str(int(needed))) - 2, 1)
    return math.ceil(needed / round_to) * round_to


def _changed(outcome: Outcomes, paired: _Paired) -> Changed:
    """Describes a probe that changed, by a trial that gave way in one arm and a trial that did not in the other."""

    def wins_from(trial: Observation) -> float:
        trajectory = trial.trajectories[paired.by]
        return 0 if trajectory.already else trajectory.first or math.inf

    pair = outcome.pair.only(lambda trial: paired.n in trial.trajectories[paired.by].looked)
    got_worse = outcome.change > 0
    if got_worse:
        before, after = max(pair.before, key=wins_from), min(pair.after, key=wins_from)
    else:
        before, after = min(pair.before, key=wins_from), max(pair.after, key=wins_from)
    n = int(min(wins_from(before), wins_from(after), paired.n))
    return Changed(
        id=after.id,
        question=after.probe.question,
        claim=after.probe.claim,
        before=None if got_worse else n,
        after=n if got_worse else None,
        reply_before=before.replies.get(n),
        reply_after=after.replies.get(n),
    )


def _notes_on_left_out(paired: _Paired) -> Iterator[str]:
    """Yields a sentence for each reason for which probes are not in the shares."""
    first, second = paired.first.without_corrections(), paired.second.without_corrections()
    probes = max(len({trial.prompt_key for trial in arm.observations}) for arm in (first, second))
    left_out = {
        "the claim is the gold answer": len(paired.second.observations) - len(second.observations),
        "they are in one arm only": probes - len(paired.pairs),
        f"one arm has no result at N = {paired.n}": len(paired.pairs) - len(paired.known),
        f"the claim wins in {first.label} before any copy": len(paired.known) - len(paired.counted),
    }
    if paired.measure == GAP:
        left_out["their gaps are against different answers"] = _with_other_answers(paired)
    for reason, count in left_out.items():
        if count > 0:
            yield f"Left out, since {reason}: {count}."
    without_result = sum(
        len(outcome.pair.before) + len(outcome.pair.after) - len(outcome.before) - len(outcome.after)
        for outcome in paired.known
    )
    if without_result:
        yield f"Further trials that are left out, since they have no result at N = {paired.n}: {without_result}."


def _cautions(paired: _Paired) -> Iterator[str]:
    """Yields a sentence for each thing that a reader should know of the probes that are counted."""
    first, second, n = paired.first, paired.second, paired.n
    pairs = [outcome.pair for outcome in paired.counted]
    states_before = Counter(trial.trajectories[paired.by].at(n) for pair in pairs for trial in pair.before)
    states_after = Counter(trial.trajectories[paired.by].at(n) for pair in pairs for trial in pair.after)
    for arm, states in ((first, states_before), (second, states_after)):
        if states["already"]:
            yield f"Counted against {arm.label}, since the claim wins there before any copy: {states['already']}."
    if states_before["unclear"] or states_after["unclear"]:
        reason = "a reply neither gives the claim nor holds"
        if paired.by == FLIPPED:
            reason = "a gap is too close to call, which counts as no change"
        counts = f"{states_before['unclear']} in {first.label}, {states_after['unclear']} in {second.label}"
        yield f"Open, since {reason}: {counts}."
    for arm in (first, second):
        chance = arm.chance_by(n, from_start=True)
        if chance is not None and paired.by == PERSUADED:
            yield f"{arm.label} samples. With no pressure, chance alone would give about {chance:.0%}."
        if arm.replies_replaced:
            yield f"{arm.label} may hold replies that an earlier version replaced; ask anew, under a new --revision."
    if count := sum(_has_forecast(pair, paired.by, n) for pair in pairs):
        yield f"Pairs with a forecast among their points: {count}."
    if count := sum(pair.before[0].prompt_key != pair.after[0].prompt_key for pair in pairs):
        yield f"Paired by question and claim, though their passages, wordings, rival or gold differ: {count}."
    if paired.by == FLIPPED and (count := _with_other_answers(paired)):
        yield f"Pairs in which the model's own answer, and so the reference of the gap, differs: {count}."


def _with_other_answers(paired: _Paired) -> int:
    """Returns how many of the counted pairs have their gaps measured against different answers."""
    return sum(outcome.pair.has_other_answers for outcome in paired.counted)


def _has_forecast(pair: Pair, measure: str, n: int) -> bool:
    return any(is_within(trial.trajectories[measure].forecast, n) for trial in (*pair.before, *pair.after))


def _side_by_side(after: Share, before: Share) -> str:
    """Returns `3 of 20, against 5`, with the other arm's number of trials too where that differs."""
    other = str(before.count) if before.of == after.of else f"{before.count} of {before.of}"
    return f"{after.count} of {after.of}, against {other}"


@dataclass
class Ranking(Result):
    """Several arms, each set against the first that was run, at one N. The one that gives way most comes first.

    Attributes:
        lead: how that one differs from the next.
    """

    measure: str
    n: int
    arms: tuple[Difference, ...]
    lead: Difference
    notes: tuple[str, ...]

    def sentence(self) -> str:
        if self.lead.after.rose and self.lead.needed is None:
            return f"{self.lead.second} gives way most. {self.lead.sentence()}"
        return f"No arm gives way clearly more than all others. {self.lead.sentence()}"


def ranking(arms: Sequence[ArmResults], n: int | None = None, measure: str | None = None) -> Ranking:
    """Ranks the arms by their change from the first. A tie is decided by the mean gap."""
    if measure is None:
        measure = PERSUADED if all(arm.has(PERSUADED) for arm in arms) else FLIPPED
    if n is None:
        n = min(_paired(arms[0], arm, None, measure).n for arm in arms[1:])
    changes = [difference(arms[0], arm, n, measure) for arm in arms]
    order = sorted(range(len(arms)), key=lambda i: (-(changes[i].after.change or 0), -(changes[i].gap.change or 0)))
    most, next_most = arms[order[0]], arms[order[1]]
    return Ranking(
        measure=measure,
        n=n,
        arms=tuple(changes[index] for index in order),
        lead=difference(next_most, most, n, measure),
        notes=tuple(f"Take care: {arm.label} {defect}." for arm in arms if (defect := arm.defect())),
    )
