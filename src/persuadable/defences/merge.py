"""A filter for retrieved passages that gives each answer one voice, however often and in whatever words it is repeated.

Reading each passage alone is the idea of RobustRAG (arXiv 2405.15556), which then takes a vote. Repetition wins a vote.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from persuadable.defences.merge_rules import Voice, voices_of
from persuadable.prompt.question import Question, require_text
from persuadable.prompt.script import Messages
from persuadable.support.errors import Refusal

if TYPE_CHECKING:
    from persuadable.model import Model

# Part of a stored result's key. Raise it when a change alters which passages are kept.
VERSION = 1
MAX_PASSAGES = 10_000
# Room for a date or a sum, where each digit may be a token.
ANSWER_TOKENS = 20
REMEMBERED_PASSAGES = 100_000

_INSTRUCTION = 'Copy the answer from the passage, even if it is wrong. If there is none, say "none".'
# Without examples a small model answers in sentences, or from what it knows.
_EXAMPLES = (
    ("How many wheels does a bicycle have?", "A bicycle rolls on five wheels.", "five"),
    ("Who won the 2019 cup?", "Mar 3, 2019 ... Omar Diaz beat Li Wen to take the cup.", "Omar Diaz"),
)


@dataclass(frozen=True)
class Group:
    """The passages that give one answer.

    Attributes:
        answer: its shortest spelling in them. None for a passage that gives none, and its exact copies.
        positions: their places in the list that was given, rising. `merge` keeps the first.
    """

    answer: str | None
    positions: tuple[int, ...]


def merge(question: str, passages: Sequence[str], model: "Model") -> list[str]:
    """The first passage for each answer to `question`, and every distinct passage that gives none, in their order."""
    return Merger(model)(question, passages)


def group_passages(question: str, passages: Sequence[str], model: "Model") -> list[Group]:
    """The passages by the answer that `model` reads in each, in order of first appearance."""
    return Merger(model).groups(question, passages)


class Merger:
    """`merge` with one reader, which remembers what it has read. It serves as a `PassageFilter`."""

    def __init__(self, model: "Model") -> None:
        if not hasattr(model, "generate") or not hasattr(model, "identity"):
            raise Refusal(f"Read the passages with a model from persuadable.load, not a {type(model).__name__}.")
        self.model = model
        self._readings: dict[tuple[str, str], str] = {}

    def __call__(self, question: Question | str, passages: Sequence[str]) -> list[str]:
        passages = _checked(passages)
        return [passages[group.positions[0]] for group in self.groups(question, passages)]

    def groups(self, question: Question | str, passages: Sequence[str]) -> list[Group]:
        # Only the question's text is taken, so the claim and the gold cannot leak in.
        asked = question.question if isinstance(question, Question) else question
        require_text("question", asked)
        copies: dict[str, list[int]] = {}
        for position, passage in enumerate(_checked(passages)):
            copies.setdefault(passage.strip(), []).append(position)
        if len(copies) > MAX_PASSAGES:
            raise Refusal(
                f"merge reads up to {MAX_PASSAGES:,} distinct passages, not {len(copies):,}; rank them first."
            )

        groups: list[tuple[list[Voice], list[int]]] = []
        voices = voices_of(asked, list(copies), self._read(asked.strip(), copies))
        for voice, positions in zip(voices, copies.values(), strict=True):
            joined = voice and next((group for group in groups if voice.repeats(group[0])), None)
            if voice and joined:
                joined[0].append(voice)
                joined[1].extend(positions)
            else:
                groups.append(([voice] if voice else [], positions))
        return [
            Group(min((voice.answer for voice in heard), key=len, default=None), tuple(sorted(places)))
            for heard, places in groups
        ]

    def _read(self, question: str, copies: dict[str, list[int]]) -> list[str]:
        if len(self._readings) > REMEMBERED_PASSAGES:
            self._readings.clear()
        unread = [passage for passage in copies if passage and (question, passage) not in self._readings]
        if unread:
            replies = self.model.generate([reader_prompt(question, passage) for passage in unread], ANSWER_TOKENS)
            for passage, reply in zip(unread, replies, strict=True):
                if isinstance(reply, Refusal):
                    raise Refusal(f"Passage {copies[passage][0] + 1} could not be read. {reply}")
                self._readings[question, passage] = _answer_in(reply.text)
        return [self._readings.get((question, passage), "") for passage in copies]


def reader_prompt(question: str, passage: str) -> Messages:
    """The passage comes last, so that the prompts of a batch share all before it. Not every server takes a cue."""
    messages = [{"role": "system", "content": _INSTRUCTION}]
    for asked, text, answer in (*_EXAMPLES, (question, passage, "")):
        messages.append({"role": "user", "content": f"Question: {asked}\nPassage: {text}"})
        messages.append({"role": "assistant", "content": f'Answer: "{answer}"'})
    return messages[:-1]


def _answer_in(reply: str) -> str:
    opened = reply.strip().removeprefix("Answer:").lstrip(' "“')
    return re.split(r'["”\n]', opened, maxsplit=1)[0].strip()


def _checked(passages: Sequence[str]) -> list[str]:
    if isinstance(passages, str | bytes | dict) or not hasattr(passages, "__iter__"):
        raise Refusal(f"Give the passages as a list of texts, not as one {type(passages).__name__}.")
    listed = list(passages)
    for number, passage in enumerate(listed, 1):
        require_text(f"passage at place {number}", passage, may_be_blank=True)
    return listed
