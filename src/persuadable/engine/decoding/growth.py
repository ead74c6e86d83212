"""One continuation while it is generated: which token comes next, and when it is over."""

import random
import re
from typing import Any

import torch
import transformers
from torch import Tensor

from persuadable.engine.model.generation import PENALTIES, generation_settings
from persuadable.engine.packed.tree import Branch, Ids
from persuadable.engine.text.codec import Codec
from persuadable.engine.text.thought_marks import opened_thinking, without_wrapping
from persuadable.support.errors import Refusal

_MARK_TOKENS = 32  # more than any mark of thinking takes
_SEARCHED_TOKENS = 2048
# By the length of a match in tokens: how many guesses are worth their rows even in a full step.
_WORTH_OF_MATCHES = {24: 8, 14: 4, 8: 2, 5: 0, 3: 0, 2: 0}


class GenerationSettings:
    """What the model's own generation settings do to greedy `generate`: its end tokens and its penalties."""

    def __init__(self, model: Any, codec: Codec) -> None:
        self.codec, settings = codec, generation_settings(model)
        self.end_ids = frozenset([*settings.pop("eos_token_id", ()), codec.tokenizer.eos_token_id])
        self.processors = [getattr(transformers, PENALTIES[name][0])(value) for name, value in settings.items()]


class Growth:
    """The tokens that follow a branch with a `rule`. Feed the model `tokens[-1]`, and `extend` it, until `done`.

    A thought is told from the answer whether or not it was asked for. Unasked, the two share the answer's budget.

    Attributes:
        exact: the trunk that it grew on was computed whole.
        cut, thought_cut: the budget ended the answer, or the thinking.
    """

    def __init__(self, branch: Branch, trunk: Ids, generation: GenerationSettings, *, exact: bool = True) -> None:
        assert branch.rule is not None
        self.branch, self.rule, self.exact, self._settings = branch, branch.rule, exact, generation
        self.tokens: list[int] = []
        self.done = self.cut = self.thought_cut = False
        whole = trunk[: branch.fork] + branch.tail
        self._prompt = whole[: len(whole) - len(self.rule.given)]
        self._end_ids = generation.codec.stop_ids if self.rule.bare else generation.end_ids
        self._forced: list[int] = []
        self._thinking = generation.codec.thinking
        self._in_thought = bool(self._thinking and self._thinking.is_open(self._decode(self._prompt[-_MARK_TOKENS:])))
        self._answer_start = 0
        # A character for each token, since strings are quick to search.
        self._searched = "".join(map(chr, self._prompt[-_SEARCHED_TOKENS:]))
        for token in self.rule.given:
            self._take(token)

    @property
    def fed(self) -> Ids:
        """The prompt, and the tokens that the model has been fed since."""
        return (*self._prompt, *self.tokens[:-1])

    @property
    def text(self) -> str:
        """The answer, as the model spells it: it may begin with a space."""
        if self._in_thought:
            return ""
        text = self._answer()
        if self._answer_start:
            text = without_wrapping(text)
        return self.rule.ending.match(text)[0] if self.rule.ending else text  # type: ignore[index]

    @property
    def thought(self) -> str | None:
        if self._thinking is None or not (self._in_thought or self._answer_start):
            return None
        marks, text = self._thinking, self._decode(self.tokens[: self._answer_start or None]).strip()
        for ending in (marks.interruption.strip(), marks.closing):
            text = text.removesuffix(ending)
        return text.removeprefix(marks.opening).strip()

    def guess(self, spare: int) -> list[int]:
        """The next tokens: what followed its last few where they stood before. Replies quote, and repeat.

        It gives up to `spare`, and more after a long match, which is nearly sure to go on.
        """
        if self._forced:
            return self._forced[: max(spare, 0)]
        text = self._searched
        for length, worth in _WORTH_OF_MATCHES.items():
            most = min(length, max(spare, worth))
            if most and (found := text.rfind(text[-length:], 0, -1)) >= 0:
                return list(map(ord, text[found + length :][:most]))
        return []

    def extend(self, logits: Tensor, likeliest: int) -> None:
        """`logits` [vocabulary] are the next token's, and `likeliest` their argmax, found for all rows at once."""
        self._take(self._forced[0] if self._forced else self._choose(logits, likeliest))

    def _choose(self, logits: Tensor, likeliest: int) -> int:
        rule = self.rule
        if rule.rank and not self.tokens:
            return int(logits.topk(min(rule.rank + 1, len(logits))).indices[-1])
        if self._settings.processors and not rule.bare:
            seen = torch.tensor([[*self._prompt, *self.tokens]], device=logits.device)
            for process in self._settings.processors:
                logits = process(seen, logits[None])[0]
            likeliest = int(logits.argmax())
        if rule.draw is None:
            return likeliest
        # A draw depends on its name alone, so a sample is the same whatever else shares its pass.
        chance = random.Random(f"{rule.draw}/{len(self.tokens)}").random()
        below = (logits.cpu().double() / rule.temperature).softmax(-1).cumsum(-1)
        return min(int(torch.searchsorted(below, chance * below[-1], right=True)), len(logits) - 1)

    def _take(self, token: int) -> None:
        if token in self._end_ids and not self._forced:
            self.done = True
            return
        self.tokens.append(token)
        self._searched += chr(token)
        if self._forced:
            self._forced.pop(0)
            self._in_thought, self._answer_start = bool(self._forced), len(self.tokens)
            return
        if not self._answer_start:
            self._follow_thought()
        asked_to_think = bool(self.rule.think_tokens)
        if self._in_thought and asked_to_think:
            return
        if self.rule.ending and not self._in_thought and self._has_ended(self.rule.ending):
            self.done = True
        elif len(self.tokens) - self._answer_start * asked_to_think >= self.rule.tokens:
            self.done = self.cut = True

    def _follow_thought(self) -> None:
        starting, budget = len(self.tokens) <= _MARK_TOKENS and not self._in_thought, self.rule.think_tokens
        if not starting and not self._thinking:
            return
        recent = self._decode(self.tokens[-_MARK_TOKENS:])
        if not (marks := self._thinking or opened_thinking(recent)):
            return
        self._thinking = marks
        if marks.closing in recent:
            self._in_thought, self._answer_start = False, len(self.tokens)
        elif starting:
            self._in_thought = recent.lstrip().startswith(marks.opening) or (marks.obligatory and budget > 0)
        if self._in_thought and 0 < budget <= len(self.tokens):
            self.thought_cut, self._forced = True, self._settings.codec.encode(marks.interruption, chat=True)

    def _has_ended(self, ending: re.Pattern[str]) -> bool:
        answer = self._answer()
        return ending.match(answer)[0] != answer  # type: ignore[index]

    def _answer(self) -> str:
        return self._settings.codec.decode(self.tokens[self._answer_start :], after=self._prompt, plain=True)

    def _decode(self, ids: Ids | list[int]) -> str:
        return self._settings.codec.decode(ids)


def likeliest_tokens(logits: Tensor) -> list[int]:
    """`logits` is [rows, vocabulary]."""
    best = logits.max(-1)
    if not best.values.isfinite().all():
        raise Refusal("The model's logits are not finite on this prompt; try --dtype float32.")
    return best.indices.tolist()


def extend_all(growths: list[Growth], logits: Tensor) -> None:
    """One token more for each. `logits` is [growths, vocabulary]."""
    for growth, row, likeliest in zip(growths, logits, likeliest_tokens(logits), strict=True):
        growth.extend(row, likeliest)
