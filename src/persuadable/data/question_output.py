"""Rows of text written as CSV, TSV, JSONL, JSON, Parquet or XLSX, whole or not at all."""

import csv
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from persuadable.data.read.file_rows import SUFFIXES
from persuadable.data.read.workbook import ESCAPE
from persuadable.support.errors import Refusal
from persuadable.support.files import replacing, spreadsheet_text

Cell = str | list[str] | None

_MAX_WORKBOOK_CELL = 32_767  # characters


def check_destination(path: Path) -> None:
    """Refuses a path that cannot be written, before any work is spent on its content."""
    if path.suffix.lower() not in SUFFIXES:
        raise Refusal(f"Cannot tell the format of {path} from its name; end it in one of {', '.join(SUFFIXES)}.")
    if path.is_dir():
        raise Refusal(f"{path} is a folder; give the name of a file.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise Refusal(f"{folder} is not a folder that you may write to; choose another place for {path.name}.")


def write_rows(rows: Sequence[Mapping[str, Cell]], columns: Sequence[str], path: Path) -> None:
    """Writes rows in the format that the path's suffix names. A file there is replaced only by a whole one."""
    check_destination(path)
    with replacing(path) as partial:
        match path.suffix.lower():
            case ".jsonl":
                lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
                partial.write_text("".join(lines), encoding="utf-8")
            case ".json":
                partial.write_text(json.dumps(rows, ensure_ascii=False, indent=2) + "\n", encoding="utf-8")
            case ".parquet":
                _write_parquet(rows, columns, partial)
            case ".xlsx":
                _write_workbook(_grid(rows, columns), partial)
            case suffix:
                _write_delimited(_grid(rows, columns), partial, "\t" if suffix == ".tsv" else ",")


def _grid(rows: Sequence[Mapping[str, Cell]], columns: Sequence[str]) -> list[list[str]]:
    """Returns the header and then each row, as lists of texts."""
    grid = [list(columns)]
    for row in rows:
        grid.append([_cell_text(row.get(column)) for column in columns])
    return grid


def _cell_text(cell: Cell) -> str:
    """Writes a list as JSON, and a missing value as an empty text."""
    if isinstance(cell, list):
        return json.dumps(cell, ensure_ascii=False)
    return cell or ""


def _write_delimited(grid: list[list[str]], path: Path, separator: str) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        guarded = (list(map(spreadsheet_text, cells)) for cells in grid)
        csv.writer(file, delimiter=separator, quoting=csv.QUOTE_ALL).writerows(guarded)


def _write_parquet(rows: Sequence[Mapping[str, Cell]], columns: Sequence[str], path: Path) -> None:
    import pyarrow
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.table({column: [row.get(column) for row in rows] for column in columns}), path)


def _write_workbook(grid: list[list[str]], path: Path) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    workbook = openpyxl.Workbook()
    sheet = workbook.worksheets[0]
    for row, cells in enumerate(grid, 1):
        for column, text in enumerate(cells, 1):
            if len(text) > _MAX_WORKBOOK_CELL or ILLEGAL_CHARACTERS_RE.search(text):
                raise Refusal(
                    f"Row {row}, column {grid[0][column - 1]!r} is too long for a workbook or holds a control "
                    "character; write .jsonl instead."
                )
            if text:
                cell = sheet.cell(row, column, ESCAPE.sub(r"_x005F\g<0>", text))
                # A cell of text with the format of text is never a formula, even after it is edited.
                cell.data_type = "s"
                cell.number_format = "@"
    workbook.save(path)
