"""Finding the benchmarks' files in a folder, however it is laid out."""

import os
from dataclasses import dataclass
from pathlib import Path

from persuadable.data.prepare.benchmarks import BENCHMARKS, Candidate, read_benchmark
from persuadable.support.errors import Refusal, attempt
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
class Found:
    name: str
    path: Path
    candidates: list[Candidate]


def find_benchmarks(folder: Path) -> list[Found]:
    """A note names each that is missing."""
    if not folder.is_dir():
        raise Refusal(f"{folder} is not a folder; give the one that holds the benchmarks' files.")
    files = sorted(Path(parent, name) for parent, _, names in os.walk(folder, followlinks=True) for name in names)
    found = [each for name in BENCHMARKS if (each := _find(name, files))]
    if not found:
        raise Refusal(f"{folder} holds none of the paper's benchmarks; put in the file of at least one.")
    return found


def _find(name: str, files: list[Path]) -> Found | None:
    """By its published name, by its own, or by a stand-in's. Of files of one name, the one with most questions."""
    published, causes = Path(BENCHMARKS[name].upstream_file).name, []
    for wanted in (published, *(name + suffix for suffix in _SUFFIXES), _STAND_INS.get(name)):
        read = {path: attempt(read_benchmark, name, path) for path in files if path.name == wanted}
        causes += [str(each) for each in read.values() if isinstance(each, Refusal)]
        if usable := [Found(name, path, it[0]) for path, it in read.items() if not isinstance(it, Refusal) and it[0]]:
            return max(usable, key=lambda each: len(each.candidates))
    warn(" ".join([f"{name} is missing, and is left out. Get {published} from {_SOURCES[name]}.", *causes[:1]]))
    return None
