"""Finished pieces of work, kept as they arrive, so that a kill loses only those in flight."""

import json
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from persuadable.support.files import unwritable, writing


class Journal:
    """JSON values by key, appended to a file. Threads and processes may share one. Without a path it is in memory."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self._values = {} if path is None else _read_entries(path)
        self._file: BinaryIO | None = None
        self._lock = threading.Lock()

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._values[key] = value
        if self.path is None:
            return
        line = f"\n{json.dumps([key, value])}".encode()
        with self._lock:
            if self.path is None:  # Another thread has just discarded the file.
                return
            if self._file is None:
                with writing(self.path):
                    self._file = self.path.open("ab", buffering=0)
                weakref.finalize(self, self._file.close)
            try:
                # One unbuffered write does not mix with another process's. Its line break ends any line left short.
                self._file.write(line)
            except OSError as error:
                raise unwritable(self.path, error) from None

    def discard(self) -> None:
        """Deletes the file and writes no more, once the work is in its final place or must not be used again."""
        with self._lock:
            path = self.path
            self.path = None
            if self._file:
                self._file.close()
        if path:
            path.unlink(missing_ok=True)


def _read_entries(path: Path) -> dict[str, Any]:
    """Reads a journal's file, if there is one, and skips any line that a kill or a full disk left short."""
    entries: dict[str, Any] = {}
    if path.exists():
        for line in path.read_bytes().splitlines():
            with suppress(ValueError, TypeError):
                key, value = json.loads(line)
                entries[key] = value
    return entries
