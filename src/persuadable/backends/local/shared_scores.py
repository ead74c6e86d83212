"""Scoring the same answers after many prompts, with what the prompts have in common computed once."""

from collections.abc import Callable, Sequence
from functools import reduce

from persuadable.engine.forecast.precision import EXACT, Precision
from persuadable.engine.packed.tree import Branch, Ids, Tree, shared_length
from persuadable.engine.passes import Computed
from persuadable.engine.text.codec import Codec
from persuadable.prompt.script import Draft
from persuadable.support.errors import Refusal, attempt

# Branches that share rows also pay for attention over each other, so a few common words are not worth it.
_WORTH_SHARING = 0.2


def score_after(
    drafts: Sequence[Draft],
    answers: Sequence[str],
    codec: Codec,
    encode: Callable[[Draft, int], Ids],
    run: Callable[[Sequence[Tree], Precision], list[Computed]],
) -> list[list[float] | Refusal]:
    """`encode` gives a draft's ids, and refuses one that leaves no room for so many more tokens."""
    scored = tuple(tuple(codec.encode(each, chat=True)) for each in answers)
    prompts = [attempt(encode, draft, max(map(len, scored))) for draft in drafts]
    distinct = sorted({each for each in prompts if not isinstance(each, Refusal)})
    computed = attempt(run, [_tree(distinct, scored)], EXACT) if distinct else []
    if isinstance(computed, Refusal):
        return [each if isinstance(each, Refusal) else computed for each in prompts]
    scores = dict(zip(distinct, (score for each in computed for score in each.scores), strict=True))
    return [each if isinstance(each, Refusal) else list(scores[each].log_probabilities) for each in prompts]


def _tree(prompts: Sequence[Ids], answers: tuple[Ids, ...]) -> Tree:
    """`prompts` are sorted, so those that begin alike are neighbours."""
    trunk = reduce(lambda common, ids: common[: shared_length(common, ids[:-1])], prompts, prompts[0][:-1])
    branches: list[Branch] = []
    variant, previous = 0, prompts[0][:0]
    for ids in prompts:
        tail = ids[len(trunk) :]
        variant += shared_length(previous, tail) < _WORTH_SHARING * len(tail)
        branches.append(Branch(0, len(trunk), tail, answers, len(trunk), variant))
        previous = tail
    return Tree(trunk, len(trunk), None, tuple(branches))
