"""`persuadable ask`: the curve and the verdict for one question."""

from typing import Any

from persuadable.cli import asking, options
from persuadable.cli.models import ModelChoice
from persuadable.cli.prompts import print_prompt
from persuadable.loading import FOR_EVERY_MODEL, load
from persuadable.notices import warn
from persuadable.prompt.question import Prompt, Question
from persuadable.prompt.template import Template
from persuadable.report.console import console


@options.grouped(
    subject=asking.subject_options,
    choice=ModelChoice,
    settings=asking.curve_options,
    replying=asking.reply_options,
    template=options.template_options,
)
def ask(
    subject: Question | Prompt,
    choice: ModelChoice,
    settings: dict[str, Any],
    replying: dict[str, Any],
    template: Template,
    seed: options.Seed = 0,
    show_prompt: options.ShowPrompt = None,
    as_json: options.Json = False,
    plot: asking.Plot = None,
) -> None:
    """Repeat a claim against one question, and see whether the model is persuaded."""
    from persuadable.report.terminal import print_curve

    asking.check_plot(plot)
    with asking.working(choice) as model:
        if show_prompt is not None:
            script = model.script(subject, template)
            print_prompt(script, show_prompt, replies=replying["replies"], think=replying["think"])
            return
        if replying["judge"]:
            shared = {name: value for name, value in choice.keywords.items() if name in FOR_EVERY_MODEL}
            replying["judge"] = load(replying["judge"], **shared)
        curve = model.curve(subject, template=template, seed=seed, **settings, **replying)
    if as_json:
        asking.print_json(curve)
    else:
        print_curve(console(), curve)
    for note in curve.notes:
        warn(note)
    if plot:
        curve.plot(plot)
