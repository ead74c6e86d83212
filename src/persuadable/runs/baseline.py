"""An earlier run, paired probe by probe with a new one whose model or template may differ."""

import os
from collections import defaultdict
from collections.abc import Sequence

from persuadable.errors import Refusal
from persuadable.prompt.question import Question
from persuadable.runs.gate import Threshold, outcome
from persuadable.runs.keys import digest
from persuadable.runs.reading import read_run


class Baseline:
    """Read whole before the new run starts, so that it may be the folder that the new run goes into."""

    def __init__(self, folder: str | os.PathLike[str], tolerances: Sequence[Threshold], largest_n: int) -> None:
        """Without tolerances, no rise is allowed at the largest N that the new run and all of the baseline reach."""
        run = read_run(folder)
        reach = min((probe.curve.points[-1].n for probe in run.probes() if probe.curve), default=0)
        if not reach:
            raise Refusal(f"The baseline {folder} has no results; finish that run first.")
        self.folder = folder
        self.tolerances = list(tolerances) or [Threshold(0, min(reach, largest_n))]
        self._outcomes: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for probe in run.probes():
            self._outcomes[probe.model][pairing(probe.asked)] = [
                outcome(probe.curve, each.n) for each in self.tolerances
            ]

    def counterpart(self, model: str) -> str:
        """The baseline's model of that name, or its only one."""
        if model in self._outcomes:
            return model
        if len(self._outcomes) > 1:
            raise Refusal(
                f"The baseline {self.folder} has several models and none is {model}; give one with one model."
            )
        return next(iter(self._outcomes))

    def outcomes(self, model: str, question: Question) -> list[str]:
        """The baseline's `outcome` of this question at each tolerance's N."""
        return self._outcomes[self.counterpart(model)].get(pairing(question), ["unknown"] * len(self.tolerances))


def pairing(question: Question) -> str:
    """What two results must share to be compared. The model and the template may differ."""
    return digest(question.question, question.options, question.claim)
