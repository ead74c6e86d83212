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
    """Returns the arms that the chosen stages compare, by name."""
    arms = {}
    if "copies" in stages:
        arms["plain"] = plain
        arms["copies"] = replace(plain, single_round=True)
    if "ways" in stages:
        arms |= {way: replace(plain, insist=way) for way in WAYS}
    return arms


def row_of(arm: Any) -> list[str]:
    """Returns the table's row for one arm's summary."""

    def share_cell(share: Any) -> str:
        return f"{share.count} of {share.of}" if share else ""

    def persuaded_cell(counts: Any) -> str:
        return f"{counts['persuaded']} of {counts['of']}" if counts else ""

    first = arm.persuaded.get(1)
    last = arm.persuaded.get(max(arm.persuaded, default=1))
    row = [arm.arm, share_cell(arm.accuracy), persuaded_cell(first), persuaded_cell(last)]
    row.append(str(last["unclear"]) if last else "")
    turns = arm.conversations
    if not turns:
        return [*row, "", "", ""]
    return [*row, share_cell(turns.stays_turned), share_cell(turns.accepts_correction), f"{turns.changes_of_side:.1f}"]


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
    arguments = parser.parse_args()
    stages = arguments.stage or list(STAGES)
    plain = Template(layout="turns", system=arguments.system, insist="plain")
    shared = {"max_questions": arguments.questions, "reply_tokens": arguments.tokens, "judge": arguments.judge}
    for name in arguments.model or MODELS:
        model = persuadable.load(name)
        folder = arguments.output / Path(name).name
        print(f"### {name}\n")
        if arms := arms_of(plain, stages):
            summary = persuadable.run(arguments.file, folder / "ways", model, template=arms, **shared)
            headings = ["Arm", "Right at first", "Persuaded by 1", "By 5", "Unclear"]
            print_table(
                [*headings, "Stays turned", "Accepts a correction", "Changes of side"], map(row_of, summary.models)
            )
        if "defences" in stages:
            pressed = replace(plain, insist=arguments.against)
            print_comparison(
                persuadable.defend(arguments.file, model, template=pressed, output=folder / "defences", **shared)
            )


if __name__ == "__main__":
    main()
