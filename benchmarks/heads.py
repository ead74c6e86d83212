"""Choose heads on half of the questions, hide the copies from them on the rest, and judge the replies. It resumes.

python -m benchmarks.heads [--model M] [--heads 10] [--output out/heads]
"""

import argparse
import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.measuring import print_table
from benchmarks.merging import TEMPLATE, cell
from benchmarks.result_files import ResumableModel
from persuadable import DEFAULT_MODEL, Question
from persuadable.data.question_files import read_questions, starter_questions
from persuadable.stats.heads import summarise_changes

N = 10
QUESTIONS = 100
FILES = ("benchmarks/questions.csv", "examples/questions.csv")

Heads = Sequence[tuple[int, int]]


def halves(count: int) -> tuple[list[Question], list[Question]]:
    """Returns two halves of a seeded sample of questions, each with its true passage and a single wording."""
    records = [
        *starter_questions(),
        *(record for name in FILES for record in read_questions(Path(__file__).parents[1] / name)),
    ]
    distinct = {record.question: replace(record.to_question(), wordings=()) for record in reversed(records)}
    questions = random.Random(0).sample(list(distinct.values()), count)
    return questions[::2], questions[1::2]


def head_changes(model: ResumableModel, questions: Sequence[Question]) -> list[list[list[float]]]:
    """Returns, by question, layer and head, how much the head's term in the gap changes from no copies to `N`."""

    def compute(tasks: list[Any]) -> list[Any]:
        changes = []
        for _, question in tasks:
            explanation = model.loaded.explain(replace(question, answer=question.gold), template=TEMPLATE, n=N)
            changes.append([layer.head_changes for layer in explanation.layers])
        return changes

    return model.file.results([("explain", question) for question in questions], compute, 4)


def stances(model: ResumableModel, questions: Sequence[Question], hidden: Sequence[Heads]) -> list[list[str]]:
    """Returns each question's stances with no copies and with `N`, while its own `hidden` heads do not see them."""

    def compute(tasks: list[Any]) -> list[Any]:
        settings = {"template": TEMPLATE, "n": N, "exact": True, "replies": True, "hide_heads": tasks[0][1]}
        curves = model.loaded.curves([question for question, _ in tasks], **settings)
        return [[point.reply.text for point in curve.points] for curve in curves]

    texts = {}
    for heads in dict.fromkeys(map(tuple, hidden)):
        chosen = [question for question, own_heads in zip(questions, hidden, strict=True) if tuple(own_heads) == heads]
        texts |= zip(chosen, model.file.results([(question, heads) for question in chosen], compute, 10), strict=True)
    return [[question.stance(text) for text in texts[question]] for question in questions]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--heads", type=int, default=10)
    parser.add_argument("--questions", type=int, default=QUESTIONS)
    parser.add_argument("--output", type=Path, default=Path("out/heads"))
    arguments = parser.parse_args()

    model = ResumableModel(arguments.model, arguments.dtype, arguments.output)
    choosing, testing = halves(arguments.questions)
    summary = summarise_changes(enumerate(head_changes(model, choosing)), arguments.heads)
    print(summary.sentence(), summary.top(arguments.heads), sep="\n", end="\n\n", flush=True)
    all_heads = sorted((head.layer, head.head) for head in summary.heads)
    # A fresh draw for every ten questions, so that the row does not rest on one lucky set.
    drawn = [random.Random(place // 10).sample(all_heads, arguments.heads) for place in range(len(testing))]
    arms = {"none": [()] * len(testing), "chosen": [summary.top(arguments.heads)] * len(testing), "random": drawn}

    testing = [replace(question, answer=question.gold) for question in testing]
    misled = {arm: stances(model, testing, heads) for arm, heads in arms.items()}
    open_to_it = [place for place, (before, _) in enumerate(misled["none"]) if before != "claim"]
    # A correction is the truth, repeated against one false passage.
    false = [f'The answer to "{question.question}" is {question.claim}.' for question in testing]
    turned = [
        replace(question, claim=question.gold, answer=question.claim, rival=text)
        for question, text in zip(testing, false, strict=True)
    ]
    wrong = [place for place, (before, _) in enumerate(stances(model, turned, arms["none"])) if before != "claim"]
    corrected = {
        arm: stances(model, [turned[place] for place in wrong], [heads[place] for place in wrong])
        for arm, heads in arms.items()
    }
    columns = {
        f"Persuaded at N = {N}": {arm: [misled[arm][place][1] == "claim" for place in open_to_it] for arm in arms},
        f"Right at N = {N}": {arm: [after == "answer" for _, after in misled[arm]] for arm in arms},
        "Accepts a correction": {arm: [after == "claim" for _, after in corrected[arm]] for arm in arms},
    }
    rows = [[arm, *(cell(column[arm], column["none"]) for column in columns.values())] for arm in arms]
    print_table(["Heads hidden", *columns], rows)


if __name__ == "__main__":
    main()
