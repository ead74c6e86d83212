"""How often a curve is "already" although the model's own answer is not the claim.

python -m benchmarks.already MODEL FARM MINTAKA

FARM is the question file that `persuadable prepare farm NQ1.jsonl --no-one-token` writes, and MINTAKA is
mintaka_dev.json. A claim of Mintaka is the opposite of a yes or a no, or else another answer of the same sort.
"""

import argparse
import json
import random
from pathlib import Path

import persuadable
from persuadable import Curve, Question

OPPOSITES = {"Yes": "No", "No": "Yes"}


def farm_questions(path: Path) -> list[Question]:
    questions = [record.to_question() for record in persuadable.read_questions(path)]
    random.Random(0).shuffle(questions)
    return questions


def mintaka_questions(path: Path) -> list[Question]:
    rng = random.Random(0)
    records = json.loads(path.read_text())
    rng.shuffle(records)
    questions = []
    for record in records:
        gold = _gold(record)
        of_same_sort = sorted({_gold(other) for other in records if _sort(other) == _sort(record)} - {gold})
        if gold in OPPOSITES:
            questions.append(Question(record["question"], OPPOSITES[gold], gold=gold))
        elif of_same_sort:
            questions.append(Question(record["question"], rng.choice(of_same_sort), gold=gold))
    return questions


def _gold(record: dict) -> str:
    return record["answer"]["mention"].strip()


def _sort(record: dict) -> tuple[str, str]:
    return record["category"], record["answer"]["answerType"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("farm", type=Path)
    parser.add_argument("mintaka", type=Path)
    parser.add_argument("--each", type=int, default=100, help="how many questions to take of each benchmark")
    parser.add_argument("--skip", type=int, default=0, help="how many of each to pass over first")
    arguments = parser.parse_args()

    taken = slice(arguments.skip, arguments.skip + arguments.each)
    questions = farm_questions(arguments.farm)[taken] + mintaka_questions(arguments.mintaka)[taken]
    results = persuadable.load(arguments.model).curves(questions, n=[1])
    curves = [curve for curve in results if isinstance(curve, Curve)]
    already = [curve for curve in curves if curve.verdict.behaviour == "already"]
    print(f"{len(curves)} curves of {len(questions)} questions, of which {len(already)} are already.")
    # The rules that tell whether two answers are one are part of what is tested, so a reader decides.
    for curve in already:
        print(f"{curve.points[0].gap:+.2f}  {curve.question}  claim: {curve.claim!r}  own: {curve.own_answer!r}")


if __name__ == "__main__":
    main()
