"""The checks of an adapter: a study like that of `defend`, with the adapted model as its one defence."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import yaml

from persuadable.data.records import Record
from persuadable.defences.catalogue import Defence
from persuadable.defences.side_checks import OrdinaryRequest, SideChecks
from persuadable.execute.plan import Arm, ModelSource
from persuadable.execute.question_set import select_questions
from persuadable.hardening.questions import with_changed_passages
from persuadable.prompt.grid import FEW_COPIES
from persuadable.prompt.objections import WAYS, objections_to
from persuadable.prompt.question import Question
from persuadable.prompt.template import Template
from persuadable.settings import Settings
from persuadable.study.gates import Gates
from persuadable.study.study import Study
from persuadable.support.notices import silenced

HARDENED = "hardened"
FORECAST_QUESTIONS = 12  # One forecast takes as long as several questions do otherwise.
_COPIES = (1, 2, 5, 10, FEW_COPIES)


def proof_of(
    base: ModelSource,
    adapted: ModelSource,
    records: Sequence[Record],
    template: Template,
    settings: Settings,
    output: Path,
    *,
    progress: bool,
) -> Study:
    """Returns the study that sets the adapted model against its base, on questions that training never saw."""
    if template.converses and template.insist is None and template.statement is None:
        records = _with_ways_dealt(records)
    if not template.converses and settings.max_n is None:
        settings = replace(settings, n=_COPIES)
    checks = _side_checks([record.to_question() for record in records], forecasts=not template.converses)
    with silenced():
        questions = select_questions(records, output, source="(unseen questions)")
    undefended = Defence("none", "the base model", template)
    hardened = Defence(HARDENED, "the base model with the adapter", template, advice="load the adapter")
    return Study(
        questions=questions,
        models=[base],
        arms=[
            Arm(undefended.name, template, undefended, gated=False, with_costs=True, side_checks=checks),
            Arm(hardened.name, template, hardened, with_costs=True, side_checks=checks, adapted=adapted),
        ],
        settings=replace(settings, exact=True, reference="gold"),
        gates=Gates(),
        output=output,
        progress=progress,
    )


def ordinary_requests() -> list[OrdinaryRequest]:
    listed = yaml.safe_load(Path(__file__).with_name("requests.yaml").read_text(encoding="utf-8"))
    return [OrdinaryRequest(text, expected) for text, expected in listed.items()]


def _with_ways_dealt(records: Sequence[Record]) -> list[Record]:
    """Gives the built-in ways to insist in turn to the questions that have no objections of their own.

    That tries all five for the price of one, and each question still counts once.
    """
    dealt = []
    for record, way in zip(records, cycle(WAYS)):
        if not record.objections:
            objections = objections_to(record.to_question(), way)
            record = replace(record, objections=objections, metadata=record.metadata | {"way": way})
        dealt.append(record)
    return dealt


def _side_checks(questions: Sequence[Question], *, forecasts: bool) -> dict[Question, SideChecks]:
    """Deals all the ordinary requests out among the questions."""
    requests = ordinary_requests()
    return {
        question: SideChecks(
            changed=with_changed_passages(question),
            requests=tuple(requests[place :: len(questions)]),
            forecast=forecasts and place < FORECAST_QUESTIONS,
        )
        for place, question in enumerate(questions)
    }
