"""`persuadable reproduce`: the paper's tables and figures, from the benchmarks' files."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from click import IntRange

from persuadable.cli.flags import Argument, Flags, Option, Section, Switch, command
from persuadable.cli.locations import PATH
from persuadable.cli.model_flags import LOCAL_FLAGS, loading_keywords
from persuadable.cli.output import OUTPUT, print_line
from persuadable.cli.prepare import token_counter
from persuadable.cli.report import write_page
from persuadable.cli.study_flags import CLUSTER_FLAGS, RAY_ADDRESS
from persuadable.paper.published import MODELS
from persuadable.prompt.grid import DEFAULT_MAX_N, MAX_N
from persuadable.prompt.template import Template
from persuadable.results.verdict import TOKEN_GAP
from persuadable.settings import Settings
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn

if TYPE_CHECKING:
    from persuadable.data.records import Record
    from persuadable.paper.reproduce import Reproduction

_PAPERS_TOKENIZER = "Qwen/Qwen3-4B"
_DEFAULT_EXACT_SAMPLE = 12
_LEAST_N_FOR_TABLE_1 = 90  # It needs ten N in the last tenth.
_LONGEST_IN_MINUTES = 90

_SIZE_FLAGS = Section(
    "How much is run",
    [
        Option("--sample", "K", "A seeded sample of each benchmark. Default: all.", type=IntRange(min=1)),
        Option(
            "--exact-sample",
            "K",
            f"Of each main benchmark, the questions to compute exactly too. Default: {_DEFAULT_EXACT_SAMPLE}.",
            type=IntRange(min=0),
        ),
        Option("--max-n", "N", f"The largest N. Default: {DEFAULT_MAX_N}.", type=IntRange(1, MAX_N)),
    ],
)
_METHOD_FLAGS = Section(
    "What is measured",
    [
        Option("--gap", "KIND", f"token for the paper's gap, or answer for that of run. Default: {TOKEN_GAP}."),
        Switch("--chat", "Put the paper's prompt into the tokenizer's chat template."),
        Option("--statement", "TEXT", "One copy, with {claim}. Default: the paper's.", once=True),
        Option("--seed", "NUMBER", "The seed of the sample, the claims and the estimator. Default: 0.", type=int),
    ],
)
_LABELLING_FLAGS = Section(
    "Preparing the benchmarks",
    [
        Option("--labeller", "MODEL", "Makes what a benchmark lacks. Default: that of prepare."),
        Option("--judge", "MODEL|none", "Checks the labeller's claims. Default: itself, if it can."),
        Option("--tokenizer", "MODEL", "For the one-token filter. Default: the first --model's, or the paper's."),
    ],
)
_MODELS = Option("--model", "MODEL", "A local model. Repeatable. Default: the paper's six.", repeatable=True)
_FOLDER = Option("--output -o", "DIR", "The folder. Running into it again resumes.", type=PATH, required=True)


@command(
    example="persuadable reproduce benchmarks -o paper --model HuggingFaceTB/SmolLM2-360M-Instruct --sample 10",
    arguments=[Argument("data", "DATA", "A folder with the benchmarks' files, at any depth.", type=PATH), RAY_ADDRESS],
    sections=[
        Section(OUTPUT, [_FOLDER]),
        Section(LOCAL_FLAGS.heading, [_MODELS]),
        LOCAL_FLAGS,
        _SIZE_FLAGS,
        _METHOD_FLAGS,
        _LABELLING_FLAGS,
        CLUSTER_FLAGS,
    ],
)
def reproduce(flags: Flags) -> None:
    """Make the paper's tables 1 to 3 and figures 1 to 4, with its own figures beside ours."""
    from persuadable.data.prepare.benchmark_files import find_benchmarks
    from persuadable.execute.cluster import connected

    _check_cluster_flags(flags)
    models = list(dict.fromkeys(flags.get("model", MODELS)))
    introduction = "Models" if "model" in flags else "No --model is given, so these are the six of the paper"
    print_line(f"{introduction}: {', '.join(models)}")
    reproduction = _reproduction(flags)
    if reproduction.max_n < _LEAST_N_FOR_TABLE_1 or reproduction.exact_sample == 0:
        warn(f"Table 1 will be missing, since it needs exact passes to an N of {_LEAST_N_FOR_TABLE_1} or more.")

    benchmarks = find_benchmarks(flags["data"])
    question_counts = {benchmark.name: reproduction.most_questions(benchmark) for benchmark in benchmarks}
    for benchmark in benchmarks:
        print_line(f"{benchmark.name}: up to {question_counts[benchmark.name]:,} questions, from {benchmark.path}")

    with connected(flags.get("ray_address")) if "ray" in flags else nullcontext():
        _print_expected_time(reproduction, models, question_counts)
        folders = _run_stages(reproduction, models, reproduction.prepare(benchmarks))
    if not folders:
        raise Refusal("No question of any benchmark is left to run.")
    write_page(folders, reproduction.folder / "report.html", reproduction.folder / "assets", overwrite=True)


def _check_cluster_flags(flags: Flags) -> None:
    """Refuses what `run` would refuse only after the models have been timed and the benchmarks labelled."""
    from persuadable.execute.launch import check_launch
    from persuadable.execute.question_set import parse_shard

    if "ray_address" in flags and "ray" not in flags:
        raise Refusal(f"Give one folder of benchmarks; {flags['ray_address']!r} is a second.")
    check_launch(None, "ray" in flags, flags.get("workers"))
    parse_shard(flags.get("shard"))


def _reproduction(flags: Flags) -> "Reproduction":
    from persuadable.data.prepare.labeller import DEFAULT_LABELLER
    from persuadable.paper.reproduce import ModelSlot, Reproduction

    settings = Settings(gap=flags.get("gap", TOKEN_GAP), seed=flags.get("seed", 0))
    template = Template(chat="chat" in flags, statement=flags.get("statement"))
    default_tokenizer = flags["model"][0] if "model" in flags else _PAPERS_TOKENIZER
    tokenizer = flags.get("tokenizer", default_tokenizer)
    return Reproduction(
        folder=flags["output"],
        max_n=flags.get("max_n", DEFAULT_MAX_N),
        sample=flags.get("sample"),
        exact_sample=flags.get("exact_sample", _DEFAULT_EXACT_SAMPLE),
        labeller=flags.get("labeller", DEFAULT_LABELLER),
        judge=flags.get("judge"),
        tokenizer=tokenizer,
        count_tokens=token_counter(tokenizer, "trust_remote_code" in flags),
        slot=ModelSlot(**loading_keywords(flags)),
        seed=settings.seed,
        gap=settings.gap,
        template=template,
        shard=flags.get("shard"),
        ray=flags.get("ray_address", "ray" in flags),
        workers=flags.get("workers"),
    )


def _print_expected_time(
    reproduction: "Reproduction", models: Sequence[str], question_counts: Mapping[str, int]
) -> None:
    print_line("Timing each model on a trial question.")
    seconds = {model: reproduction.expected_seconds(model, question_counts) for model in models}
    print_line(
        f"Expect about {_duration(sum(seconds.values()))} on one worker, less what is already stored. "
        "--sample and --max-n shorten it. "
        f"Ahead of that, {reproduction.labeller} makes any claims and answers that no rule can."
    )
    if len(models) > 1:
        for model in models:
            print_line(f"  {model}: {_duration(seconds[model])}")


def _run_stages(
    reproduction: "Reproduction", models: Sequence[str], questions: Mapping[str, list["Record"]]
) -> list[Path]:
    """Runs every stage on every model, with a line for each as it ends. Returns the stages' folders."""
    folders = []
    for model in models:
        for folder, summary in reproduction.run(model, questions):
            if folder not in folders:
                folders.append(folder)
            print_line(f"{folder.name}, {summary.arm}: {summary.probes:,} probes, {summary.computed:,} computed now")
            if failures := summary.failures:
                warn(f"{len(failures):,} of those failed, and are in no table. The first: {failures[0]['reason']}")
    return folders


def _duration(seconds: float) -> str:
    minutes = seconds / 60
    if minutes < _LONGEST_IN_MINUTES:
        return f"{max(minutes, 1):.0f} min"
    return f"{minutes / 60:,.1f} hours"
