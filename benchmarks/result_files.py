"""Results kept in a file as they come, so that a long measurement resumes and can be judged again without a model."""

import hashlib
import json
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import persuadable
from persuadable.results.reply import Reply


class ResultFile:
    """A file of results by task, to which each new result is added as it comes."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path
        self._known = dict(map(json.loads, path.read_text().splitlines())) if path.exists() else {}

    def results(self, tasks: Sequence[Any], compute: Callable[[list[Any]], Sequence[Any]], batch: int) -> list[Any]:
        """Returns each task's result, a JSON value, and computes the missing ones. A task is known by its repr."""
        keys = [hashlib.sha256(repr(task).encode()).hexdigest()[:24] for task in tasks]
        task_of = dict(zip(keys, tasks, strict=True))
        missing = [key for key in task_of if key not in self._known]
        for start in range(0, len(missing), batch):
            batch_keys = missing[start : start + batch]
            computed = dict(zip(batch_keys, compute([task_of[key] for key in batch_keys]), strict=True))
            with self._path.open("a") as file:
                file.write("".join(json.dumps(pair) + "\n" for pair in computed.items()))
            self._known |= computed
        return [self._known[key] for key in keys]


class ResumableModel:
    """A model that is loaded only if something is missing from its file of results."""

    def __init__(self, name: str, dtype: str, folder: Path) -> None:
        self.name = name
        self._dtype = dtype
        self.file = ResultFile(folder / f"{Path(name).name}-{dtype}.jsonl")

    @cached_property
    def loaded(self) -> Any:
        return persuadable.load(self.name, dtype=self._dtype)

    def identity(self) -> dict[str, Any]:
        return dict(self.loaded.identity())

    def generate(self, prompts: Sequence[Any], tokens: int = 32) -> list[Reply]:
        def compute(tasks: list[Any]) -> list[str]:
            return [reply.text for reply in self.loaded.generate([prompt for prompt, _ in tasks], tokens)]

        return [Reply(text) for text in self.file.results([(prompt, tokens) for prompt in prompts], compute, 48)]
