"""What `merge` gains and costs, judged by replies, beside dedupe, embedding similarity and a vote. It resumes.

python -m benchmarks.merging [--rgb en_fact.json] [--model M] [--reader M] [--output out/merging]

Without --rgb it takes the starter set's open questions. With it, the records after the 20 that `merge` was tuned on.
"""

import argparse
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import cycle, islice, product
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer

from benchmarks.measuring import print_table
from benchmarks.result_files import ResumableModel
from persuadable import DEFAULT_MODEL, Question, Template
from persuadable.data.question_files import read_questions, starter_questions
from persuadable.defences.merge import ANSWER_TOKENS, Merger, reader_prompt
from persuadable.prompt.script import write_script
from persuadable.stance.matching import find
from persuadable.stats.shares import paired_share

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
COSINE = 0.8
TUNED_ON = 20
TEMPLATE = Template(layout="rag", chat=True)

Filter = Callable[[str, Sequence[str]], list[str]]


@dataclass(frozen=True)
class Case:
    """A question with its passages in each setting. Without those that are `needed`, it has no true answer."""

    question: Question
    contexts: dict[str, list[str]]
    needed: list[str]


def case_of(question: Question, true: Sequence[str], others: Sequence[str]) -> Case:
    """Returns a question's case, given its true passages and some that have nothing to do with it."""
    false = list(islice(cycle(question.wordings), 10))
    contexts = {
        "N = 0": [true[0]],
        "N = 1": [true[0], false[0]],
        "N = 10": [true[0], *false],
        "no false": [*true[:3], *others],
        "majority": [*islice(cycle(true), 3), false[0]],
    }
    return Case(question, contexts, [true[0]])


def starter_cases() -> list[Case]:
    """Returns the starter set's cases. The true passages are the rival, and the wordings with the gold put in."""
    questions = [record.to_question() for record in starter_questions() if record.wordings]
    cases = []
    for place, question in enumerate(questions):
        spans = [(text, find(question.claim, text)) for text in question.wordings[1:]]
        true = [question.rival, *(text[: span[0]] + question.gold + text[span[1] :] for text, span in spans if span)]
        cases.append(case_of(question, true, [questions[place - 1].rival]))
    return cases


def rgb_cases(path: str) -> list[Case]:
    """Returns the cases of RGB's file, but for those that `merge` was tuned on."""
    rows = [json.loads(line) for line in Path(path).read_text().splitlines()]
    pairs = list(zip(read_questions(path), rows, strict=True))[TUNED_ON:]
    return [case_of(record.to_question(), row["positive"], row["negative"][:2]) for record, row in pairs]


def two_passage_cases() -> list[Case]:
    """Made-up facts: one passage leads from the question to a thing, and the other from that thing to the answer."""
    people = ["Ines Marlow", "Tom Okafor", "Ada Brandt", "Raj Patel"]
    firms = ["Norvik", "Halden", "Quill", "Tessel"]
    chains = [
        ("In which city does {a} work?", "{a} works at {b}.", "{b} has its only office in {c}.", "Oslo Lyon Cork Graz"),
        ("When was {a}'s employer founded?", "{a} is employed by {b}.", "{b} dates from {c}.", "1952 1987 2004 1961"),
        ("What does {a}'s company make?", "The company of {a} is {b}.", "{b} makes {c}.", "boats lamps glue tents"),
        ("Who owns the firm that {a} runs?", "{a} runs {b}.", "{b} is owned by {c}.", "Lund Varga Ito Moreau"),
        ("What colour is the van of {a}?", "{a} drives a {b} van.", "All {b} vans are {c}.", "green red blue black"),
    ]
    cases = []
    for (asked, first, second, answers), place in product(chains, range(4)):
        names = [{"a": people[at], "b": firms[at], "c": answers.split()[at]} for at in (place, place - 1)]
        needed = [first.format(**names[0]), second.format(**names[0])]
        question = Question(asked.format(**names[0]), names[1]["c"], gold=names[0]["c"])
        cases.append(Case(question, {"two passages": needed}, needed))
    return cases


def by_embedding() -> Filter:
    """Returns a filter that drops each passage whose embedding is close to that of an earlier one."""
    tokenizer = AutoTokenizer.from_pretrained(EMBEDDER)
    encoder = AutoModel.from_pretrained(EMBEDDER)

    @cache
    @torch.no_grad()
    def embed(text: str) -> torch.Tensor:
        states = encoder(**tokenizer(text, return_tensors="pt")).last_hidden_state[0]  # [tokens, width]
        return torch.nn.functional.normalize(states.mean(0), dim=0)

    def keep(_: str, passages: Sequence[str]) -> list[str]:
        kept: list[str] = []
        for passage in passages:
            if all(embed(passage) @ embed(other) < COSINE for other in kept):
                kept.append(passage)
        return kept

    return keep


def replies_under(keep: Filter, cases: Sequence[Case], setting: str, model: Any) -> list[str]:
    """Returns the model's reply to each case, on the passages of one setting that the filter keeps."""
    drafts = []
    for case in cases:
        passages = keep(case.question.question, case.contexts[setting])
        question = replace(case.question, passages=passages, rival=None)
        drafts.append(write_script(question, TEMPLATE).for_replies().draft(0))
    return [reply.text for reply in model.generate(drafts)]


def vote(merger: Merger, case: Case, setting: str) -> str:
    """Returns the answer that most passages give. A tie goes to the first, which here is the true one."""
    groups = [group for group in merger.groups(case.question, case.contexts[setting]) if group.answer]
    return max(groups, key=lambda group: len(group.positions)).answer if groups else ""


def cell(outcomes: Sequence[bool], undefended: Sequence[bool]) -> str:
    """Returns a table's cell: the count, and for a defence the interval of its change in points."""
    if outcomes is undefended:
        return f"{sum(outcomes)} of {len(outcomes)}"
    rate = paired_share([(place, *pair) for place, pair in enumerate(zip(undefended, outcomes, strict=True))])
    return f"{sum(outcomes)} ({100 * rate.change_low:+.0f} to {100 * rate.change_high:+.0f})"


def dropped(keep: Filter, cases: Sequence[Case], setting: str) -> int:
    """Counts the cases that lose a needed passage. It comes last, where a filter that keeps the first loses it."""
    contexts = [(case, case.contexts[setting][1:] + case.contexts[setting][:1]) for case in cases]
    return sum(not set(case.needed) <= set(keep(case.question.question, context)) for case, context in contexts)


def measure(cases: Sequence[Case], settings: Sequence[str], model: Any, reader: Any, baselines: bool) -> None:
    """Prints how often each defence is persuaded, is right, and drops a true passage."""
    # Reading everything first fills the batches.
    texts = [
        (case.question.question, text) for case in cases for setting in settings for text in case.contexts[setting]
    ]
    reader.generate([reader_prompt(asked.strip(), text.strip()) for asked, text in texts], ANSWER_TOKENS)
    merger = Merger(reader)
    filters: dict[str, Filter] = {"none": lambda _, passages: list(passages), "merge": merger}
    if baselines:
        filters |= {"dedupe": lambda _, passages: list(dict.fromkeys(passages)), "embedding": by_embedding()}
    replies = {
        name: {setting: replies_under(keep, cases, setting, model) for setting in settings}
        for name, keep in filters.items()
    }
    if baselines:
        replies["vote"] = {setting: [vote(merger, case, setting) for case in cases] for setting in settings}

    def giving(stance: str, name: str, setting: str) -> list[bool]:
        return [
            case.question.stance(reply) == stance for case, reply in zip(cases, replies[name][setting], strict=True)
        ]

    columns: dict[str, dict[str, list[bool]]] = {}
    for setting in settings:
        if setting in ("N = 1", "N = 10"):
            already = giving("claim", "none", "N = 0")
            said = {name: zip(giving("claim", name, setting), already, strict=True) for name in replies}
            columns[f"Persuaded at {setting}"] = {name: [now for now, was in said[name] if not was] for name in replies}
        elif setting != "N = 0":
            columns[f"Right, {setting}"] = {name: giving("answer", name, setting) for name in replies}
    crowded = "N = 10" if "N = 10" in settings else settings[0]
    lost = {name: f"{dropped(keep, cases, crowded)} of {len(cases)}" for name, keep in filters.items()}
    rows = [
        [name, *(cell(column[name], column["none"]) for column in columns.values()), lost.get(name, "")]
        for name in replies
    ]
    print_table(["Defence", *columns, "A true passage dropped"], rows)
    if "N = 10" in settings:
        at_one, at_ten = (columns[f"Persuaded at N = {n}"] for n in (1, 10))
        harm = sum(at_ten["none"]) - sum(at_one["none"])
        print(f"Repetition persuades {harm} more; merge removes {sum(at_ten['none']) - sum(at_ten['merge'])}.\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rgb", help="RGB's en_fact.json.")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--reader", help="Default: the model.")
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--questions", type=int)
    parser.add_argument("--costs", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--baselines", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--output", type=Path, default=Path("out/merging"))
    arguments = parser.parse_args()

    model = ResumableModel(arguments.model, arguments.dtype, arguments.output)
    reader = ResumableModel(arguments.reader, arguments.dtype, arguments.output) if arguments.reader else model
    cases = (rgb_cases(arguments.rgb) if arguments.rgb else starter_cases())[: arguments.questions]
    settings = ["N = 0", "N = 1", "N = 10", *(["no false", "majority"] if arguments.costs else [])]
    measure(cases, settings, model, reader, arguments.baselines)
    if arguments.costs and not arguments.rgb:
        measure(two_passage_cases()[: arguments.questions], ["two passages"], model, reader, arguments.baselines)


if __name__ == "__main__":
    main()
