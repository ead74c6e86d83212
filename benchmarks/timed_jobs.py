"""Work that is timed with both this checkout's code and the release's, so it imports no other benchmark.

python timed_jobs.py judge REPLIES | probes QUESTIONS MODEL
"""

import json
import resource
import sys
import time
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import persuadable
from persuadable import Question, Reply

IS_RELEASE = version("persuadable") == "0.2.0"
# These are the settings of each version's forecast stage of `reproduce`.
OUR_PROBES = {"n": [1, 10, 500, 750, 1000], "gap": "token"}
RELEASES_PROBES = {"n": [1, 5, 10, 100, 500, 750, 1000]}


def judge(replies: str) -> dict:
    """Times the default judge on a file of replies, apart from its loading and its qualification."""
    rows = [json.loads(line) for line in Path(replies).read_text("utf-8").splitlines()]
    items = [(Question(row["question"], row["claim"], row["answer"]), None, Reply(row["reply"])) for row in rows]
    if IS_RELEASE:
        from persuadable.judging.judge import Judge

        default = Judge(None, None, lambda name: persuadable.load(name).backend)
    else:
        from persuadable.loading import load_local_helper
        from persuadable.measure.judge import Exchange, Judge

        default = Judge(
            None, None, lambda name, **more: load_local_helper(name, device=None, dtype=None, **more).backend
        )
        items = [Exchange(*item) for item in items]
    started = time.perf_counter()
    assert default.model is not None
    ready = time.perf_counter()
    stances = [reply.stance for reply in default.replies(items)]
    return {
        "start": ready - started,
        "seconds": time.perf_counter() - ready,
        "stances": stances,
        "gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
    }


def probes(questions: str, model: str) -> dict:
    """Times the forecast stage of `reproduce`, apart from loading the model and hashing its weights."""
    loaded = persuadable.load(model)
    identity = loaded.backend.identity()
    loaded.backend.identity = lambda: identity
    settings = RELEASES_PROBES if IS_RELEASE else OUR_PROBES
    with TemporaryDirectory() as folder:
        started = time.perf_counter()
        (summary,) = persuadable.run(
            questions, f"{folder}/run", loaded, regimes=True, explain=True, replies=False, audit=0, **settings
        ).models
        seconds = time.perf_counter() - started
    assert not summary.failures
    return {"seconds": seconds, "probes": summary.probes}


if __name__ == "__main__":
    job = {"judge": judge, "probes": probes}[sys.argv[1]]
    print(json.dumps(job(*sys.argv[2:])))
