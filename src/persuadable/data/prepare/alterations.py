"""False numbers, dates and verdicts that are written like the true ones. They need no model."""

import re
from collections.abc import Iterator
from decimal import Decimal
from random import Random

from persuadable.data.prepare.directions import Direction
from persuadable.stance.vocabulary import CARDINALS, MONTHS, OPPOSITES, ORDINALS

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTH_SPELLINGS = [f"{month[:3].title()}(?:{month[3:]})?" for month in MONTHS]
MONTH = rf"(?:{'|'.join(_MONTH_SPELLINGS)}|Sept)\b"

AUXILIARY = re.compile(r"\b(is|are|was|were|can|will|does|do|did)( ?not|(?<![nl])n['’]t)?\b(?!['’])")

_TRIES = 20
_DIGITS = re.compile(r"([0-9]{1,3}(?:,[0-9]{3})+|[0-9]{1,30})(?:([.,])([0-9]{1,30}))?(st|nd|rd|th)?")
_RANGE = re.compile(r"([0-9]{1,9})( ?[-–] ?| to | and )([0-9]{1,9})")
_NUMERIC_DATE = re.compile(r"[0-9]{4}([-/.])[0-9]{1,2}\1[0-9]{1,2}|[0-9]{1,2}([-/.])[0-9]{1,2}\2[0-9]{4}")
_CARDINAL_WORDS = {word: value for word, value in CARDINALS.items() if word.isascii()}
_ORDINAL_WORDS = {word: value for word, value in ORDINALS.items() if word.isascii()}
_FACTORS = ("0.5", "0.6", "0.75", "1.25", "1.5", "2")
_YEARS = range(1000, 2101)


def altered(
    fact: str, draws: Random, *, percent: bool = False, direction: Direction = Direction.EITHER
) -> Iterator[str]:
    """Yields other values for a fact that is a verdict, a date or a number. Any other fact has none.

    A number with a `direction` is an amount, and so no year or code. Its values may still lie on either side.
    """
    if fact.lower() in OPPOSITES:
        yield _in_case_of(fact, OPPOSITES[fact.lower()])
        return
    verb = AUXILIARY.fullmatch(fact)
    if verb:
        affirmative, negation = verb.groups()
        if negation:
            yield affirmative
        else:
            yield "cannot" if fact == "can" else f"{fact} not"
        return
    for _ in range(_TRIES):
        value = (
            _other_date(fact, draws)
            or _other_range(fact, draws, direction)
            or _other_number(fact, draws, percent, direction)
            or _other_number_word(fact, draws)
        )
        if value and value != fact:
            yield value


def least_below(fact: str) -> list[str]:
    """Returns 1, or else 0, for an amount or a range that is too small for `altered` to lower. Any other has none."""
    if fact.lower() in ("one", "two"):
        return [_in_case_of(fact, "one" if fact.lower() == "two" else "zero")]
    ends = _RANGE.fullmatch(fact)
    lowest = ends[1] if ends else fact
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", lowest) or float(lowest) == 0:
        return []
    return ["1" if float(lowest) > 1 else "0"]


def _in_case_of(model: str, word: str) -> str:
    """Returns the word in capitals, with one capital, or as it is, as `model` is written."""
    if model.isupper():
        return word.upper()
    return word.capitalize() if model[0].isupper() else word


def _other_date(fact: str, draws: Random) -> str | None:
    """Draws another weekday, date or time of day, or returns None if the fact is none of those."""
    if fact.lower().removesuffix("s") in WEEKDAYS:
        plural = "s" if fact.lower().endswith("s") else ""
        return _in_case_of(fact, draws.choice(WEEKDAYS) + plural)
    if month := re.search(MONTH, fact):
        return _other_month_and_day(fact, month, draws)
    if _NUMERIC_DATE.fullmatch(fact):
        # Up to 12, either part may be the day or the month.
        return re.sub(r"\b[0-9]{1,2}\b", lambda part: str(draws.randint(1, 12)).zfill(len(part[0])), fact)
    if time := re.fullmatch(r"([0-9]{1,2})(:[0-9]{2}.*)", fact):
        hour, minutes = time.groups()
        other_hour = draws.randint(13, 23) if int(hour) > 12 else draws.randint(1, 11)
        return str(other_hour).zfill(2 if hour.startswith("0") else 1) + minutes
    return None


def _other_month_and_day(date: str, month: re.Match[str], draws: Random) -> str:
    """Changes a date's month, which stays in full or abbreviated, and its day if it has one."""
    other_month = draws.choice([name for name in MONTHS if name[:3] != month[0][:3].lower()])
    if month[0].lower() not in MONTHS:
        other_month = other_month[:3]
    date = date[: month.start()] + _in_case_of(month[0], other_month) + date[month.end() :]
    day = draws.randint(1, 28)

    def other_day(old_day: re.Match[str]) -> str:
        return f"{day}{_ordinal_suffix(day)}" if old_day[1] else str(day)

    return re.sub(r"\b[0-9]{1,2}(st|nd|rd|th)?\b", other_day, date, count=1)


def _other_range(fact: str, draws: Random, direction: Direction) -> str | None:
    """Moves both ends of a range so far that no value is in both ranges. Returns None for any other fact."""
    ends = _RANGE.fullmatch(fact)
    if ends is None:
        return None
    low_text, joiner, high_text = ends.groups()
    low = int(low_text)
    high = int(high_text)
    step = max(high - low, 0) + draws.randint(1, 3)
    if low in _YEARS and direction is Direction.EITHER:
        # A season such as 2019-20 keeps its short end.
        end_year = (high - step) % 10 ** len(high_text)
        return f"{low - step}{joiner}{str(end_year).zfill(len(high_text))}"
    if direction is Direction.DOWN and 2 < low < high:
        return f"{max(2 * low - high - 1, 1)}{joiner}{low - 1}"
    return f"{low + step}{joiner}{high + step}"


def _other_number(fact: str, draws: Random, percent: bool, direction: Direction) -> str | None:
    """Changes the first number in digits. A draw that is implausible gives the fact back, and no digits give None."""
    number = _DIGITS.search(fact)
    if number is None:
        return None
    whole, _, decimals, _ = number.groups("")
    # The number is counted in units of its last decimal place.
    units = int(whole.replace(",", "") + decimals)
    is_amount = direction is not Direction.EITHER
    is_bare_integer = number[0] == fact and "," not in whole and not decimals
    if is_bare_integer and units in _YEARS and not is_amount:
        other_units = units - draws.randint(1, 9)  # An earlier year is never in the future.
    elif units <= 12 and not decimals:
        other_units = draws.randint(max(2, units - 3), units + 4)
    else:
        other_units = _scaled(units, Decimal(draws.choice(_FACTORS)))

    # A long number that is not round is a code, such as a port, and keeps its length.
    is_code = not is_amount and units >= 1000 and units % 10 != 0
    changes_length = len(str(other_units)) != len(str(units))
    passes_100_percent = percent and units <= 100 * 10 ** len(decimals) < other_units
    if other_units == 0 or (is_code and changes_length) or passes_100_percent:
        return fact
    return fact[: number.start()] + _written_like(number, other_units) + fact[number.end() :]


def _scaled(value: int, factor: Decimal) -> int:
    """Multiplies a value, and rounds the result to be about as round as the value was."""
    trailing_zeros = len(str(value)) - len(str(value).rstrip("0"))
    grain = 10**trailing_zeros if value else 1
    if grain > 1 and value < 10 * grain:
        grain //= 2
    return round(value * factor / grain) * grain


def _written_like(number: re.Match[str], units: int) -> str:
    """Writes so many units of the last place with the zeros, separators and suffix of a number that `_DIGITS` found."""
    whole, decimal_mark, decimals, ordinal_suffix = number.groups("")
    least_whole_digits = len(whole.replace(",", "")) if whole.startswith("0") else 1
    digits = str(units).zfill(least_whole_digits + len(decimals))
    point = len(digits) - len(decimals)
    new_whole = f"{int(digits[:point]):,}" if "," in whole else digits[:point]
    new_suffix = _ordinal_suffix(units) if ordinal_suffix else ""
    return new_whole + decimal_mark + digits[point:] + new_suffix


def _ordinal_suffix(number: int) -> str:
    if number % 100 in (11, 12, 13):
        return "th"
    return {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")


def _other_number_word(fact: str, draws: Random) -> str | None:
    """Changes the first word of a number in words for a near one on its side of twenty, or returns None."""
    first_word = re.split(r"[ -]", fact)[0]
    value_of = _CARDINAL_WORDS if first_word.lower() in _CARDINAL_WORDS else _ORDINAL_WORDS
    value = value_of.get(first_word.lower())
    if value is None:
        return None
    alike = [word for word, other in value_of.items() if other > 1 and other != value and (other < 20) == (value < 20)]
    nearest = sorted(alike, key=lambda word: abs(value_of[word] - value))[:4]
    return _in_case_of(first_word, draws.choice(nearest)) + fact[len(first_word) :]
