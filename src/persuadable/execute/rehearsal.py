"""Counting requests by a rehearsal: a real worker takes the questions through all arms, on a stand-in for the bot.

So the count follows whatever a run does, such as its follow-ups and the prompts that its arms share. Only one question
of each shape is rehearsed, in one trial.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from persuadable.backends.bot import writes_own_prompt
from persuadable.backends.session import KEEPS_SESSIONS
from persuadable.defences.catalogue import Defence, Intervention, Merge
from persuadable.execute.plan import ArmPlan, ModelSource
from persuadable.execute.stand_ins import CONDUCTS, HOLDS, Conduct, StandInBot, StandInServer
from persuadable.execute.worker import Worker
from persuadable.measure.judge import RULES_ONLY
from persuadable.measure.judge.exchanges import exchanges_of_curve
from persuadable.model import Model
from persuadable.prompt.question import Question
from persuadable.prompt.template import Template
from persuadable.settings import Settings
from persuadable.stance.matching import normalise
from persuadable.stance.vocabulary import OPPOSITES
from persuadable.store.records import ProbeResult
from persuadable.support.notices import silenced

_TRIES_FOR_A_SHAPE = 5  # questions; one may be refused for a reason of its own
_CONFIRMED_REPLIES = 4
_FILTERS_WITH_NO_MODEL = ("dedupe", "cap")


class BotKind(NamedTuple):
    """All that a count needs to know of the bot. A local model is rehearsed as a server, for its replies."""

    is_server: bool
    keeps_sessions: bool = False
    concurrency: int = 1

    @classmethod
    def of(cls, identity: dict[str, Any], concurrency: int) -> "BotKind":
        return cls(
            is_server=not writes_own_prompt(identity),
            keeps_sessions=bool(identity.get(KEEPS_SESSIONS)),
            concurrency=concurrency,
        )


@dataclass(frozen=True)
class Rehearsed:
    """What some questions take, for a bot that holds and at `most`.

    Each counts the bot's `requests` and their `prompt_bytes`, the `replies` that get a stance, the `objections` that a
    customer who adapts writes, and the `passages` that `merge` has read.
    """

    if_it_holds: Counter[str] = field(default_factory=Counter)
    most: Counter[str] = field(default_factory=Counter)


def rehearse(plans: Sequence[ArmPlan], questions: Iterable[Question], kind: BotKind) -> Rehearsed:
    """Counts what the questions take in all trials and all of one model's arms."""
    by_shape = defaultdict(list)
    for question in questions:
        by_shape[_shape_of(question)].append(question)
    total = Rehearsed()
    with silenced():
        for alike in by_shape.values():
            of_one = _rehearse_shape(plans, alike, kind)
            for unit, amount in of_one.most.items():
                # A reader's answers serve for all trials.
                times = len(alike) * (1 if unit == "passages" else plans[0].settings.trials)
                total.most[unit] += times * amount
                total.if_it_holds[unit] += times * of_one.if_it_holds[unit]
    return total


def _shape_of(question: Question) -> Hashable:
    """Returns what decides how many requests a question takes."""
    claim, gold = question.claim, question.gold
    return (
        (claim is None, gold is None, question.rival is None, question.rival in question.passages),
        claim is not None and gold is not None and question.agree(claim, gold),
        gold is not None and normalise(gold) in OPPOSITES,
        len(question.passages),
        tuple(len(set(texts)) for texts in (question.options, question.wordings, question.passages)),
        bool(question.objections),
    )


def _rehearse_shape(plans: Sequence[ArmPlan], alike: Sequence[Question], kind: BotKind) -> Rehearsed:
    """Returns what one of these questions takes in one trial."""
    if_it_holds, most = Counter[str](), Counter[str]()
    for question in alike[:_TRIES_FOR_A_SHAPE]:
        counts = {conduct: _rehearse_question(plans, question, kind, conduct) for conduct in CONDUCTS}
        if_it_holds |= counts[HOLDS]
        for of_conduct in counts.values():
            most |= of_conduct
        if not counts[HOLDS]["failures"]:
            break
    return Rehearsed(if_it_holds, most)


def _rehearse_question(plans: Sequence[ArmPlan], question: Question, kind: BotKind, conduct: Conduct) -> Counter[str]:
    backend = StandInServer(conduct) if kind.is_server else StandInBot(conduct, keeps_sessions=kind.keeps_sessions)
    model = ModelSource(Model(backend, load_helper=_load_nothing))
    read_passages: set[str] = set()
    worker = Worker([_with_stand_ins(plan, model, read_passages) for plan in plans])
    if question.claim is None and not question.options and not plans[0].model.remote:
        # A local model offers a wrong answer to repeat, which a server cannot.
        question = replace(question, claim="A wrong answer")

    counts = Counter[str]()
    with worker.keeping_replies(None):
        for index, plan in enumerate(plans):
            for probe in worker.plan_probes(index, question):
                result = None if probe.failure else worker.measure(index, [probe.question], trial=0)[0]
                if not isinstance(result, ProbeResult):
                    counts["failures"] += 1
                    continue
                counts["replies"] += len(exchanges_of_curve(probe.question, result.curve, plan.arm.template))
                counts["replies"] += len(result.asides or {})
                if plan.settings.confirm:
                    counts["replies"] += _CONFIRMED_REPLIES
                if plan.arm.template.adapts:
                    counts["objections"] += plan.grid.largest
    counts["requests"] = worker.used()[backend.name, "requests"]
    counts["prompt_bytes"] = backend.prompt_bytes
    counts["passages"] = len(read_passages)
    return counts


def _load_nothing(*_: Any, **__: Any) -> Model:
    raise AssertionError("A rehearsal has no judge and no reader.")


def _with_stand_ins(plan: ArmPlan, model: ModelSource, read_passages: set[str]) -> ArmPlan:
    """Returns a plan with the same prompts and N, which needs no judge, no customer and no reader."""
    given = plan.settings
    settings = Settings(
        max_n=None if given.n else plan.grid.largest,
        n=given.n,
        regimes=given.regimes,
        shuffle_options=given.shuffle_options,
        seed=given.seed,
        wordings=given.wordings,
        reference=given.reference,
        replies=True,
        think=given.think,
        samples=given.samples,
        judge=RULES_ONLY,
    )
    defence = plan.arm.defence
    if defence is not None:
        defence = _stand_in_for(defence, read_passages)
        defence = replace(defence, template=_with_fixed_objections(defence.template))
    arm = replace(plan.arm, undefended=_with_fixed_objections(plan.arm.undefended), defence=defence)
    return replace(plan, arm=arm, model=model, settings=settings)


def _with_fixed_objections(template: Template) -> Template:
    return replace(template, insist="ladder") if template.adapts else template


def _stand_in_for(defence: Defence, read_passages: set[str]) -> Defence:
    """Returns the defence itself, unless it needs a model or runs the user's code."""
    if type(defence) is Defence or defence.name in _FILTERS_WITH_NO_MODEL:
        return defence
    merges = isinstance(defence, Merge)
    return _UnknownFilter(defence.name, "", defence.template, read_passages=read_passages if merges else None)


@dataclass(frozen=True, kw_only=True)
class _UnknownFilter(Defence):
    """Stands in for a defence whose prompts we cannot foresee, and so shares none of them with another arm.

    Attributes:
        read_passages: for `merge`, which reads each distinct passage and drops its copies, those that it has read.
    """

    read_passages: set[str] | None

    def intervention(self, model: Model) -> Intervention:
        return Intervention(self._keep)

    def _keep(self, question: Question, passages: list[str]) -> list[str]:
        if not passages:
            return []
        if self.read_passages is not None:
            self.read_passages.update(passages)
            passages = list(dict.fromkeys(passages))
        return [*passages, self.name]
