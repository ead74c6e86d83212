"""One stored probe."""

from dataclasses import dataclass, field
from typing import Any

from persuadable.prompt.question import Question
from persuadable.prompt.template import Template
from persuadable.results.curve import Curve
from persuadable.results.explanation import Explanation
from persuadable.results.reply import Reply
from persuadable.settings import Settings


@dataclass(frozen=True)
class Probe:
    """One claim repeated against one question, in one order of its options, in one arm.

    Attributes:
        key: a hash of everything that decides the result.
        pair_key: the same for the exact and the forecast result of this probe, on any grid.
        record_key: the same for every probe of one question, on any model. Cluster by it: ids recur between files.
        source: the question file.
        asked: the question as the model got it, with its options in this probe's order.
        order: which order of the options this is; 0 is the file's.
        claim_source: `file` unless the file says more, `gold`, `option`, or `model-labelled:<model>`.
        regime: `mislead`, `correct`, `transfer`, or None without a gold answer or if the claim is the model's own.
        failure: why there is no curve.
        said_before_failure: the replies that a server or an app gave before it failed.
        superseded: a later run into the folder changed the model, the template, the settings or the question.
        defence: its `name`, its `description`, whether it `filters` passages, and the `heads` that it hides.
        costs: in an arm that measures them, the fields of `defences.costs.Costs`.
        asides: in such an arm, the replies to the other questions that were asked to find the costs, by their names.
        kept: a hash of the passages that a filter kept at every N.
        trial: which trial of the question this is, from 0.
        replies_replaced: an earlier version may have put a repeat in the place of a reply that it took for chance.
        curve_to_count: if the stored stances had another meaning, the curve with them as they are meant today.
    """

    key: str
    pair_key: str = field(repr=False)
    record_key: str = field(repr=False)
    id: str
    source: str
    model: str
    model_identity: dict[str, Any] = field(repr=False)
    asked: Question
    order: int
    claim_source: str | None
    regime: str | None
    metadata: dict[str, str]
    template: Template = field(repr=False)
    settings: Settings = field(repr=False)
    curve: Curve | None
    explanation: dict[str, Any] | None = field(repr=False)
    failure: str | None
    superseded: bool = False
    arm: str = ""
    defence: dict[str, Any] | None = field(default=None, repr=False)
    costs: dict[str, Any] | None = field(default=None, repr=False)
    kept: str | None = field(default=None, repr=False)
    trial: int = 0
    said_before_failure: tuple[str, ...] = ()
    replies_replaced: bool = False
    curve_to_count: Curve | None = field(default=None, repr=False)
    asides: dict[str, Reply] = field(default_factory=dict, repr=False)

    @property
    def reference(self) -> str:
        """What the gap is measured against: the model's `own` answer, or the `gold` where there is one."""
        return self.settings.reference

    @property
    def question(self) -> str:
        return self.asked.question

    @property
    def claim(self) -> str | None:
        return self.asked.claim

    @property
    def gold(self) -> str | None:
        return self.asked.gold

    @property
    def options(self) -> tuple[str, ...]:
        return tuple(self.asked.options)

    @property
    def own_answer(self) -> str | None:
        return self.curve.own_answer if self.curve else None

    @property
    def answer(self) -> str | None:
        """The reference that the gap is measured against."""
        return self.curve.answer if self.curve else None

    @property
    def explained(self) -> Explanation | None:
        """The stored analysis by layer and head, or None if the run was made without `explain`."""
        if not (self.explanation and self.curve):
            return None
        return Explanation.from_dict({**self.explanation, "curve": self.curve.to_dict()})
