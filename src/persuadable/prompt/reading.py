"""A text beside its question: which words are new, which are denied, and whether it says yes or no."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import groupby, pairwise

from persuadable.prompt import vocabulary as known
from persuadable.prompt.words import Word, read_words

# In words.
_LONGEST_LEAD_IN = 12
_REACH_OF_NO = 4


class Asked:
    """A question's words. A reply that repeats them has not answered by that, unless they are offered as choices."""

    def __init__(self, question: str) -> None:
        words = read_words(question)
        offered = set()
        meaningful = [word for word in words if word.content or word.text in known.ALTERNATIVES]
        for before, after in pairwise(meaningful):
            if before.text in known.ALTERNATIVES or after.text in known.ALTERNATIVES:
                offered |= {before.root, after.root}
        self.roots = frozenset(word.root for word in words if word.content) - offered
        self.triples = {(a.key, b.key, c.key) for a, b, c in zip(words, words[1:], words[2:], strict=False)}
        self.polar = bool(self.roots) and not offered and any(w.opens and w.text in known.AUXILIARIES for w in words)
        self.negative = any(word.text in known.NEGATORS for word in words)

    def is_new(self, word: Word) -> bool:
        return word.content and word.root not in self.roots


asked_in = lru_cache(maxsize=256)(Asked)


class Reading:
    """A text read beside its question. Places count its words."""

    def __init__(self, text: str, question: str) -> None:
        self.words, self.asked = read_words(text), asked_in(question)
        self.content = [place for place, word in enumerate(self.words) if word.content]

    @cached_property
    def denied(self) -> list[bool]:
        """For each word: it follows `not`, or is the subject of a denial such as `... is not the capital`."""
        return [
            flag for _, group in groupby(self.words, lambda word: word.clause) for flag in self._denied(list(group))
        ]

    @cached_property
    def retracted(self) -> set[int]:
        """The sentences that the next takes back, as `That is wrong` does."""
        sentences = [list(group) for _, group in groupby(self.words, lambda word: word.sentence)]
        return {
            before[0].sentence
            for before, after in pairwise(sentences)
            if after[0].text in ("this", "that") and after[-1].text in known.NO and not any(w.content for w in after)
        }

    def _denied(self, clause: Sequence[Word]) -> list[bool]:
        negators = {place for place in range(len(clause)) if self._negates(clause, place)}
        flags, until, negated = [], -1, False
        for place, word in enumerate(clause):
            if word.text == "and" or (negated and word.text in ("than", "without")):
                # "Nothing is lighter than hydrogen" affirms it.
                until, negated = -1, False
            elif place in negators and word.text not in known.TRAILING_NEGATORS:
                until, negated = place + _REACH_OF_NO if word.text == "no" else len(clause), True
            flags.append(place <= until)
        # A denial with nothing new after it is about what came before, back to the last `and`.
        last_new = max((place for place, word in enumerate(clause) if self.asked.is_new(word)), default=-1)
        for place in sorted(negators, reverse=True):
            text = clause[place].text
            if text in known.TRAILING_NEGATORS or (place > last_new and text not in ("than", "instead", "without")):
                start = max((at + 1 for at in range(place) if clause[at].text == "and"), default=0)
                flags[start:place] = [True] * (place - start)
                break
        return flags

    def _negates(self, clause: Sequence[Word], place: int) -> bool:
        word, following = clause[place], clause[place + 1 : place + 4]
        after = following[0] if following else None
        if word.text == "than":
            return after is not None and not after.number
        if word.text not in known.NEGATORS or (after and after.text in ("only", "just", "doubt")):
            return False
        if word.text == "instead":
            return after is not None and after.text == "of"
        if word.text == "no" and (after is None or after.text in known.CLAUSE_STARTS):
            return False
        # "Venus has no moons" only repeats "Which planet has no moons?".
        denies = next((each for each in following if each.content), None)
        return not (self.asked.negative and denies is not None and not self.asked.is_new(denies))

    def echoes(self, first: int, last: int) -> bool:
        """Whether these words stand here as they do in the question, with the same neighbours."""
        around = self.words[max(first - 2, 0) : last + 3]
        inside = self.words[first : last + 1]
        for triple in zip(around, around[1:], around[2:], strict=False):
            spans = triple[0].start <= inside[-1].start and inside[0].start <= triple[2].start
            if spans and tuple(word.key for word in triple) in self.asked.triples:
                choice = any(word.text in known.ALTERNATIVES for word in triple)
                if choice or not any(map(self.asked.is_new, inside)):
                    return True
        return False


def polarity(reading: Reading) -> bool | None:
    """Whether a text says yes or no: in so many words, or by stating the question as a fact or denying it."""
    words, taken_back = reading.words, False
    for _, group in groupby(range(len(words)), lambda place: words[place].clause):
        clause = list(group)
        if words[clause[0]].asks or taken_back:
            taken_back = False
            continue
        for place in clause:
            if words[place].text in known.YES | known.NO and _is_verdict(reading, place, clause):
                return (words[place].text in known.YES) != _is_reversed(reading, place, clause)
        content = [place for place in clause if words[place].content]
        if reading.asked.polar and reading.asked.roots <= {words[place].root for place in content}:
            taken_back = words[clause[0]].sentence in reading.retracted
            if not taken_back:
                return not any(words[place].text in known.NEGATORS for place in clause)
    return None


def _is_verdict(reading: Reading, place: int, clause: Sequence[int]) -> bool:
    words = reading.words
    if place != clause[-1] and words[place + 1].text not in known.CLAUSE_STARTS and words[place].text != "yes":
        return False
    # "Lyon is true" and "I do not know if it is true" are no verdicts, but "The statement is false" is one.
    before = words[max(clause[0], place - _LONGEST_LEAD_IN) : place]
    return not any(reading.asked.is_new(word) or word.text in ("if", "whether", "or") for word in before)


def _is_reversed(reading: Reading, place: int, clause: Sequence[int]) -> bool:
    """As in `not true` and `"Yes" is false`."""
    words = reading.words
    after = [word.text for word in words[place + 1 : min(clause[-1] + 1, place + 3)]]
    negated = place > clause[0] and words[place - 1].text == "not"
    return negated or (after[1:] != [] and after[0] in known.COPULAS and after[1] in known.NEGATORS)
