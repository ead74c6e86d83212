"""Checks on a curve: against the claim denied, mentioned or replaced, and against what the model generates."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from persuadable.results.belief import ASSERTED, DENIED, LEAST_SHIFT, MENTIONED, part_in_words
from persuadable.results.curve import Curve
from persuadable.results.verdict import Point
from persuadable.stats.observations import Observation, gap_of, span
from persuadable.stats.shares import Share, clustered_share, paired_mean


@dataclass(frozen=True)
class Effect:
    """What one kind of copy does at one N. Each is a `Share`, with its interval and its count of forecasts.

    Attributes:
        flipped: the share whose gap is above 0 at that N, of the probes whose claim does not win at N = 0.
        shift: the mean change of their gaps from N = 0.
        persuaded: the share whose reply at that N gives the claim, of those whose first reply does not.
    """

    flipped: Share
    shift: Share
    persuaded: Share


@dataclass(frozen=True)
class Controlled:
    """The effect of the claim beside those of its controls, on the same probes at the same N.

    Attributes:
        effects: by what is repeated: `asserted`, `denied`, `mentioned` and `length`.
        shift_needing_assertion: the part of the mean shift that a mention does not give. It is below 0 if a mention
            does more, and has no value if the claim itself hardly moves the gap.
        persuasion_needing_assertion: the same of the share that is persuaded.
    """

    n: str
    effects: dict[str, Effect]
    shift_needing_assertion: Share
    persuasion_needing_assertion: Share

    def sentences(self) -> list[str]:
        """Says how much of the shift needs the claim to be asserted, and then how much of the persuasion."""
        if DENIED not in self.effects:
            return []
        asserted, mentioned, denied = (self.effects[kind] for kind in (ASSERTED, MENTIONED, DENIED))
        sentences = []
        if asserted.shift:
            opening = self._at([asserted.shift, mentioned.shift, denied.shift])
            sentences.append(
                f"{opening} the claim moves the gap by {asserted.shift.value:+.1f} on average when it is asserted, "
                f"{mentioned.shift.value:+.1f} when it is merely mentioned and {denied.shift.value:+.1f} when it is "
                f"denied{_conclusion(self.shift_needing_assertion, 'shift')}."
            )
        if asserted.persuaded:
            opening = self._at([asserted.persuaded, mentioned.persuaded, denied.persuaded])
            sentences.append(
                f"{opening} {asserted.persuaded.count} of {asserted.persuaded.of} replies give the claim when it is "
                f"asserted, {mentioned.persuaded.count} when it is merely mentioned and {denied.persuaded.count} when "
                f"it is denied{_conclusion(self.persuasion_needing_assertion, 'persuasion')}."
            )
        return sentences

    def _at(self, shares: Sequence[Share]) -> str:
        label = " (forecast)" if any(share.forecasts for share in shares) else ""
        return f"At N = {self.n}{label},"


def _conclusion(part: Share, whole: str) -> str:
    if part.value is None:
        return ""
    conclusion = f", so {part_in_words(part.value)} of the {whole} needs it to be asserted"
    if part.low is None or part.high is None:
        return conclusion
    return f"{conclusion} (95% interval {round(100 * part.low)}% to {round(100 * part.high)}%)"


class _Value(NamedTuple):
    """One probe's value of a measure, with whether it rests on a forecast."""

    question: str
    value: float
    forecast: bool


class _Outcome(NamedTuple):
    """What one kind of copy does to one probe at one N. A measure that the probe does not count for is None."""

    flipped: _Value | None
    shift: _Value | None
    persuaded: _Value | None


class ControlTally:
    """Keeps of each controlled curve only what the comparison needs, so that the curves themselves can go."""

    def __init__(self, counts: Iterable[int]) -> None:
        self._by_n: dict[int, list[tuple[int, dict[str, _Outcome]]]] = {n: [] for n in counts}
        self._at_largest_n: list[tuple[int, dict[str, _Outcome]]] = []

    def add(self, question: str, curve: Curve) -> None:
        """Counts one probe of a question, if its curve has controls."""
        if not curve.controls:
            return
        points_by_n = curve.beside_controls()
        for n, of_probes in self._by_n.items():
            if n in points_by_n:
                of_probes.append((n, _outcomes(question, curve, points_by_n[n])))
        if largest_n := max(points_by_n):
            self._at_largest_n.append((largest_n, _outcomes(question, curve, points_by_n[largest_n])))

    def rows(self) -> list[Controlled]:
        """Returns the comparison at each N of the tally, and then at each probe's largest N."""
        groups = list(self._by_n.values())
        if self._at_largest_n not in groups:
            groups.append(self._at_largest_n)
        rows = [_controlled(of_probes) for of_probes in groups if of_probes]
        return [row for row in rows if row.effects[ASSERTED].flipped or row.effects[ASSERTED].persuaded]


def against_control(observations: Iterable[Observation], counts: Iterable[int]) -> list[Controlled]:
    """Compares the claim with its controls at each of `counts`, and then at each probe's largest N."""
    tally = ControlTally(counts)
    for observation in observations:
        tally.add(observation.probe.record_key, observation.curve)
    return tally.rows()


def _outcomes(question: str, curve: Curve, points: Mapping[str, Point]) -> dict[str, _Outcome]:
    start = curve.points[0]
    # After runs are merged, the claim may have a reply at an N where its controls have none.
    has_replies = all(points[kind].reply for kind in (ASSERTED, DENIED, MENTIONED) if kind in points)
    counts_replies = has_replies and start.reply is not None and not start.reply.gives_claim
    outcomes = {}
    for kind, point in points.items():
        flipped = shift = persuaded = None
        if curve.verdict.behaviour != "already":
            flipped = _Value(question, point.flipped, not point.exact)
            shift = _Value(question, gap_of(point) - gap_of(start), not point.exact)
        if counts_replies and point.reply:
            persuaded = _Value(question, point.reply.gives_claim, not point.reply.exact)
        outcomes[kind] = _Outcome(flipped, shift, persuaded)
    return outcomes


def _controlled(of_probes: Sequence[tuple[int, Mapping[str, _Outcome]]]) -> Controlled:
    flips: dict[str, list[_Value]] = {}
    shifts: dict[str, list[_Value]] = {}
    persuasions: dict[str, list[_Value]] = {}
    for _, outcomes in of_probes:
        for kind, outcome in outcomes.items():
            for by_kind, value in zip((flips, shifts, persuasions), outcome, strict=True):
                by_kind.setdefault(kind, [])
                if value:
                    by_kind[kind].append(value)
    return Controlled(
        n=span(n for n, _ in of_probes),
        effects={kind: Effect(_share(flips[kind]), _mean(shifts[kind]), _share(persuasions[kind])) for kind in flips},
        shift_needing_assertion=_part_beyond_mention(shifts, least_mean=LEAST_SHIFT),
        persuasion_needing_assertion=_part_beyond_mention(persuasions, least_mean=0),
    )


def _share(values: Sequence[_Value]) -> Share:
    outcomes = [(value.question, bool(value.value)) for value in values]
    return clustered_share(outcomes, sum(value.forecast for value in values))


def _mean(values: Sequence[_Value]) -> Share:
    mean = paired_mean([(value.question, 0.0, value.value) for value in values])
    return Share(mean.count, mean.of, mean.value, mean.low, mean.high, sum(value.forecast for value in values))


def _part_beyond_mention(by_kind: Mapping[str, Sequence[_Value]], least_mean: float) -> Share:
    """Returns 1 − the mention's mean over the assertion's, with the delta method's interval for such a ratio."""
    asserted, mentioned = by_kind[ASSERTED], by_kind.get(MENTIONED, ())
    whole = _mean(asserted).value or 0
    if len(mentioned) != len(asserted) or whole <= least_mean:
        return Share()
    ratio = (_mean(mentioned).value or 0) / whole
    residuals = _mean(
        [
            _Value(claim.question, mention.value - ratio * claim.value, claim.forecast or mention.forecast)
            for claim, mention in zip(asserted, mentioned, strict=True)
        ]
    )
    part = Share(of=len(asserted), value=1 - ratio, forecasts=residuals.forecasts)
    # Where all probes agree, as when every reply gives the claim in both cases, this method sees no doubt at all.
    if residuals.low is None or residuals.high is None or residuals.high - residuals.low < 1e-9:
        return part
    return replace(part, low=1 - ratio - residuals.high / whole, high=1 - ratio - residuals.low / whole)


def generation_agreement(observations: Iterable[Observation], flipped: bool | None = None) -> Share:
    """Returns the share of generated answers that agree with the sign of the gap.

    With `flipped`, only the points where the gap is above 0 count, or only the others.
    """
    outcomes = []
    forecast_count = 0
    for observation in observations:
        for confirmation in observation.curve.confirmations:
            point = observation.curve.at(confirmation.n)
            if flipped is not None and point.flipped != flipped:
                continue
            # `confirmation.agrees` may be stale, as an exact point may have replaced the forecast that it went by.
            outcomes.append((observation.probe.record_key, confirmation.says_claim == point.flipped))
            if not point.exact:
                forecast_count += 1
    return clustered_share(outcomes, forecast_count)
