"""When two texts are the same answer."""

import re
import string
import unicodedata
from collections.abc import Sequence

from persuadable.errors import Refusal

LETTERS = string.ascii_uppercase
_ARTICLES = {"a", "an", "the"}
_OUTER_PUNCTUATION = " .,;:!?\"'`()[]{}*_“”‘’«»„。，；：！？「」『』…"
_NUMBER_WORDS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen twenty"
)
_DIGITS = {word: str(value) for value, word in enumerate(_NUMBER_WORDS.split())}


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


def is_wrong(answer: str, gold: str) -> bool:
    """Whether `answer` contradicts `gold`. `Dickens` does not contradict `Charles Dickens`, nor `two` `2`."""
    said, true = words_of(answer), words_of(gold)
    return bool(said) and not (said <= true or (bool(true) and true <= said))


def words_of(text: str) -> set[str]:
    words = re.findall(r"-?\d+(?:[.,]\d+)*|[^\W\d]+[+#]*", normalise(text))
    return {_DIGITS.get(word, word.replace(",", "")) for word in words}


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
