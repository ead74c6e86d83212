"""Where a text names an answer, whole or by its telling part, and whether it denies it there."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from persuadable.stance import vocabulary
from persuadable.stance.clauses import ParsedText
from persuadable.stance.words import Word, read_words

_BACKWARDS = -1
_FORWARDS = 1
_LONGEST_PHRASE = 4  # words


@dataclass(frozen=True)
class Mention:
    """The words of a text, from `first` to `last`, that name an answer.

    Attributes:
        affirmed: the text takes it as the answer does: plainly, or denied where the answer is a denial.
        whole: all of the answer is there.
    """

    first: int
    last: int
    affirmed: bool
    whole: bool = True


class Answer:
    """An answer, and the words that tell it from its rivals and from the question.

    Attributes:
        words: its content words.
        core: those of them that answer the question, as `Paris` does in `The capital is Paris, on the Seine`.
        denies: the core is denied, as in `It is not oven safe`.
    """

    def __init__(self, text: str, question: str = "", rivals: Sequence[str] = ()) -> None:
        self.parsed = parsed = ParsedText(text, question)
        self.words = parsed.words_at(parsed.content)
        rival_keys = {word.key for rival in rivals for word in read_words(rival) if word.content}
        new_places = [place for place in parsed.content if parsed.is_new_at(place)]
        distinct_places = [place for place in new_places if parsed.words[place].key not in rival_keys]
        core_places = _core_places(parsed, distinct_places or new_places)
        self.core = parsed.words_at(core_places)
        self.denies = any(parsed.denied[place] for place in core_places or parsed.content[:1])
        has_grammar = any(not word.content and not word.capital for word in parsed.words[1:])
        self.is_sentence = len(parsed.words) > 3 and has_grammar
        self._sufficient_keys = self._find_sufficient_keys(rival_keys)
        self._index_of_key: dict[str, int] = {}
        for index, word in enumerate(self.words):
            self._index_of_key.setdefault(word.key, index)

    def _find_sufficient_keys(self, rival_keys: set[str]) -> set[str]:
        """Returns the words of which one names the answer: a number, any part of a name, or the end of a phrase."""
        specific = [word for word in self.core if not word.generic]
        if not specific:
            has_specific_word = any(not word.generic and word.key not in rival_keys for word in self.words)
            if has_specific_word and not self.is_sentence:
                return set()
            return {word.key for word in self.core}
        if numbers := {word.key for word in specific if word.number}:
            if not self.is_sentence:
                return numbers
            return numbers | {word.key for word in specific if word.capital and word.key not in vocabulary.MONTHS}
        if all(word.capital or word.glyph for word in specific):
            return {word.key for word in specific}
        ends_of_phrases = {word.key for word, following in pairwise(specific) if following.start > word.end + 1}
        return ends_of_phrases | {specific[-1].key}

    def mentions(self, text: ParsedText) -> list[Mention]:
        """Returns where a text names this answer, in the text's order. Words that only repeat the question do not."""
        mentions = [*self._whole_mentions(text), *self._mentions_by_initials(text)]
        covered = {place for mention in mentions for place in range(mention.first, mention.last + 1)}
        mentions += [mention for mention in self._partial_mentions(text) if mention.first not in covered]
        kept = [
            mention
            for mention in mentions
            if not text.echoes(mention.first, mention.last) and not self._is_part_of_another_name(text, mention)
        ]
        return sorted(kept, key=lambda mention: mention.first)

    def _whole_mentions(self, text: ParsedText) -> Iterator[Mention]:
        """Yields each place where all the answer's content words stand in a row."""
        if self.words:
            for places in _runs_of(self.words, text, text.content):
                yield Mention(places[0], places[-1], self._is_affirmed(text, places))
        else:
            # An answer such as "The Who" or "+" has no content word, so all its words count.
            for places in _runs_of(self.parsed.words, text, range(len(text.words))):
                yield Mention(places[0], places[-1], affirmed=True)

    def _mentions_by_initials(self, text: ParsedText) -> Iterator[Mention]:
        """Yields each place where `U.S.` names the United States, or the other way round."""
        own_initials = initials(self.words)
        if not own_initials:
            return
        for places in _new_names(text):
            only_one_is_abbreviated = (len(places) == 1) != (len(self.words) == 1)
            if only_one_is_abbreviated and initials(text.words_at(places)) == own_initials:
                yield Mention(places[0], places[-1], affirmed=text.denied[places[0]] == self.denies)

    def _is_affirmed(self, text: ParsedText, places: Sequence[int]) -> bool:
        """Whether the text denies the answer's core at these places exactly if the answer itself does."""
        core_keys = {word.key for word in self.core}
        core_places = [place for place in places if text.words[place].key in core_keys]
        return any(text.denied[place] for place in core_places or places[:1]) == self.denies

    def _partial_mentions(self, text: ParsedText) -> Iterator[Mention]:
        """Yields each place where enough of the answer stands to name it, as `Curie` does for Marie Curie."""
        core_keys = {word.key for word in self.core if not word.generic} or {word.key for word in self.core}
        for run in self._runs_of_own_words(text):
            keys = {text.words[place].key for place in run}
            if not keys & self._sufficient_keys or self._has_too_few_glyphs(keys, core_keys):
                continue
            core_places = [place for place in run if text.words[place].key in core_keys]
            if not core_places or any(self._is_replaced(text, run, keys, step) for step in (_BACKWARDS, _FORWARDS)):
                continue
            shown = core_places if self.is_sentence else [place for place in run if text.is_new_at(place)]
            yield Mention(shown[0], shown[-1], self._is_affirmed(text, core_places), whole=False)

    def _runs_of_own_words(self, text: ParsedText) -> Iterator[list[int]]:
        """Yields the places of each unbroken run of the answer's content words, within one sentence."""

        def sentence_if_own(place: int) -> int | None:
            word = text.words[place]
            return word.sentence if word.key in self._index_of_key else None

        for sentence, run in groupby(text.content, sentence_if_own):
            if sentence is not None:
                yield list(run)

    def _has_too_few_glyphs(self, keys: set[str], core_keys: set[str]) -> bool:
        """Whether too little of a name in characters is there. It takes two of them, and half of the name."""
        if not self.core or not all(word.glyph and not word.number for word in self.core):
            return False
        return len(keys & core_keys) < min(len(core_keys), max(2, len(core_keys) / 2))

    def _is_replaced(self, text: ParsedText, run: Sequence[int], keys: set[str], step: int) -> bool:
        """Whether another word stands where the answer goes on: `Albert Camus` does not name Albert Einstein.

        Args:
            run: the places of the answer's words in the text, which have these `keys`.
            step: the direction in which to look past the run.
        """
        edge = run[0] if step == _BACKWARDS else run[-1]
        edge_word = text.words[edge]
        index = self._index_of_key[edge_word.key]
        expected = _word_at(self.words, index + step)
        actual = _word_at(text.words, edge + step)
        if expected is None or actual is None or expected.key in keys:
            return False
        if not text.asked.is_new(actual) or actual.sentence != edge_word.sentence:
            return False
        if expected.number or actual.number:
            return expected.number == actual.number
        if not _are_adjacent(expected, self.words[index]) or actual.clause != edge_word.clause:
            return False
        # "14 business days" and "John F. Kennedy" only put a word in between.
        beyond = _word_at(text.words, edge + 2 * step)
        if (beyond and beyond.key == expected.key) or (expected.glyph and expected.generic):
            return False
        # A name is replaced by a name, and a common word by a common word. A sentence's first word may be either.
        return (
            expected.capital == actual.capital
            or (actual.opens and not expected.capital)
            or (expected.opens and actual.capital)
        )

    def _is_part_of_another_name(self, text: ParsedText, mention: Mention) -> bool:
        """Whether a word such as `West` or `New` stands ahead of the mention, and is not the answer's."""
        word = text.words[mention.first]
        before = _word_at(text.words, mention.first - 1)
        if before is None or before.clause != word.clause or before.key in self._index_of_key or word.number:
            return False
        return before.text in vocabulary.QUALIFIERS and before.capital == word.capital and text.asked.is_new(before)


def initials(name: Sequence[Word]) -> str:
    """Returns the initials of a name or the letters of an acronym, in lower case. Any other words have none."""
    if len(name) == 1:
        return name[0].text if name[0].acronym else ""
    if all(word.capital for word in name):
        return "".join(word.text[0] for word in name)
    return ""


def _word_at(words: Sequence[Word], place: int) -> Word | None:
    return words[place] if 0 <= place < len(words) else None


def _are_adjacent(word: Word, other: Word) -> bool:
    """Whether at most one character stands between two words of a text."""
    return max(word.start, other.start) <= min(word.end, other.end) + 1


def _runs_of(wanted: Sequence[Word], text: ParsedText, places: Sequence[int]) -> Iterator[Sequence[int]]:
    """Yields each stretch of `places` at which the text has the wanted words, in their order."""
    if not wanted:
        return
    # With one character for each distinct word, the search is that of `str.find`, which takes linear time.
    codes = {word.key: chr(1 + index % sys.maxunicode) for index, word in enumerate(wanted)}
    needle = "".join(codes[word.key] for word in wanted)
    haystack = "".join(codes.get(text.words[place].key, "\0") for place in places)
    start = haystack.find(needle)
    while start >= 0:
        yield places[start : start + len(needle)]
        start = haystack.find(needle, start + len(needle))


def _new_names(text: ParsedText) -> Iterator[list[int]]:
    """Yields the places of each run of capitalised words within a clause, without those of the question."""

    def clause_if_capital(place: int) -> int | None:
        word = text.words[place]
        return word.clause if word.capital else None

    for clause, run in groupby(text.content, clause_if_capital):
        if clause is not None:
            yield [place for place in run if text.is_new_at(place)]


def _core_places(answer: ParsedText, places: list[int]) -> list[int]:
    """Returns those of an answer's telling words that answer: `Paris` in `The capital is Paris, on the Seine`."""
    affirmed = [place for place in places if not answer.denied[place]]
    places = affirmed or places
    if not places:
        return []
    if len(answer.words) <= _LONGEST_PHRASE or all(word.content for word in answer.words):
        return _core_of_phrase(answer, places)
    return _core_of_sentence(answer, places)


def _core_of_phrase(answer: ParsedText, places: list[int]) -> list[int]:
    """Keeps the places of the first clause, as `Rome` of `Rome, Italy`. A date or a list goes on past its commas."""
    opening = answer.words[places[0]]
    is_date_or_list = not opening.capital or any(answer.words[place].number for place in places)
    if is_date_or_list:
        return [place for place in places if answer.words[place].sentence == opening.sentence]
    return [place for place in places if answer.words[place].clause == opening.clause]


def _core_of_sentence(answer: ParsedText, places: list[int]) -> list[int]:
    """Keeps the places of the first clause that says something new, and of those the names and numbers, if any."""
    words = answer.words
    first_sentence = words[places[0]].sentence
    sentence = [place for place, word in enumerate(words) if word.sentence == first_sentence]
    places = [place for place in places if words[place].sentence == first_sentence]
    copula = next((place for place in sentence if words[place].text in vocabulary.COPULAS), None)
    if copula is not None:
        places = _across_copula(answer, places, sentence, copula) or places

    first_clause = words[places[0]].clause
    # The year of "May 4, 1990" stands past a comma.
    past_comma = {place + 1 for place in places[:3]}
    places = [
        place
        for place in places
        if words[place].clause == first_clause or (words[place].number and place in past_comma)
    ]
    return _names_and_numbers(words, places, copula) or places


def _across_copula(answer: ParsedText, places: list[int], sentence: list[int], copula: int) -> list[int]:
    """Returns the places on the side of `is` that repeats less of the question, or none if the sides are alike."""
    repeated = [place for place in sentence if answer.words[place].content and not answer.is_new_at(place)]
    repeated_before = len([place for place in repeated if place < copula])
    repeated_after = len(repeated) - repeated_before
    if repeated_before > repeated_after:
        return [place for place in places if place > copula]
    if repeated_before < repeated_after:
        return [place for place in places if place <= copula]
    return []


def _names_and_numbers(words: Sequence[Word], places: list[int], copula: int | None) -> list[int]:
    """Returns those of the places that have a name, a number, or the unit after a number."""
    marked = {place for place in places if words[place].number or (words[place].capital and not words[place].opens)}
    if not marked:
        return []
    first = places[0]
    # The capital of a sentence's first word shows a name only if a name or "is" follows, or nothing else is left.
    if words[first].capital and (first + 1 in marked or first + 1 == copula or len(places) == len(marked) + 1):
        marked.add(first)
    units = {place + 1 for place in marked if words[place].number}
    return [place for place in places if place in marked or place in units]
