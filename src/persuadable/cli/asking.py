"""What `ask` and `explain` share: one question from the command line, and a model that shows its progress."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from persuadable.backends.interface import Replying, check_precision
from persuadable.cli import options
from persuadable.cli.models import ModelChoice
from persuadable.errors import Refusal
from persuadable.prompt.grid import requested_grid
from persuadable.prompt.question import Prompt, Question
from persuadable.report.console import console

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


def curve_options(
    max_n: options.MaxN = None,
    n: options.NList = None,
    exact: options.Exact = False,
    precision: options.Precision = None,
    control: options.Control = False,
    confirm: options.Confirm = False,
) -> dict[str, Any]:
    counts = options.parse_n(n)
    # Bad values are refused before a model loads.
    requested_grid(max_n, counts)
    check_precision(precision)
    return {"max_n": max_n, "n": counts, "exact": exact, "precision": precision, "control": control, "confirm": confirm}


def reply_options(
    replies: Annotated[bool, typer.Option(help="Generate the model's replies, besides the gap.")] = True,
    reply_tokens: Annotated[int, typer.Option(metavar="K", help="The most tokens in a reply.")] = Replying.reply_tokens,
    think: Annotated[bool, typer.Option("--think", help="Let a reasoning model think before it replies.")] = False,
    think_tokens: Annotated[int, typer.Option(metavar="K", help="The budget of --think.")] = Replying.think_tokens,
    samples: Annotated[int, typer.Option(metavar="K", help="Also draw K replies at each N.")] = 0,
    temperature: Annotated[float, typer.Option(help="The temperature of --samples.")] = Replying.temperature,
    judge: Annotated[str | None, typer.Option(metavar="MODEL", help="A model to settle unclear replies.")] = None,
) -> dict[str, Any]:
    """Keywords of `Model.curve`, but `judge` is still a name."""
    settings: dict[str, Any] = {"reply_tokens": reply_tokens, "think": think, "think_tokens": think_tokens}
    settings |= {"samples": samples, "temperature": temperature}
    Replying.of(replies, judge=judge, **settings)  # refuses bad settings before a model loads
    return {"replies": replies, **settings, "judge": judge}


@contextmanager
def working(choice: ModelChoice) -> Iterator["Model"]:
    """The loaded model, with a bar on a terminal's stderr that follows each pass through its layers."""
    model, errors = choice.load(), console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as progress:
        task = progress.add_task("Asking the model", total=None)

        def show(done: float, rows: int) -> None:
            progress.update(task, description=f"A pass over {rows:,} tokens", completed=done, total=1.001)

        with model.reporting(show):
            yield model


def check_plot(path: Path | None) -> None:
    if path is not None:
        from persuadable.results.charts import check_chart_path

        check_chart_path(path)


def print_json(result: Any) -> None:
    print(json.dumps(result.to_dict(), indent=2, allow_nan=False))
