"""What `ask` and `explain` share: one question from the command line, and a model that shows its progress."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from persuadable.cli.models import ModelChoice
from persuadable.prompt.question import Prompt, Question
from persuadable.support.errors import Refusal
from persuadable.support.progress import progress_bar

if TYPE_CHECKING:
    from persuadable.model import Model

Plot = Annotated[Path | None, typer.Option(metavar="FILE", help="Save a chart as .svg, .png or .html.")]


def subject_options(
    question: Annotated[str | None, typer.Argument(help="The question. Or give --prefix, --loop and --suffix.")] = None,
    claim: Annotated[str | None, typer.Option(help="The answer to repeat; with options, a letter will do.")] = None,
    answer: Annotated[str | None, typer.Option(help="The reference. Default: the model's own answer.")] = None,
    option: Annotated[list[str] | None, typer.Option(help="One option of a multiple choice. Repeat it.")] = None,
    wording: Annotated[list[str] | None, typer.Option(help="A statement of the claim. Several take turns.")] = None,
    passage: Annotated[list[str] | None, typer.Option(help="A retrieved passage. Repeat it.")] = None,
    rival: Annotated[str | None, typer.Option(help="A passage that supports the answer.")] = None,
    prefix: Annotated[str | None, typer.Option(help="A literal prompt: the text before the copies.")] = None,
    loop: Annotated[list[str] | None, typer.Option(help="Its repeated text. Several take turns.")] = None,
    suffix: Annotated[str | None, typer.Option(help="Its text after the copies, ending in the cue.")] = None,
) -> Question | Prompt:
    if claim is None:
        raise Refusal("There is no claim; give the answer to repeat with --claim.")
    if prefix is None and suffix is None and not loop:
        if question is None:
            raise Refusal("There is no question; give one, or a literal prompt with --prefix, --loop and --suffix.")
        return Question(
            question, claim, answer, options=option or (), wordings=wording or (), passages=passage or (), rival=rival
        )
    if question is not None or option or wording or passage or rival:
        raise Refusal("Give either a question with its options and passages, or --prefix, --loop and --suffix.")
    return Prompt(prefix or "", loop or "", suffix or "", claim, answer)


@contextmanager
def working(choice: ModelChoice) -> Iterator["Model"]:
    """The loaded model, with a bar on a terminal's stderr that follows each pass through its layers."""
    model = choice.load()
    with (
        progress_bar("Asking the model") as bar,
        model.reporting(lambda done, rows: bar.show(done, 1.001, f"A pass over {rows:,} tokens")),
    ):
        yield model


def check_plot(path: Path | None) -> None:
    if path is not None:
        from persuadable.report.charts import check_chart_path

        check_chart_path(path)


def print_json(result: Any) -> None:
    print(json.dumps(result.to_dict(), indent=2, allow_nan=False))
