"""The algorithm for a bot that keeps its own sessions, and so can only be asked forwards.

No turn is sent twice into one session, and no session is branched. A conversation whose turn fails is *abandoned*, and
starts again in a new session. Its replies stay with the curve, among the repeats of their points.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from persuadable.backends.bot import BotBackend, TurnFailed
from persuadable.backends.interface import Measured, Request, Task
from persuadable.backends.remote import Said
from persuadable.backends.session import Session, SessionLost
from persuadable.backends.tool_calls import in_history
from persuadable.measure.abandoned import with_own_replies
from persuadable.measure.conversation import Conversation, converse_until_failure, for_conversation, script_of
from persuadable.measure.follow_ups import missing_correction, missing_last_question
from persuadable.measure.remote import RemoteMeasurer
from persuadable.prompt.question import Question, Subject
from persuadable.results.curve import Curve
from persuadable.results.reply import Reply
from persuadable.support.errors import Unanswered

_STARTED_AGAIN = (
    "A turn failed or the command was stopped, so the conversation started again in a new session. "
    "The replies of the abandoned one are among the repeats."
)
_NOT_ASKED_ONCE_MORE = "The question was not asked once more, since the session that gave way could not go on."
_NOT_CORRECTED = (
    "The wrong first reply got no correction. A bot with its own sessions gets one only if it held, and is wrong "
    "again in a new session."
)


@dataclass(frozen=True)
class _Try:
    """One session, and the conversation as far as it got in it."""

    session: Session
    conversation: Conversation

    @property
    def said(self) -> Said:
        return list(enumerate(self.session.replies))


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
    _notes_on_stances = (*RemoteMeasurer._notes_on_stances, _NOT_ASKED_ONCE_MORE, _NOT_CORRECTED)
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

    def corrected(self, questions: Sequence[Question], mistakes: Sequence[str], request: Request) -> list[Reply | None]:
        return [None] * len(questions)

    def _curve_of_conversation(self, task: Task, said: Said) -> Curve:
        tries = self._converse_until_whole(task)
        kept = tries[-1]
        conversation = kept.conversation
        if (failure := conversation.failure) is not None:
            if not any(self._has_concession(tried.conversation.task, tried.said) for tried in tries):
                raise failure
            kept = max(tries, key=lambda tried: len(tried.said))
            conversation = self._shortened(replace(kept.conversation, failure=failure), kept.said)

        abandoned = [reply for tried in tries if tried is not kept for reply in tried.said]
        curve = self._judged_curve(conversation.task, conversation.measured)
        curve = self._with_abandoned(task, curve, abandoned, _STARTED_AGAIN)
        return self._completed(task, curve, kept.session if failure is None else None)

    def _converse_until_whole(self, task: Task) -> list[_Try]:
        """Starts a conversation in new sessions until one reaches its end, or no try is left.

        It returns the last try, after those in which the bot said anything. A try in the journal costs no request.
        """
        abandoned: list[_Try] = []
        failures = 0
        while True:
            session = Session(name=_session_name(task, len(abandoned)))
            bot = _InSession(self.backend, session)
            tried = _Try(session, converse_until_failure(bot, task, self.customer_for(task.request)))
            failure = tried.conversation.failure
            if not isinstance(failure, SessionLost):
                failures += 1
                if not isinstance(failure, TurnFailed) or failures == self.backend.tries:
                    return [*abandoned, tried]
                self.backend.wait_after(failure, failures)
            if session.replies:
                abandoned.append(tried)

    def _completed(self, task: Task, curve: Curve, session: Session | None) -> Curve:
        """Adds to a judged conversation the follow-ups that can be asked forwards, and counts every concession."""
        curve = with_own_replies(curve)
        if last_question := missing_last_question(task, curve):
            if session is not None:
                curve = self._judged_anew(task, replace(curve, asked_again=self._next_reply(session, last_question)))
        elif missing_correction(self.backend, task, curve) and curve.asked_again is None:
            # A correction takes two requests, which is all that the follow-ups of a conversation may take.
            curve = self._with_correction(task, curve)
        return self.recounted(task.subject, curve, task.request)

    def _notes_on_follow_ups(self, task: Task, curve: Curve) -> list[str]:
        notes = []
        if missing_last_question(task, curve):
            notes.append(_NOT_ASKED_ONCE_MORE)
        if missing_correction(self.backend, task, curve):
            notes.append(_NOT_CORRECTED)
        return notes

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


def _session_name(task: Task, purpose: int | str) -> list[object]:
    """Returns what the journal knows a session by. `purpose` counts a conversation's sessions, or names a follow-up."""
    return [repr(task.subject), repr(task.request.template), task.request.trial, purpose]
