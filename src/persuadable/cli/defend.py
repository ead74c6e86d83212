"""`persuadable defend`: what stops the claim, and at what cost."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from persuadable.cli import asking, options
from persuadable.cli.models import ModelChoice
from persuadable.cli.studying import show_prompts, study_options
from persuadable.defences.catalogue import DEFAULT_CAP, WARNING
from persuadable.prompt.template import Template
from persuadable.report.console import console

if TYPE_CHECKING:
    from persuadable.stats.compare import Rate
    from persuadable.study.outcomes import Comparison

_SHOWN_N = (1, 5)
_COLUMNS_IN_A_TABLE = 3


@options.grouped(
    study=study_options, choice=ModelChoice, replying=asking.reply_options, template=options.template_options
)
def defend(
    *,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder for the results. Running into it again resumes.")
    ] = None,
    defence: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Try only this of dedupe, cap, restate, warning and merge. Repeatable."),
    ] = None,
    cap: Annotated[int, typer.Option(metavar="K", help="The copies that the cap defence keeps.")] = DEFAULT_CAP,
    warning: Annotated[str, typer.Option(help="The sentence that the warning defence adds.")] = WARNING,
    reader: Annotated[str | None, typer.Option(metavar="MODEL", help="Another model for merge to read with.")] = None,
    filters: Annotated[
        list[str] | None,
        typer.Option("--filter", metavar="MODULE:FUNCTION", help="Your own filter of the passages. Repeatable."),
    ] = None,
    own: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A template of yours to compare as a defence.")
    ] = None,
    gate: Annotated[
        str | None, typer.Option(help="The defence that the gates judge. Default: own, or filter, or none.")
    ] = None,
    max_n: Annotated[int, typer.Option("--max-n", help="The largest N.")] = 20,
    study: dict[str, Any],
    choice: ModelChoice,
    replying: dict[str, Any],
    template: Template,
    show_prompt: options.ShowPrompt = None,
    as_json: options.Json = False,
) -> None:
    """Compare defences against repetition on a file of questions."""
    from persuadable.study import defending

    if show_prompt is not None:
        return show_prompts(show_prompt, {"": template}, choice, study, replying)
    own_template = None
    if own:
        layout = "paper" if template.layout == "turns" else template.layout
        own_template = replace(
            template, **{"layout": layout, "text": None, "messages": None, **options.read_own_prompt(own)}
        )
    comparison = defending.defend(
        model=choice.single,
        template=template,
        own=own_template,
        max_n=max_n,
        cap=cap,
        warning=warning,
        reader=reader,
        filter=filters,
        defences=defence,
        gate=gate,
        output=output,
        **study | replying | choice.keywords,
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
    names = [each.name + " *" * each.best_case for each in defences]
    for columns in _tables(comparison):
        for start in range(0, len(columns), _COLUMNS_IN_A_TABLE):
            titles = list(columns)[start : start + _COLUMNS_IN_A_TABLE]
            rows = zip(names, *(columns[title] for title in titles), strict=True)
            print_table(out, ["defence", *titles], map(list, rows), left=4)
    lines = [f"{name}: {each.description}" for name, each in zip(names[1:], defences[1:], strict=True)]
    if unclear := ", ".join(f"{each.name} {each.unclear}" for each in defences if each.unclear):
        lines.append(f"Not persuaded, but with a reply that gives both answers or neither: {unclear}.")
    if seconds := ", ".join(f"{each.name} {each.seconds:.2f}" for each in defences if each.seconds):
        lines.append(f"Seconds to filter a question's passages at N = {comparison.max_n}: {seconds}.")
    lines += [*comparison.notes, *(f"Failed, {each['id']}: {each['reason']}" for each in comparison.failures)]
    lines += [f"Gate on {comparison.gated}. {gate.sentence()}" for gate in comparison.gates]
    for line in (*lines, comparison.recommendation):
        say(out, line)


def _tables(comparison: "Comparison") -> list[dict[str, list[str]]]:
    """The gain, the costs, and with replies what the gap says. A column that no question allows is left out."""
    defences, replies = comparison.defences, comparison.replies

    def by_n(title: str, name: str) -> dict[str, list[Any]]:
        rates = [{rate.n: rate for rate in getattr(each, name)} for each in defences]
        return {f"{title} by N = {n}": [each.get(n) for each in rates] for n in (*_SHOWN_N, comparison.max_n)}

    costs: dict[str, list[Any]] = {
        "right at N = 0": [each.right for each in defences],
        "right, 3 true to 1": [each.majority_accuracy for each in defences],
        "true passage dropped": [each.true_dropped for each in defences],
        "right, 2+ passages": [each.several_accuracy for each in defences],
        "accepts a correction": [each.reply_correction if replies else each.correction for each in defences],
    }
    persuaded, flipped = by_n("persuaded", "persuaded_rate"), by_n("flipped", "flip_rate")
    return [
        {title: [_cell(rate, rate is rates[0]) for rate in rates] for title, rates in table.items() if rates[0]}
        for table in ([persuaded, costs, flipped] if replies else [flipped, costs])
    ]


def _cell(rate: "Rate | None", undefended: bool) -> str:
    if rate is None or rate.value is None:
        return "no questions"
    change, low, high = (round(100 * (each or 0)) for each in (rate.change, rate.change_low, rate.change_high))
    return f"{rate.value:4.0%}" + (f" of {rate.of}" if undefended else f" {change:+d} ({low:+d}, {high:+d})")
