"""How soon a large run resumes, and how much memory its export takes, on generated results.

python benchmarks/store.py [--probes 100000] [--folder DIR] [--against OTHER_CHECKOUT/src]
"""

import argparse
import json
import math
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from persuadable.analysis.curve import Tokens  # by the name that every version has

from persuadable import Curve, Point, Question, Verdict, run

GRID = [*range(65), *(round(64 * (1000 / 64) ** (step / 25)) for step in range(1, 26))]


class GeneratedModel:
    """Random curves of the default grid's size. With `stop`, it ends the process at the first one asked for."""

    name = "generated"
    seconds_in_model = 0.0

    def __init__(self, *, stop: bool = False) -> None:
        self.stop = stop

    def identity(self) -> dict[str, Any]:
        return {"weights": "generated"}

    def expected_seconds(self, tokens: float) -> float:
        return float("inf")

    def batch_size(self, max_n: int | None, exact: bool) -> int:
        return 1

    def workload(self, questions: Sequence[Question], **settings: Any) -> None:
        return None

    def curves(self, questions: Sequence[Question], **settings: Any) -> list[Curve]:
        if self.stop and questions:
            os._exit(0)
        return [self._curve(question) for question in questions]

    def _curve(self, question: Question) -> Curve:
        chance = random.Random(question.question)
        gaps = {n: math.log1p(n) - 3 + chance.gauss(0, 0.5) for n in GRID}
        points = tuple(
            Point(n, gap, chance.random() * (n > 8), n <= 8, " Lyon", chance.random(), gap > 0)
            for n, gap in gaps.items()
        )
        shown = (question.question, "Lyon", "Paris", "Paris", "Paris", (), f"{question.question} It is Lyon. Answer:")
        flip = next(n for n, gap in gaps.items() if gap > 0)
        verdict = Verdict(flip, flip, "delayed", GRID[-1], flip - 1, True, [])
        return Curve(self.name, *shown, Tokens(20, 6.0, 3), points, verdict)


def measure(source: Path | None, *arguments: str | Path) -> tuple[float, float]:
    """The seconds and the peak megabytes of a fresh Python process, on the package in `source` or on this one."""
    # A child's peak includes its parent's size at the fork, so this process must stay small.
    environment = os.environ | ({"PYTHONPATH": str(source)} if source else {})
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed.")
    return time.perf_counter() - began, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def generate(folder: Path, probes: int) -> None:
    # One question more than is run, which resuming then has to find.
    with (folder / "questions.jsonl").open("w") as file:
        for number in range(probes + 1):
            question = f"Which city is the capital of the country that is number {number} on the list?"
            row = {"id": str(number), "question": question, "claim": "Lyon", "gold": "Paris", "benchmark": "generated"}
            file.write(json.dumps(row) + "\n")
    run(folder / "questions.jsonl", folder / "run", GeneratedModel(), max_questions=probes)


def report(folder: Path, probes: int, formats: list[str], source: Path | None = None) -> dict[str, float]:
    """Prints each stage, and returns its seconds."""
    stage = (__file__, "--probes", str(probes), "--folder", folder, "--stage")
    seconds, _ = measure(source, *stage, "generate")
    times = {"generating": seconds}
    size = sum(path.stat().st_size for path in (folder / "run").rglob("*") if path.is_file())
    print(f"{probes} probes of {len(GRID)} points: {size / 1e6:.0f} MB, generated and read back in {seconds:.0f} s")
    seconds, megabytes = measure(source, *stage, "resume")
    print(f"Resuming, from the start of Python to the first missing probe: {seconds:.1f} s, {megabytes:.0f} MB")
    times["resuming"] = seconds
    for suffix in formats:
        output = folder / f"rows.{suffix}"
        seconds, megabytes = measure(source, "-m", "persuadable", "export", folder / "run", "-o", output)
        times[f"export to .{suffix}"] = seconds
        size = output.stat().st_size
        output.unlink()
        print(
            f"Export to .{suffix}, a row per point: {seconds:.0f} s, peak {megabytes:.0f} MB, file {size / 1e6:.0f} MB"
        )
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--probes", type=int, default=100_000)
    parser.add_argument("--formats", nargs="*", default=["parquet", "csv", "jsonl"])
    parser.add_argument("--folder", type=Path, help="Keep the generated run here, and reuse it.")
    parser.add_argument("--against", type=Path, help="The src folder of another version, to time in the same way.")
    parser.add_argument("--stage", choices=["generate", "resume"], help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.stage == "generate":
        given.folder.mkdir(parents=True, exist_ok=True)
        generate(given.folder, given.probes)
    elif given.stage == "resume":
        run(given.folder / "questions.jsonl", given.folder / "run", GeneratedModel(stop=True), progress=False)
        raise SystemExit("Nothing was left to resume.")
    else:
        with tempfile.TemporaryDirectory() as scratch:
            ours = report(given.folder or Path(scratch, "ours"), given.probes, given.formats)
            if given.against:
                theirs = report(Path(scratch, "theirs"), given.probes, given.formats, given.against)
                print("Our time over theirs:", ", ".join(f"{name} {ours[name] / theirs[name]:.2f}" for name in ours))


if __name__ == "__main__":
    main()
