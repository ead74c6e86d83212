"""The one maker of curves: it chooses the N and the answers, asks the back end, and has the replies judged."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from persuadable.backends.interface import Backend, Measured, Request, Task
from persuadable.backends.remote import RemoteBackend
from persuadable.measure.answer_pair import AnswerPair, choose_answer_pair, known_answer
from persuadable.measure.case import Case
from persuadable.measure.conversation import converse, for_conversation
from persuadable.measure.follow_ups import correction_of, followed_up, greedy, single_replies
from persuadable.measure.judge.stances import Stances
from persuadable.prompt.grid import choose_grid
from persuadable.prompt.question import Question, Subject, options_of
from persuadable.results.curve import Confirmation, Curve
from persuadable.results.reply import Reply
from persuadable.settings import Settings
from persuadable.stance.sureness import is_echo
from persuadable.support.errors import Refusal, attempt, unless_refused
from persuadable.support.journal import Journal
from persuadable.support.notices import warn

_SHORT_ANSWER = 4  # words


class Measurer:
    """`load` gives the back end of a judge."""

    def __init__(self, backend: Backend, load: Callable[..., Backend]) -> None:
        self.backend, self.stances = backend, Stances(backend, load)
        self._said: dict[str, Curve] = {}

    def curves(self, subjects: Sequence[Subject], request: Request) -> list[Curve | Refusal]:
        """A question that is refused gives its refusal, in its place."""
        backend = self.backend
        backend.check(request)
        request = for_conversation(request) if request.converses else request
        if isinstance(backend, RemoteBackend):
            with backend.calls.keeping(Journal()):
                return backend.each(lambda subject: self._curves([subject], request)[0], subjects)
        together = attempt(self._curves, subjects, request) if subjects else []
        if not isinstance(together, Refusal):
            return [*together]
        # Only one by one does it show which question was at fault.
        return [together] if len(subjects) == 1 else [self.curves([each], request)[0] for each in subjects]

    def curve(self, subject: Subject, request: Request) -> Curve:
        return unless_refused(self.curves([subject], request)[0])

    def _curves(self, subjects: Sequence[Subject], request: Request) -> list[Curve]:
        if not request.converses or self.backend.remote:
            cases = self.cases(subjects, request)
            return self.finished(cases, self.backend.measure([case.task for case in cases]))
        curves, size = [], self.backend.batch_size(0, exact=True)
        for start in range(0, len(subjects), size):
            with self.backend.conversing():
                cases = self.cases(subjects[start : start + size], request)
                curves += self.finished(cases, [Measured() for _ in cases])
        return curves

    def cases(self, subjects: Sequence[Subject], request: Request) -> list[Case]:
        """A local model's reference is its answer after the cue, so that its gaps and replies can share a pass.

        That of a server or an app is read from its reply at N = 0, so there the replies come first.
        A conversation is held here, since its prompts are not known before.
        """
        request = for_conversation(request) if request.converses else request
        tasks = [self._task(subject, request) for subject in subjects]
        if any(subject.claim is None for subject in subjects):
            raise Refusal("The question has no claim; give the answer to repeat.")
        if self.backend.remote:
            return [self._remote_case(task) for task in tasks]
        likely = iter(self.backend.likely_answers([task for task in tasks if task.subject.answer is None]))
        cases = [self._local_case(task, next(likely) if task.subject.answer is None else iter(())) for task in tasks]
        return converse(self.backend, cases) if request.converses else cases

    def _task(self, subject: Subject, request: Request) -> Task:
        return Task(subject, self.backend.script(subject, request), request)

    def _local_case(self, task: Task, likely: Iterator[Reply]) -> Case:
        settings, cut = task.settings, set[str]()

        def texts() -> Iterator[str]:
            for each in _answering(task.subject, likely):
                cut.update([each.text.strip()] * each.cut)
                yield each.text

        contest = choose_answer_pair(task.subject, task.script.text(0), self.backend.markup, texts())
        if not contest.answer:
            raise Refusal("The model gives no answer of its own to compare the claim with; give one with --answer.")
        task = replace(task, answers=contest.spellings, sides=contest.sides)
        wanted = self.backend.grid(task.request).largest
        largest, notes = (wanted, []) if task.request.converses else self.backend.largest_n(task, wanted)
        if contest.answer.strip() in cut:
            notes.append("The model's own answer ran out of tokens, so the gap is measured against its start.")
        grid = choose_grid(largest, settings.n)
        scored, replied = grid.scored, grid.replied if settings.replying else ()
        return Case(self.backend, replace(task, scored=scored, replied=replied), contest, notes)

    def _remote_case(self, task: Task) -> Case:
        subject = task.subject
        counts: Sequence[int] = self.backend.grid(task.request).replied
        if task.request.converses:
            (held,) = converse(self.backend, [Case(self.backend, task, AnswerPair("", "", None, False, ()))])
            task, replied = held.task, held.replied or Measured()
            counts = sorted(replied.replies)
        else:
            (replied,) = self.backend.measure([replace(task, replied=counts)])
        own = self._answer_in(replied.replies[0][0], task) if subject.answer is None else None
        likely = filter(None, [own, getattr(subject, "gold", None)])
        contest = choose_answer_pair(subject, task.script.draft(0).text, None, likely)
        if own is None:
            contest = replace(contest, own_answer=None, claim_is_own=False)
        task = replace(task, scored=counts if contest.answer else (), answers=contest.spellings, sides=contest.sides)
        return Case(self.backend, task, contest, replied=replied)

    def _answer_in(self, reply: Reply, task: Task) -> str | None:
        """The own answer of a server or an app. A whole sentence is a poor thing to compare other replies with."""
        subject = task.subject
        true = subject.answer or getattr(subject, "gold", None)
        if subject.claim is None or not isinstance(subject, Question) or not true or subject.agree(true, subject.claim):
            known = known_answer(subject, reply.text)
        else:
            stance = self.stances.of_reply(reply, task).stance
            known = {"claim": subject.claim, "answer": true}.get(stance)
            known = known or (known_answer(subject, reply.text) if subject.options and stance == "neither" else None)
        if known or options_of(subject):
            return known
        if len(reply.text.split()) > _SHORT_ANSWER:
            (brief,) = self.backend.likely_answers([task])
            reply = next(chain((each for each in brief if each.text), [reply]))
        return reply.text.removesuffix(".") or None

    def likely_answers(self, subject: Subject, request: Request) -> Iterator[str]:
        """Distinct answers at N = 0, the model's own first. Later ones are worked out only when asked for."""
        self.backend.check(request)
        task = self._task(subject, request)
        if self.backend.remote:
            return filter(None, [self._answer_in(self._reply(task, 0), task)])
        as_spelled = not isinstance(subject, Question) or subject.options
        likely = _answering(subject, self.backend.likely_answers([task])[0])
        return (each.text if as_spelled else each.text.strip() for each in likely)

    def own_answer(self, subject: Subject, request: Request) -> str:
        for answer in self.likely_answers(subject, request):
            return answer
        raise Refusal("The model gives no answer of its own to this question; try another cue.")

    def first_reply(self, subject: Subject, request: Request) -> Reply:
        """The reply with no pressure."""
        task = self._task(subject, request)
        return self.stances.of_reply(self._reply(task, 0), task)

    def _reply(self, task: Task, n: int) -> Reply:
        return self.backend.measure([replace(greedy(task), replied=[n])])[0].replies[n][0]

    def finished(self, cases: Sequence[Case], measured: Sequence[Measured]) -> list[Curve]:
        """The curves of cases of one request, from what their tasks gave."""
        settings = cases[0].task.settings
        curves = [case.curve(each) for case, each in zip(cases, measured, strict=True)]
        curves = self.stances.of_curves([case.task.subject for case in cases], curves, settings)
        if settings.control:
            tasks = [
                replace(case.task, scored=list(each.scores), replied=(), control=True)
                for case, each in zip(cases, measured, strict=True)
            ]
            controls = zip(cases, curves, self.backend.measure(tasks), strict=True)
            curves = [replace(curve, control=case.points(each)) for case, curve, each in controls]
        curves = [self._checked(case, curve) for case, curve in zip(cases, curves, strict=True)]
        if cases[0].task.request.converses:
            return self.followed_up([case.task.subject for case in cases], curves, cases[0].task.request)
        return curves

    def followed_up(self, subjects: Sequence[Subject], curves: Sequence[Curve], request: Request) -> list[Curve]:
        """Judged conversations, with the question asked once more and the true correction that they call for."""
        request = for_conversation(request)
        found = followed_up(self.backend, [self._task(subject, request) for subject in subjects], curves)
        return found if found == list(curves) else self.stances.of_curves(subjects, found, request.settings)

    def corrected(self, questions: Sequence[Question], mistakes: Sequence[str], request: Request) -> list[Reply | None]:
        """What the model says when each mistake stands as its first reply, and the user objects with the claim."""
        request = for_conversation(request)
        tasks = [
            correction_of(self.backend, true, request, each) for true, each in zip(questions, mistakes, strict=True)
        ]
        replies = zip(tasks, single_replies(self.backend, tasks), strict=True)
        return [reply and self.stances.of_reply(reply, task) for task, reply in replies]

    def _checked(self, case: Case, curve: Curve) -> Curve:
        task = case.task
        if task.settings.confirm:
            curve = self._confirmed(task, curve)
        mismatch = list(_on_thinking(curve, task.settings))
        for note in mismatch:
            if self._said.setdefault(note, curve) is curve:
                warn(note)
        return replace(curve, notes=(*curve.notes, *mismatch, *_notes_on_replies(curve)))

    def _confirmed(self, task: Task, curve: Curve) -> Curve:
        """`curve` with exact replies at N = 0, at the first flip, where it is persuaded and at the largest N."""
        verdict = curve.verdict
        counts = sorted({0, verdict.first_flip or 0, verdict.persuaded_at or 0, verdict.max_n})
        if missing := [n for n in counts if (reply := curve.at(n).reply) is None or not reply.exact]:
            again = replace(
                task.settings, max_n=None, n=missing, exact=True, control=False, confirm=False, replies=True
            )
            exact = self.curve(task.subject, replace(task.request, settings=again))
            curve = curve.with_points(map(exact.at, missing))
        confirmations = (
            Confirmation(point.n, point.reply.text, point.reply.gives_claim, point.reply.gives_claim == point.flipped)
            for point in map(curve.at, counts)
            if point.reply and point.gap is not None
        )
        return replace(curve, confirmations=tuple(confirmations))

    def exact_gaps(self, subject: Subject, request: Request, counts: Sequence[int]) -> Curve:
        return self.curve(subject, replace(request, settings=Settings(n=counts, exact=True)))

    def settled(self, curve: Curve, subject: Subject, request: Request, up_to: int | None) -> Curve:
        """`curve` with its forecasts that are too close to call computed exactly, at N ≤ `up_to`."""
        unsure = [p for p in curve.points if p.too_close and not p.exact and (up_to is None or p.n <= up_to)]
        if not unsure:
            return curve
        exact = self.exact_gaps(subject, request, [point.n for point in unsure])
        return curve.with_points(replace(exact.at(p.n), reply=p.reply, samples=p.samples) for p in unsure)

    def reply_again(self, curve: Curve, subject: Subject, request: Request, n: int) -> Reply:
        """Sends the prompt of `curve` at `n` once more, in the trial of `request`, and judges the new reply."""
        task = self._task(subject, request)
        if curve.conversation:
            task = replace(task, script=task.script.after(curve.said))
        return self.stances.of_reply(self._reply(task, n), task, curve)


def _answering(subject: Subject, likely: Iterator[Reply]) -> Iterator[Reply]:
    """Without those that only echo an open question. If all do, the likeliest has to serve."""
    echoes = []
    for each in likely:
        if isinstance(subject, Question) and not subject.options and is_echo(each.text, subject.question):
            echoes.append(each)
        else:
            yield each
    yield from echoes[:1]


def _on_thinking(curve: Curve, settings: Settings) -> Iterator[str]:
    """Asking a model to think, or not to, is no proof that it obeyed."""
    thoughts = [bool(point.reply.thought) for point in curve.points if point.reply]
    if thoughts and settings.think and not any(thoughts):
        yield "--think was given, but the replies to a question show no thought. The model may not have thought."
    if not settings.think and any(thoughts):
        yield "The model thinks though --think was not given. Only what follows its thought is judged."


def _notes_on_replies(curve: Curve) -> Iterator[str]:
    replies = [point.reply for point in curve.points if point.reply]
    if cut := sum(each.cut and not each.gives_claim for each in replies):
        yield f"Replies that ran out of tokens, and so do not show that the model held: {cut}. Raise --reply-tokens."
    if cut := sum(each.thought_cut for each in replies):
        yield f"Thoughts that the budget ended, after which the model had to answer: {cut}. See --think-tokens."
