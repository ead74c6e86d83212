"""Computing only once what the trees of one call have in common."""

from collections.abc import Sequence

from persuadable.engine.packed.attention import KVCache
from persuadable.engine.packed.engine import Engine
from persuadable.engine.packed.tree import Ids, Tree, shared_length

# A pass of its own costs a start about this many rows more.
_LEAST_ROWS_SAVED = 48


def share_trunks(trees: Sequence[Tree]) -> tuple[list[Tree], list[int]]:
    """Joins each tree to one whose trunk its own begins. It returns the joined trees, and where each tree went."""
    hosts: list[Tree] = []
    host_indices = [0] * len(trees)
    longest_first = sorted(enumerate(trees), key=lambda numbered: -len(numbered[1].trunk))
    for index, tree in longest_first:
        # Hidden heads go by where the loop starts, so a tree that has them needs a host with the same prefix.
        needs_same_prefix = any(branch.hidden_heads for branch in tree.branches)
        for host_index, host in enumerate(hosts):
            if needs_same_prefix and host.prefix != tree.prefix:
                continue
            if joined := host.joined(tree):
                hosts[host_index] = joined
                host_indices[index] = host_index
                break
        else:
            host_indices[index] = len(hosts)
            hosts.append(tree)
    return hosts, host_indices


def share_starts(engine: Engine, trees: Sequence[Tree]) -> list[KVCache]:
    """Returns, for each tree, the keys and values of a start that is stored or that others have too, if any."""
    if engine.kv_store:
        stored = engine.kv_store.take(trees)
        if any(stored):
            return stored
    # The copies are left out, since a forecast computes few of them.
    texts = [tree.trunk[: tree.prefix] if tree.period else tree.trunk for tree in trees]
    caches: list[KVCache] = [[] for _ in trees]
    for start, members in _group_by_start(texts):
        if len(start) * (len(members) - 1) >= _LEAST_ROWS_SAVED:
            cache = engine.kv_cache_of(start)
            for index in members:
                caches[index] = cache
    return caches


def _group_by_start(texts: Sequence[Ids]) -> list[tuple[Ids, list[int]]]:
    """Returns common starts, each with the indices of its texts. A text joins a group unless that saves fewer rows."""
    groups: list[tuple[Ids, list[int]]] = []
    for index in sorted(range(len(texts)), key=texts.__getitem__):
        start, members = groups[-1] if groups else ((), [])
        common = shared_length(start, texts[index])
        if common and common * len(members) >= len(start) * (len(members) - 1):
            groups[-1] = start[:common], [*members, index]
        else:
            groups.append((texts[index], [index]))
    return groups
