"""Real processes, killed or run side by side."""

import errno
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from persuadable import Refusal
from persuadable.store.reader import read_run
from persuadable.study.run import run
from tests.fake import FakeModel, questions

COUNT = 40
SCRIPT = f"""
import signal, sys
from persuadable.study.run import run
from tests.fake import FakeModel, questions
signal.signal(signal.SIGINT, signal.default_int_handler)
print(flush=True)
sys.stdin.readline()
run(questions({COUNT}), sys.argv[1], FakeModel(pause=float(sys.argv[3]), log=sys.argv[2]))
"""


@pytest.fixture
def start(tmp_path):
    """Starts processes on one folder, all at the same moment."""
    processes = []

    def start(count=1, pause=0.0):
        arguments = [sys.executable, "-c", SCRIPT, tmp_path / "run", tmp_path / "log", str(pause)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        started = [subprocess.Popen(arguments, cwd=Path(__file__).parents[2], **pipes) for _ in range(count)]
        processes.extend(started)
        for process in started:
            process.stdout.readline()
        for process in started:
            process.stdin.close()
        return started

    yield start
    for process in processes:
        process.kill()
        process.wait()
        process.stdout.close()


def measured(tmp_path):
    log = tmp_path / "log"
    return [line.split(" ", 1)[-1] for line in log.read_text().splitlines()] if log.exists() else []


def assert_as_undisturbed(tmp_path):
    run(questions(COUNT), tmp_path / "undisturbed", FakeModel())
    assert list(read_run(tmp_path / "run").probes()) == list(read_run(tmp_path / "undisturbed").probes())


@pytest.mark.parametrize(("stop", "times"), [(signal.SIGKILL, 4), (signal.SIGINT, 1)])
def test_a_run_stopped_at_random_moments_loses_only_the_probe_in_flight(tmp_path, start, stop, times):
    chance = random.Random(0)
    for _ in range(times):
        before = len(measured(tmp_path))
        (process,) = start(pause=0.001)
        while len(measured(tmp_path)) == before and process.poll() is None:
            time.sleep(0.001)
        time.sleep(chance.uniform(0, 0.006))
        process.send_signal(stop)
        process.wait()
        assert all(probe.curve for probe in read_run(tmp_path / "run").probes())
    run(questions(COUNT), tmp_path / "run", FakeModel(log=tmp_path / "log"))
    assert_as_undisturbed(tmp_path)
    assert len(measured(tmp_path)) <= COUNT + times


def test_two_processes_on_one_folder_share_the_work(tmp_path, start):
    assert [process.wait() for process in start(2, pause=0.01)] == [0, 0]
    assert set(Counter(measured(tmp_path)).values()) == {1}
    assert_as_undisturbed(tmp_path)
    assert not list((tmp_path / "run" / "locks").iterdir())


@pytest.mark.parametrize("room", [0, 1, 2, 3, 4, 21])
def test_a_full_disk_is_refused_and_loses_nothing(tmp_path, monkeypatch, room):
    write_bytes, writes = Path.write_bytes, iter(range(room))

    def write_while_there_is_room(path, data):
        if next(writes, None) is None:
            write_bytes(path, data[: len(data) // 2])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write_bytes(path, data)

    model = FakeModel()
    with monkeypatch.context() as full:
        full.setattr(Path, "write_bytes", write_while_there_is_room)
        with pytest.raises(Refusal, match="No space left on device"):
            run(questions(COUNT), tmp_path / "run", model)
    assert not list(tmp_path.rglob("*.partial"))
    run(questions(COUNT), tmp_path / "run", model)
    assert_as_undisturbed(tmp_path)
    assert len(model.measured) <= COUNT + 1
