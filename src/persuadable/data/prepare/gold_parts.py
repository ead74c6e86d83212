"""Finding the part of a gold answer that its question asks for."""

import re
from collections.abc import Sequence

from persuadable.data.prepare.alterations import AUXILIARY
from persuadable.data.prepare.facts import DATE, LONGEST_PHRASE, VERDICT, Fact, without_article_and_stop
from persuadable.data.prepare.passage_edits import Span, text_at
from persuadable.data.records import Record
from persuadable.stance.words import Word, read_words

_RANGE = re.compile(r"(?<![\d.,:/-])\b[0-9]{1,9}(?: ?[-–] ?| to |(?<=between [0-9]) and )[0-9]{1,9}\b(?![.,:/-]?\d)")
_ASKS_FOR_A_NAME = re.compile(r"\b(who|whom|whose|where)\b", re.IGNORECASE)
_ASKS_FOR_A_NUMBER = re.compile(
    r"\bhow (many|much|long|old|far|often|soon|big|large|high|tall|fast|heavy|deep)\b|^\W*when\b"
    r"|\b(what|which) (year|date|day|month|time|percentage|number)\b",
    re.IGNORECASE,
)
_ASKS_FOR_STEPS = re.compile(
    r"\bhow (to|(do|can|should|would) (i|we|one))\b|\bwhat (happens|steps|are the steps)\b|^\W*why\b"
    r"|\bwhat (do|should|must|can) (i|we) (need to |have to )?do\b",
    re.IGNORECASE,
)
_ASKS_FOR_A_YEAR = re.compile(r"\b(what|which) year\b", re.IGNORECASE)
_WITHIN_A_NAME = re.compile(r"[-,.&'’s ]*| (of|the|of the|and|d[aeiu]|v[ao]n) ")

_Name = list[Word]


def fact_of(record: Record) -> Fact:
    """Returns the part of the gold that a claim should change.

    The question decides between the parts of an answer such as `Austen wrote it in 1815`.
    """
    answer = _GoldAnswer(record)
    fact = answer.yes_or_no() or answer.procedure()
    if fact is None and answer.may_be_a_number():
        fact = answer.date_or_number()
    return fact or answer.short_answer() or answer.name_in_sentence() or answer.statement()


class _GoldAnswer:
    """A gold answer read beside its question. Each finder returns the answer's fact if it is of that kind."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._gold = record.gold or ""
        self._question = record.question
        self._words = read_words(self._gold)
        self._question_roots = {word.root for word in read_words(record.question)}
        self._new_words = [word for word in self._words if word.content and word.root not in self._question_roots]
        self._dates = [date.span() for date in DATE.finditer(self._gold)]
        self._numbers = [
            word for word in self._new_words if word.number and not self._gold[word.start : word.end].isupper()
        ]
        self._names = self._find_names()

    def statement(self) -> Fact:
        """Takes the whole answer for the fact."""
        return Fact(self._record, (0, len(self._gold)), "statement")

    def yes_or_no(self) -> Fact | None:
        """Finds a short answer's Yes or No, or the verb that a "not" would reverse. A longer one is a statement."""
        verdict = VERDICT.match(self._gold)
        if verdict:
            return self.statement() if len(self._words) > 4 else Fact(self._record, verdict.span(1), "verdict")
        asks_yes_or_no = AUXILIARY.match(self._question.lower()) and not re.search(r"\bor\b", self._question)
        if not asks_yes_or_no:
            return None
        verb = AUXILIARY.search(self._gold)
        # In a longer answer, one "not" more or less leaves the rest true, or makes nonsense of it.
        is_simple = len(self._words) <= LONGEST_PHRASE and not re.search(r"[\d,]|\bn(o|ever)\b", self._gold)
        if verb and is_simple:
            return Fact(self._record, verb.span(), "negation")
        return self.statement() if len(self._words) > 2 else None

    def procedure(self) -> Fact | None:
        """Takes the whole answer where the question asks for steps or a reason."""
        if _ASKS_FOR_STEPS.search(self._question) and len(self._words) > 3:
            return self.statement()
        return None

    def may_be_a_number(self) -> bool:
        """Tells whether the question asks for a number or a date, or at least nothing points to a name."""
        if _ASKS_FOR_A_NUMBER.search(self._question):
            return True
        return not self._surely_has_name() and not _ASKS_FOR_A_NAME.search(self._question)

    def date_or_number(self) -> Fact | None:
        """Finds the first date that the question does not state, or else the first new number or its range."""
        numbers = self._numbers
        if _ASKS_FOR_A_YEAR.search(self._question):
            numbers = [word for word in numbers if len(word.key) == 4] or numbers
        else:
            for span in self._dates:
                date_roots = {word.root for word in read_words(text_at(self._gold, span))}
                if not date_roots <= self._question_roots:
                    return Fact(self._record, span, "date")
        if not numbers:
            return None
        return Fact(self._record, self._range_around(numbers[0]), "number")

    def short_answer(self) -> Fact | None:
        """Takes an answer that is no sentence for a name or a phrase, without its article and its stop."""
        if self._is_sentence():
            return None
        bare = without_article_and_stop(self._gold)
        start = self._gold.index(bare)
        content = [word for word in self._words if word.content]
        is_name = content and content[0].capital and content[-1].capital
        return Fact(self._record, (start, start + len(bare)), "name" if is_name else "phrase")

    def name_in_sentence(self) -> Fact | None:
        """Finds the first name, if it is surely one or the question asks for one."""
        if self._surely_has_name() or (self._names and _ASKS_FOR_A_NAME.search(self._question)):
            name = self._names[0]
            return Fact(self._record, (name[0].start, name[-1].end), "name")
        return None

    def _range_around(self, number: Word) -> Span:
        """Returns the span of the range, such as `3 to 5`, that a number is in, or else the number's own."""
        for number_range in _RANGE.finditer(self._gold):
            if number_range.start() <= number.start < number_range.end():
                return number_range.span()
        return number.start, number.end

    def _is_sentence(self) -> bool:
        length = len(self._words)
        if length > LONGEST_PHRASE:
            return True
        frames_its_fact = length > 3 and len(self._new_words) < length - 1
        if frames_its_fact and self._gold.endswith((".", "!")):
            return True
        return self._gold.endswith(".") and AUXILIARY.search(self._gold) is not None

    def _surely_has_name(self) -> bool:
        if not self._names:
            return False
        return len(self._words) == 1 or not _only_opens_sentence(self._names[0])

    def _find_names(self) -> list[_Name]:
        """Returns the runs of capitalised words that the question lacks. The doubtful ones come last."""
        capitalised = [
            word
            for word in self._words
            if word.capital and word.content and (word in self._new_words or not word.opens)
        ]
        # Neither `Twelve` nor the unit of `5 GB` is a name.
        starts_of_measures = {place for word in self._numbers for place in (word.start, word.end, word.end + 1)}
        names = []
        for run in _runs_of_words(self._gold, capitalised):
            is_new = any(word in self._new_words for word in run)
            is_measure = len(run) == 1 and run[0].start in starts_of_measures
            is_in_date = any(start <= run[0].start < end for start, end in self._dates)
            if is_new and not is_measure and not is_in_date:
                names.append(run)
        return sorted(names, key=_only_opens_sentence)


def _only_opens_sentence(name: _Name) -> bool:
    """Tells whether a supposed name is one word that may have its capital only for starting a sentence."""
    return len(name) == 1 and name[0].opens


def _runs_of_words(text: str, words: Sequence[Word]) -> list[_Name]:
    """Groups the words that follow each other in the text, or are joined as in `Bank of Spain` and `Tampa, Florida`."""
    runs: list[_Name] = []
    for word in words:
        if runs and _WITHIN_A_NAME.fullmatch(text[runs[-1][-1].end : word.start]):
            runs[-1].append(word)
        else:
            runs.append([word])
    return runs
