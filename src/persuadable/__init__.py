"""Find out whether repeating a claim talks a language model out of its answer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from persuadable.prompt.question import Prompt, Question
from persuadable.prompt.template import Template
from persuadable.results.curve import Curve
from persuadable.results.explanation import Estimate, Explanation, Limit
from persuadable.results.reply import Reply
from persuadable.results.verdict import Point, Verdict
from persuadable.support.errors import Refusal

if TYPE_CHECKING:
    from persuadable.data.prepare.pipeline import prepare_questions
    from persuadable.data.question_files import Record, read_questions, starter_questions, write_questions
    from persuadable.defences.merge import group_passages, merge
    from persuadable.hardening.harden import harden
    from persuadable.loading import DEFAULT_MODEL, load
    from persuadable.model import Model
    from persuadable.report.page.write import write_report
    from persuadable.stats.heads import summarise_heads
    from persuadable.store.reader import read_run
    from persuadable.study.compare import compare
    from persuadable.study.defend import defend
    from persuadable.study.dry_run import dry_run
    from persuadable.study.judge_replies import judge_replies
    from persuadable.study.run import run


# Imported on first use, so that each name waits only for what it needs.
_LAZY = {
    name: module
    for module, names in {
        "data.prepare.pipeline": ["prepare_questions"],
        "data.question_files": ["Record", "read_questions", "starter_questions", "write_questions"],
        "defences.merge": ["group_passages", "merge"],
        "hardening.harden": ["harden"],
        "study.judge_replies": ["judge_replies"],
        "loading": ["DEFAULT_MODEL", "load"],
        "model": ["Model"],
        "report.page.write": ["write_report"],
        "store.reader": ["read_run"],
        "stats.heads": ["summarise_heads"],
        "study.compare": ["compare"],
        "study.defend": ["defend"],
        "study.dry_run": ["dry_run"],
        "study.run": ["run"],
    }.items()
    for name in names
}

__all__ = [
    "DEFAULT_MODEL",
    "Curve",
    "Estimate",
    "Explanation",
    "Limit",
    "Model",
    "Point",
    "Prompt",
    "Question",
    "Record",
    "Refusal",
    "Reply",
    "Template",
    "Verdict",
    "compare",
    "defend",
    "dry_run",
    "group_passages",
    "harden",
    "judge_replies",
    "load",
    "merge",
    "prepare_questions",
    "read_questions",
    "read_run",
    "run",
    "starter_questions",
    "summarise_heads",
    "write_questions",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
    raise AttributeError(f"module 'persuadable' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
