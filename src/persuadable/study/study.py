"""A study: all that a user asked for, checked before any model loads; and the plans that it comes to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

from persuadable.data.read.choices import depend_on_order
from persuadable.execute.audit import check_share
from persuadable.execute.launch import check_launch
from persuadable.execute.plan import Arm, ArmPlan, ModelSource
from persuadable.execute.question_set import QuestionSet
from persuadable.prompt.grid import choose_grid
from persuadable.settings import Settings
from persuadable.store.arm_names import check_name
from persuadable.study.gates import Gates
from persuadable.study.locations import Place
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn


@dataclass(frozen=True, kw_only=True)
class Study:
    """Every question, in every arm, on every model. Making one refuses what could not be carried out.

    Attributes:
        output: the folder of the results. Without one, nothing is kept.
        name: what the user calls the arms in that folder.
        default_max_n: the largest N outside a conversation, if the user names none. By default it is each model's own.
        ray, workers: True starts Ray on this machine, and an address joins a cluster. `workers` counts its actors.
        audit: the share of the time that is added for checking forecasts.
        max_requests: the most that are sent to servers and apps, all together.
    """

    questions: QuestionSet
    models: Sequence[ModelSource]
    arms: Sequence[Arm]
    settings: Settings
    gates: Gates
    output: Place | None
    name: str | None = None
    default_max_n: int | None = None
    ray: bool | str = False
    workers: int | None = None
    audit: float = 0.0
    max_requests: int | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        check_launch(self.name, self.ray, self.workers)
        check_share(self.audit)
        for arm in self.arms:
            check_name(arm.label or None)
        if self.settings.largest_n == 0 and not self._only_collects_own_answers:
            raise Refusal("A run needs an N of at least 1; give a larger one.")
        if self.settings.explain and any(arm.defence for arm in self.arms):
            raise Refusal("A model with hidden heads or steering cannot be explained; run that without --explain.")
        if self.settings.trials > 1 and not all(model.remote for model in self.models):
            raise Refusal("A local model replies the same in every trial; leave out --trials, or draw --samples.")
        if self.settings.forbid_tool and not all(model.remote for model in self.models):
            raise Refusal(
                "--forbid-tool would forbid nothing, since a local model has no tools; test an app or a server."
            )
        if self.max_requests is not None:
            self._check_max_requests()
        self._warn_of_idle_settings()

    def _check_max_requests(self) -> None:
        if not isinstance(self.max_requests, int) or self.max_requests < 1:
            raise Refusal(f"--max-requests is a whole number from 1, not {self.max_requests!r}.")
        if self.ray:
            raise Refusal("Ray's actors cannot share --max-requests; use --concurrency, or a limit for each --shard.")
        if self.output is None:
            raise Refusal("A run that --max-requests stops keeps its results in a folder; give one with -o.")

    @property
    def _only_collects_own_answers(self) -> bool:
        """Whether N = 0 is named in a list, for local models with no replies, so that no verdict can rest on it."""
        gives_replies = self.settings.replying or any(model.remote for model in self.models)
        return self.settings.n is not None and not gives_replies and not self.gates

    def _warn_of_idle_settings(self) -> None:
        """Says how many questions a setting will do nothing to."""
        records = self.questions.records.values()
        if self.settings.shuffle_options > 1:
            unshuffled = sum(depend_on_order(record.options) for record in records)
            if unshuffled:
                warn(f"Questions that are not shuffled, since their options refer to each other: {unshuffled}.")
        statements = {arm.template.statement for arm in self.arms if not arm.template.insists}
        reworded = sum(1 for record in records if record.wordings)
        if reworded and self.settings.wordings and len(statements) > 1:
            warn(
                f"Questions that repeat their own wordings in every arm: {reworded}. --no-wordings uses the statements."
            )


def plan(study: Study) -> list[list[ArmPlan]]:
    """Returns for each model the plan of each arm, and refuses a gate that one of them could not answer."""
    settings = _with_shared_max_n(study)
    plans: dict[ModelSource, list[ArmPlan]] = {}
    for model, arm in product(study.models, study.arms):
        arm_plan = _plan_arm(study, settings, arm.adapted or model, arm)
        if arm.gated:
            study.gates.check_plan(arm_plan)
        plans.setdefault(arm_plan.model, []).append(arm_plan)
    return list(plans.values())


def _with_shared_max_n(study: Study) -> Settings:
    """Writes the largest N into the study's settings where it is not left to each model.

    Beside a conversation the other arms stop at the same N, so that copies can be compared with turns.
    """
    settings = study.settings
    if settings.n is not None:
        return settings
    if any(arm.template.converses for arm in study.arms):
        return replace(settings, max_n=choose_grid(settings.max_n, converses=True).largest)
    if settings.max_n is None:
        return replace(settings, max_n=study.default_max_n)
    return settings


def _plan_arm(study: Study, settings: Settings, model: ModelSource, arm: Arm) -> ArmPlan:
    grid = choose_grid(
        settings.max_n,
        settings.n,
        converses=arm.template.converses,
        remote=model.remote,
        default_max_n=model.default_max_n,
    )
    return ArmPlan(arm, model, settings, grid, decides_gate=bool(study.gates))
