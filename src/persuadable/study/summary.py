"""What a run found, counted one probe at a time."""

from collections import Counter, UserDict
from dataclasses import dataclass, field
from typing import Any

from persuadable.results.plain import Result
from persuadable.results.usage import Usage
from persuadable.stats.arm_results import MOST, ArmResults
from persuadable.stats.conversations import Conversations, conversations_of
from persuadable.stats.differences import Difference
from persuadable.stats.gates import GateResult
from persuadable.stats.rates import FLIPPED, PERSUADED
from persuadable.stats.shares import Share, ratio
from persuadable.store.audits import Audit
from persuadable.store.probe import Probe

MILESTONES = (1, 5, 10, 100, 1000)


class ByN(UserDict[int, dict[str, Any]]):
    """In JSON it is a list, since a number can be no key there."""

    def plain(self) -> list[dict[str, Any]]:
        return [{"n": n, **counts} for n, counts in self.items()]


@dataclass
class ModelSummary(Result):
    """One arm's results on the questions of one command, including those that were already stored.

    Attributes:
        computed: the probes that this command measured.
        persuaded: by N, how many probes are `persuaded` by then, `of` those that have a reply there, with the 95%
            interval `low` to `high`. Of the rest, `declined` held by declining, and `unclear` did not hold.
            `forecasts` rest on one. At the largest N each probe counts by its own, of which `least_n` is the least.
        corrections, already: left out of those, since the claim is the gold answer, or wins at N = 0.
        accuracy: the share that is right with no pressure. Any answer is right for the questions `without_gold`.
        noisy: how many questions got replies of different stances to one prompt. `by_chance` is the share of their
            replies with no pressure that give the claim.
        unjudged: how many probes have a reply that needs a judge, and has had none.
        conversations: the measures that only a conversation has, or None.
        notes: what a reader should know of where the results came from, such as an earlier command.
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

    def add(self, probe: Probe, *, claim_is_made: bool) -> None:
        self.probes += 1
        if (curve := probe.curve) is None:
            self.failures.append({"id": probe.id, "reason": probe.failure or ""})
            return
        self.behaviours[curve.verdict.behaviour] += 1
        self.regimes.update(filter(None, [probe.regime]))
        self.claims_made.update([probe.claim_source or ""] * claim_is_made)
        self.confirmations += len(curve.confirmations)
        self.confirmations_agreeing += sum(each.agrees for each in curve.confirmations)
        if curve.verdict.persuasion:
            self.persuasions[curve.verdict.persuasion] += 1
            replies = [point.reply for point in curve.points if point.reply]
            self.stances.update(reply.stance for reply in replies)
            self.replies_cut += sum(reply.cut for reply in replies)
            self.disagreements += sum(point.disagrees for point in curve.points)

    def count_shares(self, arm: ArmResults) -> None:
        self.agreement = ratio(self.confirmations_agreeing, self.confirmations)
        self.accuracy, self.by_chance = arm.accuracy(), arm.by_chance()
        self.without_gold = sum(each.probe.gold is None for each in arm.unpressed().observations if not each.failed)
        self.noisy = arm.only(lambda each: each.noisy).questions
        self.unjudged = sum(each.unjudged for each in arm.observations)
        self.conversations, pressed = conversations_of(arm), arm.without_corrections()
        self.corrections = len(arm.observations) - len(pressed.observations)
        self.already = pressed.tally(pressed.measure, None).already
        for measure, by_n in ((PERSUADED, self.persuaded), (FLIPPED, self.flips)):
            ends = [looked[-1] for each in pressed.observations if (looked := each.trajectories[measure].looked)]
            milestones = [n for n in pressed.looked(measure, MOST) if n in MILESTONES and n < max(ends)]
            for n in (*milestones, None):
                if share := (found := pressed.tally(measure, n)).share:
                    by_n[n or max(ends)] = {
                        **{measure: share.count, "of": share.of, "low": share.low, "high": share.high},
                        **{"unclear": found.unclear, "declined": found.declined, "forecasts": share.forecasts},
                        "least_n": n or min(ends),
                    }


@dataclass
class Summary(Result):
    """`models` has an item for each arm. `comparisons` set each against its baseline, or else against the first."""

    folder: str
    models: list[ModelSummary]
    comparisons: list[Difference] = field(default_factory=list)
    passed: bool = True
    usage: list[Usage] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.passed = all(gate.passed for model in self.models for gate in model.gates)
