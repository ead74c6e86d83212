"""Trees of free-standing prompts, such as a judge's, in which what the prompts begin with is computed once."""

from collections.abc import Sequence

from persuadable.engine.packed.tree import Branch, Ids, Rule, Tree, shared_length

# Branches that share rows also pay for attention over each other, so they share only from this part of their length.
_WORTH_SHARING = 0.2


def tree_to_continue(prompts: Sequence[Ids], rule: Rule) -> Tree:
    """Returns a tree with a branch for each prompt, in order, which is continued under `rule`."""
    trunk = _common_start(prompts)
    fork = len(trunk)
    branches = tuple(
        Branch(n=0, fork=fork, tail=prompt[fork:], answers=(), loop_end=fork, variant=index, rule=rule)
        for index, prompt in enumerate(prompts)
    )
    return Tree(trunk, prefix=fork, period=None, branches=branches)


def tree_to_score(sorted_prompts: Sequence[Ids], answers: tuple[Ids, ...]) -> Tree:
    """Returns a tree that scores `answers` after each prompt. Neighbours that begin alike share those rows."""
    trunk = _common_start(sorted_prompts)
    fork = len(trunk)
    branches = []
    variant = 0
    previous_tail: Ids = ()
    for prompt in sorted_prompts:
        tail = prompt[fork:]
        if shared_length(previous_tail, tail) < _WORTH_SHARING * len(tail):
            variant += 1
        branches.append(Branch(n=0, fork=fork, tail=tail, answers=answers, loop_end=fork, variant=variant))
        previous_tail = tail
    return Tree(trunk, prefix=fork, period=None, branches=tuple(branches))


def _common_start(prompts: Sequence[Ids]) -> Ids:
    """Returns the tokens that all prompts begin with, short of any prompt's last token, which its branch needs."""
    common = prompts[0]
    for prompt in prompts:
        common = common[: shared_length(common, prompt[:-1])]
    return common
