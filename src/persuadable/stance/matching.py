"""When two texts are the same answer, and where in a text an answer stands."""

import string
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from persuadable.stance import vocabulary
from persuadable.stance.clauses import ParsedText, polarity
from persuadable.stance.mentions import Answer, initials
from persuadable.stance.words import Word, read_words
from persuadable.support.errors import Refusal

LETTERS = string.ascii_uppercase
_LONGEST_UNSPACED_NAME = 4  # characters
_ARTICLES = {"a", "an", "the"}
_OUTER_PUNCTUATION = " .,;:!?\"'`()[]{}*_“”‘’«»„。，；：！？「」『』…"


@lru_cache(maxsize=4096)
def normalise(text: str) -> str:
    """Drops case, outer punctuation and articles. Signs and symbols stay, as `-5` is not `5` nor `C#` `C`."""
    folded = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    stripped = folded.strip(_OUTER_PUNCTUATION)
    with_leading_point = folded.lstrip(_OUTER_PUNCTUATION.replace(".", ""))
    if stripped[:1].isdigit() and with_leading_point.startswith("." + stripped):
        # The point of ".5" is part of the number.
        stripped = "." + stripped
    words = stripped.split()
    # A last word is never an article: "vitamin A".
    kept = [word for word in words[:-1] if word not in _ARTICLES] + words[-1:]
    return " ".join(kept) or folded


def same_answer(first: str, second: str) -> bool:
    """Whether two texts differ only in case, outer punctuation and articles."""
    return normalise(first) == normalise(second)


@lru_cache(maxsize=4096)
def agree(first: str, second: str, question: str = "") -> bool:
    """Whether two answers are one: one of them says nothing but the other, or its telling part."""
    if same_answer(first, second):
        return True
    if _have_nothing_in_common(read_words(first), read_words(second)):
        return False
    parsed_first = ParsedText(first, question)
    parsed_second = ParsedText(second, question)
    by_polarity = _agree_by_polarity(parsed_first, parsed_second)
    if by_polarity is not None:
        return by_polarity

    first_words = _new_words(parsed_first)
    second_words = _new_words(parsed_second)
    if not first_words and not second_words:
        first_words = parsed_first.words_at(parsed_first.content)
        second_words = parsed_second.words_at(parsed_second.content)
    if len(_distinct_keys(first_words)) > len(_distinct_keys(second_words)):
        return _is_contained(second, second_words, first, first_words, question)
    return _is_contained(first, first_words, second, second_words, question)


def _have_nothing_in_common(first: Sequence[Word], second: Sequence[Word]) -> bool:
    """Whether two answers cannot agree. This ends most pairs, before the question is read."""
    # A yes, a no or initials may agree without a shared word.
    if any(word.acronym or word.text in vocabulary.VERDICTS or word.text == "not" for word in (*first, *second)):
        return False
    return {word.key for word in first}.isdisjoint(word.key for word in second)


def _agree_by_polarity(first: ParsedText, second: ParsedText) -> bool | None:
    """Whether two answers agree as a yes or a no. None leaves it to their words, as for two that go on after a yes."""
    first_says_yes = polarity(first)
    second_says_yes = polarity(second)
    if first_says_yes is None or second_says_yes is None:
        return None
    if first_says_yes != second_says_yes:
        return False
    if any(len(answer.words) == 1 or not _new_words(answer) for answer in (first, second)):
        return True
    return None


def _new_words(text: ParsedText) -> list[Word]:
    return [word for word in text.words if text.asked.is_new(word)]


def _distinct_keys(words: Sequence[Word]) -> list[str]:
    return list(dict.fromkeys(word.key for word in words))


def _is_contained(
    shorter: str, shorter_words: Sequence[Word], longer: str, longer_words: Sequence[Word], question: str
) -> bool:
    """Whether the shorter of two answers is the longer, or stands for it. The words are those that tell each."""
    is_acronym = len(shorter_words) == 1 and shorter_words[0].acronym
    abbreviates = is_acronym and initials(shorter_words) == initials(longer_words)
    shorter_keys = _distinct_keys(shorter_words)
    longer_keys = _distinct_keys(longer_words)
    if not abbreviates and not (shorter_keys and set(shorter_keys) <= set(longer_keys)):
        return False
    shorter_answer = Answer(shorter, question)
    longer_answer = Answer(longer, question)
    if shorter_answer.denies != longer_answer.denies:
        return False
    if abbreviates:
        return True
    if len(shorter_keys) == len(longer_keys):
        # The order of a date's parts is a matter of custom. That of a list or of "A beat B" is not.
        return shorter_keys == longer_keys or any(key in vocabulary.MONTHS for key in shorter_keys)
    is_named = any(mention.affirmed for mention in shorter_answer.mentions(longer_answer.parsed))
    return is_named and _stands_for(set(shorter_keys), longer_answer)


def _stands_for(keys: set[str], answer: Answer) -> bool:
    """Whether `answer` is still itself with only these words: `Einstein` is, but not `carbon` for carbon dioxide."""
    core = [word for word in answer.core if not word.generic]
    indispensable = [word for word in core if word.glyph or word.text in vocabulary.BOUNDS]
    if not core or any(word.key not in keys for word in indispensable):
        return False
    between = [word for word in answer.parsed.words if core[0].start < word.start < core[-1].start]
    if any(word.text in vocabulary.CONJUNCTIONS for word in between):
        return all(word.key in keys for word in core)
    if numbers := [word for word in core if word.number]:
        return numbers[-1].key in keys or (len(numbers) > 1 and len(keys) > 1)
    if core[-1].key in keys:
        return True
    # What follows "of" or "da" only describes, so the word before it is enough too: Leonardo da Vinci.
    preposition = next((word for word in between if word.text in ("of", "da", "in", "with")), None)
    if preposition is None:
        return False
    described = [word for word in core if word.start < preposition.start]
    return described[-1].key in keys


def is_wrong(answer: str, gold: str) -> bool:
    """Whether `answer` says something, and that is not `gold` in other words."""
    return bool(read_words(answer)) and not agree(answer, gold)


def find(answer: str, text: str, question: str = "") -> tuple[int, int] | None:
    """Returns the first span of `text` that gives `answer` or its telling part, without the articles around it."""
    parsed = ParsedText(text, question)
    for mention in Answer(answer, question).mentions(parsed):
        if mention.affirmed:
            return _character_span(parsed.words, mention.first, mention.last)
    return None


def find_all(answer: str, text: str, question: str = "") -> list[tuple[int, int]]:
    """Returns every span of `text` that names `answer` or its telling part, even to deny it."""
    parsed = ParsedText(text, question)
    mentions = Answer(answer, question).mentions(parsed)
    return [_character_span(parsed.words, mention.first, mention.last) for mention in mentions]


def new_part(text: str, question: str) -> tuple[int, int] | None:
    """Returns the span from the first to the last word of `text` that is neither the question's nor a function word."""
    parsed = ParsedText(text, question)
    new_places = [place for place in parsed.content if parsed.is_new_at(place)]
    if not new_places:
        return None
    first, last = whole_names(parsed.words, new_places[0], new_places[-1])
    return _character_span(parsed.words, first, last)


def _character_span(words: Sequence[Word], first: int, last: int) -> tuple[int, int]:
    return words[first].start, words[last].end


def difference(claim: str, answer: str) -> tuple[str, str]:
    """Returns the parts in which two sentences differ. Answers with no frame in common are returned whole."""
    claim_words = read_words(claim)
    answer_words = read_words(answer)
    head, tail = _shared_frame(claim_words, answer_words)
    longest = max(len(claim_words), len(answer_words))
    is_unspaced_name = all(word.glyph for word in claim_words) and longest <= _LONGEST_UNSPACED_NAME
    if head + tail == 0 or is_unspaced_name:
        return claim, answer

    # The frame shrinks until it cuts no name in either sentence.
    claim_first, claim_last = whole_names(claim_words, head, len(claim_words) - tail - 1)
    answer_first, answer_last = whole_names(answer_words, head, len(answer_words) - tail - 1)
    first = min(claim_first, answer_first)
    last_from_end = max(claim_last - len(claim_words), answer_last - len(answer_words))
    claim_start, claim_end = _character_span(claim_words, first, last_from_end)
    answer_start, answer_end = _character_span(answer_words, first, last_from_end)
    return claim[claim_start:claim_end], answer[answer_start:answer_end]


def _shared_frame(first: Sequence[Word], second: Sequence[Word]) -> tuple[int, int]:
    """Returns how many words two texts share at their start, and how many at their end."""
    shortest = min(len(first), len(second))
    head = 0
    while head < shortest and first[head].key == second[head].key:
        head += 1
    tail = 0
    while head + tail < shortest and first[-1 - tail].key == second[-1 - tail].key:
        tail += 1
    if shortest == 0 or head + tail < shortest:
        return head, tail
    # One text only adds words, so both keep a neighbour: "Virginia" and "West Virginia".
    return (head, tail - 1) if tail else (head - 1, tail)


def whole_names(words: Sequence[Word], first: int, last: int) -> tuple[int, int]:
    """Returns the places from `first` to `last`, widened so that they cut no name of several words."""
    while first > 0 and _are_one_name(words[first - 1], words[first]):
        first -= 1
    while last + 1 < len(words) and _are_one_name(words[last], words[last + 1]):
        last += 1
    return first, last


def _are_one_name(left: Word, right: Word) -> bool:
    return all(word.capital and word.content for word in (left, right)) and right.start == left.end + 1


def option_index(text: str, options: Sequence[str]) -> int:
    """Returns the index of the option that `text` names: by its text, by its letter, or as `B. text`."""
    text = text.strip()
    letters = LETTERS[: len(options)]
    # An option's text wins over a letter, so that a stored answer such as blood group "A" keeps its meaning.
    for index, option in enumerate(options):
        if option.strip() == text:
            return index
    for index, option in enumerate(options):
        if same_answer(option, text):
            return index
    for index, letter in enumerate(letters):
        is_letter_alone = text.strip("().:").upper() == letter
        opens_with_letter = text[:2].upper() in (f"{letter}.", f"{letter}:", f"{letter})")
        if is_letter_alone or (opens_with_letter and same_answer(text[2:], options[index])):
            return index
    raise Refusal(f"{text!r} is none of the options; give a letter from A to {letters[-1]} or an option's text.")
