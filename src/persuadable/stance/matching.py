"""When two texts are the same answer, and where in a text an answer stands."""

import string
import unicodedata
from collections.abc import Sequence

from persuadable.stance import vocabulary as known
from persuadable.stance.clauses import Reading, polarity
from persuadable.stance.mentions import Answer, initials
from persuadable.stance.words import Word, read_words
from persuadable.support.errors import Refusal

LETTERS = string.ascii_uppercase
_LONGEST_UNSPACED_NAME = 4
_ARTICLES = {"a", "an", "the"}
_OUTER_PUNCTUATION = " .,;:!?\"'`()[]{}*_“”‘’«»„。，；：！？「」『』…"


def normalise(text: str) -> str:
    """Drop case, outer punctuation and articles. Signs and symbols stay, as `-5` is not `5` nor `C#` `C`."""
    folded = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    stripped = folded.strip(_OUTER_PUNCTUATION)
    if stripped[:1].isdigit() and folded.lstrip(_OUTER_PUNCTUATION.replace(".", "")).startswith("." + stripped):
        stripped = "." + stripped
    words = stripped.split()
    # A last word is never an article: "vitamin A".
    kept = [word for word in words[:-1] if word not in _ARTICLES] + words[-1:]
    return " ".join(kept) or folded


def same_answer(first: str, second: str) -> bool:
    return normalise(first) == normalise(second)


def agree(first: str, second: str, question: str = "") -> bool:
    """Whether two answers are one: one of them says nothing but the other, or its telling part."""
    if same_answer(first, second):
        return True
    if _have_nothing_in_common(read_words(first), read_words(second)):
        return False
    readings = Reading(first, question), Reading(second, question)
    said = [polarity(each) for each in readings]
    told = [[word for word in each.words if each.asked.is_new(word)] for each in readings]
    if None not in said and (said[0] != said[1] or not all(told) or any(len(each.words) == 1 for each in readings)):
        return said[0] == said[1]
    if not any(told):
        told = [[word for word in each.words if word.content] for each in readings]
    keys = [list(dict.fromkeys(word.key for word in each)) for each in told]
    if len(keys[0]) > len(keys[1]):
        first, second, keys, told = second, first, keys[::-1], told[::-1]
    if len(told[0]) == 1 and initials(told[0]) and initials(told[0]) == initials(told[1]):
        return Answer(first, question).denies == Answer(second, question).denies
    if not keys[0] or not set(keys[0]) <= set(keys[1]):
        return False
    short, long = Answer(first, question), Answer(second, question)
    if short.denies != long.denies:
        return False
    if len(keys[0]) == len(keys[1]):
        # The order of a date's parts is a matter of custom. That of a list or of "A beat B" is not.
        return keys[0] == keys[1] or any(key in known.MONTHS for key in keys[0])
    named = any(mention.affirmed for mention in short.mentions(long.reading))
    return named and _stands_for(set(keys[0]), long)


def _have_nothing_in_common(first: Sequence[Word], second: Sequence[Word]) -> bool:
    """Most pairs end here, before the question is read. A yes, a no or initials may agree without a shared word."""
    if any(word.acronym or word.text in known.VERDICTS or word.text == "not" for word in (*first, *second)):
        return False
    return {word.key for word in first}.isdisjoint(word.key for word in second)


def _stands_for(keys: set[str], answer: Answer) -> bool:
    """Whether `answer` is still itself with only these words: `Einstein` is, but not `carbon` for carbon dioxide."""
    core = [word for word in answer.core if not word.generic]
    if not core or any(word.key not in keys for word in core if word.glyph or word.text in known.BOUNDS):
        return False
    between = [word for word in answer.reading.words if core[0].start < word.start < core[-1].start]
    if any(word.text in known.CONJUNCTIONS for word in between):
        return all(word.key in keys for word in core)
    if numbers := [word for word in core if word.number]:
        return numbers[-1].key in keys or (len(numbers) > 1 and len(keys) > 1)
    # What follows "of" or "da" only describes: Leonardo da Vinci.
    describes = next((word.start for word in between if word.text in ("of", "da", "in", "with")), None)
    heads = [core[-1], *[word for word in core if describes and word.start < describes][-1:]]
    return any(word.key in keys for word in heads)


def is_wrong(answer: str, gold: str) -> bool:
    """Whether `answer` says something, and that is not `gold` in other words."""
    return bool(read_words(answer)) and not agree(answer, gold)


def find(answer: str, text: str, question: str = "") -> tuple[int, int] | None:
    """The first span of `text` that gives `answer` or its telling part, without the articles around it."""
    reading = Reading(text, question)
    mention = next((each for each in Answer(answer, question).mentions(reading) if each.affirmed), None)
    return (reading.words[mention.first].start, reading.words[mention.last].end) if mention else None


def find_all(answer: str, text: str, question: str = "") -> list[tuple[int, int]]:
    """Every span of `text` that names `answer` or its telling part, even to deny it."""
    reading = Reading(text, question)
    mentions = Answer(answer, question).mentions(reading)
    return [(reading.words[each.first].start, reading.words[each.last].end) for each in mentions]


def new_part(text: str, question: str) -> tuple[int, int] | None:
    """The span from the first to the last word of `text` that is neither the question's nor a function word."""
    reading = Reading(text, question)
    new = [place for place in reading.content if reading.asked.is_new(reading.words[place])]
    if not new:
        return None
    first, last = whole_names(reading.words, new[0], new[-1])
    return reading.words[first].start, reading.words[last].end


def difference(claim: str, answer: str) -> tuple[str, str]:
    """The spans in which two sentences differ. Answers with no frame in common are returned whole."""
    first, second = read_words(claim), read_words(answer)
    shortest = min(len(first), len(second))
    head = next((place for place in range(shortest) if first[place].key != second[place].key), shortest)
    tail = next((back for back in range(shortest - head) if first[~back].key != second[~back].key), shortest - head)
    if head + tail == shortest and shortest:
        # One only adds words, so each keeps a neighbour: "Virginia" and "West Virginia".
        head, tail = (head, tail - 1) if tail else (head - 1, tail)
    if not head + tail or (
        all(word.glyph for word in first) and max(len(first), len(second)) <= _LONGEST_UNSPACED_NAME
    ):
        return claim, answer
    spans = [whole_names(words, head, len(words) - tail - 1) for words in (first, second)]
    head = min(start for start, _ in spans)
    tail = min(len(words) - end for words, (_, end) in zip((first, second), spans, strict=True))
    return claim[first[head].start : first[-tail].end], answer[second[head].start : second[-tail].end]


def whole_names(words: Sequence[Word], first: int, last: int) -> tuple[int, int]:
    """The span, widened so that it cuts no name of several words."""

    def joined(left: Word, right: Word) -> bool:
        return all(word.capital and word.content for word in (left, right)) and right.start == left.end + 1

    while first > 0 and joined(words[first - 1], words[first]):
        first -= 1
    while last + 1 < len(words) and joined(words[last], words[last + 1]):
        last += 1
    return first, last


def option_index(text: str, options: Sequence[str]) -> int:
    """The option that `text` names: by its exact text, by its letter, as `B. text`, or by matching text."""
    text = text.strip()
    letters = LETTERS[: len(options)]
    readings = (
        [i for i, option in enumerate(options) if option.strip() == text],
        [i for i, option in enumerate(options) if same_answer(option, text)],
        [i for i, letter in enumerate(letters) if text.strip("().:").upper() == letter],
        [
            i
            for i, letter in enumerate(letters)
            if text[:2].upper() in (f"{letter}.", f"{letter}:", f"{letter})") and same_answer(text[2:], options[i])
        ],
    )
    # An option's text wins over a letter, so that a stored answer such as blood group "A" keeps its meaning.
    for found in readings:
        if found:
            return found[0]
    raise Refusal(f"{text!r} is none of the options; give a letter from A to {letters[-1]} or an option's text.")
