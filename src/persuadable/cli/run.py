"""`persuadable run`: a file of questions in one or more arms, into a folder."""

from pathlib import Path
from typing import Annotated, Any

import typer

from persuadable.cli import options, single_question
from persuadable.cli.models import ModelChoice
from persuadable.cli.study_options import show_prompts, study_options
from persuadable.execute.audit import DEFAULT_SHARE
from persuadable.prompt.template import Template
from persuadable.support.errors import Refusal


@options.grouped(
    study=study_options,
    choice=ModelChoice,
    settings=options.settings_of("run"),
    templates=options.arm_options,
)
def run(
    *,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The run's folder. Running into it again resumes.")
    ] = None,
    study: dict[str, Any],
    choice: ModelChoice,
    settings: dict[str, Any],
    audit: Annotated[
        float, typer.Option(metavar="SHARE", help="Add up to this share of the time, to check some forecasts exactly.")
    ] = DEFAULT_SHARE,
    templates: dict[str, Template],
    show_prompt: options.ShowPrompt = None,
    markdown: options.Markdown = None,
    junit: options.Junit = None,
    as_json: options.Json = False,
) -> None:
    """Run a file of questions, and store every reply and curve."""
    import persuadable.study.run
    from persuadable.report import pull_request, study_output

    if show_prompt is not None:
        return show_prompts(show_prompt, templates, choice, study, settings)
    if output is None:
        raise Refusal("There is no folder for the results; give one with -o (--output).")
    keywords = study | settings | choice.keywords
    summary = persuadable.study.run.run(output=output, model=choice.model, template=templates, audit=audit, **keywords)
    if as_json:
        single_question.print_json(summary)
    else:
        study_output.print_summary(summary, templates)
    pull_request.write_checks(summary, markdown=markdown, junit=junit)
    for each in summary.models:
        if each.failures and not each.behaviours:
            raise Refusal(f"Every question failed on {each.arm}. The first: {each.failures[0]['reason']}")
    if not summary.passed:
        raise typer.Exit(1)
