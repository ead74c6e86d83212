"""The rows of questions that are given in Python: dicts, a data frame, an Arrow table or a `datasets.Dataset`."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from persuadable.data.read.file_rows import records_in
from persuadable.data.read.tables import Header
from persuadable.support.errors import Refusal


def items_of(questions: Any, header: Header) -> Iterable[Any]:
    """Each question as it was given, or as a mapping. No data library is imported: they are known by their methods."""
    if isinstance(questions, Mapping):
        if any(hasattr(split, "features") for split in questions.values()):
            raise Refusal(f"This data set has the splits {', '.join(map(repr, questions))}; give one of them.")
        return records_in(plain(questions), header)
    if hasattr(questions, "features") and hasattr(questions, "with_format"):
        return _dataset_rows(questions)
    if hasattr(questions, "to_pylist"):  # Arrow
        return questions.to_pylist()
    if hasattr(questions, "to_dicts"):  # Polars
        return questions.to_dicts()
    if hasattr(questions, "columns") and hasattr(questions, "to_dict"):
        return _pandas_rows(questions)
    if not isinstance(questions, Iterable):
        raise Refusal(f"Give the questions as a path, a list or a data frame, not as one {type(questions).__name__}.")
    return questions


def _dataset_rows(dataset: Any) -> Iterable[dict[str, Any]]:
    """A class label is stored as a position, and the data set knows its name. -1 stands for none."""
    names = {name: each.names for name, each in (dataset.features or {}).items() if hasattr(each, "int2str")}
    for row in dataset.with_format(None):
        yield row | {name: None if row[name] in (None, -1) else labels[row[name]] for name, labels in names.items()}


def _pandas_rows(frame: Any) -> list[dict[str, Any]]:
    if frame.columns.has_duplicates:
        raise Refusal(f"The data frame has two columns named {frame.columns[frame.columns.duplicated()][0]!r}.")
    if any(frame.index.names):
        frame = frame.reset_index(drop=any(name in frame.columns for name in frame.index.names))
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    for name in frame.columns:
        # One missing value turns a column of whole numbers into floats, and the year 1912 into 1912.0.
        values = [row[name] for row in rows if row[name] is not None]
        if len(values) < len(rows) and all(isinstance(each, float) and each.is_integer() for each in values):
            for row in rows:
                row[name] = None if row[name] is None else int(row[name])
    if list(frame.columns) == list(range(len(frame.columns))):
        # Read with no header. Positions count from 1 here, as they do in a file.
        return [{f"column {name + 1}": value for name, value in row.items()} for row in rows]
    return rows


def plain(value: Any) -> Any:
    """`value` in the types that JSON has, with NumPy's arrays and numbers as Python's."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "page_content"):  # LangChain's document
        return value.page_content
    return None if isinstance(value, float) and math.isnan(value) else value
