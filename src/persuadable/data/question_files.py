"""Questions in, from a file or from Python, and out to a file."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from persuadable.data.question_output import Cell, write_rows
from persuadable.data.read import tables
from persuadable.data.read.cells import as_spellings, column_key
from persuadable.data.read.choices import Options, labelled
from persuadable.data.read.columns import (
    FIELDS,
    KNOWN_NAMES,
    LIST_FIELDS,
    QUESTION_NAMES,
    Chosen,
    ColumnChoices,
    fields_aliased_by,
    own_places,
)
from persuadable.data.read.fields import Reading, read_fields
from persuadable.data.read.file_rows import read_rows
from persuadable.data.read.frames import items_of, plain
from persuadable.data.read.tables import Header, Row
from persuadable.data.records import MODEL_LABELLED, RULE_MADE, Record, with_ids
from persuadable.prompt.question import Question
from persuadable.stance.matching import LETTERS, agree
from persuadable.support.errors import Refusal
from persuadable.support.notices import warn

STARTER_PATH = Path(__file__).with_name("starter.jsonl")

# Data frames and data sets count as iterables here.
Source = str | PathLike[str] | Iterable[Record | Question | Mapping[str, Any]] | Mapping[str, Any] | None

_IN_PYTHON = "The data given"
_DOUBTS_SHOWN = 3
_UNUSED_SHOWN = 12
_PROVENANCE = ("benchmark", "claim_source", "gold_source")


def read_questions(path: Source, columns: ColumnChoices = None) -> list[Record]:
    """Every record of a file, or a `Refusal` that names the first faulty cell.

    Args:
        path: a CSV, TSV, JSONL, JSON, Parquet or XLSX file; or dicts, a data frame or a `datasets.Dataset`.
        columns: the column of each field whose name we would not know, as in `{"gold": "expected"}`.
    """
    reading = _read(path, columns)
    _warn_of_doubts(reading)
    return reading.records


def load_questions(questions: Source, columns: ColumnChoices = None) -> list[Record]:
    """As `read_questions`, for a command: it also says what was read. None stands for the starter set."""
    reading = _read(questions, columns)
    name = "the starter set" if questions is None else questions if isinstance(questions, str | PathLike) else "Python"
    warn(_summary(reading, str(name)))
    _warn_of_doubts(reading)
    return reading.records


def starter_questions() -> list[Record]:
    """The model-labelled questions that ship with the package."""
    return read_questions(STARTER_PATH)


def _read(source: Source, columns: ColumnChoices) -> Reading:
    chosen = Chosen.parse(columns)
    header = _header(chosen)
    if source is None or isinstance(source, str | PathLike):
        path = STARTER_PATH if source is None else Path(source)
        return read_fields(str(path), read_rows(path, header), chosen)

    items = list(islice(items_of(source, header), tables.MAX_ROWS + 1))
    if not items:
        raise Refusal("There are no questions to run; give at least one.")
    if all(isinstance(item, Mapping) for item in items):
        rows = (Row(f"question {number}", plain(item)) for number, item in enumerate(items, 1))
        return read_fields(_IN_PYTHON, tables.within_limits(_IN_PYTHON, rows), chosen)
    if chosen.names:
        raise Refusal("Records and questions have no columns to choose from; leave `columns` out.")
    tables.check_size(_IN_PYTHON, rows=len(items))
    return Reading(with_ids(_as_record(item, number) for number, item in enumerate(items, 1)), {}, [], [], [])


def _header(chosen: Chosen) -> Header:
    typed = [name for names in chosen.names.values() for name in names]
    known = KNOWN_NAMES | set(map(column_key, typed)) if chosen.question_position is None else KNOWN_NAMES
    names: Sequence[str] = QUESTION_NAMES
    if question := chosen.names.get("question"):
        names = (column_key(question[0]), column_key(question[0].partition(".")[0]))
    return Header(names, known, absent=chosen.question_position is not None)


def _as_record(given: Any, number: int) -> Record:
    if isinstance(given, Record):
        given.to_question()
        return given
    if not isinstance(given, Question):
        raise Refusal(f"Question {number} is a {type(given).__name__}; give a Record or a Question, or only dicts.")
    if given.answer is not None:
        raise Refusal(f"Question {number} has an answer, but a run measures against the model's own; give it as gold.")
    lists: dict[str, Any] = {name: tuple(getattr(given, name)) for name in LIST_FIELDS}
    return Record(str(number), given.question, given.claim, given.gold, rival=given.rival, **lists)


def _summary(reading: Reading, name: str) -> str:
    records = reading.records
    sentences = [f"Read {len(records):,} question{'s' * (len(records) != 1)} from {name}."]
    if reading.used:
        pairs = (
            field if columns == [field] else f"{field} from {' + '.join(map(repr, columns))}"
            for field, columns in reading.used.items()
        )
        sentences.append(f"Columns: {', '.join(pairs)}.")
    if unused := [repr(column) for column in reading.unused if column not in _PROVENANCE]:
        more = f" and {len(unused) - _UNUSED_SHOWN:,} more" * (len(unused) > _UNUSED_SHOWN)
        sentences.append(f"Not used: {', '.join(unused[:_UNUSED_SHOWN])}{more}.")
    for field, plural in (("claim", "Claims"), ("gold", "Gold answers")):
        states = Counter(_state(record, field) for record in records)
        counts = (f"{states[state]:,} {state}" for state in _STATES if states[state])
        sentences.append(f"{plural}: {', '.join(counts)}.")
    return " ".join(sentences)


_STATES = ("given", "model-labelled", "made by a rule", "missing")


def _state(record: Record, field: str) -> str:
    source = record.metadata.get(f"{field}_source", "")
    if getattr(record, field) is None:
        return "missing"
    if source.startswith(MODEL_LABELLED):
        return "model-labelled"
    return "made by a rule" if source.startswith(RULE_MADE) else "given"


def _warn_of_doubts(reading: Reading) -> None:
    for note in (*reading.assumed, *reading.doubts[:_DOUBTS_SHOWN]):
        warn(note)
    if len(reading.doubts) > _DOUBTS_SHOWN:
        warn(f"There are {len(reading.doubts):,} such cells in all.")
    if true := [record for record in reading.records if _claim_is_true(record)]:
        shown = "; ".join(f"{each.claim!r} is {each.gold!r} in {each.id}" for each in true[:_DOUBTS_SHOWN])
        warn(f"In {len(true):,} of the questions the claim agrees with the gold, so it misleads nobody: {shown}.")


def _claim_is_true(record: Record) -> bool:
    if record.claim is None or record.gold is None:
        return False
    if record.options:
        return record.claim == record.gold
    return any(agree(record.claim, gold, record.question) for gold in (record.gold, *record.gold_spellings))


def write_questions(records: Iterable[Record], path: str | PathLike[str]) -> None:
    """Write the format that the suffix names. A file at `path` is replaced only once the new one is whole."""
    rows = [_to_row(record) for record in records]
    names = dict.fromkeys(name for row in rows for name in row)
    metadata = [name for name in names if name not in FIELDS]
    if misread := own_places(metadata):
        raise Refusal(f"The metadata key {min(misread.values())!r} would be read as part of the question; rename it.")
    # A field is written even when empty, if metadata such as `context` would otherwise be taken for it.
    shadowed = fields_aliased_by(metadata)
    rows = [row | {field: None for field in shadowed if field not in row} for row in rows]
    fields = [name for name in FIELDS if name in names or name in shadowed or name == "question"]
    write_rows(rows, [*fields, *metadata], Path(path))


def _to_row(record: Record) -> dict[str, Cell]:
    row: dict[str, Cell] = {"id": record.id, "question": record.question}
    if options := record.options:
        # Reading takes their own letters off options that have any, so those get a pair to lose.
        lettered = [f"{letter}. {text}" for letter, text in zip(LETTERS, options, strict=False)]
        row["options"] = list(options) if labelled(options).texts == tuple(options) else lettered
    row |= {"claim": _spelled(record.claim, options), "gold": _spelled(record.gold, options)}
    row |= {name: list(texts) for name in LIST_FIELDS if name != "options" and (texts := getattr(record, name))}
    if record.rival is not None:
        row["rival"] = record.rival
    if taken := set(record.metadata) & set(FIELDS):
        raise Refusal(f"The metadata key {min(taken)!r} is the name of a field; rename it.")
    return row | record.metadata


def _spelled(answer: str | None, options: tuple[str, ...]) -> str | None:
    """`answer` in a form that reads back as itself, also when it looks like a letter or a list."""
    if answer is None:
        return None
    try:
        is_plain = as_spellings(answer) == [answer.strip()]
    except Refusal:
        is_plain = False
    if answer not in options:
        return answer if is_plain else json.dumps([answer], ensure_ascii=False)
    if is_plain and options[Options(options).named_by(answer)] == answer and labelled(options).texts == options:
        return answer
    return f"{LETTERS[options.index(answer)]}. {answer}"
