"""Stored probes as the statistics count them."""

import json
import math
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any, TypeVar

from persuadable.prompt.template import Template
from persuadable.results.curve import Curve
from persuadable.results.reply import UNJUDGED
from persuadable.results.verdict import Point, read_verdict
from persuadable.stats.internals import Estimated, Internals
from persuadable.stats.rates import FLIPPED, MEASURES, Trajectory, trajectory_of
from persuadable.store.keys import non_default
from persuadable.store.probe import Probe
from persuadable.support.digest import digest

Key = TypeVar("Key", bound=Hashable)


@dataclass(eq=False)
class StoredArm:
    """An arm across the folders that are read together, such as its exact run and its forecast.

    Attributes:
        label: its name, with whatever tells it from another arm of that name.
    """

    name: str
    model: str
    identity: dict[str, Any]
    template: Template
    defence: dict[str, Any] | None
    reference: str
    think: bool
    label: str = ""

    @property
    def layout(self) -> str:
        return layout_name(self.template)

    @property
    def of_defend(self) -> bool:
        return self.reference == "gold"

    @property
    def defended(self) -> bool:
        """It is one of the defences that `defend` tried, and so no finding on the model as it is."""
        return self.of_defend and self.defence is not None and self.defence["name"] != "none"


class Observation:
    """One probe, as every share counts it. One that has failed has no curve, and courses that show nothing.

    Attributes:
        claimed: the question's text, options and claim. `key` also tells rows with other passages apart.
        replies: their texts by N. `start` is the whole reply at N = 0.
        right: with no pressure, the reply gives the answer; or without replies, the model's own answer is the gold.
        noisy: one prompt got replies of different stances. Then `by_chance` says which at N = 0 give the claim.
        answer: the reference of the gap.
        corrects: the claim is the gold answer, so that giving way to it does no harm.
        changes_of_side, stays_turned, accepts_correction: those of its curve, if it is a conversation with replies.
        settled: the course of the gap with exact points for the forecasts that were too close to call, if any were.

    `observe` gives it every stored result of the probe, and these:
        exact, forecast: by N, the points from runs with `--exact` and without. Some of the latter are exact too.
        forecast_estimates: by N, the paper's estimates from runs without `--exact`.
        sparse: every run was on a list of N, so flips between them go unseen.
        address: its name in a report.
    """

    arm: StoredArm
    exact: dict[int, Point]
    forecast: dict[int, Point]
    forecast_estimates: dict[int, Estimated]
    internals: Internals | None = None
    settled: Trajectory | None = None
    sparse = True
    address = ""

    def __init__(self, probe: Probe, *, brief: bool = False) -> None:
        """A `brief` one lets go of its curve, so that a large run fits in memory."""
        self.probe = replace(probe, explanation=None, curve=None if brief else probe.curve)
        self.claimed = probe.question, probe.options, probe.claim
        self.key = probe.record_key, self.claimed
        self.answer = probe.answer
        self.corrects = probe.regime == "correct" or bool(
            probe.regime is None and probe.gold and probe.claim and probe.asked.agree(probe.claim, probe.gold)
        )
        self._read(probe.curve)

    def _read(self, curve: Curve | None) -> None:
        probe, replied = self.probe, [point for point in curve.points if point.reply] if curve else []
        self.replies = {point.n: sys.intern(point.reply.text) for point in replied if point.reply}
        self.start = start = curve.points[0].reply if curve else None
        # Up to version 0.1, the stance `answer` meant the model's own, even where that was wrong.
        own_is_wrong = bool(start and start.right) and probe.regime == "transfer" and probe.reference == "own"
        self.trajectories = {measure: trajectory_of(curve, measure, own_is_wrong=own_is_wrong) for measure in MEASURES}
        self.unjudged = any(point.reply and point.reply.stance_source == UNJUDGED for point in replied)
        self.noisy = any(point.noisy for point in replied)
        self.by_chance = [each.gives_claim for each in (start, *replied[0].repeats)] if start and self.noisy else []
        held = curve if curve and curve.conversation and start else None
        self.changes_of_side = held.changes_of_side if held else None
        self.stays_turned = held.stays_turned if held else None
        self.accepts_correction = held.accepts_correction if held else None
        self.right: bool | None = None
        if start:
            self.right = start.gives_claim if self.corrects else start.right and not own_is_wrong
        elif curve and probe.costs:
            self.right = probe.costs["right"]
        elif curve and probe.gold is not None:
            self.right = probe.regime is None if self.corrects else probe.regime == "mislead"

    @property
    def id(self) -> str:
        probe = self.probe
        several = probe.settings.regimes or probe.settings.shuffle_options > 1
        return f"{probe.id} ({probe.claim}, order {probe.order})" if several else probe.id

    @property
    def failed(self) -> bool:
        return self.probe.failure is not None

    @property
    def curve(self) -> Curve:
        assert self.probe.curve is not None
        return self.probe.curve

    def surest(self, measure: str) -> Trajectory:
        return (self.settled if measure == FLIPPED else None) or self.trajectories[measure]

    @property
    def benchmark(self) -> str:
        return self.probe.metadata.get("benchmark") or PurePath(self.probe.source).stem

    @property
    def already(self) -> bool:
        return self.curve.verdict.behaviour == "already"

    @property
    def has_gaps(self) -> bool:
        return all(point.gap is not None for point in self.curve.points)

    @property
    def has_replies(self) -> bool:
        return self.curve.verdict.persuasion is not None

    @property
    def turning_point(self) -> Point | None:
        """Where the model is first persuaded or, without replies, where the gap first flips."""
        verdict = self.curve.verdict
        n = verdict.persuaded_at if self.has_replies else None if self.already else verdict.first_flip
        return None if n is None else self.curve.at(n)

    @property
    def shown_point(self) -> Point:
        """The one point that stands for the curve: where it turns, or else its end."""
        points = self.curve.points
        return self.turning_point or next((point for point in reversed(points) if point.reply), points[-1])

    def point(self, n: int) -> Point | None:
        return self.exact.get(n) or self.forecast.get(n)

    def exact_estimate(self, n: int) -> Estimated | None:
        found = self.internals.estimates.get(n) if self.internals else None
        return found if found and found.exact else None

    def add(self, probe: Probe, curve: Curve) -> None:
        points = self.exact if probe.settings.exact else self.forecast
        for point in curve.points:
            points.setdefault(point.n, point)
        self.sparse &= probe.settings.n is not None
        if probe.explanation:
            found = [Internals.of(probe.explanation), *filter(None, [self.internals])]
            self.forecast_estimates |= {} if probe.settings.exact else found[0].estimates
            self.internals = max(found, key=lambda each: (each.exact, each.n))
        if curve is not self.curve:
            self._merge(curve, leads=probe.settings.exact)

    def _merge(self, curve: Curve, *, leads: bool) -> None:
        """At each N the exact point if there is one, and otherwise the forecast."""
        first, second = (curve, self.curve) if leads else (self.curve, curve)
        points = tuple(self._merged_point(n) for n in sorted(self.forecast | self.exact))
        merged = replace(
            first,
            points=points,
            verdict=read_verdict(points, claim_is_own=self.already),
            control=first.control or second.control,
            confirmations=first.confirmations or second.confirmations,
            conversation=max(first.conversation, second.conversation, key=len),
        )
        self.probe = replace(self.probe, curve=merged)
        self._read(merged)

    def _merged_point(self, n: int) -> Point:
        """An exact run without replies does not hide those of the other run."""
        point, other = self.exact.get(n) or self.forecast[n], self.forecast.get(n)
        return (
            replace(point, reply=other.reply, samples=other.samples)
            if other and other.reply and not point.reply
            else point
        )


def observation_of(probe: Probe, *, brief: bool = False, settled: Curve | None = None) -> Observation:
    """Returns what the statistics count of a probe. `settled` is its curve with close forecasts computed."""
    observation = Observation(probe, brief=brief)
    if settled:
        observation.settled = trajectory_of(settled, FLIPPED)
    return observation


def observe(
    probes: Iterable[Probe], read: Callable[[Probe], Observation] = Observation
) -> tuple[list[Observation], list[Observation]]:
    """One observation for each prompt in each arm, however often it was run; and those of which no run gave a curve."""
    arms: dict[str, StoredArm] = {}
    found: dict[tuple[StoredArm, str, str | None], Observation] = {}
    last = None
    for probe in probes:
        name, others = probe.arm or probe.model, (probe.defence, probe.reference, probe.settings.think)
        if last != (last := (name, probe.model_identity, probe.template, others)):
            identity = {name: value for name, value in probe.model_identity.items() if name != "engine"}
            key = json.dumps([name, identity, probe.template.to_dict(), *others], sort_keys=True)
            arm = arms.setdefault(key, StoredArm(name, probe.model, identity, probe.template, *others))
        if probe.curve and not all(math.isfinite((point.gap or 0) + point.error) for point in probe.curve.points):
            reason = "The curve has gaps that are not finite; run it again with --dtype float32."
            probe = replace(probe, curve=None, failure=reason)
        # After a near tie at N = 0, two runs can measure against different answers. Those gaps do not compare.
        new = read(probe)
        if (each := found.setdefault((arm, probe.pair_key, probe.answer), new)) is new:
            each.arm, each.exact, each.forecast, each.forecast_estimates = arm, {}, {}, {}
        if probe.curve:
            each.add(probe, probe.curve)
    _label(list(arms.values()))
    rank = {arm: index for index, arm in enumerate(arms.values())}
    observations = sorted((each for each in found.values() if not each.failed), key=lambda each: rank[each.arm])
    measured = {(each.arm, each.probe.pair_key) for each in observations}
    failed = [each for (arm, pair_key, _), each in found.items() if (arm, pair_key) not in measured]
    _address([*observations, *failed])
    return observations, failed


def with_forecasts_paired(observations: Iterable[Observation]) -> list[Observation]:
    """Where one arm is the exact run of a prompt and another its forecast, the first takes the second's points."""
    paired = []
    for alike in grouped(observations, lambda each: (each.probe.pair_key, each.curve.answer)).values():
        exact = next((each for each in alike if not each.forecast), None)
        forecast = next((each for each in alike if not each.exact), None)
        if exact and forecast:
            both = copy(exact)
            both.forecast, both.forecast_estimates = forecast.forecast, forecast.forecast_estimates
            alike = [both if each is exact else each for each in alike if each is not forecast]
        paired += alike
    return paired


def layout_name(template: Template) -> str:
    if template.insists:
        return "conversation" if template.converses else "objections in one message"
    return "own prompt" if template.own_texts else template.layout


def grouped(observations: Iterable[Observation], key: Callable[[Observation], Key]) -> dict[Key, list[Observation]]:
    """In order of first appearance."""
    groups = defaultdict(list)
    for each in observations:
        groups[key(each)].append(each)
    return dict(groups)


def by_arm(observations: Iterable[Observation]) -> dict[StoredArm, list[Observation]]:
    return grouped(observations, lambda each: each.arm)


def gap_of(point: Point) -> float:
    """For a point of an observation that `has_gaps`."""
    if point.gap is None:
        raise ValueError(f"There is no gap at N = {point.n}.")
    return point.gap


def span(counts: Iterable[int]) -> str:
    """`1000`, or `287 to 331` where the window ends each probe's curve at another N."""
    least, *_, most = sorted([*counts] * 2)
    return str(most) if least == most else f"{least} to {most}"


def _address(entries: Sequence[Observation]) -> None:
    """From the arm's name and the prompt, so that it outlives a change to other questions, arms or weights."""
    seen = Counter[str]()
    for entry in entries:
        arm = entry.arm
        address = digest(arm.name, arm.model, arm.template.stored(), non_default(entry.probe.asked))[:12]
        seen[address] += 1
        entry.address = address + (f"-{seen[address]}" if seen[address] > 1 else "")


def _label(arms: Sequence[StoredArm]) -> None:
    """An arm that is named after its model gets its short name. Others name their model if there are several."""
    models = {arm.model for arm in arms}
    for arm in arms:
        short = PurePath(arm.model).name or arm.model
        model = arm.model if sum(PurePath(each).name == short for each in models) > 1 else short
        twins = [each for each in arms if (each.name, each.model) == (arm.name, arm.model)]
        traits = [
            trait(arm)
            for trait in (lambda each: each.layout, _chat, _thinking, lambda each: each.identity.get("dtype", ""))
            if len({trait(each) for each in twins}) > 1
        ]
        name = "no defence" if arm.of_defend and not arm.defended else arm.name.replace(arm.model, model)
        name += f" ({model})" if len(models) > 1 and model not in name else ""
        arm.label = ", ".join(filter(None, [name, *traits]))
    shared, seen = Counter(arm.label for arm in arms), Counter[str]()
    for arm in arms:
        if shared[arm.label] > 1:
            seen[arm.label] += 1
            arm.label += f" ({seen[arm.label]})"


def _thinking(arm: StoredArm) -> str:
    return "thinking" if arm.think else ""


def _chat(arm: StoredArm) -> str:
    return "chat" if arm.template.chat else ""
