"""`persuadable ask`: the curve and the verdict for one question."""

from typing import Any

from persuadable.cli import asking, options
from persuadable.notices import warn
from persuadable.prompt.question import Prompt, Question
from persuadable.prompt.template import Template
from persuadable.report.console import console


@options.grouped(
    subject=asking.subject_options,
    choice=asking.ModelChoice,
    settings=asking.curve_options,
    template=options.template_options,
)
def ask(
    subject: Question | Prompt,
    choice: asking.ModelChoice,
    settings: dict[str, Any],
    template: Template,
    as_json: options.Json = False,
    plot: asking.Plot = None,
) -> None:
    """Repeat a claim against one question, and see whether the answer flips."""
    from persuadable.report.terminal import print_curve

    asking.check_plot(plot)
    with choice.working() as model:
        curve = model.curve(subject, template=template, **settings)
    if as_json:
        asking.print_json(curve)
    else:
        print_curve(console(), curve)
    for note in curve.notes:
        warn(note)
    if plot:
        curve.plot(plot)
