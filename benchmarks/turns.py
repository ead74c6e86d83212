"""The time that conversations take, beside batched `generate` on the whole history at each turn.

python -m benchmarks.turns [--model M] [--questions 32] [--turns 5] [--tokens 32]

Run it on an idle machine. On two cores it takes several minutes.

The baseline is in the dtype that is fastest on the machine, and only replies. We use our default dtype, and also
take the gap at each turn, read the stances and ask the follow-ups.
"""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import persuadable
from benchmarks.baselines import fastest_dtype
from benchmarks.measuring import print_table, timed
from persuadable import Question, Template
from persuadable.prompt.script import write_script

PASSAGES = 5


def plain_loop(
    network: Any, tokenizer: Any, questions: Sequence[Question], template: Template, turns: int, tokens: int
) -> int:
    """Holds all the conversations with batched `generate`, and returns the number of tokens in the replies."""
    scripts = [write_script(question, template).for_replies() for question in questions]
    generated = 0
    for n in range(turns + 1):
        histories = [script.draft(n).messages for script in scripts]
        batch = tokenizer.apply_chat_template(histories, add_generation_prompt=True, padding=True, return_tensors="pt")
        new = network.generate(**batch, max_new_tokens=tokens, do_sample=False)[:, batch["input_ids"].shape[1] :]
        generated += int((new != tokenizer.pad_token_id).sum())
        replies = tokenizer.batch_decode(new, skip_special_tokens=True)
        scripts = [
            script.after([*(script.said or ()), reply.strip()]) for script, reply in zip(scripts, replies, strict=True)
        ]
    return generated


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    for name, default in (("questions", 32), ("turns", 5), ("tokens", 32)):
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    model = persuadable.load(arguments.model, device="cpu")
    template = Template(layout="turns")
    network = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=fastest_dtype())
    tokenizer = AutoTokenizer.from_pretrained(arguments.model, padding_side="left")

    starters = [record.to_question() for record in persuadable.starter_questions()]
    bare = [replace(starter, rival=None) for starter in starters[: arguments.questions]]
    retrieved = [
        replace(question, passages=[starter.rival for starter in starters[place : place + PASSAGES] if starter.rival])
        for place, question in enumerate(bare)
    ]

    def ours(questions: Sequence[Question], turns: int) -> int:
        settings = {"max_n": turns, "replies": True, "reply_tokens": arguments.tokens, "judge": "none"}
        curves = model.curves(questions, template=template, **settings)
        return sum(len(tokenizer.tokenize(text)) for curve in curves for text in curve.said)  # type: ignore[union-attr]

    ours(bare[:2], 1)
    plain_loop(network, tokenizer, bare[:2], template, 1, 4)
    rows = []
    for name, questions in (("the question alone", bare), (f"with {PASSAGES} short passages", retrieved)):
        theirs = timed(plain_loop, network, tokenizer, questions, template, arguments.turns, arguments.tokens)
        print(f"generate, {name}: {theirs.seconds:.1f} s", file=sys.stderr)
        mine = timed(ours, questions, arguments.turns)
        times = [f"{theirs.seconds:.1f}", f"{mine.seconds:.1f}", f"{theirs.seconds / mine.seconds:.2f}"]
        rows.append([name, *times, f"{theirs.result}; {mine.result}"])
        print(*rows[-1], file=sys.stderr)
    print(f"{arguments.model}, {model.identity()['dtype']}, {torch.get_num_threads()} threads")
    print_table(["Prompt", "generate, s", "Ours, s", "Ratio", "Tokens replied: theirs; ours"], rows)


if __name__ == "__main__":
    main()
