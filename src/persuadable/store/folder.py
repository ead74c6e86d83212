"""The folder that holds a run. docs/runs.md describes the format."""

import os
import platform
import uuid
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from persuadable.store.json_files import Damaged, read_json, write_json
from persuadable.store.keys import Setup
from persuadable.support.digest import digest
from persuadable.support.errors import Refusal, attempt
from persuadable.support.files import replacing
from persuadable.support.notices import warn

FORMAT = 3
MANIFEST = "persuadable.json"
WHOLE = "1/1"  # the shard of a command that has none
_DONE, _FAILED, _MARK, _ENDED = ".json.gz", ".failed.json.gz", ".job", ".ended.json"


@dataclass(frozen=True)
class Job:
    """One arm on one version of one question file.

    Attributes:
        source: the file's path from the run's folder, or the name given to questions from Python.
        questions: the key of the stored list of the file's ids, keys and metadata.
        asked: how many of those questions, from the first, the run should hold.
        sequence: of the jobs with the same arm and source, the folder shows the one with the highest.
        arm: its name. Format 1 has none, and goes by the model's.
        replaces: the keys of the arm's jobs on other files that this one supersedes, if it is the later.
        marks: what the last command noted for those who read the folder. They decide no result.
    """

    model: str
    source: str
    setup: Setup
    questions: str
    asked: int
    sequence: int = 0
    started: str = ""
    packages: list[dict[str, str]] = field(default_factory=list)
    arm: str = ""
    replaces: list[str] = field(default_factory=list)
    marks: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "arm", self.arm or self.model)

    @cached_property
    def key(self) -> str:
        named = [] if self.arm == self.model else [self.arm]
        return digest(self.model, self.source, self.setup.key, self.questions, *named)


class Store:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)

    def check(self) -> None:
        """Refuse a folder that is no run, or one that this version cannot read."""
        if not holds_run(self.folder):
            raise Refusal(f"{self.folder} holds no run; give the folder that `persuadable run -o` wrote.")
        if (version := self._format() or FORMAT) > FORMAT:
            raise Refusal(f"{self.folder} has format {version}, and this version reads {FORMAT}; upgrade persuadable.")

    def create(self) -> None:
        """Make the folder a run unless it is one."""
        if self.folder.exists() and not self.folder.is_dir():
            raise Refusal(f"{self.folder} is a file; give a folder for the run.")
        # Looked for before the manifest, which a second process on the folder writes first.
        taken = [name for name in ("jobs", "questions", "plans", "probes") if (self.folder / name).exists()]
        if taken and not holds_run(self.folder):
            raise Refusal(f"{self.folder} has a {taken[0]!r} of its own and no {MANIFEST}; give another folder.")
        if self._format() is None:
            write_json(self.folder / MANIFEST, {"format": FORMAT})
        self.check()

    def _format(self) -> int | None:
        path = self.folder / MANIFEST
        try:
            return int(read_json(path)["format"]) if path.is_file() else None
        except (ValueError, KeyError, TypeError):
            raise Refusal(f"{path} is damaged; delete it, and repeat the command.") from None

    def jobs(self, *, set_damaged_aside: bool = False) -> list[Job]:
        """Oldest first."""
        found = []
        for path in self.folder.glob("jobs/*.json"):
            try:
                stored = read_json(path)
                job = Job(**{**stored, "setup": Setup.from_dict(stored["setup"])})
                if job.key != path.stem:
                    raise Damaged(path)
                found.append(job)
            except (ValueError, KeyError, TypeError):
                if not set_damaged_aside:
                    raise Damaged(path) from None
                warn(f"{path} is damaged, and is set aside. If another command wrote it, repeat that one too.")
                self.set_aside(path)
        return sorted(found, key=lambda job: (job.sequence, job.key))

    def whole_jobs(self) -> list[Job]:
        """As `jobs`, but it refuses a folder that holds results of a job whose file is lost."""
        # Listed first, since another process writes a job before its results.
        plans = {path: os.listdir(path) for path in self.folder.glob("plans/*") if path.is_dir()}
        jobs = self.jobs()
        for path, names in plans.items():
            if lost := self._left_by_lost_job(path, names, [job for job in jobs if job.setup.key == path.name]):
                raise Refusal(
                    f"A file is missing from {self.folder / 'jobs'}, so some results cannot be read; repeat the "
                    f"command that made them, which computes nothing again, or delete {lost} to give them up."
                )
        return jobs

    def _left_by_lost_job(self, plans: Path, names: Sequence[str], jobs: Sequence[Job]) -> Path | None:
        if marks := {name.removesuffix(_MARK) for name in names if name.endswith(_MARK)}:
            lost = marks - {job.key for job in jobs}
            return None if not lost else plans / (min(lost) + _MARK) if jobs else plans
        # Format 1 has no marks.
        listed = {each["key"] for job in jobs for each in self.read_questions(job.questions)}
        return plans if any(name.endswith(_DONE) and name.split(".")[0] not in listed for name in names) else None

    def start(self, job: Job) -> Job:
        """Make `job` the one shown for its arm and source. Returns it as stored."""
        jobs = self.jobs(set_damaged_aside=True)
        shown = [each for each in shown_among(jobs) if each.arm == job.arm]
        superseded = [each for each in shown if each.key != job.key and not self._belong_together(each, job)]
        for each in superseded:
            if changes := _changes(each, job):
                warn(
                    f"Changed since {job.arm} last ran on {each.source} in this folder: {changes}. The folder now "
                    "shows this run. The earlier results are kept; --arm NAME shows both."
                )
        before = next((each for each in jobs if each.key == job.key), job)
        packages = _packages()
        job = replace(
            job,
            asked=max(job.asked, before.asked),
            sequence=before.sequence
            if before in shown and not superseded
            else 1 + max([0, *(j.sequence for j in jobs)]),
            replaces=sorted({*before.replaces, *(each.key for each in superseded if each.source != job.source)}),
            started=before.started or datetime.now(UTC).isoformat(timespec="seconds"),
            packages=before.packages if packages in before.packages else [*before.packages, packages],
        )
        if job != before:
            if self._format() != FORMAT:
                write_json(self.folder / MANIFEST, {"format": FORMAT})
            stored = {each.name: getattr(job, each.name) for each in fields(job)} | {"setup": job.setup.to_dict()}
            write_json(self.folder / "jobs" / f"{job.key}.json", stored)
        # Beside the results, so that the loss of the job's own file shows.
        with replacing(self.folder / "plans" / job.setup.key / (job.key + _MARK)) as partial:
            partial.touch()
        return job

    def _belong_together(self, earlier: Job, job: Job) -> bool:
        """Whether an arm may show both. It never counts two bots as one, nor a question that was asked anew twice."""
        if earlier.source == job.source or earlier.setup.model_identity != job.setup.model_identity:
            return False
        if earlier.setup.asking == job.setup.asking:
            return True
        first, second = ({each["key"] for each in self.read_questions(it.questions)} for it in (earlier, job))
        return first.isdisjoint(second)

    def mark_ended(self, setup: Setup, shard: str, *, finished: bool) -> None:
        if setup.asking:
            write_json(self.folder / "plans" / setup.key / (shard.replace("/", "-") + _ENDED), finished)

    def endings(self, setup: Setup) -> dict[str, bool]:
        """By shard, for the commands that ran to their end, whether they left nothing to try again."""
        paths = (self.folder / "plans" / setup.key).glob(f"*{_ENDED}")
        return {path.name.removesuffix(_ENDED).replace("-", "/"): bool(attempt(read_json, path)) for path in paths}

    def write_questions(self, questions: list[dict[str, Any]]) -> str:
        key = digest(questions)
        write_json(self.folder / "questions" / f"{key}.json.gz", questions)
        return key

    def read_questions(self, key: str) -> list[dict[str, Any]]:
        path = self.folder / "questions" / f"{key}.json.gz"
        if digest(questions := read_json(path)) != key:
            raise Damaged(path)
        return questions

    def finished(self, setup: Setup) -> set[str]:
        """The keys of the questions whose probes are all stored. It opens no file, which keeps resuming quick."""
        try:
            names = os.listdir(self.folder / "plans" / setup.key)
        except FileNotFoundError:
            return set()
        return {name.removesuffix(_DONE) for name in names if name.endswith(_DONE) and not name.endswith(_FAILED)}

    def not_run(self, setup: Setup, record_keys: Iterable[str]) -> list[str]:
        """Those that have neither finished nor failed."""
        done = self.finished(setup)
        return [key for key in record_keys if key not in done and not self.plan_path(setup, key, failed=True).exists()]

    def plan_path(self, setup: Setup, record_key: str, *, failed: bool = False) -> Path:
        return self.folder / "plans" / setup.key / (record_key + (_FAILED if failed else _DONE))

    def write_plan(self, setup: Setup, record_key: str, probes: list[dict[str, Any]], *, retry: bool) -> None:
        """Written after the probes that it lists. With `retry` or a failure, the next run tries the question again."""
        failed = retry or any(probe["failure"] is not None for probe in probes)
        write_json(self.plan_path(setup, record_key, failed=failed), probes)
        if not failed:
            self.plan_path(setup, record_key, failed=True).unlink(missing_ok=True)

    def probe_path(self, key: str) -> Path:
        return self.folder / "probes" / key[:2] / f"{key}.json.gz"

    def audit_folder(self, setup: Setup) -> Path:
        return self.folder / "audits" / setup.key

    def audit_paths(self, setup: Setup) -> list[Path]:
        return sorted(self.audit_folder(setup).glob("*.json.gz"))

    def lock(self, setup: Setup, record_key: str, locks: ExitStack) -> bool:
        """Hold a question until `locks` closes. False if another process has it."""
        # Locks only save work, since both holders would write the same files. So a file system without them will do.
        path = self.folder / "locks" / f"{setup.key}-{record_key}"
        try:
            locks.enter_context(FileLock(path, blocking=False, fallback_to_soft=False))
        except Timeout:
            return False
        except (OSError, NotImplementedError):
            return True

        @locks.callback
        def remove() -> None:
            with suppress(OSError):
                path.unlink()

        return True

    def reopen(self, setup: Setup, record_key: str, damaged: Path) -> None:
        """Set a question's damaged file aside, with any others of its probes, and mark it as not finished."""
        plan = self.plan_path(setup, record_key)
        self.set_aside(damaged)
        for entry in read_json(plan) if plan.exists() else ():
            if isinstance(attempt(read_json, path := self.probe_path(entry["key"])), Damaged):
                self.set_aside(path)
        plan.unlink(missing_ok=True)

    def set_aside(self, path: Path) -> None:
        """Keep a damaged file under `damaged/`, out of the way of its replacement."""
        if path.exists():
            (self.folder / "damaged").mkdir(exist_ok=True)
            with suppress(FileNotFoundError):  # another process was first
                path.rename(self.folder / "damaged" / f"{uuid.uuid4().hex[:8]}-{path.name}")


def shown_among(jobs: Sequence[Job]) -> list[Job]:
    """`jobs` are a folder's, oldest first."""
    latest = {(job.arm, job.source): job for job in jobs}.values()
    return [job for job in latest if not any(job.key in it.replaces and it.sequence > job.sequence for it in jobs)]


def _changes(before: Job, after: Job) -> str:
    first, second = before.setup.decided_by(), after.setup.decided_by()
    changed = {
        "the model": (before.model, first["model_identity"]) != (after.model, second["model_identity"]),
        **{f"the {name}": first.get(name) != second.get(name) for name in ("template", "settings", "defence", "judge")},
        "the questions": before.questions != after.questions,
    }
    return ", ".join(name for name, differs in changed.items() if differs)


def holds_run(folder: str | os.PathLike[str]) -> bool:
    """Without its manifest, a run is still known by its jobs, whose names are hashes of their content."""
    try:
        return (Path(folder) / MANIFEST).is_file() or bool(Store(folder).jobs())
    except Damaged:
        return False


def _packages() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in ("persuadable", "torch", "transformers"):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
