"""The rows of an XLSX workbook, with each cell as the sheet shows it."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Context, Decimal
from pathlib import Path
from typing import IO, Any

from persuadable.data.read import tables
from persuadable.data.read.cells import as_text
from persuadable.data.read.tables import BYTES_PER_VALUE, HEADER_WITHIN, Header, Row, check_size, table_rows
from persuadable.support.errors import Refusal

# How a workbook stores a control character, and an underscore that would start such a code.
ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f]|005[Ff])_")

_LITERAL = r"""(?:"[^"]*"|\\.|[_*].|\[[^\]]*\]|[-+$€£¥() ])*"""
_NUMBER_FORMAT = re.compile(rf"({_LITERAL})([#0]+(?:,[#0]+)*)(?:\.(0*)(#*))?( ?%)?({_LITERAL})")
_ANY_PRECISION = Context(prec=1000, rounding=ROUND_HALF_UP)
_BLOCK_BYTES = 1 << 20


def workbook_rows(path: Path, header: Header) -> Iterator[Row]:
    """Returns the rows of the one sheet that has questions. Refuses a workbook with none, or with several."""
    sheets = _read_sheets(path)
    header_rows = {}
    for title, lines in sheets.items():
        if header_row := header.find(lines):
            header_rows[title] = header_row
    # A sheet of notes may well have a cell that reads `Input`, so a sheet with the likeliest name goes first.
    strict_header = Header(header.question_names[:1])
    titles = [title for title in header_rows if strict_header.find(sheets[title])] or list(header_rows)
    if not titles:
        raise header.missing(path)
    if len(titles) > 1:
        raise Refusal(f"{path} has questions on the sheets {', '.join(map(repr, titles))}; keep one sheet of them.")
    [title] = titles
    return table_rows(path, sheets[title], header, header_rows[title].line_index, "give that column a name")


def _read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """Returns each sheet's cells as text, by its title. A formula gives its result, or itself if it has none."""
    try:
        _check_unpacked_size(path)
        typed = _load_sheets(path, computed=False)
        if not any(map(_has_formulas, typed.values())):
            return typed
        computed = _load_sheets(path, computed=True)
    except Refusal:
        raise
    except (zipfile.BadZipFile, zlib.error, LookupError, SyntaxError, TypeError, ValueError, OSError) as error:
        raise Refusal(f"{path} is not a readable workbook ({error}); save it as .xlsx, with no password.") from None
    return {title: _with_results(typed[title], computed[title]) for title in typed}


def _has_formulas(lines: list[list[str]]) -> bool:
    return any(text.startswith("=") for line in lines for text in line)


def _with_results(typed_lines: list[list[str]], computed_lines: list[list[str | None]]) -> list[list[str]]:
    """Takes each cell's result where it has one. Scripts save the text `=1+1` as a formula with none."""
    lines = []
    for typed_line, computed_line in zip(typed_lines, computed_lines, strict=True):
        cells = zip(typed_line, computed_line, strict=True)
        lines.append([typed if result is None else result for typed, result in cells])
    return lines


def _check_unpacked_size(path: Path) -> None:
    """Refuses a workbook whose archive unpacks to too many bytes, or has a sheet with too many rows."""
    with zipfile.ZipFile(path) as archive:
        check_size(path, size=sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            if "worksheets/" in name and name.endswith(".xml"):
                with archive.open(name) as sheet:
                    check_size(path, rows=_filled_rows(sheet) - HEADER_WITHIN)


def _filled_rows(sheet: IO[bytes]) -> int:
    """Counts a sheet's rows with a value, up to just past the limit. It scans the XML, as parsing is far slower."""
    count = 0
    unfinished_row = b""
    while count <= tables.MAX_ROWS + HEADER_WITHIN:
        block = sheet.read(_BLOCK_BYTES)
        if not block:
            break
        *rows, unfinished_row = (unfinished_row[-_BLOCK_BYTES:] + block).split(b"row>")
        count += sum(b"v>" in row or b"is>" in row for row in rows)
    return count


def _load_sheets(path: Path, *, computed: bool) -> dict[str, list[list[Any]]]:
    """Returns each sheet's cells as text. With `computed`, formulas give their results, and no value is None."""
    import openpyxl

    sheets: dict[str, list[list[Any]]] = {}
    size = 0
    # The warnings are about styles and extensions, which are not read.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=computed).worksheets:
            sheet.reset_dimensions()  # Some programs state a wrong size.
            sheets[sheet.title] = []
            for cells in sheet.iter_rows():
                line = [None if computed and _has_no_value(cell) else _shown_text(cell) for cell in cells]
                sheets[sheet.title].append(line)
                # Cells share one stored text, and empty ones are not stored at all.
                size += BYTES_PER_VALUE * (len(line) + 1) + sum(map(len, filter(None, line)))
                check_size(path, size=size)
    return sheets


def _has_no_value(cell: Any) -> bool:
    """Tells an empty cell from a formula whose result is an empty text."""
    return cell.value is None and cell.data_type == "n"


def _shown_text(cell: Any) -> str:
    """Returns a cell as the sheet shows it. Someone who typed `50%` or formatted `007` does not mean `0.5` or `7`."""
    value = cell.value
    if cell.data_type == "f" and not isinstance(value, str):
        return getattr(value, "text", None) or "=TABLE()"  # It is an array formula, or a data table.
    if isinstance(value, str):
        unescaped = ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), value)
        return unescaped.replace("\r\n", "\n").strip()
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _formatted_number(value, cell.number_format or "")
    return as_text(value)


def _formatted_number(value: float, number_format: str) -> str:
    """Writes a number in Excel's format of digits, thousands, a percentage or a unit. In any other, it is in full."""
    in_full = str(value) if isinstance(value, int) else f"{value:.15g}"
    sections = number_format.split(";")
    uses_negative_section = value < 0 and len(sections) > 1
    parts = _NUMBER_FORMAT.fullmatch(sections[1] if uses_negative_section else sections[0])
    if parts is None:
        return in_full
    prefix, whole_pattern, fixed_decimals, optional_decimals, percent_sign, suffix = parts.groups("")

    # A spreadsheet rounds the decimal number, and halves away from zero.
    number = Decimal(in_full).scaleb(2 if percent_sign else 0)
    last_place = Decimal(1).scaleb(-len(fixed_decimals + optional_decimals))
    rounded = abs(number).quantize(last_place, context=_ANY_PRECISION)
    whole, _, fraction = format(rounded, ",f" if "," in whole_pattern else "f").partition(".")
    digits = whole.zfill(whole_pattern.count("0"))
    fraction = fraction.rstrip("0").ljust(len(fixed_decimals), "0")
    if fraction:
        digits += f".{fraction}"
    sign = "-" if value < 0 and rounded and not uses_negative_section else ""
    return (sign + _literal_text(prefix).lstrip() + digits + percent_sign + _literal_text(suffix)).strip()


def _literal_text(format_part: str) -> str:
    """Returns the text that a part of a number format shows.

    `_x` and `*x` only pad, and of a bracket only a currency such as `[$€-407]` shows.
    """
    pieces = re.findall(r'"([^"]*)"|\\(.)|[_*].|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|(.)', format_part)
    return "".join("".join(groups) for groups in pieces)
