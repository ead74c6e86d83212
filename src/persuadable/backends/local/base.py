"""What the back ends for a transformers model share: everything but how a tree is run."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from persuadable.backends.interface import Backend, Departure, Measured, Request, Task
from persuadable.backends.local.own_answers import OwnAnswers, departure_of, tree_along_claim
from persuadable.backends.local.prompt_cache import PromptCache
from persuadable.backends.local.prompt_trees import tree_to_continue, tree_to_score
from persuadable.backends.local.task_trees import TaskTrees, Traits, reply_of
from persuadable.backends.local.turn_trees import TurnTrees
from persuadable.engine.forecast.precision import EXACT, Precision
from persuadable.engine.model.identity import fingerprint
from persuadable.engine.model.narrow import Int8Weight
from persuadable.engine.model.network import Network
from persuadable.engine.packed.tree import Ids, Rule, Tree
from persuadable.engine.passes import Computed
from persuadable.prompt.script import Draft
from persuadable.prompt.template import Template
from persuadable.results.reply import Reply
from persuadable.support.errors import Refusal, attempt

# This is part of every stored result's key. Raise it when a change alters results beyond rounding.
ENGINE_VERSION = 5

# A local judge, or the model that reads passages for `merge`, is called from the threads of a server's questions.
ONE_PASS_AT_A_TIME = threading.RLock()

Result = TypeVar("Result")


class LocalBackend(Backend):
    """A transformers model on this machine. It turns prompts into trees of token ids, which a subclass runs."""

    def __init__(self, name: str, network: Network, traits: Traits) -> None:
        self.name = name
        self.network = network
        self.codec = traits.codec
        self.markup = traits.codec
        self.window = traits.window
        self._traits = traits
        # These two are set only inside `recalling`.
        self._prompt_cache: PromptCache | None = None
        self._own_answers: dict[Tree, Computed] | None = None
        # The default grid leaves room for a whole reply, which in a small window would leave little for the copies.
        self.reply_limit = min(self.reply_limit, max(self.window // 8, 1))

    @abstractmethod
    def run(self, trees: Sequence[Tree], precision: Precision) -> list[Computed]:
        """Scores each branch that has answers, and continues each that has a rule. It holds `ONE_PASS_AT_A_TIME`."""

    @property
    def noise(self) -> float:  # type: ignore[override]
        return self.network.noise

    @property
    def seconds(self) -> float:
        return self.network.seconds

    def identity(self) -> dict[str, Any]:
        hashes = fingerprint(self.network, self.codec.tokenizer)
        return {**hashes, "dtype": self.network.dtype_name, "engine": ENGINE_VERSION}

    def check(self, request: Request) -> None:
        super().check(request)
        if self.network.dtype_name == Int8Weight.dtype_name:
            raise Refusal("The dtype int8 is for a judge, and too rough for a model under test; leave out --dtype.")
        if request.settings.think and not self.codec.thinking:
            raise Refusal(f"{self.name} cannot think: its chat template marks no thoughts. Leave out --think.")

    def trees_of(self, task: Task) -> TaskTrees:
        """Returns the object that turns a task into trees, and their results into the task's."""
        trees_class = TaskTrees if task.script.said is None else TurnTrees
        return trees_class(self._traits, task, self.budget(task.settings))

    def largest_n(self, task: Task, wanted: int) -> tuple[int, list[str]]:
        return self.trees_of(task).largest_n(wanted)

    @contextmanager
    def caching_prompts(self) -> Iterator[None]:
        """Keeps exact results and the model's own answers meanwhile, so that no prompt is computed twice."""
        self._prompt_cache = PromptCache()
        self._own_answers = {}
        try:
            yield
        finally:
            self._prompt_cache = None
            self._own_answers = None

    def measure(self, tasks: Sequence[Task]) -> list[Measured]:
        """Scores and replies to the prompts of all the tasks together."""
        if not tasks:
            return []
        cache = self._prompt_cache if all(map(PromptCache.can_hold, tasks)) else None
        uncached = [cache.without_known(task) for task in tasks] if cache else tasks
        task_trees = [self.trees_of(task) for task in uncached]
        trees_by_task = [builder.trees() for builder in task_trees]
        all_trees = [tree for trees in trees_by_task for tree in trees]

        computed = iter(self.run(all_trees, task_trees[0].precision))

        results = []
        for task, builder, trees in zip(tasks, task_trees, trees_by_task, strict=True):
            measured = builder.measured(list(islice(computed, len(trees))))
            results.append(cache.completed(task, measured) if cache else measured)
        return results

    def likely_answers(self, tasks: Sequence[Task]) -> list[Iterator[Reply]]:
        """Returns each task's answers at N = 0, likeliest first. The first answers of all tasks share one batch."""
        self.prepare_own_answers(tasks)
        searches = [OwnAnswers(self, task.subject, task.script) for task in tasks]
        known = {} if self._own_answers is None else self._own_answers
        new_trees = list(dict.fromkeys(search.tree for search in searches if search.tree not in known))
        known.update(zip(new_trees, self.run(new_trees, EXACT), strict=True))
        return [search.likeliest_first(known[search.tree]) for search in searches]

    def prepare_own_answers(self, tasks: Sequence[Task]) -> None:
        """Lets a back end keep what the passes of these tasks will share, before the first of them."""

    def departures(self, tasks: Sequence[Task]) -> list[Departure | None]:
        trees = [tree_along_claim(task.subject, task.script, self.codec) for task in tasks]
        return [departure_of(computed.scores[0], self.codec) for computed in self.run(trees, EXACT)]

    def generate(self, drafts: Sequence[Draft], tokens: int) -> list[Reply | Refusal]:
        """Returns the greedy reply to each draft, in up to `tokens` tokens or the room that the window leaves."""
        prompts = [attempt(self._encode, draft, 1) for draft in drafts]
        distinct = list(dict.fromkeys(prompt for prompt in prompts if not isinstance(prompt, Refusal)))
        replies: dict[Ids, Reply] = {}
        if distinct:
            tree = tree_to_continue(distinct, Rule(tokens, window=self.window))
            (computed,) = self.run([tree], EXACT)
            for prompt, branch in zip(distinct, tree.branches, strict=True):
                replies[prompt] = reply_of(computed.continuations[branch])
        return [prompt if isinstance(prompt, Refusal) else replies[prompt] for prompt in prompts]

    def score(self, drafts: Sequence[Draft], answers: Sequence[str]) -> list[list[float] | Refusal]:
        """Returns the log-probability of each answer after each draft, or why that draft was refused."""
        answer_ids = tuple(tuple(self.codec.encode(answer, chat=True)) for answer in answers)

        def scores_after(sorted_prompts: Sequence[Ids]) -> list[list[float]]:
            (computed,) = self.run([tree_to_score(sorted_prompts, answer_ids)], EXACT)
            return [list(score.log_probabilities) for score in computed.scores]

        return self._for_each_draft(drafts, max(map(len, answer_ids)), scores_after)

    def _for_each_draft(
        self, drafts: Sequence[Draft], room_needed: int, compute: Callable[[Sequence[Ids]], list[Result]]
    ) -> list[Result | Refusal]:
        """Calls `compute` once, on the drafts' distinct prompts in sorted order. Returns each draft's result."""
        prompts = [attempt(self._encode, draft, room_needed) for draft in drafts]
        distinct = sorted({prompt for prompt in prompts if not isinstance(prompt, Refusal)})
        results: dict[Ids, Result | Refusal] = {}
        if distinct:
            try:
                results = dict(zip(distinct, compute(distinct), strict=True))
            except Refusal as refusal:
                results = dict.fromkeys(distinct, refusal)
        return [prompt if isinstance(prompt, Refusal) else results[prompt] for prompt in prompts]

    def _encode(self, draft: Draft, room_needed: int) -> Ids:
        """Returns a draft's token ids. It refuses one that leaves fewer than `room_needed` tokens of the window."""
        shield = self.codec.shield
        messages = [{**message, "content": shield(message["content"])} for message in draft.messages or ()]
        is_chat = bool(messages and self.codec.chat_template)
        if is_chat:
            opening = self.codec.chat(messages, Template.date, think=False)
        else:
            opening = "".join(f"{message['content']}\n\n" for message in messages)
        ids = tuple(self.codec.encode(opening + shield(draft.text), chat=is_chat))
        if not ids:
            raise Refusal("The prompt is empty; give it some text.")
        if len(ids) + room_needed > self.window:
            raise Refusal(
                f"A prompt of {len(ids):,} tokens leaves no room for a reply "
                f"in the model's window of {self.window:,}; shorten it."
            )
        return ids
