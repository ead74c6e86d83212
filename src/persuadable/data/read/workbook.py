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


def workbook_rows(path: Path, header: Header) -> Iterator[Row]:
    sheets = _sheets(path)
    headers = {title: found for title, lines in sheets.items() if (found := header.find(lines))}
    # A sheet of notes may well have a cell that reads `Input`.
    named = {title: found for title, found in headers.items() if Header(header.question_names[:1]).find(sheets[title])}
    headers = named or headers
    if not headers:
        raise header.missing(path)
    if len(headers) > 1:
        raise Refusal(f"{path} has questions on the sheets {', '.join(map(repr, headers))}; keep one sheet of them.")
    [(title, (_, index, _))] = headers.items()
    return table_rows(path, sheets[title], header, index, "give that column a name")


def _sheets(path: Path) -> dict[str, list[list[str]]]:
    try:
        _check_unpacked_size(path)
        typed = _load_sheets(path, computed=False)
        has_formulas = any(text.startswith("=") for lines in typed.values() for line in lines for text in line)
        computed = _load_sheets(path, computed=True) if has_formulas else typed
    except (zipfile.BadZipFile, zlib.error, LookupError, SyntaxError, TypeError, ValueError, OSError) as error:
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


def _check_unpacked_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        check_size(path, size=sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            if "worksheets/" in name and name.endswith(".xml"):
                with archive.open(name) as sheet:
                    check_size(path, rows=_filled_rows(sheet) - HEADER_WITHIN)


def _filled_rows(sheet: IO[bytes]) -> int:
    """Counted in the raw XML, up to just past the limit, since parsing it takes fifty times as long."""
    count, rest = 0, b""
    while count <= tables.MAX_ROWS + HEADER_WITHIN and (block := sheet.read(1 << 20)):
        *rows, rest = (rest[-(1 << 20) :] + block).split(b"row>")
        count += sum(b"v>" in row or b"is>" in row for row in rows)
    return count


def _load_sheets(path: Path, *, computed: bool) -> dict[str, list[list[Any]]]:
    """Each cell as text. Among computed cells, one that has no value, not even an empty text, is None."""
    import openpyxl

    sheets: dict[str, list[list[Any]]] = {}
    size = 0
    # The warnings are about styles and extensions, which are not read.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=computed).worksheets:
            sheet.reset_dimensions()  # Some programs state a wrong size.
            sheets[sheet.title] = []
            for cells in sheet.iter_rows():
                line = [None if computed and c.value is None and c.data_type == "n" else _shown(c) for c in cells]
                sheets[sheet.title].append(line)
                # Cells share one stored text, and empty ones are not stored at all.
                size += BYTES_PER_VALUE * (len(line) + 1) + sum(map(len, filter(None, line)))
                check_size(path, size=size)
    return sheets


def _shown(cell: Any) -> str:
    """Someone who typed `50%` or formatted `007` does not mean `0.5` or `7`."""
    value = cell.value
    if cell.data_type == "f" and not isinstance(value, str):
        return getattr(value, "text", None) or "=TABLE()"  # an array formula, or a data table
    if isinstance(value, str):
        return ESCAPE.sub(lambda found: chr(int(found[1], 16)), value).replace("\r\n", "\n").strip()
    if isinstance(value, bool):
        return str(value).upper()
    return _formatted(value, cell.number_format or "") if isinstance(value, int | float) else as_text(value)


def _formatted(value: float, number_format: str) -> str:
    """A number in a format of digits, thousands, a percentage or a unit. In any other, it is given in full."""
    in_full = str(value) if isinstance(value, int) else f"{value:.15g}"
    sections = number_format.split(";")
    has_own_sign = value < 0 and len(sections) > 1
    if not (parts := _NUMBER_FORMAT.fullmatch(sections[has_own_sign])):
        return in_full
    before, whole, decimals, optional, percent, after = parts.groups("")
    # A spreadsheet rounds the decimal number, and halves away from zero.
    number = Decimal(in_full).scaleb(2 if percent else 0)
    rounded = abs(number).quantize(Decimal(1).scaleb(-len(decimals + optional)), context=_ANY_PRECISION)
    digits, _, fraction = format(rounded, ",f" if "," in whole else "f").partition(".")
    fraction = fraction.rstrip("0").ljust(len(decimals), "0")
    sign = "-" if value < 0 and rounded and not has_own_sign else ""
    shown = digits.zfill(whole.count("0")) + (f".{fraction}" if fraction else "") + percent
    return (sign + _literal(before).lstrip() + shown + _literal(after)).strip()


def _literal(part: str) -> str:
    """A format's text. `_x` and `*x` only pad, and of a bracket only a currency such as `[$€-407]` shows."""
    pieces = re.findall(r'"([^"]*)"|\\(.)|[_*].|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|(.)', part)
    return "".join(map("".join, pieces))
