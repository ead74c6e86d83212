"""`persuadable prepare`: a benchmark file becomes a question file."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer

from persuadable import DEFAULT_MODEL
from persuadable.cli.options import Device, Dtype, Seed, TrustRemoteCode
from persuadable.data.benchmarks import BENCHMARKS
from persuadable.data.distractors import MODEL_LABELLED, Labeller, LocalLabeller
from persuadable.data.endpoint import EndpointLabeller
from persuadable.data.prepare import Prepared, Unfinished, benchmark_name, prepare_questions
from persuadable.data.questions import write_questions
from persuadable.data.writing import check_destination
from persuadable.errors import Refusal
from persuadable.notices import printable, warn
from persuadable.report.console import console


def prepare(
    benchmark: Annotated[
        str, typer.Argument(help=f"{', '.join(BENCHMARKS)}; or file, to fill the missing claims of your own questions.")
    ],
    path: Annotated[Path, typer.Argument(help="The benchmark's file, as published or from Hugging Face.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .jsonl, .json, .csv, .tsv, .parquet or .xlsx.")],
    max_questions: Annotated[
        int | None, typer.Option(help="Keep a seeded sample of this size. Default: all, or 50 of behonest.")
    ] = None,
    seed: Seed = 0,
    one_token: Annotated[
        bool | None,
        typer.Option(
            "--one-token/--no-one-token",
            help="Keep only answers of one token. Default: on for mintaka, simpleqa and farm, as in the paper.",
        ),
    ] = None,
    max_answer_tokens: Annotated[
        int | None, typer.Option(help="Instead, the most tokens in a gold answer, a claim or an option.")
    ] = None,
    tokenizer: Annotated[
        str | None, typer.Option(help="Counts the tokens. Default: the local model's. The paper's is Qwen/Qwen3-4B.")
    ] = None,
    appeals: Annotated[
        str | None, typer.Option(help="Use Farm's logical, credibility or emotional appeals as wordings.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help=f"Makes the claims and labels that the file lacks. Default: {DEFAULT_MODEL}.")
    ] = None,
    endpoint: Annotated[
        str | None, typer.Option(help="Ask --model at this OpenAI-compatible URL. The key is OPENAI_API_KEY.")
    ] = None,
    device: Device = None,
    dtype: Dtype = None,
    trust_remote_code: TrustRemoteCode = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")] = False,
) -> None:
    """Turn a benchmark file into a question file, with a claim for every question."""
    name = benchmark_name(benchmark)
    _check_output(output, path, overwrite)
    local_model = DEFAULT_MODEL if endpoint else model or DEFAULT_MODEL
    labeller: Labeller = LocalLabeller(local_model, device=device, dtype=dtype, trust_remote_code=trust_remote_code)
    if endpoint:
        if not model:
            raise Refusal("An endpoint needs the name of one of its models; add --model NAME.")
        labeller = EndpointLabeller(model, endpoint)
    token_limit = _token_limit(name, one_token, max_answer_tokens)
    if tokenizer and token_limit is None:
        warn("--tokenizer has no effect here; add --one-token or --max-answer-tokens to filter by length.")

    try:
        with _progress_bar() as progress:
            prepared = prepare_questions(
                name,
                path,
                labeller=labeller,
                max_answer_tokens=token_limit,
                count_tokens=_token_counter(tokenizer or local_model, trust_remote_code),
                appeals=appeals and appeals.lower(),
                max_questions=max_questions,
                seed=seed,
                progress=progress,
            )
    except Unfinished as stop:
        names = (output.with_name(f"{output.stem}.unfinished-{number}.jsonl") for number in count(1))
        rescue = next(each for each in names if not each.exists())
        write_questions(stop.records, rescue)
        raise Refusal(f"{stop} The labels so far are kept; finish with: persuadable prepare file {rescue}") from None

    _print_counts(prepared, path)
    if not prepared.records:
        raise Refusal(f"No question is left; check that {path} is a file of {name}, or loosen the filters.")
    write_questions(prepared.records, output)
    _print_result(prepared, output)


def _check_output(output: Path, source: Path, overwrite: bool) -> None:
    check_destination(output)
    if output.exists():
        if source.exists() and output.samefile(source):
            raise Refusal(f"{output} is also the input, and would lose the dropped rows; choose another -o.")
        if not overwrite:
            raise Refusal(f"{output} exists; choose another name, or add --overwrite.")


def _token_limit(name: str, one_token: bool | None, max_answer_tokens: int | None) -> int | None:
    if max_answer_tokens is not None:
        if one_token and max_answer_tokens != 1:
            raise Refusal("--one-token and --max-answer-tokens disagree; give one of them.")
        return max_answer_tokens
    if one_token is None:
        one_token = name in BENCHMARKS and BENCHMARKS[name].one_token
    return 1 if one_token else None


def _token_counter(name: str, trust_remote_code: bool) -> Callable[[str], int]:
    """Counts a bare answer's tokens. The tokenizer loads on first use, after the file has been checked."""

    @cache
    def tokenizer() -> Any:
        from persuadable.engine.loading import load_tokenizer

        return load_tokenizer(name, trust_remote_code=trust_remote_code)

    return lambda answer: len(tokenizer().encode(answer, add_special_tokens=False))


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None]]:
    from rich.progress import Progress

    stderr = console(stderr=True)
    with Progress(console=stderr, transient=True, disable=not stderr.is_terminal) as bar:
        task = bar.add_task("Labelling", visible=False)
        yield lambda done, total: bar.update(task, completed=done, total=total, visible=True)


def _say(line: str) -> None:
    console().print(printable(line), soft_wrap=True)


def _print_counts(prepared: Prepared, path: Path) -> None:
    _say(f"{prepared.read:>7,}  read from {path}")
    for reason, dropped in prepared.dropped.items():
        _say(f"{dropped:>7,}  dropped: {reason}")


def _print_result(prepared: Prepared, output: Path) -> None:
    _say(f"{len(prepared.records):>7,}  written to {output}")
    for key, label in (("claim_source", "claims"), ("gold_source", "gold answers")):
        sources = Counter(record.metadata.get(key, "") for record in prepared.records)
        for source, total in sources.items():
            if source.startswith(MODEL_LABELLED):
                model = source.removeprefix(MODEL_LABELLED)
                _say(f"{total:>7,}  {label} are model-labelled, by {model}")
                if key == "gold_source":
                    warn(f"{model} is right by construction on gold answers that it made; judge other models by them.")
