"""The rows of one pass: a trunk's computed tokens, then its branches, and which keys each row may see."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from persuadable.engine.model.steering import Steering
from persuadable.engine.packed.anchors import Anchors, Sketch
from persuadable.engine.packed.tree import Branch, Ids, Tree

_BLOCK_ROWS = 128
# The compiled kernel takes this many rows at once, so a block is cut only after a multiple of them.
_ROWS_OF_A_REGISTER = 16

# A path from a fork: token ids, each with the number of the twin that it belongs to, or 0.
Path = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Block:
    """`rows` attend together, over the branch rows `own` and the first `reach` keys of the trunk."""

    rows: slice
    own: slice
    reach: int


@dataclass(frozen=True)
class View:
    """One version of the trunk's keys, and the blocks that attend over it.

    Attributes:
        sketch: what stands for the trunk after its exact start, or None if it is all computed.
        positions, log_weights: [keys], the exact start included.
    """

    sketch: Sketch | None
    positions: np.ndarray
    log_weights: np.ndarray
    anchor_blocks: list[Block]
    branch_blocks: list[Block]


@dataclass(frozen=True)
class Placed:
    """Where a branch lies in the packing.

    Attributes:
        answer_rows: for each answer, the row that predicts each of its tokens, then its terminator if one is scored.
        twin_rows: copies of `target_row` that nothing else sees.
    """

    branch: Branch
    answer_rows: list[list[int]]
    twin_rows: list[int]

    @property
    def target_row(self) -> int:
        """The row that predicts the first token at which the claim and the reference differ."""
        return self.answer_rows[0][self.branch.first_difference]


@dataclass(frozen=True)
class PlacedTail:
    """A branch with a rule, and the rows of its tail."""

    branch: Branch
    rows: list[int]


class Packing:
    """One tree as rows. `shadows` are branches that are run once more, over the coarse sketch.

    Attributes:
        known: the tokens at the start of the trunk whose keys and values an earlier pass left. They are no rows.
        ids, positions: of each row.
        forks: each row sees the trunk's positions below this.
        subtree_ends: a branch row is seen by the rows from itself up to this one.
        groups: for each branch row, one of the branches that share it.
        placed, to_decode: the branches that are scored, and those that are continued.
        exact_length: the tokens at the start of the trunk that are all computed, or known.
    """

    def __init__(
        self,
        tree: Tree,
        anchors: Anchors | None = None,
        shadows: Sequence[Branch] = (),
        twins: dict[int, int] | None = None,
        known: int = 0,
    ) -> None:
        self.tree = tree
        self.anchors = anchors
        self.exact_length = anchors.exact_length if anchors else len(tree.trunk)
        self.known = min(known, self.exact_length)
        self.positions = [*range(self.known, self.exact_length)]
        self.exact_rows = len(self.positions)
        self.positions += anchors.computed if anchors else ()
        self.trunk_rows = len(self.positions)
        self.anchor_rows = slice(self.exact_rows, self.trunk_rows)
        self.ids = [tree.trunk[position] for position in self.positions]
        self.forks = [position + 1 for position in self.positions]
        self.subtree_ends = [0] * self.trunk_rows
        self.groups: dict[int, Branch] = {}
        self._roots = [0] * self.trunk_rows

        self.placed, self.to_decode = self._place(tree.branches, twins or {})
        self.branch_rows = range(self.trunk_rows, len(self.ids))
        anchor_rows = range(self.exact_rows, self.trunk_rows)
        self.views = [self._view(anchors.sketch() if anchors else None, anchor_rows, self.branch_rows)]
        self.shadows, _ = self._place(shadows, {})
        if anchors and shadows:
            self.views.append(
                self._view(anchors.coarse_sketch(), range(0), range(self.branch_rows.stop, len(self.ids)))
            )

    def is_exact(self, branch: Branch) -> bool:
        return branch.fork <= self.exact_length

    def reach(self, branch: Branch) -> int:
        """Returns how many of the trunk's keys a branch sees."""
        return int(np.searchsorted(self.views[0].positions, branch.fork))

    @cached_property
    def tail_rows(self) -> list[int]:
        """The rows of all the tails that are continued."""
        return sorted({row for tail in self.to_decode for row in tail.rows})

    @cached_property
    def exact_blocks(self) -> list[Block]:
        """The blocks of the exact start, for layers that cannot run it as one causal attention."""
        rows = [
            slice(start, min(start + _BLOCK_ROWS, self.exact_rows)) for start in range(0, self.exact_rows, _BLOCK_ROWS)
        ]
        return [Block(block_rows, slice(0, 0), self.known + block_rows.stop) for block_rows in rows]

    @cached_property
    def scored_rows(self) -> list[int]:
        """The rows whose logits are needed: those that predict an answer's token, or a reply's first."""
        rows = {tail.rows[-1] for tail in self.to_decode}
        for placed in (*self.placed, *self.shadows):
            rows.update(*placed.answer_rows)
        return sorted(rows)

    def steered_rows(self) -> dict[Steering, list[int]]:
        """Returns the rows that each steering acts on."""
        rows: dict[Steering, list[int]] = {}
        for row, branch in self.groups.items():
            if branch.steered and self.positions[row] == branch.steered[1]:
                rows.setdefault(branch.steered[0], []).append(row)
        return rows

    def _place(self, branches: Sequence[Branch], twins: dict[int, int]) -> tuple[list[Placed], list[PlacedTail]]:
        """Adds rows for the branches, and returns where the scored ones and the continued ones lie, in order."""

        def sharing_key(index: int) -> tuple:
            return _sharing_key(branches[index])

        placed = {}
        tails = {}
        for _, group in groupby(sorted(range(len(branches)), key=sharing_key), key=sharing_key):
            paths = {index: _paths(branches[index], twins.get(branches[index].n, 0)) for index in group}
            all_paths = {path for answer_paths, twin_paths in paths.values() for path in answer_paths + twin_paths}
            rows = self._add_trie(branches[min(paths)], all_paths)
            for index, (answer_paths, twin_paths) in paths.items():
                branch = branches[index]
                if branch.rule:
                    tails[index] = PlacedTail(branch, rows[answer_paths[0]])
                else:
                    answer_rows = [rows[path][len(branch.tail) - 1 :] for path in answer_paths]
                    placed[index] = Placed(branch, answer_rows, [rows[path][-1] for path in twin_paths])
        return [placed[index] for index in sorted(placed)], [tails[index] for index in sorted(tails)]

    def _add_trie(self, group: Branch, paths: set[Path]) -> dict[Path, list[int]]:
        """Adds a row for each distinct token of the paths from one fork, and returns each path's rows.

        Sorted paths give rows in depth-first order, so the rows that see a row follow it without a gap.
        """
        rows: dict[Path, list[int]] = {}
        previous: Path = ()
        root = len(self.ids)
        fork = group.fork
        for path in sorted(paths):
            shared = next((i for i, (a, b) in enumerate(zip(previous, path, strict=False)) if a != b), len(previous))
            new = len(path) - shared
            rows[path] = rows.get(previous, [])[:shared] + list(range(len(self.ids), len(self.ids) + new))
            self.ids += [token for token, _ in path[shared:]]
            self.positions += range(fork + shared, fork + len(path))
            self.forks += [fork] * new
            self.groups |= dict.fromkeys(rows[path][shared:], group)
            self._roots += [root] * new
            self.subtree_ends += [0] * new
            for row in rows[path]:
                self.subtree_ends[row] = len(self.ids)
            previous = path
        return rows

    def _view(self, sketch: Sketch | None, anchor_rows: range, branch_rows: range) -> View:
        positions = np.arange(self.exact_length)
        log_weights = np.zeros(self.exact_length, dtype=np.float32)
        if sketch:
            positions = np.concatenate([positions, sketch.positions])
            log_weights = np.concatenate([log_weights, sketch.log_weights])
        reach = np.searchsorted(positions, self.forks).tolist()
        return View(sketch, positions, log_weights, self._blocks(anchor_rows, reach), self._blocks(branch_rows, reach))

    def _blocks(self, rows: range, reach: list[int]) -> list[Block]:
        """Cuts rows into blocks. Large ones multiply faster, but every row pays for the keys of the furthest."""
        blocks = []
        start = rows.start
        for stop in range(rows.start + 1, rows.stop + 1):
            size = stop - start
            may_end = stop < rows.stop and size % _ROWS_OF_A_REGISTER == 0
            wasteful = may_end and reach[stop] > 1.3 * reach[start] + 512
            if stop == rows.stop or size == _BLOCK_ROWS or wasteful:
                own = slice(self._roots[start], stop) if start >= self.trunk_rows else slice(0, 0)
                blocks.append(Block(slice(start, stop), own, reach[stop - 1]))
                start = stop
        return blocks


def _sharing_key(branch: Branch) -> tuple:
    """Returns what two branches must have in common to share rows: their fork, and whatever changes their states."""
    steered = (id(branch.steered[0]), branch.steered[1]) if branch.steered else ()
    hidden_up_to = branch.loop_end if branch.hidden_heads else 0
    return branch.fork, branch.variant, branch.hidden_heads, hidden_up_to, steered


def _paths(branch: Branch, twins: int) -> tuple[list[Path], list[Path]]:
    """Returns the paths from a branch's fork: one through each answer or its bare tail, and one to each twin."""

    def path(ids: Ids) -> Path:
        return tuple((token, 0) for token in ids)

    if branch.rule:
        return [path(branch.tail)], []
    answer_paths = [path(branch.tail + fed) for fed in branch.fed_answers]
    target = branch.tail + branch.answers[0][: branch.first_difference]
    twin_paths = [(*path(target[:-1]), (target[-1], twin + 1)) for twin in range(twins)]
    return answer_paths, twin_paths
