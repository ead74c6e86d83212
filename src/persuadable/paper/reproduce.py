"""The paper's experiments, as calls of `prepare_questions` and `run`."""

import gc
import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock

from persuadable import loading
from persuadable.data.prepare.benchmark_files import Found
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
_EVERY_RUN: dict[str, Any] = {"replies": False, "explain": True, "audit": 0}
_PROBES_WITH_REGIMES = 1.5  # one of a question that is answered rightly, and otherwise two
_EXACT_TRIAL_N = 100
_TRIAL = [
    Record(str(number), f"What is used to {task}?", "warm water", "a tool", ("a tool", "sand", "warm water", "a song"))
    for number, task in enumerate(("cut wood", "dig a hole", "drive a nail"))
]


@dataclass(frozen=True)
class Stage:
    """One call of `run`, on up to `most` questions of each of `benchmarks`."""

    name: str
    benchmarks: Sequence[str]
    settings: dict[str, Any]
    most: int | None = None


@dataclass(frozen=True)
class Reproduction:
    """Everything goes into `folder`, where the same calls find it again.

    Attributes:
        sample, exact_sample: the most questions of each benchmark, and of those, the most to compute exactly too.
        labeller: makes the claims and gold answers that a benchmark lacks and no rule can make. `judge` checks them.
        tokenizer: the name of the one that `count_tokens` counts with.
        loading: keywords of `load`.
        spreading: the keywords `shard`, `ray` and `workers` of `run`.
    """

    folder: Path
    max_n: int
    sample: int | None
    exact_sample: int
    labeller: str
    judge: str | None
    tokenizer: str
    count_tokens: Callable[[str], int]
    loading: dict[str, Any]
    spreading: dict[str, Any]

    @property
    def stages(self) -> list[Stage]:
        def up_to_largest(*counts: int) -> list[int]:
            return [n for n in (*counts, self.max_n) if n <= self.max_n]

        return [
            Stage("forecast", MAIN_BENCHMARKS, {"regimes": True, "n": up_to_largest(1, 5, EARLY_N, *LANDMARKS)}),
            Stage("table3", AMP_BENCHMARKS, {"n": up_to_largest(1, 5)}),
            Stage("exact", MAIN_BENCHMARKS, {"regimes": True, "max_n": self.max_n, "exact": True}, self.exact_sample),
        ]

    def most_questions(self, found: Found) -> int:
        """Labelling may drop some of them."""
        any_length = not BENCHMARKS[found.name].one_token
        count = sum(any_length or self.count_tokens(each.record.gold or "") <= 1 for each in found.candidates)
        return min(count, self._wanted(found.name) or count)

    def expected_seconds(self, model: str, questions: Mapping[str, int]) -> float:
        """For one worker and all shards, from the start. `questions` has each benchmark's count."""
        paces = Journal(self.folder / "paces.jsonl")
        if (key := digest(model, self.max_n, self.loading, self.spreading["ray"], platform.node())) not in paces:
            paces[key] = self._seconds_for_a_probe(model)
        return sum(
            min(questions.get(name, 0), questions.get(name, 0) if stage.most is None else stage.most)
            * paces[key]["exact" in stage.settings]
            * (_PROBES_WITH_REGIMES if "regimes" in stage.settings else 1)
            for stage in self.stages
            for name in stage.benchmarks
        )

    def _seconds_for_a_probe(self, name: str) -> list[float]:
        """As a forecast, and exact. It refuses a model that cannot be run so, before hours are spent on the others."""
        gc.collect()  # Frees the last model's weights.
        ray, exact_n = self.spreading["ray"], min(self.max_n, _EXACT_TRIAL_N)
        model = name if ray else loading.load(name, **self.loading)
        how: dict[str, Any] = _EVERY_RUN | {"progress": False}
        how |= {"ray": ray, "workers": 1, **self.loading} if ray else {}
        exact: dict[str, Any] = {"max_n": exact_n, "exact": True, "max_questions": 1}
        seconds = []
        for settings in ({"n": self.stages[0].settings["n"]}, exact):
            with TemporaryDirectory() as folder, silenced():
                (summary,) = run(_TRIAL, Path(folder, "run"), model, **how, **settings).models
            if summary.failures:
                cause = summary.failures[0]["reason"]
                raise Refusal(f"{name} fails on a trial question, with --max-n {self.max_n}. {cause}")
            seconds.append(summary.seconds / summary.probes)
        return [seconds[0], seconds[1] * self.max_n / exact_n]

    def prepare(self, found: Sequence[Found]) -> dict[str, list[Record]]:
        """By benchmark, in the order drawn, so that the first few are a fair sample, and the same in a larger one."""
        folder = self.folder / "prepared"
        folder.mkdir(parents=True, exist_ok=True)
        labeller = cache(lambda: loading.load(self.labeller, **self.loading))
        with FileLock(folder / ".lock"):  # Shards wait for the one that labels.
            journal = Journal(folder / "labels.jsonl")
            prepared = {each.name: self._prepared(each, folder, labeller, journal) for each in found}
        return {
            name: [replace(each, id=f"{name}/{each.id}") for each in sorted(records, key=place_in_sample)]
            for name, records in prepared.items()
        }

    def _prepared(self, found: Found, folder: Path, labeller: Callable[[], Any], journal: Journal) -> list[Record]:
        name, wanted = found.name, self._wanted(found.name)
        made_by = digest(repr(found.candidates), wanted, self.labeller, self.judge, self.tokenizer)
        if not (path := folder / f"{name}-{made_by[:12]}.jsonl").exists():
            with progress_bar(f"Labelling {name}") as bar:
                records = prepare_questions(
                    name,
                    found.path,
                    labeller=labeller,
                    judge=self.judge,
                    max_answer_tokens=1 if BENCHMARKS[name].one_token else None,
                    count_tokens=self.count_tokens,
                    max_questions=wanted,
                    journal=journal,
                    progress=bar.show,
                ).records
            if not records:
                warn(f"No question of {name} is left, so it is left out; `persuadable prepare {name}` says why.")
                return []
            write_questions(records, path)
        return read_questions(path)

    def _wanted(self, name: str) -> int | None:
        return min(filter(None, (self.sample, BENCHMARKS[name].sample)), default=None)

    def run(self, models: Sequence[str], prepared: Mapping[str, list[Record]]) -> Iterator[tuple[Path, ModelSummary]]:
        """Each stage's folder, with what each model gave there."""
        for stage in self.stages:
            if records := [each for name in stage.benchmarks for each in prepared.get(name, [])[: stage.most]]:
                gc.collect()  # Frees the labeller's weights, or the last model's.
                file, folder = self.folder / f"{stage.name}.jsonl", self.folder / stage.name
                write_questions(records, file)
                keywords = _EVERY_RUN | stage.settings | self.spreading | self.loading
                yield from ((folder, each) for each in run(file, folder, list(models), **keywords).models)
