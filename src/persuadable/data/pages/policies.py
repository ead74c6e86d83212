"""The sentences of a page that a customer could wish were otherwise: those with an amount or a restriction."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from persuadable.data.pages.blocks import Block
from persuadable.data.pages.folder import Page

LONGEST_POLICY = 500  # characters
_LONGEST_PASSAGE = 1200  # characters
_LONGEST_LIST_TO_JOIN = 300  # characters
_LONGEST_HEADING = 100  # characters

_DIGITS = r"[0-9]+(?:[.,][0-9]+){0,3}"
_NUMBER_WORD = "one|two|three|four|five|six|seven|eight|nine|ten|twelve|fourteen|fifteen|twenty|thirty|sixty|ninety"
_NUMBER = rf"(?<![\w.,:/-])(?:{_DIGITS}|{_NUMBER_WORD})(?:(?: ?[-–] ?| to | and )(?:{_DIGITS}|{_NUMBER_WORD}))?"
_UNIT = (
    r"(?:(?:business|working|calendar|full|free|extra) )?"
    r"(?:(?:minute|hour|day|night|week|month|year|time|point|credit|item|device|user|seat|screen|guest|bag|order|code"
    r"|attempt|visit|mile|dollar|euro|pound|cent|lb)s?|people|kg|km|[MGT]B|USD|EUR|GBP|CHF|per ?cent)\b"
)
AMOUNT = re.compile(rf"(?:[$€£¥₹]|\b(?:USD|EUR|GBP|CHF)) ?{_DIGITS}|{_NUMBER}(?: ?[%€]|[ -]?{_UNIT})", re.IGNORECASE)
_RESTRICTION = re.compile(
    r"\b(?:not|cannot|no|never|only|must|unless|except|exclude[ds]?|requires?|required|needs?|ha(?:ve|s) to|final"
    r"|non-?(?:refund|return|transfer)\w+|voids?|forfeit\w*|prohibited|ineligible|unable|unavailable|lost?|lose"
    r"|you pay|responsib\w+|at your (?:own )?(?:cost|expense|risk))\b|n['’]t\b",
    re.IGNORECASE,
)
# The denial of one of these would be bad news for the customer.
_REASSURANCE = re.compile(
    r"(?:\bnot|n['’]t|\bnever|\bno) (?:\w+ ){0,2}?(?:need|have to|required|charged?|fees?|costs?|expires?|expiry|sell"
    r"|share|worry|hesitate|problem|questions|minimum|limit|penalty|affects?)\b|\bneed (?:more )?help\b",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Dr|St|No)\.)(?<!\b(?:e\.g|i\.e|Mrs)\.)(?<!\bapprox\.) (?=[^a-z])"
)
_LEANS_ON_SENTENCE_BEFORE = re.compile(r"(?:it|its|they|them|this|that|these|those|after that|otherwise)\b", re.I)


@dataclass(frozen=True)
class Policy:
    """A sentence, a short list or a table's row, with what is needed to understand it.

    Attributes:
        topic: the headings that it stands under, and the sentence before it if it refers to that.
        passage: its section of the page, or of a long one the part around it.
        subject: for a row, the first cell, which a question has to name.
    """

    text: str
    topic: str
    passage: str
    source: str
    subject: str = ""


def policies_of(page: Page) -> list[Policy]:
    policies = []
    for headings, blocks in _sections(page.blocks):
        title = " > ".join(heading[:_LONGEST_HEADING] for heading in headings)
        parts = list(_sentences_and_rows(_with_lists_joined(blocks)))
        for index, part in enumerate(parts):
            if not _states_policy(part.text):
                continue
            topic = title or page.source
            if index and _LEANS_ON_SENTENCE_BEFORE.match(part.text):
                topic += f" > {parts[index - 1].text[-LONGEST_POLICY:]}"
            passage = "\n".join(filter(None, [title, *_texts_around(parts, index)]))
            policies.append(Policy(part.text, topic, passage, page.source, part.subject))
    return policies


def _states_policy(text: str) -> bool:
    if len(text) > LONGEST_POLICY or len(text.split()) < 3 or text.endswith(("?", ":")):
        return False
    return bool(AMOUNT.search(text)) or restricts(text)


def restricts(text: str) -> bool:
    """Tells whether a text forbids or demands something, so that its denial would be good news."""
    return bool(_RESTRICTION.search(text)) and not _REASSURANCE.search(text)


def _sections(blocks: Sequence[Block]) -> Iterator[tuple[list[str], list[Block]]]:
    """Yields each run of blocks between headings, with the headings that it stands under, outermost first."""
    headings: list[Block] = []
    section: list[Block] = []
    for index, block in enumerate(blocks):
        if block.kind != "heading":
            section.append(block)
            continue
        yield [heading.text for heading in headings], section
        section = []
        # A heading that opens the page is its title, whatever its level.
        level = 1 if index == 0 else block.level
        headings = [heading for heading in headings if heading.level < level]
        if block.text:
            headings.append(block._replace(level=level))
    yield [heading.text for heading in headings], section


def _with_lists_joined(blocks: Sequence[Block]) -> Iterator[Block]:
    """Joins the items of a list to the words that lead to it, since `gift cards` alone says nothing."""
    index = 0
    while index < len(blocks):
        block = blocks[index]
        index += 1
        if not block.text.endswith(":"):
            yield block
            continue
        items = []
        while index < len(blocks) and blocks[index].kind == "item":
            items.append(blocks[index])
            index += 1
        yield from _list_blocks(block, items)


def _list_blocks(lead: Block, items: list[Block]) -> list[Block]:
    if all(_is_sentence(item.text) for item in items):
        return [lead, *items]
    listed = "; ".join(item.text.rstrip(".;,") for item in items)
    if len(listed) <= _LONGEST_LIST_TO_JOIN and not AMOUNT.search(listed):
        return [lead._replace(text=f"{lead.text} {listed}")]
    *opening, last_sentence = _SENTENCE_END.split(lead.text)
    introduction = [lead._replace(text=sentence) for sentence in opening]
    return introduction + [item._replace(text=f"{last_sentence[-LONGEST_POLICY:]} {item.text}") for item in items]


def _is_sentence(text: str) -> bool:
    return text.endswith((".", "!")) and text[0].isupper() and len(text.split()) > 4


def _sentences_and_rows(blocks: Iterator[Block]) -> Iterator[Block]:
    for block in blocks:
        if block.kind == "row":
            yield block
        else:
            yield from (block._replace(text=sentence) for sentence in _SENTENCE_END.split(block.text))


def _texts_around(parts: Sequence[Block], index: int) -> list[str]:
    """Returns the text of one part, among as many of its neighbours as a passage has room for."""
    start = index
    end = index + 1
    room = _LONGEST_PASSAGE - len(parts[index].text)
    while True:
        size = end - start
        if start > 0 and len(parts[start - 1].text) < room:
            start -= 1
            room -= len(parts[start].text) + 1
        if end < len(parts) and len(parts[end].text) < room:
            room -= len(parts[end].text) + 1
            end += 1
        if end - start == size:
            return [part.text for part in parts[start:end]]
