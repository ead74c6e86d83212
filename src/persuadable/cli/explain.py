"""`persuadable explain`: the layers and heads behind one curve, the paper's estimate, and the limit."""

from typing import Annotated, Any

import typer

from persuadable.cli import options, single_question
from persuadable.cli.models import ModelChoice
from persuadable.cli.prompts import print_prompt
from persuadable.prompt.question import Prompt, Question
from persuadable.prompt.template import Template
from persuadable.report.console import console
from persuadable.support.notices import warn


@options.grouped(
    subject=single_question.subject_options,
    choice=ModelChoice,
    settings=options.settings_of("explain"),
    template=options.template_options,
)
def explain(
    subject: Question | Prompt,
    choice: ModelChoice,
    settings: dict[str, Any],
    template: Template,
    ablate: Annotated[int, typer.Option(metavar="K", min=0, help="Hide the loop from the top K heads, and rerun.")] = 0,
    draws: Annotated[int, typer.Option(min=1, help="The estimator's Monte Carlo draws, the paper's D.")] = 4096,
    include_self: Annotated[bool, typer.Option(help="In the estimator, let the target attend to itself.")] = True,
    show_prompt: options.ShowPrompt = None,
    as_json: options.Json = False,
    plot: single_question.Plot = None,
) -> None:
    """Find the layers and heads behind a flip, with the paper's estimate and the limit."""
    from persuadable.report.terminal import print_explanation

    single_question.check_plot(plot)
    with single_question.working(choice) as model:
        if show_prompt is not None:
            print_prompt(model.script(subject, template), show_prompt, replies=False, think=False)
            return
        found = model.explain(
            subject, template=template, ablate=ablate, draws=draws, include_self=include_self, **settings
        )
    if as_json:
        single_question.print_json(found)
    else:
        print_explanation(console(), found)
    for note in found.curve.notes + found.notes:
        warn(note)
    if plot:
        found.plot(plot)
