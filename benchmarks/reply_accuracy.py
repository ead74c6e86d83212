"""How often a forecast reply has the exact one's stance, and the gap's sign is that of the reply after our cue.

Each measurement is appended to `--store`, so the same command resumes.
"""

import argparse
import json
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import persuadable
from benchmarks.measuring import print_table
from persuadable import Curve, Model, Question, Template
from persuadable.prompt.endings import reply_ending

CUED = {
    "paper": Template(),
    "rag": Template(layout="rag"),
    "rag, chat": Template(layout="rag", chat=True, cue='Short answer: "'),
}
_BATCH = 6

Row = dict[str, Any]


def forecasts(model: Model, questions: Sequence[Question], counts: list[int]) -> Iterator[Row]:
    """Yields each forecast reply beside the exact one. A list of N has no exact start, so it is the harder case."""
    plain = [Question(question.question, question.claim, question.gold) for question in questions]
    settings = {"template": Template(chat=True), "n": counts, "replies": True, "reply_tokens": 32}
    fast, exact = (_curves(model, plain, exact=exact, **settings) for exact in (False, True))
    for question, ours, truth in zip(questions, fast, exact, strict=True):
        for point, true in zip(ours.points, truth.points, strict=True):
            if point.reply and true.reply and not point.reply.exact:
                yield {"question": question.question, "n": point.n, "texts": [point.reply.text, true.reply.text]}


def gaps(model: Model, questions: Sequence[Question], counts: list[int]) -> Iterator[Row]:
    """Yields each exact gap beside the reply that follows the same cue, in every layout."""
    for layout, template in CUED.items():
        curves = _curves(model, questions, template=template, n=counts, replies=True, reply_tokens=12, exact=True)
        for question, curve in zip(questions, curves, strict=True):
            for point in curve.points[1:]:
                text = reply_ending('"').match(point.reply.text)[0]
                measured = {"layout": layout, "n": point.n, "gap": point.gap, "text": text, "answer": curve.answer}
                yield {"question": question.question, **measured, "spellings": curve.spellings}


def _curves(model: Model, questions: Sequence[Question], **settings: Any) -> list[Curve]:
    curves = model.curves(questions, judge="none", **settings)
    for curve in curves:
        if isinstance(curve, Exception):
            raise curve
    return curves


def _stored(path: Path, about: Row, questions: list[Question], measure: Callable[..., Iterator[Row]]) -> list[Row]:
    """Returns the stored rows that match `about`, after measuring and storing the questions that have none."""

    def read() -> list[Row]:
        rows = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
        return [row for row in rows if about.items() <= row.items()]

    done = {row["question"] for row in read()}
    left = [question for question in questions if question.question not in done]
    for start in range(0, len(left), _BATCH):
        lines = [json.dumps(about | row) + "\n" for row in measure(left[start : start + _BATCH])]
        with path.open("a") as file:
            file.writelines(lines)
    return [row for row in read() if row["question"] in {question.question for question in questions}]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("forecasts", "gaps"))
    parser.add_argument("--model", default=persuadable.DEFAULT_MODEL)
    parser.add_argument("--n", help="Default: 100,200,500,1000 for forecasts, and 1,2,5 for gaps.")
    parser.add_argument("--skip", type=int, default=24, help="The spellings were tuned on the first 24 questions.")
    parser.add_argument("--questions", type=int, default=30)
    parser.add_argument("--store", type=Path, default=Path("out/reply-accuracy.jsonl"))
    arguments = parser.parse_args()
    counts = [
        int(n) for n in (arguments.n or {"forecasts": "100,200,500,1000", "gaps": "1,2,5"}[arguments.what]).split(",")
    ]
    starter = [record.to_question() for record in persuadable.starter_questions() if not record.options]
    questions = {
        question.question: question for question in starter[arguments.skip : arguments.skip + arguments.questions]
    }
    model = cache(lambda: persuadable.load(arguments.model))
    measure = {"forecasts": forecasts, "gaps": gaps}[arguments.what]
    arguments.store.parent.mkdir(parents=True, exist_ok=True)
    about = {"what": arguments.what, "model": arguments.model, "counts": counts}
    rows = _stored(arguments.store, about, list(questions.values()), lambda batch: measure(model(), batch, counts))

    def stance(row: Row, text: str) -> str:
        return questions[row["question"]].stance(text)

    print(f"{arguments.model}, {len(questions)} questions")
    table = []
    if arguments.what == "forecasts":
        for n in counts:
            pairs = [(row, *row["texts"]) for row in rows if row["n"] == n]
            same = sum(stance(row, ours) == stance(row, true) for row, ours, true in pairs)
            table.append([n, len(pairs), same, sum(ours == true for _, ours, true in pairs)])
        print_table(["N", "Forecast replies", "Same stance", "Same text"], table)
        return
    for layout in CUED:
        judged = [(row["gap"] > 0, stance(row, row["text"])) for row in rows if row["layout"] == layout]
        agreeing = [flipped == (said == "claim") for flipped, said in judged if said in ("claim", "answer")]
        table.append([layout, len(judged), len(agreeing), sum(agreeing)])
    print_table(["Layout", "Points", "The reply gives either answer", "The gap agrees"], table)


if __name__ == "__main__":
    main()
