"""The rows of a CSV, TSV, JSONL, JSON, Parquet or XLSX file, each with its place in the file."""

from pathlib import Path

from persuadable.data.read.delimited import delimited_rows
from persuadable.data.read.json_files import json_rows
from persuadable.data.read.parquet import parquet_rows
from persuadable.data.read.tables import Header, Row, within_limits
from persuadable.data.read.text_files import check_file
from persuadable.data.read.workbook import workbook_rows
from persuadable.support.errors import Refusal

SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx")


def read_rows(path: Path, header: Header) -> list[Row]:
    """Returns every row that is not empty, from a file in the format that its suffix names."""
    check_file(path)
    match path.suffix.lower():
        case ".csv" | ".tsv" | ".tab" | ".txt":
            rows = delimited_rows(path, header)
        case ".json" | ".jsonl" | ".ndjson":
            rows = json_rows(path, header)
        case ".parquet":
            rows = parquet_rows(path)
        case ".xlsx":
            rows = workbook_rows(path, header)
        case _:
            raise Refusal(f"Cannot tell the format of {path} from its name; save it as one of {', '.join(SUFFIXES)}.")
    return within_limits(path, rows)
