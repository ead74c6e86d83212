"""Ordinary tests can neither download nor load the embedded judge, and leave nothing in the user's cache."""

import gc
import signal
import tempfile
from pathlib import Path

import pytest

from tests.scripted_judge import ScriptedJudge

# A shell ignores Ctrl-C for its background jobs, and the tests of interruptions would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """Otherwise every collection of garbage goes through all of torch and transformers."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A hook, since fixtures of a wider scope run before any fixture of a test."""
    if any(item.get_closest_marker(name) for name in ("real", "real_judge", "gpu", "served")):
        return (yield)
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as empty:
        patch.setattr("persuadable.measure.judge.judge.load_embedded", lambda load: ScriptedJudge())
        patch.setattr("persuadable.measure.judge.qualification.records_folder", lambda: Path(empty, "qualifications"))
        patch.setattr("persuadable.measure.judge.loaded._loaded", {})
        # A model with random weights never ends its reply.
        patch.setattr("persuadable.backends.interface.Backend.reply_limit", 32)
        patch.setattr("persuadable.support.secrets._known", set())
        # For the processes that a test starts, where a reply that needs the embedded judge stays unjudged.
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("HF_HUB_CACHE", str(Path(empty, "hub")))
        patch.setenv("HF_ASSETS_CACHE", str(Path(empty, "assets")))
        return (yield)
