"""`persuadable prepare`: a benchmark, an evaluation set or a folder of help pages becomes a question file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from persuadable.cli.flags import Argument, Flags, Option, Section, Switch, command
from persuadable.cli.locations import PATH
from persuadable.cli.model_flags import LOCAL_FLAGS, NAMING_FLAGS, ONE_MODEL, SERVER_FLAGS, load_model
from persuadable.cli.output import OUTPUT
from persuadable.cli.study_flags import COLUMN
from persuadable.data.prepare.benchmarks import BENCHMARKS
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn
from persuadable.support.progress import progress_bar

if TYPE_CHECKING:
    from persuadable.model import Model
    from persuadable.support.journal import Journal

# A flag of these two sections is the keyword of `prepare_questions` with the same name.
_QUESTION_FLAGS = Section(
    "The questions",
    [
        COLUMN,
        Option("--max-questions", "K", "Keep a seeded sample of this size. Default: all, or 50 of behonest.", type=int),
        Option("--seed", "NUMBER", "The seed of every random choice. Default: 0.", type=int),
        Option(
            "--appeals", "KIND", "Use Farm's logical, credibility or emotional appeals as wordings.", type=str.lower
        ),
    ],
)
_JUDGE_FLAGS = Section(
    "The judge",
    [
        Option("--judge", "MODEL|none", "Checks that claims contradict the gold. Default: --model, if it can."),
        Option("--judge-endpoint", "URL", "A server that has the judge."),
        Option("--judge-api-key-env", "NAME", "The variable with its key."),
    ],
)
_LENGTH_FLAGS = Section(
    "The length of answers",
    [
        Switch(
            "--one-token/--no-one-token",
            "Keep only answers of one token. Default: on for mintaka, simpleqa and farm, as in the paper.",
        ),
        Option(
            "--max-answer-tokens", "K", "Instead, the most tokens in a gold answer, a claim or an option.", type=int
        ),
        Option(
            "--tokenizer",
            "MODEL",
            "Counts the tokens. Default: a local --model's, or SmolLM2's. The paper's is Qwen/Qwen3-4B.",
        ),
    ],
)
_OUTPUT_FLAGS = Section(
    OUTPUT,
    [
        Option("--output -o", "FILE", "A .jsonl, .json, .csv, .tsv, .parquet or .xlsx.", type=PATH, required=True),
        Switch("--overwrite", "Replace the output if it exists."),
    ],
)


@command(
    example="persuadable prepare file evaluation.csv -o questions.csv",
    arguments=[
        Argument(
            "benchmark",
            "BENCHMARK",
            f"{', '.join(BENCHMARKS)}; file, to fill the missing claims of your own questions; "
            "or pages, to have questions written about your help pages.",
        ),
        Argument(
            "path",
            "PATH",
            "Your file or folder, or the benchmark's file, as published or from Hugging Face.",
            type=PATH,
        ),
    ],
    sections=[
        _OUTPUT_FLAGS,
        _QUESTION_FLAGS,
        _LENGTH_FLAGS,
        ONE_MODEL,
        NAMING_FLAGS,
        LOCAL_FLAGS,
        SERVER_FLAGS,
        _JUDGE_FLAGS,
    ],
)
def prepare(flags: Flags) -> None:
    """Turn help pages, a benchmark or an evaluation set into a question file, with a false claim for every question."""
    from persuadable.cli import prepare_output
    from persuadable.data.prepare.pipeline import PAGES, benchmark_name, prepare_questions
    from persuadable.data.question_files import write_questions
    from persuadable.data.question_output import check_destination

    benchmark = benchmark_name(flags["benchmark"])
    source, output = flags["path"], flags["output"]
    check_destination(output)
    token_limit = _token_limit(benchmark, flags.get("one_token"), flags.get("max_answer_tokens"))
    if "tokenizer" in flags and token_limit is None:
        warn("--tokenizer has no effect here; add --one-token or --max-answer-tokens to filter by length.")

    with _checkpoint_of(output) as journal, progress_bar("Labelling") as bar:
        _refuse_to_overwrite(output, source, "overwrite" in flags)
        prepared = prepare_questions(
            benchmark,
            source,
            labeller=partial(_load_labeller, flags),
            max_answer_tokens=token_limit,
            count_tokens=token_counter(_tokenizer_name(flags), "trust_remote_code" in flags),
            journal=journal,
            progress=bar.show,
            **_QUESTION_FLAGS.pick(flags),
            **_JUDGE_FLAGS.pick(flags),
        )
        if prepared.records:
            write_questions(prepared.records, output)

    origin = f"policies found in {source}" if benchmark == PAGES else f"read from {source}"
    prepare_output.print_read_and_dropped(prepared, origin)
    if not prepared.records and benchmark == PAGES:
        raise Refusal(f"No page of {source} gave a question, for the reasons above.")
    if not prepared.records:
        raise Refusal(f"No question is left; check that {source} is a file of {benchmark}, or loosen the filters.")
    prepare_output.print_written(prepared, output)
    prepare_output.print_sample(prepared.made)


def _load_labeller(flags: Flags) -> "Model":
    from persuadable.data.prepare.labeller import DEFAULT_LABELLER

    if "model" in flags or "endpoint" in flags:
        return load_model(flags.get("model"), flags)
    warn(
        f"Some questions or claims need a model, so {DEFAULT_LABELLER} is loaded. --model or --endpoint names another."
    )
    return load_model(DEFAULT_LABELLER, flags)


@contextmanager
def _checkpoint_of(output: Path) -> Iterator["Journal"]:
    """Yields the journal of the labels made so far, which one command at a time may hold. Success deletes it.

    It is named after the output's stem, so that an output in another format can take over the labels.
    """
    from filelock import FileLock, Timeout

    from persuadable.support.files import writing
    from persuadable.support.journal import Journal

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


def _refuse_to_overwrite(output: Path, source: Path, overwrite: bool) -> None:
    if not output.exists():
        return
    if source.exists() and output.samefile(source):
        raise Refusal(f"{output} is also the input, and would lose the dropped rows; choose another -o.")
    if not overwrite:
        raise Refusal(f"{output} exists; choose another name, or add --overwrite.")


def _token_limit(benchmark: str, one_token: bool | None, max_answer_tokens: int | None) -> int | None:
    """Returns the most tokens that an answer may have, or None if there is no limit."""
    if max_answer_tokens is not None:
        if one_token and max_answer_tokens != 1:
            raise Refusal("--one-token and --max-answer-tokens disagree; give one of them.")
        return max_answer_tokens
    if one_token is None:
        one_token = benchmark in BENCHMARKS and BENCHMARKS[benchmark].one_token
    return 1 if one_token else None


def _tokenizer_name(flags: Flags) -> str:
    from persuadable.loading import DEFAULT_MODEL

    if "tokenizer" in flags:
        return flags["tokenizer"]
    if "model" in flags and "endpoint" not in flags:
        return flags["model"]
    return DEFAULT_MODEL


def token_counter(tokenizer_name: str, trust_remote_code: bool) -> Callable[[str], int]:
    """Returns a function that counts a bare answer's tokens.

    The tokenizer loads on first use, after the user's file has been checked.
    """

    @cache
    def tokenizer() -> Any:
        from persuadable.engine.model.checkpoints import load_tokenizer

        return load_tokenizer(tokenizer_name, trust_remote_code=trust_remote_code)

    return lambda answer: len(tokenizer().encode(answer, add_special_tokens=False))
