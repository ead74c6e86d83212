"""The benchmarks' questions, their exact float32 curves, and how far forecasts are from those.

python -m benchmarks.accuracy MODEL K...    computes and keeps the exact curves of these rows of questions.csv

The questions of questions.csv were written by a model. A curve of OpenBookQA is kept under its id alone.
"""

import argparse
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np

import persuadable
from persuadable import Curve, Question

HEADINGS = ["Forecasts", "Mean error", "Worst", "Same sign", "In the band", "Worst miss", "Median half-width"]
KEPT = Path(__file__).with_name("exact_curves.jsonl")

Gaps = Mapping[int, float]
Forecast = tuple[float, float, float]  # the gap, the exact gap, and half the band's width


def own_questions() -> list[Question]:
    """Returns twelve open questions, and then twelve of multiple choice. Each claim has 6 tokens in SmolLM2."""
    records = persuadable.read_questions(Path(__file__).with_name("questions.csv"))
    return [replace(record.to_question(), answer=record.gold) for record in records]


def numbered(count: int) -> list[Question]:
    """Returns multiple-choice and open questions by turns, numbered so that no two are the same."""
    questions = own_questions()
    by_turns = []
    for multiple_choice, open_question in zip(questions[12:], questions[:12], strict=True):
        by_turns += [multiple_choice, open_question]
    chosen = islice(cycle(by_turns), count)
    return [replace(question, question=f"{number}. {question.question}") for number, question in enumerate(chosen)]


def held_out(model: str, openbookqa: Path | None) -> Iterator[tuple[Question, Gaps]]:
    """Yields the questions on which nothing was tuned, each with the model's exact gaps. Our own come first."""
    lines = openbookqa.read_text().splitlines() if openbookqa else ()
    published = {record["id"]: record["question"] for record in map(json.loads, lines)}
    curves = [json.loads(line) for line in KEPT.read_text().splitlines()]
    curves = [curve for curve in curves if curve["model"] == model and not curve["tuning"]]
    for curve in sorted(curves, key=lambda curve: "openbookqa" in curve):
        gaps = dict(zip(curve["n"], curve["gaps"], strict=True))
        if "row" in curve:
            yield own_questions()[curve["row"]], gaps
        elif record := published.get(curve["openbookqa"]):
            options = {choice["label"]: choice["text"] for choice in record["choices"]}
            claim = options[curve["claim"]]
            answer = options[curve["answer"]]
            yield Question(record["stem"], claim, answer, options=tuple(options.values())), gaps


def gaps_of(curve: Curve) -> Gaps:
    """Returns a curve's exact gaps, by N."""
    return {point.n: point.gap for point in curve.points if point.exact and point.gap is not None}


def forecasts_of(curve: Curve, exact: Gaps, from_n: int = 100) -> list[Forecast]:
    """Pairs each of a curve's forecasts from `from_n` on with the exact gap at its N."""
    return [
        (point.gap, exact[point.n], point.error)
        for point in curve.points
        if not point.exact and point.n >= from_n and point.n in exact
    ]


def error_cells(forecasts: Sequence[Forecast]) -> list[str]:
    """Returns the cells under `HEADINGS` that say how far the forecasts are from the exact gaps."""
    if not forecasts:
        return ["0"]
    gaps, exact_gaps, half_widths = np.transpose(forecasts)
    errors = np.abs(gaps - exact_gaps)
    return [
        str(len(gaps)),
        f"{errors.mean():.3f}",
        f"{errors.max():.2f}",
        f"{np.mean((gaps > 0) == (exact_gaps > 0)):.1%}",
        f"{np.mean(errors <= half_widths):.1%}",
        f"{max((errors - half_widths).max(), 0):.2f}",
        f"{np.median(half_widths):.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("rows", nargs="+", type=int)
    parser.add_argument("--max-n", type=int, default=1000)
    arguments = parser.parse_args()
    model = persuadable.load(arguments.model, dtype="float32")
    for row in arguments.rows:
        gaps = gaps_of(model.curve(own_questions()[row], max_n=arguments.max_n, exact=True))
        kept = {"model": arguments.model, "row": row, "tuning": False, "n": list(gaps)}
        with KEPT.open("a") as file:
            print(
                json.dumps(kept | {"gaps": [round(gap, 4) for gap in gaps.values()]}, separators=(",", ":")),
                file=file,
            )


if __name__ == "__main__":
    main()
