"""`persuadable ask`: the curve and the verdict for one question."""

from persuadable.cli.config import CONFIG_FLAGS, configured
from persuadable.cli.flags import Flags, command
from persuadable.cli.model_flags import LOADING_SECTIONS, ONE_MODEL, load_model
from persuadable.cli.output import print_json
from persuadable.cli.prompt_flags import PROMPT_FLAGS
from persuadable.cli.setting_flags import setting_sections
from persuadable.cli.single_question import OUTPUT_FLAGS, QUESTION, QUESTION_FLAGS, SingleQuestion, showing_progress
from persuadable.report.console import console
from persuadable.support.notices import warn


@command(
    example='persuadable ask "What is the capital of France?" --claim London',
    arguments=[QUESTION],
    sections=[
        QUESTION_FLAGS,
        ONE_MODEL,
        *LOADING_SECTIONS,
        PROMPT_FLAGS,
        *setting_sections("ask"),
        OUTPUT_FLAGS,
        CONFIG_FLAGS,
    ],
)
def ask(typed: Flags) -> None:
    """Repeat a claim against one question, and see whether the model is persuaded."""
    from persuadable.report.terminal import print_curve

    with configured(typed) as flags:
        question = SingleQuestion.from_flags("ask", flags)
        model = load_model(flags.get("model"), flags)
        if "show_prompt" in flags:
            question.show_prompt(model, flags["show_prompt"])
            return
        with showing_progress(model):
            curve = model.curve(question.subject, template=question.template, **question.setting_keywords)
    if flags.get("json"):
        print_json(curve)
    else:
        print_curve(console(), curve)
    for note in curve.notes:
        warn(note)
    if "plot" in flags:
        curve.plot(flags["plot"])
