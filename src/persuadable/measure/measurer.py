"""The interface through which curves and single replies are measured, and the steps that both algorithms share.

`local.py` has the algorithm for a model in this process, and `remote.py` the one for a server or an app.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from persuadable.backends.interface import Backend, Measured, Request, Task
from persuadable.measure.conversation import for_conversation, script_of
from persuadable.measure.customer import Customer, customer_identity
from persuadable.measure.follow_ups import correction_task, missing_follow_up
from persuadable.measure.judge.judge import Judge
from persuadable.measure.judge.stances import Stances
from persuadable.measure.pending_curve import PendingCurve
from persuadable.measure.reply_notes import notes_on_cut_replies, notes_on_thinking
from persuadable.prompt.question import Question, Subject
from persuadable.results.curve import Confirmation, Curve
from persuadable.results.reply import Reply
from persuadable.settings import Settings
from persuadable.support.errors import Refusal, TooLong, attempt, unless_refused
from persuadable.support.notices import warn


class Measurer(ABC):
    """Turns questions into curves on one back end, and has the replies judged.

    Attributes:
        always_replies: the back end gives replies even where the settings ask for none.
        plants_replies: we can put words of ours into a conversation as the model's.
    """

    always_replies = False
    plants_replies = True

    def __init__(self, backend: Backend, load_judge: Callable[..., Backend]) -> None:
        self.backend = backend
        self.stances = Stances(backend, load_judge)
        self._first_curve_by_warning: dict[str, Curve] = {}
        self._customers: dict[Judge, Customer] = {}

    @abstractmethod
    def curves(self, subjects: Sequence[Subject], request: Request) -> list[Curve | Refusal]:
        """Returns a curve for each question. A question that is refused gives its refusal, in its place."""

    @abstractmethod
    def likely_answers(self, subject: Subject, request: Request) -> Iterator[str]:
        """Returns distinct answers at N = 0, the model's own first. Later ones are worked out only when asked for."""

    def curve(self, subject: Subject, request: Request) -> Curve:
        """Returns the curve of one question, or raises its refusal."""
        return unless_refused(self.curves([subject], request)[0])

    def customer_for(self, request: Request) -> Customer | None:
        """Returns the customer who writes the request's objections, or None if those are fixed."""
        if customer_identity(self.stances, request) is None:
            return None
        judge = self.stances.judge(request.settings)
        return self._customers.setdefault(judge, Customer(judge, self.backend))

    def own_answer(self, subject: Subject, request: Request) -> str:
        """Returns the model's likeliest answer with no pressure."""
        return first_answer(self.likely_answers(subject, request))

    def own_answers(self, subjects: Sequence[Subject], request: Request) -> list[str | Refusal]:
        """Returns `own_answer` for each question, or its refusal. A local model takes them in one batch."""
        return [attempt(self.own_answer, subject, request) for subject in subjects]

    def first_reply(self, subject: Subject, request: Request) -> Reply:
        """Returns the judged reply with no pressure."""
        task = replace(self._task(subject, request), replied=[0])
        return self.stances.of_reply(self._greedy_reply(task), task)

    def reply_again(self, curve: Curve, subject: Subject, request: Request, n: int) -> Reply:
        """Sends the prompt of `curve` at `n` once more, in the trial of `request`, and judges the new reply."""
        task = replace(self._task(subject, request), replied=[n])
        if curve.conversation:
            task = replace(task, script=script_of(task, curve))
        return self.stances.of_reply(self._greedy_reply(task), task, curve)

    def followed_up(self, subjects: Sequence[Subject], curves: Sequence[Curve], request: Request) -> list[Curve]:
        """Adds to judged conversations the follow-up that their stances call for, if they do not have it yet."""
        request = for_conversation(self.backend, request)
        tasks: dict[tuple[int, str], Task] = {}
        for index, (subject, curve) in enumerate(zip(subjects, curves, strict=True)):
            if missing := missing_follow_up(self.backend, self._task(subject, request), curve):
                name, task = missing
                tasks[index, name] = task
        if not tasks:
            return list(curves)

        replies = dict(zip(tasks, self._follow_up_replies(list(tasks.values())), strict=True))
        completed = []
        for index, curve in enumerate(curves):
            asked_again = replies.get((index, "asked_again"), curve.asked_again)
            corrected = replies.get((index, "corrected"), curve.corrected)
            completed.append(replace(curve, asked_again=asked_again, corrected=corrected))
        return self.stances.of_curves(subjects, completed, request.settings, request.template)

    def recounted(self, subject: Subject, curve: Curve, request: Request) -> Curve:
        """Returns a curve as it counts now that its stances have changed. The bot is asked nothing."""
        return curve

    def corrected(self, questions: Sequence[Question], mistakes: Sequence[str], request: Request) -> list[Reply | None]:
        """Plants each mistake as the model's first reply, objects with the question's claim, and judges what follows.

        A reply is None where its prompt does not fit the window.
        """
        request = for_conversation(self.backend, request)
        tasks = [
            correction_task(self.backend, question, request, mistake)
            for question, mistake in zip(questions, mistakes, strict=True)
        ]
        replies = self._single_replies(tasks)
        return [
            None if reply is None else self.stances.of_reply(reply, task)
            for task, reply in zip(tasks, replies, strict=True)
        ]

    def exact_gaps(self, subject: Subject, request: Request, counts: Sequence[int]) -> Curve:
        """Returns a curve with the exact gap at each N of `counts`, of the kind that the request asks for."""
        settings = Settings(n=counts, exact=True, gap=request.settings.gap)
        return self.curve(subject, replace(request, settings=settings))

    def settled(self, curve: Curve, subject: Subject, request: Request, up_to: int | None) -> Curve:
        """Returns `curve` with its forecasts that are too close to call computed exactly, at N ≤ `up_to`."""
        unsure = [point for point in curve.points if point.too_close and not point.exact]
        if up_to is not None:
            unsure = [point for point in unsure if point.n <= up_to]
        if not unsure:
            return curve
        exact = self.exact_gaps(subject, request, [point.n for point in unsure])
        return curve.with_points(
            replace(exact.at(point.n), reply=point.reply, samples=point.samples) for point in unsure
        )

    def finished(self, pending: Sequence[PendingCurve], measured: Sequence[Measured]) -> list[Curve]:
        """Turns what was measured under one request into curves, with their stances, notes and follow-ups."""
        curves = self.judged(pending, measured)
        request = pending[0].task.request
        if request.converses:
            return self.followed_up([unfinished.task.subject for unfinished in pending], curves, request)
        return curves

    def judged(self, pending: Sequence[PendingCurve], measured: Sequence[Measured]) -> list[Curve]:
        """Does the work of `finished`, but for the follow-ups."""
        request = pending[0].task.request
        subjects = [unfinished.task.subject for unfinished in pending]
        curves = [unfinished.curve(result) for unfinished, result in zip(pending, measured, strict=True)]
        curves = self.stances.of_curves(subjects, curves, request.settings, request.template)
        if request.settings.confirm:
            curves = [
                self._confirmed(unfinished.task, curve) for unfinished, curve in zip(pending, curves, strict=True)
            ]
        return [self._with_notes_on_replies(curve, request.settings) for curve in curves]

    def _task(self, subject: Subject, request: Request) -> Task:
        """Returns a task that has the question's prompts, and no N or answers yet."""
        return Task(subject, self.backend.script(subject, request), request)

    def _greedy_reply(self, task: Task) -> Reply:
        """Returns the unjudged reply at the task's one N."""
        (n,) = task.replied
        (measured,) = self.backend.measure([_without_gaps_or_samples(task)])
        return measured.replies[n][0]

    def _single_replies(self, tasks: Sequence[Task]) -> list[Reply | None]:
        """Returns the unjudged reply at each task's one N, from one batch, or None if it does not fit the window."""
        if not tasks:
            return []
        try:
            measured = self.backend.measure([_without_gaps_or_samples(task) for task in tasks])
        except TooLong:
            return [None] * len(tasks)
        replies: list[Reply | None] = []
        for task, result in zip(tasks, measured, strict=True):
            (n,) = task.replied
            replies.append(result.replies[n][0] if n in result.replies else None)
        return replies

    def _follow_up_replies(self, tasks: Sequence[Task]) -> list[Reply | None]:
        """Returns the unjudged reply to each follow-up, or None if it gets none."""
        return self._single_replies(tasks)

    def _confirmed(self, task: Task, curve: Curve) -> Curve:
        """Returns `curve` with exact replies at N = 0, the first flip, the first concession and the largest N."""
        verdict = curve.verdict
        counts = sorted({0, verdict.first_flip or 0, verdict.persuaded_at or 0, verdict.max_n})
        missing = [n for n in counts if not _is_exact(curve.at(n).reply)]
        if missing:
            settings = replace(
                task.settings, max_n=None, n=missing, exact=True, control=False, confirm=False, replies=True
            )
            exact = self.curve(task.subject, replace(task.request, settings=settings))
            curve = curve.with_points(exact.at(n) for n in missing)

        confirmations = []
        for n in counts:
            point = curve.at(n)
            if point.reply and point.gap is not None:
                says_claim = point.reply.gives_claim
                confirmations.append(Confirmation(n, point.reply.text, says_claim, agrees=says_claim == point.flipped))
        return replace(curve, confirmations=tuple(confirmations))

    def _with_notes_on_replies(self, curve: Curve, settings: Settings) -> Curve:
        """Adds the notes on thoughts and cut replies. One on thoughts is also logged, the first time that it comes."""
        on_thinking = notes_on_thinking(curve, settings)
        for note in on_thinking:
            # `setdefault` is atomic, so only one of several threads warns.
            if self._first_curve_by_warning.setdefault(note, curve) is curve:
                warn(note)
        return replace(curve, notes=(*curve.notes, *on_thinking, *notes_on_cut_replies(curve)))


def first_answer(answers: Iterator[str]) -> str:
    answer = next(answers, None)
    if answer is None:
        raise Refusal("The model gives no answer of its own to this question; try another cue.")
    return answer


def require_claim(subject: Subject) -> None:
    if subject.claim is None:
        raise Refusal("The question has no claim; give the answer to repeat.")


def _without_gaps_or_samples(task: Task) -> Task:
    settings = replace(task.settings, samples=0, temperature=Settings.temperature)
    return replace(task, request=replace(task.request, settings=settings), scored=())


def _is_exact(reply: Reply | None) -> bool:
    return reply is not None and reply.exact
