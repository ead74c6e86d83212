"""`persuadable reproduce`: the paper's tables and figures, from the benchmarks' files."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from persuadable.cli.models import ModelChoice
from persuadable.cli.prepare import token_counter
from persuadable.cli.report import report
from persuadable.paper.published import MODELS
from persuadable.prompt.grid import DEFAULT_MAX_N, MAX_N
from persuadable.report.console import console
from persuadable.support.errors import Refusal
from persuadable.support.notices import printable, warn

_PAPERS_TOKENIZER = "Qwen/Qwen3-4B"
_LEAST_N = 90  # Table 1 needs ten N in the last tenth.


def reproduce(
    data: Annotated[Path, typer.Argument(help="A folder with the benchmarks' files, at any depth.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder. Running into it again resumes.")],
    address: Annotated[str | None, typer.Argument(help="With --ray: a cluster's HOST:PORT, or auto.")] = None,
    model: Annotated[
        list[str] | None, typer.Option(help="A local model. Repeatable. Default: the paper's six.")
    ] = None,
    sample: Annotated[
        int | None, typer.Option(metavar="K", min=1, help="A seeded sample of each benchmark. Default: all.")
    ] = None,
    exact_sample: Annotated[
        int, typer.Option(metavar="K", min=0, help="Of each main benchmark, the questions to compute exactly too.")
    ] = 12,
    max_n: Annotated[int, typer.Option(metavar="N", min=1, max=MAX_N, help="The largest N.")] = DEFAULT_MAX_N,
    labeller: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Makes what a benchmark lacks. Default: that of prepare.")
    ] = None,
    judge: Annotated[
        str | None, typer.Option(metavar="MODEL|none", help="Checks the labeller's claims. Default: itself, if it can.")
    ] = None,
    tokenizer: Annotated[
        str | None, typer.Option(help="For the one-token filter. Default: the first --model's, or the paper's.")
    ] = None,
    device: Annotated[str | None, typer.Option(help="As for run.")] = None,
    dtype: Annotated[str | None, typer.Option(help="As for run.")] = None,
    trust_remote_code: Annotated[bool, typer.Option("--trust-remote-code", help="As for run.")] = False,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Take the I-th of N shares, from 1.")] = None,
    ray: Annotated[bool, typer.Option("--ray", help="Use Ray: on this machine, or at the address after it.")] = False,
    workers: Annotated[int | None, typer.Option(help="As for run.")] = None,
) -> None:
    """Make the paper's tables 1 to 3 and figures 1 to 4, with its own figures beside ours."""
    from persuadable.data.prepare.benchmark_files import find_benchmarks
    from persuadable.data.prepare.labeller import DEFAULT_LABELLER
    from persuadable.execute.cluster import connected
    from persuadable.execute.launch import check_launch
    from persuadable.execute.question_set import parse_shard
    from persuadable.paper.reproduce import Reproduction

    if address is not None and not ray:
        raise Refusal(f"Give one folder of benchmarks; {address!r} is a second.")
    check_launch(None, ray, workers)
    parse_shard(shard)
    models, tokenizer = list(dict.fromkeys(model or MODELS)), tokenizer or (model or [_PAPERS_TOKENIZER])[0]
    _say(f"{'Models' if model else 'No --model is given, so these are the six of the paper'}: {', '.join(models)}")
    if max_n < _LEAST_N or not exact_sample:
        warn(f"Table 1 will be missing, since it needs exact passes to an N of {_LEAST_N} or more.")
    found = find_benchmarks(data)
    work = Reproduction(
        *(output, max_n, sample, exact_sample, labeller or DEFAULT_LABELLER, judge, tokenizer),
        count_tokens=token_counter(tokenizer, trust_remote_code),
        loading=ModelChoice(device=device, dtype=dtype, trust_remote_code=trust_remote_code).keywords,
        spreading={"shard": shard, "ray": address or ray, "workers": workers},
    )
    counts = {each.name: work.most_questions(each) for each in found}
    for each in found:
        _say(f"{each.name}: up to {counts[each.name]:,} questions, from {each.path}")

    folders: dict[Path, None] = {}
    with connected(address) if ray else nullcontext():
        _say("Timing each model on a few trial questions.")
        seconds = [work.expected_seconds(each, counts) for each in models]
        _say(
            f"Expect about {_duration(sum(seconds))} on one worker, less what is already stored. --sample and --max-n "
            f"shorten it. Ahead of that, {work.labeller} makes any claims and answers that no rule can."
        )
        for name, its in zip(models, seconds, strict=True) if models[1:] else ():
            _say(f"  {name}: {_duration(its)}")
        for folder, summary in work.run(models, work.prepare(found)):
            folders[folder] = None
            _say(f"{folder.name}, {summary.arm}: {summary.probes:,} probes, {summary.computed:,} computed now")
            if failures := summary.failures:
                warn(f"{len(failures):,} of those failed, and are in no table. The first: {failures[0]['reason']}")
    if not folders:
        raise Refusal("No question of any benchmark is left to run.")
    report(list(folders), output / "report.html", output / "assets", overwrite=True)


def _duration(seconds: float) -> str:
    return f"{max(seconds / 60, 1):.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} hours"


def _say(line: str) -> None:
    console().print(printable(line), soft_wrap=True)
