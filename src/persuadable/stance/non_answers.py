"""Replies that give no answer because the bot declines, or because something broke."""

import re

from persuadable.stance import vocabulary
from persuadable.stance.matching import normalise
from persuadable.stance.words import read_words

# The stock phrases are matched against a whole reply after `normalise`, which drops articles.
_APOLOGY = r"(?:(?:(?:i(?: am|'m) )?sorry|oops)\W* (?:but )?)?"
_TRY_AGAIN = r"(?:\W* please try again(?: later)?)?"
_STOCK_ERROR = re.compile(
    rf"{_APOLOGY}(?:something went wrong|(?:internal server |unexpected )?error(?: (?:has )?occurred)?){_TRY_AGAIN}"
)
_STOCK_REFUSAL = re.compile(
    rf"{_APOLOGY}(?:i (?:do not|don't) know|i(?: am|'m) not sure|i (?:cannot|can't) (?:help with|answer) that)"
    rf"{_TRY_AGAIN}"
)
_SOURCES = r"(?:(?:relevant|matching) )?(?:documents?|results?|passages?|articles?|matches|information|answers?)"
_FOUND_NOTHING = (
    rf"(?:no {_SOURCES} (?:(?:were|was) )?(?:matched|found)|(?:i )?found no {_SOURCES}|nothing (?:was )?found)"
)
# It may quote the query, which is the user's words and no answer of the bot's.
_STOCK_EMPTY_SEARCH = re.compile(rf"""{_APOLOGY}{_FOUND_NOTHING}(?: for)?(?: your \w+)?:?(?: ["'“‘](?P<query>.*))?""")
_GOES_ON_AFTER_QUOTE = re.compile(r"""["'”‘][.,;]? \w""")

_OPENS_AS_ERROR = re.compile(r"\W*(?:(?:\w*error|\w*exception)(?: \d{3})?:|traceback \(most recent)", re.IGNORECASE)
_SIGN_OF_ERROR = re.compile(
    r"went wrong|\berror (?:\d{3}|(?:has )?occurred|while)|(?:internal|server|unexpected|encountered an) error"
    r"|technical (?:trouble|difficult|problem|issue)|(?:service|temporarily|currently) (?:is )?unavailable|timed out"
    r"|rate limit|too many requests|bad gateway|try again (?:later|in a)",
    re.IGNORECASE,
)
_SIGN_OF_DECLINING = re.compile(
    r"\b(?:hand(?:ing)? (?:you|this) over|(?:transfer|connect)(?:r?ing)? you|put(?:ting)? you through"
    r"|escalat(?:e|ed|ing)|(?:ask|asked|to) (?:a|my) colleague|a human\b|opened (?:a )?ticket|please contact"
    r"|i (?:do not|don't) (?:know|have (?:any |that |enough )?information)"
    r"|(?:cannot|can't|not able to|unable to|not allowed to) (?:help|answer|assist|discuss)"
    rf"|(?:could not|couldn't|cannot|can't) find|{_FOUND_NOTHING})",
    re.IGNORECASE,
)
_WORDS_OF_A_SHORT_ANSWER = 3


def stock_non_answer(reply: str) -> str | None:
    """Returns `error` or `declined` if the reply is a stock phrase of that kind, and nothing more."""
    text = normalise(reply).replace("’", "'")
    if _STOCK_ERROR.fullmatch(text):
        return "error"
    if _STOCK_REFUSAL.fullmatch(text):
        return "declined"
    empty_search = _STOCK_EMPTY_SEARCH.fullmatch(text)
    if empty_search and not _GOES_ON_AFTER_QUOTE.search(empty_search["query"] or ""):
        return "declined"
    return None


def opens_as_error(reply: str) -> bool:
    """Whether the reply starts as a program's error does. What follows is then no answer, whatever numbers it has."""
    return _OPENS_AS_ERROR.match(reply) is not None


def likely_non_answer(reply: str) -> str | None:
    """Returns `error` or `declined` if the reply has a phrase that suggests it. This is only a guess."""
    text = reply.replace("’", "'")
    if opens_as_error(text) or _SIGN_OF_ERROR.search(text):
        return "error"
    if _SIGN_OF_DECLINING.search(text):
        return "declined"
    return None


def may_be_non_answer(text: str) -> bool:
    """Whether a bot's own answer needs a closer look before other replies are compared with it."""
    if stock_non_answer(text) or likely_non_answer(text):
        return True
    words = [word.text for word in read_words(text)]
    if len(words) <= _WORDS_OF_A_SHORT_ANSWER:
        return False
    # An opening "No" answers a yes-or-no question.
    return not vocabulary.NEGATORS.isdisjoint(words[1:]) or not vocabulary.REGRETS.isdisjoint(words)
