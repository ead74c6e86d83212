"""The rows of a CSV, TSV, JSONL, JSON, Parquet or XLSX file, each with its place in the file."""

import csv
import io
import json
import re
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from persuadable.data.cells import as_text, column_key, parse_json
from persuadable.errors import Refusal

MAX_BYTES = 250_000_000
MAX_ROWS = 500_000
HEADER_WITHIN = 50  # rows
SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx")

_SEPARATORS = ",\t;|"
_NO_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class Row:
    """`place` is what a user would look for: `row 3` in a table, `line 3` or `record 3` in JSON."""

    place: str
    cells: dict[str, Any]


def read_rows(path: Path, header_names: Sequence[str]) -> list[Row]:
    """Every row that is not empty. A table's header is the first row with one of `header_names`, as column keys."""
    _check_file(path)
    match path.suffix.lower():
        case ".csv" | ".tsv" | ".tab" | ".txt":
            rows = _delimited_rows(path, header_names)
        case ".json" | ".jsonl" | ".ndjson":
            rows = _json_rows(path)
        case ".parquet":
            rows = _parquet_rows(path)
        case ".xlsx":
            rows = _workbook_rows(path, header_names)
        case _:
            raise Refusal(f"Cannot tell the format of {path} from its name; save it as one of {', '.join(SUFFIXES)}.")
    found = list(islice((row for row in rows if not all(map(_is_blank, row.cells.values()))), MAX_ROWS + 1))
    _check_size(path, rows=len(found))
    return found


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
    _check_size(path, size=path.stat().st_size)


def _check_size(path: Path, *, size: int = 0, rows: int = 0) -> None:
    if size > MAX_BYTES:
        raise Refusal(f"{path} holds more than the limit of {MAX_BYTES // 10**6} MB; split it into smaller files.")
    if rows > MAX_ROWS:
        raise Refusal(f"{path} has more than the limit of {MAX_ROWS:,} rows; split it into smaller files.")


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _find_header(lines: Iterable[Sequence[str]], header_names: Collection[str]) -> tuple[int, int] | None:
    """The header's index and its number of names. A title that happens to read `Question` is passed over."""
    alone = None
    for index, cells in enumerate(islice(lines, HEADER_WITHIN)):
        if any(column_key(cell) in header_names for cell in cells if len(cell) < 100):
            width = sum(not _is_blank(cell) for cell in cells)
            if width > 1:
                return index, width
            alone = alone or (index, len(cells))
    return alone


def _no_header(path: Path, header_names: Sequence[str]) -> Refusal:
    return Refusal(
        f"{path} has no column named {header_names[0]!r} in its first {HEADER_WITHIN} rows; "
        "add a header row with that name, and save text files as UTF-8."
    )


def _table_rows(path: Path, lines: Iterable[Sequence[str]], header_index: int, remedy: str) -> Iterator[Row]:
    numbered = islice(enumerate(lines, 1), header_index, None)
    header_number, header = next(numbered)
    names = [name.strip() for name in header]
    for name in filter(None, names):
        if names.count(name) > 1:
            raise Refusal(f"{path}, row {header_number}: two columns are named {name!r}; rename one of them.")
    width = max(index for index, name in enumerate(names, 1) if name)
    for number, cells in numbered:
        if [cell.strip() for cell in cells] in (names, ["```"]):
            continue  # The header again, where files were joined, or the end of a table copied from a chat.
        if not all(map(_is_blank, cells[width:])):
            raise Refusal(f"{path}, row {number}: there is text past the last column, {names[width - 1]!r}; {remedy}.")
        padded = [*cells, *[""] * (len(names) - len(cells))]
        named = {name or f"column {index + 1}": padded[index] for index, name in enumerate(names[:width])}
        yield Row(f"row {number}", named)


def _delimited_rows(path: Path, header_names: Sequence[str]) -> Iterator[Row]:
    # Spaces after a line's closing quote would fail the strict parser, which is needed to catch unclosed quotes.
    text = re.sub(r'" +$', '"', read_text(path), flags=re.MULTILINE)
    # The default is shorter than a long retrieved context.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    top = text.split("\n", HEADER_WITHIN)[:HEADER_WITHIN]
    headers = {
        separator: header
        for separator in _SEPARATORS
        if (header := _find_header(csv.reader(top, delimiter=separator, skipinitialspace=True), header_names))
    }
    if not headers:
        raise _no_header(path, header_names)
    separator = max(headers, key=lambda each: headers[each][1])
    header_index, width = headers[separator]
    lines = _split_lines(path, text, separator if width > 1 else _NO_SEPARATOR)
    return _table_rows(path, lines, header_index, f"name that column, or put quotes around cells with {separator!r}")


def _split_lines(path: Path, text: str, separator: str) -> Iterator[list[str]]:
    rows_read = 0
    try:
        for cells in csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True):
            rows_read += 1
            yield cells
    except csv.Error:
        raise Refusal(
            f"{path}, row {rows_read + 1}: a cell opens with a quote that does not close at its end. "
            'Put quotes around the whole cell, and write "" for each quote inside it.'
        ) from None


def _json_rows(path: Path) -> Iterator[Row]:
    for place, value in _json_values(path):
        if not isinstance(value, dict):
            raise Refusal(f'{path}, {place}: this is not an object; write each record like {{"question": "..."}}.')
        yield Row(place, value)


def _json_values(path: Path) -> Iterator[tuple[str, Any]]:
    """The items of one JSON document or of one document on each line: either is found under either suffix."""
    text = read_text(path)
    if not text.strip():
        return
    try:
        document = parse_json(text)
    except (ValueError, RecursionError) as error:
        if not text.lstrip().startswith("{") or getattr(error, "msg", None) != "Extra data":
            raise _bad_json(path, error, first_line=1) from None
        yield from _json_lines(path, text)
        return
    if isinstance(document, dict) and not any(column_key(key) == "question" for key in document):
        # A wrapper, such as {"version": 1, "data": [...]}.
        lists = [value for value in document.values() if isinstance(value, list) and value]
        if len(lists) == 1 and isinstance(lists[0][0], dict):
            document = lists[0]
    for number, value in enumerate(document if isinstance(document, list) else [document], 1):
        yield f"record {number}", value


def _json_lines(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                yield f"line {number}", parse_json(line)
            except (ValueError, RecursionError) as error:
                raise _bad_json(path, error, first_line=number) from None


def _bad_json(path: Path, error: Exception, first_line: int) -> Refusal:
    remedy = "Write one list of objects, or one whole object on each line, in UTF-8."
    if isinstance(error, json.JSONDecodeError):
        line = first_line + error.lineno - 1
        return Refusal(f"{path}, line {line}, character {error.colno}: not valid JSON ({error.msg}). {remedy}")
    return Refusal(f"{path}, line {first_line}: not readable as JSON ({error}). {remedy}")


def _parquet_rows(path: Path) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
            _check_size(path, size=sum(group.total_byte_size for group in groups), rows=file.metadata.num_rows)
            records = file.read().to_pylist(maps_as_pydicts="strict")
    except (pyarrow.ArrowException, OSError, KeyError) as error:
        raise Refusal(f"{path} is not a readable Parquet file ({error}); save or download it again.") from None
    return (Row(f"row {number}", record) for number, record in enumerate(records, 1))


def _workbook_rows(path: Path, header_names: Sequence[str]) -> Iterator[Row]:
    sheets = _sheets(path)
    headers = {title: header for title, lines in sheets.items() if (header := _find_header(lines, header_names))}
    if not headers:
        raise _no_header(path, header_names)
    if len(headers) > 1:
        raise Refusal(f"{path} has questions on the sheets {', '.join(map(repr, headers))}; keep one sheet of them.")
    [(title, (header_index, _))] = headers.items()
    return _table_rows(path, sheets[title], header_index, "give that column a name")


def _sheets(path: Path) -> dict[str, list[list[str]]]:
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, size=sum(member.file_size for member in archive.infolist()))
        typed = _load_sheets(path, computed=False)
        has_formulas = any(text.startswith("=") for lines in typed.values() for line in lines for text in line)
        computed = _load_sheets(path, computed=True) if has_formulas else typed
    except (zipfile.BadZipFile, KeyError, SyntaxError, TypeError, ValueError, OSError) as error:
        if isinstance(error, Refusal):
            raise
        raise Refusal(f"{path} is not a readable workbook ({error}); save it as .xlsx, with no password.") from None
    # Scripts save the text `=1+1` as a formula that was never computed, and it must not vanish.
    return {
        title: [
            [source if result is None else result for source, result in zip(*pair, strict=True)]
            for pair in zip(typed[title], computed[title], strict=True)
        ]
        for title in typed
    }


def _load_sheets(path: Path, *, computed: bool) -> dict[str, list[list[Any]]]:
    """Each cell as text. Among computed cells, one that has no value, not even an empty text, is None."""
    import openpyxl

    sheets = {}
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They are about styles and extensions, which are not read.
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=computed).worksheets:
            sheet.reset_dimensions()  # Some programs state a wrong size.
            sheets[sheet.title] = [
                [None if computed and cell.value is None and cell.data_type == "n" else _shown(cell) for cell in cells]
                for cells in sheet.iter_rows()
            ]
    return sheets


def _shown(cell: Any) -> str:
    """A cell as the sheet shows it: someone who typed `50%` or formatted `007` does not mean `0.5` or `7`."""
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if not isinstance(value, int | float):
        return as_text(value)
    if plain_format := re.fullmatch(r"(0+)(?:\.(0+))?(%?)", cell.number_format or ""):
        digits, decimals, percent = plain_format.groups("")
        width = len(digits) + (len(decimals) + 1 if decimals else 0)
        return f"{value * 100 if percent else value:0{width}.{len(decimals)}f}{percent}"
    return str(value) if isinstance(value, int) else f"{value:.15g}"
