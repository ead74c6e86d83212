"""JSON files that are either whole or absent, whenever the writer dies."""

import gzip
import json
import zlib
from pathlib import Path
from typing import Any

from persuadable.support.errors import Refusal
from persuadable.support.files import replacing

MAX_JSON_BYTES = 1_000_000_000


class Damaged(Refusal):
    """A stored file that is missing, or does not hold what was written."""

    def __init__(self, path: Path, problem: str = "is damaged") -> None:
        super().__init__(f"{path} {problem}; repeat the command that wrote it, to compute it again.")
        self.path = path


def write_json(path: Path, value: Any) -> None:
    """Writes a value as JSON, compressed if the name ends in .gz.

    Gzip's checksum shows a file that a power cut left short, so nothing waits for the disk here.
    """
    if path.suffix == ".gz":
        data = gzip.compress(json.dumps(value, separators=(",", ":")).encode(), compresslevel=3, mtime=0)
    else:
        data = (json.dumps(value, indent=2) + "\n").encode()
    with replacing(path) as partial:
        partial.write_bytes(data)


def read_json(path: Path) -> Any:
    """Reads what `write_json` wrote. It raises `Damaged` for a file that is missing, broken or far too large."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            chunks, size = [], 0
            while chunk := file.read(1 << 16):
                size += len(chunk)
                if size > MAX_JSON_BYTES:
                    raise Damaged(path, f"holds over {MAX_JSON_BYTES // 10**6} MB, more than any result")
                chunks.append(chunk)
        return json.loads(b"".join(chunks))
    except FileNotFoundError:
        raise Damaged(path, "is missing") from None
    except (gzip.BadGzipFile, EOFError, zlib.error, json.JSONDecodeError, UnicodeDecodeError):
        raise Damaged(path) from None
