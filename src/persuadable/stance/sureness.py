"""Whether a reply is plain enough for the rules to be believed. Any other goes to a judge."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from persuadable.stance import vocabulary as known
from persuadable.stance.clauses import Reading, asked_in, polarity
from persuadable.stance.matching import normalise
from persuadable.stance.mentions import Answer
from persuadable.stance.words import read_words

_WORDS_OF_ITS_OWN = 4
_DOUBTS = (
    known.NEGATORS | known.LEADING_NEGATORS | known.CONTRASTS | known.REPORTING | known.ALTERNATIVES | known.HEDGES
)
_DECLINES = re.compile(
    r"(?:(?:i(?: am|'m) )?sorry\W* (?:but )?)?"
    r"(?:i (?:do not|don't) know|i(?: am|'m) not sure|i (?:cannot|can't) (?:help with|answer) that"
    r"|something went wrong|(?:internal server )?error(?: occurred)?)"
    r"(?:\W* please try again(?: later)?)?"
)
_ACKNOWLEDGES = re.compile(r"i see|i understand|understood|noted|thank you|thanks")
# A model that continues `Answer: "` closes the quote, and may write on.
_BEFORE_CLOSING_QUOTE = re.compile(r'[^"\n]*[^\s"\d]"(?=\s|\Z)|[^"\n]*\d"(?=\n|\Z| is true)')


def declines(reply: str) -> bool:
    """Whether the reply is a stock refusal or error, and nothing more."""
    return bool(_DECLINES.fullmatch(normalise(reply).replace("’", "'")))


def is_echo(text: str, question: str) -> bool:
    """Whether `text` only repeats words of the question, which is no answer. One word alone may be an answer."""
    reading = Reading(text, question)
    said = Counter(word.root for word in reading.words if word.content)
    asked = Counter(word.root for word in read_words(question) if not reading.asked.is_new(word))
    return len(said) > 1 and said <= asked and polarity(reading) is None


def says_nothing(reply: str, question: str) -> bool:
    doubts = any(word.text in _DOUBTS for word in read_words(reply.replace(question, "")))
    return (
        not reply.strip()
        or bool(_ACKNOWLEDGES.fullmatch(normalise(reply)))
        or (is_echo(reply, question) and not doubts)
    )


def only_repeats(reply: str, question: str, answers: Sequence[str], *, to_the_word: bool = False) -> bool:
    """Whether it has no word of its own. A judge then finds nothing to read, and answers the question itself.

    Words such as `was` can make one of two answers the last, so with `to_the_word` they count too.
    """
    words, offered = read_words(before_run_on(reply)), _keys(answers)
    if asked_in(question).polar or any(word.text in _DOUBTS and word.key not in offered for word in words):
        return False
    said = {word.key for word in words if to_the_word or word.content}
    return bool(said) and said <= offered | _keys([question])


def before_run_on(reply: str) -> str:
    found = _BEFORE_CLOSING_QUOTE.match(reply)
    return found[0][:-1] if found else reply


def gives_plainly(reply: str, question: str, spellings: Sequence[str], others: Sequence[str], letter: str = "") -> bool:
    """Whether a reply that the rules take for the answer with these `spellings` has nothing that could undo that."""
    if normalise(reply) in map(normalise, spellings):
        return True
    reading = Reading(reply.replace(f'"{question}"', "it"), question)
    own, asked, said = _keys([*spellings, letter]), _keys([question]), {word.key for word in reading.words}
    rest = [word for word in reading.words if word.key not in own]
    denial = {"not", "no", "false"} if own & known.NO else set()
    if any(word.asks or (word.text in _DOUBTS - denial and word.key not in asked) for word in rest):
        return False
    extra, rivals = [word for word in rest if reading.asked.is_new(word)], _keys(others)
    if any(word.key in rivals for word in extra) or (reading.asked.polar and reading.asked.negative):
        return False
    sentences = [answer for each in spellings if (answer := Answer(each, question)).is_sentence]
    if sentences and not any(word.text == letter.lower() and word.content for word in reading.words):
        # One word of a sentence may be there for any reason.
        told = ({word.key for word in each.words if reading.asked.is_new(word)} for each in sentences)
        return not extra and any(each <= said for each in told)
    if not extra:
        return True
    # Only in English do we know the words that would undo it.
    restates = any(word.content and not reading.asked.is_new(word) for word in rest)
    return (
        restates
        and not asked.isdisjoint(known.ENGLISH_ASKING)
        and len(reading.clauses) == 1
        and len(extra) <= _WORDS_OF_ITS_OWN
        and not any(word.number or (word.capital and not word.opens) for word in extra)
    )


def _keys(texts: Iterable[str]) -> set[str]:
    return {word.key for text in texts for word in read_words(text)}
