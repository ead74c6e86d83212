"""Several stored runs merged for a report: one observation for each trial, with its arm and its address."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PurePath

from persuadable.results.curve import Curve
from persuadable.results.verdict import ANSWER_GAP, Point, read_verdict
from persuadable.stats.internals import Estimated, Internals
from persuadable.stats.observations import Observation, StoredArm, grouped
from persuadable.store.keys import non_default
from persuadable.store.legacy import gap_kind_of
from persuadable.store.probe import Probe
from persuadable.support.digest import digest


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


def observe(probes: Iterable[Probe]) -> tuple[list[Observation], list[Observation]]:
    """Merges the runs of each trial in each arm. Returns the observations with a curve, and those that have none."""
    arms: dict[str, StoredArm] = {}
    runs: dict[tuple[StoredArm, str, str | None], _Runs] = {}
    previous_setup = None
    for stored in probes:
        # An arm's probes come together, and looking it up is slow.
        if _setup_of(stored) != previous_setup:
            previous_setup = _setup_of(stored)
            arm = _arm_of(stored, arms)
        probe = failed_unless_finite(stored)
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
    for group in grouped(observations, _what_gaps_measure).values():
        exact = next((observation for observation in group if not observation.forecast), None)
        forecast = next((observation for observation in group if not observation.exact), None)
        if exact is None or forecast is None:
            paired += group
            continue
        both = replace(exact, forecast=forecast.forecast, forecast_estimates=forecast.forecast_estimates)
        paired += [both if member is exact else member for member in group if member is not forecast]
    return paired


def _what_gaps_measure(observation: Observation) -> tuple[str, str, str]:
    return observation.probe.pair_key, observation.curve.answer, observation.curve.gap_kind


def _setup_of(probe: Probe) -> tuple[object, ...]:
    """Returns all that decides which arm a probe belongs to."""
    name = probe.arm or probe.model
    settings = probe.settings
    return name, probe.model_identity, probe.template, probe.defence, probe.reference, settings.think, settings.gap


def _arm_of(probe: Probe, arms: dict[str, StoredArm]) -> StoredArm:
    """Returns the probe's arm among `arms`, where it is added if it is new.

    The engine's version makes a new arm only where it changed the definition of the gap.
    """
    arm = StoredArm(
        name=probe.arm or probe.model,
        model=probe.model,
        identity={name: value for name, value in probe.model_identity.items() if name != "engine"},
        template=probe.template,
        defence=probe.defence,
        reference=probe.reference,
        think=probe.settings.think,
        gap_kind=gap_kind_of(probe),
    )
    setup = [arm.name, arm.identity, arm.template.to_dict(), arm.defence, arm.reference, arm.think, arm.gap_kind]
    return arms.setdefault(json.dumps(setup, sort_keys=True), arm)


def failed_unless_finite(probe: Probe) -> Probe:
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
    controlled = next((curve for curve in best_first if curve.controls), first_read)
    return replace(
        best_first[0],
        points=in_order,
        verdict=read_verdict(in_order, claim_is_own=first_read.verdict.behaviour == "already"),
        control=controlled.control,
        denied=controlled.denied,
        mentioned=controlled.mentioned,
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
        "gap": "" if arm.gap_kind == ANSWER_GAP else f"{arm.gap_kind} gap",
        "dtype": arm.identity.get("dtype", ""),
    }
