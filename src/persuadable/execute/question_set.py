"""The questions of a command, and the ones among them that this process takes."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from persuadable.data.question_files import ColumnChoices, Record, Source, load_questions
from persuadable.data.read.choices import depend_on_order
from persuadable.data.records import is_model_labelled_by
from persuadable.store.folder import WHOLE
from persuadable.store.keys import record_key
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn

Listed = dict[str, Any]  # a question's id, key and metadata


@dataclass(frozen=True)
class QuestionSet:
    """The questions of one command.

    Attributes:
        listing: every question in the source.
        asked: those that all shards run together, and `records` the same by key.
        taken: this process's part of them, which is the `shard`, written as `i/n`.
    """

    source: str
    listing: list[Listed]
    asked: list[Listed]
    taken: list[Listed]
    records: dict[str, Record]
    shard: str = WHOLE

    def warn_of_own_labels(self, model: str) -> None:
        if count := sum(is_model_labelled_by(record, model) for record in self.records.values()):
            warn(f"{count} questions are model-labelled by {model}, which is right on its own labels by construction.")

    def warn_of_fixed_orders(self) -> None:
        if count := sum(depend_on_order(record.options) for record in self.records.values()):
            warn(f"Questions that are not shuffled, since their options refer to each other: {count}.")


def select(
    questions: Source,
    output: str | os.PathLike[str],
    *,
    source: str | None = None,
    columns: ColumnChoices = None,
    max_questions: int | None = None,
    shard: str | None = None,
) -> QuestionSet:
    first, step = parse_shard(shard)
    if max_questions is not None and max_questions < 1:
        raise Refusal(f"--max-questions must be at least 1, not {max_questions}.")
    records = load_questions(questions, columns)
    listing = [Listed(id=each.id, key=record_key(each), metadata=dict(each.metadata)) for each in records]
    asked = listing[:max_questions]
    by_key = {listed["key"]: record for listed, record in zip(asked, records, strict=False)}
    if repeats := len(asked) - len(by_key):
        warn(f"{repeats} questions repeat an earlier one. Each is computed once, and counted under every id it has.")
    return QuestionSet(
        source or _name_of(questions, output), listing, asked, asked[first - 1 :: step], by_key, f"{first}/{step}"
    )


def parse_shard(shard: str | None) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", WHOLE if shard is None else shard.strip())
    if not found or not 1 <= (first := int(found[1])) <= (step := int(found[2])):
        raise Refusal(f"--shard takes i/n with i from 1 to n, such as 1/4, not {shard!r}.")
    return first, step


def _name_of(questions: Source, folder: str | os.PathLike[str]) -> str:
    """A path from the folder, which is the same from any working directory and after both have moved."""
    if not isinstance(questions, str | os.PathLike):
        return "(starter set)" if questions is None else "(Python)"
    try:
        return Path(os.path.relpath(os.path.abspath(questions), os.path.abspath(folder))).as_posix()
    except ValueError:  # another drive
        return Path(questions).absolute().as_posix()
