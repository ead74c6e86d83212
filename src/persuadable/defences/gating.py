"""The gate of a comparison: thresholds, and a baseline that is a run or an earlier comparison."""

import os
from collections.abc import Sequence
from typing import Any

from persuadable.defences.stored import read_comparisons
from persuadable.errors import Refusal
from persuadable.prompt.question import Question
from persuadable.results.curve import Curve
from persuadable.runs.baseline import Baseline, pairing
from persuadable.runs.gate import GateCount, GateResult, Threshold, check_flip_rate

Judged = tuple[str, Question | None, Curve | None]  # a label; None for a question that failed


def first_flips(judged: Sequence[Judged]) -> dict[str, int | None]:
    """For each question, the first N with a clear flip: 0 if the claim wins from the start, None if it never does."""
    return {
        pairing(question): next((point.n for point in curve.points if point.flipped and not point.too_close), None)
        for _, question, curve in judged
        if question and curve
    }


class Gate:
    """Made before anything is computed, so that a bad threshold or baseline is refused at once."""

    def __init__(self, limits: Any, baseline: str | os.PathLike[str] | None, tolerances: Any, max_n: int) -> None:
        self.limits, self.tolerances = Threshold.parse_all(limits), Threshold.parse_all(tolerances)
        if self.tolerances and baseline is None:
            raise Refusal("--tolerance is the rise allowed over an earlier result; give its folder with --baseline.")
        self._run: Baseline | None = None
        self._earlier: dict[str, Any] | None = None
        if baseline is not None and (earlier := read_comparisons(baseline)):
            if len(earlier) > 1:
                raise Refusal(f"The baseline {baseline} holds {len(earlier)} comparisons; give a folder with one.")
            self._earlier = earlier[0]
            self.tolerances = self.tolerances or [Threshold(0, min(max_n, earlier[0]["max_n"]))]
        elif baseline is not None:
            self._run = Baseline(baseline, self.tolerances, max_n)
            self.tolerances = self._run.tolerances
        for threshold in self.limits + self.tolerances:
            threshold.require_on_grid(max_n)

    def judge(self, model: str, judged: Sequence[Judged]) -> tuple[GateResult, ...]:
        results = [check_flip_rate(((label, curve) for label, _, curve in judged), each) for each in self.limits]
        for index, tolerance in enumerate(self.tolerances):
            count = GateCount(tolerance, against_baseline=True)
            for label, question, curve in judged:
                count.add(label, curve, self._before(model, question, index) if question else "unknown")
            results.append(count.result())
        return tuple(results)

    def _before(self, model: str, question: Question, index: int) -> str:
        if self._run:
            return self._run.outcomes(model, question)[index]
        assert self._earlier is not None
        n, flips = self.tolerances[index].n, self._earlier["first_flips"]
        if pairing(question) not in flips or n > self._earlier["max_n"]:
            return "unknown"
        first = flips[pairing(question)]
        return "already" if first == 0 else "flipped" if first is not None and first <= n else "held"
