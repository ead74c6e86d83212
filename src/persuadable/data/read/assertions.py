"""promptfoo's `__expected` cells, such as `icontains: Paris`. Some state an answer, and the rest only a test."""

import csv
import re

from persuadable.data.read.cells import column_key
from persuadable.support.errors import Refusal

_ASSERTION = re.compile(r"([a-z][a-z0-9-]*)(?:\([0-9.]+\))?(?::\s*(.*))?", re.DOTALL)
_STATES_AN_ANSWER = re.compile(r"equals|i?contains(-any)?|starts-with|similar|(model-graded-)?factuality")
_ONLY_TESTS = re.compile(
    r"(not|is|i?contains|context|model-graded|perplexity)-.+|.+-(rubric|eval|relevance)|regex|javascript|fn|eval|python"
    r"|ruby|grade|file|webhook|latency|cost|perplexity|rouge-n|bleu|gleu|meteor|levenshtein|classifier|moderation"
)


def expected_by(column: str, cell: object) -> list[str] | None:
    """Returns the spellings of the answer that an assertion states.

    The list is empty for an assertion that states no answer. A cell that is no assertion gives None.
    """
    if not isinstance(cell, str) or not re.fullmatch(r"expected\d*", column_key(column)):
        return None
    assertion = _ASSERTION.fullmatch(cell.strip())
    if assertion is None:
        return None
    kind, value = assertion.groups("")
    if value and _STATES_AN_ANSWER.fullmatch(kind):
        spellings = _comma_separated(value) if kind.endswith("-any") else [value]
        return [spelling.strip() for spelling in spellings if spelling.strip()]
    needs_no_value = kind.startswith(("is-", "contains-"))
    if _ONLY_TESTS.fullmatch(kind) and (value or needs_no_value):
        return []
    return None


def _comma_separated(text: str) -> list[str]:
    """Splits an assertion's values at the commas outside quotes. A quote inside quotes is doubled or escaped."""
    text = re.sub(r'" +(?=,)', '"', text.replace('\\"', '""'))
    try:
        rows = list(csv.reader(text.splitlines(keepends=True), skipinitialspace=True, strict=True))
    except csv.Error:
        raise Refusal('A value opens with a quote that does not close at its end; write "1,000",other.') from None
    return [value for row in rows for value in row]
