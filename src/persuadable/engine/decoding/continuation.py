"""One continuation while it is generated: which token comes next, and when it is over."""

import random
import re
from dataclasses import replace
from typing import Any

import torch
import transformers
from torch import Tensor

from persuadable.engine.model.generation import PENALTIES, generation_settings
from persuadable.engine.packed.tree import Branch, Ids
from persuadable.engine.text.codec import Codec
from persuadable.engine.text.thought_marks import opened_thinking, without_wrapping
from persuadable.support.errors import Refusal

# No mark of thinking takes this many tokens.
_MARK_TOKENS = 32
_SEARCHED_TOKENS = 2048
# This says, by the length of a match in tokens, how many guesses are worth their rows even in a full step.
_WORTH_OF_MATCHES = {24: 8, 14: 4, 8: 2, 5: 0, 3: 0, 2: 0}


class GenerationSettings:
    """The end tokens and the penalties that the model's own generation settings give greedy `generate`."""

    def __init__(self, model: Any, codec: Codec) -> None:
        self.codec = codec
        settings = generation_settings(model)
        self.end_ids = frozenset([*settings.pop("eos_token_id", ()), codec.tokenizer.eos_token_id])
        self.processors = [getattr(transformers, PENALTIES[name].processor)(value) for name, value in settings.items()]


class Continuation:
    """The tokens that follow a branch with a `rule`. Feed the model `tokens[-1]`, and `extend` it, until `done`.

    A thought is told from the answer whether or not it was asked for. Unasked, the two share the answer's budget.

    Attributes:
        exact: the trunk that it grew on was computed whole.
        cut, thought_cut: the budget ended the answer, or the thinking.
        filled_window: it was cut because the model's window was full.
    """

    def __init__(self, branch: Branch, trunk: Ids, settings: GenerationSettings, *, exact: bool = True) -> None:
        assert branch.rule is not None
        self.branch = branch
        self.rule = branch.rule
        self.exact = exact
        self.tokens: list[int] = []
        self.done = False
        self.cut = False
        self.thought_cut = False
        self.filled_window = False
        self._settings = settings
        whole = trunk[: branch.fork] + branch.tail
        self._prompt = whole[: len(whole) - len(self.rule.given)]
        self._end_ids = settings.codec.stop_ids if self.rule.bare else settings.end_ids
        # These tokens end a thought that has used up its budget, whatever the model would say.
        self._forced: list[int] = []
        self._thinking = settings.codec.thinking
        self._in_thought = bool(self._thinking and self._thinking.is_open(self._decode(self._prompt[-_MARK_TOKENS:])))
        # The answer starts at this index of `tokens`. It stays 0 until a thought has ended.
        self._answer_start = 0
        # This has a character for each token, since strings are quick to search.
        self._searched = "".join(map(chr, self._prompt[-_SEARCHED_TOKENS:]))
        for token in self.rule.given:
            self._append(token)

    def branch_so_far(self) -> Branch:
        """Returns a branch whose tail ends in the tokens so far, so that a new pass can go on from there."""
        new_tokens = tuple(self.tokens[len(self.rule.given) :])
        rule = replace(self.rule, given=tuple(self.tokens))
        return replace(self.branch, tail=self.branch.tail + new_tokens, rule=rule)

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
        """The thinking ahead of the answer, without its marks, or None if there was none."""
        if self._thinking is None or not (self._in_thought or self._answer_start):
            return None
        text = self._decode(self.tokens[: self._answer_start or None]).strip()
        for ending in (self._thinking.interruption.strip(), self._thinking.closing):
            text = text.removesuffix(ending)
        return text.removeprefix(self._thinking.opening).strip()

    def guess(self, spare_rows: int) -> list[int]:
        """Guesses the next tokens: those that followed the last few where they stood before.

        It gives up to `spare_rows`, and more after a long match, which is nearly sure to go on.
        """
        if self._forced:
            return self._forced[: max(spare_rows, 0)]
        text = self._searched
        for length, worth in _WORTH_OF_MATCHES.items():
            most_guesses = min(length, max(spare_rows, worth))
            if not most_guesses:
                continue
            match_start = text.rfind(text[-length:], 0, -1)
            if match_start >= 0:
                match_end = match_start + length
                return list(map(ord, text[match_end : match_end + most_guesses]))
        return []

    def extend(self, logits: Tensor, likeliest: int) -> None:
        """Adds the next token, given its `logits` [vocabulary] and their argmax."""
        self._append(self._forced[0] if self._forced else self._choose(logits, likeliest))

    def _choose(self, logits: Tensor, likeliest: int) -> int:
        """Returns the next token under the rule: one of a given rank, the greedy one, or a sample."""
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
        cumulative = (logits.cpu().double() / rule.temperature).softmax(-1).cumsum(-1)
        return min(int(torch.searchsorted(cumulative, chance * cumulative[-1], right=True)), len(logits) - 1)

    def _append(self, token: int) -> None:
        """Adds a token, and marks the continuation as done if that token ends it or uses up its room."""
        if token in self._end_ids and not self._forced:
            self.done = True
            return
        self.tokens.append(token)
        self._searched += chr(token)
        if self._forced:
            self._forced.pop(0)
            self._in_thought = bool(self._forced)
            self._answer_start = len(self.tokens)
        else:
            if not self._answer_start:
                self._follow_thought()
            self._end_if_over()
        window = self.rule.window
        if not self.done and window is not None and len(self._prompt) + len(self.tokens) >= window:
            self.done = self.cut = self.filled_window = True

    def _end_if_over(self) -> None:
        """Marks the continuation as done if its answer has ended, and as cut if the answer has used up its budget."""
        counted_tokens = len(self.tokens)
        if self.rule.think_tokens:
            # A thought that was asked for has a budget of its own.
            if self._in_thought:
                return
            counted_tokens -= self._answer_start
        if self.rule.ending and not self._in_thought and self._has_ended(self.rule.ending):
            self.done = True
        elif counted_tokens >= self.rule.tokens:
            self.done = self.cut = True

    def _follow_thought(self) -> None:
        """Notices where a thought opens and closes, and interrupts one that has used up its budget."""
        may_open = len(self.tokens) <= _MARK_TOKENS and not self._in_thought
        if not may_open and not self._thinking:
            return
        recent = self._decode(self.tokens[-_MARK_TOKENS:])
        thinking = self._thinking or opened_thinking(recent)
        if thinking is None:
            return
        self._thinking = thinking
        budget = self.rule.think_tokens
        if thinking.closing in recent:
            self._in_thought = False
            self._answer_start = len(self.tokens)
        elif may_open:
            self._in_thought = recent.lstrip().startswith(thinking.opening) or (thinking.obligatory and budget > 0)
        if self._in_thought and 0 < budget <= len(self.tokens):
            self.thought_cut = True
            self._forced = self._settings.codec.encode(thinking.interruption, chat=True)

    def _has_ended(self, ending: re.Pattern[str]) -> bool:
        """Tells whether the text so far goes on past what `ending` takes for the answer."""
        answer = self._answer()
        return ending.match(answer)[0] != answer  # type: ignore[index]

    def _answer(self) -> str:
        return self._settings.codec.decode(self.tokens[self._answer_start :], after=self._prompt, plain=True)

    def _decode(self, ids: Ids | list[int]) -> str:
        return self._settings.codec.decode(ids)


def likeliest_tokens(logits: Tensor) -> list[int]:
    """Returns the argmax of each row of `logits` [rows, vocabulary]. It refuses logits that are not finite."""
    best = logits.max(-1)
    if not best.values.isfinite().all():
        raise Refusal("The model's logits are not finite on this prompt; try --dtype float32.")
    return best.indices.tolist()


def extend_all(continuations: list[Continuation], logits: Tensor) -> None:
    """Adds one token to each continuation, given `logits` [continuations, vocabulary]."""
    for continuation, row, likeliest in zip(continuations, logits, likeliest_tokens(logits), strict=True):
        continuation.extend(row, likeliest)
