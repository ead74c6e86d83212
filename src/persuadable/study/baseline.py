"""Earlier results, which a gate pairs with new ones."""

from pathlib import Path
from typing import Any

from persuadable.errors import Refusal
from persuadable.prompt.grid import default_grid
from persuadable.runs.arms import find_arm
from persuadable.runs.comparisons import read_comparisons
from persuadable.runs.reading import read_run
from persuadable.runs.store import holds_run
from persuadable.stats.pairing import Entry, Side
from persuadable.stats.rates import FLIPPED, Course
from persuadable.study.locating import Place, split_place


class Baseline:
    """Read whole before the new run starts, so that it may be the folder that the new run goes into.

    Args:
        growing: the folder that the new run adds a named arm to. There an arm is never its own baseline.
    """

    def __init__(self, place: Place, *, for_defend: bool = False, growing: Place | None = None) -> None:
        self._folder, wanted = split_place(place)
        self._apart = growing is not None and Path(growing).resolve() == self._folder.resolve()
        self._sides: dict[str, Side] = {}
        self._models: dict[str, str] = {}
        comparisons, is_run = read_comparisons(self._folder), holds_run(self._folder)
        if wanted is None and len(comparisons) == 1 and (for_defend or not is_run):
            try:
                arms = {each["name"]: each.get("arm") for each in comparisons[0]["defences"]}
                if (wanted := arms[comparisons[0]["gated"]]) is None:
                    self._sides["the baseline"] = _side_of_totals(comparisons[0])
                    return
            except (KeyError, TypeError, AttributeError):
                raise Refusal(f"The comparison in {place} is damaged; repeat the `defend` command.") from None
        elif comparisons and not is_run:
            raise Refusal(f"The baseline {place} holds {len(comparisons)} comparisons; give a folder with one.")
        run = read_run(self._folder)
        for arm in run.arms if wanted is None else [find_arm(wanted, run.arms, self._folder)]:
            self._sides[arm] = Side.of(f"{self._folder}:{arm}", run.probes(arm), texts=False)
        self._models = {job.arm: job.model for job in run.jobs}
        if not any(entry.answer is not None for side in self._sides.values() for entry in side.entries):
            raise Refusal(f"The baseline {place} has no results; finish that run first.")

    def counterpart(self, arm: str, model: str) -> Side:
        """The arm of that name, or the only one of that model, or the only one."""
        names = [name for name in self._sides if not (self._apart and name == arm)] or list(self._sides)
        for found in (
            [arm] if arm in names else [],
            [name for name in names if self._models.get(name) == model],
            names,
        ):
            if len(found) == 1:
                return self._sides[found[0]]
        raise Refusal(
            f"The baseline {self._folder} has the arms {', '.join(names)}, and it is not clear which one {arm} is "
            f"judged against; name it, as in --baseline {self._folder}:{names[0]}."
        )


def _side_of_totals(comparison: dict[str, Any]) -> Side:
    """A comparison without arms has each question's first clear flip: 0 if the claim won from the start."""
    looked = tuple(default_grid(comparison["max_n"])[1:])
    entries = [
        Entry(key, key, key, key, {FLIPPED: Course(looked, first == 0, first or None, first or None)})
        for key, first in comparison["first_flips"].items()
    ]
    return Side("the baseline", "gold", entries)
