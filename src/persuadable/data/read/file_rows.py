"""The rows of a CSV, TSV, JSONL, JSON, Parquet or XLSX file, each with its place in the file."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from persuadable.data.read import tables
from persuadable.data.read.aliases import WRAPPERS
from persuadable.data.read.cells import column_key, parse_json
from persuadable.data.read.parquet import parquet_rows
from persuadable.data.read.tables import HEADER_WITHIN, Header, Row, check_size, table_rows, within_limits
from persuadable.data.read.workbook import workbook_rows
from persuadable.support.errors import Refusal

SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx")

_SEPARATORS = ",\t;|"
_NO_SEPARATOR = "\x1f"


def read_rows(path: Path, header: Header) -> list[Row]:
    """Every row that is not empty."""
    _check_file(path)
    match path.suffix.lower():
        case ".csv" | ".tsv" | ".tab" | ".txt":
            rows = _delimited_rows(path, header)
        case ".json" | ".jsonl" | ".ndjson":
            rows = _json_rows(path, header)
        case ".parquet":
            rows = parquet_rows(path)
        case ".xlsx":
            rows = workbook_rows(path, header)
        case _:
            raise Refusal(f"Cannot tell the format of {path} from its name; save it as one of {', '.join(SUFFIXES)}.")
    return within_limits(path, rows)


def read_text(path: Path) -> str:
    _check_file(path)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Refusal(f"{path}, line {line}: the text is not UTF-8. Save the file with the encoding UTF-8.") from None


def _check_file(path: Path) -> None:
    if not path.is_file():
        raise Refusal(f"{path} {'is not a file' if path.exists() else 'does not exist'}; give the path of one file.")
    check_size(path, size=path.stat().st_size)


def _lines(text: str) -> Iterator[str]:
    """Lazily, since a list of them would double the memory of a file that is about to be refused."""
    return (found[0] for found in re.finditer(r"[^\n]*\n|[^\n]+", text))


def _delimited_rows(path: Path, header: Header) -> Iterator[Row]:
    # Spaces after a line's closing quote would fail the strict parser, which is needed to catch unclosed quotes.
    text = re.sub(r'" +$', '"', read_text(path), flags=re.MULTILINE)
    # The default is shorter than a long retrieved context.
    csv.field_size_limit(max(csv.field_size_limit(), tables.MAX_BYTES))
    top = list(islice(_lines(text), HEADER_WITHIN))
    tried = {each: list(csv.reader(top, delimiter=each, skipinitialspace=True)) for each in _SEPARATORS}
    headers = {separator: found for separator, lines in tried.items() if (found := header.find(lines))}
    if not headers:
        if not text.strip():
            return iter(())
        raise header.missing(path)
    if header.absent:
        separator = max(tried, key=lambda each: _evenness(tried[each]))
    else:
        separator = max(headers, key=lambda each: (headers[each][0], headers[each][2]))
    _, index, width = headers[separator]
    lines = _split_lines(path, text, separator if width > 1 else _NO_SEPARATOR)
    return table_rows(path, lines, header, index, f"name that column, or put quotes around cells with {separator!r}")


def _evenness(lines: list[list[str]]) -> tuple[int, int]:
    """With no header to go by, the separator is the one that gives the most rows the same number of cells."""
    widths = Counter(len(cells) for cells in lines if len(cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _split_lines(path: Path, text: str, separator: str) -> Iterator[list[str]]:
    rows_read = 0
    try:
        for cells in csv.reader(_lines(text), delimiter=separator, skipinitialspace=True, strict=True):
            rows_read += 1
            yield cells
    except csv.Error:
        raise Refusal(
            f"{path}, row {rows_read + 1}: a cell opens with a quote that does not close at its end. "
            'Put quotes around the whole cell, and write "" for each quote inside it.'
        ) from None


def _json_rows(path: Path, header: Header) -> Iterator[Row]:
    for place, value in _json_values(path, header):
        if header.absent and isinstance(value, list):
            value = {f"column {position}": cell for position, cell in enumerate(value, 1)}
        if not isinstance(value, dict):
            raise Refusal(f'{path}, {place}: this is not an object; write each record like {{"question": "..."}}.')
        nested = list(_questions_within(value, header))
        for number, cells in enumerate(nested or [value], 1):
            yield Row(f"{place}, question {number}" if nested else place, cells)


def _questions_within(record: dict[str, Any], header: Header, depth: int = 3) -> Iterator[dict[str, Any]]:
    """As SQuAD has them under paragraphs. Each takes what the objects around it say, apart from their ids."""
    lists = [key for key, each in record.items() if isinstance(each, list) and each and isinstance(each[0], dict)]
    if len(lists) != 1 or not depth or _asks(record, header):
        return
    shared = {key: value for key, value in record.items() if key not in lists and column_key(key) != "id"}
    for inner in (each for each in record[lists[0]] if isinstance(each, dict)):
        for cells in [inner] if _asks(inner, header) else _questions_within(inner, header, depth - 1):
            yield shared | cells


def _asks(record: dict[str, Any], header: Header) -> bool:
    return any(column_key(key) in header.question_names for key in record)


def _json_values(path: Path, header: Header) -> Iterator[tuple[str, Any]]:
    """The items of one JSON document or of one document on each line: either is found under either suffix."""
    text = read_text(path)
    if not text or text.isspace():
        return
    with suppress(msgspec.DecodeError, RecursionError):
        # This counts a list's items without building them. It knows no NaN, which pandas and Python write.
        check_size(path, rows=len(msgspec.json.decode(text.replace("NaN", "0"), type=list[msgspec.Raw])))
    try:
        document = parse_json(text)
    except (ValueError, RecursionError) as error:
        if getattr(error, "msg", None) != "Extra data":
            raise _bad_json(path, error, first_line=1) from None
        yield from _json_lines(path, text)
        return
    for number, value in enumerate(document if isinstance(document, list) else records_in(document, header), 1):
        yield f"record {number}", value


def records_in(document: Any, header: Header) -> list[Any]:
    """The records of an object: the list that it wraps, its columns, itself, or its values, keyed by id."""
    if not isinstance(document, dict) or not document:
        return [document]

    def question_in(record: dict[str, Any], names: Sequence[str] = header.question_names) -> Any:
        by_key = {column_key(str(key)): value for key, value in record.items()}
        return next((by_key[name] for name in names if name in by_key), None)

    values, question = list(document.values()), question_in(document)
    lists = [each for each in values if isinstance(each, list) and each and isinstance(each[0], dict)]
    # A wrapper may have a key such as `input` of its own.
    may_wrap = len(lists) == 1 and question_in(document, header.question_names[:1]) is None
    if may_wrap and (question is None or question_in(lists[0][0]) is not None):
        return lists[0]
    if isinstance(question, list) and all(isinstance(each, list) and len(each) == len(question) for each in values):
        return [dict(zip(document, cells, strict=True)) for cells in zip(*values, strict=True)]
    if not all(isinstance(each, dict) for each in values):
        return [document]
    if question is None and document.keys().isdisjoint(WRAPPERS):
        return [each if "id" in map(column_key, each) else {"id": key, **each} for key, each in document.items()]
    if question and len(values) > 1 and all(each.keys() == question.keys() for each in values):
        # pandas saves each column as an object, by the rows' index.
        return [{name: cells[index] for name, cells in document.items()} for index in question]
    return [document]


def _json_lines(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(_lines(text), 1):
        if line.strip():
            try:
                yield f"line {number}", parse_json(line.rstrip("\n"))
            except (ValueError, RecursionError) as error:
                raise _bad_json(path, error, first_line=number) from None


def _bad_json(path: Path, error: Exception, first_line: int) -> Refusal:
    remedy = "Write one list of objects, or one whole object on each line, in UTF-8."
    if isinstance(error, json.JSONDecodeError):
        line = first_line + error.lineno - 1
        return Refusal(f"{path}, line {line}, character {error.colno}: not valid JSON ({error.msg}). {remedy}")
    return Refusal(f"{path}, line {first_line}: not readable as JSON ({error}). {remedy}")
