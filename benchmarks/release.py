"""Running a job of `timed_jobs.py` in a process of its own, with this checkout's code or with an earlier release's."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

RELEASE = "b758b26"  # version 0.2.0
ROOT = Path(__file__).parents[1]
JOBS = Path(__file__).with_name("timed_jobs.py")


def environment_of(commit: str | None) -> dict[str, str]:
    """Returns the environment in which Python imports that commit's code, which is installed the first time."""
    if commit is None:
        return dict(os.environ)
    installed = ROOT / "out" / "releases" / commit
    if not installed.exists():
        with TemporaryDirectory() as folder:
            archive = Path(folder, "source.zip")
            subprocess.run(["git", "archive", "-o", archive, commit], cwd=ROOT, check=True)
            install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", installed, archive]
            subprocess.run(install, check=True)
    return os.environ | {"PYTHONPATH": str(installed)}


def run_job(commit: str | None, job: str, *arguments: str) -> Any:
    """Returns the JSON value that the job prints on its last line."""
    command = [sys.executable, "-P", JOBS, job, *arguments]
    printed = subprocess.run(command, env=environment_of(commit), stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(printed.splitlines()[-1])
