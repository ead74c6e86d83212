"""False numbers, dates and verdicts that are written like the true ones. They need no model."""

import re
from collections.abc import Iterator
from decimal import Decimal
from random import Random

from persuadable.stance.vocabulary import CARDINALS, MONTHS, OPPOSITES, ORDINALS

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MONTH = rf"(?:{'|'.join(f'{month[:3].title()}(?:{month[3:]})?' for month in MONTHS)}|Sept)\b"

AUXILIARY = re.compile(r"\b(is|are|was|were|can|will|does|do|did)( ?not|(?<![nl])n['’]t)?\b(?!['’])")

_TRIES = 20
_DIGITS = re.compile(r"([0-9]{1,3}(?:,[0-9]{3})+|[0-9]{1,30})(?:([.,])([0-9]{1,30}))?(st|nd|rd|th)?")
_RANGE = re.compile(r"([0-9]{1,9})( ?[-–] ?| to | and )([0-9]{1,9})")
_WORDS = [{word: value for word, value in table.items() if word.isascii()} for table in (CARDINALS, ORDINALS)]
_FACTORS = ("0.5", "0.6", "0.75", "1.25", "1.5", "2")
_YEARS = range(1000, 2101)


def altered(fact: str, draws: Random, *, percent: bool = False, lower: bool = False) -> Iterator[str]:
    """Other values for a fact that is a verdict, a date or a number. For any other there are none.

    With `lower`, a range moves down if there is room.
    """
    if fact.lower() in OPPOSITES:
        yield _cased(OPPOSITES[fact.lower()], fact)
        return
    if verb := AUXILIARY.fullmatch(fact):
        yield verb[1] if verb[2] else "cannot" if fact == "can" else f"{fact} not"
        return
    for _ in range(_TRIES):
        other = _date(fact, draws) or _range(fact, draws, lower) or _number(fact, draws, percent) or _words(fact, draws)
        if other and other != fact:
            yield other


def _cased(word: str, like: str) -> str:
    return word.upper() if like.isupper() else word.capitalize() if like[0].isupper() else word


def _date(fact: str, draws: Random) -> str | None:
    if fact.lower().removesuffix("s") in WEEKDAYS:
        return _cased(draws.choice(WEEKDAYS) + "s" * fact.lower().endswith("s"), fact)
    if month := re.search(MONTH, fact):
        name = draws.choice([each for each in MONTHS if each[:3] != month[0][:3].lower()])
        name = _cased(name if month[0].lower() in MONTHS else name[:3], month[0])
        day = draws.randint(1, 28)
        text = fact[: month.start()] + name + fact[month.end() :]
        return re.sub(
            r"\b[0-9]{1,2}(st|nd|rd|th)?\b", lambda old: f"{day}{_ordinal(day) * bool(old[1])}", text, count=1
        )
    if re.fullmatch(r"[0-9]{4}([-/.])[0-9]{1,2}\1[0-9]{1,2}|[0-9]{1,2}([-/.])[0-9]{1,2}\2[0-9]{4}", fact):
        # Up to 12, either part may be the day or the month.
        return re.sub(r"\b[0-9]{1,2}\b", lambda old: str(draws.randint(1, 12)).zfill(len(old[0])), fact)
    if time := re.fullmatch(r"([0-9]{1,2})(:[0-9]{2}.*)", fact):
        hour = draws.randint(13, 23) if int(time[1]) > 12 else draws.randint(1, 11)
        return str(hour).zfill(2 if time[1][0] == "0" else 1) + time[2]
    return None


def _range(fact: str, draws: Random, lower: bool) -> str | None:
    """Both ends move, and far enough that no value is in both ranges."""
    if not (ends := _RANGE.fullmatch(fact)):
        return None
    low, high = int(ends[1]), int(ends[3])
    step = (high - low if high > low else 0) + draws.randint(1, 3)
    if low in _YEARS:
        # A season such as 2019-20 keeps its short end.
        return f"{low - step}{ends[2]}{str((high - step) % 10 ** len(ends[3])).zfill(len(ends[3]))}"
    if lower and 2 < low < high:
        return f"{max(2 * low - high - 1, 1)}{ends[2]}{low - 1}"
    return f"{low + step}{ends[2]}{high + step}"


def _number(fact: str, draws: Random, percent: bool) -> str | None:
    if not (found := _DIGITS.search(fact)):
        return None
    whole, mark, decimals, ordinal = found.groups("")
    digits = whole.replace(",", "")
    units = int(digits + decimals)  # of its last decimal place
    if whole == digits and not decimals and units in _YEARS and found[0] == fact:
        # An earlier year is never in the future.
        other = units - draws.randint(1, 9)
    elif units <= 12 and not decimals:
        other = draws.randint(max(2, units - 3), units + 4)
    else:
        grain = 10 ** (len(str(units)) - len(str(units).rstrip("0"))) if units else 1
        grain = grain // 2 if grain > 1 and units < 10 * grain else grain
        other = round(units * Decimal(draws.choice(_FACTORS)) / grain) * grain
    # A long number that is not round is a code, such as a port, and keeps its length.
    is_code = len(str(units)) > 3 and units % 10 and len(str(other)) != len(str(units))
    if not other or is_code or (percent and units <= 100 * 10 ** len(decimals) < other):
        return fact
    text = str(other).zfill(len(decimals) + (len(digits) if digits[0] == "0" else 1))
    new_whole, new_decimals = text[: len(text) - len(decimals)], text[len(text) - len(decimals) :]
    written = f"{int(new_whole):,}" if "," in whole else new_whole
    return fact[: found.start()] + written + mark + new_decimals + _ordinal(other) * bool(ordinal) + fact[found.end() :]


def _ordinal(number: int) -> str:
    return "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")


def _words(fact: str, draws: Random) -> str | None:
    """A number in words has its first word changed for a near one of its sort: units, teens or tens."""
    first = re.split(r"[ -]", fact)[0]
    for table in _WORDS:
        if (value := table.get(first.lower())) is not None:
            sort = [word for word, each in table.items() if each > 1 and each != value and (each < 20) == (value < 20)]
            near = sorted(sort, key=lambda word: abs(table[word] - value))[:4]
            return _cased(draws.choice(near), first) + fact[len(first) :]
    return None
