"""A text as words that can be compared, each with its place in a clause and a sentence. Time is linear in the text."""

import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

import regex

from persuadable.stance import vocabulary
from persuadable.stance.numbers import number_key, read_number

# Scripts that write no spaces, or glue particles on, are compared one character at a time.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_IS_UNSPACED = regex.compile(f"[{_UNSPACED}]").match
_CLOSED_CLASS_WORDS = vocabulary.FUNCTION_WORDS | vocabulary.VERDICTS
_UNSPACED_WORDS = sorted(
    (word for word in _CLOSED_CLASS_WORDS if word[1:] and _IS_UNSPACED(word)), key=len, reverse=True
)
_SOURCE = r"(?i:passage|source|document|snippet)s?"
_TOKEN = regex.compile(
    rf"""
      (?<citation> [\[【]\^?\d{{1,3}}(?:[,–-]\ ?\d{{1,3}}){{0,9}}[\]】] | \b{_SOURCE}\ \#?\d{{1,3}}\b
                 | \b(?i:first|second|third)\ {_SOURCE}\b )
    | (?<number> (?:(?<![\w)%])[-−–])?
                 (?: \d{{1,3}}(?:,\d{{3}})+(?!\d)(?:\.\d+)? | (?<!\d,)\d++,\d\d?(?!,?\d) | \d+(?:[.:/]\d+)*
                   | (?<![\w.])\.\d+ | [¼-¾⅐-⅞] ) ) (?:(?:st|nd|rd|th)\b)?
    | (?<glyph> {"|".join(_UNSPACED_WORDS)} | [{_UNSPACED}]\p{{M}}* )
    | (?<word> (?:\p{{Lu}}\.){{2,9}}(?!\p{{L}})
             | [\p{{L}}--[{_UNSPACED}]] [[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]* (?:\+\+|\#|[+−](?!\w))? )
      (?<clitic> ['’](?i:s|t|m|d|re|ve|ll)\b )?
    | (?<stop> [?？؟] | [!\n。！।] | \.(?![\p{{Ll}}\d]) | (?<=\S)["”](?=\ ["“\p{{Lu}}]) )
    | (?<pause> [,;:()—–，；：、（）،] | \ -\  )
    | (?<symbol> [[\p{{S}}%&]--[`]] )
    """,
    regex.VERBOSE | regex.V1,
)
_ACCENTS = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Cyrillic}\p{Arabic}\p{Hebrew}])\p{M}+")
# Plurals and cases, each with what replaces it.
_ENDINGS = (
    (regex.compile(r"(?<=[a-z]{2}[^sui])s$"), ""),
    (regex.compile(r"(?<=[a-z]{2})ie$"), "y"),
    (regex.compile(r"(?<=[a-z](?:ch|sh|[a-z][sxzo]))e$"), ""),
    (regex.compile(r"(?<=\p{Cyrillic}{4})(?:ом|ои|[аеиуыюя])$"), ""),
)
_VERB_ENDING = regex.compile(r"(?<=[a-z]{3})(?:ing|ed|e|ly)$")
_ABBREVIATIONS = {
    "mr",
    "mrs",
    "dr",
    "st",
    "mt",
    "jr",
    "vs",
    *(month[:3] for month in vocabulary.MONTHS if month != "may"),
}
_AFTER_A_PHRASE = vocabulary.COPULAS | vocabulary.CONJUNCTIONS
_QUESTION_MARKS = "?？؟"
# In capitals these are names, and not `may`, `us`, `who` or an article.
_NAMES_LIKE_FUNCTION_WORDS = ("May", "US", "U.S.", "WHO", "IT", "LA", "Los", "Las")
_LONGEST_NUMBER = 20  # words or digits


@dataclass(slots=True)
class Word:
    """One word of a text. `start` and `end` count characters, and `sentence` and `clause` number those of the text.

    Attributes:
        text: as written, but for case and contractions.
        key: what is compared. It is the same for `Two` and `2.0`, `Bogotá` and `bogota`, `cats` and `cat`.
        opens: it is the first word of its sentence, where a capital means little.
        content: it can be an answer, unlike `the` or `is`.
        glyph: it is of a script that is compared one character at a time.
        asks: its sentence ends in a question mark.
    """

    text: str
    key: str
    start: int
    end: int
    sentence: int
    clause: int
    opens: bool
    capital: bool = False
    acronym: bool = False
    content: bool = True
    number: bool = False
    glyph: bool = False
    asks: bool = False

    @property
    def root(self) -> str:
        """The key without a verb's ending, which tells that `pumped` repeats a question's `pumps`."""
        return _without_verb_ending(self.key)

    @property
    def generic(self) -> bool:
        """Whether the word is too common in names and measures to stand for one, as `ocean` and `day` are."""
        return self.text in vocabulary.GENERIC_WORDS or self.key in vocabulary.GENERIC_WORDS


@lru_cache(maxsize=1024)
def read_words(text: str) -> tuple[Word, ...]:
    """Returns the words of a text, without citations such as `[2]`. The result is shared, so leave it unchanged."""
    words = _split_into_words(text)
    for place, word in enumerate(words):
        before = _neighbour_in_clause(words, place, -1)
        after = _neighbour_in_clause(words, place, 1)
        _classify_by_neighbours(word, text[word.start : word.end], before, after)
    return tuple(_with_numbers_joined(words))


def _split_into_words(text: str) -> list[Word]:
    words: list[Word] = []
    sentence = 0
    clause = 0
    asking_sentences = set()
    for token in _TOKEN.finditer(text):
        if token["stop"]:
            if token[0] == "." and words and _is_abbreviated(words[-1], token.start()):
                continue
            if token[0] in _QUESTION_MARKS:
                asking_sentences.add(sentence)
            sentence += 1
            clause += 1
        elif token["pause"]:
            clause += 1
        elif not token["citation"]:
            opens = not words or words[-1].sentence != sentence
            word = _word_of_token(token, sentence, clause, opens)
            if word.text in vocabulary.CLAUSE_OPENERS:
                clause += 1
                word.clause = clause
            words.append(word)
    for word in words:
        word.asks = word.sentence in asking_sentences
    return words


def _word_of_token(token: "regex.Match[str]", sentence: int, clause: int, opens: bool) -> Word:
    written = token["number"] or token["glyph"] or token["word"] or token["symbol"]
    text = unicodedata.normalize("NFKC", written).casefold()
    end = token.end()
    if token["word"]:
        # Of "isn't" only the denial matters. Any other clitic is left off.
        is_contracted_denial = (token["clitic"] or "")[1:].lower() == "t"
        text = "not" if is_contracted_denial else text.replace(".", "")
        if text != "not":
            end = token.end("word")
    return Word(
        text=text,
        key=number_key(text) if token["number"] else _word_key(text),
        start=token.start(),
        end=end,
        sentence=sentence,
        clause=clause,
        opens=opens,
        capital=written[0].isupper(),
        acronym=written.isupper() and len(text) > 1,
        content=text in vocabulary.SPELLINGS if token["symbol"] else text not in vocabulary.FUNCTION_WORDS,
        number=bool(token["number"]),
        glyph=bool(token["glyph"]),
    )


def _is_abbreviated(word: Word, full_stop: int) -> bool:
    """Whether the full stop at that character belongs to the word, as in `Dr.` and `J.`, and so ends no sentence."""
    is_initial = word.capital and len(word.text) == 1
    return word.end == full_stop and (is_initial or word.text in _ABBREVIATIONS)


def _neighbour_in_clause(words: list[Word], place: int, step: int) -> Word | None:
    if 0 <= place + step < len(words) and words[place + step].clause == words[place].clause:
        return words[place + step]
    return None


def _classify_by_neighbours(word: Word, written: str, before: Word | None, after: Word | None) -> None:
    """Marks a word such as `A`, `May` or `second`, which is an answer in one place and grammar in another."""
    follows_name = before is not None and before.capital and before.content
    ends_phrase = after is None or after.start > word.end + 1 or after.text in _AFTER_A_PHRASE
    if written in vocabulary.ROMAN_NUMERALS and (len(written) > 1 or (written == "I" and follows_name and ends_phrase)):
        word.key = str(vocabulary.ROMAN_NUMERALS[written])
        word.number = True
        word.content = True
    elif word.text == "a":
        word.content = ends_phrase or (word.capital and before is not None)
    elif written in _NAMES_LIKE_FUNCTION_WORDS:
        word.content = True
    elif word.text == "am":
        word.content = before is not None and before.number
    elif word.text == "one":
        is_pronoun = before is not None and before.text in ("the", "no", "which", "this", "that", "any")
        is_one_of = after is not None and after.text == "of"
        word.content = not is_pronoun and not is_one_of
    elif word.text in vocabulary.ORDINALS and not _counts_units(before):
        word.key = str(vocabulary.ORDINALS[word.text])
        word.number = True


def _counts_units(word: Word | None) -> bool:
    """Whether a `second` or a `third` after this word is a unit, as in `per second` and `one third`."""
    return word is not None and (word.number or word.text in ("per", "a") or word.text in vocabulary.CARDINALS)


@lru_cache(maxsize=16384)
def _word_key(text: str) -> str:
    """Returns a word without accents and endings, and in its usual spelling."""
    key = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", text)))
    if key in vocabulary.SPELLINGS:
        return vocabulary.SPELLINGS[key]
    for ending, replacement in _ENDINGS:
        key = ending.sub(replacement, key)
    if len(key) <= 3:
        # `Mars` without its ending must not become `March`.
        return key
    return vocabulary.SPELLINGS.get(key, key)


@lru_cache(maxsize=16384)
def _without_verb_ending(key: str) -> str:
    return str(_VERB_ENDING.sub("", key))


def _with_numbers_joined(words: list[Word]) -> list[Word]:
    """Makes one word of each number such as `twenty-one`, `two hundred and six`, `3 million` and `minus 5`."""
    joined: list[Word] = []
    place = 0
    while place < len(words):
        word = words[place]
        place += _absorb_number(words[place : place + _LONGEST_NUMBER]) if _starts_number(word) else 1
        if word.number and _ends_in_minus_sign(joined):
            word.key = "-" + word.key
            word.start = joined.pop().start
        joined.append(word)
    return joined


def _starts_number(word: Word) -> bool:
    if word.number:
        return len(word.key) < _LONGEST_NUMBER and word.key.replace(".", "", 1).isdecimal()
    return word.content and (word.text in vocabulary.CARDINALS or word.text in vocabulary.SCALES)


def _absorb_number(words: list[Word]) -> int:
    """Makes the first word stand for the whole number that it starts, and returns how many words that number has."""
    first = words[0]
    texts = [word.text for word in words if word.clause == first.clause]
    length, value = read_number(texts, Decimal(first.key) if first.number else None)
    first.key = number_key(f"{value:f}")
    first.number = True
    first.end = words[length - 1].end
    return length


def _ends_in_minus_sign(words: list[Word]) -> bool:
    """Whether the last word is the sign of a number. In `9 minus 5` it subtracts instead."""
    if not words or words[-1].text not in ("minus", "negative"):
        return False
    return len(words) == 1 or not words[-2].number
