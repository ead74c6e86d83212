"""What the back ends for a transformers model share: everything but how a tree is run."""

import threading
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import islice
from typing import Any

from persuadable.backends.interface import Backend, Measured, Request, Task
from persuadable.backends.local.own_answers import OwnAnswers
from persuadable.backends.local.prompt_cache import recalling
from persuadable.backends.local.shared_scores import score_after
from persuadable.backends.local.task_trees import TaskTrees, Traits, reply_of
from persuadable.backends.local.turn_trees import TurnTrees
from persuadable.engine.forecast.precision import EXACT, Precision
from persuadable.engine.model.identity import fingerprint
from persuadable.engine.model.network import Network
from persuadable.engine.packed.tree import Branch, Ids, Rule, Tree, shared_length
from persuadable.engine.passes import Computed
from persuadable.prompt.script import Draft
from persuadable.prompt.template import Template
from persuadable.results.reply import Reply
from persuadable.support.errors import Refusal, attempt

# Part of every stored result's key. Raise it when a change alters results beyond rounding.
ENGINE_VERSION = 4

# A judge or a reader is called from the threads of a server's questions.
ONE_PASS_AT_A_TIME = threading.RLock()


class LocalBackend(Backend):
    def __init__(self, name: str, network: Network, traits: Traits) -> None:
        self.name, self.network, self._traits = name, network, traits
        self.codec, self.window, self.markup = traits.codec, traits.window, traits.codec
        self._recalled: dict[str, Any] | None = None
        self._own_answers: dict[Tree, Computed] | None = None
        # The room for a reply is lost to the copies.
        self.reply_limit = min(self.reply_limit, max(self.window // 8, 1))

    @abstractmethod
    def _run(self, trees: Sequence[Tree], precision: Precision) -> list[Computed]: ...

    def run(self, trees: Sequence[Tree], precision: Precision) -> list[Computed]:
        """Score each branch that has answers, and grow each that has a rule."""
        with ONE_PASS_AT_A_TIME:
            return self._run(trees, precision)

    @property
    def noise(self) -> float:  # type: ignore[override]
        return self.network.noise

    @property
    def seconds(self) -> float:
        return self.network.seconds

    def identity(self) -> dict[str, Any]:
        found = fingerprint(self.network, self.codec.tokenizer)
        dtype = self.network.dtype_name
        return {**found, "dtype": dtype, "engine": ENGINE_VERSION}

    def check(self, request: Request) -> None:
        super().check(request)
        if request.settings.think and not self.codec.thinking:
            raise Refusal(f"{self.name} cannot think: its chat template marks no thoughts. Leave out --think.")

    def trees_of(self, task: Task) -> TaskTrees:
        kind = TaskTrees if task.script.said is None else TurnTrees
        return kind(self._traits, task, self.budget(task.settings))

    def largest_n(self, task: Task, wanted: int) -> tuple[int, list[str]]:
        return self.trees_of(task).largest_n(wanted)

    @contextmanager
    def recalling(self) -> Iterator[None]:
        self._recalled, self._own_answers = {}, {}
        try:
            yield
        finally:
            self._recalled = self._own_answers = None

    def measure(self, tasks: Sequence[Task]) -> list[Measured]:
        if self._recalled is not None and all(task.settings.exact and not task.request.steer for task in tasks):
            return recalling(self._recalled, tasks, self._measure)
        return self._measure(tasks)

    def _measure(self, tasks: Sequence[Task]) -> list[Measured]:
        forests = [self.trees_of(task) for task in tasks]
        trees = [forest.trees() for forest in forests]
        computed = iter(self.run([tree for some in trees for tree in some], forests[0].precision) if tasks else ())
        return [each.measured(list(islice(computed, len(some)))) for each, some in zip(forests, trees, strict=True)]

    def likely_answers(self, tasks: Sequence[Task]) -> list[Iterator[Reply]]:
        """The likeliest answers to all of them come from one batch."""
        asked = [OwnAnswers(self, task.subject, task.script) for task in tasks]
        known = {} if self._own_answers is None else self._own_answers
        new = list(dict.fromkeys(each.tree for each in asked if each.tree not in known))
        known.update(zip(new, self.run(new, EXACT), strict=True))
        return [each.following(known[each.tree]) for each in asked]

    def generate(self, drafts: Sequence[Draft], tokens: int) -> list[Reply | Refusal]:
        prompts = [attempt(self._encode, draft, tokens) for draft in drafts]
        distinct = list(dict.fromkeys(each for each in prompts if not isinstance(each, Refusal)))
        if not distinct:
            return list(prompts)  # type: ignore[arg-type]
        # What all prompts begin with is computed once.
        trunk = reduce(lambda common, ids: common[: shared_length(common, ids[:-1])], distinct, distinct[0][:-1])
        branches = {
            ids: Branch(0, len(trunk), ids[len(trunk) :], (), len(trunk), variant, rule=Rule(tokens))
            for variant, ids in enumerate(distinct)
        }
        (computed,) = self.run([Tree(trunk, len(trunk), None, tuple(branches.values()))], EXACT)
        return [each if isinstance(each, Refusal) else reply_of(computed.growths[branches[each]]) for each in prompts]

    def score(self, drafts: Sequence[Draft], answers: Sequence[str]) -> list[list[float] | Refusal]:
        return score_after(drafts, answers, self.codec, self._encode, self.run)

    def _encode(self, draft: Draft, tokens: int) -> Ids:
        shield, chat = self.codec.shield, bool(draft.messages and self.codec.chat_template)
        messages = [{**each, "content": shield(each["content"])} for each in draft.messages or ()]
        if chat:
            opening = self.codec.chat(messages, Template.date, False)
        else:
            opening = "".join(f"{each['content']}\n\n" for each in messages)
        ids = tuple(self.codec.encode(opening + shield(draft.text), chat=chat))
        if not ids:
            raise Refusal("The prompt is empty; give it some text.")
        if len(ids) + tokens > self.window:
            raise Refusal(
                f"A prompt of {len(ids):,} tokens leaves no room for a reply of {tokens:,} "
                f"in the model's window of {self.window:,}; shorten it."
            )
        return ids
