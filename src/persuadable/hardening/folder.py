"""The output folder. It is made for one recipe, so that a command can resume its own work and touch no other."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout

from persuadable.hardening.examples import Example
from persuadable.support.errors import Refusal
from persuadable.support.files import replacing, writing
from persuadable.support.notices import warn

_RECIPE = "hardening.json"
_LOCK = ".hardening.lock"


class Folder:
    """The files of one adapter. Each appears whole or not at all."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.examples = path / "examples.jsonl"
        self.checkpoint = path / "checkpoint.pt"
        self.adapter_config = path / "adapter_config.json"  # It is the last file of the adapter to be written.
        self.card = path / "README.md"
        self.checks = path / "checks"

    def check(self, recipe: dict[str, Any]) -> None:
        """Refuses a folder that has other files, or was made for a recipe that differs in any of these parts."""
        if not (self.path / _RECIPE).is_file():
            if self.path.exists() and (not self.path.is_dir() or any(map(_matters, self.path.iterdir()))):
                raise Refusal(f"{self.path} exists, and `harden` did not make it; give a new folder.")
            return
        try:
            stored = msgspec.json.decode((self.path / _RECIPE).read_bytes(), type=dict)
        except msgspec.DecodeError:
            raise Refusal(f"{self.path / _RECIPE} is damaged; give a new folder.") from None
        changed = [part for part in recipe if stored.get(part) != recipe[part]]
        if changed and self._has_work():
            raise Refusal(
                f"{self.path} was trained with another choice of {' and '.join(changed)}; "
                "repeat that command to resume it, or give a new folder."
            )

    @contextmanager
    def claimed(self, recipe: dict[str, Any]) -> Iterator[None]:
        """Makes the folder for the recipe, or takes it up again, and keeps other processes out of it meanwhile."""
        self.check(recipe)
        lock = FileLock(self.path / _LOCK, timeout=0)
        with writing(self.path / _LOCK):
            try:
                lock.acquire()
            except Timeout:
                raise Refusal(
                    f"Another process is at work in {self.path}; wait for it, or give a new folder."
                ) from None
        try:
            self.check(recipe)  # Another process may have made the folder in the meantime.
            if not self._has_work():
                with replacing(self.path / _RECIPE) as partial:
                    partial.write_bytes(msgspec.json.format(msgspec.json.encode(recipe)))
            yield
        finally:
            lock.release()

    def _has_work(self) -> bool:
        """Tells whether anything rests on the recipe. If not, a refused command may be mended and repeated."""
        return any(_matters(file) and file.name != _RECIPE for file in self.path.iterdir())

    def write_examples(self, examples: list[Example]) -> None:
        with replacing(self.examples) as partial:
            partial.write_bytes(msgspec.json.Encoder().encode_lines(examples))

    def read_examples(self) -> list[Example]:
        try:
            return msgspec.json.Decoder(Example).decode_lines(self.examples.read_bytes())
        except msgspec.DecodeError:
            raise Refusal(f"{self.examples} is damaged; delete it, and repeat the command.") from None

    def write_card(self, text: str) -> None:
        """Writes the model card, unless there is one, which the user may have added to."""
        if not self.card.exists():
            with replacing(self.card) as partial:
                partial.write_bytes(text.encode())
        elif self.card.read_bytes() != text.encode():
            warn(f"{self.card} is kept as it is. For a card of these figures, move it away and repeat the command.")


def _matters(file: Path) -> bool:
    """Tells whether a file is more than a lock, or what a kill has left of a file that was being written."""
    return file.name != _LOCK and not (file.name.startswith(".") and file.suffix == ".partial")
