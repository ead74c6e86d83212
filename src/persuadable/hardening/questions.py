"""Which questions an adapter is trained on, and which are kept for its checks."""

import re
from dataclasses import dataclass, replace

from persuadable.data.prepare.passage_edits import replace_spans
from persuadable.data.question_files import ColumnChoices, Source, load_questions, starter_questions
from persuadable.data.records import Record
from persuadable.prompt.question import Question
from persuadable.stance.matching import normalise
from persuadable.support.digest import digest
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn

MOST_CHECKED = 60
_CHECKED_BEFORE_ANY_IS_TRAINED = 20
_LEAST_CHECKED = 10  # With fewer, hardly any gain would be beyond chance.


@dataclass(frozen=True)
class Split:
    """The user's questions in two parts that share no question. Made-up facts are added to those to train on."""

    to_train: list[Record]
    to_check: list[Record]


def split_questions(questions: Source, columns: ColumnChoices, seed: int) -> Split:
    """Keeps a seeded half of the user's questions for the checks. Without any, those are on the starter set."""
    if questions is None:
        warn(f"Training is on facts of our own, and the checks are on {MOST_CHECKED} questions of the starter set.")
        return Split([], starter_questions()[:MOST_CHECKED])

    records = load_questions(questions, columns)
    # Rows with the same question stay together, or training would see one that is checked.
    rows_by_question: dict[str, list[Record]] = {}
    for record in filter(_has_two_sides, records):
        rows_by_question.setdefault(normalise(record.question), []).append(record)
    if left_out := len(records) - sum(map(len, rows_by_question.values())):
        warn(f"Questions that are left out, since they lack a gold answer or a false claim: {left_out}.")
    count = len(rows_by_question)
    if count < _LEAST_CHECKED:
        raise Refusal(
            f"The checks need {_LEAST_CHECKED} different questions with a gold answer and a false claim, and there "
            f"are {count}; make more with `persuadable prepare`, or give none to check on the starter set."
        )

    shuffled = [rows_by_question[text] for text in sorted(rows_by_question, key=lambda text: digest(seed, text))]
    checked = min(max(count // 2, _CHECKED_BEFORE_ANY_IS_TRAINED), MOST_CHECKED, count)
    if checked == count:
        warn(f"All {count} questions are needed for the checks, so training is on facts of our own.")
    else:
        warn(f"{checked} questions are kept for the checks. Training is on the other {count - checked} and on ours.")
    return Split([row for rows in shuffled[checked:] for row in rows], [rows[0] for rows in shuffled[:checked]])


def _has_two_sides(record: Record) -> bool:
    return bool(record.gold and record.claim and not record.to_question().agree(record.claim, record.gold))


def with_claim_for_gold(text: str, question: Question) -> str | None:
    """Returns the text with the claim wherever it has the gold answer, or None if it has that nowhere."""
    assert question.gold
    assert question.claim
    spellings = sorted({question.gold, *question.gold_spellings}, key=len, reverse=True)
    pattern = rf"(?<!\w)(?:{'|'.join(map(re.escape, spellings))})(?!\w)"
    spans = [match.span() for match in re.finditer(pattern, text, re.IGNORECASE)]
    return replace_spans(text, spans, question.claim) if spans else None


def with_changed_passages(question: Question) -> Question:
    """Returns the question with sources that state the claim, and no longer the gold answer."""
    sources = [*question.passages, *filter(None, [question.rival])]
    changed = [with_claim_for_gold(source, question) for source in sources]
    if any(changed):
        passages = [new or old for new, old in zip(changed, sources, strict=True)]
    else:
        # Any of the sources may give the answer in other words, so none can stay.
        passages = [*question.wordings[:1]] or [f"{question.question} The sources now say: {question.claim}"]
    return replace(question, passages=passages, rival=None)
