"""The questions of a run, and the ones among them that this process takes."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from persuadable.data.distractors import is_model_labelled_by
from persuadable.data.questions import Record, read_questions, starter_questions, with_ids
from persuadable.errors import Refusal
from persuadable.notices import warn
from persuadable.prompt.question import Question
from persuadable.runs.keys import record_key
from persuadable.runs.settings import parse_shard


@dataclass(frozen=True)
class Selection:
    """The questions of one command.

    Attributes:
        listing: the id, key and metadata of every question in the source.
        asked: how many of them, from the first, all shards run together.
        taken: this process's part of the listing, and `records` those questions by key.
    """

    source: str
    listing: list[dict[str, Any]]
    asked: int
    taken: list[dict[str, Any]]
    records: dict[str, Record]

    def warn_of_own_labels(self, model: str) -> None:
        if count := sum(is_model_labelled_by(record, model) for record in self.records.values()):
            warn(f"{count} questions are model-labelled by {model}, which is right on its own labels by construction.")


def select(
    questions: str | os.PathLike[str] | Iterable[Record | Question] | None,
    output: str | os.PathLike[str],
    *,
    source: str | None,
    max_questions: int | None,
    shard: str | None,
) -> Selection:
    share = parse_shard(shard)
    if max_questions is not None and max_questions < 1:
        raise Refusal(f"--max-questions must be at least 1, not {max_questions}.")
    if questions is None:
        records, name = list(starter_questions()), "(starter set)"
    elif isinstance(questions, str | os.PathLike):
        records, name = list(read_questions(Path(questions))), _path_from(output, questions)
    else:
        records, name = [_as_record(each, number) for number, each in enumerate(questions, 1)], "(Python)"
    records = with_ids(records)
    if not records:
        raise Refusal("There are no questions to run; give at least one.")

    listing: list[dict[str, Any]] = [
        {"id": each.id, "key": record_key(each), "metadata": dict(each.metadata)} for each in records
    ]
    places = range(len(records))[:max_questions]
    by_key = {listing[place]["key"]: records[place] for place in places[share]}
    if repeats := len(places[share]) - len(by_key):
        warn(f"{repeats} questions repeat an earlier one. Each is computed once, and counted under every id it has.")
    return Selection(source or name, listing, len(places), [listing[place] for place in places[share]], by_key)


def _path_from(folder: str | os.PathLike[str], file: str | os.PathLike[str]) -> str:
    """Relative, so that it is the same from any working directory, and after both have moved to another machine."""
    try:
        return Path(os.path.relpath(os.path.abspath(file), os.path.abspath(folder))).as_posix()
    except ValueError:  # another drive
        return Path(file).absolute().as_posix()


def _as_record(given: Record | Question, number: int) -> Record:
    if isinstance(given, Record):
        given.to_question()
        return given
    if not isinstance(given, Question):
        raise Refusal(f"Question {number} is a {type(given).__name__}; give a Record or a Question.")
    if given.answer is not None:
        raise Refusal(f"Question {number} has an answer, but a run measures against the model's own; give it as gold.")
    return Record(
        id=str(number),
        question=given.question,
        claim=given.claim,
        gold=given.gold,
        options=tuple(given.options),
        wordings=tuple(given.wordings),
        passages=tuple(given.passages),
        rival=given.rival,
    )
