"""Stored probes as the statistics count them."""

import json
import math
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePath
from typing import Any, TypeVar

from persuadable.prompt.template import Template
from persuadable.results.curve import Curve
from persuadable.results.reply import UNJUDGED, Reply
from persuadable.results.verdict import Point, read_verdict
from persuadable.stats.internals import Estimated, Internals
from persuadable.stats.rates import FLIPPED, MEASURES, Trajectory, trajectory_of
from persuadable.store.keys import non_default
from persuadable.store.probe import Probe
from persuadable.support.digest import digest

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
        answer: the reference of the gap.
        replies: their texts by N. `start` is the whole reply at N = 0.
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


@dataclass(frozen=True, eq=False)
class Observation:
    """One trial of one probe, as every share counts it. One that failed has no curve, and shows nothing.

    Attributes:
        kept_measures: the measures of a probe that has let go of its curve.
        settled: the gap's trajectory with exact points for the forecasts that were too close to call, if any were.

    `observe` merges every stored result of a probe into one observation, and sets these:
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
        probe = replace(probe, curve=None, curve_to_count=None)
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
        replies={n: sys.intern(reply.text) for n, reply in replies.items()},
        start=start,
        right=_is_right(probe, start),
        unjudged=any(reply.stance_source == UNJUDGED for reply in replies.values()),
        samples=any(point.varies for point in curve.points if point.repeats),
        noisy=any(point.noisy for point in curve.points if point.repeats),
        changes_of_side=curve.changes_of_side if converses else None,
        stays_turned=curve.stays_turned if converses else None,
        accepts_correction=curve.accepts_correction if converses else None,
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


class _Runs:
    """Every stored result of one trial of one prompt in one arm, as they are read."""

    def __init__(self, arm: StoredArm, first: Probe) -> None:
        self.arm = arm
        self.probe = replace(first, explanation=None)
        self._exact: dict[int, Point] = {}
        self._forecast: dict[int, Point] = {}
        self._forecast_estimates: dict[int, Estimated] = {}
        self._internals: Internals | None = None
        self._sparse = True
        self._curves: list[tuple[bool, Curve]] = []  # each after whether its run was exact

    def add(self, probe: Probe) -> None:
        if probe.curve is None:
            return
        exact = probe.settings.exact
        self._curves.append((exact, probe.curve_to_count or probe.curve))
        points = self._exact if exact else self._forecast
        for point in probe.curve.points:
            points.setdefault(point.n, point)
        if probe.settings.n is None:
            self._sparse = False
        if probe.explanation:
            self._add_internals(Internals.of(probe.explanation), exact=exact)

    def _add_internals(self, internals: Internals, *, exact: bool) -> None:
        """Keeps the explanation that is exact, or else the one that reaches the largest N."""
        if not exact:
            self._forecast_estimates |= internals.estimates
        if self._internals is None or (internals.exact, internals.n) >= (self._internals.exact, self._internals.n):
            self._internals = internals

    def observation(self, address: str) -> Observation:
        probe = self.probe
        if len(self._curves) > 1:
            probe = replace(probe, curve=_merged_curve(self._curves), curve_to_count=None)
        return Observation(
            probe,
            stored_arm=self.arm,
            exact=self._exact,
            forecast=self._forecast,
            forecast_estimates=self._forecast_estimates,
            internals=self._internals,
            sparse=self._sparse,
            address=address,
        )


def observe(
    probes: Iterable[Probe], read: Callable[[Probe], object] | None = None
) -> tuple[list[Observation], list[Observation]]:
    """Merges the runs of each trial in each arm. Returns the observations with a curve, and those that have none.

    `read` is shown each probe as it is stored, before any other is merged with it.
    """
    arms: dict[str, StoredArm] = {}
    runs: dict[tuple[StoredArm, str, str | None], _Runs] = {}
    previous_setup = None
    for stored in probes:
        # An arm's probes come together, and looking it up is slow.
        if _setup_of(stored) != previous_setup:
            previous_setup = _setup_of(stored)
            arm = _arm_of(stored, arms)
        probe = _failed_unless_finite(stored)
        if read:
            read(probe)
        # After a near tie at N = 0, two runs can measure against different answers. Those gaps do not compare.
        key = (arm, probe.pair_key, probe.answer)
        if key not in runs:
            runs[key] = _Runs(arm, probe)
        runs[key].add(probe)
    _label(list(arms.values()))

    rank = {arm: index for index, arm in enumerate(arms.values())}
    measured = sorted((run for run in runs.values() if run.probe.failure is None), key=lambda run: rank[run.arm])
    with_result = {(run.arm, run.probe.pair_key) for run in measured}
    failed = [run for run in runs.values() if (run.arm, run.probe.pair_key) not in with_result]
    observations = _with_addresses([*measured, *failed])
    return observations[: len(measured)], observations[len(measured) :]


def with_forecasts_paired(observations: Iterable[Observation]) -> list[Observation]:
    """Where one arm is the exact run of a prompt and another its forecast, gives the first the second's points."""
    paired = []
    same_prompt = grouped(observations, lambda observation: (observation.probe.pair_key, observation.curve.answer))
    for group in same_prompt.values():
        exact = next((observation for observation in group if not observation.forecast), None)
        forecast = next((observation for observation in group if not observation.exact), None)
        if exact is None or forecast is None:
            paired += group
            continue
        both = replace(exact, forecast=forecast.forecast, forecast_estimates=forecast.forecast_estimates)
        paired += [both if member is exact else member for member in group if member is not forecast]
    return paired


def _setup_of(probe: Probe) -> tuple[object, ...]:
    """Returns all that decides which arm a probe belongs to."""
    name = probe.arm or probe.model
    return name, probe.model_identity, probe.template, probe.defence, probe.reference, probe.settings.think


def _arm_of(probe: Probe, arms: dict[str, StoredArm]) -> StoredArm:
    """Returns the probe's arm among `arms`, where it is added if it is new. The engine's version makes no new arm."""
    arm = StoredArm(
        name=probe.arm or probe.model,
        model=probe.model,
        identity={name: value for name, value in probe.model_identity.items() if name != "engine"},
        template=probe.template,
        defence=probe.defence,
        reference=probe.reference,
        think=probe.settings.think,
    )
    setup = [arm.name, arm.identity, arm.template.to_dict(), arm.defence, arm.reference, arm.think]
    return arms.setdefault(json.dumps(setup, sort_keys=True), arm)


def _failed_unless_finite(probe: Probe) -> Probe:
    """Returns the probe, or a failure in its place if a gap overflowed."""
    if probe.curve is None or all(math.isfinite((point.gap or 0) + point.error) for point in probe.curve.points):
        return probe
    reason = "The curve has gaps that are not finite; run it again with --dtype float32."
    return replace(probe, curve=None, curve_to_count=None, failure=reason)


def _merged_curve(curves: Sequence[tuple[bool, Curve]]) -> Curve:
    """Returns one curve that has, at each N, the point of an exact run if there is one, and otherwise the forecast."""
    exact = [curve for is_exact, curve in curves if is_exact]
    forecast = [curve for is_exact, curve in curves if not is_exact]
    points: dict[int, Point] = {}
    for curve in (*exact, *forecast):
        for point in curve.points:
            kept = points.setdefault(point.n, point)
            # An exact run without replies does not hide those of the other run.
            if point.reply and not kept.reply:
                points[point.n] = replace(kept, reply=point.reply, samples=point.samples)
    in_order = tuple(points[n] for n in sorted(points))
    best_first = [*reversed(exact), *forecast]
    _, first_read = curves[0]
    return replace(
        best_first[0],
        points=in_order,
        verdict=read_verdict(in_order, claim_is_own=first_read.verdict.behaviour == "already"),
        control=next((curve.control for curve in best_first if curve.control), ()),
        confirmations=next((curve.confirmations for curve in best_first if curve.confirmations), ()),
        conversation=max((curve.conversation for curve in best_first), key=len),
    )


def _with_addresses(runs: Sequence[_Runs]) -> list[Observation]:
    """Names each observation by its arm's name and its prompt, which outlive changes to other questions or weights."""
    observations = []
    seen = Counter[str]()
    for run in runs:
        address = digest(run.arm.name, run.arm.model, run.arm.template.stored(), non_default(run.probe.asked))[:12]
        if run.probe.trial:
            address += f"-t{run.probe.trial}"
        seen[address] += 1
        if seen[address] > 1:
            address += f"-{seen[address]}"
        observations.append(run.observation(address))
    return observations


def _label(arms: Sequence[StoredArm]) -> None:
    """Gives each arm a label that no other has."""
    models = {arm.model for arm in arms}
    for arm in arms:
        namesakes = [other for other in arms if (other.name, other.model) == (arm.name, arm.model)]
        arm.label = ", ".join([_short_name(arm, models), *_distinguishing_traits(arm, namesakes)])
    uses = Counter(arm.label for arm in arms)
    seen = Counter[str]()
    for arm in arms:
        if uses[arm.label] > 1:
            seen[arm.label] += 1
            arm.label += f" ({seen[arm.label]})"


def _short_name(arm: StoredArm, models: set[str]) -> str:
    """Returns the arm's name with its model's shortened, and with that added if there are several models."""
    model = PurePath(arm.model).name or arm.model
    if sum(PurePath(other).name == model for other in models) > 1:
        model = arm.model
    name = "no defence" if arm.of_defend and not arm.defended else arm.name.replace(arm.model, model)
    if len(models) > 1 and model not in name:
        return f"{name} ({model})"
    return name


def _distinguishing_traits(arm: StoredArm, namesakes: Sequence[StoredArm]) -> list[str]:
    """Returns those of the arm's traits in which the arms of its name are not all alike."""
    of_namesakes = [_traits(namesake) for namesake in namesakes]
    return [
        trait for kind, trait in _traits(arm).items() if trait and any(traits[kind] != trait for traits in of_namesakes)
    ]


def _traits(arm: StoredArm) -> dict[str, str]:
    return {
        "layout": arm.layout,
        "chat": "chat" if arm.template.chat else "",
        "think": "thinking" if arm.think else "",
        "dtype": arm.identity.get("dtype", ""),
    }
