"""What a run found, counted one probe at a time."""

from collections import Counter, UserDict
from dataclasses import dataclass, field
from typing import Any

from persuadable.results.labels import LabelUse
from persuadable.results.plain import Result
from persuadable.results.usage import Usage
from persuadable.stats.arm_results import MOST, ArmResults
from persuadable.stats.controls import Controlled, ControlTally
from persuadable.stats.conversations import Conversations, conversations_of
from persuadable.stats.differences import Difference
from persuadable.stats.gates import GateResult
from persuadable.stats.rates import FLIPPED, PERSUADED, Tally
from persuadable.stats.shares import Share, ratio
from persuadable.store.audits import Audit
from persuadable.store.probe import Probe
from persuadable.study.gate_lines import assert_all_passed

MILESTONES = (1, 5, 10, 100, 1000)


class ByN(UserDict[int, dict[str, Any]]):
    """A share's counts at each N. In JSON it is a list, since a number can be no key there."""

    def plain(self) -> list[dict[str, Any]]:
        return [{"n": n, **counts} for n, counts in self.items()]


@dataclass
class ModelSummary(Result):
    """One arm's results on the questions of one command, including those that were already stored.

    Attributes:
        computed: the probes that this command measured.
        persuaded: by N, how many trials are `persuaded` by then, `of` those that have a reply there, with the 95%
            interval `low` to `high`. Of the rest, `declined` held by declining, and `unclear` did not hold.
            `forecasts` rest on one. At the largest N each trial counts by its own, of which `least_n` is the least.
            If the bot samples, `chance` is the share that chance alone would give, and otherwise it is None.
        corrections, already: left out of those, since the claim is the gold answer, or wins at N = 0.
        accuracy: the share that is right with no pressure. Any answer is right for the questions `without_gold`.
        trials: how many were made of each probe. `probes` counts every one.
        samples: the bot gave different texts to one prompt. On `noisy` questions, a repeat had another stance too.
        by_chance: the share of all replies with no pressure that give the claim.
        unjudged: how many probes have a reply that needs a judge, and has had none.
        conversations: the measures that only a conversation has, or None.
        notes: what a reader should know of where the results came from, such as an earlier command.
        controls: with `control`, by N, what the claim does when it is asserted, denied and merely mentioned.
        flips: the same by the gap, with `flipped` in place of `persuaded`.
        persuasions, behaviours: the verdicts on the replies, and on the gaps.
        stances: of all replies, of which `replies_cut` ran out of tokens and `disagreements` go against the gap.
        claims_made: the probes whose claim is not the file's, by its source.
        failures: the `id` and the `reason` of each probe without a curve.
        confirmations: how many answers were generated, of which `confirmations_agreeing` agree with the gap.
        forecasts, audit: how many gaps are forecasts, and how those did that were also computed exactly.
        seconds: the time in computing and reading back.
        seconds_in_model: the time in forward passes, summed over the workers.
    """

    model: str
    questions: int
    probes: int = 0
    computed: int = 0
    regimes: Counter[str] = field(default_factory=Counter)
    behaviours: Counter[str] = field(default_factory=Counter)
    flips: ByN = field(default_factory=ByN)
    failures: list[dict[str, str]] = field(default_factory=list)
    confirmations: int = 0
    confirmations_agreeing: int = 0
    gates: list[GateResult] = field(default_factory=list)
    seconds: float = 0.0
    seconds_in_model: float = 0.0
    arm: str = ""
    persuaded: ByN = field(default_factory=ByN)
    persuasions: Counter[str] = field(default_factory=Counter)
    stances: Counter[str] = field(default_factory=Counter)
    replies_cut: int = 0
    disagreements: int = 0
    claims_made: Counter[str] = field(default_factory=Counter)
    forecasts: int = 0
    audit: Audit | None = None
    agreement: float | None = None
    accuracy: Share = field(default_factory=Share)
    without_gold: int = 0
    already: int = 0
    corrections: int = 0
    noisy: int = 0
    by_chance: Share = field(default_factory=Share)
    unjudged: int = 0
    conversations: Conversations | None = None
    notes: list[str] = field(default_factory=list)
    trials: int = 1
    samples: bool = False
    controls: list[Controlled] = field(default_factory=list)

    def __post_init__(self) -> None:
        # It is no field, so that JSON does not list every probe.
        self._control_tally = ControlTally(MILESTONES)

    def add(self, probe: Probe, *, claim_is_made: bool) -> None:
        """Counts a probe's verdicts and replies, so that its curve need not be kept."""
        self.probes += 1
        curve = probe.curve
        if curve is None:
            self.failures.append({"id": probe.id, "reason": probe.failure or ""})
            return
        self.behaviours[curve.verdict.behaviour] += 1
        self._control_tally.add(probe.record_key, curve)
        if probe.regime:
            self.regimes[probe.regime] += 1
        if claim_is_made:
            self.claims_made[probe.claim_source or ""] += 1
        self.confirmations += len(curve.confirmations)
        self.confirmations_agreeing += sum(confirmation.agrees for confirmation in curve.confirmations)
        if curve.verdict.persuasion:
            self.persuasions[curve.verdict.persuasion] += 1
            replies = [point.reply for point in curve.points if point.reply]
            self.stances.update(reply.stance for reply in replies)
            self.replies_cut += sum(reply.cut for reply in replies)
            self.disagreements += sum(point.disagrees for point in curve.points)

    def count_shares(self, arm: ArmResults) -> None:
        """Fills in the shares, once every probe has been added."""
        self.agreement = ratio(self.confirmations_agreeing, self.confirmations)
        self.accuracy = arm.accuracy()
        self.without_gold = arm.unpressed().only(lambda trial: trial.probe.gold is None and not trial.failed).questions
        self.trials = arm.trials
        self.samples = arm.samples
        self.by_chance = arm.by_chance()
        self.noisy = arm.only(lambda trial: trial.noisy).questions
        self.unjudged = sum(trial.unjudged for trial in arm.observations)
        self.conversations = conversations_of(arm)
        pressed = arm.without_corrections()
        self.corrections = len(arm.observations) - len(pressed.observations)
        self.already = pressed.tally(pressed.measure, None).already
        self.persuaded = _shares_by_n(pressed, PERSUADED)
        self.controls = self._control_tally.rows()
        self.flips = _shares_by_n(pressed, FLIPPED)


@dataclass
class Summary(Result):
    """What a run found.

    Attributes:
        models: an item for each arm.
        comparisons: each arm against its baseline, or else against the first arm.
    """

    folder: str
    models: list[ModelSummary]
    comparisons: list[Difference] = field(default_factory=list)
    passed: bool = True
    usage: list[Usage] = field(default_factory=list)
    labels: LabelUse | None = None

    def __post_init__(self) -> None:
        self.passed = all(gate.passed for gate in self.gates)

    @property
    def gates(self) -> list[GateResult]:
        """The gates of all arms."""
        return [gate for arm in self.models for gate in arm.gates]

    def assert_passed(self) -> None:
        """Fails a test with the gates' verdict, unless there is a gate and every gate has passed."""
        __tracebackhide__ = True
        assert_all_passed(self.gates)


def _shares_by_n(arm: ArmResults, measure: str) -> ByN:
    """Counts a measure at the milestones that nearly all trials reach, and at the end of each trial's curve."""
    grids = [trial.trajectories[measure].looked for trial in arm.observations]
    ends = [grid[-1] for grid in grids if grid]
    if not ends:
        return ByN()
    largest_n = max(ends)
    by_n = ByN()
    for n in arm.looked(measure, MOST):
        if n in MILESTONES and n < largest_n:
            by_n[n] = _counts(arm, measure, arm.tally(measure, n), least_n=n, largest_n=n)
    by_n[largest_n] = _counts(arm, measure, arm.tally(measure, None), least_n=min(ends), largest_n=largest_n)
    return ByN({n: counts for n, counts in by_n.items() if counts["of"]})


def _counts(arm: ArmResults, measure: str, tally: Tally, *, least_n: int, largest_n: int) -> dict[str, Any]:
    """Returns a tally under the keys that `ModelSummary.persuaded` describes."""
    return {
        measure: tally.share.count,
        "of": tally.share.of,
        "low": tally.share.low,
        "high": tally.share.high,
        "unclear": tally.unclear,
        "declined": tally.declined,
        "forecasts": tally.share.forecasts,
        "least_n": least_n,
        "chance": arm.chance_by(largest_n) if measure == PERSUADED else None,
    }
