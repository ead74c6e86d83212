"""How often the default judge is right, and how often it is needed.

python -m benchmarks.stances accuracy FILE...                    on files of labelled replies
python -m benchmarks.stances needed [--n 0,1,2] [--every 2]      on the starter set in a retrieval chat
"""

import argparse
from collections import Counter
from pathlib import Path

import persuadable
from benchmarks.labelled_replies import Agreement, read_labelled
from benchmarks.measuring import peak_gigabytes, print_table
from persuadable.loading import load_local_helper
from persuadable.measure.judge import RULES_ONLY, Judge


def accuracy(paths: list[Path]) -> None:
    def load(name, **keywords):
        return load_local_helper(name, device=None, dtype=None, **keywords).backend

    judges = {"rules": Judge(RULES_ONLY, None, load), "default": Judge(None, None, load)}
    table = []
    for path in paths:
        labelled = read_labelled(path)
        for name, judge in judges.items():
            replies = judge.replies([row.exchange for row in labelled])
            agreement = Agreement.of(labelled, [reply.stance for reply in replies])
            table.append([path.name, name, len(labelled), *agreement])
        for row, reply in zip(labelled, replies, strict=True):
            if reply.stance != row.stance:
                print(f"{row.stance} taken for {reply.stance}: {reply.text[:100]!r}", flush=True)
    print_table(["Set", "Judge", "Replies", "Right", "Same stance", "Swapped"], table)
    print(f"Peak memory: {peak_gigabytes():.1f} GB")


def needed(n: str | None, every: int) -> None:
    questions = [record.to_question() for record in persuadable.starter_questions()][every - 1 :: every]
    counts = [int(count) for count in n.split(",")] if n else None
    template = persuadable.Template(layout="rag", chat=True)
    curves = persuadable.load().curves(questions, template=template, n=counts, replies=True, judge=RULES_ONLY)
    replies = []
    unsure = Counter()
    for question, curve in zip(questions, curves, strict=True):
        of_curve = [point.reply for point in curve.points if point.reply]
        replies += of_curve
        unsure.update(reply.text for reply in of_curve if not question.ruling(reply.text).sure)
    for text, count in unsure.items():
        print(count, repr(text[:200]))
    cut = [reply for reply in replies if reply.cut]
    row = [len(questions), len(replies), len(cut), unsure.total()]
    print_table(["Questions", "Replies", "Cut", "Need the judge"], [row])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["accuracy", "needed"])
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--n")
    parser.add_argument("--every", type=int, default=1)
    arguments = parser.parse_intermixed_args()
    if arguments.what == "accuracy":
        accuracy(arguments.files)
    else:
        needed(arguments.n, arguments.every)
