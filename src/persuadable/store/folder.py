"""The folder that holds a run. docs/runs.md describes the format."""

import os
import platform
import uuid
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from msgspec import ValidationError, convert

from persuadable.results.labels import Label, Labels
from persuadable.results.plain import plain
from persuadable.store import legacy
from persuadable.store.job import FORMAT, Job, changes_between, shown_among
from persuadable.store.json_files import Damaged, read_json, write_json
from persuadable.store.keys import Setup
from persuadable.store.records import ListedQuestion, PlannedProbe, ProbeResult
from persuadable.support.digest import digest
from persuadable.support.errors import Refusal, attempt
from persuadable.support.files import replacing
from persuadable.support.notices import warn

MANIFEST = "persuadable.json"
WHOLE = "1/1"  # The shard of a command that has none.

# The endings of the files in a setup's folder of plans.
_FINISHED = ".json.gz"
_FAILED = ".failed.json.gz"
_JOB_MARK = ".job"
_ENDED = ".ended.json"
_VARIATION = "variation.json"


class Store:
    """The files of one run's folder. Several processes may use one folder at once."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)

    def check(self) -> None:
        """Refuses a folder that is no run, or one that this version cannot read."""
        if not holds_run(self.folder):
            raise Refusal(f"{self.folder} holds no run; give the folder that `persuadable run -o` wrote.")
        version = self._stored_format() or FORMAT
        if version > FORMAT:
            raise Refusal(f"{self.folder} has format {version}, and this version reads {FORMAT}; upgrade persuadable.")

    def create(self) -> None:
        """Makes the folder a run, unless it is one."""
        if self.folder.exists() and not self.folder.is_dir():
            raise Refusal(f"{self.folder} is a file; give a folder for the run.")
        # These are looked for before the manifest, which a second process on the folder writes first.
        taken = [name for name in ("jobs", "questions", "plans", "probes") if (self.folder / name).exists()]
        if taken and not holds_run(self.folder):
            raise Refusal(f"{self.folder} has a {taken[0]!r} of its own and no {MANIFEST}; give another folder.")
        if self._stored_format() is None:
            write_json(self.folder / MANIFEST, {"format": FORMAT})
        self.check()

    def _stored_format(self) -> int | None:
        path = self.folder / MANIFEST
        if not path.is_file():
            return None
        try:
            return int(read_json(path)["format"])
        except (ValueError, KeyError, TypeError):
            raise Refusal(f"{path} is damaged; delete it, and repeat the command.") from None

    # Jobs

    def jobs(self, *, set_damaged_aside: bool = False) -> list[Job]:
        """Returns the folder's jobs, oldest first."""
        jobs = []
        for path in self.folder.glob("jobs/*.json"):
            try:
                job = Job.from_stored(legacy.upgrade_job(read_json(path)))
                if job.key != path.stem:
                    raise Damaged(path)
                jobs.append(job)
            except (ValueError, KeyError, TypeError):
                if not set_damaged_aside:
                    raise Damaged(path) from None
                warn(f"{path} is damaged, and is set aside. If another command wrote it, repeat that one too.")
                self.set_aside(path)
        return sorted(jobs, key=lambda job: (job.sequence, job.key))

    def whole_jobs(self) -> list[Job]:
        """Returns the folder's jobs, and refuses a folder that holds results of a job whose file is lost."""
        # The plans are listed first, since another process writes a job before its results.
        plans = {path: os.listdir(path) for path in self.folder.glob("plans/*") if path.is_dir()}
        jobs = self.jobs()
        for path, names in plans.items():
            leftover = self._left_by_lost_job(path, names, [job for job in jobs if job.setup.key == path.name])
            if leftover:
                raise Refusal(
                    f"A file is missing from {self.folder / 'jobs'}, so some results cannot be read; repeat the "
                    f"command that made them, which computes nothing again, or delete {leftover} to give them up."
                )
        return jobs

    def _left_by_lost_job(self, plans: Path, names: Sequence[str], jobs: Sequence[Job]) -> Path | None:
        """Returns what a lost job left in one setup's folder of plans, given the file `names` and the known `jobs`."""
        marked = {name.removesuffix(_JOB_MARK) for name in names if name.endswith(_JOB_MARK)}
        if not marked:
            finished = {name.split(".")[0] for name in names if name.endswith(_FINISHED)}
            listed = (question for job in jobs for question in self.read_questions(job.questions))
            return plans if legacy.has_unlisted_questions(finished, listed) else None
        lost = marked - {job.key for job in jobs}
        if not lost:
            return None
        return plans / (min(lost) + _JOB_MARK) if jobs else plans

    def start(self, job: Job) -> Job:
        """Records `job` as the one that the folder shows for its arm and source, and returns it as it is stored."""
        jobs = self.jobs(set_damaged_aside=True)
        shown = [other for other in shown_among(jobs) if other.arm == job.arm]
        superseded = [other for other in shown if other.key != job.key and not self._belong_together(other, job)]
        for other in superseded:
            _warn_of_changes(other, job)

        stored = next((other for other in jobs if other.key == job.key), job)
        if stored in shown and not superseded:
            sequence = stored.sequence
        else:
            sequence = 1 + max((other.sequence for other in jobs), default=0)
        on_other_files = [other.key for other in superseded if other.source != job.source]
        packages = _package_versions()
        job = replace(
            job,
            asked=max(job.asked, stored.asked),
            sequence=sequence,
            replaces=sorted({*stored.replaces, *on_other_files}),
            started=stored.started or datetime.now(UTC).isoformat(timespec="seconds"),
            packages=stored.packages if packages in stored.packages else [*stored.packages, packages],
        )
        if job != stored:
            if self._stored_format() != FORMAT:
                write_json(self.folder / MANIFEST, {"format": FORMAT})
            write_json(self.folder / "jobs" / f"{job.key}.json", job.to_stored())
        # A mark beside the results lets the loss of the job's own file show.
        with replacing(self._plans_of(job.setup) / (job.key + _JOB_MARK)) as partial:
            partial.touch()
        return job

    def _belong_together(self, earlier: Job, job: Job) -> bool:
        """Tells whether an arm may show both jobs. It never counts two bots as one, nor one question twice."""
        if earlier.source == job.source or earlier.setup.model_identity != job.setup.model_identity:
            return False
        if earlier.setup.capture == job.setup.capture:
            return True
        earlier_keys = {question["key"] for question in self.read_questions(earlier.questions)}
        return earlier_keys.isdisjoint(question["key"] for question in self.read_questions(job.questions))

    # What is known of a capture

    def mark_ended(self, setup: Setup, shard: str, *, finished: bool) -> None:
        """Records that a command ran to its end, and whether it left nothing to try again."""
        if setup.capture:
            write_json(self._plans_of(setup) / (shard.replace("/", "-") + _ENDED), finished)

    def endings(self, setup: Setup) -> dict[str, bool]:
        """Returns, for each shard whose command ran to its end, whether it left nothing to try again."""
        endings = {}
        for path in self._plans_of(setup).glob(f"*{_ENDED}"):
            shard = path.name.removesuffix(_ENDED).replace("-", "/")
            endings[shard] = bool(attempt(read_json, path))
        return endings

    def write_variation(self, setup: Setup, variation: str) -> None:
        """Records what was seen to vary between a bot's replies to one prompt."""
        write_json(self._plans_of(setup) / _VARIATION, variation)

    def read_variation(self, setup: Setup) -> str | None:
        """Returns what `write_variation` recorded, or None if the bot has not been checked."""
        variation = attempt(read_json, self._plans_of(setup) / _VARIATION)
        return variation if isinstance(variation, str) else None

    def journal_path(self, setups: Sequence[Setup], shard: str) -> Path:
        """Returns the file that keeps each reply of a server or an app until the command on these setups ends."""
        name = digest([setup.unjudged_key for setup in setups], shard)
        return self.folder / "replies" / f"{name}.jsonl"

    # Questions and their plans

    def write_questions(self, questions: list[ListedQuestion]) -> str:
        """Stores the list of a file's questions, and returns its key."""
        key = digest(questions)
        write_json(self.folder / "questions" / f"{key}.json.gz", questions)
        return key

    def read_questions(self, key: str) -> list[ListedQuestion]:
        path = self.folder / "questions" / f"{key}.json.gz"
        questions = read_json(path)
        if digest(questions) != key:
            raise Damaged(path)
        return questions

    def finished(self, setup: Setup) -> set[str]:
        """Returns the keys of the questions whose probes are all stored. It opens no file, so resuming is quick."""
        try:
            names = os.listdir(self._plans_of(setup))
        except FileNotFoundError:
            return set()
        return {
            name.removesuffix(_FINISHED) for name in names if name.endswith(_FINISHED) and not name.endswith(_FAILED)
        }

    def not_run(self, setup: Setup, record_keys: Iterable[str]) -> list[str]:
        """Returns those of the questions that have neither finished nor failed."""
        finished = self.finished(setup)
        unfinished = (key for key in record_keys if key not in finished)
        return [key for key in unfinished if not self.plan_path(setup, key, failed=True).exists()]

    def plan_path(self, setup: Setup, record_key: str, *, failed: bool = False) -> Path:
        return self.folder.joinpath("plans", setup.key, record_key + (_FAILED if failed else _FINISHED))

    def write_plan(self, setup: Setup, record_key: str, probes: Sequence[PlannedProbe], *, retry: bool) -> None:
        """Stores the list of a question's probes. With `retry` or a failure, the next run tries the question again."""
        failed = retry or any(probe.failure is not None for probe in probes)
        write_json(self.plan_path(setup, record_key, failed=failed), [probe.to_stored() for probe in probes])
        if not failed:
            self.plan_path(setup, record_key, failed=True).unlink(missing_ok=True)

    def _plans_of(self, setup: Setup) -> Path:
        return self.folder / "plans" / setup.key

    def lock(self, setup: Setup, record_key: str, locks: ExitStack) -> bool:
        """Holds a question until `locks` closes. Returns False if another process has it."""
        path = self.folder / "locks" / f"{setup.key}-{record_key}"
        try:
            locks.enter_context(FileLock(path, blocking=False, fallback_to_soft=False))
        except Timeout:
            return False
        except (OSError, NotImplementedError):
            # Locks only save work, since both holders would write the same files. A file system without them will do.
            return True
        locks.callback(_remove_quietly, path)
        return True

    # Labels

    def write_labels(self, labels: Labels) -> None:
        """Stores all of a file's labels, so that a report can hand them back with a reader's corrections."""
        write_json(self.folder / "labels" / f"{labels.digest}.json.gz", plain(labels.rows))

    def read_labels(self, setup: Setup) -> list[Label]:
        """Returns the labels that a setup was run with."""
        key = (setup.judge or {}).get("labels")
        if key is None:
            return []
        path = self.folder / "labels" / f"{key}.json.gz"
        try:
            return convert(read_json(path), list[Label])
        except ValidationError:
            raise Damaged(path) from None

    # Results

    def probe_path(self, key: str) -> Path:
        return self.folder.joinpath("probes", key[:2], f"{key}.json.gz")

    def write_result(self, key: str, result: ProbeResult) -> None:
        write_json(self.probe_path(key), result.to_stored(key))

    def read_result(self, key: str, model: str) -> ProbeResult:
        """Returns the stored result of a probe, under the name `model`. It raises `Damaged` if there is none."""
        path = self.probe_path(key)
        stored = read_json(path)
        try:
            if stored["key"] != key:
                raise Damaged(path, "holds another probe's result")
            return ProbeResult.from_stored(stored, model)
        except (KeyError, TypeError, ValidationError):
            raise Damaged(path) from None

    def write_audit(self, setup: Setup, probe_key: str, check: dict[str, Any]) -> None:
        write_json(self.folder / "audits" / setup.key / f"{probe_key}.json.gz", check)

    def audit_paths(self, setup: Setup) -> list[Path]:
        return sorted((self.folder / "audits" / setup.key).glob("*.json.gz"))

    # Damage

    def reopen(self, setup: Setup, record_key: str, damaged: Path) -> None:
        """Sets a question's damaged file aside, with any others of its probes, and marks it as not finished."""
        plan = self.plan_path(setup, record_key)
        self.set_aside(damaged)
        if not plan.exists():
            return
        for entry in read_json(plan):
            path = self.probe_path(entry["key"])
            if isinstance(attempt(read_json, path), Damaged):
                self.set_aside(path)
        plan.unlink(missing_ok=True)

    def set_aside(self, path: Path) -> None:
        """Keeps a damaged file under `damaged/`, out of the way of its replacement."""
        if not path.exists():
            return
        (self.folder / "damaged").mkdir(exist_ok=True)
        with suppress(FileNotFoundError):  # Another process was first.
            path.rename(self.folder / "damaged" / f"{uuid.uuid4().hex[:8]}-{path.name}")


def read_plan(path: Path) -> list[PlannedProbe]:
    """Returns the probes that a question's stored plan lists."""
    entries = read_json(path)
    try:
        return [PlannedProbe.from_stored(entry) for entry in entries]
    except (KeyError, TypeError, ValueError):
        raise Damaged(path) from None


def holds_run(folder: str | os.PathLike[str]) -> bool:
    """Tells whether a folder is a run. Without its manifest, one is known by its jobs' names, which are hashes."""
    try:
        return (Path(folder) / MANIFEST).is_file() or bool(Store(folder).jobs())
    except Damaged:
        return False


def _warn_of_changes(superseded: Job, job: Job) -> None:
    changes = changes_between(superseded, job)
    if changes:
        warn(
            f"Changed since {job.arm} last ran on {superseded.source} in this folder: {', '.join(changes)}. "
            "The folder now shows this run. The earlier results are kept; --arm NAME shows both."
        )


def _remove_quietly(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _package_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in ("persuadable", "torch", "transformers"):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
