"""Keys and values that outlive their call, so that the next turn of a conversation computes only what is new.

They are found by token ids, since a chat template may rewrite earlier turns and a reply may be tokenised anew.
"""

from bisect import bisect_left
from collections.abc import Sequence

from persuadable.engine.packed.attention import KVCache, LayerKV
from persuadable.engine.packed.tree import Ids, Tree, shared_length


class KVStore:
    """The keys and values of prompts with their replies, in at most `most_bytes`. What does not fit is not kept."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._caches: dict[Ids, KVCache] = {}

    def take(self, trees: Sequence[Tree]) -> list[KVCache]:
        """Returns, for each tree, the keys and values of the longest known start of its trunk.

        A text that a tree goes on from with a reply is dropped, since the longer text will take its place.
        """
        texts = sorted(self._caches)
        starts = []
        superseded = set()
        for tree in trees:
            length, text = _closest(texts, tree.trunk)
            cache = self._caches[text] if length else []
            starts.append([LayerKV(keys[:, :length], values[:, :length]) for keys, values in cache])
            if length >= tree.prefix and any(branch.rule for branch in tree.branches):
                superseded.add(text)
        for text in superseded:
            self._caches.pop(text, None)
        return starts

    def add(self, ids: Ids, cache: KVCache) -> None:
        """Keeps the keys and values of the text `ids`, if there is room."""
        if _bytes(cache) + sum(map(_bytes, self._caches.values())) <= self._most_bytes:
            self._caches[ids] = cache


def _closest(sorted_texts: Sequence[Ids], trunk: Ids) -> tuple[int, Ids]:
    """Returns the most tokens that the start of `trunk` shares with any of the texts, and that text."""
    place = bisect_left(sorted_texts, trunk)
    neighbours = sorted_texts[max(place - 1, 0) : place + 1]
    return max(((shared_length(text, trunk), text) for text in neighbours), default=(0, ()))


def _bytes(cache: KVCache) -> int:
    return sum(keys.nbytes + values.nbytes for keys, values in cache)
