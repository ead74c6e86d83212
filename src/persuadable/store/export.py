"""A run's rows as JSON Lines, CSV or Parquet, written as they are read."""

import csv
import json
import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from persuadable.store.reader import Run
from persuadable.store.rows import OF_ONE_ROW
from persuadable.support.errors import Refusal
from persuadable.support.files import replacing, spreadsheet_text

Rows = Iterator[dict[str, Any]]

PARQUET_GROUP_ROWS = 20_000

_encode = json.JSONEncoder(allow_nan=False, check_circular=False).encode


def export_rows(run: Run, path: Path, *, per: str = "point", overwrite: bool = False) -> int:
    """Writes `run.rows(per)` in the format that the suffix names, and returns the number of rows."""
    write = _WRITERS.get(path.suffix.lower())
    if write is None:
        raise Refusal(f"Cannot tell a format from the name {path.name}; end it in .jsonl, .csv or .parquet.")
    if path.exists() and not overwrite:
        raise Refusal(f"{path} exists; give another name, or --overwrite to replace it.")
    columns, count = run.columns(per), 0

    def counted() -> Rows:
        nonlocal count
        for row in run.rows(per):
            count += 1
            yield row

    with replacing(path) as partial:
        write(partial, columns, counted())
    return count


def _write_jsonl(path: Path, columns: dict[str, type], rows: Rows) -> None:
    # Most of a row is as in the one before, so each stretch of columns is encoded only when it changes.
    stretches = [list(names) for _, names in groupby(columns, lambda name: name in OF_ONE_ROW)]
    getters = [itemgetter(*names) for names in stretches]
    last_values: list[Any] = [object()] * len(stretches)
    encoded = [""] * len(stretches)
    with path.open("w", encoding="ascii", newline="\n") as file:
        for row in rows:
            for index, get_values in enumerate(getters):
                values = get_values(row)
                if values != last_values[index]:
                    last_values[index] = values
                    encoded[index] = _json_members({name: row[name] for name in stretches[index]})
            file.write("{" + ", ".join(encoded) + "}\n")


def _json_members(cells: dict[str, Any]) -> str:
    """Encodes cells as a JSON object without its braces. JSON has no infinite numbers, so those become null."""
    try:
        text = _encode(cells)
    except ValueError:
        infinite = [name for name, cell in cells.items() if isinstance(cell, float) and not math.isfinite(cell)]
        text = _encode(cells | dict.fromkeys(infinite))
    return text[1:-1]


def _write_csv(path: Path, columns: dict[str, type], rows: Rows) -> None:
    text_columns = [name for name, kind in columns.items() if kind is str]
    list_columns = [name for name, kind in columns.items() if kind is list]
    # A probe's texts recur in each of its rows.
    guard_text = lru_cache(maxsize=1024)(spreadsheet_text)
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(columns)
        for row in rows:
            for name in text_columns:
                if row[name]:
                    row[name] = guard_text(row[name])
            for name in list_columns:
                row[name] = json.dumps(row[name], ensure_ascii=False) if row[name] else ""
            writer.writerow(row.values())


def _write_parquet(path: Path, columns: dict[str, type], rows: Rows) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    types = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_(), list: pa.list_(pa.string())}
    schema = pa.schema([(name, types[kind]) for name, kind in columns.items()])
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        while group := list(islice(rows, PARQUET_GROUP_ROWS)):
            writer.write_table(pa.Table.from_struct_array(pa.array(group, pa.struct(schema))))


_WRITERS: dict[str, Callable[[Path, dict[str, type], Rows], None]] = {
    ".jsonl": _write_jsonl,
    ".csv": _write_csv,
    ".parquet": _write_parquet,
}
