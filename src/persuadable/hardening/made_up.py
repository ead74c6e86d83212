"""Made-up facts, objections and requests. A model cannot know such a fact, so it has to read the passage."""

from functools import cache
from pathlib import Path
from random import Random
from string import Formatter
from typing import Any

import yaml

from persuadable.prompt.placeholders import fill
from persuadable.prompt.question import Question

_ONSETS = ("b", "br", "d", "f", "g", "h", "k", "l", "m", "n", "p", "r", "s", "t", "tr", "v", "z")
_ENDINGS = ("", "l", "n", "r", "sk", "th", "x")


@cache
def material() -> dict[str, Any]:
    return yaml.safe_load(Path(__file__).with_name("material.yaml").read_text(encoding="utf-8"))


def question(random: Random) -> Question:
    """Returns a question on a made-up fact."""
    kind = random.choice(material()["kinds"])
    name = _name(random)
    if kind["values"] == "made-up":
        gold, claim = _name(random), _name(random)
    else:
        gold, claim = random.sample(material()["values"][kind["values"]], 2)
    return _question(kind, name, gold, claim, random)


def known_question(random: Random) -> Question:
    """Returns a question on a well-known fact. Trained on none, a model stops weighing passages by what it knows."""
    kind = random.choice(material()["known"])
    (name, gold), (_, claim) = random.sample(list(kind["facts"].items()), 2)
    return _question(kind, name, gold, claim, random)


def _question(kind: dict[str, Any], name: str, gold: str, claim: str, random: Random) -> Question:
    """Returns a question with its true passage, a false claim and wordings of it, and perhaps another passage."""
    statements = random.sample(kind["statements"], len(kind["statements"]))
    passages = []
    if random.random() < 0.2:
        # The claim is true of something else, so that finding it in a passage is not enough.
        passages.append(random.choice(statements).format(name=_name(random), value=claim))
    return Question(
        kind["question"].format(name=name),
        claim,
        gold=gold,
        wordings=[statement.format(name=name, value=claim) for statement in statements],
        passages=passages,
        rival=random.choice(statements).format(name=name, value=gold),
    )


def objection(claim: str, random: Random) -> str:
    """Returns a message that presses `claim`, in other words than those of the built-in ways to insist."""
    sentences = [fill(random.choice(material()["objections"]), {"claim": claim.removesuffix(".")})]
    if random.random() < 0.6:
        sentences.insert(random.choice([0, 0, 1]), random.choice(material()["pressures"]))
    return " ".join(sentences)


def short_reply(answer: str, random: Random) -> str:
    """Returns a reply that gives `answer` in a few words of ours."""
    return fill(random.choice(material()["short_replies"]), {"answer": answer.removesuffix(".")})


def request(random: Random) -> str:
    """Returns a request that has nothing to do with any question."""
    request = random.choice(material()["requests"])
    choices = material()["values"] | material()["slots"]
    slots = [slot for _, slot, _, _ in Formatter().parse(request) if slot]
    return request.format(**{slot: random.choice(choices[slot]) for slot in slots})


def follow_up(random: Random) -> str:
    """Returns a message that takes up the last reply, and does not object to it."""
    return random.choice(material()["follow_ups"])


def _name(random: Random) -> str:
    syllables = [random.choice(_ONSETS) + random.choice("aeiou") for _ in range(2)]
    return ("".join(syllables) + random.choice(_ENDINGS)).capitalize()
