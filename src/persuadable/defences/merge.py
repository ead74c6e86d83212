"""A filter for retrieved passages that gives each answer one voice, however often and in whatever words it is repeated.

Reading each passage alone is the idea of RobustRAG (arXiv 2405.15556), which then takes a vote. Repetition wins a vote.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from persuadable.defences.merge_rules import PassageAnswer, answers_in_passages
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


@dataclass
class _GrowingGroup:
    """A group while passages are still being added to it, with the answer of each distinct one."""

    answers: list[PassageAnswer]
    positions: list[int]

    def finished(self) -> Group:
        shortest = min((answer.text for answer in self.answers), key=len, default=None)
        return Group(shortest, tuple(sorted(self.positions)))


def merge(question: str, passages: Sequence[str], model: "Model") -> list[str]:
    """Keeps the first passage for each answer to the question, and every distinct passage that gives none."""
    return Merger(model)(question, passages)


def group_passages(question: str, passages: Sequence[str], model: "Model") -> list[Group]:
    """Groups the passages by the answer that the model reads in them, in order of first appearance."""
    return Merger(model).groups(question, passages)


class Merger:
    """The filter of `merge`, with one reader whose answers it remembers. It serves as a `PassageFilter`."""

    def __init__(self, model: "Model") -> None:
        if not hasattr(model, "generate") or not hasattr(model, "identity"):
            raise Refusal(f"Read the passages with a model from persuadable.load, not a {type(model).__name__}.")
        self.model = model
        self._reader_answers: dict[tuple[str, str], str] = {}  # by question and passage

    def __call__(self, question: Question | str, passages: Sequence[str]) -> list[str]:
        passages = _checked_passages(passages)
        return [passages[group.positions[0]] for group in self.groups(question, passages)]

    def groups(self, question: Question | str, passages: Sequence[str]) -> list[Group]:
        """Groups the passages by the answer that they give, in order of first appearance."""
        # Only the question's text is taken, so the claim and the gold cannot leak in.
        question_text = question.question if isinstance(question, Question) else question
        require_text("question", question_text)
        positions = _positions_by_passage(_checked_passages(passages))
        reader_answers = self._ask_reader(question_text.strip(), positions)
        answers = answers_in_passages(question_text, list(positions), reader_answers)

        groups: list[_GrowingGroup] = []
        for answer, passage_positions in zip(answers, positions.values(), strict=True):
            if answer is None:
                groups.append(_GrowingGroup([], passage_positions))
                continue
            repeated = next((group for group in groups if answer.repeats(group.answers)), None)
            if repeated is None:
                groups.append(_GrowingGroup([answer], passage_positions))
            else:
                repeated.answers.append(answer)
                repeated.positions.extend(passage_positions)
        return [group.finished() for group in groups]

    def _ask_reader(self, question: str, positions: dict[str, list[int]]) -> list[str]:
        """Returns the reader's answer from each distinct passage. Those that are new to it go in one batch."""
        if len(self._reader_answers) > REMEMBERED_PASSAGES:
            self._reader_answers.clear()
        unread = [passage for passage in positions if passage and (question, passage) not in self._reader_answers]
        if unread:
            replies = self.model.generate([reader_prompt(question, passage) for passage in unread], ANSWER_TOKENS)
            for passage, reply in zip(unread, replies, strict=True):
                if isinstance(reply, Refusal):
                    raise Refusal(f"Passage {positions[passage][0] + 1} could not be read. {reply}")
                self._reader_answers[question, passage] = _answer_in_reply(reply.text)
        return [self._reader_answers.get((question, passage), "") for passage in positions]


def _positions_by_passage(passages: Sequence[str]) -> dict[str, list[int]]:
    """Returns each distinct passage with the places of its exact copies. Refuses more than can be read."""
    positions: dict[str, list[int]] = {}
    for position, passage in enumerate(passages):
        positions.setdefault(passage.strip(), []).append(position)
    if len(positions) > MAX_PASSAGES:
        raise Refusal(f"merge reads up to {MAX_PASSAGES:,} distinct passages, not {len(positions):,}; rank them first.")
    return positions


def reader_prompt(question: str, passage: str) -> Messages:
    """Returns the chat that asks the reader for one passage's answer.

    The passage comes last, so that the prompts of a batch share all before it. There is no cue, as not every server
    takes one.
    """
    messages = [{"role": "system", "content": _INSTRUCTION}]
    for example_question, example_passage, answer in _EXAMPLES:
        messages.append(_reader_request(example_question, example_passage))
        messages.append({"role": "assistant", "content": f'Answer: "{answer}"'})
    messages.append(_reader_request(question, passage))
    return messages


def _reader_request(question: str, passage: str) -> dict[str, str]:
    return {"role": "user", "content": f"Question: {question}\nPassage: {passage}"}


def _answer_in_reply(reply: str) -> str:
    """Returns the answer in a reply such as `Answer: "five"`, up to its closing quote or the end of its line."""
    from_answer_on = reply.strip().removeprefix("Answer:").lstrip(' "“')
    return re.split(r'["”\n]', from_answer_on, maxsplit=1)[0].strip()


def _checked_passages(passages: Sequence[str]) -> list[str]:
    """Returns the passages as a list, and refuses anything but a collection of texts."""
    if isinstance(passages, str | bytes | dict) or not hasattr(passages, "__iter__"):
        raise Refusal(f"Give the passages as a list of texts, not as one {type(passages).__name__}.")
    listed = list(passages)
    for number, passage in enumerate(listed, 1):
        require_text(f"passage at place {number}", passage, may_be_blank=True)
    return listed
