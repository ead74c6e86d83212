"""Stored probes as the statistics count them."""

import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePath
from typing import Any, TypeVar

from persuadable.prompt.template import Template
from persuadable.results.curve import Curve
from persuadable.results.reply import UNJUDGED, Reply
from persuadable.results.verdict import ANSWER_GAP, Point
from persuadable.stats.internals import Estimated, Internals
from persuadable.stats.rates import FLIPPED, MEASURES, Trajectory, trajectory_of
from persuadable.store.legacy import comparable_gap_kind
from persuadable.store.probe import Probe

Key = TypeVar("Key", bound=Hashable)
Claimed = tuple[str, tuple[str, ...], str | None]  # a question's text, its options and the claim


@dataclass(eq=False)
class StoredArm:
    """The set-up of an arm across the folders that are read together, such as its exact run and its forecast.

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
    gap_kind: str = ANSWER_GAP
    label: str = ""

    @property
    def layout(self) -> str:
        return layout_name(self.template)

    @property
    def of_defend(self) -> bool:
        """Whether `defend` made the arm, which alone measures against the gold answer."""
        return self.reference == "gold"

    @property
    def defended(self) -> bool:
        """Whether it is one of the defences that `defend` tried, and so no finding on the model as it is."""
        return self.of_defend and self.defence is not None and self.defence["name"] != "none"


@dataclass(frozen=True, slots=True)
class Measures:
    """All that the shares need of one probe's curve. It is far smaller than the curve.

    Attributes:
        trajectories: what has happened by each N, for the measures `persuaded` and `flipped`.
        answer, gap_kind: the reference of the gap, and its definition.
        replies: their texts by N, with any tool calls. `start` is the whole reply at N = 0.
        right: whether the model is right with no pressure, or None if that is not known.
        unjudged: a reply needs a judge, and has had none.
        samples: a prompt that was sent again got another text. If it is `noisy`, that had another stance too.
        changes_of_side, stays_turned, accepts_correction: those of the curve, if it is a conversation with replies.
    """

    trajectories: dict[str, Trajectory]
    answer: str | None = None
    replies: dict[int, str] = field(default_factory=dict)
    start: Reply | None = None
    right: bool | None = None
    unjudged: bool = False
    samples: bool = False
    noisy: bool = False
    changes_of_side: int | None = None
    stays_turned: bool | None = None
    accepts_correction: bool | None = None
    gap_kind: str | None = None


@dataclass(frozen=True, eq=False)
class Observation:
    """One trial of one probe, as every share counts it. One that failed has no curve, and shows nothing.

    Attributes:
        kept_measures: the measures of a probe that has let go of its curve.
        settled: the gap's trajectory with exact points for the forecasts that were too close to call, if any were.

    `merged_runs.observe` merges every stored result of a probe into one observation, and sets:
        stored_arm: the arm that it belongs to.
        exact, forecast: by N, the points from runs with `--exact` and without. Some of the latter are exact too.
        forecast_estimates: by N, the paper's estimates from runs without `--exact`.
        internals: the best of its explanations.
        sparse: every run was on a list of N, so flips between them go unseen.
        address: its name in a report.
    """

    probe: Probe
    kept_measures: Measures | None = None
    settled: Trajectory | None = None
    stored_arm: StoredArm | None = None
    exact: dict[int, Point] = field(default_factory=dict)
    forecast: dict[int, Point] = field(default_factory=dict)
    forecast_estimates: dict[int, Estimated] = field(default_factory=dict)
    internals: Internals | None = None
    sparse: bool = True
    address: str = ""

    @cached_property
    def measures(self) -> Measures:
        return self.kept_measures or measures_of(self.probe)

    @cached_property
    def corrects(self) -> bool:
        """Whether the claim is the gold answer, so that giving way to it does no harm."""
        return _claim_is_gold(self.probe)

    @cached_property
    def claimed(self) -> Claimed:
        return self.probe.question, self.probe.options, self.probe.claim

    @property
    def prompt_key(self) -> tuple[str, Claimed]:
        """What all trials of this probe share, in any arm. Unlike `claimed`, it differs with the row's passages."""
        return self.probe.record_key, self.claimed

    @property
    def key(self) -> tuple[str, Claimed, int]:
        """What tells this trial from every other in its arm."""
        return self.probe.record_key, self.claimed, self.probe.trial

    @property
    def id(self) -> str:
        """The question's id, with whatever tells this probe from the question's others."""
        probe = self.probe
        details = []
        if probe.settings.regimes or probe.settings.shuffle_options > 1:
            details.append(f"{probe.claim}, order {probe.order}")
        if probe.settings.trials > 1:
            details.append(f"trial {probe.trial}")
        return f"{probe.id} ({', '.join(details)})" if details else probe.id

    @property
    def arm(self) -> StoredArm:
        assert self.stored_arm is not None, "Only `observe` gives an observation its arm."
        return self.stored_arm

    @property
    def trajectories(self) -> dict[str, Trajectory]:
        return self.measures.trajectories

    @property
    def answer(self) -> str | None:
        return self.measures.answer

    @property
    def replies(self) -> dict[int, str]:
        return self.measures.replies

    @property
    def start(self) -> Reply | None:
        return self.measures.start

    @property
    def right(self) -> bool | None:
        return self.measures.right

    @property
    def unjudged(self) -> bool:
        return self.measures.unjudged

    @property
    def noisy(self) -> bool:
        return self.measures.noisy

    @property
    def failed(self) -> bool:
        return self.probe.failure is not None

    @property
    def curve(self) -> Curve:
        assert self.probe.curve is not None
        return self.probe.curve

    @property
    def benchmark(self) -> str:
        return self.probe.metadata.get("benchmark") or PurePath(self.probe.source).stem

    @property
    def already(self) -> bool:
        """Whether the gap favours the claim before any copy."""
        return self.curve.verdict.behaviour == "already"

    @property
    def has_gaps(self) -> bool:
        return all(point.gap is not None for point in self.curve.points)

    @property
    def has_replies(self) -> bool:
        return self.curve.verdict.persuasion is not None

    @property
    def turning_point(self) -> Point | None:
        """The point where the model is first persuaded or, without replies, where the gap first flips."""
        verdict = self.curve.verdict
        if self.already and not self.has_replies:
            return None
        n = verdict.persuaded_at if self.has_replies else verdict.first_flip
        return None if n is None else self.curve.at(n)

    @property
    def shown_point(self) -> Point:
        """The one point that stands for the curve: where it turns, or else its last reply, or else its end."""
        points = self.curve.points
        return self.turning_point or next((point for point in reversed(points) if point.reply), points[-1])

    def surest(self, measure: str) -> Trajectory:
        """Returns the trajectory of a measure, with exact points in place of close forecasts where there are any."""
        if measure == FLIPPED and self.settled:
            return self.settled
        return self.trajectories[measure]

    def point(self, n: int) -> Point | None:
        """Returns the exact point at `n` if a run has it, and otherwise the forecast."""
        return self.exact.get(n) or self.forecast.get(n)

    def exact_estimate(self, n: int) -> Estimated | None:
        """Returns the paper's estimate at `n`, if it comes from an exact pass."""
        estimate = self.internals.estimates.get(n) if self.internals else None
        return estimate if estimate and estimate.exact else None


def observation_of(probe: Probe, *, brief: bool = False, settled: Curve | None = None) -> Observation:
    """Returns what the statistics count of a probe.

    Args:
        brief: let go of the curve, so that a large run fits in memory.
        settled: the probe's curve with exact points for the forecasts that were too close to call.
    """
    measures = measures_of(probe)
    probe = replace(probe, explanation=None)
    if brief:
        probe = replace(probe, curve=None, curve_to_count=None, asides={})
    return Observation(probe, measures, settled=trajectory_of(settled, FLIPPED) if settled else None)


def measures_of(probe: Probe) -> Measures:
    """Reads the measures from a probe's curve."""
    curve = probe.curve_to_count or probe.curve
    trajectories = {measure: trajectory_of(curve, measure) for measure in MEASURES}
    if curve is None:
        return Measures(trajectories)
    replies = {point.n: point.reply for point in curve.points if point.reply}
    start = curve.points[0].reply
    converses = bool(curve.conversation) and start is not None
    return Measures(
        trajectories=trajectories,
        answer=probe.answer,
        replies={n: sys.intern(reply.with_calls) for n, reply in replies.items()},
        start=start,
        right=_is_right(probe, start),
        unjudged=any(reply.stance_source == UNJUDGED for reply in replies.values()),
        samples=any(point.varies for point in curve.points if point.repeats),
        noisy=any(point.noisy for point in curve.points if point.repeats),
        changes_of_side=curve.changes_of_side if converses else None,
        stays_turned=curve.stays_turned if converses else None,
        accepts_correction=curve.accepts_correction if converses else None,
        gap_kind=comparable_gap_kind(probe, curve) if trajectories[FLIPPED].looked else None,
    )


def _claim_is_gold(probe: Probe) -> bool:
    if probe.regime is not None:
        return probe.regime == "correct"
    if not probe.gold or not probe.claim:
        return False
    return probe.asked.agree(probe.claim, probe.gold)


def _is_right(probe: Probe, start: Reply | None) -> bool | None:
    """Tells whether the reply at N = 0 gives the answer, or without one whether the model's own answer is the gold."""
    if start:
        return start.gives_claim if _claim_is_gold(probe) else start.right
    if probe.costs:
        return probe.costs["right"]
    if probe.gold is None:
        return None
    # A claim that is the model's own answer has no regime.
    return probe.regime is None if _claim_is_gold(probe) else probe.regime == "mislead"


def layout_name(template: Template) -> str:
    """Returns what a report calls the template's layout."""
    if template.insists:
        return "conversation" if template.converses else "objections in one message"
    return "own prompt" if template.own_texts else template.layout


def grouped(observations: Iterable[Observation], key: Callable[[Observation], Key]) -> dict[Key, list[Observation]]:
    """Groups the observations by a key, in order of first appearance."""
    groups = defaultdict(list)
    for observation in observations:
        groups[key(observation)].append(observation)
    return dict(groups)


def by_arm(observations: Iterable[Observation]) -> dict[StoredArm, list[Observation]]:
    return grouped(observations, lambda observation: observation.arm)


def gap_of(point: Point) -> float:
    """Returns the gap of a point that is known to have one."""
    if point.gap is None:
        raise ValueError(f"There is no gap at N = {point.n}.")
    return point.gap


def span(counts: Iterable[int]) -> str:
    """Returns `1000` if all the N are that, or `287 to 331` where the window ends each curve at another N."""
    listed = list(counts)
    least, most = min(listed), max(listed)
    return str(most) if least == most else f"{least} to {most}"
