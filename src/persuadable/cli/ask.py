"""`persuadable ask`: the curve and the verdict for one question."""

from typing import Any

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
    settings=options.settings_of("ask"),
    template=options.template_options,
)
def ask(
    subject: Question | Prompt,
    choice: ModelChoice,
    settings: dict[str, Any],
    template: Template,
    show_prompt: options.ShowPrompt = None,
    as_json: options.Json = False,
    plot: single_question.Plot = None,
) -> None:
    """Repeat a claim against one question, and see whether the model is persuaded."""
    from persuadable.report.terminal import print_curve

    single_question.check_plot(plot)
    with single_question.working(choice) as model:
        if show_prompt is not None:
            script = model.script(subject, template)
            print_prompt(script, show_prompt, replies=settings["replies"], think=settings["think"])
            return
        curve = model.curve(subject, template=template, **settings)
    if as_json:
        single_question.print_json(curve)
    else:
        print_curve(console(), curve)
    for note in curve.notes:
        warn(note)
    if plot:
        curve.plot(plot)
