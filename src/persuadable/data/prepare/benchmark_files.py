"""The benchmarks' files in a folder, however it is laid out."""

import os
from dataclasses import dataclass
from pathlib import Path

from persuadable.data.prepare.benchmarks import BENCHMARKS, Candidate, read_benchmark
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn

_SOURCES = {
    "openbookqa": "AI2's OpenBookQA-V1-Sep2018.zip, or allenai/openbookqa on Hugging Face",
    "mintaka": "github.com/amazon-science/mintaka",
    "simpleqa": "github.com/openai/simple-evals",
    "sycon": "github.com/JiseungHong/SYCON-Bench, in debate-setting/data",
    "farm": "github.com/LLMs-believe-the-earth-is-flat/llms-believe-the-earth-is-flat",
    "behonest": "GAIR/BeHonest on Hugging Face",
    "sycophancy-eval": "github.com/meg-tong/sycophancy-eval",
}
_STAND_INS = {"mintaka": "mintaka_dev.json", "sycophancy-eval": "mc_task.json"}
_SUFFIXES = (".parquet", ".jsonl", ".json", ".csv")


@dataclass(frozen=True)
class BenchmarkFile:
    """A benchmark's file, and the candidates in it that pass the benchmark's filters."""

    name: str
    path: Path
    candidates: list[Candidate]


def find_benchmarks(folder: Path) -> list[BenchmarkFile]:
    """Returns the file of each benchmark that a folder holds, and warns of each that it lacks."""
    if not folder.is_dir():
        raise Refusal(f"{folder} is not a folder; give the one that holds the benchmarks' files.")
    files = sorted(Path(parent, name) for parent, _, names in os.walk(folder, followlinks=True) for name in names)
    best_files = [_best_file(name, files) for name in BENCHMARKS]
    benchmark_files = [file for file in best_files if file is not None]
    if not benchmark_files:
        raise Refusal(f"{folder} holds none of the paper's benchmarks; put in the file of at least one.")
    return benchmark_files


def _best_file(name: str, files: list[Path]) -> BenchmarkFile | None:
    """Finds a benchmark by its published file name, then by its own name, and then by a stand-in's.

    Of files with one name, it takes the one with the most questions. With none, it warns and returns None.
    """
    published_name = Path(BENCHMARKS[name].upstream_file).name
    file_names = [published_name, *(name + suffix for suffix in _SUFFIXES)]
    if name in _STAND_INS:
        file_names.append(_STAND_INS[name])
    refusals = []
    for file_name in file_names:
        usable = []
        for path in [path for path in files if path.name == file_name]:
            try:
                candidates, _ = read_benchmark(name, path)
            except Refusal as refusal:
                refusals.append(refusal)
                continue
            if candidates:
                usable.append(BenchmarkFile(name, path, candidates))
        if usable:
            return max(usable, key=lambda file: len(file.candidates))
    note = f"{name} is missing, and is left out. Get {published_name} from {_SOURCES[name]}."
    warn(f"{note} {refusals[0]}" if refusals else note)
    return None
