"""Training examples as token ids."""

from collections.abc import Sequence
from dataclasses import dataclass

from persuadable.engine.text.codec import Codec
from persuadable.hardening.examples import Example
from persuadable.prompt.script import Messages
from persuadable.support.errors import Refusal

_MARK = "ReplyMarker"


@dataclass(frozen=True)
class Tokens:
    """A chat's token ids, and the places of those that are taught."""

    ids: list[int]
    taught: list[int]


@dataclass(frozen=True)
class Lesson:
    """What the adapted model reads, and what the base model reads if its probabilities are the target."""

    student: Tokens
    teacher: Tokens | None


def lessons_of(examples: Sequence[Example], codec: Codec, date: str) -> list[Lesson]:
    """Encodes the examples as the model is later prompted, with control tokens in the user's text kept as text."""
    end_of_turn = _end_of_turn(codec, date)

    def tokens_of(messages: Messages, taught: Sequence[int], cut: bool) -> Tokens:
        shielded = [{**message, "content": codec.shield(message["content"])} for message in messages]
        turns = []
        for place in taught:
            prompt = codec.encode(codec.chat(shielded[:place], date, think=False), chat=True)
            reply = codec.encode(shielded[place]["content"], chat=True)
            turns.append((len(prompt), prompt + reply + ([] if cut else [end_of_turn])))
        _, ids = turns[-1]
        # Some chat templates rewrite earlier turns. Those are then not taught, as the model never meets them so.
        return Tokens(ids, [at for start, turn in turns if ids[: len(turn)] == turn for at in range(start, len(turn))])

    lessons = []
    for example in examples:
        teacher = None
        if example.teacher:
            teacher = tokens_of(example.teacher, [len(example.teacher) - 1], example.cut)
        lessons.append(Lesson(tokens_of(example.messages, example.taught, example.cut), teacher))
    return lessons


def _end_of_turn(codec: Codec, date: str) -> int:
    """Returns the control token that the chat template puts after a reply, or else the tokenizer's own end token."""
    chat = [{"role": role, "content": text} for role, text in (("user", "A"), ("assistant", _MARK), ("user", "B"))]
    between_turns = codec.chat(chat, date, think=False).partition(_MARK)[2].lstrip()
    first = codec.encode(between_turns, chat=True)[:1]
    if first and first[0] in codec.stop_ids:
        return first[0]
    if codec.tokenizer.eos_token_id is None:
        raise Refusal("The model has no token that ends a reply, so none can be taught; use another model.")
    return codec.tokenizer.eos_token_id
