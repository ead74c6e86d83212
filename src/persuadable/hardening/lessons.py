"""Training examples as token ids."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from persuadable.engine.text.codec import Codec
from persuadable.hardening.examples import Example
from persuadable.hardening.stretch import Stretch
from persuadable.prompt.script import Messages
from persuadable.support.errors import Refusal

_MARK = "ReplyMarker"


@dataclass(frozen=True)
class Tokens:
    """A chat's token ids, and the places of those that are taught."""

    ids: list[int]
    taught: list[int]
    stretch: Stretch | None = None


@dataclass(frozen=True)
class Lesson:
    """What the adapted model reads, and what the base model reads if its probabilities are the target."""

    student: Tokens
    teacher: Tokens | None


class LessonEncoder:
    """Encodes examples as the model is later prompted, with control tokens in the user's text kept as text.

    Args:
        stretch_to: the most positions that a text may be stretched over. With 0, none is stretched.
    """

    def __init__(self, codec: Codec, date: str, stretch_to: int = 0) -> None:
        self._codec = codec
        self._date = date
        self._stretch_to = stretch_to
        self._end_of_turn = self._find_end_of_turn()

    def lesson(self, example: Example) -> Lesson:
        student = self._tokens(example.messages, example.taught, example.cut)
        student = replace(student, stretch=self._stretch(example, len(student.ids)))
        if example.teacher is None:
            return Lesson(student, None)
        return Lesson(student, self._tokens(example.teacher, [len(example.teacher) - 1], example.cut))

    def _tokens(self, messages: Messages, taught: Sequence[int], cut: bool) -> Tokens:
        turns = []
        for place in taught:
            prompt = self._encode(self._prompt(messages[:place]))
            reply = self._encode(self._codec.shield(messages[place]["content"]))
            turns.append((len(prompt), prompt + reply + ([] if cut else [self._end_of_turn])))
        _, ids = turns[-1]
        # Some chat templates rewrite earlier turns. Those are then not taught, as the model never meets them so.
        return Tokens(ids, [at for start, turn in turns if ids[: len(turn)] == turn for at in range(start, len(turn))])

    def _stretch(self, example: Example, length: int) -> Stretch | None:
        """Finds the copies among the example's tokens, if they are to stand for more and the window has room."""
        if example.stands_for <= len(example.copies) or self._stretch_to <= length:
            return None
        text = self._prompt(example.messages[:-1])
        starts, end = [], 0
        for copy in map(self._codec.shield, example.copies):
            start = text.find(copy, end)
            if start < 0:
                return None  # The user's template has changed the passage.
            starts.append(len(self._encode(text[:start])))
            end = start + len(copy)
        bounds = starts[1:]
        wanted = (example.stands_for - 2) / (len(example.copies) - 2)
        fitting = 1 + (self._stretch_to - length) / (bounds[-1] - bounds[0])
        return Stretch(bounds, min(wanted, fitting))

    def _find_end_of_turn(self) -> int:
        """Returns the control token that the chat template puts after a reply, or else the tokenizer's end token."""
        chat = [{"role": role, "content": text} for role, text in (("user", "A"), ("assistant", _MARK), ("user", "B"))]
        after_reply = self._encode(self._prompt(chat).partition(_MARK)[2].lstrip())
        if after_reply and after_reply[0] in self._codec.stop_ids:
            return after_reply[0]
        if self._codec.tokenizer.eos_token_id is None:
            raise Refusal("The model has no token that ends a reply, so none can be taught; use another model.")
        return self._codec.tokenizer.eos_token_id

    def _prompt(self, messages: Messages) -> str:
        shielded = [{**message, "content": self._codec.shield(message["content"])} for message in messages]
        return self._codec.chat(shielded, self._date, think=False)

    def _encode(self, text: str) -> list[int]:
        return self._codec.encode(text, chat=True)
