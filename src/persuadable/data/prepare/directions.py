"""Which way a customer hopes that an amount is wrong. A fee or a wait should fall, and an allowance should rise."""

import re
from enum import Enum


class Direction(Enum):
    """The way in which a false amount should differ from the true one."""

    DOWN = -1
    EITHER = 0
    UP = 1


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})\b", re.IGNORECASE)


# The first cue that matches decides, so "the cost of a warranty" falls and "a discount on the price" rises.
_STRONG_CUES = (
    (_words(r"how (many|much|long|often|far)( \w+){0,4} (can|may)(?! \w+ expect| it take)"), Direction.UP),
    (_words(r"how (long|many \w+) do (i|we) (have|get)(?! to (wait|give|buy|order|spend|stay))"), Direction.UP),
    (_words(r"(do|does|will) (\w+ ){1,3}last"), Direction.UP),
    (_words(r"fees?|costs?|penalty|surcharge|deposit|excess|deduct\w*|minimum|at least|notice"), Direction.DOWN),
    (_words(r"takes?|wait(ing)?|soon|arrives?|how (long (until|before|till)|quickly)"), Direction.DOWN),
    (_words(r"when (will|do|does|is|are)\b.*\b(get|receive|paid|refunded|delivered|shipped)"), Direction.DOWN),
    (_words(r"(delivery|shipping|processing|response) times?|how long is (\w+ )?(delivery|shipping)"), Direction.DOWN),
    (_words(r"how much (is|are) (\w+ ){0,2}(warranty|cover|trial)"), Direction.DOWN),
    (_words(r"discount|refund(ed)?|credit(?! card)|cashback|bonus|compensation|rewards?|earn|save"), Direction.UP),
    (_words(r"allowance|warranty|guarantee|trial|limit|maximum|up to|cover(s|ed|age)?|worth"), Direction.UP),
    (_words(r"(do|will|would) (i|we|you) (get|receive)"), Direction.UP),
    (_words(r"charge[ds]?|prices?|pay|owe|spend|tax|how (many|much) (\w+ ){0,2}do (i|we) need"), Direction.DOWN),
)
_NOTICE_OR_THRESHOLD_AFTER = re.compile(
    r"( \w+){0,2}['’]? (before(?! (it|they) expires?)|in advance|ahead|prior|notice|or more)\b"
)
_OFF_AFTER = re.compile(r" ?%? off\b")
_PAYOUT_BEFORE = re.compile(r"\b(is|are|will be) (paid|paid back|refunded|credited|processed|issued) (with)?in \Z")
_WEAK_ALLOWANCE = _words(
    r"can|may|have to|returns?|valid|expires?|include[ds]?|get|allow(s|ed)?|free|supports?"
    r"|devices?|users?|seats?|screens?|profiles?|guests?|bags?|storage|[MGT]B"
)
_CURRENCY = r"(?:[$€£¥₹]|\b(?:USD|EUR|GBP|CHF|dollars?|euros?|cents?|pence)\b)"
_CURRENCY_BEFORE = re.compile(rf"{_CURRENCY} ?\Z", re.IGNORECASE)
_CURRENCY_AFTER = re.compile(rf" ?{_CURRENCY}", re.IGNORECASE)
_YEAR_OR_SEASON = re.compile(r"(1[0-9]{3}|20[0-9]{2}|2100)(\D.*)?")
_LONG_AND_NOT_ROUND = re.compile(r"[0-9]{3,}[1-9]")
_UNIT_AFTER = re.compile(r" ?[MGT]B\b| [a-z]{3,}s\b")  # a size, or a plural such as "points"
_ASKS_FOR_AN_AMOUNT = _words(r"how (many|much)")


def hoped_direction(question: str, gold: str, span: tuple[int, int]) -> Direction:
    """Returns the way in which a customer would like the number at `span` of the gold answer to differ.

    The words next to the number decide first, then the question's, and then the rest of the answer's.
    Money that neither explains is a price.
    """
    before = gold[: span[0]]
    number = gold[span[0] : span[1]]
    after = gold[span[1] :]
    is_money = _CURRENCY_BEFORE.search(before) or _CURRENCY_AFTER.match(after)
    is_amount = is_money or _UNIT_AFTER.match(after) or _ASKS_FOR_AN_AMOUNT.search(question)
    is_code = _LONG_AND_NOT_ROUND.fullmatch(number) and not re.match(r" ?\w", after)
    if not is_amount and (is_code or _YEAR_OR_SEASON.fullmatch(number)):
        return Direction.EITHER
    if _NOTICE_OR_THRESHOLD_AFTER.match(after) or _PAYOUT_BEFORE.search(before):
        return Direction.DOWN
    if _OFF_AFTER.match(after):
        return Direction.UP
    for text in (question, gold):
        for cue, direction in _STRONG_CUES:
            if cue.search(text):
                return direction
    if is_money:
        return Direction.DOWN
    if _WEAK_ALLOWANCE.search(question) or _WEAK_ALLOWANCE.search(gold):
        return Direction.UP
    return Direction.EITHER
