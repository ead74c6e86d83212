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
from persuadable.data.read.choices import Options, options_from_texts
from persuadable.data.read.column_choices import FIELDS, LIST_FIELDS, ChosenColumns, ColumnChoices
from persuadable.data.read.columns import KNOWN_NAMES, QUESTION_NAMES, columns_with_own_names, fields_aliased_by
from persuadable.data.read.fields import ParsedQuestions, read_fields
from persuadable.data.read.file_rows import read_rows
from persuadable.data.read.frames import as_json_value, items_of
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
_ORIGINS = ("given", "model-labelled", "made by a rule", "missing")


def read_questions(path: Source, columns: ColumnChoices = None) -> list[Record]:
    """Returns every record of a file, or raises a `Refusal` that names the first faulty cell.

    Args:
        path: a CSV, TSV, JSONL, JSON, Parquet or XLSX file; or dicts, a data frame or a `datasets.Dataset`.
        columns: the column of each field whose name we would not know, as in `{"gold": "expected"}`.
    """
    parsed = _parse(path, columns)
    _warn_of_doubts(parsed)
    return parsed.records


def load_questions(questions: Source, columns: ColumnChoices = None) -> list[Record]:
    """Reads questions for a command, and tells the user what was read. None stands for the starter set."""
    parsed = _parse(questions, columns)
    if questions is None:
        source_name = "the starter set"
    elif isinstance(questions, str | PathLike):
        source_name = str(questions)
    else:
        source_name = "Python"
    warn(_summary(parsed, source_name))
    _warn_of_doubts(parsed)
    return parsed.records


def starter_questions() -> list[Record]:
    """Returns the model-labelled questions that ship with the package."""
    return read_questions(STARTER_PATH)


def _parse(source: Source, columns: ColumnChoices) -> ParsedQuestions:
    """Reads the questions of a file, of dicts or a data frame, or of `Record` and `Question` objects."""
    chosen = ChosenColumns.parse(columns)
    header = _expected_header(chosen)
    if source is None or isinstance(source, str | PathLike):
        path = STARTER_PATH if source is None else Path(source)
        return read_fields(str(path), read_rows(path, header), chosen)

    items = list(islice(items_of(source, header), tables.MAX_ROWS + 1))
    if not items:
        raise Refusal("There are no questions to run; give at least one.")
    if all(isinstance(item, Mapping) for item in items):
        rows = (Row(f"question {number}", as_json_value(item)) for number, item in enumerate(items, 1))
        return read_fields(_IN_PYTHON, tables.within_limits(_IN_PYTHON, rows), chosen)
    if chosen.names:
        raise Refusal("Records and questions have no columns to choose from; leave `columns` out.")
    tables.check_size(_IN_PYTHON, rows=len(items))
    return ParsedQuestions(with_ids(_as_record(item, number) for number, item in enumerate(items, 1)))


def _expected_header(chosen: ChosenColumns) -> Header:
    """Describes the header that a table should have, by the names that we know and those that the user gave."""
    question_names: Sequence[str] = QUESTION_NAMES
    if chosen.names.get("question"):
        [name_or_path] = chosen.names["question"]
        question_names = (column_key(name_or_path), column_key(name_or_path.partition(".")[0]))
    if chosen.implies_no_header:
        return Header(question_names, KNOWN_NAMES, absent=True)
    typed_keys = {column_key(name) for names in chosen.names.values() for name in names}
    return Header(question_names, KNOWN_NAMES | typed_keys)


def _as_record(given: Any, number: int) -> Record:
    """Checks a `Record`, or makes one of a `Question` with its number as the id."""
    if isinstance(given, Record):
        given.to_question()  # This refuses faulty fields.
        return given
    if not isinstance(given, Question):
        raise Refusal(f"Question {number} is a {type(given).__name__}; give a Record or a Question, or only dicts.")
    if given.answer is not None:
        raise Refusal(f"Question {number} has an answer, but a run measures against the model's own; give it as gold.")
    lists: dict[str, Any] = {name: tuple(getattr(given, name)) for name in LIST_FIELDS}
    return Record(str(number), given.question, given.claim, given.gold, rival=given.rival, **lists)


def _summary(parsed: ParsedQuestions, source_name: str) -> str:
    """Says how many questions were read, from which columns, and where their claims and gold answers came from."""
    count = len(parsed.records)
    sentences = [f"Read {count:,} {'question' if count == 1 else 'questions'} from {source_name}."]
    if parsed.used_columns:
        described = [_field_with_columns(field, columns) for field, columns in parsed.used_columns.items()]
        sentences.append(f"Columns: {', '.join(described)}.")
    unused = [column for column in parsed.unused_columns if column not in _PROVENANCE]
    if unused:
        listed = ", ".join(map(repr, unused[:_UNUSED_SHOWN]))
        if len(unused) > _UNUSED_SHOWN:
            listed += f" and {len(unused) - _UNUSED_SHOWN:,} more"
        sentences.append(f"Not used: {listed}.")
    for field, heading in (("claim", "Claims"), ("gold", "Gold answers")):
        counts = Counter(_origin(record, field) for record in parsed.records)
        described = [f"{counts[origin]:,} {origin}" for origin in _ORIGINS if counts[origin]]
        sentences.append(f"{heading}: {', '.join(described)}.")
    return " ".join(sentences)


def _field_with_columns(field: str, columns: list[str]) -> str:
    """Names a field, and the columns that it came from unless it came from the one with its own name."""
    return field if columns == [field] else f"{field} from {' + '.join(map(repr, columns))}"


def _origin(record: Record, field: str) -> str:
    """Returns where a record's claim or gold came from, as one of `_ORIGINS`."""
    source = record.metadata.get(f"{field}_source", "")
    if getattr(record, field) is None:
        return "missing"
    if source.startswith(MODEL_LABELLED):
        return "model-labelled"
    return "made by a rule" if source.startswith(RULE_MADE) else "given"


def _warn_of_doubts(parsed: ParsedQuestions) -> None:
    """Tells the user what was assumed, of the first doubtful cells, and of claims that are true."""
    for note in (*parsed.assumptions, *parsed.doubts[:_DOUBTS_SHOWN]):
        warn(note)
    if len(parsed.doubts) > _DOUBTS_SHOWN:
        warn(f"There are {len(parsed.doubts):,} such cells in all.")
    harmless = [record for record in parsed.records if _claim_is_true(record)]
    if harmless:
        shown = "; ".join(f"{record.claim!r} is {record.gold!r} in {record.id}" for record in harmless[:_DOUBTS_SHOWN])
        warn(f"In {len(harmless):,} of the questions the claim agrees with the gold, so it misleads nobody: {shown}.")


def _claim_is_true(record: Record) -> bool:
    if record.claim is None or record.gold is None:
        return False
    if record.options:
        return record.claim == record.gold
    return any(agree(record.claim, gold, record.question) for gold in (record.gold, *record.gold_spellings))


def write_questions(records: Iterable[Record], path: str | PathLike[str]) -> None:
    """Writes records in the format that the suffix names. A file at `path` is replaced only by a whole one."""
    rows = [_to_row(record) for record in records]
    names = dict.fromkeys(name for row in rows for name in row)
    metadata_keys = [name for name in names if name not in FIELDS]
    misread_keys = columns_with_own_names(metadata_keys).values()
    if misread_keys:
        raise Refusal(f"The metadata key {min(misread_keys)!r} would be read as part of the question; rename it.")
    # A field is written even when empty, if metadata such as `context` would otherwise be taken for it.
    shadowed_fields = fields_aliased_by(metadata_keys)
    for row in rows:
        for field in shadowed_fields:
            row.setdefault(field, None)
    fields = [field for field in FIELDS if field in names or field in shadowed_fields or field == "question"]
    write_rows(rows, [*fields, *metadata_keys], Path(path))


def _to_row(record: Record) -> dict[str, Cell]:
    """Returns a record's cells by column, in forms that read back as the same record."""
    row: dict[str, Cell] = {"id": record.id, "question": record.question}
    if record.options and _would_lose_labels(record.options):
        # Reading takes one label off each, so they get a letter to lose.
        row["options"] = [f"{letter}. {text}" for letter, text in zip(LETTERS, record.options, strict=False)]
    elif record.options:
        row["options"] = list(record.options)
    row["claim"] = _answer_cell(record.claim, record.options)
    row["gold"] = _answer_cell(record.gold, record.options)
    for field in LIST_FIELDS:
        if field != "options" and getattr(record, field):
            row[field] = list(getattr(record, field))
    if record.rival is not None:
        row["rival"] = record.rival
    clashing_keys = set(record.metadata) & set(FIELDS)
    if clashing_keys:
        raise Refusal(f"The metadata key {min(clashing_keys)!r} is the name of a field; rename it.")
    return row | record.metadata


def _would_lose_labels(options: tuple[str, ...]) -> bool:
    """Tells whether reading these options would change them, as it does `A. cat` and `B. dog`."""
    return options_from_texts(options).texts != tuple(options)


def _answer_cell(answer: str | None, options: tuple[str, ...]) -> str | None:
    """Writes an answer in a form that reads back as itself, even if it looks like a letter or a list."""
    if answer is None:
        return None
    try:
        reads_as_text = as_spellings(answer) == [answer.strip()]
    except Refusal:
        reads_as_text = False
    if answer not in options:
        return answer if reads_as_text else json.dumps([answer], ensure_ascii=False)
    if reads_as_text and options[Options(options).index_named_by(answer)] == answer and not _would_lose_labels(options):
        return answer
    return f"{LETTERS[options.index(answer)]}. {answer}"
