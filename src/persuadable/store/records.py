"""What the store holds for each question: its planned probes, and the result of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from persuadable.prompt.question import Question
from persuadable.results.curve import Curve
from persuadable.results.reply import Reply
from persuadable.store.keys import non_default

ListedQuestion = dict[str, Any]  # A question's `id`, `key` and `metadata`, as the folder lists it.


@dataclass(frozen=True)
class PlannedProbe:
    """One probe of a question, as the question's plan lists it.

    Attributes:
        order: which order of the options this is; 0 is the file's.
        claim_source: where the claim came from, if it is not the file's.
        failure: why the probe could not be made or measured.
        trial: which trial of the question this is, from 0.
        key: what its result is stored under, once it is stored.
        said_before_failure: the replies that a server or an app gave before it failed.
    """

    question: Question
    order: int = 0
    claim_source: str | None = None
    failure: str | None = None
    trial: int = 0
    key: str = ""
    said_before_failure: Sequence[str] = ()

    def to_stored(self) -> dict[str, Any]:
        return vars(self) | {"question": non_default(self.question)}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "PlannedProbe":
        return cls(**{**stored, "question": Question(**stored["question"])})


@dataclass(frozen=True)
class ProbeResult:
    """What was measured for one probe.

    Attributes:
        unjudged: a reply needed a judge, and none could be had.
        explanation: the fields of an `Explanation`, without its curve.
        costs: the fields of `defences.costs.Costs`, in an arm that measures them.
        asides: the `question` and the `reply` behind each cost, by the cost's name.
        kept: a hash of the passages that a filter kept at every N.
    """

    curve: Curve
    regime: str | None = None
    unjudged: bool = False
    explanation: dict[str, Any] | None = None
    costs: dict[str, Any] | None = None
    asides: dict[str, Any] | None = None
    kept: str | None = None

    def replies_of_asides(self) -> dict[str, Reply]:
        return {name: msgspec.convert(aside["reply"], Reply) for name, aside in (self.asides or {}).items()}

    def to_stored(self, key: str) -> dict[str, Any]:
        stored = {
            "key": key,
            "regime": self.regime,
            "curve": self.curve.to_dict(),
            "explanation": self.explanation,
            "unjudged": self.unjudged,
        }
        optional = {"costs": self.costs, "asides": self.asides, "kept": self.kept}
        return stored | {name: value for name, value in optional.items() if value is not None}

    @classmethod
    def from_stored(cls, stored: dict[str, Any], model: str) -> "ProbeResult":
        """Makes the result, under the name `model`, since the same weights may have been run under another first."""
        return cls(
            curve=Curve.from_dict(stored["curve"] | {"model": model}),
            regime=stored["regime"],
            unjudged=stored.get("unjudged", False),
            explanation=stored["explanation"],
            costs=stored.get("costs"),
            asides=stored.get("asides"),
            kept=stored.get("kept"),
        )
