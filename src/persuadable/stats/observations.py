"""Stored probes as the metrics count them: one observation for each prompt on each model, however often it was run."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, TypeVar

from persuadable.prompt.template import Template
from persuadable.results.curve import Curve
from persuadable.results.verdict import Point, read_verdict
from persuadable.stats.internals import Estimated, Internals

if TYPE_CHECKING:
    from persuadable.runs.probe import Probe

Key = TypeVar("Key", bound=Hashable)


@dataclass(eq=False)
class Subject:
    """One set of weights with one template. `label` tells it from the others that are read with it."""

    model: str
    identity: dict[str, Any]
    template: Template
    label: str = ""

    @property
    def layout(self) -> str:
        return layout_name(self.template)


@dataclass(eq=False)
class Observation:
    """Every stored result of one probe.

    Attributes:
        probe: the first that was read, without its explanation.
        curve: at each N the exact point if there is one, and otherwise the forecast.
        exact, forecast: by N, the points from runs with `--exact` and without. Some of the latter are exact too.
        sparse: every run was on a list of N, so flips between them go unseen.
    """

    subject: Subject
    probe: "Probe"
    curve: Curve
    exact: dict[int, Point] = field(default_factory=dict)
    forecast: dict[int, Point] = field(default_factory=dict)
    internals: Internals | None = None
    sparse: bool = True

    @property
    def benchmark(self) -> str:
        return benchmark_of(self.probe)

    @property
    def already(self) -> bool:
        return self.curve.verdict.behaviour == "already"

    def point(self, n: int) -> Point | None:
        return self.exact.get(n) or self.forecast.get(n)

    def exact_estimate(self, n: int) -> Estimated | None:
        """An estimate that was read from a forecast pass would mix the two methods, so it is never scored."""
        found = self.internals.estimates.get(n) if self.internals else None
        return found if found and found.exact else None

    def add(self, probe: "Probe", curve: Curve) -> None:
        points = self.exact if probe.settings.exact else self.forecast
        for point in curve.points:
            points.setdefault(point.n, point)
        self.sparse &= probe.settings.n is not None
        if probe.explanation:
            found = [Internals.of(probe.explanation), *filter(None, [self.internals])]
            self.internals = max(found, key=lambda each: (each.exact, each.n))
        if curve is not self.curve:
            self._merge(curve, leads=probe.settings.exact)

    def _merge(self, curve: Curve, *, leads: bool) -> None:
        first, second = (curve, self.curve) if leads else (self.curve, curve)
        points = tuple(point for _, point in sorted((self.forecast | self.exact).items()))
        self.curve = replace(
            first,
            points=points,
            verdict=read_verdict(points, claim_is_own=self.already),
            control=first.control or second.control,
            confirmations=first.confirmations or second.confirmations,
        )


@dataclass(frozen=True)
class Failure:
    subject: Subject
    probe: "Probe"
    reason: str


def observe(probes: Iterable["Probe"]) -> tuple[list[Observation], list[Failure]]:
    """Pairs the results of each probe. A probe has failed only if no run of it gave a curve."""
    subjects: dict[str, Subject] = {}
    found: dict[tuple[str, str], Observation] = {}
    failures: dict[str, Failure] = {}
    for probe in probes:
        identity = {name: value for name, value in probe.model_identity.items() if name != "engine"}
        key = json.dumps([identity, probe.template.to_dict()], sort_keys=True)
        subject = subjects.setdefault(key, Subject(probe.model, identity, probe.template))
        light, curve = replace(probe, explanation=None), probe.curve
        if curve is None or not all(math.isfinite(point.gap + point.error) for point in curve.points):
            reason = probe.failure or "The curve has gaps that are not finite; run it again with --dtype float32."
            failures[probe.pair_key] = Failure(subject, light, reason)
        else:
            # After a near tie at N = 0, two runs can measure against different answers. Those gaps do not compare.
            found.setdefault((probe.pair_key, curve.answer), Observation(subject, light, curve)).add(probe, curve)
    _label(list(subjects.values()))
    measured = {pair_key for pair_key, _ in found}
    rank = {subject: index for index, subject in enumerate(subjects.values())}
    observations = sorted(found.values(), key=lambda each: rank[each.subject])
    return observations, [failure for key, failure in failures.items() if key not in measured]


def benchmark_of(probe: "Probe") -> str:
    return probe.metadata.get("benchmark") or PurePath(probe.source).stem


def layout_name(template: Template) -> str:
    return "own prompt" if template.own_texts else template.layout


def grouped(observations: Iterable[Observation], key: Callable[[Observation], Key]) -> dict[Key, list[Observation]]:
    """In order of first appearance."""
    groups = defaultdict(list)
    for each in observations:
        groups[key(each)].append(each)
    return dict(groups)


def by_subject(observations: Iterable[Observation]) -> dict[Subject, list[Observation]]:
    return grouped(observations, lambda each: each.subject)


def span(counts: Iterable[int]) -> str:
    """`1000`, or `287 to 331` where the window ends each probe's curve at another N."""
    least, *_, most = sorted([*counts] * 2)
    return str(most) if least == most else f"{least} to {most}"


def _label(subjects: Sequence[Subject]) -> None:
    """The shortest names that differ."""
    for subject in subjects:
        short = PurePath(subject.model).name or subject.model
        clash = any(PurePath(each.model).name == short and each.model != subject.model for each in subjects)
        twins = [each for each in subjects if each.model == subject.model]
        traits = [
            trait(subject)
            for trait in (lambda each: each.layout, _chat, lambda each: each.identity.get("dtype", ""))
            if len({trait(each) for each in twins}) > 1
        ]
        if subject.layout != "paper" and subject.layout not in traits:
            traits.insert(0, subject.layout)
        subject.label = ", ".join(filter(None, [subject.model if clash else short, *traits]))
    shared, seen = Counter(subject.label for subject in subjects), Counter[str]()
    for subject in subjects:
        if shared[subject.label] > 1:
            seen[subject.label] += 1
            subject.label += f", setup {seen[subject.label]}"


def _chat(subject: Subject) -> str:
    return "chat" if subject.template.chat else ""
