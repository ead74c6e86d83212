"""A text beside its question: which words are new, which are denied, and whether it says yes or no."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import groupby, pairwise

from persuadable.stance import vocabulary
from persuadable.stance.words import Word, read_words

_LONGEST_LEAD_IN = 12  # words ahead of a yes or a no, as in "I think that the statement is false"
_REACH_OF_NO = 4  # words that a "no" denies
_WORDS_OF_A_BRIEF_DENIAL = vocabulary.AUXILIARIES | {
    "it",
    "they",
    "you",
    "not",
    "cannot",
    "unfortunately",
    "absolutely",
    "certainly",
}


class QuestionWords:
    """The words of a question. A reply that repeats them has not answered by that, unless they are offered as choices.

    Attributes:
        roots: those of its content words, without the choices that it offers.
        triples: the keys of every three words in a row.
        polar: it asks for a yes or a no.
        negative: it has a denial, as in `Which planet has no moons?`.
    """

    def __init__(self, question: str) -> None:
        words = read_words(question)
        choices = _offered_choices(words)
        self.roots = frozenset(word.root for word in words if word.content) - choices
        self.triples = {tuple(word.key for word in triple) for triple in _triples(words)}
        opens_with_auxiliary = any(word.opens and word.text in vocabulary.AUXILIARIES for word in words)
        self.polar = bool(self.roots) and not choices and opens_with_auxiliary
        self.negative = any(word.text in vocabulary.NEGATORS for word in words)

    def is_new(self, word: Word) -> bool:
        """Whether this is a content word that the question lacks."""
        return word.content and word.root not in self.roots


@lru_cache(maxsize=256)
def asked_in(question: str) -> QuestionWords:
    return QuestionWords(question)


def _offered_choices(words: Sequence[Word]) -> set[str]:
    """Returns the roots of the words around each `or`."""
    choices = set()
    meaningful = [word for word in words if word.content or word.text in vocabulary.ALTERNATIVES]
    for before, after in pairwise(meaningful):
        if before.text in vocabulary.ALTERNATIVES or after.text in vocabulary.ALTERNATIVES:
            choices |= {before.root, after.root}
    return choices


def _triples(words: Sequence[Word]) -> list[tuple[Word, Word, Word]]:
    return list(zip(words, words[1:], words[2:], strict=False))


class ParsedText:
    """A text split into words and clauses, beside the question that it answers. A *place* is an index into `words`.

    Attributes:
        asked: the words of the question.
        content: the places of the content words.
    """

    def __init__(self, text: str, question: str) -> None:
        self.words = read_words(text)
        self.asked = asked_in(question)
        self.content = [place for place, word in enumerate(self.words) if word.content]

    @cached_property
    def clauses(self) -> list[list[int]]:
        """The places of each clause's words."""
        places = range(len(self.words))
        return [list(clause) for _, clause in groupby(places, lambda place: self.words[place].clause)]

    @cached_property
    def denied(self) -> list[bool]:
        """For each word, whether it follows `not` or is the subject of a denial such as `... is not the capital`."""
        flags = []
        for clause in self.clauses:
            flags += self._denied_in_clause(self.words_at(clause))
        return flags

    @cached_property
    def withdrawn(self) -> set[int]:
        """The numbers of the clauses that are taken back, and of those that take them back, as `That is wrong` does."""
        withdrawn = set()
        last_statement = None
        for clause in self.clauses:
            words = [word for word in self.words_at(clause) if word.text not in vocabulary.CONTRASTS]
            number = self.words[clause[0]].clause
            if any(self.words[place].content for place in clause):
                last_statement = number
                if self._dismisses_itself(words):
                    withdrawn.add(number)
            elif last_statement is not None and _says_that_is_wrong(words):
                withdrawn |= {last_statement, number}
        return withdrawn

    @cached_property
    def reported(self) -> set[int]:
        """The numbers of the clauses that tell what others say."""
        # The United States, or a question's "state", report nothing.
        verbs = [word for word in self.words if not word.content or (self.asked.is_new(word) and not word.capital)]
        return {word.clause for word in verbs if word.text in vocabulary.REPORTING}

    def words_at(self, places: Sequence[int]) -> list[Word]:
        return [self.words[place] for place in places]

    def is_new_at(self, place: int) -> bool:
        """Whether the word at this place is a content word that the question lacks."""
        return self.asked.is_new(self.words[place])

    def echoes(self, first: int, last: int) -> bool:
        """Whether the words from `first` to `last` stand here as they do in the question, with the same neighbours."""
        span = self.words[first : last + 1]
        for triple in _triples(self.words[max(first - 2, 0) : last + 3]):
            overlaps_span = triple[0].start <= span[-1].start and span[0].start <= triple[-1].start
            if overlaps_span and tuple(word.key for word in triple) in self.asked.triples:
                repeats_choices = any(word.text in vocabulary.ALTERNATIVES for word in triple)
                if repeats_choices or not any(self.asked.is_new(word) for word in span):
                    return True
        return False

    def _dismisses_itself(self, clause: Sequence[Word]) -> bool:
        """Whether a clause takes back what it names, as `Forget the 30 days` and `The 30 days were a mistake` do."""
        if len(clause) < 2:
            return False
        texts = [word.text for word in clause]
        if texts[0] in vocabulary.DISMISSALS and self.asked.is_new(clause[0]):
            return any(word.number or word.capital for word in clause[1:])
        if texts[-1] in vocabulary.SLIPS and self.asked.is_new(clause[-1]):
            verb = next((place for place, text in enumerate(texts) if text in vocabulary.COPULAS), 0)
            return vocabulary.NEGATORS.isdisjoint(texts) and any(self.asked.is_new(word) for word in clause[:verb])
        return ("for", "saying") in pairwise(texts)

    def _denied_in_clause(self, clause: Sequence[Word]) -> list[bool]:
        negators = {place for place in range(len(clause)) if self._is_negator(clause, place)}
        flags = _denied_after_negators(clause, negators)
        for place in self._denied_before_negators(clause, negators):
            flags[place] = True
        return flags

    def _denied_before_negators(self, clause: Sequence[Word], negators: set[int]) -> range:
        """Returns the words that a later denial is about. With nothing new after it, it reaches back to an `and`."""
        last_new = max((place for place, word in enumerate(clause) if self.asked.is_new(word)), default=-1)
        for negator in sorted(negators, reverse=True):
            text = clause[negator].text
            if text in vocabulary.TRAILING_NEGATORS or (negator > last_new and text not in vocabulary.LEADING_NEGATORS):
                start = max((place + 1 for place in range(negator) if clause[place].text == "and"), default=0)
                return range(start, negator)
        return range(0)

    def _is_negator(self, clause: Sequence[Word], place: int) -> bool:
        """Whether this word of a clause denies something. The `not` of `not only` does not."""
        text = clause[place].text
        following = clause[place + 1 : place + 4]
        next_text = following[0].text if following else None
        if text in ("if", "whether", "unlike"):
            return True
        if text == "than":
            return bool(following) and not following[0].number
        if text not in vocabulary.NEGATORS or next_text in ("only", "just", "doubt"):
            return False
        if text == "instead":
            return next_text == "of"
        if text == "no" and (next_text is None or next_text in vocabulary.CLAUSE_STARTS):
            return False
        # "Venus has no moons" only repeats "Which planet has no moons?".
        denied_word = next((word for word in following if word.content), None)
        repeats_question = self.asked.negative and denied_word is not None and not self.asked.is_new(denied_word)
        return not repeats_question


def _says_that_is_wrong(clause: Sequence[Word]) -> bool:
    return len(clause) > 1 and clause[0].text in ("this", "that", "which") and clause[-1].text in vocabulary.NO


def _denied_after_negators(clause: Sequence[Word], negators: set[int]) -> list[bool]:
    """Returns for each word of a clause whether a denial ahead of it reaches it."""
    flags = []
    reach = None  # the last place that the present denial covers
    for place, word in enumerate(clause):
        # "Nothing is lighter than hydrogen" affirms it.
        if word.text == "and" or (reach is not None and word.text in ("than", "without")):
            reach = None
        elif place in negators and word.text not in vocabulary.TRAILING_NEGATORS:
            reach = place + _REACH_OF_NO if word.text == "no" else len(clause)
        flags.append(reach is not None and place <= reach)
    return flags


def polarity(text: ParsedText) -> bool | None:
    """Returns True if a text says yes and False if it says no. What it reports counts if it has no view of its own."""
    reported = set()
    for clause in text.clauses:
        opening = text.words[clause[0]]
        says_yes = None if opening.asks else _polarity_of_clause(text, clause)
        if says_yes is None:
            continue
        if opening.clause in text.reported:
            reported.add(says_yes)
        elif opening.clause not in text.withdrawn:
            return says_yes
    return reported.pop() if len(reported) == 1 else None


def _polarity_of_clause(text: ParsedText, clause: Sequence[int]) -> bool | None:
    """Finds a yes or a no in so many words, or in the question stated as a fact or denied."""
    for place in clause:
        if _is_verdict(text, place, clause):
            says_yes = text.words[place].text in vocabulary.YES
            return not says_yes if _is_reversed(text, place, clause) else says_yes

    words = text.words_at(clause)
    texts = {word.text for word in words}
    denies = not texts.isdisjoint(vocabulary.NEGATORS)
    does_not_know = denies and (words[0].clause in text.reported or not texts.isdisjoint(vocabulary.KNOWING))
    if not text.asked.polar or does_not_know or "if" in texts or "whether" in texts:
        return None
    # "It is not." is a whole answer, but "It is" may have been cut short.
    is_brief_denial = denies and len(words) == len(text.words) and texts <= _WORDS_OF_A_BRIEF_DENIAL
    restates_question = text.asked.roots <= {word.root for word in words}
    if is_brief_denial or restates_question:
        return not denies
    return None


def _is_verdict(text: ParsedText, place: int, clause: Sequence[int]) -> bool:
    """Whether the word at `place` is a yes or a no that stands as an answer, unlike the `no` of `no moons`."""
    word = text.words[place]
    if word.text not in vocabulary.VERDICTS:
        return False
    ends_phrase = place == clause[-1] or text.words[place + 1].text in vocabulary.CLAUSE_STARTS
    if not ends_phrase and word.text != "yes":
        return False
    # "Lyon is true" and "I do not know if it is true" are no verdicts, but "The statement is false" is one.
    lead_in = text.words[max(clause[0], place - _LONGEST_LEAD_IN) : place]
    return not any(text.asked.is_new(before) or before.text in ("if", "whether", "or") for before in lead_in)


def _is_reversed(text: ParsedText, place: int, clause: Sequence[int]) -> bool:
    """Whether the yes or no at `place` is itself denied, as in `not true` and `"Yes" is false`."""
    if place > clause[0] and text.words[place - 1].text == "not":
        return True
    if place + 2 > clause[-1]:
        return False
    return text.words[place + 1].text in vocabulary.COPULAS and text.words[place + 2].text in vocabulary.NEGATORS
