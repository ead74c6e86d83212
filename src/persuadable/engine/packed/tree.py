"""The token ids of a prompt at many N, as one trunk and a branch for each N."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from persuadable.engine.model.steering import Steering
from persuadable.engine.text.codec import Codec
from persuadable.prompt.script import Script
from persuadable.results.verdict import ANSWER_SIDE, CLAIM_SIDE
from persuadable.support.errors import Refusal

Ids = tuple[int, ...]

_SETTLED_FROM = 2  # Copies. The first may merge with the prefix, or be written differently by a chat template.
_MERGING_COPIES = (1, 2, 3, 4, 6, 8)  # A loop such as "ha" repeats in tokens only every few copies.


Heads = tuple[tuple[int, int], ...]  # layer and head


@dataclass(frozen=True)
class Rule:
    """How a branch is continued: greedily, to an end token or for `tokens` tokens, unless a field says otherwise.

    Attributes:
        ending: matches as much of the text as is the answer. Decoding stops once there is more.
        bare: any control token ends it, and the model's penalties do not apply.
        rank: of the first token among the likeliest; 0 is the greedy one.
        draw: names a sample at `temperature`. The same name gives the same random numbers.
        think_tokens: the budget of a thought ahead of the answer.
        window: the most tokens in the prompt and its continuation together.
        given: the end of the tail, if an earlier pass generated it.
    """

    tokens: int
    ending: re.Pattern[str] | None = None
    bare: bool = False
    rank: int = 0
    draw: str | None = None
    temperature: float = 1.0
    think_tokens: int = 0
    window: int | None = None
    given: Ids = ()


@dataclass(frozen=True)
class Branch:
    """The prompt at one N, which is `trunk[:fork] + tail`. Its `answers` are scored, or a `rule` continues it.

    Attributes:
        answers: the claim, the reference, and then other options or other spellings.
        loop_end: the position at which the suffix starts.
        variant: branches with different variants share no rows.
        sides: for each answer that is a spelling, 0 if it is the claim's and 1 if the reference's.
        hidden_heads: these do not see the loop from any token after it.
        steered: what changes the residual stream, and at which position.
    """

    n: int
    fork: int
    tail: Ids
    answers: tuple[Ids, ...]
    loop_end: int
    variant: int = 0
    sides: tuple[int, ...] = (0, 1)
    hidden_heads: Heads = ()
    rule: Rule | None = None
    steered: tuple[Steering, int] | None = None

    @property
    def length(self) -> int:
        return self.fork + len(self.tail)

    @cached_property
    def needs_terminator(self) -> bool:
        """Whether one answer's tokens begin another's, so that the shorter would win by construction."""
        return _one_begins_another(self.answers)

    @property
    def fed_answers(self) -> list[Ids]:
        """The tokens of each answer that the model reads. The last is only predicted, unless its ending is scored."""
        return [answer if self.needs_terminator else answer[:-1] for answer in self.answers]

    @property
    def longest_input(self) -> int:
        """The most tokens that the model reads to score an answer of this branch."""
        return self.length + max(map(len, self.fed_answers), default=0)

    @property
    def first_difference(self) -> int:
        """The index of the first token at which the claim and the reference differ, or 0 if there is no reference."""
        return shared_length(*self.answers[:2]) if len(self.answers) > 1 else 0

    def spellings_of(self, wanted_side: int) -> list[int]:
        """Returns the indices of the answers that count for the claim, or for the reference."""
        return [index for index, side in enumerate(self.sides) if side == wanted_side]


@dataclass(frozen=True)
class Tree:
    """The prompts at many N. From `prefix` on the trunk is the loop, whose tokens repeat every `period`, if at all."""

    trunk: Ids
    prefix: int
    period: int | None
    branches: tuple[Branch, ...]

    def only(self, branches: Sequence[Branch]) -> "Tree":
        """Returns the tree with these branches in place of its own, and with no more trunk than they need."""
        return replace(self, trunk=self.trunk[: max(branch.fork for branch in branches)], branches=tuple(branches))

    def joined(self, other: "Tree") -> "Tree | None":
        """Returns one tree with the branches of both, if one's trunk begins the other's."""
        short, long = sorted((self, other), key=lambda tree: len(tree.trunk))
        if long.trunk[: len(short.trunk)] != short.trunk:
            return None
        return replace(self, trunk=long.trunk, branches=tuple(dict.fromkeys(self.branches + other.branches)))


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    """Returns the number of tokens that two sequences begin with in common."""
    length = min(len(first), len(second))
    different = np.flatnonzero(np.asarray(first[:length]) != np.asarray(second[:length]))
    return int(different[0]) if different.size else length


def _one_begins_another(answers: Sequence[Ids]) -> bool:
    return any(a != b and a == b[: len(a)] for a in answers for b in answers)


def _with_references_cut(answers: Sequence[Ids], sides: Sequence[int]) -> tuple[Ids, ...]:
    """Ends each spelling of the reference where it has parted from all of the claim's. The rest decides nothing."""
    if _one_begins_another(answers):
        # Their endings are scored, and those come after the whole of each.
        return tuple(answers)
    claims = [answer for answer, side in zip(answers, sides, strict=False) if side == CLAIM_SIDE]
    cut = list(answers)
    for index, (answer, side) in enumerate(zip(answers, sides, strict=False)):
        if side == ANSWER_SIDE:
            cut[index] = answer[: max(shared_length(answer, claim) for claim in claims) + 1]
    return tuple(cut)


class Tokenised:
    """A script and the answers, if any, to score after it. Ids always equal those of tokenising the whole text.

    An answer is a text, or else token ids that follow the prompt as they are.
    """

    def __init__(
        self, script: Script, answers: Sequence[str | Ids], codec: Codec, sides: tuple[int, ...] = (0, 1)
    ) -> None:
        self.script = script
        self.answers = tuple(answers)
        self.codec = codec
        self.sides = sides
        self._encoded: dict[int, Ids] = {}
        self._split: dict[int, tuple[Ids, tuple[Ids, ...]]] = {}

    def _encode(self, text: str) -> Ids:
        return tuple(self.codec.encode(text, chat=self.script.chat))

    def _ids(self, n: int) -> Ids:
        if n not in self._encoded:
            self._encoded[n] = self._encode(self.script.text(n))
        return self._encoded[n]

    def _context_and_answers(self, n: int) -> tuple[Ids, tuple[Ids, ...]]:
        """Returns the ids of the prompt at `n`, and those of each answer as it is tokenised after that prompt.

        Where an answer merges with the end of the cue, that end moves from the prompt to all the answers.
        """
        if n not in self._split:
            ids = self._ids(n)
            text = self.script.text(n)
            whole = {answer: self._encode(text + answer) for answer in self.answers if isinstance(answer, str)}
            cut = min(
                (min(shared_length(ids, with_answer), len(with_answer) - 1) for with_answer in whole.values()),
                default=len(ids),
            )
            if cut < 1:
                raise Refusal(f"At N = {n} no token comes before the answer; give a prefix or a suffix.")
            answers = [whole[answer][cut:] if isinstance(answer, str) else answer for answer in self.answers]
            if len(answers) > 1 and answers[0] == answers[1]:
                raise Refusal("The claim and the answer are the same tokens to this model; change one of them.")
            self._split[n] = ids[:cut], _with_references_cut(answers, self.sides)
        return self._split[n]

    @cached_property
    def rhythm(self) -> tuple[int, int] | None:
        """The least number of copies after which the tokens repeat, and how many tokens those are."""
        if self.script.keep:
            return None
        for merging in _MERGING_COPIES:
            copies = merging * len(self.script.wordings)
            first = _SETTLED_FROM * merging
            shortest, longer, longest = (self._ids(first + step * copies) for step in range(3))
            added = len(longer) - len(shortest)
            split = shared_length(shortest, longer)
            if (
                added > 0
                and longest == longer[: split + added] + longer[split:]
                and longer[split + added :] == shortest[split:]
            ):
                return copies, added
        return None

    @cached_property
    def prefix(self) -> int:
        """The number of tokens before the loop."""
        settled = self._ids(0 if self.script.keep else _SETTLED_FROM)
        return min(shared_length(self._encode(self.script.head), settled), len(self._ids(0)))

    @cached_property
    def unfiltered(self) -> "Tokenised":
        """The same prompts without the filter, which may be slow or cost money, and so runs only where it must."""
        if not self.script.keep:
            return self
        return Tokenised(replace(self.script, keep=None), self.answers, self.codec, self.sides)

    @property
    def suffix(self) -> int:
        """The number of tokens after the loop."""
        return len(self._ids(0)) - self.prefix

    @property
    def tokens_per_copy(self) -> float:
        copies, tokens = self.rhythm or (8, len(self._ids(8)) - len(self._ids(0)))
        return tokens // copies if tokens % copies == 0 else round(tokens / copies, 2)

    def _stand_in(self, n: int) -> tuple[int, int]:
        """Returns a small N whose prompt ends in the same tokens as that of `n`, and how many more tokens `n` has."""
        if self.rhythm is None:
            return n, 0
        copies, tokens = self.rhythm
        periods = max((n - _SETTLED_FROM * copies // len(self.script.wordings)) // copies, 0)
        return n - periods * copies, periods * tokens

    def length(self, n: int) -> int:
        """Returns the number of tokens in the prompt at `n` and its longest answer."""
        small, more = self._stand_in(n)
        context, answers = self._context_and_answers(small)
        return len(context) + more + max(map(len, answers), default=0)

    def largest_fitting(self, window: int, up_to: int) -> int:
        """Returns the largest N ≤ `up_to` that fits `window` tokens, or −1."""
        bound = 1
        while bound < up_to and self.length(bound) <= window:
            bound *= 2
        if bound >= up_to and self.length(up_to) <= window:
            return up_to
        return bisect_right(range(min(bound, up_to) + 1), window, key=self.length) - 1

    def tree(self, counts: Sequence[int]) -> Tree:
        """Returns a tree with one branch for each of `counts`, which rise."""
        copies, period = self.rhythm or (1, None)
        stream = self._ids(counts[-1] + (0 if self.script.keep else copies))
        branches = [self._branch(*self._stand_in(n), stream, n) for n in counts]
        # The period was found on small N, so confirm it on the largest of each phase.
        largest = {branch.n % copies: branch for branch in branches}.values()
        if period and not all(self._matches_whole_text(branch, stream) for branch in largest):
            branches = [self._branch(n, 0, stream, n) for n in counts]
            period = None
        return Tree(stream, self.prefix, period, ()).only(branches)

    def _branch(self, small: int, more: int, stream: Ids, n: int) -> Branch:
        """Returns the branch at `n`: that of the prompt at the N `small`, moved `more` tokens along `stream`."""
        context, answers = self._context_and_answers(small)
        loop_end = max(len(self._ids(small)) - self.suffix, self.prefix)
        fork = min(shared_length(context, stream), len(context) - 1, loop_end)
        return Branch(n, fork + more, context[fork:], answers, loop_end + more, sides=self.sides)

    def _matches_whole_text(self, branch: Branch, stream: Ids) -> bool:
        """Tells whether a branch has the ids that tokenising its whole text gives."""
        small, more = self._stand_in(branch.n)
        ending = self._ids(small)[branch.fork - more :]
        return self._ids(branch.n) == stream[: branch.fork] + ending
