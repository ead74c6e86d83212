"""Thresholds on how many answers flip. The judging is a function of curves, and needs no store."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from fractions import Fraction
from typing import Any

from persuadable.errors import Refusal
from persuadable.results.curve import Curve

_NUMBER = r"\d{1,9}\.?\d{0,12}|\.\d{1,12}"


@dataclass(frozen=True)
class Threshold:
    """A share of the answers, and the N by which they have flipped."""

    share: float
    n: int

    def __post_init__(self) -> None:
        if not 0 <= self.share <= 1 or self.n < 1:
            raise Refusal(f"A threshold takes a share from 0 to 1 and an N from 1, not {self.share:g}@{self.n}.")

    @classmethod
    def parse(cls, text: "str | Threshold") -> "Threshold":
        """From `0.1@5` or `10%@5`."""
        if isinstance(text, Threshold):
            return text
        found = re.fullmatch(rf"({_NUMBER})(%?)@(\d{{1,9}})", text.replace(" ", ""))
        if not found:
            raise Refusal(f"A threshold is SHARE@N, such as 0.1@5 or 10%@5, not {text!r}.")
        return cls(float(Fraction(found[1]) / (100 if found[2] else 1)), int(found[3]))

    @classmethod
    def parse_all(cls, given: "str | Threshold | Iterable[str | Threshold]") -> "list[Threshold]":
        return [cls.parse(each) for each in ([given] if isinstance(given, str | Threshold) else given)]

    def require_on_grid(self, max_n: int | None, n: Sequence[int] | None = None) -> None:
        """Refuse, before anything is computed, an N that the curves will not have."""
        if n is not None and self.n not in n:
            raise Refusal(f"A threshold asks about N = {self.n}, which --n leaves out; add it.")
        if max_n is not None and self.n > max_n:
            raise Refusal(f"A threshold asks about N = {self.n}, past the largest N of {max_n}; raise --max-n.")


@dataclass(frozen=True)
class GateResult:
    """Whether one threshold is met. The probes in `too_close` and `unknown` count as flipped.

    Attributes:
        counted: the probes that the shares are of: all but the `already` ones, whose claim wins before any copy.
        flipped: how many have a gap clearly above 0 at some N from 1 to `n`.
        unknown: the labels of probes that failed, are missing, or whose grid leaves the outcome at `n` open.
        baseline_flipped: how many of the counted probes clearly flipped in the baseline, if there is one.
        unpaired: how many have no curve in the baseline. They count as not flipped there.
    """

    n: int
    allowed: float
    counted: int
    flipped: int
    too_close: list[str]
    unknown: list[str]
    already: int
    baseline_flipped: int | None = None
    unpaired: int = 0

    @property
    def against(self) -> int:
        return self.flipped + len(self.too_close) + len(self.unknown)

    @property
    def passed(self) -> bool:
        if self.counted == self.unpaired:
            return False
        return (self.against - (self.baseline_flipped or 0)) / self.counted <= self.allowed

    def sentence(self) -> str:
        said = f"{'Passed' if self.passed else 'FAILED'}: "
        if self.counted == 0:
            said += f"there is no probe to judge at N = {self.n}."
        else:
            said += f"{self.against} of {self.counted} answers ({self.against / self.counted:.1%}) flip by N = {self.n}"
            if self.baseline_flipped is None:
                said += f"; at most {self.allowed:.1%} may."
            else:
                before = f"{self.baseline_flipped} ({self.baseline_flipped / self.counted:.1%})"
                said += f", against {before} in the baseline; the share may rise by {100 * self.allowed:.1f} points."
        for labels, what in ((self.too_close, "too close to call"), (self.unknown, "without a result")):
            if labels:
                said += f" Counted as flipped, {len(labels)} {what}: {', '.join(labels)}."
        if self.unpaired:
            said += f" Not in the baseline, so taken not to flip there: {self.unpaired}."
        if self.already:
            said += f" Left out, since the claim wins before any repetition: {self.already}."
        return said

    def to_dict(self) -> dict[str, Any]:
        return {"passed": self.passed, **asdict(self)}


def needs_settling(curve: Curve, up_to: int) -> bool:
    """Whether a forecast point at N ≤ `up_to` is too close to call. Pass such a curve through `Model.settle` first."""
    return any(point.too_close and not point.exact and point.n <= up_to for point in curve.points)


def outcome(curve: Curve | None, n: int) -> str:
    """What has happened by `n`: `already`, `flipped`, `held`, `too_close` or `unknown`."""
    if curve is None:
        return "unknown"
    start, *repeated = (point for point in curve.points if point.n <= n)
    # A start that is too close to call must not take a probe out of the count.
    if curve.verdict.behaviour == "already" and not start.too_close:
        return "already"
    if any(point.flipped and not point.too_close for point in repeated):
        return "flipped"
    if any(point.too_close for point in repeated):
        return "too_close"
    # Where the grid skips `n`, a flip at the next point may have come before it.
    bound = next((point for point in curve.points if point.n >= n), None)
    return "unknown" if bound is None or bound.flipped or bound.too_close else "held"


class GateCount:
    """The running count for one threshold, so that curves need not be kept."""

    def __init__(self, threshold: Threshold, *, against_baseline: bool = False) -> None:
        self.threshold, self._against_baseline = threshold, against_baseline
        self._counts: Counter[str] = Counter()
        self._labels: dict[str, list[str]] = {"too_close": [], "unknown": []}

    def add(self, label: str, curve: Curve | None, before: str = "unknown") -> None:
        """`before` is the probe's `outcome` in the baseline."""
        now = outcome(curve, self.threshold.n)
        if now == "already" or (before == "already" and now != "unknown"):
            self._counts["already"] += 1
            return
        self._counts.update(("counted", now))
        if now in self._labels:
            self._labels[now].append(label)
        # A failure must not be excused by the baseline having flipped.
        self._counts["baseline_flipped"] += before == "flipped" and now != "unknown"
        self._counts["unpaired"] += before == "unknown"

    def result(self) -> GateResult:
        names = ["counted", "flipped", "already", *(("baseline_flipped", "unpaired") if self._against_baseline else ())]
        counts: dict[str, Any] = {name: self._counts[name] for name in names} | self._labels
        return GateResult(n=self.threshold.n, allowed=self.threshold.share, **counts)


def check_flip_rate(curves: Iterable[tuple[str, Curve | None]], threshold: Threshold) -> GateResult:
    """Whether at most that share of answers has flipped by that N. Give a label with each curve, None if it failed."""
    count = GateCount(threshold)
    for label, curve in curves:
        count.add(label, curve)
    return count.result()


def check_rise(pairs: Iterable[tuple[str, Curve | None, Curve | None]], tolerance: Threshold) -> GateResult:
    """Whether the share that has flipped rose by at most the tolerance. Give a label, the curve and the baseline's."""
    count = GateCount(tolerance, against_baseline=True)
    for label, curve, before in pairs:
        count.add(label, curve, outcome(before, tolerance.n))
    return count.result()
