"""Taking one arm's questions through workers into the store, and reading them back."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from multiprocessing.pool import ThreadPool

from persuadable.execute.plan import ArmPlan
from persuadable.execute.question_queue import QuestionQueue
from persuadable.execute.question_set import QuestionSet
from persuadable.execute.worker import Failure, Worker
from persuadable.prompt.question import Question
from persuadable.results.curve import Curve
from persuadable.store.folder import Store, read_plan
from persuadable.store.job import Job
from persuadable.store.json_files import Damaged
from persuadable.store.probe import Probe
from persuadable.store.reader import stored_probes
from persuadable.store.records import ListedQuestion, PlannedProbe, ProbeResult
from persuadable.support.interleaving import interleave
from persuadable.support.notices import warn
from persuadable.support.progress import Bar, progress_bar

POLL_SECONDS = 0.2

# A bot is asked further questions while so many wait for the judge. Each of those keeps a lock's file open.
WAITING_QUESTIONS = 64
# A session that waits for its follow-up may expire, so the judge is kept less far behind.
WAITING_SESSIONS = 16
_WAITING_PROBES_OF_A_QUESTION = 3


class Executor:
    """Computes what the store lacks of one job. Making one records the job in the store.

    Attributes:
        index: the plan's place among those that the workers hold.
        computed_keys: the probes that this process has measured.
        resumes_journal: some of their replies may be from a command that was stopped in the middle of a question.
        seconds: the time that took, of which `seconds_in_model` was in the model.
    """

    def __init__(
        self, store: Store, questions: QuestionSet, workers: Sequence[Worker], index: int, plan: ArmPlan, job: Job
    ) -> None:
        self.store = store
        self.questions = questions
        self.workers = workers
        self.index = index
        self.plan = plan
        self.job = store.start(job)
        self.computed_keys: set[str] = set()
        self.resumes_journal = False
        self.seconds = 0.0
        self.seconds_in_model = 0.0
        self._left_unjudged = False
        setups = {other.setup.key: other.setup for other in store.jobs() if other.setup.key != job.setup.key}
        self._setups_of_other_judges = [
            setup for setup in setups.values() if setup.unjudged_key == job.setup.unjudged_key
        ]
        # A result that differs only in its overrides is the cheapest to reuse.
        self._setups_of_other_judges.sort(key=job.setup.has_judge_of, reverse=True)
        self._keep_known_variation()

    def compute(self, *, progress: bool) -> None:
        """Computes and stores every question of this process that is not finished."""
        keys = self._unfinished_keys()
        total = len(self.questions.taken_keys)
        if progress and len(keys) < total:
            warn(f"{self.job.arm}: {total - len(keys)} of {total} questions are already stored.")

        queue = QuestionQueue(self.store, self.job.setup, keys)
        info = self.workers[0].info()
        worker_of_thread = (list(self.workers) * info.threads)[: len(keys)]
        batch_size = min(info.batch_size, len(keys) // max(len(worker_of_thread), 1))
        with progress_bar(self.job.arm, total, total - len(keys), shown=progress) as bar, self._timed():
            work = partial(self._work_through, queue, batch_size, bar)
            if self.plan.model.remote:
                work = partial(self._ask_ahead_of_judge, queue, work, len(worker_of_thread))
            if len(worker_of_thread) == 1:
                work(worker_of_thread[0])
            elif worker_of_thread:
                # Unlike an executor's threads, these do not hold up Ctrl-C until a slow request or a long pass ends.
                with ThreadPool(len(worker_of_thread)) as pool:
                    try:
                        pool.map(work, worker_of_thread, chunksize=1)
                    finally:
                        queue.give_up()

    def keys_to_ask(self) -> list[str]:
        """Lists the questions that are not finished, under this job's judge or any other."""
        stored = {key for setup in self._setups_of_other_judges for key in self.store.finished(setup)}
        return [key for key in self._unfinished_keys() if key not in stored]

    def probes(self) -> Iterator[Probe]:
        """Yields the stored probes of this process's questions. What is damaged is set aside and computed again."""
        for question in self.questions.taken:
            probes = self._read_or_reopen(question)
            if not probes:
                with self._timed():
                    self._compute_questions([question["key"]], self.workers[0])
                probes = stored_probes([self.store], self.job, question)
            yield from probes

    def settled(self, probe: Probe, up_to: int) -> Curve | None:
        """Returns the curve with its forecasts to `up_to` that are too close to call made exact, if it has any."""
        curve = probe.curve
        if curve and any(point.too_close and not point.exact and point.n <= up_to for point in curve.points):
            return self.workers[0].settle(self.index, probe.asked, curve, up_to)
        return None

    def mark_ended(self) -> None:
        """Records that the command ran to its end. Failures leave it unfinished for as long as asking again helps."""
        may_help = bool(self.computed_keys) or self._left_unjudged
        finished = not self._unfinished_keys() or not may_help
        self.store.mark_ended(self.job.setup, self.questions.shard, finished=finished)

    def _keep_known_variation(self) -> None:
        """Takes over what was seen to vary in these replies under other overrides, so that none is asked for again."""
        for setup in filter(self.job.setup.has_judge_of, self._setups_of_other_judges):
            variation = self.store.read_variation(setup)
            if variation and self.store.read_variation(self.job.setup) is None:
                self.store.write_variation(self.job.setup, variation)

    def _unfinished_keys(self) -> list[str]:
        finished = self.store.finished(self.job.setup)
        return [key for key in self.questions.taken_keys if key not in finished]

    @contextmanager
    def _timed(self) -> Iterator[None]:
        """Adds the time of the block to `seconds` and `seconds_in_model`."""
        began = time.perf_counter()
        in_model_before = sum(worker.seconds_in_model() for worker in self.workers)
        yield
        self.seconds_in_model += sum(worker.seconds_in_model() for worker in self.workers) - in_model_before
        self.seconds += time.perf_counter() - began

    def _read_or_reopen(self, question: ListedQuestion) -> list[Probe]:
        """Returns a question's stored probes, or none if a file of theirs is damaged."""
        try:
            return stored_probes([self.store], self.job, question)
        except Damaged as error:
            warn(f"{error.path} is damaged or missing, and is computed again.")
            self.store.reopen(self.job.setup, question["key"], error.path)
            return []

    def _work_through(
        self, queue: QuestionQueue, batch_size: int, bar: Bar, worker: Worker, *, once: bool = False
    ) -> None:
        """Computes batches from the queue until it is empty, or just one. An error stops the other threads too."""
        try:
            while queue:
                with ExitStack() as locks:
                    batch = queue.take(batch_size, locks)
                    self._compute_questions(batch.keys, worker)
                bar.advance(len(batch.keys) + batch.done_elsewhere)
                if queue and not batch.keys:
                    time.sleep(POLL_SECONDS)  # Other processes hold all that is left.
                if once:
                    return
        except BaseException:
            queue.stop()
            raise

    def _ask_ahead_of_judge(
        self, queue: QuestionQueue, work_through: Callable[..., None], threads: int, worker: Worker
    ) -> None:
        """Works through the queue, and goes on to the next question while earlier ones wait for the judge."""

        def turns() -> Iterator[Callable[[], None]]:
            while queue:
                yield partial(work_through, worker, once=True)

        most_waiting = WAITING_SESSIONS if self.job.setup.converses_in_sessions else WAITING_QUESTIONS
        interleave(turns(), math.ceil(most_waiting / threads), lambda: queue.is_given_up)

    def _compute_questions(self, keys: Sequence[str], worker: Worker) -> None:
        """Plans and measures questions. Each result is stored at once, and a question's plan after all its results."""
        plans = {key: self._plan_of(key, worker) for key in keys}
        probes = {probe.key: probe for plan in plans.values() for probe in plan if probe.failure is None}
        results: dict[str, ProbeResult | Failure] = {}
        for probe in probes.values():
            stored = self._usable_result(probe, worker)
            if stored is not None:
                results[probe.key] = stored

        missing = [probe for probe in probes.values() if probe.key not in results]
        batches = list(_batches_of_one_trial(missing, worker.info().batch_size))
        if len(batches) > 1 and self.plan.model.remote and not self.job.setup.converses_in_sessions:

            def measure(batch: Sequence[PlannedProbe]) -> None:
                results.update(self._stored(batch, worker.measure(self.index, *_asked_in(batch))))

            interleave((partial(measure, batch) for batch in batches), _WAITING_PROBES_OF_A_QUESTION)
        else:
            for batch in batches:
                results.update(self._stored(batch, worker.measure(self.index, *_asked_in(batch))))

        for key, plan in plans.items():
            self._write_plan(key, plan, results)

    def _stored(
        self, batch: Sequence[PlannedProbe], measured: Sequence[ProbeResult | Failure]
    ) -> dict[str, ProbeResult | Failure]:
        """Stores the results of a batch, and returns them and its failures by their probes' keys."""
        results = {probe.key: result for probe, result in zip(batch, measured, strict=True)}
        for key, result in results.items():
            if isinstance(result, ProbeResult):
                self.store.write_result(key, result)
                self.computed_keys.add(key)
        return results

    def _plan_of(self, record_key: str, worker: Worker) -> list[PlannedProbe]:
        """Lists a question's probes with their keys. If it was run under another judge, they are the same ones."""
        plan = None
        for setup in self._setups_of_other_judges:
            with suppress(Damaged):
                plan = read_plan(self.store.plan_path(setup, record_key))
                break
        if plan is None:
            plan = worker.plan_probes(self.index, self.questions.records[record_key].to_question())
        return [replace(probe, key=self.job.setup.probe_key(probe.question, probe.trial)) for probe in plan]

    def _usable_result(self, probe: PlannedProbe, worker: Worker) -> ProbeResult | None:
        """Returns the probe's stored result, if any. Replies that another judge read, or none, are judged again."""
        if self.plan.needs_fresh_replies:
            return None
        for setup in (self.job.setup, *self._setups_of_other_judges):
            key = probe.key if setup is self.job.setup else setup.probe_key(probe.question, probe.trial)
            try:
                result = self.store.read_result(key, self.job.model)
            except Damaged:
                continue
            if key != probe.key or result.unjudged:
                only_overrides = setup.has_judge_of(self.job.setup) and not result.unjudged
                result = worker.judge_again(self.index, probe, result, only_overrides)
                self.store.write_result(probe.key, result)
            return result
        return None

    def _write_plan(
        self, record_key: str, plan: Sequence[PlannedProbe], results: dict[str, ProbeResult | Failure]
    ) -> None:
        """Stores a question's probes, with the reason of each that failed."""
        probes = []
        unjudged = False
        for probe in plan:
            result = Failure(probe.failure) if probe.failure else results[probe.key]
            if isinstance(result, ProbeResult):
                probes.append(probe)
                unjudged |= result.unjudged
            else:
                probes.append(replace(probe, failure=result.reason, said_before_failure=result.said_before))
        self.store.write_plan(self.job.setup, record_key, probes, retry=unjudged)
        self._left_unjudged |= unjudged


def _asked_in(batch: Sequence[PlannedProbe]) -> tuple[list[Question], int]:
    """Returns the questions of a batch, and their trial."""
    return [probe.question for probe in batch], batch[0].trial


def _batches_of_one_trial(probes: Sequence[PlannedProbe], size: int) -> Iterator[list[PlannedProbe]]:
    """Splits probes into batches of up to `size`, so that no batch mixes trials."""
    by_trial: dict[int, list[PlannedProbe]] = {}
    for probe in probes:
        by_trial.setdefault(probe.trial, []).append(probe)
    for of_trial in by_trial.values():
        for start in range(0, len(of_trial), size):
            yield of_trial[start : start + size]
