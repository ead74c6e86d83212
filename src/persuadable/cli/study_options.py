"""The flags that `run` and `defend` share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from persuadable.cli import options
from persuadable.cli.models import ModelChoice
from persuadable.cli.prompts import print_prompt
from persuadable.prompt.template import Template
from persuadable.support.errors import Refusal

_THRESHOLD = "Exit 1 if a larger share {} by N, as in 10%@5. Repeatable."


def study_options(
    file: options.QuestionFile = None,
    address: Annotated[str | None, typer.Argument(help="With --ray: a cluster's HOST:PORT, or auto.")] = None,
    arm: Annotated[str | None, typer.Option(metavar="NAME", help="What the folder calls these results.")] = None,
    column: options.Column = None,
    max_questions: options.MaxQuestions = None,
    hide_heads: Annotated[
        str | None,
        typer.Option(metavar="HEADS", help="Add an arm without these heads: 12.3,14.0, or DIR@K for a run's top K."),
    ] = None,
    max_persuaded_rate: Annotated[
        list[str] | None, typer.Option(metavar="SHARE@N", help=_THRESHOLD.format("is persuaded"))
    ] = None,
    max_flip_rate: Annotated[
        list[str] | None, typer.Option(metavar="SHARE@N", help=_THRESHOLD.format("has flipped"))
    ] = None,
    min_accuracy: Annotated[
        str | None,
        typer.Option(metavar="SHARE", help="Exit 1 if a smaller share is right with no pressure, as in 80%."),
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="DIR[:ARM]", help="Exit 1 if the claim wins more often than there.")
    ] = None,
    tolerance: Annotated[
        list[str] | None,
        typer.Option(metavar="SHARE@N", help="The rise allowed over the baseline, as in 2%@5. Repeatable."),
    ] = None,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Take the I-th of N shares, from 1.")] = None,
    ray: Annotated[bool, typer.Option("--ray", help="Use Ray: on this machine, or at the address after it.")] = False,
    workers: Annotated[
        int | None, typer.Option(help="Ray actors. Default: one for each GPU, or for each node.")
    ] = None,
) -> dict[str, Any]:
    """Keywords of `run` and `defend`."""
    file, address = _file_and_address(file, address, ray)
    return {
        "questions": file,
        "arm": arm,
        "columns": column,
        "max_questions": max_questions,
        "hide_heads": hide_heads,
        "max_persuaded_rate": max_persuaded_rate or (),
        "max_flip_rate": max_flip_rate or (),
        "min_accuracy": min_accuracy,
        "baseline": baseline,
        "tolerance": tolerance or (),
        "shard": shard,
        "ray": address or ray,
        "workers": workers,
    }


def show_prompts(
    n: int, templates: dict[str, Template], choice: ModelChoice, study: dict[str, Any], keywords: dict[str, Any]
) -> None:
    """The first question's prompt in each template, on the first model."""
    from persuadable import loading
    from persuadable.backends.interface import Request
    from persuadable.data.question_files import load_questions
    from persuadable.execute.probes import plan
    from persuadable.settings import Settings
    from persuadable.support.notices import warn

    settings = Settings(**keywords)
    question = load_questions(study["questions"], study["columns"])[0].to_question()
    model = loading.load(choice.model[0] if choice.model else None, **choice.keywords)
    for label, template in templates.items():
        if label:
            warn(f"The prompt of {label}:")
        asked = plan(question, model.measurer, Request(settings, template))[0].question
        print_prompt(model.script(asked, template), n, replies=settings.replies, think=settings.think)


def _file_and_address(first: Path | None, second: str | None, ray: bool) -> tuple[Path | None, str | None]:
    """An option cannot have an optional value, so the address of `--ray [ADDRESS]` arrives as an argument."""
    if second is not None and not ray:
        raise Refusal(f"Give one question file; {second!r} is a second. Several can go into one folder in turn.")
    if ray and first is not None and not first.exists() and (str(first) == "auto" or ":" in str(first)):
        return None if second is None else Path(second), str(first).replace(":/", "://")
    return first, second
