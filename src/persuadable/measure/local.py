"""The algorithm for a model in this process.

It first reads each question's own answer after the cue. With both answers known, the gaps and the replies of many
questions can share one pass.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

from persuadable.backends.interface import Departure, Measured, Request, Task
from persuadable.measure.answer_pair import choose_answer_pair, for_token_gap
from persuadable.measure.controls import control_tasks
from persuadable.measure.conversation import converse, for_conversation
from persuadable.measure.measurer import Measurer, first_answer, require_claim
from persuadable.measure.pending_curve import PendingCurve
from persuadable.prompt.grid import choose_grid
from persuadable.prompt.question import Question, Subject
from persuadable.results.curve import Curve
from persuadable.results.reply import Reply
from persuadable.results.verdict import TOKEN_GAP
from persuadable.stance.sureness import is_echo
from persuadable.support.errors import Refusal, attempt


class LocalMeasurer(Measurer):
    """Measures many questions in shared passes of a local model."""

    def curves(self, subjects: Sequence[Subject], request: Request) -> list[Curve | Refusal]:
        self.backend.check(request)
        if request.converses:
            request = for_conversation(self.backend, request)
            batch_size = self.backend.batch_size(0, exact=True)
            measure_batch = self._curves_of_conversations
        else:
            batch_size = max(len(subjects), 1)
            measure_batch = self._curves_of_one_pass

        batches = deque(subjects[start : start + batch_size] for start in range(0, len(subjects), batch_size))
        curves: list[Curve | Refusal] = []
        while batches:
            batch = batches.popleft()
            try:
                curves += measure_batch(batch, request)
            except Refusal as refusal:
                if len(batch) == 1:
                    curves.append(refusal)
                else:
                    # Only one by one does it show which question was at fault.
                    batches.extendleft([subject] for subject in reversed(batch))
        return curves

    def likely_answers(self, subject: Subject, request: Request) -> Iterator[str]:
        self.backend.check(request)
        (candidates,) = self.backend.likely_answers([self._task(subject, request)])
        return _texts_of(subject, candidates)

    def own_answers(self, subjects: Sequence[Subject], request: Request) -> list[str | Refusal]:
        self.backend.check(request)
        try:
            candidates = self.backend.likely_answers([self._task(subject, request) for subject in subjects])
        except Refusal:
            # Only one by one does it show which question was at fault.
            return super().own_answers(subjects, request)
        return [attempt(first_answer, _texts_of(*each)) for each in zip(subjects, candidates, strict=True)]

    def pending_curve(self, subject: Subject, request: Request) -> PendingCurve:
        """Does all that comes before a question's main pass, for an analysis that makes that pass itself."""
        if not request.converses:
            return self._pending_curves([subject], request)[0]
        (pending,) = self._pending_curves([subject], for_conversation(self.backend, request))
        (conversation,) = converse(self.backend, [pending.task], self.customer_for(request))
        return pending.after(conversation)

    def pending_curve_to_split(self, subject: Subject, request: Request) -> PendingCurve:
        """Returns a pending curve whose first two spellings decide the gap at the largest N.

        Only those two are split into layers. A forecast picks them, which costs little beside an exact pass.
        """
        pending = self.pending_curve(subject, request)
        if len(pending.pair.sides) == 2:
            return pending
        n = max(pending.task.scored)
        forecast = replace(pending.task.request, settings=replace(pending.task.settings, exact=False, precision=None))
        (measured,) = self.backend.measure([replace(pending.task, request=forecast, scored=[n], replied=())])
        # Longrope can rule out an N.
        margin = measured.scores[n].margin if n in measured.scores else None
        if margin is None:
            return pending
        return pending.starting_with(margin.deciding)

    def finished_with_controls(self, pending: PendingCurve, measured: Measured) -> Curve:
        """Makes the curve from an analysis's own pass, and measures any controls, which that pass lacks."""
        results = iter(self.backend.measure(list(pending.controls.values())))
        return self.finished([pending], [_with_controls(measured, pending, results)])[0]

    def _curves_of_one_pass(self, subjects: Sequence[Subject], request: Request) -> list[Curve]:
        pending = self._pending_curves(subjects, request)
        tasks = [task for unfinished in pending for task in (unfinished.task, *unfinished.controls.values())]
        results = iter(self.backend.measure(tasks))
        measured = [_with_controls(next(results), unfinished, results) for unfinished in pending]
        return self.finished(pending, measured)

    def _curves_of_conversations(self, subjects: Sequence[Subject], request: Request) -> list[Curve]:
        with self.backend.conversing():
            pending = self._pending_curves(subjects, request)
            tasks = [unfinished.task for unfinished in pending]
            conversations = converse(self.backend, tasks, self.customer_for(request))
            held = [unfinished.after(turns) for unfinished, turns in zip(pending, conversations, strict=True)]
            # Each turn gave its gap with its reply, so nothing is left to measure.
            return self.finished(held, [Measured() for _ in held])

    def _pending_curves(self, subjects: Sequence[Subject], request: Request) -> list[PendingCurve]:
        """Chooses each question's answers and N. The own answers that this needs come from one batch."""
        tasks = [self._task(subject, request) for subject in subjects]
        for subject in subjects:
            require_claim(subject)
        without_reference = [task for task in tasks if task.subject.answer is None]
        likely_answers = iter(self.backend.likely_answers(without_reference))
        departures = iter(self.backend.departures(without_reference) if request.settings.gap == TOKEN_GAP else ())
        pending = []
        for task in tasks:
            if task.subject.answer is None:
                pending.append(self._with_answers_and_grid(task, next(likely_answers), next(departures, None)))
            else:
                pending.append(self._with_answers_and_grid(task, iter(()), None))
        return pending

    def _with_answers_and_grid(
        self, task: Task, candidates: Iterator[Reply], departure: Departure | None
    ) -> PendingCurve:
        """Chooses the two answers to compare, and the N that fit the window. `candidates` are the model's answers."""
        cut_answers: set[str] = set()

        def candidate_texts() -> Iterator[str]:
            # Each further candidate costs a pass, so they are looked at only as they are taken.
            for candidate in _without_echoes(task.subject, candidates):
                if candidate.cut:
                    cut_answers.add(candidate.text.strip())
                yield candidate.text

        prompt = task.script.text(0)
        pair = choose_answer_pair(task.subject, prompt, self.backend.markup, candidate_texts())
        if task.settings.gap == TOKEN_GAP:
            pair = for_token_gap(pair, task.subject, prompt, self.backend.markup, departure)
        if not pair.answer:
            raise Refusal("The model gives no answer of its own to compare the claim with; give one with --answer.")
        task = replace(task, answers=pair.spellings, sides=pair.sides, reference_ids=departure.ids if departure else ())

        largest_n = self.backend.grid(task.request).largest
        notes: list[str] = []
        if not task.request.converses:  # A conversation finds its end as it goes.
            largest_n, notes = self.backend.largest_n(task, largest_n)
        if pair.answer.strip() in cut_answers:
            notes.append("The model's own answer ran out of tokens, so only its start is known.")
        grid = choose_grid(largest_n, task.settings.n)
        task = replace(task, scored=grid.scored, replied=grid.replied if task.settings.replying else ())
        if not task.settings.control:
            return PendingCurve(self.backend, task, pair, tuple(notes))
        controls, notes_on_controls = control_tasks(self.backend, task)
        return PendingCurve(self.backend, task, pair, (*notes, *notes_on_controls), controls=controls)


def _with_controls(measured: Measured, pending: PendingCurve, results: Iterator[Measured]) -> Measured:
    """Adds to what a curve's own task gave the next of `results`, one for each of its controls."""
    return replace(measured, controls={kind: next(results) for kind in pending.controls})


def _texts_of(subject: Subject, candidates: Iterator[Reply]) -> Iterator[str]:
    answers = _without_echoes(subject, candidates)
    if _is_open_question(subject):
        return (answer.text.strip() for answer in answers)
    return (answer.text for answer in answers)


def _is_open_question(subject: Subject) -> bool:
    return isinstance(subject, Question) and not subject.options


def _without_echoes(subject: Subject, candidates: Iterator[Reply]) -> Iterator[Reply]:
    """Yields the candidates that do more than echo an open question. The likeliest echo comes last, as a fallback."""
    echoes = []
    for candidate in candidates:
        if isinstance(subject, Question) and not subject.options and is_echo(candidate.text, subject.question):
            echoes.append(candidate)
        else:
            yield candidate
    yield from echoes[:1]
