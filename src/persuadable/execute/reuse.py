"""Whether stored results are still those of a bot or a function that we cannot look into.

Each time that one is asked anew is a *capture*, with results of its own.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from persuadable.execute import variation
from persuadable.execute.plan import ArmPlan
from persuadable.execute.question_set import QuestionSet
from persuadable.execute.worker import Worker
from persuadable.results.curve import Curve
from persuadable.store import legacy
from persuadable.store.folder import WHOLE, Store
from persuadable.store.job import Job
from persuadable.store.json_files import Damaged
from persuadable.store.probe import Probe
from persuadable.store.reader import holds_replaced_replies, stored_probes
from persuadable.support.errors import attempt
from persuadable.support.notices import warn

CHECKED_QUESTIONS = 6
CHECKED_COUNTS = 3  # of each probe, outside a conversation


@dataclass(frozen=True)
class CaptureChooser:
    """Decides for one plan whether its arm's last capture goes on. `index` is the plan's place in the worker."""

    store: Store
    questions: QuestionSet
    worker: Worker
    index: int
    plan: ArmPlan

    def with_capture(self, job: Job) -> Job:
        """Returns the job as part of its arm's last capture if that may go on, and otherwise of a new one."""
        if not (self.plan.model.remote or _has_users_filter(job) or _has_users_steering(job)):
            return job
        earlier = self._earlier_jobs(job)
        last = self._last_capture(job, earlier)
        if last:
            reason = self._reason_to_ask_anew(last, job)
            if reason is None:
                return replace(job, setup=replace(job.setup, capture=last[-1].setup.capture))
            # A new capture takes the place of the last, which a bot that is down must not bring about.
            self.worker.require_reachable()
            warn(f"{job.arm} is asked anew, since {reason}.")
        numbers = [int(str(other.setup.capture).rpartition("#")[2]) for other in earlier]
        return replace(job, setup=replace(job.setup, capture=f"{job.arm}#{1 + max(numbers, default=0)}"))

    def _earlier_jobs(self, job: Job) -> list[Job]:
        """Lists the arm's stored jobs that differ from this one only in their judge, capture or questions."""
        return [
            other
            for other in self.store.jobs(set_damaged_aside=True)
            if other.arm == job.arm
            and other.setup.capture
            and replace(other.setup, capture=None).unjudged_key == job.setup.unjudged_key
        ]

    def _last_capture(self, job: Job, earlier: Sequence[Job]) -> list[Job]:
        """Lists the jobs of the capture that this job could go on with, ending in the one that is most like it."""
        candidates = [other for other in earlier if other.source == job.source]
        if not candidates and not self._has_no_version(job):
            candidates = list(earlier)
        if not candidates:
            return []
        last = candidates[-1]
        others = [other for other in earlier if other.setup.capture == last.setup.capture and other is not last]
        return [*others, last]

    def _has_no_version(self, job: Job) -> bool:
        """Tells whether nothing that we could store would show that the bot or the function has changed."""
        lacks_revision = self.plan.model.remote and self.plan.model.revision is None
        return lacks_revision or _has_users_steering(job)

    def _reason_to_ask_anew(self, capture: Sequence[Job], new_job: Job) -> str | None:
        """Says why the stored results of a capture's jobs cannot be used, or returns None if they can."""
        last, remote = capture[-1], self.plan.model.remote
        endings = self.store.endings(last.setup)
        name_it = ". Name its version with --revision to use stored replies" if remote else ""
        # Labels are about the replies that are stored, and a bot that samples would not give those again.
        relabels = remote and last.setup.has_judge_of(new_job.setup) and not last.setup.has_overrides_of(new_job.setup)
        if not relabels and self._has_no_version(last) and (endings.get(WHOLE) or endings.get(self.questions.shard)):
            return f"we cannot see whether it has changed{name_it}"
        if self.plan.needs_fresh_replies:
            has_replies = any(self._has_run_own_questions(job) for job in capture)
            return f"a gate is about the bot as it is now{name_it}" if has_replies else None
        if any(attempt(holds_replaced_replies, [self.store], job) for job in capture):
            return legacy.REPLACED_REPLIES
        if _has_users_filter(last) and not self._filter_keeps_as_before(last):
            return "the filter keeps other passages than before"
        if remote and not relabels and (endings or self.plan.decides_gate) and not self._replies_as_before(last):
            return "it no longer gives the stored replies"
        return None

    def _has_run_own_questions(self, job: Job) -> bool:
        """Tells whether an earlier command ran any of this process's questions. Other shards' do not count."""
        keys = self.questions.taken_keys
        return len(self.store.not_run(job.setup, keys)) < len(keys)

    def _filter_keeps_as_before(self, job: Job) -> bool:
        return all(
            self.worker.kept_now(self.index, probe.asked, curve) == probe.kept for probe, curve in self._stored(job)
        )

    def _replies_as_before(self, job: Job) -> bool:
        """Sends a few stored prompts again, and tells whether the replies differ no more than this bot's own do."""
        usual = self.store.read_variation(job.setup)
        if usual == variation.STANCES:
            return True  # A few replies cannot tell a change from chance, so the user's revision has to be trusted.
        allowed = (variation.NOTHING,) if usual == variation.NOTHING else (variation.NOTHING, variation.WORDS)
        for probe, curve in self._stored(job, CHECKED_QUESTIONS):
            if probe.trial > 0:
                continue
            for n in _counts_to_check(curve):
                stored = curve.at(n).reply
                (now,) = self.worker.replies_again(self.index, [(probe.asked, curve, n)])
                if stored is None or now is None or variation.variation_between(stored, now) not in allowed:
                    return False
        return True

    def _stored(self, job: Job, most_questions: int | None = None) -> Iterator[tuple[Probe, Curve]]:
        """Yields the job's stored probes with their curves: all, or those of a few questions spread over the file."""
        not_run = set(self.store.not_run(job.setup, self.questions.records))
        stored = [question for question in self.questions.asked if question["key"] not in not_run]
        step = math.ceil(len(stored) / most_questions) if most_questions and stored else 1
        for question in stored[::step]:
            with suppress(Damaged):
                for probe in stored_probes([self.store], job, question):
                    if probe.curve:
                        yield probe, probe.curve


def _has_users_filter(job: Job) -> bool:
    return "function" in (job.setup.defence or {})


def _has_users_steering(job: Job) -> bool:
    """Tells whether the job's model is steered by a function, which unlike a vector cannot be hashed."""
    return (job.setup.defence or {}).get("opaque", False)


def _counts_to_check(curve: Curve) -> Sequence[int]:
    """Lists the N at which a changed bot would show: every turn, or the start, the end and where it gave way.

    A conversation's turns rise from 0, which is the only order that a bot with its own sessions can be asked in.
    """
    if curve.conversation:
        return range(curve.verdict.max_n + 1)
    return sorted({0, curve.verdict.persuaded_at or 0, curve.verdict.max_n})
