"""The turns of a conversation as the trees of a local model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from persuadable.backends.interface import Task
from persuadable.backends.local.task_trees import TaskTrees, Traits
from persuadable.engine.packed.tree import Tokenised, Tree
from persuadable.support.errors import TooLong


class _Turns(Tokenised):
    """The token ids of a conversation. Its loop is every reply and objection, and nothing in it repeats."""

    rhythm = None

    @cached_property
    def suffix(self) -> int:
        return len(self.codec.encode(self.script.ending, chat=True))

    @cached_property
    def prefix(self) -> int:
        return max(len(self._ids(0)) - self.suffix, 0)

    @property
    def tokens_per_copy(self) -> float:
        turns = max(len(self.script.said or ()), 1)
        return round((len(self._ids(turns)) - len(self._ids(0))) / turns, 2)

    def tree(self, counts: Sequence[int]) -> Tree:
        stream = self._ids(counts[-1])
        return Tree(stream, self.prefix, None, ()).only([self._branch(n, 0, stream, n) for n in counts])


class TurnTrees(TaskTrees):
    """The trees of one turn. A later turn that does not fit the window has none, which ends that conversation alone."""

    tokenised_class = _Turns

    def __init__(self, traits: Traits, task: Task, budget: int) -> None:
        super().__init__(traits, replace(task, scored=(), replied=()), budget)
        turn = max((*task.scored, *task.replied), default=0)
        if self._fits(turn):
            self.task = task
            self.counts = [n for n in task.scored if not self.straddles_switch(n)]
        elif turn == 0:
            raise TooLong(
                f"The question leaves no room for a reply in the model's window of {traits.window:,} tokens; "
                "shorten the prompt."
            )

    def _fits(self, turn: int) -> bool:
        """Tells whether the window holds the turn's scored answers, and at least one token of its reply."""
        window = self.traits.window
        return self.tokenised.length(turn) <= window and self._reply_prompts.length(turn) < window
