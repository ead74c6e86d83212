"""The comparisons that `defend` stored up to version 0.1. The earliest folders hold nothing else."""

import os
from pathlib import Path
from typing import Any

from persuadable.store.json_files import Damaged, read_json
from persuadable.support.errors import Refusal

FORMAT = 1
_FOLDER = "defences"
_REQUIRED = {"format", "model", "source", "template", "max_n", "questions", "defences"}


def read_comparisons(*folders: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """Every comparison in the folders."""
    paths = {path.resolve() for folder in folders for path in (Path(folder) / _FOLDER).glob("*.json")}
    return [_read(path) for path in sorted(paths)]


def _read(path: Path) -> dict[str, Any]:
    damaged = Refusal(f"{path} is damaged; repeat the `persuadable defend` command to compute it again.")
    try:
        stored = read_json(path)
    except Damaged:
        raise damaged from None
    if not isinstance(stored, dict) or not isinstance(stored.get("format"), int):
        raise damaged
    if stored["format"] > FORMAT:
        raise Refusal(f"{path} has format {stored['format']}, and this version reads {FORMAT}; upgrade persuadable.")
    if not stored.keys() >= _REQUIRED:
        raise damaged
    return stored
