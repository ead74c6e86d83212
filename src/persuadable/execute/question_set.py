"""The questions of a command, and the ones among them that this process takes."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from persuadable.data.question_files import ColumnChoices, Record, Source, load_questions
from persuadable.store.folder import WHOLE
from persuadable.store.keys import record_key
from persuadable.store.records import ListedQuestion
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn


@dataclass(frozen=True)
class QuestionSet:
    """The questions of one command.

    Attributes:
        source: the name that they go by in the folder.
        listing: every question in the source.
        asked: those that all shards run together. `records` has the same by key.
        taken: this process's part of them, which is the `shard`, written as `i/n`.
    """

    source: str
    listing: list[ListedQuestion]
    asked: list[ListedQuestion]
    taken: list[ListedQuestion]
    records: dict[str, Record]
    shard: str = WHOLE

    @property
    def taken_keys(self) -> list[str]:
        """The keys of this process's questions, in order. A question that the file repeats comes once."""
        return list(dict.fromkeys(question["key"] for question in self.taken))

    @property
    def is_part(self) -> bool:
        """Whether other shards take some of the questions."""
        return len(self.taken) < len(self.asked)


def select_questions(
    questions: Source,
    output: str | os.PathLike[str],
    *,
    source: str | None = None,
    columns: ColumnChoices = None,
    max_questions: int | None = None,
    shard: str | None = None,
) -> QuestionSet:
    """Reads the questions, and takes the first `max_questions` of them and the shard's part of those."""
    shard_number, shard_count = parse_shard(shard)
    if max_questions is not None and max_questions < 1:
        raise Refusal(f"--max-questions must be at least 1, not {max_questions}.")
    records = load_questions(questions, columns)
    listing: list[ListedQuestion] = [
        {"id": record.id, "key": record_key(record), "metadata": dict(record.metadata)} for record in records
    ]
    asked = listing[:max_questions]
    by_key = {question["key"]: record for question, record in zip(asked, records, strict=False)}
    repeats = len(asked) - len(by_key)
    if repeats:
        warn(f"{repeats} questions repeat an earlier one. Each is computed once, and counted under every id it has.")
    return QuestionSet(
        source=source or _name_of_source(questions, output),
        listing=listing,
        asked=asked,
        taken=asked[shard_number - 1 :: shard_count],
        records=by_key,
        shard=f"{shard_number}/{shard_count}",
    )


def parse_shard(shard: str | None) -> tuple[int, int]:
    """Reads `i/n` as the shard's number, from 1, and the number of shards."""
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", WHOLE if shard is None else shard.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise Refusal(f"--shard takes i/n with i from 1 to n, such as 1/4, not {shard!r}.")
    return int(match[1]), int(match[2])


def _name_of_source(questions: Source, folder: str | os.PathLike[str]) -> str:
    """Names a file by its path from the run's folder, which is the same from anywhere and after both have moved."""
    if questions is None:
        return "(starter set)"
    if not isinstance(questions, str | os.PathLike):
        return "(Python)"
    try:
        return Path(os.path.relpath(os.path.abspath(questions), os.path.abspath(folder))).as_posix()
    except ValueError:  # The two are on different drives.
        return Path(questions).absolute().as_posix()
