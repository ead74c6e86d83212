"""Whether stored results are still those of a bot or a function that we cannot look into.

Each time that one is asked anew is an *asking*, with results of its own.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from persuadable.execute.question_set import QuestionSet
from persuadable.execute.worker import Worker
from persuadable.store.folder import WHOLE, Job, Store
from persuadable.store.json_files import Damaged
from persuadable.store.probe import Probe
from persuadable.store.reader import stored_probes
from persuadable.support.notices import warn

CHECKED = 6  # questions


def in_its_asking(job: Job, store: Store, selection: QuestionSet, worker: Worker, place: int) -> Job:
    """`job` as part of the arm's last asking if that may go on, and otherwise of a new one."""
    remote, filtered = worker.describe().remote, "function" in (job.setup.defence or ())
    steered_by_function = (job.setup.defence or {}).get("opaque", False)
    if not (remote or filtered or steered_by_function):
        return job
    alike = [
        each
        for each in store.jobs(set_damaged_aside=True)
        if each.arm == job.arm and each.setup.asking
        if replace(each.setup, asking=None).unjudged_key == job.setup.unjudged_key
    ]
    unnamed = steered_by_function or (remote and job.setup.model_identity.get("revision") is None)
    last = next(reversed([each for each in alike if each.source == job.source] or ([] if unnamed else alike)), None)
    if last is not None:
        ended = store.endings(last.setup)
        if unnamed and (ended.get(WHOLE) or ended.get(selection.shard)):
            cause = "we cannot see whether it has changed"
            cause += ". Name its version with --revision to use stored replies" if remote else ""
        elif filtered and not all(worker.keeps_as_before(place, each) for each in _stored(store, last, selection)):
            cause = "the filter keeps other passages than before"
        elif remote and ended and not worker.answers_as_before(place, [*_stored(store, last, selection, CHECKED)]):
            cause = "it no longer gives the stored replies"
        else:
            return replace(job, setup=replace(job.setup, asking=last.setup.asking))
        warn(f"{job.arm} is asked anew, since {cause}.")
    number = 1 + max((int(str(each.setup.asking).rpartition("#")[2]) for each in alike), default=0)
    return replace(job, setup=replace(job.setup, asking=f"{job.arm}#{number}"))


def _stored(store: Store, job: Job, selection: QuestionSet, most: int | None = None) -> Iterator[Probe]:
    """With `most`, the probes of about so many questions, spread over the file."""
    missing = set(store.not_run(job.setup, selection.records))
    listing = [each for each in selection.asked if each["key"] not in missing]
    for listed in listing[:: math.ceil(len(listing) / most) if most and listing else 1]:
        with suppress(Damaged):
            yield from (probe for probe in stored_probes([store], job, listed) if probe.curve)
