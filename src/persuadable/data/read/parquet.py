"""The rows of a Parquet file. Its size is worked out before it is unpacked, as repeated values take no room in it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from persuadable.data.read.tables import BYTES_PER_VALUE, Row, check_size
from persuadable.support.errors import Refusal

_ROWS_AT_ONCE = 1024


def parquet_rows(path: Path) -> Iterator[Row]:
    """Returns the rows of a Parquet file, and refuses one that is damaged or unpacks past the limit."""
    import pyarrow
    import pyarrow.parquet

    try:
        _check_unpacked_size(path)
        with pyarrow.parquet.ParquetFile(path) as file:
            records = file.read().to_pylist(maps_as_pydicts="strict")
    except (pyarrow.ArrowException, OSError, KeyError, UnicodeDecodeError) as error:
        raise Refusal(f"{path} is not a readable Parquet file ({error}); save or download it again.") from None
    return (Row(f"row {number}", record) for number, record in enumerate(records, 1))


def _check_unpacked_size(path: Path) -> None:
    """Refuses a file whose values would pass the limit: first by its metadata, then by reading it in batches."""
    import pyarrow.parquet

    metadata = pyarrow.parquet.read_metadata(path)
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    check_size(path, size=sum(group.total_byte_size for group in groups), rows=metadata.num_rows)
    size = BYTES_PER_VALUE * sum(chunk.num_values for chunk in chunks)
    check_size(path, size=size)

    # Read as a dictionary, a text that many rows share is held once. Delta encodings cannot be read that way.
    text_columns = {chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"}
    delta_columns = {chunk.path_in_schema for chunk in chunks if any("DELTA" in name for name in chunk.encodings)}
    with pyarrow.parquet.ParquetFile(path, read_dictionary=sorted(text_columns - delta_columns)) as file:
        for index in range(len(groups)):
            for batch in file.iter_batches(_ROWS_AT_ONCE, row_groups=[index], use_threads=False):
                size += sum(map(_text_bytes, batch.columns))
                check_size(path, size=size)


def _text_bytes(array: Any) -> int:
    """Returns how many bytes the texts in an Arrow array take once each row has its own copy."""
    import pyarrow.compute as compute
    import pyarrow.types as types

    if types.is_struct(array.type):
        return sum(map(_text_bytes, array.flatten()))
    if types.is_nested(array.type):
        return _text_bytes(array.values)
    is_dictionary = types.is_dictionary(array.type)
    values = array.dictionary if is_dictionary else array
    type_name = str(values.type)
    if "view" in type_name:
        return array.nbytes
    if "string" not in type_name and "binary" not in type_name:
        return 0
    lengths = compute.binary_length(values)
    if is_dictionary:
        lengths = lengths.take(array.indices)
    return compute.sum(lengths).as_py() or 0
