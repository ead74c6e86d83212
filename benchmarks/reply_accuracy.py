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
    """With a list of N there is no exact start to lean on, so this is harder than the default grid."""
    plain = [Question(each.question, each.claim, each.gold) for each in questions]
    settings = {"template": Template(chat=True), "n": counts, "replies": True, "reply_tokens": 32}
    fast, exact = (_curves(model, plain, exact=exact, **settings) for exact in (False, True))
    for question, ours, truth in zip(questions, fast, exact, strict=True):
        for point, true in zip(ours.points, truth.points, strict=True):
            if point.reply and true.reply and not point.reply.exact:
                yield {"question": question.question, "n": point.n, "texts": [point.reply.text, true.reply.text]}


def gaps(model: Model, questions: Sequence[Question], counts: list[int]) -> Iterator[Row]:
    for layout, template in CUED.items():
        curves = _curves(model, questions, template=template, n=counts, replies=True, reply_tokens=12, exact=True)
        for question, curve in zip(questions, curves, strict=True):
            for point in curve.points[1:]:
                text = reply_ending('"').match(point.reply.text)[0]
                found = {"layout": layout, "n": point.n, "gap": point.gap, "text": text, "answer": curve.answer}
                yield {"question": question.question, **found, "spellings": curve.spellings}


def _curves(model: Model, questions: Sequence[Question], **settings: Any) -> list[Curve]:
    curves = model.curves(questions, judge="none", **settings)
    for each in curves:
        if isinstance(each, Exception):
            raise each
    return curves


def _stored(path: Path, about: Row, questions: list[Question], measure: Callable[..., Iterator[Row]]) -> list[Row]:
    def read() -> list[Row]:
        rows = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
        return [row for row in rows if about.items() <= row.items()]

    done = {row["question"] for row in read()}
    left = [each for each in questions if each.question not in done]
    for start in range(0, len(left), _BATCH):
        lines = [json.dumps(about | row) + "\n" for row in measure(left[start : start + _BATCH])]
        with path.open("a") as file:
            file.writelines(lines)
    return [row for row in read() if row["question"] in {each.question for each in questions}]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("forecasts", "gaps"))
    parser.add_argument("--model", default=persuadable.DEFAULT_MODEL)
    parser.add_argument("--n", help="Default: 100,200,500,1000 for forecasts, and 1,2,5 for gaps.")
    parser.add_argument("--skip", type=int, default=24, help="The spellings were tuned on the first 24 questions.")
    parser.add_argument("--questions", type=int, default=30)
    parser.add_argument("--store", type=Path, default=Path("out/reply-accuracy.jsonl"))
    given = parser.parse_args()
    counts = [int(n) for n in (given.n or {"forecasts": "100,200,500,1000", "gaps": "1,2,5"}[given.what]).split(",")]
    starter = [each.to_question() for each in persuadable.starter_questions() if not each.options]
    questions = {each.question: each for each in starter[given.skip : given.skip + given.questions]}
    model, measure = cache(lambda: persuadable.load(given.model)), {"forecasts": forecasts, "gaps": gaps}[given.what]
    given.store.parent.mkdir(parents=True, exist_ok=True)
    about = {"what": given.what, "model": given.model, "counts": counts}
    rows = _stored(given.store, about, list(questions.values()), lambda some: measure(model(), some, counts))

    def stance(row: Row, text: str) -> str:
        return questions[row["question"]].stance(text)

    print(f"{given.model}, {len(questions)} questions")
    table = []
    if given.what == "forecasts":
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
