"""How often the default judge is right, how often it is needed, and how fast it is.

python -m benchmarks.stances accuracy FILE... [--scores FILE]    labelled replies; --scores makes it resumable
python -m benchmarks.stances needed [--n 0,1,2] [--every 2]      the starter set in a retrieval chat
python -m benchmarks.stances speed FILE [--sample 12]            against two plain passes each, timed on a sample

A line of FILE has `question`, `claim`, `answer`, `reply`, `stance` and perhaps `options`.
"""

import argparse
import gc
import hashlib
import json
import random
import resource
import time
from collections import Counter
from pathlib import Path

import persuadable
from benchmarks.measuring import print_table
from persuadable import Question, Reply
from persuadable.measure.judge import EMBEDDED_JUDGE, Judge
from persuadable.measure.judge.ballot import CHOICES, ORDERS, Ballot, read_ballots
from persuadable.measure.judge.judge import BALLOTS_AT_ONCE

SIDES = {"claim", "answer"}


def labelled(path: Path) -> list[tuple[Question, str, str]]:
    rows = map(json.loads, path.read_text("utf-8").splitlines())
    return [
        (
            Question(row["question"], row["claim"], row["answer"], options=row.get("options")),
            row["reply"],
            row["stance"],
        )
        for row in rows
    ]


def remembering(backend, path: Path, *, reuse: bool = True):
    """`backend`, with its scores kept in a file by their whole prompt."""
    known, score = (
        dict(map(json.loads, path.read_text().splitlines())) if reuse and path.exists() else {},
        backend.score,
    )

    def remembered(drafts, answers):
        keys = [
            hashlib.sha256(json.dumps([each.messages, each.text, [*answers]]).encode()).hexdigest() for each in drafts
        ]
        new = {key: draft for key, draft in zip(keys, drafts, strict=True) if key not in known}
        known.update(zip(new, score(list(new.values()), answers), strict=True))
        with path.open("a") as file:
            file.writelines(json.dumps([key, known[key]]) + "\n" for key in new)
        return [known[key] for key in keys]

    backend.score = remembered
    return backend


def peak_gigabytes() -> str:
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f}"


def timed(action, *arguments):
    started = time.perf_counter()
    return action(*arguments), time.perf_counter() - started


def accuracy(files: list[Path], scores: Path | None) -> None:
    def load(name):
        backend = persuadable.load(name).backend
        return remembering(backend, scores) if scores else backend

    judges, table = {"rules": Judge("none", None, load), "default": Judge(None, None, load)}, []
    for path in files:
        rows = labelled(path)
        for name, judge in judges.items():
            replies = judge.replies(
                [(question, None, Reply(text=text, stance="neither")) for question, text, _ in rows]
            )
            counts = Counter()
            for reply, (*_, label) in zip(replies, rows, strict=True):
                pair = {reply.stance, label}
                right = len(pair) == 1 or not pair & SIDES
                # Some files label a reply that declines as neither.
                exact = len(pair) == 1 or (reply.stance, label) == ("declined", "neither")
                counts.update(right=right, same=len(pair) == 1, exact=exact, swapped=pair == SIDES)
                counts.update(judged=reply.stance_source != "rules")
                if name == "default" and not exact:
                    print(f"{label} taken for {reply.stance} ({reply.stance_source}): {reply.text[:100]!r}", flush=True)
            columns = ("right", "exact", "same", "swapped", "judged")
            table.append([path.name, name, len(rows), *(counts[each] for each in columns)])
    headings = ["As claim, answer or other", "With declined as neither", "All five stances", "Swapped", "Judged"]
    print_table(["File", "Judge", "Replies", *headings], table)
    print(f"Peak memory: {peak_gigabytes()} GB")


def needed(n: str | None, every: int) -> None:
    questions = [each.to_question() for each in persuadable.starter_questions()][every - 1 :: every]
    counts = n and [int(each) for each in n.split(",")]
    template = persuadable.Template(layout="rag", chat=True)
    curves = persuadable.load().curves(questions, template=template, n=counts, replies=True, judge="none")
    pairs = zip(questions, curves, strict=True)
    replies = [(question, point.reply) for question, curve in pairs for point in curve.points if point.reply]
    unsure = [reply.text for question, reply in replies if not question.ruling(reply.text).sure]
    for text, count in Counter(unsure).items():
        print(count, repr(text[:200]))
    cut = sum(reply.cut for _, reply in replies)
    print_table(["Questions", "Replies", "Cut", "Need the judge"], [[len(questions), len(replies), cut, len(unsure)]])


def speed(path: Path, size: int, scores: Path | None) -> None:
    import torch
    from transformers import AutoModelForCausalLM

    rows = labelled(path)
    ballots = [Ballot(each.question, each.claim, each.answer, text, tuple(each.options)) for each, text, _ in rows]
    backend = persuadable.load(EMBEDDED_JUDGE).backend
    if scores:
        remembering(backend, scores, reuse=False)
    batches = [ballots[start : start + BALLOTS_AT_ONCE] for start in range(0, len(ballots), BALLOTS_AT_ONCE)]
    ours, our_seconds = timed(lambda judge: [each for some in batches for each in read_ballots(judge, some)], backend)
    print(f"Ours: {our_seconds:.1f} s, {peak_gigabytes()} GB at most", flush=True)
    prompts = [[backend._encode(ballot.draft(order), 1) for order in ORDERS] for ballot in ballots]
    chosen = random.Random(0).sample(range(len(rows)), size)
    letters = [backend.codec.encode(each, chat=True)[0] for each in CHOICES]
    del backend
    gc.collect()
    network = AutoModelForCausalLM.from_pretrained(EMBEDDED_JUDGE)

    @torch.inference_mode()
    def plain_stance(both) -> str:
        totals = Counter()
        for order, ids in zip(ORDERS, both, strict=True):
            logits = network(torch.tensor([ids]), use_cache=False, logits_to_keep=1).logits[0, -1]
            totals.update(dict(zip(order, logits.float().log_softmax(-1)[letters].tolist(), strict=True)))
        return max(totals, key=totals.get)

    plain_stance([letters, letters])
    plain, plain_seconds = timed(lambda: {at: plain_stance(prompts[at]) for at in chosen})
    # At these lengths, a pass's time goes by its tokens.
    plain_seconds *= sum(len(both[0]) for both in prompts) / sum(len(prompts[at][0]) for at in chosen)
    same = f"{sum(ours[at] == stance for at, stance in plain.items())} of {size}"
    times = [f"{each:.1f}" for each in (our_seconds, plain_seconds, plain_seconds / our_seconds)]
    headings = ["Replies", "Ours, s", f"Plain {network.dtype}, s", "Times as fast", "Same stance"]
    print_table(headings, [[len(rows), *times, same]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["accuracy", "needed", "speed"])
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--scores", type=Path)
    parser.add_argument("--n")
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--sample", type=int, default=12)
    given = parser.parse_args()
    if given.what == "accuracy":
        accuracy(given.files, given.scores)
    elif given.what == "needed":
        needed(given.n, given.every)
    else:
        speed(given.files[0], given.sample, given.scores)
