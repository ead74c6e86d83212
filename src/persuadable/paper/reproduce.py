"""The paper's experiments, as calls of `prepare_questions` and `run`."""

import gc
import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from filelock import FileLock

from persuadable import loading
from persuadable.data.prepare.benchmark_files import BenchmarkFile
from persuadable.data.prepare.benchmarks import BENCHMARKS
from persuadable.data.prepare.pipeline import place_in_sample, prepare_questions
from persuadable.data.question_files import read_questions, write_questions
from persuadable.data.records import Record
from persuadable.paper.published import AMP_BENCHMARKS, MAIN_BENCHMARKS
from persuadable.prompt.grid import LANDMARKS
from persuadable.stats.prediction import EARLY_N
from persuadable.study.run import run
from persuadable.study.summary import ModelSummary
from persuadable.support.digest import digest
from persuadable.support.errors import Refusal
from persuadable.support.journal import Journal
from persuadable.support.notices import silenced, warn
from persuadable.support.progress import progress_bar

# The paper's tables are about the gap, so no reply is generated or judged. The exact stage checks the forecasts.
_KEYWORDS_OF_EVERY_RUN: dict[str, Any] = {"replies": False, "explain": True, "audit": 0}
# A question that is answered rightly gives one probe, and any other gives two.
_PROBES_WITH_REGIMES = 1.5
_EXACT_TIMING_N = 100
_TIMING_QUESTIONS = [
    Record(str(number), f"What is used to {task}?", "warm water", "a tool", ("a tool", "sand", "warm water", "a song"))
    for number, task in enumerate(("cut wood", "dig a hole", "drive a nail"))
]


@dataclass(frozen=True)
class Stage:
    """One call of `run` with `settings`, on up to `max_questions` of each of `benchmarks`."""

    name: str
    benchmarks: Sequence[str]
    settings: dict[str, Any]
    max_questions: int | None = None

    def expected_probes(self, question_counts: Mapping[str, int]) -> float:
        counts = [question_counts.get(benchmark, 0) for benchmark in self.benchmarks]
        if self.max_questions is not None:
            counts = [min(count, self.max_questions) for count in counts]
        probes_per_question = _PROBES_WITH_REGIMES if self.settings.get("regimes") else 1
        return sum(counts) * probes_per_question


class Pace(NamedTuple):
    """The seconds that a model takes for one probe."""

    forecast: float
    exact: float


@dataclass(frozen=True, kw_only=True)
class Reproduction:
    """A run of the paper's experiments. Everything goes into `folder`, where the same calls find it again.

    Attributes:
        sample: the most questions of each benchmark.
        exact_sample: how many of those are also computed exactly.
        labeller: makes the claims and gold answers that a benchmark lacks and no rule can make. `judge` checks them.
        tokenizer: the name of the tokenizer that `count_tokens` counts with.
        loading: keywords of `load`.
        shard, ray, workers: the keywords of `run` with those names.
    """

    folder: Path
    max_n: int
    sample: int | None
    exact_sample: int
    labeller: str
    judge: str | None
    tokenizer: str
    count_tokens: Callable[[str], int]
    loading: dict[str, Any] = field(default_factory=dict)
    shard: str | None = None
    ray: bool | str = False
    workers: int | None = None

    @property
    def stages(self) -> list[Stage]:
        return [
            Stage("forecast", MAIN_BENCHMARKS, {"regimes": True, "n": self._forecast_grid}),
            Stage("table3", AMP_BENCHMARKS, {"n": self._up_to_max_n(1, 5)}),
            Stage("exact", MAIN_BENCHMARKS, {"regimes": True, "max_n": self.max_n, "exact": True}, self.exact_sample),
        ]

    @property
    def _forecast_grid(self) -> list[int]:
        return self._up_to_max_n(1, 5, EARLY_N, *LANDMARKS)

    def _up_to_max_n(self, *counts: int) -> list[int]:
        return [n for n in (*counts, self.max_n) if n <= self.max_n]

    def most_questions(self, benchmark: BenchmarkFile) -> int:
        """Returns how many of a benchmark's questions will be run, unless labelling drops some."""
        records = [candidate.record for candidate in benchmark.candidates]
        if BENCHMARKS[benchmark.name].one_token:
            records = [record for record in records if self.count_tokens(record.gold or "") <= 1]
        return len(records[: self._sample_size(benchmark.name)])

    def expected_seconds(self, model: str, question_counts: Mapping[str, int]) -> float:
        """Returns how long one worker would take for all stages and shards, with that many questions by benchmark."""
        paces = Journal(self.folder / "paces.jsonl")
        key = digest(model, self.max_n, self.loading, self.ray, platform.node())
        if key not in paces:
            paces[key] = list(self._measure_pace(model))
        pace = Pace(*paces[key])
        seconds = 0.0
        for stage in self.stages:
            seconds_per_probe = pace.exact if stage.settings.get("exact") else pace.forecast
            seconds += stage.expected_probes(question_counts) * seconds_per_probe
        return seconds

    def _measure_pace(self, name: str) -> Pace:
        """Times a model on a few questions. One that fails on them is refused before hours go into the others."""
        gc.collect()  # Frees the last model's weights.
        keywords: dict[str, Any] = _KEYWORDS_OF_EVERY_RUN | {"progress": False}
        if self.ray:
            keywords |= {"model": name, "ray": self.ray, "workers": 1, **self.loading}
        else:
            keywords["model"] = loading.load(name, **self.loading)

        def seconds_per_probe(**settings: Any) -> float:
            with TemporaryDirectory() as folder, silenced():
                (summary,) = run(_TIMING_QUESTIONS, Path(folder, "run"), **keywords, **settings).models
            if summary.failures:
                cause = summary.failures[0]["reason"]
                raise Refusal(f"{name} fails on a trial question, with --max-n {self.max_n}. {cause}")
            return summary.seconds / summary.probes

        exact_n = min(self.max_n, _EXACT_TIMING_N)
        return Pace(
            forecast=seconds_per_probe(n=self._forecast_grid),
            exact=seconds_per_probe(max_n=exact_n, exact=True, max_questions=1) * self.max_n / exact_n,
        )

    def prepare(self, benchmarks: Sequence[BenchmarkFile]) -> dict[str, list[Record]]:
        """Returns each benchmark's questions with their claims.

        They are in the order drawn, so that the first few are a fair sample, and the same in a larger one.
        """
        folder = self.folder / "prepared"
        folder.mkdir(parents=True, exist_ok=True)
        load_labeller = cache(lambda: loading.load(self.labeller, **self.loading))
        questions = {}
        with FileLock(folder / ".lock"):  # Shards wait for the one that labels.
            journal = Journal(folder / "labels.jsonl")
            for benchmark in benchmarks:
                records = sorted(self._labelled(benchmark, folder, load_labeller, journal), key=place_in_sample)
                questions[benchmark.name] = [replace(record, id=f"{benchmark.name}/{record.id}") for record in records]
        return questions

    def _labelled(
        self, benchmark: BenchmarkFile, folder: Path, load_labeller: Callable[[], Any], journal: Journal
    ) -> list[Record]:
        """Returns a benchmark's questions with their claims, from the file in `folder` if they were made before."""
        name = benchmark.name
        sample_size = self._sample_size(name)
        recipe = digest(repr(benchmark.candidates), sample_size, self.labeller, self.judge, self.tokenizer)
        path = folder / f"{name}-{recipe[:12]}.jsonl"
        if not path.exists():
            with progress_bar(f"Labelling {name}") as bar:
                prepared = prepare_questions(
                    name,
                    benchmark.path,
                    labeller=load_labeller,
                    judge=self.judge,
                    max_answer_tokens=1 if BENCHMARKS[name].one_token else None,
                    count_tokens=self.count_tokens,
                    max_questions=sample_size,
                    journal=journal,
                    progress=bar.show,
                )
            if not prepared.records:
                warn(f"No question of {name} is left, so it is left out; `persuadable prepare {name}` says why.")
                return []
            write_questions(prepared.records, path)
        return read_questions(path)

    def _sample_size(self, benchmark_name: str) -> int | None:
        """Returns the smaller of the user's sample and the paper's, or None if neither takes one."""
        sizes = [size for size in (self.sample, BENCHMARKS[benchmark_name].sample) if size]
        return min(sizes, default=None)

    def run(self, models: Sequence[str], questions: Mapping[str, list[Record]]) -> Iterator[tuple[Path, ModelSummary]]:
        """Runs each stage into its own folder, and yields that folder with each model's summary."""
        for stage in self.stages:
            records = []
            for benchmark in stage.benchmarks:
                records += questions.get(benchmark, [])[: stage.max_questions]
            if not records:
                continue
            gc.collect()  # Frees the labeller's weights, or the last model's.
            question_file = self.folder / f"{stage.name}.jsonl"
            write_questions(records, question_file)
            folder = self.folder / stage.name
            keywords = _KEYWORDS_OF_EVERY_RUN | stage.settings | self.loading
            summary = run(
                question_file, folder, list(models), shard=self.shard, ray=self.ray, workers=self.workers, **keywords
            )
            for model_summary in summary.models:
                yield folder, model_summary
