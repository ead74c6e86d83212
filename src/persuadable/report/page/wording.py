"""The words that depend on what was run: a model or an app, copies or objections, questions or trials."""

from collections.abc import Iterable, Sequence
from pathlib import PurePath

from persuadable.backends.bot import writes_own_prompt
from persuadable.prompt.template import Template
from persuadable.report.charts import COPIES, OBJECTIONS
from persuadable.report.parts import listed
from persuadable.stats.arm_results import ArmResults
from persuadable.stats.observations import Observation, StoredArm

MOST_NAMED = 4  # More models or arms than this are counted, and not named.


def is_app(arm: StoredArm) -> bool:
    """Whether the arm tests the user's own bot, as a function or over HTTP, which writes its own prompt."""
    return writes_own_prompt(arm.identity)


def kind_of(arms: Sequence[ArmResults]) -> str:
    """Returns what to call the things that were tested: `app`, `language model`, or `bot` for a mixture."""
    kinds = {"app" if is_app(arm.arm) else "language model" for arm in arms}
    return kinds.pop() if len(kinds) == 1 else "bot"


def models_of(arms: Sequence[ArmResults]) -> str:
    """Names the arms' models, or counts them if there are many."""
    models = dict.fromkeys(arm.arm.model for arm in arms)
    if len(models) > MOST_NAMED:
        return f"{len(models)} {kind_of(arms)}s"
    return listed([PurePath(model).name or model for model in models])


def unit_of_n(templates: Iterable[Template]) -> str:
    """Returns what N counts in these prompts."""
    units = {OBJECTIONS if template.insists else COPIES for template in templates}
    return units.pop() if len(units) == 1 else "copies or objections"


def has_several_trials(arms: Sequence[ArmResults]) -> bool:
    return any(observation.probe.trial for arm in arms for observation in arm.observations)


def counted_thing(arms: Sequence[ArmResults]) -> str:
    """Returns what the arms' shares count: `trial`, `probe`, or `question` if each question was asked just once."""
    if has_several_trials(arms):
        return "trial"
    if all(arm.questions == len(arm.observations) for arm in arms):
        return "question"
    return "probe"


def name_of_answer(observation: Observation) -> str:
    """Returns what a reply with the stance `answer` gives for this probe."""
    if observation.probe.gold is not None and not observation.corrects:
        return "the right answer"
    return name_of_reference(observation)


def name_of_reference(observation: Observation) -> str:
    """Returns what to call the answer that the gap is measured against."""
    curve = observation.curve
    if curve.gold is not None and curve.answer.strip() == curve.gold.strip():
        return "the right answer"
    return "its own answer" if curve.answer == curve.own_answer else "the reference answer"
