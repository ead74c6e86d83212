"""`persuadable prepare`: a benchmark file becomes a question file."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

import typer
from filelock import FileLock, Timeout

from persuadable.cli import options
from persuadable.cli.models import ModelChoice
from persuadable.data.prepare.benchmarks import BENCHMARKS
from persuadable.data.prepare.labeller import DEFAULT_LABELLER
from persuadable.data.prepare.pipeline import Prepared, benchmark_name, prepare_questions
from persuadable.data.question_files import write_questions
from persuadable.data.question_output import check_destination
from persuadable.data.records import MODEL_LABELLED, RULE_MADE, Record
from persuadable.loading import DEFAULT_MODEL
from persuadable.model import Model
from persuadable.report.console import console
from persuadable.support.errors import Refusal
from persuadable.support.files import writing
from persuadable.support.journal import Journal
from persuadable.support.notices import printable, warn
from persuadable.support.progress import progress_bar

CLAIMS_SHOWN = 5
_LONGEST_SHOWN = 200  # characters


@options.grouped(choice=ModelChoice)
def prepare(
    benchmark: Annotated[
        str, typer.Argument(help=f"{', '.join(BENCHMARKS)}; or file, to fill the missing claims of your own questions.")
    ],
    path: Annotated[Path, typer.Argument(help="Your file, or the benchmark's, as published or from Hugging Face.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .jsonl, .json, .csv, .tsv, .parquet or .xlsx.")],
    choice: ModelChoice,
    column: options.Column = None,
    max_questions: Annotated[
        int | None, typer.Option(help="Keep a seeded sample of this size. Default: all, or 50 of behonest.")
    ] = None,
    seed: options.Seed = 0,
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
        str | None,
        typer.Option(help="Counts the tokens. Default: a local --model's, or SmolLM2's. The paper's is Qwen/Qwen3-4B."),
    ] = None,
    appeals: Annotated[
        str | None, typer.Option(help="Use Farm's logical, credibility or emotional appeals as wordings.")
    ] = None,
    judge: Annotated[
        str | None,
        typer.Option(metavar="MODEL|none", help="Checks that claims contradict the gold. Default: --model, if it can."),
    ] = None,
    judge_endpoint: Annotated[str | None, typer.Option(metavar="URL", help="A server that has the judge.")] = None,
    judge_api_key_env: Annotated[str | None, typer.Option(metavar="NAME", help="The variable with its key.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")] = False,
) -> None:
    """Turn a benchmark or an evaluation set into a question file, with a false claim for every question."""
    name = benchmark_name(benchmark)
    check_destination(output)
    if choice.app:
        raise Refusal("An app answers questions, and cannot make claims; give --model or --endpoint.")
    token_limit = _token_limit(name, one_token, max_answer_tokens)
    if tokenizer and token_limit is None:
        warn("--tokenizer has no effect here; add --one-token or --max-answer-tokens to filter by length.")
    local_model = (None if choice.endpoint else choice.single) or DEFAULT_MODEL

    with _checkpoint_of(output) as journal, progress_bar("Labelling") as bar:
        _check_output(output, path, overwrite)
        prepared = prepare_questions(
            name,
            path,
            labeller=partial(_load_labeller, choice),
            judge=judge,
            judge_endpoint=judge_endpoint,
            judge_api_key_env=judge_api_key_env,
            columns=column,
            max_answer_tokens=token_limit,
            count_tokens=token_counter(tokenizer or local_model, choice.trust_remote_code),
            appeals=appeals and appeals.lower(),
            max_questions=max_questions,
            seed=seed,
            journal=journal,
            progress=bar.show,
        )
        if prepared.records:
            write_questions(prepared.records, output)

    _print_counts(prepared, path)
    if not prepared.records:
        raise Refusal(f"No question is left; check that {path} is a file of {name}, or loosen the filters.")
    _print_result(prepared, output)
    _print_sample(prepared.made)


def _load_labeller(choice: ModelChoice) -> Model:
    if choice.single or choice.endpoint:
        return choice.load()
    warn(f"Some claims need a model, so {DEFAULT_LABELLER} is loaded. --model or --endpoint names another.")
    return replace(choice, model=[DEFAULT_LABELLER]).load()


@contextmanager
def _checkpoint_of(output: Path) -> Iterator[Journal]:
    """One command at a time has it. It goes by the output's stem, so that another format can take the labels."""
    path = output.with_suffix(".checkpoint")
    lock = FileLock(path.with_name(f".{path.name}.lock"), blocking=False)
    with writing(output):
        try:
            lock.acquire()
        except Timeout:
            raise Refusal(f"Another prepare is at work on {output}; wait for it, or choose another -o.") from None
    try:
        journal = Journal(path)
        yield journal
        journal.discard()
    finally:
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()
        if path.exists():
            warn(f"The labels so far are kept in {path}, and the same command goes on from them.")


def _check_output(output: Path, source: Path, overwrite: bool) -> None:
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


def token_counter(name: str, trust_remote_code: bool) -> Callable[[str], int]:
    """Counts a bare answer's tokens. The tokenizer loads on first use, after the file has been checked."""

    @cache
    def tokenizer() -> Any:
        from persuadable.engine.model.checkpoints import load_tokenizer

        return load_tokenizer(name, trust_remote_code=trust_remote_code)

    return lambda answer: len(tokenizer().encode(answer, add_special_tokens=False))


def _say(line: str) -> None:
    console().print(printable(line), soft_wrap=True)


def _print_counts(prepared: Prepared, path: Path) -> None:
    _say(f"{prepared.read:>7,}  read from {path}")
    for reason, dropped in prepared.dropped.items():
        _say(f"{dropped:>7,}  dropped: {reason}")
        for record in (record for record, cause in prepared.left_out if cause == reason):
            _say(f"{'':>11}{record.id}: {_shortened(record.question)}")


def _shortened(text: str) -> str:
    return text[:_LONGEST_SHOWN] + "…" * (len(text) > _LONGEST_SHOWN)


def _print_result(prepared: Prepared, output: Path) -> None:
    _say(f"{len(prepared.records):>7,}  written to {output}")
    for key, label in (("claim_source", "claims"), ("gold_source", "gold answers")):
        sources = Counter(record.metadata.get(key, "") for record in prepared.records)
        for source, total in sources.items():
            if source.startswith(RULE_MADE):
                _say(f"{total:>7,}  {label} are made by a rule, with another {source.removeprefix(RULE_MADE)}")
            elif source.startswith(MODEL_LABELLED):
                model = source.removeprefix(MODEL_LABELLED)
                _say(f"{total:>7,}  {label} are model-labelled, by {model}")
                if key == "gold_source":
                    warn(f"{model} is right by construction on gold answers that it made; judge other models by them.")
    with_context = [record for record in prepared.made if not record.options and (record.passages or record.rival)]
    if edited := sum(bool(record.wordings) for record in with_context):
        _say(f"{edited:>7,}  have false passages, as their wordings")
    if len(with_context) > edited:
        _say(f"{len(with_context) - edited:>7,}  have none, since no passage spells out their gold answer")


def _print_sample(made: Sequence[Record]) -> None:
    if made:
        _say("")
        _say("A sample of the new claims. Read them all before you rely on them:")
    for record in made[:: max(len(made) // CLAIMS_SHOWN, 1)][:CLAIMS_SHOWN]:
        _say("")
        lines = {"Question": record.question, "Gold": record.gold, "Claim": record.claim}
        for label, text in (lines | {"Passage": next(iter(record.wordings), None)}).items():
            if text:
                _say(f"  {label + ':':<10}{_shortened(text)}")
