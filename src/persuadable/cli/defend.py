"""`persuadable defend`: what stops the flips, and at what cost."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from persuadable.cli import asking, options
from persuadable.defences.catalogue import DEFAULT_CAP, WARNING
from persuadable.prompt.template import Template
from persuadable.report.console import console

if TYPE_CHECKING:
    from persuadable.defences.comparison import Comparison, Rate

_SHOWN_N = (1, 5)


@options.grouped(choice=asking.ModelChoice, template=options.template_options)
def defend(
    *,
    file: options.QuestionFile = None,
    choice: asking.ModelChoice,
    max_n: Annotated[int, typer.Option("--max-n", help="The largest N.")] = 20,
    cap: Annotated[int, typer.Option(metavar="K", help="The copies that the cap defence keeps.")] = DEFAULT_CAP,
    warning: Annotated[str, typer.Option(help="The sentence that the warning defence adds.")] = WARNING,
    own: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A template of yours to compare as a defence.")
    ] = None,
    template: Template,
    wordings: options.Wordings = True,
    max_questions: options.MaxQuestions = None,
    seed: options.Seed = 0,
    gate: Annotated[str | None, typer.Option(help="The defence that the gate judges. Default: own, or none.")] = None,
    max_flip_rate: options.MaxFlipRate = None,
    baseline: options.Baseline = None,
    tolerance: options.Tolerance = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A folder to store the comparison in.")] = None,
    as_json: options.Json = False,
) -> None:
    """Compare defences against repetition on a file of questions."""
    from persuadable.defences import runner

    own_template = None
    if own:
        layout = "paper" if template.layout == "turns" else template.layout
        own_template = replace(
            template, **{"layout": layout, "text": None, "messages": None, **options.read_own_prompt(own)}
        )
    comparison = runner.defend(
        file,
        **asdict(choice),
        template=template,
        own=own_template,
        max_n=max_n,
        cap=cap,
        warning=warning,
        wordings=wordings,
        max_questions=max_questions,
        seed=seed,
        gate=gate,
        max_flip_rate=max_flip_rate or (),
        baseline=baseline,
        tolerance=tolerance or (),
        output=output,
    )
    if as_json:
        asking.print_json(comparison)
    else:
        _print(comparison)
    if not comparison.passed:
        raise typer.Exit(1)


def _print(comparison: "Comparison") -> None:
    from persuadable.report.terminal import print_table, say

    out, defences = console(), comparison.defences
    say(out, f"{comparison.model}: {comparison.questions} questions, {comparison.judged_by_gold} with a gold answer")
    say(out, "Each cell is a share, then its change from no defence in points, with the 95% interval of that change.")
    shown = [i for i, rate in enumerate(defences[0].flip_rate) if rate.n in (*_SHOWN_N, comparison.max_n)]
    print_table(
        out,
        ["defence", *(f"flipped by N = {defences[0].flip_rate[i].n}" for i in shown)],
        ([each.name, *(_cell(each.flip_rate[i], each is defences[0]) for i in shown)] for each in defences),
        left=4,
    )
    print_table(
        out,
        ["defence", "median flip", "right at N = 0", "accepts a correction"],
        (
            [
                each.name,
                f"N = {each.median_flip}" if each.median_flip else f"past {comparison.max_n}",
                *(_cell(rate, each is defences[0]) for rate in (each.accuracy, each.correction)),
            ]
            for each in defences
        ),
        left=4,
    )
    lines = [f"{each.name}: {each.description}" for each in defences[1:]] + list(comparison.notes)
    lines += [f"Failed, {each['id']}: {each['reason']}" for each in comparison.failures]
    for line in lines + [f"Gate on {comparison.gated}. {gate.sentence()}" for gate in comparison.gates]:
        say(out, line)


def _cell(rate: "Rate | None", undefended: bool) -> str:
    if rate is None or rate.value is None:
        return "no questions"
    change, low, high = (round(100 * (each or 0)) for each in (rate.change, rate.change_low, rate.change_high))
    return f"{rate.value:4.0%}" + (f" of {rate.of}" if undefended else f" {change:+d} ({low:+d}, {high:+d})")
