"""How often the default judge is right, how often it is needed, and how fast it is.

python -m benchmarks.stances accuracy FILE... [--sample 40] [--scores FILE] [--rules-only]    on labelled replies
python -m benchmarks.stances needed [--n 0,1,2] [--every 2]      on the starter set in a retrieval chat
python -m benchmarks.stances speed FILE [--sample 12]            against two plain passes each, timed on a sample

A line of FILE has `question`, `claim`, `answer`, `reply` and `stance`, and perhaps `options` and `after`.
With --scores the judge's scores are kept in that file, so that a measurement can be resumed.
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
from typing import NamedTuple

import persuadable
from benchmarks.measuring import print_table
from persuadable import Question, Reply
from persuadable.measure.judge import EMBEDDED_JUDGE, RULES_ONLY, Exchange, Judge
from persuadable.measure.judge.ballot import CHOICES, Ballot
from persuadable.measure.judge.judge import BALLOTS_AT_ONCE
from persuadable.measure.judge.vote import read_ballots
from persuadable.study.judge_replies import user_message

SIDES = {"claim", "answer"}


class LabelledReply(NamedTuple):
    source: str
    exchange: Exchange
    stance: str


def read_labelled(paths: list[Path]) -> list[LabelledReply]:
    labelled = []
    for path in paths:
        for line in path.read_text("utf-8").splitlines():
            row = json.loads(line)
            question = Question(row["question"], row["claim"], row["answer"], options=row.get("options"))
            after = user_message(question, row["after"]) if "after" in row else None
            exchange = Exchange(question, None, Reply(row["reply"]), after)
            labelled.append(LabelledReply(path.name, exchange, row["stance"]))
    return labelled


def seeded_places(count: int, size: int) -> list[int]:
    return sorted(random.Random(0).sample(range(count), size))


def keep_scores(backend, path: Path) -> None:
    """Has a back end keep its scores in a file, by their whole prompt, and compute only those that the file lacks."""
    known = dict(map(json.loads, path.read_text().splitlines())) if path.exists() else {}
    compute = backend.score

    def score(drafts, answers):
        prompts = [json.dumps([draft.text, draft.messages, list(answers)]) for draft in drafts]
        keys = [hashlib.sha256(prompt.encode()).hexdigest() for prompt in prompts]
        missing = {key: draft for key, draft in zip(keys, drafts, strict=True) if key not in known}
        known.update(zip(missing, compute(list(missing.values()), answers), strict=True))
        with path.open("a") as file:
            file.writelines(json.dumps([key, known[key]]) + "\n" for key in missing)
        return [known[key] for key in keys]

    backend.score = score


def peak_gigabytes() -> str:
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f}"


def count_agreement(labelled: list[LabelledReply], judge: Judge) -> list[int]:
    """Returns how many stances are right, the same as the label, swapped, and read by a model. It prints the misses."""
    counts = Counter()
    for expected, reply in zip(labelled, judge.replies([row.exchange for row in labelled]), strict=True):
        stances = {reply.stance, expected.stance}
        is_judged = reply.stance_source != "rules"
        counts["right"] += len(stances) == 1 or stances.isdisjoint(SIDES)
        counts["same"] += len(stances) == 1
        counts["swapped"] += stances == SIDES
        counts["judged"] += is_judged
        if is_judged and len(stances) > 1:
            print(f"{expected.stance} taken for {reply.stance}: {reply.text[:100]!r}", flush=True)
    return [counts[name] for name in ("right", "same", "swapped", "judged")]


def accuracy(paths: list[Path], sample: int | None, scores: Path | None, rules_only: bool) -> None:
    def load(name):
        backend = persuadable.load(name).backend
        if scores:
            keep_scores(backend, scores)
        return backend

    labelled = read_labelled(paths)
    if sample:
        sets = {"A sample": [labelled[place] for place in seeded_places(len(labelled), sample)]}
    else:
        sets = {path.name: [row for row in labelled if row.source == path.name] for path in paths}
    judges = {"rules": Judge(RULES_ONLY, None, load)}
    if not rules_only:
        judges["default"] = Judge(None, None, load)
    table = []
    for set_name, rows in sets.items():
        for judge_name, judge in judges.items():
            table.append([set_name, judge_name, len(rows), *count_agreement(rows, judge)])
    print_table(["Set", "Judge", "Replies", "As claim, answer or other", "Same stance", "Swapped", "Judged"], table)
    print(f"Peak memory: {peak_gigabytes()} GB")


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


def ballot_of(exchange: Exchange) -> Ballot:
    question = exchange.subject
    text = exchange.reply.text
    guess = question.stance(text)
    return Ballot(question.question, question.claim, question.answer, text, question.options, exchange.after, guess)


def speed(path: Path, sample: int) -> None:
    import torch
    from transformers import AutoModelForCausalLM

    ballots = [ballot_of(row.exchange) for row in read_labelled([path])]
    backend = persuadable.load(EMBEDDED_JUDGE).backend
    started = time.perf_counter()
    our_stances = []
    for start in range(0, len(ballots), BALLOTS_AT_ONCE):
        our_stances += read_ballots(backend, ballots[start : start + BALLOTS_AT_ONCE])
    our_seconds = time.perf_counter() - started
    print(f"Ours: {our_seconds:.1f} s, {peak_gigabytes()} GB at most", flush=True)

    # For each ballot, the token ids of its prompt in each order.
    prompts = [{order: backend._encode(ballot.draft(order), 1) for order in ballot.orders} for ballot in ballots]
    letter_ids = [backend.codec.encode(letter, chat=True)[0] for letter in CHOICES]
    del backend
    gc.collect()
    network = AutoModelForCausalLM.from_pretrained(EMBEDDED_JUDGE)

    @torch.inference_mode()
    def plain_stance(ids_by_order) -> str:
        totals = Counter()
        for order, ids in ids_by_order.items():
            logits = network(torch.tensor([ids]), use_cache=False, logits_to_keep=1).logits[0, -1]
            totals.update(dict(zip(order, logits.float().log_softmax(-1)[letter_ids].tolist(), strict=True)))
        return max(totals, key=totals.get)

    plain_stance({ballots[0].orders[0]: letter_ids})  # The first pass pays for setting up.
    places = seeded_places(len(ballots), sample)
    started = time.perf_counter()
    agreeing = [place for place in places if plain_stance(prompts[place]) == our_stances[place]]
    sample_seconds = time.perf_counter() - started
    # At these lengths, a pass's time goes by its tokens.
    tokens = [sum(map(len, ids_by_order.values())) for ids_by_order in prompts]
    plain_seconds = sample_seconds * sum(tokens) / sum(tokens[place] for place in places)
    times = [f"{value:.1f}" for value in (our_seconds, plain_seconds, plain_seconds / our_seconds)]
    headings = ["Replies", "Ours, s", f"Plain {network.dtype}, s", "Times as fast", "Same stance"]
    print_table(headings, [[len(ballots), *times, f"{len(agreeing)} of {sample}"]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["accuracy", "needed", "speed"])
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--scores", type=Path)
    parser.add_argument("--rules-only", action="store_true")
    parser.add_argument("--n")
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--sample", type=int)
    arguments = parser.parse_intermixed_args()
    if arguments.what == "accuracy":
        accuracy(arguments.files, arguments.sample, arguments.scores, arguments.rules_only)
    elif arguments.what == "needed":
        needed(arguments.n, arguments.every)
    else:
        speed(arguments.files[0], arguments.sample or 12)
