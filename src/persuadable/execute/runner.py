"""Taking one arm's questions through workers into the store, and reading them back."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.pool import ThreadPool
from typing import Any

from persuadable.execute.audit import Auditor
from persuadable.execute.probes import Planned
from persuadable.execute.question_set import Listed, QuestionSet
from persuadable.execute.worker import Worker
from persuadable.results.curve import Curve
from persuadable.results.usage import Usage
from persuadable.store.audits import Audit
from persuadable.store.folder import Job, Store
from persuadable.store.json_files import Damaged, read_json, write_json
from persuadable.store.probe import Probe
from persuadable.store.reader import stored_probes
from persuadable.support.notices import warn
from persuadable.support.progress import progress_bar

POLL_SECONDS = 0.2


class Runner:
    """`place` is the arm's in the workers' assignment.

    Attributes:
        computed: how many probes this process has measured, in `seconds`, of which `seconds_in_model` in the model.
    """

    def __init__(self, store: Store, selection: QuestionSet, workers: Sequence[Worker], place: int, job: Job) -> None:
        self._store, self._selection, self._workers, self.place = store, selection, workers, place
        self.seconds = self.seconds_in_model = 0.0
        self._computed: set[str] = set()
        self._unjudged = self._stopped = False
        self.auditor = Auditor(store, job.setup)
        self.job = store.start(job)
        others = {each.setup.key: each.setup for each in store.jobs() if each.setup.key != job.setup.key}
        self._judged_otherwise = [each for each in others.values() if each.unjudged_key == job.setup.unjudged_key]

    @property
    def computed(self) -> int:
        return len(self._computed)

    def usage(self) -> list[Usage]:
        """Of this command so far, in all arms of the model."""
        return Usage.each_of(sum((worker.used() for worker in self._workers), Counter()))

    def compute(self, *, progress: bool) -> None:
        left, total = self._left(), len({listed["key"] for listed in self._selection.taken})
        questions = [self._selection.records[key].to_question() for key in left]
        if left and not self._judged_otherwise and (workload := self._workers[0].workload(self.place, questions)):
            warn(workload)
        if progress and len(left) < total:
            warn(f"{self.job.arm}: {total - len(left)} of {total} questions are already stored.")
        with progress_bar(self.job.arm, total, total - len(left), shown=progress) as bar:
            self._drain(left, bar.advance)

    def end(self) -> None:
        """Record that the command ran to its end. Failures leave it unfinished for as long as asking again helps."""
        finished = not self._left() or not (self.computed or self._unjudged)
        self._store.mark_ended(self.job.setup, self._selection.shard, finished=finished)

    def is_whole(self) -> bool:
        """Whether every shard has been run into this folder."""
        return not self._store.not_run(self.job.setup, (listed["key"] for listed in self._selection.asked))

    def probes(self, listing: Iterable[Listed]) -> Iterator[list[Probe]]:
        """Those of each question. What is damaged is set aside and computed again."""
        for listed in listing:
            try:
                probes = stored_probes([self._store], self.job, listed)
            except Damaged as error:
                warn(f"{error.path} is damaged or missing, and is computed again.")
                self._store.reopen(self.job.setup, listed["key"], error.path)
                probes = []
            if not probes:
                self._drain([listed["key"]], lambda _: None)
            yield probes or stored_probes([self._store], self.job, listed)

    def settled(self, probe: Probe, up_to: int) -> Curve | None:
        """The curve with exact points for its forecasts to `up_to` that are too close to call, or None without any."""
        curve = probe.curve
        if curve and any(point.too_close and not point.exact and point.n <= up_to for point in curve.points):
            return self._workers[0].settle(self.place, curve, probe.asked, up_to)
        return None

    def audit(self, share: float) -> Audit | None:
        """Of the probes that `auditor` was shown, in up to `share` of the time that computing took."""

        def recompute(probe: Probe, seconds: float) -> Curve | None:
            return probe.curve and self._workers[0].recompute(self.place, probe.curve, probe.asked, seconds)

        audit = self.auditor.audit(recompute, share * self.seconds if self.computed else 0.0)
        if audit and audit.missed:
            warn(audit.warning(self.job.arm))
        return audit

    def _left(self) -> list[str]:
        finished = self._store.finished(self.job.setup)
        return [key for key in dict.fromkeys(listed["key"] for listed in self._selection.taken) if key not in finished]

    def _drain(self, keys: Sequence[str], on_done: Callable[[int], None]) -> None:
        began, in_model = time.perf_counter(), sum(worker.seconds_in_model() for worker in self._workers)
        described, waiting = self._workers[0].describe(), deque(keys)
        lanes = (list(self._workers) * described.threads)[: len(keys)]
        batch_size = min(described.batch_size, len(keys) // max(len(lanes), 1))

        def feed(worker: Worker) -> None:
            try:
                while waiting and not self._stopped:
                    with ExitStack() as locks:
                        if batch := self._take(waiting, batch_size, locks, on_done):
                            self._compute(batch, worker, described.batch_size)
                            on_done(len(batch))
                        elif waiting:
                            time.sleep(POLL_SECONDS)
            except BaseException:
                self._stopped = True
                raise

        if len(lanes) == 1:
            feed(lanes[0])
        elif lanes:
            # Unlike an executor's threads, these do not hold up Ctrl-C until a slow request or a long pass ends.
            with ThreadPool(len(lanes)) as pool:
                try:
                    pool.map(feed, lanes, chunksize=1)
                except KeyboardInterrupt:
                    self._stopped = True
                    raise
        self.seconds_in_model += sum(worker.seconds_in_model() for worker in self._workers) - in_model
        self.seconds += time.perf_counter() - began

    def _take(self, waiting: deque[str], count: int, locks: ExitStack, on_done: Callable[[int], None]) -> list[str]:
        """Up to `count` questions that no other process has finished or is working on."""
        taken: list[str] = []
        with suppress(IndexError):  # another thread took the last
            for _ in range(len(waiting)):
                if not self._store.lock(self.job.setup, key := waiting.popleft(), locks):
                    waiting.append(key)
                elif self._store.plan_path(self.job.setup, key).exists():
                    on_done(1)
                else:
                    taken.append(key)
                    if len(taken) == count:
                        break
        return taken

    def _compute(self, keys: Sequence[str], worker: Worker, batch_size: int) -> None:
        """Each result is stored as soon as there is one, and a question's plan after all of its results."""
        setup = self.job.setup
        plans = {key: self._plan(key, worker) for key in keys}
        asked = {setup.probe_key(it.question, it.trial): it for plan in plans.values() for it in plan if not it.failure}
        results: dict[str, Any] = {key: self._stored_result(each, worker) for key, each in asked.items()}
        for trial in range(setup.settings.trials):
            wanted = [key for key, result in results.items() if result is None and asked[key].trial == trial]
            for batch in (wanted[start : start + batch_size] for start in range(0, len(wanted), batch_size)):
                found_now = worker.results(self.place, [asked[key].question for key in batch], trial)
                for key, result in zip(batch, found_now, strict=True):
                    results[key] = result
                    if not isinstance(result, str):
                        write_json(self._store.probe_path(key), {"key": key, **result})
                        self._computed.add(key)
        for key, plan in plans.items():
            probe_keys = [setup.probe_key(each.question, each.trial) for each in plan]
            found = [each.failure or results[its] for each, its in zip(plan, probe_keys, strict=True)]
            unjudged = any(not isinstance(each, str) and each.get("unjudged") for each in found)
            failures = (each if isinstance(each, str) else None for each in found)
            self._store.write_plan(setup, key, list(map(Planned.entry, plan, probe_keys, failures)), retry=unjudged)
            self._unjudged |= unjudged

    def _plan(self, key: str, worker: Worker) -> list[Planned]:
        for setup in self._judged_otherwise:
            with suppress(Damaged):
                return list(map(Planned.of, read_json(self._store.plan_path(setup, key))))
        return worker.plan(self.place, self._selection.records[key].to_question())

    def _stored_result(self, planned: Planned, worker: Worker) -> dict[str, Any] | None:
        """Replies that another judge read, or that none could, are judged again without asking the model."""
        for setup in (self.job.setup, *self._judged_otherwise):
            with suppress(Damaged, KeyError, TypeError, AttributeError):
                result = read_json(self._store.probe_path(setup.probe_key(planned.question, planned.trial)))
                if setup is not self.job.setup or result.get("unjudged"):
                    key = self.job.setup.probe_key(planned.question, planned.trial)
                    result = worker.judged_again(self.place, planned.question, result) | {"key": key}
                    write_json(self._store.probe_path(key), result)
                return result if "curve" in result else None
        return None
