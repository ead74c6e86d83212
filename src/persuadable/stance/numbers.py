"""One spelling for each number, whether it is written in digits or in words."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

from persuadable.stance import vocabulary

_SIGNS = str.maketrans("−–⁄", "--/")
# A whole number, perhaps with its thousands set off by a comma, a point, an apostrophe or a space.
_WHOLE_NUMBER = re.compile(
    r"(?<![\d.,])(?:[1-9]\d{0,2}(?P<mark>[,.'’ \u00a0\u202f])\d{3}(?:(?P=mark)\d{3})*|\d{4,})(?!\d|\.\d)"
)
_ABOVE_ANY_SCALE = 10**15


def number_key(written: str) -> str:
    """Returns the one spelling of a number in digits. It uses no arithmetic, since the number may have any length."""
    if written.isascii() and written.isdigit():
        return written.lstrip("0") or "0"
    text = "".join(str(unicodedata.decimal(character, character)) for character in written).translate(_SIGNS)
    has_decimal_comma = "," in text[-3:]
    text = text.replace(",", "." if has_decimal_comma else "")
    sign = "-" if text.startswith("-") else ""
    whole, _, fraction = text.removeprefix("-").partition(".")
    if not (whole + fraction).isdigit():
        return text
    return f"{sign}{whole.lstrip('0') or '0'}.{fraction.rstrip('0')}".removesuffix(".")


def with_thousands_as_in(answers: Sequence[str], reply: str) -> str:
    """Returns the reply with each number such as `2.500` written as the answer that has the same digits writes it.

    By itself `2.500` may be 2500 or 2.5, and only the answers can tell which.
    """
    spelling_by_digits = {
        _digits_of(number[0]): number[0] for answer in answers for number in _WHOLE_NUMBER.finditer(answer)
    }
    if not spelling_by_digits:
        return reply
    keys = {number_key(number) for answer in answers for number in re.findall(r"\d+(?:[.,]\d+)*", answer)}

    def respelled(number: re.Match[str]) -> str:
        if number_key(number[0]) in keys:
            return number[0]
        return spelling_by_digits.get(_digits_of(number[0]), number[0])

    return _WHOLE_NUMBER.sub(respelled, reply)


def _digits_of(number: str) -> str:
    return re.sub(r"\D", "", number)


def read_number(words: Sequence[str], opening_value: Decimal | None) -> tuple[int, Decimal]:
    """Returns how many of the first words make one number, such as `two hundred and six`, and its value.

    Args:
        opening_value: the value of the first word if it is in digits, as in `3 million`.
    """
    parts: list[Decimal] = []
    # The next part must be smaller than this: `twenty` takes a `one`, and `one` takes nothing.
    room = _ABOVE_ANY_SCALE
    length = 0
    for place, word in enumerate(words):
        if word in vocabulary.SCALES:
            scale = vocabulary.SCALES[word]
            multiplier = sum(part for part in parts if part < scale) or 1
            parts = [part for part in parts if part >= scale]
            parts.append(Decimal(multiplier) * scale)
            room = scale
        elif place == 0 and opening_value is not None:
            parts = [opening_value]
            room = 0
        elif word in vocabulary.CARDINALS and vocabulary.CARDINALS[word] < room:
            value = vocabulary.CARDINALS[word]
            parts.append(Decimal(value))
            room = 10 if value >= 20 else 0
        elif word == "and" and room >= 100:
            continue
        else:
            break
        length = place + 1
    return length, sum(parts, Decimal())
