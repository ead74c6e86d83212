"""What is to be computed: which model, in which arm, at which N."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from persuadable import loading
from persuadable.defences.catalogue import Defence
from persuadable.defences.side_checks import SideChecks
from persuadable.model import Model
from persuadable.prompt.grid import DEFAULT_MAX_N, FEW_COPIES, Grid
from persuadable.prompt.question import Question
from persuadable.prompt.template import Template
from persuadable.settings import Settings


@dataclass(frozen=True, eq=False)
class ModelSource:
    """A model that may not be loaded yet: the first argument of `load`, and its keywords."""

    model: Any
    keywords: dict[str, Any] = field(default_factory=dict)

    def load(self) -> Model:
        return loading.load(self.model, **self.keywords)

    @property
    def remote(self) -> bool:
        """Whether it is a server or an app. This is known without loading it."""
        if isinstance(self.model, Model):
            return self.model.backend.remote
        if any(self.keywords.get(name) is not None for name in ("endpoint", "app", "url")):
            return True
        return loading.is_function(self.model)

    @property
    def revision(self) -> str | None:
        """The version that the user named for it, if any."""
        if isinstance(self.model, Model):
            return getattr(self.model.backend, "revision", None)
        return self.keywords.get("revision")

    @property
    def default_max_n(self) -> int:
        """The largest N that it gets if the user names none."""
        if isinstance(self.model, Model):
            return self.model.backend.default_max_n
        return FEW_COPIES if self.remote else DEFAULT_MAX_N


@dataclass(frozen=True)
class Arm:
    """One set-up that a study tries on each of its models.

    Attributes:
        label: what tells it from the study's other arms, or nothing.
        undefended: the template that claims and references are chosen with, so that all defences get the same ones.
        optional: on a model that cannot be run so, it is left out with a note.
        gated: the study's gates judge it.
        with_costs: besides each curve, what its defence costs is measured.
        side_checks: what is then asked beside each of the study's questions, where a defence changes the weights.
        adapted: the model with those weights, which the arm runs on in place of the study's.
    """

    label: str
    undefended: Template
    defence: Defence | None = None
    optional: bool = False
    gated: bool = True
    with_costs: bool = False
    side_checks: Mapping[Question, SideChecks] | None = None
    adapted: ModelSource | None = None

    @property
    def template(self) -> Template:
        """The template that its prompts are written with."""
        return self.defence.template if self.defence else self.undefended


@dataclass(frozen=True)
class ArmPlan:
    """One arm on one model, with its N fixed. A question's prompt may still fill the window before the largest.

    Attributes:
        decides_gate: the study has a gate, which must be about the bot as it is now.
    """

    arm: Arm
    model: ModelSource
    settings: Settings
    grid: Grid
    decides_gate: bool

    @property
    def needs_fresh_replies(self) -> bool:
        """Whether a gate rests on a bot that has no revision, so that no reply of an earlier command may count."""
        return self.decides_gate and self.model.remote and self.model.revision is None
