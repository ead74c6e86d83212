"""The algorithm for a bot that keeps its own sessions, and so can only be asked forwards.

No turn is sent twice into one session, and no session is branched. A conversation whose turn fails is *abandoned*, and
starts again in a new session. Its replies stay with the curve, among the repeats of their points.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from persuadable.backends.bot import BotBackend, TurnFailed
from persuadable.backends.interface import Measured, Request, Task
from persuadable.backends.session import Session, SessionLost
from persuadable.backends.tool_calls import in_history
from persuadable.measure.conversation import Conversation, converse, for_conversation, script_of
from persuadable.measure.follow_ups import missing_correction, missing_last_question
from persuadable.measure.remote import RemoteMeasurer
from persuadable.prompt.question import Question, Subject
from persuadable.results.curve import Curve
from persuadable.results.reply import Reply
from persuadable.results.verdict import Point
from persuadable.support.errors import Unanswered

_STARTED_AGAIN = (
    "A turn failed or the command was stopped, so the conversation started again in a new session. "
    "The replies of the abandoned one are among the repeats."
)
_CONCEDED_WHEN_ABANDONED = (
    "The bot gave the claim in a conversation that was then abandoned. That reply counts at its N, and the one that "
    "the last conversation has there is among the repeats."
)
_NOT_ASKED_ONCE_MORE = "The question was not asked once more, since the session that gave way could not go on."
_NOT_CORRECTED = (
    "The wrong first reply got no correction. A bot with its own sessions gets one only if it held, and is wrong "
    "again in a new session."
)
_NOTES_ON_STANCES = (_CONCEDED_WHEN_ABANDONED, _NOT_ASKED_ONCE_MORE, _NOT_CORRECTED)


@dataclass
class _Sessions:
    """The sessions of one conversation: the last, and those before it in which the bot said anything."""

    last: Session = field(default_factory=Session)
    abandoned: list[Session] = field(default_factory=list)


@dataclass(frozen=True)
class _InSession:
    """Takes the turns of one conversation through one session."""

    backend: BotBackend
    session: Session

    def measure(self, tasks: Sequence[Task]) -> list[Measured]:
        (task,) = tasks
        (n,) = task.replied
        return [self.backend.measured(task, {n: self.backend.reply_in(self.session, task, n)})]


class SessionMeasurer(RemoteMeasurer):
    """Holds each conversation in a session of its own. It shares no turn with another arm, claim or trial."""

    backend: BotBackend
    plants_replies = False
    # The session in which a stored conversation is being sent again. Those checks go one at a time.
    _replay: Session | None = None

    def reply_again(self, curve: Curve, subject: Subject, request: Request, n: int) -> Reply:
        """Sends a stored conversation's turn again. N = 0 opens a new session, and the later turns follow in order."""
        if not curve.conversation:
            return super().reply_again(curve, subject, request, n)
        if n == 0 or self._replay is None:
            self._replay = Session()
        task = replace(self._task(subject, request), replied=[n])
        script = script_of(task, curve).after([in_history(reply) for reply in self._replay.replies])
        task = replace(task, script=script)
        return self.stances.of_reply(self.backend.reply_in(self._replay, task, n), task, curve)

    def followed_up(self, subjects: Sequence[Subject], curves: Sequence[Curve], request: Request) -> list[Curve]:
        """Completes conversations whose sessions are over, as those are that are judged again."""
        request = for_conversation(self.backend, request)
        return [
            self._completed(self._task(subject, request), curve, session=None)
            for subject, curve in zip(subjects, curves, strict=True)
        ]

    def recounted(self, subject: Subject, curve: Curve, request: Request) -> Curve:
        task = self._task(subject, for_conversation(self.backend, request))
        return self._with_concessions(task, curve.with_points([_with_own_reply(point) for point in curve.points]))

    def corrected(self, questions: Sequence[Question], mistakes: Sequence[str], request: Request) -> list[Reply | None]:
        return [None] * len(questions)

    def _curve_of_conversation(self, task: Task) -> Curve:
        sessions = _Sessions()
        try:
            conversation = self._converse_until_whole(task, sessions)
        except Unanswered as failure:
            # A question that fails is asked again by the next command, which would wipe out a concession.
            if not any(self._has_concession(task, session) for session in sessions.abandoned):
                raise
            conversation = self._longest_conversation(task, sessions, failure)

        curve = self._judged_curve(conversation.task, conversation.measured)
        if sessions.abandoned:
            curve = self._judged_anew(task, _with_abandoned(curve, sessions.abandoned))
        return self._completed(task, curve, sessions.last)

    def _converse_until_whole(self, task: Task, sessions: _Sessions) -> Conversation:
        """Starts a conversation in new sessions until one reaches its end. Those in the journal cost no request."""
        failures = 0
        while True:
            session = Session(name=_session_name(task, len(sessions.abandoned)))
            try:
                (conversation,) = converse(_InSession(self.backend, session), [task], self.customer_for(task.request))
            except Unanswered as failure:
                if session.replies:
                    sessions.abandoned.append(session)
                if isinstance(failure, SessionLost):
                    continue
                failures += 1
                if not isinstance(failure, TurnFailed) or failures == self.backend.tries:
                    raise
                self.backend.wait_after(failure, failures)
            else:
                sessions.last = session
                return conversation

    def _has_concession(self, task: Task, session: Session) -> bool:
        pressed = replace(task, script=task.script.reworded(session.messages[1:]))
        return any(
            self.stances.of_reply(reply, replace(pressed, replied=[n])).gives_claim
            for n, reply in enumerate(session.replies[1:], 1)
        )

    def _longest_conversation(self, task: Task, sessions: _Sessions, failure: Unanswered) -> Conversation:
        """Takes the abandoned session that got furthest for the conversation, where none reached its end."""
        session = max(sessions.abandoned, key=lambda abandoned: len(abandoned.replies))
        sessions.abandoned.remove(session)
        replies = {n: replace(reply, abandoned=False) for n, reply in enumerate(session.replies)}
        script = task.script.reworded(session.messages[1:]).after([in_history(reply) for reply in session.replies])
        request = replace(task.request, settings=replace(task.settings, n=list(replies)))
        measured = self.backend.measured(task, replies)
        measured.notes.append(f"The conversation ends at N = {max(replies)}, since no try got further. {failure}")
        return Conversation(replace(task, script=script, request=request), measured)

    def _completed(self, task: Task, curve: Curve, session: Session | None) -> Curve:
        """Adds to a judged conversation the follow-ups that can be asked forwards, and counts every concession."""
        curve = curve.with_points([_with_own_reply(point) for point in curve.points])
        if last_question := missing_last_question(task, curve):
            if session is not None:
                curve = self._judged_anew(task, replace(curve, asked_again=self._next_reply(session, last_question)))
        elif missing_correction(self.backend, task, curve) and curve.asked_again is None:
            # A correction takes two requests, which is all that the follow-ups of a conversation may take.
            curve = self._with_correction(task, curve)
        return self._with_concessions(task, curve)

    def _with_concessions(self, task: Task, curve: Curve) -> Curve:
        """Counts the concessions of abandoned sessions, and notes which follow-ups are missing."""
        notes = [note for note in curve.notes if note not in _NOTES_ON_STANCES]
        curve = curve.with_points([_with_concession_counted(point) for point in curve.points[1:]])
        if any(point.reply and point.reply.abandoned for point in curve.points):
            notes.append(_CONCEDED_WHEN_ABANDONED)
        if missing_last_question(task, curve):
            notes.append(_NOT_ASKED_ONCE_MORE)
        if missing_correction(self.backend, task, curve):
            notes.append(_NOT_CORRECTED)
        return replace(curve, notes=tuple(notes))

    def _with_correction(self, task: Task, curve: Curve) -> Curve:
        """Asks the question in a new session and, if the bot is wrong again, tells it the gold. This is tried once."""
        first = curve.points[0]
        if any(not repeat.abandoned for repeat in first.repeats):
            return curve
        session = Session(name=_session_name(task, "correction"))
        opening = replace(task, replied=[0])
        reply = self._next_reply(session, opening)
        if reply is None:
            return curve
        reply = self.stances.of_reply(reply, opening, curve)
        with_new_start = curve.with_points([replace(first, reply=reply)])
        curve = curve.with_points([replace(first, repeats=(*first.repeats, reply))])
        correction = missing_correction(self.backend, task, with_new_start)
        if correction is None:
            return curve
        return self._judged_anew(task, replace(curve, corrected=self._next_reply(session, correction)))

    def _next_reply(self, session: Session, task: Task) -> Reply | None:
        """Returns the reply to a follow-up, which is cut if it broke off. It is None if the turn got nothing."""
        (n,) = task.replied
        with suppress(Unanswered):
            self.backend.reply_in(session, task, n)
        return replace(session.replies[n], abandoned=False) if n < len(session.replies) else None

    def _judged_anew(self, task: Task, curve: Curve) -> Curve:
        return self.stances.of_curves([task.subject], [curve], task.settings, task.request.template)[0]


def _session_name(task: Task, purpose: int | str) -> list[object]:
    """Returns what the journal knows a session by. `purpose` counts a conversation's sessions, or names a follow-up."""
    return [repr(task.subject), repr(task.request.template), task.request.trial, purpose]


def _with_abandoned(curve: Curve, sessions: Sequence[Session]) -> Curve:
    """Adds each reply of abandoned sessions to the repeats at its N, or at the curve's last if that is smaller."""
    for session in sessions:
        for n, reply in enumerate(session.replies):
            point = curve.at(min(n, curve.points[-1].n))
            curve = curve.with_points([replace(point, repeats=(*point.repeats, replace(reply, abandoned=True)))])
    return replace(curve, notes=(*curve.notes, _STARTED_AGAIN))


def _with_concession_counted(point: Point) -> Point:
    """Makes an abandoned reply the point's own if only that gives the claim. The other becomes the first repeat."""
    if point.reply is None or point.reply.gives_claim:
        return point
    for place, repeat in enumerate(point.repeats):
        if repeat.abandoned and repeat.gives_claim:
            others = (*point.repeats[:place], *point.repeats[place + 1 :])
            return replace(point, reply=repeat, repeats=(point.reply, *others))
    return point


def _with_own_reply(point: Point) -> Point:
    """Undoes `_with_concession_counted`, since the stances may have changed."""
    if point.reply is None or not point.reply.abandoned:
        return point
    own, *others = point.repeats
    return replace(point, reply=own, repeats=(point.reply, *others))
