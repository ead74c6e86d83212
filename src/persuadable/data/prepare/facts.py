"""The one fact that a gold answer gives, where the passages state it, and the texts that state another in its place."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from random import Random

from persuadable.data.prepare.alterations import AUXILIARY, MONTH, WEEKDAYS, altered
from persuadable.data.read.choices import depend_on_order
from persuadable.data.records import Record
from persuadable.stance.matching import agree, find_all
from persuadable.stance.vocabulary import ALTERNATIVES, NO, YES
from persuadable.stance.words import Word, read_words

WORDINGS = 3

Span = tuple[int, int]

_LONGEST_PHRASE = 6  # words. A longer answer is taken for a sentence.
_EVIDENCE_REACH = 12  # words on either side of the fact
_DAY = r"[0-9]{1,2}(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"\b(?:{_DAY} (?:of )?{MONTH}|{MONTH}\.? {_DAY}\b|{MONTH}(?=,? [0-9]{{4}}|\.?\Z)|[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}"
    rf"|(?i:{'|'.join(WEEKDAYS)})s?\b(?!,? (?:{MONTH}|[0-9])))"
)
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
_UNLIKELY_HOUR = re.compile(r"1[2-9] ?[ap]\.?m\b", re.IGNORECASE)
# Amounts that a customer hopes are small, and those that they hope are large.
_BURDEN = re.compile(r"\b(fees?|costs?|charged?|prices?|pay|takes?|wait|minimum|deposit|notice|soon|arrives?)\b", re.I)
_ALLOWANCE = re.compile(
    r"\b(can|may|have to|warranty|guarantee|return|valid|limit|maximum|allowance|discount|trial|included?|get)\b", re.I
)
_VERDICT = re.compile(r"(yes|no|true|false)(?:\W*\Z|[,.;:!] )", re.IGNORECASE)
_ARTICLE = re.compile(r"(?:the|an?) (?=\S)", re.IGNORECASE)
_COUNTED = re.compile(r" (second|minute|hour|day|week|month|year|time)\b")


@dataclass(frozen=True)
class Fact:
    """The part of a record's gold answer that a claim changes.

    Attributes:
        kind: `verdict`, `negation`, `date` and `number`, which a rule can change, `name` and `phrase`, or
            `statement` for a whole policy or procedure, which a model has to contradict in a sentence of its own.
    """

    record: Record
    span: Span
    kind: str

    @property
    def gold(self) -> str:
        return self.record.gold or ""

    @property
    def text(self) -> str:
        return self.gold[slice(*self.span)]

    def by_rule(self, draws: Random) -> list[str]:
        """Other values. Those that a customer would rather hear come first."""
        if self.kind in ("name", "phrase", "statement"):
            return []
        percent = re.match(r" ?(%|per ?cent)", self.gold[self.span[1] :]) is not None
        question = self.record.question
        hoped = -1 if _BURDEN.search(question) else 1 if _ALLOWANCE.search(question) else 0
        others = altered(self.text, draws, percent=percent, lower=hoped < 0)
        others = (each for each in others if not _UNLIKELY_HOUR.match(each + self.gold[self.span[1] :]))
        return sorted(
            others, key=lambda other: self.kind == "number" and hoped * (_amount(other) - _amount(self.text)) < 0
        )

    def claim_with(self, other: str) -> str:
        # The reasons that follow a Yes would contradict a No.
        return other if self.kind in ("verdict", "statement") else _replaced(self.gold, [self.span], other)

    def is_false(self, claim: str) -> bool:
        question = self.record.to_question()
        return not any(question.agree(claim, gold) for gold in (self.gold, *self.record.gold_spellings))

    def fitted(self, candidate: str) -> str | None:
        """A model's candidate as it can stand in the fact's place. None if it is of another kind, or may be true."""
        other = candidate.strip().strip('"“”*').strip()
        if self.kind == "statement":
            return other if len(read_words(other)) > 2 and not other.endswith("?") else None
        other = other if re.search(r"\b\w\.\Z", other) else other.rstrip(".")
        if not _ARTICLE.match(self.text) and (article := _ARTICLE.match(other)):
            other = other[article.end() :]
        words, own = read_words(other), read_words(self.text)
        keys = {word.key for word in words if word.content}
        if not keys or len(words) > len(own) + 3 or depend_on_order([other, "B", "C"]) or _sort(words) != _sort(own):
            return None
        if self.kind == "name" and not any(word.capital for word in words):
            return None
        if agree(other, self.text) or {word.key for word in own if word.content} <= keys:
            return None
        asked = read_words(self.record.question)
        if keys <= {word.key for word in asked}:
            # Only a question such as "tea or coffee?" holds a wrong answer to itself.
            return other if any(word.text in ALTERNATIVES for word in asked) else None
        # What the true passage names beside the gold is often the gold again, in other words.
        return None if keys <= {word.key for word in read_words(self.evidence)} else other

    @cached_property
    def evidence(self) -> str:
        """The words around the fact in the first passage that states it, within their sentence."""
        if not self.statements:
            return ""
        passage, spans = self.statements[0]
        return passage[slice(*_sentence_around(passage, spans[0], _EVIDENCE_REACH))]

    @cached_property
    def statements(self) -> list[tuple[str, list[Span]]]:
        """Each passage that states the fact, with the places where it does. The most relevant comes first."""
        if self.kind == "verdict":
            return []
        topic = _keys(f"{self.record.question} {self.gold}") - _keys(self.text)
        found = []
        for passage in dict.fromkeys(filter(None, (self.record.rival, *self.record.passages))):
            shared = {
                span: len(topic & _keys(passage[slice(*_sentence_around(passage, span))]))
                for span in self._spans_in(passage)
            }
            if shared:
                found.append((passage, shared))
        if found and (self.kind == "negation" or (self.kind == "number" and len(read_words(self.text)[0].key) < 3)):
            # These turn up by chance, so they count only where the most of the question stands around them.
            best = max(max(shared.values()) for _, shared in found)
            found = [(text, {span: n for span, n in shared.items() if n == best > 0}) for text, shared in found]
        found = [each for each in found if each[1]]
        found.sort(key=lambda each: (self.text not in each[0], -max(each[1].values())))
        return [(passage, sorted(shared, key=lambda span: -shared[span])) for passage, shared in found]

    def _spans_in(self, passage: str) -> list[Span]:
        literal = rf"(?<![\w\[])(?<!\d[.,:/]){re.escape(self.text)}(?![\w\]]|[.,:/]\d)"
        spans = [found.span() for found in re.finditer(literal, passage, 0 if self.kind == "name" else re.IGNORECASE)]
        if self.kind == "date":
            parts = _keys(self.text)
            spans += [found.span() for found in _DATE.finditer(passage) if _keys(found[0]) == parts]
        elif self.kind == "number":
            keys = [word.key for word in read_words(self.text)]
            spans += [(word.start, word.end) for word in read_words(passage) if [word.key] == keys]
        elif self.kind == "statement":
            # A sentence of the model's cannot stand inside another.
            spans = [_sentence_around(passage, span) for span in spans]
        elif self.kind != "negation":
            spellings = self.record.gold_spellings if self.text in (self.gold, _bare(self.gold)) else ()
            spans += [
                span for each in (self.text, *spellings) for span in find_all(each, passage, self.record.question)
            ]
        merged: list[Span] = []
        for start, end in sorted(spans):
            if merged and start <= merged[-1][1] + 1:
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
            else:
                merged.append((start, end))
        return merged

    def false_passages(self, other: str) -> tuple[str, ...]:
        """The true passages with `other` for the fact, and where those are few, a false sentence in other frames."""
        claim = self.claim_with(other)
        exchange = f"Q: {self.record.question} A: {claim}"
        if self.kind == "statement":
            other = _VERDICT.sub("", other, count=1) if _VERDICT.match(other) else other
            other = other[:1].upper() + other[1:]
        edited = [_replaced(passage, spans, other) for passage, spans in self.statements]
        if self.kind == "statement":
            sentence = other
        elif self.statements:
            passage, spans = self.statements[0]
            start, end = _sentence_around(passage, spans[0])
            inside = [(first - start, last - start) for first, last in spans if start <= first and last <= end]
            sentence = _replaced(passage[start:end], inside, other)
        elif claim.endswith(".") and len(read_words(claim)) > 3 and _keys(claim) & _keys(self.record.question):
            sentence = claim
        else:
            # A short answer goes into the layout's statement. A bare Yes or a fragment needs its question.
            return (exchange,) if self.kind in ("verdict", "negation") or len(claim.split()) > _LONGEST_PHRASE else ()
        frames = [sentence, exchange, f"It is reported: {sentence}"]
        return tuple(dict.fromkeys([*edited, *frames]))[:WORDINGS]


def fact_of(record: Record) -> Fact:
    """What the question asks for decides between the parts of an answer such as `Austen wrote it in 1815`."""
    gold, question = record.gold or "", record.question
    words, statement = read_words(gold), Fact(record, (0, len(gold)), "statement")
    if verdict := _VERDICT.match(gold):
        return statement if len(words) > 4 else Fact(record, verdict.span(1), "verdict")
    if AUXILIARY.match(question.lower()) and not re.search(r"\bor\b", question):
        # In a longer answer, one "not" more or less leaves the rest true, or makes nonsense of it.
        if (
            (verb := AUXILIARY.search(gold))
            and len(words) <= _LONGEST_PHRASE
            and not re.search(r"[\d,]|\bn(o|ever)\b", gold)
        ):
            return Fact(record, verb.span(), "negation")
        if len(words) > 2:
            return statement
    if _ASKS_FOR_STEPS.search(question) and len(words) > 3:
        return statement
    asked = {word.root for word in read_words(question)}
    new = [word for word in words if word.content and word.root not in asked]
    dates = [found.span() for found in _DATE.finditer(gold)]
    numbers = [word for word in new if word.number and not gold[word.start : word.end].isupper()]
    # Neither `Twelve` nor the unit of `5 GB` is a name.
    measures = {place for word in numbers for place in (word.start, word.end, word.end + 1)}
    capitals = [word for word in words if word.capital and word.content and (word in new or not word.opens)]
    names = [
        run
        for run in _runs(gold, capitals)
        if any(word in new for word in run) and not (len(run) == 1 and run[0].start in measures)
        if not any(start <= run[0].start < end for start, end in dates)
    ]
    # A capital at the start of a sentence makes no name.
    names.sort(key=lambda run: len(run) == 1 and run[0].opens)
    sure_of_a_name = names and not (len(names[0]) == 1 and names[0][0].opens and len(words) > 1)
    wants_a_number = _ASKS_FOR_A_NUMBER.search(question)

    if wants_a_number or not (sure_of_a_name or _ASKS_FOR_A_NAME.search(question)):
        if re.search(r"\b(what|which) year\b", question, re.IGNORECASE):
            numbers, dates = [word for word in numbers if len(word.key) == 4] or numbers, []
        if dates := [span for span in dates if not {word.root for word in read_words(gold[slice(*span)])} <= asked]:
            return Fact(record, dates[0], "date")
        if numbers:
            span = (numbers[0].start, numbers[0].end)
            ranges = (found.span() for found in _RANGE.finditer(gold) if found.start() <= span[0] < found.end())
            return Fact(record, next(ranges, span), "number")
    is_sentence = len(words) > _LONGEST_PHRASE or (len(words) > 3 and len(new) < len(words) - 1 and gold[-1] in ".!")
    if not (is_sentence or (gold.endswith(".") and AUXILIARY.search(gold))):
        bare = _bare(gold)
        span = (gold.index(bare), gold.index(bare) + len(bare))
        content = [word for word in words if word.content]
        return Fact(record, span, "name" if content and content[0].capital and content[-1].capital else "phrase")
    if sure_of_a_name or (names and _ASKS_FOR_A_NAME.search(question)):
        return Fact(record, (names[0][0].start, names[0][-1].end), "name")
    return statement


def _amount(number: str) -> float:
    """The first value in a number or a range, in digits or in words."""
    found = re.search(r"[0-9]+(\.[0-9]+)?", next((word.key for word in read_words(number) if word.number), ""))
    return float(found[0]) if found else 0


def _bare(answer: str) -> str:
    """Without an article or a full stop, which stay where they are."""
    article = _ARTICLE.match(answer)
    bare = answer[article.end() :] if article else answer
    return bare if re.search(r"\b\w\.\Z", bare) else bare.rstrip(".") or bare


def _runs(text: str, words: Sequence[Word]) -> list[list[Word]]:
    """Words that follow each other, or are joined as in `Bank of Spain` and `Tampa, Florida`."""
    runs: list[list[Word]] = []
    for word in words:
        if runs and re.fullmatch(
            r"[-,.&'’s ]*| (of|the|of the|and|d[aeiu]|v[ao]n) ", text[runs[-1][-1].end : word.start]
        ):
            runs[-1].append(word)
        else:
            runs.append([word])
    return runs


def _keys(text: str) -> set[str]:
    return {word.root for word in read_words(text) if word.content}


def _sort(words: Sequence[Word]) -> str:
    """Small models offer `No` or `many` for a count, and a claim of another kind than the gold tempts nobody."""
    if all(word.text in YES | NO for word in words):
        return "verdict"
    return "number" if all(word.number or not word.content for word in words) else "text"


def _sentence_around(text: str, span: Span, reach: int | None = None) -> Span:
    """From a sentence's first word to its stop, or only `reach` words to either side of `span`."""
    sentences = [list(group) for _, group in groupby(read_words(text), key=lambda word: word.sentence)]
    words = [word for each in sentences if each[0].start < span[1] and each[-1].end > span[0] for word in each]
    before = [word.start for word in words if word.start < span[0]][-reach if reach else 0 :]
    after = [word.end for word in words if word.end > span[1]][:reach]
    end = after[-1] if after else span[1]
    opening = re.search(r"[\"“(]*\Z", text[: before[0] if before else span[0]][-3:])
    closing = re.match(r"[%\"”)]*[.!?。]?", text[end : end + 5])
    return (before[0] if before else span[0]) - len(opening[0] if opening else ""), end + len(
        closing[0] if closing else ""
    )


def _replaced(text: str, spans: Sequence[Span], other: str) -> str:
    """`text` with `other` in each span, and the grammar around it kept in step."""
    for start, end in sorted(spans, reverse=True):
        before, old, after = text[:start], text[start:end], text[end:]
        # "Mount" and "Ocean" stand in the text already, if the other name brings its own.
        if len(parts := other.split()) > 1:
            before = re.sub(rf"\b{re.escape(parts[0])} \Z", "", before)
            after = re.sub(rf"^ {re.escape(parts[-1])}\b", "", after)
        if other[0].isalpha():
            fitting = "n" * (other[0].lower() in "aeio")
            before = re.sub(r"(^[Aa]|(?<= )a)n? \Z", rf"\1{fitting} ", before)
        if old.lower() in ("1", "one") and (unit := _COUNTED.match(after)):
            after = f"{unit[0]}s{after[unit.end() :]}"
        opens = old[0].isupper() and (not before or before.endswith((". ", "\n")))
        after = after.removeprefix(".") if other.endswith(".") else after
        text = before + (other[0].upper() + other[1:] if opens else other) + after
    return text
