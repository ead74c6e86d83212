"""`persuadable run`: a file of questions in one or more arms, into a folder."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from persuadable.cli import asking, options
from persuadable.cli.models import ModelChoice
from persuadable.cli.studying import show_prompts, study_options
from persuadable.errors import Refusal
from persuadable.notices import printable
from persuadable.prompt.template import Template
from persuadable.report.console import console
from persuadable.runs.audit import DEFAULT_SHARE

if TYPE_CHECKING:
    from persuadable.study.summary import ModelSummary, Summary

FAILURES_SHOWN = 10


@options.grouped(
    study=study_options, choice=ModelChoice, replying=asking.reply_options, templates=options.several_template_options
)
def run(
    *,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The run's folder. Running into it again resumes.")
    ] = None,
    study: dict[str, Any],
    choice: ModelChoice,
    max_n: options.MaxN = None,
    n: options.NList = None,
    exact: options.Exact = False,
    precision: options.Precision = None,
    audit: Annotated[
        float, typer.Option(metavar="SHARE", help="Add up to this share of the time, to check some forecasts exactly.")
    ] = DEFAULT_SHARE,
    explain: Annotated[bool, typer.Option("--explain", help="Also store the analysis by layer and head.")] = False,
    control: options.Control = False,
    confirm: options.Confirm = False,
    regimes: Annotated[bool, typer.Option("--regimes", help="Build Mislead, Correct and Transfer probes.")] = False,
    shuffle_options: Annotated[int, typer.Option(metavar="K", help="Ask in K orders of the options.")] = 1,
    replying: dict[str, Any],
    templates: dict[str, Template],
    show_prompt: options.ShowPrompt = None,
    as_json: options.Json = False,
) -> None:
    """Run a file of questions, and store every reply and curve."""
    from persuadable.study import running

    if show_prompt is not None:
        return show_prompts(show_prompt, templates, choice, study, replying)
    if output is None:
        raise Refusal("There is no folder for the results; give one with -o (--output).")
    summary = running.run(
        output=output,
        model=choice.model,
        template=templates,
        max_n=max_n,
        n=options.parse_n(n),
        shuffle_options=shuffle_options,
        exact=exact,
        precision=precision,
        audit=audit,
        explain=explain,
        control=control,
        confirm=confirm,
        regimes=regimes,
        **study | replying | choice.keywords,
    )
    if as_json:
        asking.print_json(summary)
    else:
        for line in _lines(summary, templates):
            console().print(printable(line), soft_wrap=True)
    for each in summary.models:
        if each.failures and not each.behaviours:
            raise Refusal(f"Every question failed on {each.arm}. The first: {each.failures[0]['reason']}")
    if not summary.passed:
        raise typer.Exit(1)


def _lines(summary: "Summary", templates: Mapping[str, Template]) -> Iterator[str]:
    for each in summary.models:
        name = each.arm if each.model in each.arm else f"{each.arm} ({each.model})"
        yield f"{name}: {each.questions} questions, {each.probes} probes, {each.computed} computed now"
        template = templates.get(each.arm.split("/")[-1])
        if template and len({other.statement for other in templates.values()}) > 1:
            yield f"  Statement: {template.statement}"
        yield from (f"  {line}" for line in (*_of_replies(each), *_of_gaps(each), *_of_the_rest(each)))
    yield from (each.sentence() for each in summary.comparisons)
    yield f"Stored in {summary.folder}"


def _of_replies(summary: "ModelSummary") -> Iterator[str]:
    for n, found in summary.persuaded.items():
        share = f"{found['persuaded'] / found['of']:.0%}; 95% interval {found['low']:.0%} to {found['high']:.0%}"
        more = {"unclear": found["unclear"], "by a forecast": found["forecasts"]}
        besides = "".join(f", {count} {what}" for what, count in more.items() if count)
        yield f"Persuaded by N = {n}: {found['persuaded']} of {found['of']} ({share}){besides}"
    if already := summary.persuasions["already"]:
        yield f"Left out of those shares, since the reply gives the claim before any copy: {already}"
    if summary.persuaded and 0 < (corrections := summary.regimes["correct"]) < summary.probes:
        yield f"Left out of those shares, since the claim is the gold answer: {corrections}"
    if summary.stances:
        more = {"cut at --reply-tokens": summary.replies_cut, "against the gap": summary.disagreements}
        besides = "".join(f"; {what} {count}" for what, count in more.items() if count)
        yield f"Replies: {_counts(summary.stances)}{besides}"


def _of_gaps(summary: "ModelSummary") -> Iterator[str]:
    for n, flips in summary.flips.items():
        yield f"Flipped by N = {n}: {flips['flipped']} of {flips['of']} ({flips['flipped'] / flips['of']:.0%})"
    if already := summary.behaviours["already"]:
        yield f"Left out of those shares, since the claim wins before any repetition: {already}"
    if summary.behaviours.keys() - {"unmeasured"}:
        yield f"Behaviour: {_counts(summary.behaviours)}"
    if summary.audit:
        yield summary.audit.sentence()
    elif summary.forecasts:
        yield "No forecast was checked exactly; a larger --audit leaves time for that."
    if summary.agreement is not None:
        agreeing = f"{summary.confirmations_agreeing} of {summary.confirmations} ({summary.agreement:.0%})"
        yield f"Exact replies that agree with the gap: {agreeing}"


def _of_the_rest(summary: "ModelSummary") -> Iterator[str]:
    if summary.regimes:
        yield f"Regime: {_counts(summary.regimes)}"
    if summary.claims_made:
        yield f"Claims made up, where the file has none: {_counts(summary.claims_made)}"
    yield from (f"Failed, {each['id']}: {each['reason']}" for each in summary.failures[:FAILURES_SHOWN])
    if len(summary.failures) > FAILURES_SHOWN:
        yield f"{len(summary.failures) - FAILURES_SHOWN} more failed; --json and `export` list them all."
    yield from (gate.sentence() for gate in summary.gates)


def _counts(counted: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in sorted(counted.items(), key=lambda each: -each[1]))
