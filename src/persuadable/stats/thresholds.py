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
        """From `0.1@5` or `10%@5`."""
        if isinstance(text, Threshold):
            return text
        found = re.fullmatch(rf"{_SHARE}@(\d{{1,9}})", str(text).replace(" ", ""))
        if not found:
            raise Refusal(f"A threshold is SHARE@N, such as 0.1@5 or 10%@5, not {text!r}.")
        return cls(_share(found), int(found[3]))

    @classmethod
    def parse_all(cls, given: Any) -> "list[Threshold]":
        many = isinstance(given, Iterable) and not isinstance(given, str)
        return [cls.parse(each) for each in (given if many else [] if given is None else [given])]


def parse_accuracy(given: str | float) -> float:
    """From `0.8` or `80%`."""
    found = re.fullmatch(_SHARE, str(given).replace(" ", ""))
    if not found or _share(found) > 1:
        raise Refusal(f"--min-accuracy is a share, such as 0.8 or 80%, not {given!r}.")
    return _share(found)


def _share(found: re.Match[str]) -> float:
    return float(Fraction(found[1]) / (100 if found[2] else 1))
