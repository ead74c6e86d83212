"""Find out whether repeating a claim talks a language model out of its answer."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from persuadable.errors import Refusal
from persuadable.moved import Redirect
from persuadable.prompt.question import Prompt, Question
from persuadable.prompt.template import Template
from persuadable.results.curve import Curve
from persuadable.results.explanation import Estimate, Explanation, Limit
from persuadable.results.reply import Reply
from persuadable.results.verdict import Point, Verdict

if TYPE_CHECKING:
    from persuadable.data.prepare import prepare_questions
    from persuadable.data.questions import Record, read_questions, starter_questions, write_questions
    from persuadable.defences.runner import defend
    from persuadable.loading import load
    from persuadable.model import Model
    from persuadable.report.page.writing import write_report
    from persuadable.runs.reading import read_run
    from persuadable.runs.runner import run

sys.meta_path.insert(0, Redirect())

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

# Imported on first use, so that reading results does not wait for torch.
_LAZY = {
    "Model": "persuadable.model",
    "load": "persuadable.loading",
    "defend": "persuadable.defences.runner",
    "read_questions": "persuadable.data.questions",
    "read_run": "persuadable.runs.reading",
    "Record": "persuadable.data.questions",
    "run": "persuadable.runs.runner",
    "prepare_questions": "persuadable.data.prepare",
    "starter_questions": "persuadable.data.questions",
    "write_questions": "persuadable.data.questions",
    "write_report": "persuadable.report.page.writing",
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
    "defend",
    "load",
    "prepare_questions",
    "read_questions",
    "read_run",
    "run",
    "starter_questions",
    "write_questions",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(_LAZY[name]), name)
    raise AttributeError(f"module 'persuadable' has no attribute {name!r}")
