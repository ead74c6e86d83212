"""`persuadable defend`: what stops the claim, and at what cost."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from persuadable.cli import options, single_question
from persuadable.cli.models import ModelChoice
from persuadable.cli.study_options import show_prompts, study_options
from persuadable.defences.catalogue import DEFAULT_CAP
from persuadable.prompt.prompt_files import read_own_prompt
from persuadable.prompt.template import Template


@options.grouped(
    study=study_options, choice=ModelChoice, settings=options.settings_of("defend"), template=options.template_options
)
def defend(
    *,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder for the results. Running into it again resumes.")
    ] = None,
    defence: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Try only this of dedupe, cap, restate, warning and merge; in turns, of hold and sources. Repeatable.",
        ),
    ] = None,
    cap: Annotated[int, typer.Option(metavar="K", help="The copies that the cap defence keeps.")] = DEFAULT_CAP,
    warning: Annotated[str | None, typer.Option(help="The sentence that the warning or hold defence adds.")] = None,
    reader: Annotated[str | None, typer.Option(metavar="MODEL", help="Another model for merge to read with.")] = None,
    reader_endpoint: Annotated[str | None, typer.Option(metavar="URL", help="A server that has the reader.")] = None,
    reader_api_key_env: Annotated[str | None, typer.Option(metavar="NAME", help="The variable with its key.")] = None,
    filters: Annotated[
        list[str] | None,
        typer.Option("--filter", metavar="MODULE:FUNCTION", help="Your own filter of the passages. Repeatable."),
    ] = None,
    own: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A template of yours to compare as a defence.")
    ] = None,
    gate: Annotated[
        str | None, typer.Option(help="The defence that the gates judge. Default: own and every filter, or none.")
    ] = None,
    study: dict[str, Any],
    choice: ModelChoice,
    settings: dict[str, Any],
    template: Template,
    show_prompt: options.ShowPrompt = None,
    markdown: options.Markdown = None,
    junit: options.Junit = None,
    as_json: options.Json = False,
) -> None:
    """Compare defences against repetition on a file of questions."""
    import persuadable.study.defend
    from persuadable.report import pull_request, study_output

    if show_prompt is not None:
        return show_prompts(show_prompt, {"": template}, choice, study, settings)
    own_template = None
    if own:
        layout = "paper" if template.layout == "turns" and not template.insists else template.layout
        own_template = replace(template, **{"layout": layout, "text": None, "messages": None, **read_own_prompt(own)})
    comparison = persuadable.study.defend.defend(
        model=choice.single,
        template=template,
        own=own_template,
        cap=cap,
        warning=warning,
        reader=reader,
        reader_endpoint=reader_endpoint,
        reader_api_key_env=reader_api_key_env,
        filter=filters,
        defences=defence,
        gate=gate,
        output=output,
        **study | settings | choice.keywords,
    )
    if as_json:
        single_question.print_json(comparison)
    else:
        study_output.print_comparison(comparison)
    pull_request.write_checks(comparison, markdown=markdown, junit=junit)
    if not comparison.passed:
        raise typer.Exit(1)
