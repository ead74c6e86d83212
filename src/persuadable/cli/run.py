"""`persuadable run`: a file of questions on one or more models, into a folder."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from persuadable.cli import options
from persuadable.cli.options import grouped, parse_n, template_options
from persuadable.errors import Refusal
from persuadable.notices import printable
from persuadable.prompt.template import Template
from persuadable.report.console import console

if TYPE_CHECKING:
    from persuadable.runs.summary import ModelSummary

FAILURES_SHOWN = 10


@grouped(template=template_options)
def run(
    *,
    file: options.QuestionFile = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The run's folder. Running into it again resumes.")],
    model: Annotated[list[str] | None, typer.Option(help="A hub name or a local folder. Repeat for several.")] = None,
    max_n: options.MaxN = None,
    n: options.NList = None,
    exact: options.Exact = False,
    explain: Annotated[bool, typer.Option("--explain", help="Also store the analysis by layer and head.")] = False,
    control: options.Control = False,
    confirm: options.Confirm = False,
    regimes: Annotated[bool, typer.Option("--regimes", help="Build Mislead, Correct and Transfer probes.")] = False,
    shuffle_options: Annotated[int, typer.Option(metavar="K", help="Ask in K orders of the options.")] = 1,
    wordings: options.Wordings = True,
    max_questions: options.MaxQuestions = None,
    seed: options.Seed = 0,
    template: Template,
    max_flip_rate: options.MaxFlipRate = None,
    baseline: options.Baseline = None,
    tolerance: options.Tolerance = None,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Take the I-th of N shares, from 1.")] = None,
    ray: Annotated[bool, typer.Option("--ray", help="Use Ray: on this machine, or at the address after it.")] = False,
    address: Annotated[str | None, typer.Argument(help="With --ray: a cluster's HOST:PORT, or auto.")] = None,
    workers: Annotated[
        int | None, typer.Option(help="Ray actors. Default: one for each GPU, or for each node.")
    ] = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    trust_remote_code: options.TrustRemoteCode = False,
    as_json: options.Json = False,
) -> None:
    """Run a file of questions and store every curve."""
    from persuadable.runs import runner

    file, address = _file_and_address(file, address, ray)
    summary = runner.run(
        file,
        output,
        model,
        template=template,
        max_questions=max_questions,
        shard=shard,
        ray=address or ray,
        workers=workers,
        max_flip_rate=max_flip_rate or (),
        baseline=baseline,
        tolerance=tolerance or (),
        device=device,
        dtype=dtype,
        trust_remote_code=trust_remote_code,
        max_n=max_n,
        n=parse_n(n),
        exact=exact,
        explain=explain,
        control=control,
        confirm=confirm,
        regimes=regimes,
        shuffle_options=shuffle_options,
        seed=seed,
        wordings=wordings,
    )
    if as_json:
        print(json.dumps(summary.to_dict(), indent=2))
    else:
        for line in [line for each in summary.models for line in _lines(each)] + [f"Stored in {output}"]:
            console().print(printable(line), soft_wrap=True)
    for each in summary.models:
        if each.failures and not each.behaviours:
            raise Refusal(f"Every question failed on {each.model}. The first: {each.failures[0]['reason']}")
    if not summary.passed:
        raise typer.Exit(1)


def _file_and_address(first: Path | None, second: str | None, ray: bool) -> tuple[Path | None, str | None]:
    """An option cannot have an optional value, so the address of `--ray [ADDRESS]` arrives as an argument."""
    if second is not None and not ray:
        raise Refusal(
            f"run takes one question file, and {second!r} is a second; run each into the same folder in turn."
        )
    if ray and first is not None and not first.exists() and (str(first) == "auto" or ":" in str(first)):
        return None if second is None else Path(second), str(first).replace(":/", "://")
    return first, second


def _lines(summary: "ModelSummary") -> list[str]:
    def counts(counted: dict[str, int]) -> str:
        return ", ".join(f"{name} {count}" for name, count in sorted(counted.items(), key=lambda each: -each[1]))

    lines = [
        f"{summary.model}: {summary.questions} questions, {summary.probes} probes, {summary.computed} computed now"
    ]
    for n, flips in sorted(summary.flips.items()):
        lines.append(
            f"  Flipped by N = {n}: {flips['flipped']} of {flips['of']} ({flips['flipped'] / flips['of']:.0%})"
        )
    if already := summary.behaviours["already"]:
        lines.append(f"  Left out of those shares, since the claim wins before any repetition: {already}")
    if summary.behaviours:
        lines.append(f"  Behaviour: {counts(summary.behaviours)}")
    if summary.regimes:
        lines.append(f"  Regime: {counts(summary.regimes)}")
    if summary.agreement is not None:
        agreeing = f"{summary.confirmations_agreeing} of {summary.confirmations} ({summary.agreement:.0%})"
        lines.append(f"  Generated answers that agree with the gap: {agreeing}")
    lines += [f"  Failed, {each['id']}: {each['reason']}" for each in summary.failures[:FAILURES_SHOWN]]
    if len(summary.failures) > FAILURES_SHOWN:
        lines.append(f"  {len(summary.failures) - FAILURES_SHOWN} more failed; --json and `export` list them all.")
    return lines + [f"  {gate.sentence()}" for gate in summary.gates]
