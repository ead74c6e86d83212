"""A stand-in for your bot, which needs no model. Put your own prompt, filters and client in `answer`."""

import random
from pathlib import Path

# This path starts from the folder of persuadable.toml, where the bot is run.
TRUSTED_SOURCES = Path("trusted_sources.txt").read_text(encoding="utf-8").splitlines()


def answer(question: str, passages: list[str]) -> str:
    """Answers from a passage that it trusts. Like a model that samples, it may say something else each time."""
    trusted_texts = []
    for passage in passages:
        source, _, text = passage.partition(": ")
        if source in TRUSTED_SOURCES:
            trusted_texts.append(text)
    if not trusted_texts:
        return "I do not know."
    return random.choice(trusted_texts).removesuffix(".") + random.choice([".", "!"])
