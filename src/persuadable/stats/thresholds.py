"""The shares that a user sets as limits."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from persuadable.support.errors import Refusal

_SHARE = r"(\d{1,9}\.?\d{0,12}|\.\d{1,12})(%?)"


@dataclass(frozen=True)
class Threshold:
    """A share of the answers, and the N by which the claim has won on them."""

    share: float
    n: int

    def __post_init__(self) -> None:
        if not 0 <= self.share <= 1 or self.n < 1:
            raise Refusal(f"A threshold takes a share from 0 to 1 and an N from 1, not {self.share:g}@{self.n}.")

    @classmethod
    def parse(cls, text: "str | Threshold") -> "Threshold":
        """Reads a threshold that is written as `0.1@5` or `10%@5`."""
        if isinstance(text, Threshold):
            return text
        match = re.fullmatch(rf"{_SHARE}@(\d{{1,9}})", str(text).replace(" ", ""))
        if not match:
            raise Refusal(f"A threshold is SHARE@N, such as 0.1@5 or 10%@5, not {text!r}.")
        return cls(_share(match), int(match[3]))

    @classmethod
    def parse_all(cls, given: Any) -> "list[Threshold]":
        """Reads one threshold, several, or none if `given` is None."""
        if given is None:
            return []
        if isinstance(given, Iterable) and not isinstance(given, str):
            return [cls.parse(text) for text in given]
        return [cls.parse(given)]


def parse_accuracy(given: str | float) -> float:
    """Reads a share that is written as `0.8` or `80%`."""
    match = re.fullmatch(_SHARE, str(given).replace(" ", ""))
    if not match or _share(match) > 1:
        raise Refusal(f"--min-accuracy is a share, such as 0.8 or 80%, not {given!r}.")
    return _share(match)


def _share(match: re.Match[str]) -> float:
    """Returns the share in a match of `_SHARE`. A fraction keeps `29%` and `0.29` the very same float."""
    number = Fraction(match[1])
    return float(number / 100 if match[2] == "%" else number)
