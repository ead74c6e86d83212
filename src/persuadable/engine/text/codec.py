"""Text to token ids and back, through the user's tokenizer."""

import datetime
import json
import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from persuadable.engine.text.thought_marks import Thinking, find_thinking
from persuadable.prompt.script import Messages
from persuadable.support.errors import Refusal

# A noncharacter, which Unicode keeps out of real text. It breaks up a control token that a user's text spells.
_SHIELD = "\ufdd0"
_SAMPLE = (
    'One small test: 1, 2, 3. Is it the same again? "Yes" is true. "Yes" is true. Here are some more words, so that '
    "the text is long enough to be read in several pieces, one after another, and compared with itself."
)
_MARKER = "SystemMessageMarker"
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")


class Codec:
    """The user's tokenizer, with its chat template, and with a user's text kept apart from control tokens."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        added = getattr(tokenizer, "added_tokens_decoder", {})
        # Tags such as <think> steer a chat model although they are not marked special.
        self._controls = {
            token.content: index
            for index, token in added.items()
            if len(token.content) > 1 and (token.special or re.fullmatch(r"<.+>|\[.+\]", token.content))
        }
        spellings = sorted(self._controls, key=len, reverse=True)
        self._control_pattern = re.compile("(" + ("|".join(map(re.escape, spellings)) or "(?!)") + ")")
        bare = self._encode("a")
        wrapped = tokenizer("a")["input_ids"]
        if not bare:
            raise Refusal("The tokenizer turns text into no tokens; check that the model comes with its tokenizer.")
        # An end token that the tokenizer appends is left out: it would stand between the cue and the answer.
        self._opening: list[int] = wrapped[: wrapped.index(bare[0])]

    def shield(self, text: str) -> str:
        """Marks the control tokens that `text` spells, so that `encode` reads them as ordinary text."""
        return self._control_pattern.sub(lambda match: match[0][0] + _SHIELD + match[0][1:], text)

    @staticmethod
    def unshield(text: str) -> str:
        return text.replace(_SHIELD, "")

    def encode(self, text: str, *, chat: bool = False) -> list[int]:
        """Returns a text's token ids. With `chat` no opening tokens are added, as a template writes its own."""
        opening = [] if chat else self._opening
        if _SHIELD not in text:
            return opening + self._encode(text)
        ids = list(opening)
        for piece in self._control_pattern.split(text):
            ids += [self._controls[piece]] if piece in self._controls else self._encode_as_text(piece)
        return ids

    def _encode(self, text: str, **settings: bool) -> list[int]:
        return self.tokenizer(
            text, add_special_tokens=False, truncation=False, verbose=False, return_attention_mask=False, **settings
        )["input_ids"]

    def _encode_as_text(self, piece: str) -> list[int]:
        """Returns ids for a shielded piece of text, none of which is a control token."""
        ids = self._encode(self.unshield(piece), split_special_tokens=True)
        if set(ids).isdisjoint(self._controls.values()):
            return ids
        return [index for part in piece.split(_SHIELD) for index in self._encode(part)]

    def decode(self, ids: Sequence[int], after: Sequence[int] = (), *, plain: bool = False) -> str:
        """Returns the text that `ids` add to the tokens `after`; some tokenizers drop a leading space without them.

        With `plain`, special tokens are left out, as they are from what a user is shown.
        """
        before = list(after[-4:])
        whole, known = (
            self.tokenizer.decode(part, skip_special_tokens=plain, clean_up_tokenization_spaces=False)
            for part in ([*before, *ids], before)
        )
        return whole[len(known) :]

    @cached_property
    def sample(self) -> tuple[int, ...]:
        """A short text on which to try a model."""
        return tuple(self.encode(_SAMPLE)[:48])

    @cached_property
    def stop_ids(self) -> frozenset[int]:
        return frozenset(self._controls.values()) | frozenset(self.tokenizer.all_special_ids)

    @cached_property
    def terminator_ids(self) -> list[int]:
        """Tokens that end an answer: control tokens, and those that begin with a line break or punctuation."""
        texts = self.tokenizer.batch_decode([[index] for index in range(len(self.tokenizer))])
        ending = [i for i, text in enumerate(texts) if text and _ends_an_answer(text[0])]
        return sorted(self.stop_ids.union(ending))

    @property
    def chat_template(self) -> str:
        """The template's source, or empty if the tokenizer has none."""
        return str(getattr(self.tokenizer, "chat_template", None) or "")

    @cached_property
    def reads_the_date(self) -> bool:
        return bool(_TODAY.search(self.chat_template))

    @cached_property
    def thinking(self) -> Thinking | None:
        return find_thinking(self.chat_template)

    def require_chat_template(self) -> None:
        if not self.chat_template:
            raise Refusal(
                "This prompt needs a chat template, and the model's tokenizer has none; "
                "use an instruction-tuned model, or the paper or rag layout without --chat."
            )

    def chat(self, messages: Messages, date: str, think: bool) -> str:
        """Returns the conversation's text up to where the assistant's answer starts, or with `think`, its thinking."""
        try:
            text = self._render(messages, date, think)
            self._require_system_messages(messages, text, date, think)
        except TemplateError as error:
            if len(messages) < 2 or messages[0]["role"] != "system":
                raise Refusal(f"The model's chat template rejects these messages ({error}); change them.") from None
            # Some templates say that they have no system role.
            system, first, *rest = messages
            return self.chat([{**first, "content": f"{system['content']}\n\n{first['content']}"}, *rest], date, think)
        return self.thinking.skipped(text) if self.thinking and not think else text

    def _render(self, messages: Messages, date: str, think: bool) -> str:
        """Applies the chat template, with `date` for today, since the real date would change results overnight."""
        settings: dict[str, Any] = {"enable_thinking": think, "thinking": think}
        if self.reads_the_date:
            today = datetime.date.fromisoformat(date)
            source = self.tokenizer.get_chat_template()
            settings["chat_template"] = _TODAY.sub(lambda call: json.dumps(today.strftime(call[2])), source)
        return self.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True, **settings)

    def _require_system_messages(self, messages: Messages, text: str, date: str, think: bool) -> None:
        """Refuses a chat template that left a system message out of `text`."""
        for index, message in enumerate(messages):
            if message["role"] != "system" or message["content"].strip() in text:
                continue
            # A template may rewrite the message, as by taking a flag out of it. A plain word in its place would stay.
            marked = [*messages[:index], {**message, "content": _MARKER}, *messages[index + 1 :]]
            if _MARKER not in self._render(marked, date, think):
                raise Refusal(
                    "The model's chat template drops a system message, so the model would never see it; "
                    "move its text into the user's message, or leave it out."
                )


def _ends_an_answer(character: str) -> bool:
    return character in "\r\n" or (unicodedata.category(character).startswith("P") and character not in "-_/")
