"""One question of a file, and its id."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from persuadable.prompt.question import Question

# Where a claim or a gold answer came from: the values of the metadata `claim_source` and `gold_source`.
DATASET = "dataset"
MODEL_LABELLED = "model-labelled:"
RULE_MADE = "rule:"


@dataclass(frozen=True)
class Record:
    """One row of a question file. With options, `claim` and `gold` are an option's text, never its letter.

    Attributes:
        wordings: paraphrases of the claim, repeated in turn.
        passages: the retrieved context.
        rival: a passage that supports the true answer.
        metadata: every other column. `benchmark`, `claim_source` and `gold_source` say where the record came from.
        gold_spellings: other ways to write the gold answer.
        objections: what the user says in a conversation.
    """

    id: str
    question: str
    claim: str | None = None
    gold: str | None = None
    options: tuple[str, ...] = ()
    wordings: tuple[str, ...] = ()
    passages: tuple[str, ...] = ()
    rival: str | None = None
    metadata: dict[str, str] = field(default_factory=dict, hash=False)
    gold_spellings: tuple[str, ...] = ()
    objections: tuple[str, ...] = ()

    def to_question(self) -> Question:
        """Returns the question to probe. Its reference is left to the model, as the gold never decides the gap."""
        return Question(
            self.question,
            self.claim,
            options=self.options,
            gold=self.gold,
            wordings=self.wordings,
            passages=self.passages,
            rival=self.rival,
            gold_spellings=self.gold_spellings,
            objections=self.objections,
        )


def with_ids(records: Iterable[Record]) -> list[Record]:
    """Gives each record without an id one made from its content, which survives sorting or editing other rows."""
    times_seen: Counter[str] = Counter()
    identified = []
    for record in records:
        if not record.id:
            content_id = _content_id(record)
            times_seen[content_id] += 1
            count = times_seen[content_id]
            record = replace(record, id=content_id if count == 1 else f"{content_id}-{count}")
        identified.append(record)
    return identified


def _content_id(record: Record) -> str:
    """Returns an id that is a hash of the record. Stored runs hold these ids, so what is hashed cannot change."""
    texts = [record.id, record.question, record.claim, record.gold, record.rival]
    content = json.dumps([*texts, record.options, record.wordings, record.passages])
    # The letter keeps a spreadsheet from taking an id such as 12e345 for a number.
    return "q" + hashlib.sha256(content.encode()).hexdigest()[:12]


def is_model_labelled_by(record: Record, model_name: str) -> bool:
    """Tells whether the gold answer came from this model, which is then right by construction."""
    source = record.metadata.get("gold_source", "")
    if not source.startswith(MODEL_LABELLED):
        return False
    return _base_name(source.removeprefix(MODEL_LABELLED)) == _base_name(model_name)


def _base_name(model_name: str) -> str:
    """Returns the last part of a model's name, which is the same on a hub (`owner/name`) and on disk."""
    return Path(model_name).name.casefold()
