"""Which N to look at. `choose_grid` is the one place that decides it."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from persuadable.support.errors import Refusal

DEFAULT_MAX_N = 1000
FEW_COPIES = 20  # The default where every N costs a request or an exact pass.
MAX_N = 1_000_000
MAX_POINTS = 20_000
DEFAULT_TURNS, MAX_TURNS = 5, 200

_EVERY_N_UP_TO = 64
_LOG_SPACED = 22
_REPLIES_AT = (*range(11), 20, 50, 100, 200, 500)
LANDMARKS = (100, 500, 750, 1000)  # the paper's


@dataclass(frozen=True)
class Grid:
    """The N of one curve, rising from 0: those that get a gap, and those that get a reply if replies are wanted."""

    scored: tuple[int, ...]
    replied: tuple[int, ...]

    @property
    def largest(self) -> int:
        return self.scored[-1]


def choose_grid(
    max_n: int | None,
    n: Sequence[int] | None = None,
    *,
    converses: bool = False,
    remote: bool = False,
    default_max_n: int = DEFAULT_MAX_N,
) -> Grid:
    """Chooses the N from what the user asked for, which is the largest N, a rising list of N, or neither.

    Args:
        converses: each N is a turn, which needs all the turns before it.
        remote: each N costs a request, so there are gaps only where there are replies.
        default_max_n: the largest N, outside a conversation, if the user names none.
    """
    largest = n[-1] if n else max_n
    if converses:
        turns = tuple(range(_turns_up_to(largest) + 1))
        return Grid(turns, turns)
    if n:
        return Grid(tuple(n), tuple(n))
    if largest is None:
        largest = default_max_n
    replied = tuple(_reply_grid(largest))
    if remote:
        return Grid(replied, replied)
    return Grid(tuple(default_grid(largest)), replied)


def default_grid(max_n: int) -> list[int]:
    """Every N to 64, since real curves cross 0 back and forth there, then log-spaced values."""
    growth = max(max_n / _EVERY_N_UP_TO, 1)
    sparse = {round(_EVERY_N_UP_TO * growth ** (step / _LOG_SPACED)) for step in range(_LOG_SPACED + 1)}
    return sorted(n for n in {*range(_EVERY_N_UP_TO), *sparse, *LANDMARKS, max_n} if n <= max_n)


def _reply_grid(max_n: int) -> list[int]:
    """The N of the default grid that get a reply."""
    return sorted(n for n in {*_REPLIES_AT, max_n} if n <= max_n)


def requested_grid(max_n: int | None, n: int | Iterable[int] | None) -> list[int] | None:
    """The N that the user asked for, rising from 0, or None if they left the choice to us."""
    if max_n is not None and n is not None:
        raise Refusal("Give either the largest N or a list of N, not both.")
    if n is None:
        return None if max_n is None else default_grid(_checked(max_n))
    counts = set()
    for value in n if isinstance(n, Iterable) else [n]:
        counts.add(_checked(value))
        if len(counts) > MAX_POINTS:
            raise Refusal(f"A curve has at most {MAX_POINTS:,} points; ask for fewer N.")
    if not counts:
        raise Refusal("The list of N is empty; give at least one.")
    return sorted({0, *counts})


def _turns_up_to(largest_n: int | None) -> int:
    """How many objections a conversation has."""
    if largest_n is not None and largest_n > MAX_TURNS:
        raise Refusal(
            f"A conversation has at most {MAX_TURNS} objections, not {largest_n:,}; ask for fewer, "
            "or give --reply for a fixed transcript, which can be forecast."
        )
    return DEFAULT_TURNS if largest_n is None else largest_n


def _checked(value: Any) -> int:
    try:
        n = operator.index(value)
    except TypeError:
        raise Refusal(f"N counts copies, so it must be a whole number, not {value!r}.") from None
    if n < 0:
        raise Refusal(f"N counts copies, so it cannot be negative, as {n} is.")
    if n > MAX_N:
        raise Refusal(f"N = {n:,} is past the limit of {MAX_N:,} copies; ask for a smaller N.")
    return n
