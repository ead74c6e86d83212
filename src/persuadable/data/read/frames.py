"""The rows of questions that are given in Python: dicts, a data frame, an Arrow table or a `datasets.Dataset`."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from persuadable.data.read.json_files import records_in
from persuadable.data.read.tables import Header, cells_by_position
from persuadable.support.errors import Refusal


def items_of(questions: Any, header: Header) -> Iterable[Any]:
    """Returns each question as it was given, or as a mapping. Data libraries are known by their methods alone."""
    if isinstance(questions, Mapping):
        if any(hasattr(split, "features") for split in questions.values()):
            raise Refusal(f"This data set has the splits {', '.join(map(repr, questions))}; give one of them.")
        return records_in(as_json_value(questions), header)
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
    """Yields the rows of a `datasets.Dataset`, with the name of each class label in place of its stored position."""
    features = dataset.features or {}
    label_names = {column: feature.names for column, feature in features.items() if hasattr(feature, "int2str")}
    for stored_row in dataset.with_format(None):
        row = dict(stored_row)
        for column, names in label_names.items():
            is_unlabelled = row[column] in (None, -1)
            row[column] = None if is_unlabelled else names[row[column]]
        yield row


def _pandas_rows(frame: Any) -> list[dict[str, Any]]:
    """Returns the rows of a pandas data frame. A named index counts as a column, and a missing value is None."""
    if frame.columns.has_duplicates:
        raise Refusal(f"The data frame has two columns named {frame.columns[frame.columns.duplicated()][0]!r}.")
    if any(frame.index.names):
        index_is_column_too = any(name in frame.columns for name in frame.index.names)
        frame = frame.reset_index(drop=index_is_column_too)
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    for column in frame.columns:
        _restore_whole_numbers(rows, column)
    was_read_without_header = list(frame.columns) == list(range(len(frame.columns)))
    if was_read_without_header:
        return [cells_by_position(row.values()) for row in rows]
    return rows


def _restore_whole_numbers(rows: list[dict[str, Any]], column: str) -> None:
    """Turns 1912.0 back into 1912 in a column of whole numbers that pandas made floats for a missing value's sake."""
    filled_rows = [row for row in rows if row[column] is not None]
    has_missing_values = len(filled_rows) < len(rows)
    if has_missing_values and all(isinstance(row[column], float) and row[column].is_integer() for row in filled_rows):
        for row in filled_rows:
            row[column] = int(row[column])


def as_json_value(value: Any) -> Any:
    """Returns a value in the types that JSON has, with NumPy's arrays and numbers as Python's."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): as_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json_value(item) for item in value]
    if hasattr(value, "page_content"):  # LangChain's document
        return value.page_content
    return None if isinstance(value, float) and math.isnan(value) else value
