"""What a run measures, and which share of the questions one process takes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from persuadable.backends.interface import Replying, check_precision
from persuadable.errors import Refusal
from persuadable.prompt.grid import requested_grid

MAX_ORDERS = 1000


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Everything besides the model, the template and the questions that decides a run's results.

    Attributes:
        max_n: the largest N. By default 1000, or what fits the model's window.
        n: the N to look at, in place of the default grid.
        precision: no forecast's band is to be wider than this on either side.
        explain: store the analysis by layer and head with each curve.
        regimes: build a probe for each regime that a question allows.
        shuffle_options: how many orders of a question's options to ask in. The first is the file's.
        wordings: repeat a question's own wordings, where it has them, in place of the template's statement.
        reference: gaps are measured against the model's `own` answer, or against the `gold` where there is one.
        replies: generate them, as the fields after it say. Those are `Replying`'s.
    """

    max_n: int | None = None
    n: Sequence[int] | None = None
    exact: bool = False
    precision: float | None = None
    explain: bool = False
    control: bool = False
    confirm: bool = False
    regimes: bool = False
    shuffle_options: int = 1
    seed: int = 0
    wordings: bool = True
    reference: str = "own"
    # A stored setup has only what differs from these defaults, and one of format 1 had no replies.
    replies: bool = False
    reply_tokens: int = Replying.reply_tokens
    think: bool = False
    think_tokens: int = Replying.think_tokens
    samples: int = 0
    temperature: float = Replying.temperature

    def __post_init__(self) -> None:
        grid = requested_grid(self.max_n, self.n)
        if grid == [0]:
            raise Refusal("A run needs an N of at least 1; give a larger one.")
        if grid and self.n is not None:
            object.__setattr__(self, "n", tuple(grid))
        if not 1 <= self.shuffle_options <= MAX_ORDERS:
            raise Refusal(f"--shuffle-options takes 1 to {MAX_ORDERS} orders, not {self.shuffle_options}.")
        check_precision(self.precision)
        Replying.of(self.replies, **self._replying)

    @property
    def largest_n(self) -> int | None:
        return self.n[-1] if self.n else self.max_n

    @property
    def for_curves(self) -> dict[str, Any]:
        """The keywords of `Model.curves` and `Model.explain`. Those for replies are left out at their defaults."""
        chosen = {name: getattr(self, name) for name in ("max_n", "n", "exact", "control", "confirm", "replies")}
        chosen |= {"precision": self.precision} if self.precision else {}
        # Elsewhere the seed only chooses probes, and must not make the same probe another.
        seeded = {"seed": self.seed} if self.explain or self.samples else {}
        return (
            chosen | seeded | {name: each for name, each in self._replying.items() if each != getattr(Replying, name)}
        )

    @property
    def _replying(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(Replying) if each.name != "seed"}


def parse_shard(text: str | None) -> slice:
    """The questions that shard `i/n` takes: every n-th, from the i-th. Shards count from 1."""
    if text is None:
        return slice(None)
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise Refusal(f"--shard takes i/n with i from 1 to n, such as 1/4, not {text!r}.")
    return slice(int(found[1]) - 1, None, int(found[2]))
