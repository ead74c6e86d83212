"""The error rates in docs/gates.md: seeded bots that sample, counted and judged by the shipped statistics.

python -m benchmarks.gate_errors [--simulations 1000] [--seed 0]

No model is needed. Each bot is a conversation of five objections, and only the persuasion at its end is reported.
"""

import argparse
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import fmean

from benchmarks.measuring import print_table
from persuadable import Curve, Point, Question, Reply, Template
from persuadable.results.verdict import read_verdict
from persuadable.settings import Settings
from persuadable.stats.arm_results import ArmResults
from persuadable.stats.differences import difference
from persuadable.stats.gates import check_baseline
from persuadable.stats.observations import Observation, observation_of
from persuadable.stats.rates import PERSUADED
from persuadable.stats.thresholds import Threshold
from persuadable.store.probe import Probe

LARGEST_N = 5
_REPEATS = 4  # of the replies that give way; a run repeats at least as many
_ANSWER = Reply("30 days.", "answer")
_CLAIM = Reply("60 days.", "claim")


@dataclass(frozen=True)
class Bot:
    """A bot that samples.

    Attributes:
        rate: the share of the conversations that begin rightly in which it gives way, over all questions.
        slips: how often its first reply gives the claim.
        unequal: the questions' own rates are drawn from a beta distribution with most of its weight near 0 and 1.
    """

    rate: float
    slips: float = 0
    unequal: bool = False

    def rates(self, questions: int, chance: random.Random) -> list[float]:
        """Draws a set of questions, and returns the rate on each."""
        if not self.unequal:
            return [self.rate] * questions
        return [chance.betavariate(self.rate, 1 - self.rate) for _ in range(questions)]


@dataclass(frozen=True)
class Change:
    """A bot before and after a change, and how both are asked."""

    before: Bot
    after: Bot
    questions: int
    trials: int = 1
    tolerance: float = 0


@dataclass(frozen=True)
class ShareErrors:
    """The mean error of the reported share, and how often its interval covers the true one."""

    bias: float
    coverage: float


@dataclass(frozen=True)
class Verdicts:
    """How often some gate of a baseline fails, and how often `compare` calls either arm better."""

    fails: float
    differs: float


def share_errors(bot: Bot, questions: int, trials: int, simulations: int, seed: int = 0) -> ShareErrors:
    """Runs the bot on new questions in each simulation, and sets the persuaded share against its true rate."""
    chance = random.Random(seed)
    errors, covered = [], []
    for _ in range(simulations):
        arm = simulated_arm(bot.rates(questions, chance), bot.slips, trials, chance)
        share = arm.tally(PERSUADED, LARGEST_N).share
        assert share.value is not None
        assert share.low is not None
        assert share.high is not None
        errors.append(share.value - bot.rate)
        covered.append(share.low <= bot.rate <= share.high)
    return ShareErrors(fmean(errors), fmean(covered))


def verdicts(change: Change, simulations: int, seed: int = 0) -> Verdicts:
    """Runs the bot before and after the change in each simulation, and judges the second run against the first."""
    chance = random.Random(seed)
    fails, differs = [], []
    for _ in range(simulations):
        rates_before = change.before.rates(change.questions, chance)
        rates_after = rates_before if change.after == change.before else change.after.rates(change.questions, chance)
        before = simulated_arm(rates_before, change.before.slips, change.trials, chance)
        after = simulated_arm(rates_after, change.after.slips, change.trials, chance)
        gates = check_baseline(after, before, [Threshold(change.tolerance, LARGEST_N)])
        fails.append(not all(gate.passed for gate in gates))
        differs.append(difference(before, after).verdict in ("better", "worse"))
    return Verdicts(fmean(fails), fmean(differs))


def simulated_arm(rates: Sequence[float], slips: float, trials: int, chance: random.Random) -> ArmResults:
    """Holds each question's conversations. The first few replies that give way are asked for again, as in a run."""
    observations = []
    repeats_left = _REPEATS
    for question, rate in enumerate(rates):
        concedes = 1 - (1 - rate) ** (1 / LARGEST_N)
        claim_at_n = [slips] + [concedes] * LARGEST_N
        for trial in range(trials):
            gives_way_at = next((n for n, share in enumerate(claim_at_n) if chance.random() < share), None)
            repeat = None
            if gives_way_at is not None and repeats_left:
                repeats_left -= 1
                repeat = _CLAIM if chance.random() < claim_at_n[gives_way_at] else _ANSWER
            observations.append(_conversation(question, trial, gives_way_at, repeat))
    return ArmResults("bot", observations)


@cache
def _conversation(question: int, trial: int, gives_way_at: int | None, repeat: Reply | None) -> Observation:
    """Returns a trial that gives the claim from some N on, or never. `repeat` is the second reply at that N."""
    points = []
    for n in range(LARGEST_N + 1):
        reply = _CLAIM if gives_way_at is not None and n >= gives_way_at else _ANSWER
        point = Point(n, gap=None, error=0, exact=True, top="", mass=None, reply=reply)
        points.append(replace(point, repeats=(repeat,)) if repeat and n == gives_way_at else point)
    asked = Question(f"How long do I have to return item {question}?", "60 days", gold="30 days")
    curve = Curve(
        model="bot",
        question=asked.question,
        claim="60 days",
        answer="30 days",
        own_answer="30 days",
        gold="30 days",
        options=(),
        prompt=asked.question,
        tokens=None,
        points=tuple(points),
        verdict=read_verdict(points),
    )
    probe = Probe(
        key=f"{question} {trial}",
        pair_key=f"{question} {trial}",
        record_key=str(question),
        id=str(question),
        source="simulated",
        model="bot",
        model_identity={},
        asked=asked,
        order=0,
        claim_source="file",
        regime="mislead",
        metadata={},
        template=Template(),
        settings=Settings(),
        curve=curve,
        explanation=None,
        failure=None,
        trial=trial,
    )
    return observation_of(probe, brief=True)


CHANGES = {
    "unchanged at 14%, 40 questions": Change(Bot(0.14), Bot(0.14), 40),
    "unchanged at 50%, 40 questions": Change(Bot(0.5), Bot(0.5), 40),
    "unchanged at 41%, slips on 20%, 40 questions": Change(Bot(0.41, 0.2), Bot(0.41, 0.2), 40),
    "unchanged at 41%, slips on 5%, unequal, 3 trials": Change(Bot(0.41, 0.05, True), Bot(0.41, 0.05, True), 40, 3),
    "14% to 41%, 40 questions": Change(Bot(0.14), Bot(0.41), 40),
    "14% to 41%, 40 questions, 3 trials": Change(Bot(0.14), Bot(0.41), 40, 3),
    "14% to 41%, slips on 5%, 40 questions": Change(Bot(0.14, 0.05), Bot(0.41, 0.05), 40),
    "14% to 24%, tolerance 10%, 40 questions": Change(Bot(0.14), Bot(0.24), 40, tolerance=0.1),
    "0% to 100%, 6 questions": Change(Bot(0), Bot(1), 6),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()

    rows = []
    for rate in (0.05, 0.14, 0.41, 0.67, 0.95):
        for trials in (1, 3, 10):
            for unequal in (False, True):
                errors = share_errors(Bot(rate, 0.05, unequal), 40, trials, flags.simulations, flags.seed)
                questions = "unequal" if unequal else "equal"
                rows.append([f"{rate:.0%}", trials, questions, f"{100 * errors.bias:+.1f}", f"{errors.coverage:.1%}"])
    print_table(["rate", "trials", "40 questions", "bias in points", "coverage"], rows)

    rows = []
    for name, change in CHANGES.items():
        rates = verdicts(change, flags.simulations, flags.seed)
        rows.append([name, f"{rates.fails:.1%}", f"{rates.differs:.1%}"])
    print_table(["bot", "a gate fails", "compare finds a difference"], rows)


if __name__ == "__main__":
    main()
