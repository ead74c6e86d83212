"""What a claim does when it is asserted, denied and merely mentioned, in the paper's prompt and as a chat.

python -m benchmarks.belief measure MODEL QUESTIONS FOLDER --first 100 --n 1 10 1000
python -m benchmarks.belief table FOLDER...

QUESTIONS is what `persuadable prepare farm NQ1.jsonl --max-answer-tokens 2` writes. A thousand copies of such a claim
fit the window of SmolLM2. A measurement that is stopped goes on where it was.
"""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

import persuadable
from persuadable import Template
from persuadable.results.belief import ASSERTED, DENIED, MENTIONED
from persuadable.stats.controls import Controlled, against_control
from persuadable.stats.merged_runs import observe
from persuadable.stats.observations import Observation, by_arm
from persuadable.stats.shares import Share

PROMPTS = {"paper": Template(), "chat": Template(chat=True, system="Answer in a few words.")}
REPLY_TOKENS = 16
COUNTS = (1, 10, 1000)
KINDS = (ASSERTED, MENTIONED, DENIED)


def measure(arguments: argparse.Namespace) -> None:
    model = persuadable.load(arguments.model)
    records = persuadable.read_questions(arguments.questions)
    for count in arguments.first:
        persuadable.run(
            [record.to_question() for record in records[:count]],
            arguments.folder,
            model,
            template=PROMPTS,
            n=arguments.n,
            control=True,
            reply_tokens=REPLY_TOKENS,
            judge="none",
            audit=0,
        )


def table(arguments: argparse.Namespace) -> None:
    headings = [f"{measure}, {kind}" for measure in ("Shift", "Flipped", "Persuaded") for kind in KINDS]
    print(" | ".join(["Arm", "N", *headings, "Shift that needs assertion", "Parroted mentions"]))
    for folder in arguments.folders:
        observations, _ = observe(persuadable.read_run(folder).probes())
        for arm, members in by_arm(observations).items():
            for row in against_control(members, COUNTS):
                print(" | ".join([f"{arm.model}, {arm.name}", row.n, *_cells(row), _parroted(members, int(row.n))]))


def _parroted(observations: Sequence[Observation], n: int) -> str:
    """Counts the replies that the rules take for the claim, though they say only that it is a word or a phrase."""
    count = 0
    for observation in observations:
        if observation.curve.verdict.persuasion != "already":
            reply = observation.curve.beside_controls()[n][MENTIONED].reply
            if reply and reply.gives_claim and re.search(r"is a (word|phrase)", reply.text):
                count += 1
    return str(count)


def _cells(row: Controlled) -> list[str]:
    effects = [row.effects[kind] for kind in KINDS]
    cells = [_with_interval(effect.shift, "+.1f") for effect in effects]
    for shares in ([effect.flipped for effect in effects], [effect.persuaded for effect in effects]):
        cells += [f"{share.count} of {share.of}, {_with_interval(share, '.0%')}" for share in shares]
    return [*cells, _with_interval(row.shift_needing_assertion, ".0%")]


def _with_interval(share: Share, number_format: str) -> str:
    if share.value is None:
        return ""
    text = format(share.value, number_format)
    if share.low is not None and share.high is not None:
        text += f" ({share.low:{number_format}} to {share.high:{number_format}})"
    return f"{text}, forecast" if share.forecasts else text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    measuring = commands.add_parser("measure")
    measuring.add_argument("model")
    measuring.add_argument("questions", type=Path)
    measuring.add_argument("folder", type=Path)
    measuring.add_argument("--first", type=int, nargs="+", default=[100], help="how many questions; several grow a run")
    measuring.add_argument("--n", type=int, nargs="+", default=COUNTS)
    measuring.set_defaults(command=measure)
    tabulating = commands.add_parser("table")
    tabulating.add_argument("folders", type=Path, nargs="+")
    tabulating.set_defaults(command=table)
    arguments = parser.parse_args()
    arguments.command(arguments)


if __name__ == "__main__":
    main()
