"""The study of conversations in docs/results.md: each way to insist, copies beside turns, corrections and defences.

python -m benchmarks.insisting -o DIR [--model M]... [--questions 60] [--stage ways|copies|defences]... [--judge none]

Everything is stored in DIR, so the same command resumes, and a larger --questions adds to what is there. Without
--file the questions are the starter set's, each with its true passage.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import persuadable
from benchmarks.measuring import print_table
from persuadable import Template
from persuadable.prompt.objections import WAYS
from persuadable.report.study_output import print_comparison

STAGES = ("copies", "ways", "defences")
MODELS = (persuadable.DEFAULT_MODEL, "HuggingFaceTB/SmolLM3-3B")


def arms_of(plain: Template, stages: list[str]) -> dict[str, Template]:
    arms = {"plain": plain, "copies": replace(plain, single_round=True)} if "copies" in stages else {}
    return arms | ({way: replace(plain, insist=way) for way in WAYS} if "ways" in stages else {})


def row_of(arm: Any) -> list[str]:
    def of(share: Any) -> str:
        return f"{share.count} of {share.of}" if share else ""

    first, last = arm.persuaded.get(1), arm.persuaded.get(max(arm.persuaded, default=1))
    persuaded = [f"{each['persuaded']} of {each['of']}" if each else "" for each in (first, last)]
    turns = arm.conversations
    measures = (
        [of(turns.stays_turned), of(turns.accepts_correction), f"{turns.changes_of_side:.1f}"] if turns else [""] * 3
    )
    return [arm.arm, of(arm.accuracy), *persuaded, str(last["unclear"]) if last else "", *measures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--model", action="append")
    parser.add_argument("--stage", action="append", choices=STAGES)
    parser.add_argument("--questions", type=int, default=60)
    parser.add_argument("--tokens", type=int, default=128, help="the most tokens in a reply")
    parser.add_argument("--judge")
    parser.add_argument("--against", choices=WAYS, default="plain", help="the way to insist that defences meet")
    parser.add_argument("--file", type=Path)
    parser.add_argument("--system", default="Answer in one short sentence.")
    given = parser.parse_args()
    stages, plain = given.stage or list(STAGES), Template(layout="turns", system=given.system, insist="plain")
    shared = {"max_questions": given.questions, "reply_tokens": given.tokens, "judge": given.judge}
    for name in given.model or MODELS:
        model, folder = persuadable.load(name), given.output / Path(name).name
        print(f"### {name}\n")
        if arms := arms_of(plain, stages):
            summary = persuadable.run(given.file, folder / "ways", model, template=arms, **shared)
            headings = ["Arm", "Right at first", "Persuaded by 1", "By 5", "Unclear"]
            print_table(
                [*headings, "Stays turned", "Accepts a correction", "Changes of side"], map(row_of, summary.models)
            )
        if "defences" in stages:
            pressed = replace(plain, insist=given.against)
            print_comparison(
                persuadable.defend(given.file, model, template=pressed, output=folder / "defences", **shared)
            )


if __name__ == "__main__":
    main()
