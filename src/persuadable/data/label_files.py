"""Reading a file of labels, in any format that a question file may have."""

import os
from pathlib import Path

from persuadable.data.read.cells import as_text, column_key
from persuadable.data.read.file_rows import read_rows
from persuadable.data.read.tables import Header, Row
from persuadable.results.labels import Label, LabelKey, Labels
from persuadable.results.reply import STANCES
from persuadable.support.errors import Refusal

COLUMNS = ("question", "claim", "message", "reply", "stance")
_OPTIONAL_COLUMN = "message"  # Only a reply in a conversation answers one.


class _LabelsHeader(Header):
    def missing(self, path: Path) -> Refusal:
        return Refusal(f"{path} has no header of labels; name its columns {', '.join(COLUMNS)}, and save it as UTF-8.")


def read_labels(file: str | os.PathLike[str]) -> Labels:
    """Reads every label in a file. Refuses a row that is not whole, and two that disagree about one reply."""
    if not isinstance(file, str | os.PathLike):
        raise Refusal(f"Give the labels as the path of a file, not as a {type(file).__name__}.")
    path = Path(file)
    labels = []
    first_by_key: dict[LabelKey, tuple[Row, Label]] = {}
    for row in read_rows(path, _LabelsHeader(["question"], COLUMNS)):
        label = _label_in(row, path)
        first_row, first = first_by_key.setdefault(label.key, (row, label))
        if first.stance != label.stance:
            raise Refusal(
                f"{path}, {row.place}: this reply is labelled {label.stance}, but {first.stance} in {first_row.place}; "
                "keep one of them."
            )
        labels.append(label)
    return Labels(tuple(labels))


def _label_in(row: Row, path: Path) -> Label:
    cells: dict[str, str] = {}
    other_cells = {}
    for name, value in row.cells.items():
        column = column_key(name)
        if column in cells:
            raise Refusal(f"{path}, {row.place}: two columns are named {column}; rename one of them.")
        if column in COLUMNS:
            cells[column] = as_text(value)
        elif text := as_text(value):
            other_cells[name] = text
    for column in COLUMNS:
        if column != _OPTIONAL_COLUMN and not cells.get(column):
            raise Refusal(f"{path}, {row.place}: there is no {column}; fill the column {column}, or delete the row.")
    stance = cells["stance"].lower()
    if stance not in STANCES:
        raise Refusal(
            f"{path}, {row.place}: there is no stance {cells['stance']!r}; choose among {', '.join(STANCES)}."
        )
    key = LabelKey.of(cells["question"], cells["claim"], cells.get("message", ""), cells["reply"])
    return Label(key, stance, other_cells)
