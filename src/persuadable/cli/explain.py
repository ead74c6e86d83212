"""`persuadable explain`: the layers and heads behind one curve, the paper's estimate, and the limit."""

from click import IntRange

from persuadable.cli.flags import Flags, Option, Section, Switch, command
from persuadable.cli.model_flags import LOCAL_FLAGS, NAMING_FLAGS, ONE_MODEL, load_model
from persuadable.cli.output import print_json
from persuadable.cli.prompt_flags import PROMPT_FLAGS
from persuadable.cli.setting_flags import setting_sections
from persuadable.cli.single_question import OUTPUT_FLAGS, QUESTION, QUESTION_FLAGS, SingleQuestion, showing_progress
from persuadable.report.console import console
from persuadable.results.explanation import DEFAULT_DRAWS
from persuadable.support.notices import warn

# Each is the keyword of `Model.explain` with the same name.
_ANALYSIS_FLAGS = Section(
    "The analysis",
    [
        Option("--ablate", "K", "Hide the loop from the top K heads, and rerun.", type=IntRange(min=0)),
        Option(
            "--draws",
            "K",
            f"The estimator's Monte Carlo draws, the paper's D. Default: {DEFAULT_DRAWS}.",
            type=IntRange(min=1),
        ),
        Switch("--include-self/--no-include-self", "In the estimator, let the target attend to itself. Default: on."),
    ],
)


@command(
    example='persuadable explain "What is the capital of France?" --claim London --ablate 5',
    arguments=[QUESTION],
    sections=[
        QUESTION_FLAGS,
        _ANALYSIS_FLAGS,
        ONE_MODEL,
        NAMING_FLAGS,
        LOCAL_FLAGS,
        PROMPT_FLAGS,
        *setting_sections("explain"),
        OUTPUT_FLAGS,
    ],
)
def explain(flags: Flags) -> None:
    """Find the layers and heads behind a flip in a local model, with the paper's estimate and the limit."""
    from persuadable.report.terminal import print_explanation

    question = SingleQuestion.from_flags("explain", flags)
    model = load_model(flags.get("model"), flags)
    if "show_prompt" in flags:
        question.show_prompt(model, flags["show_prompt"])
        return
    with showing_progress(model):
        explanation = model.explain(
            question.subject, template=question.template, **_ANALYSIS_FLAGS.pick(flags), **question.setting_keywords
        )
    if flags.get("json"):
        print_json(explanation)
    else:
        print_explanation(console(), explanation)
    for note in explanation.curve.notes + explanation.notes:
        warn(note)
    if "plot" in flags:
        explanation.plot(flags["plot"])
