"""The rows of a JSON or JSON Lines file, however its records are arranged."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from persuadable.data.read.aliases import WRAPPERS
from persuadable.data.read.cells import column_key, parse_json
from persuadable.data.read.tables import Header, Row, cells_by_position, check_size
from persuadable.data.read.text_files import lines_of, read_text
from persuadable.support.errors import Refusal


def json_rows(path: Path, header: Header) -> Iterator[Row]:
    """Yields a row for each record of the file, or for each question that is nested in a record."""
    for place, record in _placed_records(path, header):
        if header.absent and isinstance(record, list):
            record = cells_by_position(record)
        if not isinstance(record, dict):
            raise Refusal(f'{path}, {place}: this is not an object; write each record like {{"question": "..."}}.')
        nested_questions = list(_nested_questions(record, header))
        if not nested_questions:
            yield Row(place, record)
        for number, cells in enumerate(nested_questions, 1):
            yield Row(f"{place}, question {number}", cells)


def _nested_questions(record: dict[str, Any], header: Header, depth: int = 3) -> Iterator[dict[str, Any]]:
    """Yields the questions nested in a record, as in SQuAD, with the values of the objects around them but ids."""
    list_keys = [key for key, value in record.items() if _is_list_of_objects(value)]
    if len(list_keys) != 1 or depth == 0 or _has_question(record, header):
        return
    [list_key] = list_keys
    shared_cells = {key: value for key, value in record.items() if key != list_key and column_key(key) != "id"}
    for item in record[list_key]:
        if not isinstance(item, dict):
            continue
        if _has_question(item, header):
            yield shared_cells | item
        else:
            for cells in _nested_questions(item, header, depth - 1):
                yield shared_cells | cells


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and len(value) > 0 and isinstance(value[0], dict)


def _has_question(record: dict[str, Any], header: Header) -> bool:
    return any(column_key(key) in header.question_names for key in record)


def _placed_records(path: Path, header: Header) -> Iterator[tuple[str, Any]]:
    """Yields each record after its place, from one JSON document or one on each line, whatever the suffix."""
    text = read_text(path)
    if not text or text.isspace():
        return
    with suppress(msgspec.DecodeError, RecursionError):
        # This counts a list's items without building them. It knows no NaN, which pandas and Python write.
        check_size(path, rows=len(msgspec.json.decode(text.replace("NaN", "0"), type=list[msgspec.Raw])))
    try:
        document = parse_json(text)
    except (ValueError, RecursionError) as error:
        has_more_documents = isinstance(error, json.JSONDecodeError) and error.msg == "Extra data"
        if not has_more_documents:
            raise _invalid_json(path, error, first_line=1) from None
        yield from _placed_lines(path, text)
        return
    records = document if isinstance(document, list) else records_in(document, header)
    for number, record in enumerate(records, 1):
        yield f"record {number}", record


def records_in(document: Any, header: Header) -> list[Any]:
    """Returns the records of an object that wraps a list of them, holds columns, is keyed by id, or is one itself."""
    if not isinstance(document, dict) or not document:
        return [document]
    wrapped = _wrapped_records(document, header)
    if wrapped is not None:
        return wrapped

    values = list(document.values())
    questions = _value_named(document, header.question_names)
    if isinstance(questions, list) and all(
        isinstance(cells, list) and len(cells) == len(questions) for cells in values
    ):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if not all(isinstance(value, dict) for value in values):
        return [document]
    if questions is None and document.keys().isdisjoint(WRAPPERS):
        return [_with_default_id(record, key) for key, record in document.items()]
    if questions and len(values) > 1 and all(cells.keys() == questions.keys() for cells in values):
        # pandas saves each column as an object, by the rows' index.
        return [{name: cells[index] for name, cells in document.items()} for index in questions]
    return [document]


def _wrapped_records(document: dict[str, Any], header: Header) -> list[Any] | None:
    """Returns an object's only list of objects, unless the object is itself a question that has such a list."""
    lists = [value for value in document.values() if _is_list_of_objects(value)]
    if len(lists) != 1 or _value_named(document, header.question_names[:1]) is not None:
        return None
    [records] = lists
    # A wrapper may have a key such as `input` of its own.
    looks_like_question = _value_named(document, header.question_names) is not None
    if looks_like_question and _value_named(records[0], header.question_names) is None:
        return None
    return records


def _value_named(record: dict[str, Any], keys: Sequence[str]) -> Any:
    """Returns the value under the first of these column keys that a record has, or None."""
    value_by_key = {column_key(str(name)): value for name, value in record.items()}
    return next((value_by_key[key] for key in keys if key in value_by_key), None)


def _with_default_id(record: dict[str, Any], default_id: str) -> dict[str, Any]:
    return record if "id" in map(column_key, record) else {"id": default_id, **record}


def _placed_lines(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    """Yields the place and the JSON value of each line that is not blank."""
    for number, line in enumerate(lines_of(text), 1):
        if line.strip():
            try:
                yield f"line {number}", parse_json(line.rstrip("\n"))
            except (ValueError, RecursionError) as error:
                raise _invalid_json(path, error, first_line=number) from None


def _invalid_json(path: Path, error: Exception, first_line: int) -> Refusal:
    """Returns the refusal for a parser's error in a text that starts on `first_line` of the file."""
    remedy = "Write one list of objects, or one whole object on each line, in UTF-8."
    if isinstance(error, json.JSONDecodeError):
        line = first_line + error.lineno - 1
        return Refusal(f"{path}, line {line}, character {error.colno}: not valid JSON ({error.msg}). {remedy}")
    return Refusal(f"{path}, line {first_line}: not readable as JSON ({error}). {remedy}")
