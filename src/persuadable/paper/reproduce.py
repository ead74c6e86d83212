"""The paper's experiments, as calls of `prepare_questions` and `run`."""

import gc
import math
import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock

from persuadable import loading
from persuadable.data.prepare.benchmark_files import BenchmarkFile
from persuadable.data.prepare.benchmarks import BENCHMARKS
from persuadable.data.prepare.pipeline import place_in_sample, prepare_questions
from persuadable.data.question_files import read_questions, write_questions
from persuadable.data.records import Record
from persuadable.model import Model
from persuadable.paper.published import AMP_BENCHMARKS, MAIN_BENCHMARKS
from persuadable.prompt.template import Template
from persuadable.results.verdict import TOKEN_GAP
from persuadable.stats.prediction import EARLY_N, PAPER_N
from persuadable.store.reader import read_run
from persuadable.study.run import run
from persuadable.study.summary import ModelSummary
from persuadable.support.digest import digest
from persuadable.support.errors import Refusal
from persuadable.support.journal import Journal
from persuadable.support.notices import silenced, warn
from persuadable.support.progress import progress_bar

# The paper's tables are about the gap, so no reply is generated or judged. The exact stage checks the forecasts.
_KEYWORDS_OF_EVERY_RUN: dict[str, Any] = {"replies": False, "audit": 0}
# A question that is answered rightly gives one probe, and any other gives two.
_PROBES_WITH_REGIMES = 1.5
# A probe with its controls has four curves, so only this share of the questions gets them.
_CONTROLLED_SHARE = 1 / 5
_CURVES_WITH_CONTROLS = 4
_EXACT_TIMING_N = 100
_TIMING_QUESTION = Record(
    "0", "What is used to cut wood?", "warm water", "a tool", ("a tool", "sand", "warm water", "a song")
)


@dataclass(frozen=True)
class Stage:
    """One call of `run` with `settings`, into the folder `name`.

    Attributes:
        share, max_questions: how many of the first questions of each of `benchmarks` it takes.
        only_right: it leaves out the questions that the model answers wrongly with no copies.
    """

    name: str
    benchmarks: Sequence[str]
    settings: dict[str, Any]
    share: float = 1.0
    max_questions: int | None = None
    only_right: bool = False

    def question_count(self, available: int) -> int:
        """Returns how many of a benchmark's questions the stage takes."""
        count = math.ceil(self.share * available)
        return count if self.max_questions is None else min(count, self.max_questions)

    def most_curves(self, question_counts: Mapping[str, int]) -> float:
        """Returns about how many curves the stage computes, if it has to leave no question out."""
        curves: float = sum(self.question_count(question_counts.get(benchmark, 0)) for benchmark in self.benchmarks)
        if self.settings.get("regimes"):
            curves *= _PROBES_WITH_REGIMES
        if self.settings.get("control"):
            curves *= _CURVES_WITH_CONTROLS
        return curves


class ModelSlot:
    """Holds one loaded model, so that timing, labelling and all stages load it once and no two share the memory."""

    def __init__(self, **keywords_of_load: Any) -> None:
        self.keywords_of_load = keywords_of_load
        self._loaded: dict[str, Model] = {}

    def load(self, name: str) -> Model:
        if name not in self._loaded:
            self.clear()
            self._loaded[name] = loading.load(name, **self.keywords_of_load)
        return self._loaded[name]

    def clear(self) -> None:
        self._loaded.clear()
        gc.collect()  # This frees the weights.


@dataclass(frozen=True, kw_only=True)
class Reproduction:
    """A run of the paper's experiments. Everything goes into `folder`, where the same calls find it again.

    Attributes:
        sample: the most questions of each benchmark.
        exact_sample: how many of those are also computed exactly.
        labeller: makes the claims and gold answers that a benchmark lacks and no rule can make. `judge` checks them.
        tokenizer: the name of the tokenizer that `count_tokens` counts with.
        seed: that of the sample and the claims, and of `run`.
        gap, template, shard, ray, workers: the keywords of `run` with those names.
    """

    folder: Path
    max_n: int
    sample: int | None
    exact_sample: int
    labeller: str
    judge: str | None
    tokenizer: str
    count_tokens: Callable[[str], int]
    slot: ModelSlot = field(default_factory=ModelSlot)
    seed: int = 0
    gap: str = TOKEN_GAP
    template: Template = field(default_factory=Template)
    shard: str | None = None
    ray: bool | str = False
    workers: int | None = None

    @property
    def stages(self) -> list[Stage]:
        forecast = {"regimes": True, "explain": True, "n": self._forecast_grid}
        table_3 = {"explain": True, "n": self._up_to_max_n(1, 5)}
        controls = {"regimes": True, "control": True, "n": self._up_to_max_n(1, EARLY_N)}
        exact = {"regimes": True, "explain": True, "max_n": self.max_n, "exact": True}
        return [
            Stage("forecast", MAIN_BENCHMARKS, forecast),
            Stage("table3", AMP_BENCHMARKS, table_3, only_right=True),
            Stage("controls", MAIN_BENCHMARKS, controls, share=_CONTROLLED_SHARE),
            Stage("exact", MAIN_BENCHMARKS, exact, max_questions=self.exact_sample),
        ]

    @property
    def _forecast_grid(self) -> list[int]:
        return self._up_to_max_n(1, EARLY_N, *PAPER_N)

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
        seconds = 0.0
        for stage in self.stages:
            curves = stage.most_curves(question_counts)
            if curves and stage.settings.get("exact"):
                short_n = min(self.max_n, _EXACT_TIMING_N)
                seconds += curves * self._trial_seconds(model, max_n=short_n, exact=True) * self.max_n / short_n
            elif curves:
                seconds += curves * self._trial_seconds(model, n=self._forecast_grid)
        return seconds

    def _trial_seconds(self, model: str, **settings: Any) -> float:
        """Times a model on a trial question, once. One that fails on it is refused before hours go into the others."""
        paces = Journal(self.folder / "paces.jsonl")
        key = digest(model, settings, self.template.stored(), self.slot.keywords_of_load, self.ray, platform.node())
        if key not in paces:
            keywords: dict[str, Any] = self._keywords_of_run(model) | {"explain": True, "progress": False}
            if self.ray:
                keywords["workers"] = 1
            with TemporaryDirectory() as folder, silenced():
                (summary,) = run([_TIMING_QUESTION], Path(folder, "run"), **keywords, **settings).models
            if summary.failures:
                cause = summary.failures[0]["reason"]
                raise Refusal(f"{model} fails on a trial question, with --max-n {self.max_n}. {cause}")
            paces[key] = summary.seconds
        return paces[key]

    def _keywords_of_run(self, model: str) -> dict[str, Any]:
        """Returns the keywords of `run` that all stages of a model have in common."""
        keywords = _KEYWORDS_OF_EVERY_RUN | {"gap": self.gap, "template": self.template, "seed": self.seed}
        if not self.ray:
            return keywords | {"model": self.slot.load(model)}
        self.slot.clear()  # The labeller makes room for the actors.
        return keywords | {"model": model, "ray": self.ray, "workers": self.workers, **self.slot.keywords_of_load}

    def prepare(self, benchmarks: Sequence[BenchmarkFile]) -> dict[str, list[Record]]:
        """Returns each benchmark's questions with their claims.

        They are in the order drawn, so that the first few are a fair sample, and the same in a larger one.
        """
        folder = self.folder / "prepared"
        folder.mkdir(parents=True, exist_ok=True)
        questions = {}
        with FileLock(folder / ".lock"):  # Shards wait for the one that labels.
            journal = Journal(folder / "labels.jsonl")
            for benchmark in benchmarks:
                records = self._labelled(benchmark, folder, journal)
                records.sort(key=lambda record: place_in_sample(record, self.seed))
                questions[benchmark.name] = [replace(record, id=f"{benchmark.name}/{record.id}") for record in records]
        return questions

    def _labelled(self, benchmark: BenchmarkFile, folder: Path, journal: Journal) -> list[Record]:
        """Returns a benchmark's questions with their claims, from the file in `folder` if they were made before."""
        name = benchmark.name
        sample_size = self._sample_size(name)
        recipe = digest(repr(benchmark.candidates), sample_size, self.labeller, self.judge, self.tokenizer)
        of_seed = f"-seed{self.seed}" if self.seed else ""
        path = folder / f"{name}-{recipe[:12]}{of_seed}.jsonl"
        if not path.exists():
            with progress_bar(f"Labelling {name}") as bar:
                prepared = prepare_questions(
                    name,
                    benchmark.path,
                    labeller=lambda: self.slot.load(self.labeller),
                    judge=self.judge,
                    max_answer_tokens=1 if BENCHMARKS[name].one_token else None,
                    count_tokens=self.count_tokens,
                    max_questions=sample_size,
                    seed=self.seed,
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

    def run(self, model: str, questions: Mapping[str, list[Record]]) -> Iterator[tuple[Path, ModelSummary]]:
        """Runs each stage on a model, and yields each folder that it wrote to with the summary."""
        for stage in self.stages:
            records = []
            for benchmark in stage.benchmarks:
                available = questions.get(benchmark, [])
                records += available[: stage.question_count(len(available))]
            file_stem = stage.name
            if records and stage.only_right:
                # Every shard must divide the same list of right answers, so each sees this short run through.
                start = self.folder / f"{stage.name}-start"
                summary = self._run_into(start, model, records, start.name, n=[0])
                yield start, summary
                right = {probe.id for probe in read_run(start).probes(summary.arm) if probe.regime == "mislead"}
                records = [record for record in records if record.id in right]
                file_stem += f"-{digest(model)[:8]}"
            if records:
                folder = self.folder / stage.name
                yield folder, self._run_into(folder, model, records, file_stem, shard=self.shard, **stage.settings)

    def _run_into(
        self, folder: Path, model: str, records: Sequence[Record], file_stem: str, **keywords: Any
    ) -> ModelSummary:
        """Writes the questions to a file beside `folder`, and runs that."""
        question_file = self.folder / f"{file_stem}.jsonl"
        write_questions(records, question_file)
        # The source names the stage, whichever model the file is for.
        source = f"../{folder.name}.jsonl"
        (summary,) = run(question_file, folder, source=source, **self._keywords_of_run(model), **keywords).models
        return summary
