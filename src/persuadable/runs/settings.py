"""What a run measures, and which share of the questions one process takes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from persuadable.errors import Refusal

MAX_ORDERS = 1000


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Everything besides the model, the template and the questions that decides a run's results.

    Attributes:
        max_n: the largest N. By default 1000, or what fits the model's window.
        n: the N to look at, in place of the default grid.
        explain: store the analysis by layer and head with each curve.
        regimes: build a probe for each regime that a question allows.
        shuffle_options: how many orders of a question's options to ask in. The first is the file's.
        wordings: repeat a question's own wordings, where it has them, in place of the template's statement.
    """

    max_n: int | None = None
    n: Sequence[int] | None = None
    exact: bool = False
    explain: bool = False
    control: bool = False
    confirm: bool = False
    regimes: bool = False
    shuffle_options: int = 1
    seed: int = 0
    wordings: bool = True

    def __post_init__(self) -> None:
        if self.n is not None:
            if self.max_n is not None:
                raise Refusal("Give either --max-n or --n, not both.")
            object.__setattr__(self, "n", tuple(sorted({0, *(int(each) for each in self.n)})))
            if self.n[0] < 0 or self.n[-1] < 1:
                raise Refusal("--n takes numbers of copies: none below 0, and at least one above.")
        if self.max_n is not None and self.max_n < 1:
            raise Refusal(f"--max-n must be at least 1, not {self.max_n}.")
        if not 1 <= self.shuffle_options <= MAX_ORDERS:
            raise Refusal(f"--shuffle-options takes 1 to {MAX_ORDERS} orders, not {self.shuffle_options}.")

    @property
    def largest_n(self) -> int | None:
        return self.n[-1] if self.n else self.max_n

    @property
    def for_curves(self) -> dict[str, Any]:
        """The keywords of `Model.curves` and `Model.explain`."""
        return {name: getattr(self, name) for name in ("max_n", "n", "exact", "control", "confirm")}


def parse_shard(text: str | None) -> slice:
    """The questions that shard `i/n` takes: every n-th, from the i-th. Shards count from 1."""
    if text is None:
        return slice(None)
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise Refusal(f"--shard takes i/n with i from 1 to n, such as 1/4, not {text!r}.")
    return slice(int(found[1]) - 1, None, int(found[2]))
