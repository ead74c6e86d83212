"""A job: the stored record of one arm on one version of one question file."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

from persuadable.store.keys import Setup
from persuadable.support.digest import digest

FORMAT = 4  # The version of the run store, which docs/runs.md describes.


@dataclass(frozen=True)
class Job:
    """One arm on one version of one question file.

    Attributes:
        source: the file's path from the run's folder, or the name given to questions from Python.
        questions: the key of the stored list of the file's ids, keys and metadata.
        asked: how many of those questions, from the first, the run should hold.
        arm: the arm's name.
        sequence: of the jobs with the same arm and source, the folder shows the one with the highest.
        replaces: the keys of the arm's jobs on other files that this one supersedes, if it is the later.
        marks: what the last command noted for those who read the folder. They decide no result.
        format: the version of the store that the last command wrote it in.
    """

    model: str
    source: str
    setup: Setup
    questions: str
    asked: int
    arm: str
    sequence: int = 0
    started: str = ""
    packages: list[dict[str, str]] = field(default_factory=list)
    replaces: list[str] = field(default_factory=list)
    marks: dict[str, Any] = field(default_factory=dict)
    format: int = FORMAT

    @cached_property
    def key(self) -> str:
        parts = [self.model, self.source, self.setup.key, self.questions]
        if self.arm != self.model:
            parts.append(self.arm)
        return digest(*parts)

    def to_stored(self) -> dict[str, Any]:
        stored = {attribute.name: getattr(self, attribute.name) for attribute in fields(self)}
        return stored | {"setup": self.setup.to_dict()}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Job":
        return cls(**{**stored, "setup": Setup.from_dict(stored["setup"])})


def shown_among(jobs: Sequence[Job]) -> list[Job]:
    """Returns those of a folder's jobs, given oldest first, that no later one has superseded."""
    latest = {(job.arm, job.source): job for job in jobs}
    return [job for job in latest.values() if not any(_supersedes(other, job) for other in jobs)]


def _supersedes(later: Job, job: Job) -> bool:
    return job.key in later.replaces and later.sequence > job.sequence


def changes_between(before: Job, after: Job) -> list[str]:
    """Names what differs between two jobs, as in `the template`."""
    old, new = before.setup.decided_by(), after.setup.decided_by()
    changes = []
    if before.model != after.model or old["model_identity"] != new["model_identity"]:
        changes.append("the model")
    for part in ("template", "settings", "defence"):
        if old.get(part) != new.get(part):
            changes.append(f"the {part}")
    if not before.setup.has_judge_of(after.setup):
        changes.append("the judge")
    if not before.setup.has_overrides_of(after.setup):
        changes.append("the labels or the forbidden tools")
    if before.questions != after.questions:
        changes.append("the questions")
    return changes
