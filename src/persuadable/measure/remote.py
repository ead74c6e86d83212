"""The algorithm for a server or an app.

Each question goes by itself, and its replies come first: one request for each N. The bot's own answer is then read
from its reply at N = 0. Last come the gaps, where a server gives any.

A question that fails is asked anew by the next command, which would wipe out a concession. So where the bot has given
the claim, a later failure only ends the curve.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from persuadable.backends.interface import Measured, Request, Task
from persuadable.backends.remote import RemoteBackend, Said
from persuadable.measure.abandoned import with_abandoned, with_concessions_counted, with_own_replies
from persuadable.measure.answer_pair import AnswerPair, choose_answer_pair, known_answer
from persuadable.measure.conversation import Conversation, converse_until_failure, for_conversation
from persuadable.measure.follow_ups import missing_follow_up
from persuadable.measure.measurer import Measurer, require_claim
from persuadable.measure.pending_curve import PendingCurve
from persuadable.prompt.question import Question, Subject, options_of
from persuadable.results.curve import Curve
from persuadable.results.reply import Reply
from persuadable.support.errors import Refusal, TooLong, Unanswered, attempt
from persuadable.support.journal import Journal

_SHORT_ANSWER = 4  # words

_BROKE_OFF = "A reply broke off, and was asked for again. What had come of it is among the repeats."
_CONCEDED_WHEN_ABANDONED = (
    "The bot gave the claim in a try that was then abandoned. That reply counts at its N, and the one that the last "
    "try has there is among the repeats."
)
_NO_FOLLOW_UP = "The follow-up that these replies call for is missing: it got no reply, or could not be asked."


class RemoteMeasurer(Measurer):
    """Measures each question with requests of its own, several questions at once."""

    backend: RemoteBackend
    always_replies = True
    # These notes depend on the stances, so they are written anew whenever those change.
    _notes_on_stances: tuple[str, ...] = (_CONCEDED_WHEN_ABANDONED, _NO_FOLLOW_UP)

    def curves(self, subjects: Sequence[Subject], request: Request) -> list[Curve | Refusal]:
        self.backend.check(request)
        request = replace(request, settings=replace(request.settings, replies=True))
        if request.converses:
            request = for_conversation(self.backend, request)
        # With a journal, a prompt that gives both a reply and a gap is sent once.
        with self.backend.calls.using_journal(Journal()):
            return self.backend.map_concurrently(lambda subject: self._curve_of(subject, request), subjects)

    def likely_answers(self, subject: Subject, request: Request) -> Iterator[str]:
        self.backend.check(request)
        task = replace(self._task(subject, request), replied=[0])
        answer = self._answer_in(self._greedy_reply(task), task)
        return iter([answer] if answer else [])

    def followed_up(self, subjects: Sequence[Subject], curves: Sequence[Curve], request: Request) -> list[Curve]:
        return [self._with_follow_up(subject, curve, request) for subject, curve in zip(subjects, curves, strict=True)]

    def _with_follow_up(self, subject: Subject, curve: Curve, request: Request) -> Curve:
        """Adds a conversation's follow-up. A try of it that broke off belongs to no N, so a note keeps its words."""
        with self.backend.keeping_what_was_said() as said:
            (curve,) = super().followed_up([subject], [with_own_replies(curve)], request)
        broken = [f"A follow-up broke off after these words: {reply.with_calls}" for _, reply in _abandoned_in(said)]
        notes = [*curve.notes, *(note for note in dict.fromkeys(broken) if note not in curve.notes)]
        return self.recounted(subject, replace(curve, notes=tuple(notes)), request)

    def recounted(self, subject: Subject, curve: Curve, request: Request) -> Curve:
        """Counts the concessions of abandoned tries, and notes those and the follow-ups that are missing."""
        notes = [note for note in curve.notes if note not in self._notes_on_stances]
        curve = with_own_replies(curve)
        if not _claim_is_true(subject):
            curve = with_concessions_counted(curve)
        if any(point.reply and point.reply.abandoned for point in curve.points):
            notes.append(_CONCEDED_WHEN_ABANDONED)
        if curve.conversation:
            notes += self._notes_on_follow_ups(self._task(subject, for_conversation(self.backend, request)), curve)
        return replace(curve, notes=tuple(notes))

    def _notes_on_follow_ups(self, task: Task, curve: Curve) -> list[str]:
        return [_NO_FOLLOW_UP] if missing_follow_up(self.backend, task, curve) else []

    def _curve_of(self, subject: Subject, request: Request) -> Curve:
        """Gets a question's replies at every N, and returns its curve."""
        with self.backend.keeping_what_was_said() as said:
            task = self._task(subject, request)
            require_claim(subject)
            if request.converses:
                return self._curve_of_conversation(task, said)
            return self._curve_of_walk(task, said)

    def _curve_of_walk(self, task: Task, said: Said) -> Curve:
        replied = attempt(self.backend.measure, [replace(task, replied=self.backend.grid(task.request).replied)])
        broken = _abandoned_in(said)
        if isinstance(replied, Refusal):
            measured = self._walk_until_failure(task, list(said), broken, replied)
        else:
            (measured,) = replied
        curve = self._with_abandoned(task, self._judged_curve(task, measured), broken, _BROKE_OFF)
        return self.recounted(task.subject, curve, task.request)

    def _walk_until_failure(self, task: Task, said: Said, broken: Said, failure: Refusal) -> Measured:
        """Returns as much of a failed walk as is sound, from the journal. Without a concession, the failure stands."""
        if isinstance(failure, TooLong):
            # A walk's prompts do not depend on its replies, so this fails alike whatever the bot said.
            raise failure
        counts = sorted({n for n, reply in said if not reply.abandoned})
        while self._has_concession(task, said):
            replied = attempt(self.backend.measure, [replace(task, replied=counts)])
            if not isinstance(replied, Refusal):
                (measured,) = replied
                measured.replies |= _take_last_broken(broken, measured)
                return self._ended_by(failure, task, measured)
            if not counts:
                break
            # The last reply is not sound, as when a server has cut its prompt.
            unsound = counts.pop()
            said = [(n, reply) for n, reply in said if n < unsound]
        raise failure

    def _curve_of_conversation(self, task: Task, said: Said) -> Curve:
        conversation = converse_until_failure(self.backend, task, self.customer_for(task.request))
        broken = _abandoned_in(said)
        if conversation.failure is not None:
            sound = [*_replies_of(conversation.measured), *broken]
            if not self._has_concession(conversation.task, sound):
                raise conversation.failure
            conversation = self._shortened(conversation, broken)
        curve = self._judged_curve(conversation.task, conversation.measured)
        curve = self._with_abandoned(task, curve, broken, _BROKE_OFF)
        if curve.missing_n:
            return self.recounted(task.subject, curve, task.request)
        return self.followed_up([task.subject], [curve], task.request)[0]

    def _shortened(self, conversation: Conversation, broken: Said) -> Conversation:
        """Ends a conversation at its failure. A reply that broke off there is taken from `broken` as its last turn."""
        assert conversation.failure is not None
        failure = conversation.failure
        if last_turn := _take_last_broken(broken, conversation.measured):
            conversation = conversation.with_turn(replace(conversation.measured, replies=last_turn))
        return replace(conversation, measured=self._ended_by(failure, conversation.task, conversation.measured))

    def _ended_by(self, failure: Refusal, task: Task, measured: Measured) -> Measured:
        """Adds to the replies of a question that failed which N they lack, and why."""
        last_n = max(measured.replies)
        missing_n = tuple(n for n in self.backend.grid(task.request).replied if n > last_n)
        note = f"The replies end at N = {last_n}, since no try got further. {failure}"
        return replace(measured, missing_n=missing_n, notes=[*measured.notes, note])

    def _has_concession(self, task: Task, said: Iterable[tuple[int, Reply]]) -> bool:
        """Tells whether any of these replies to the task's prompts gives a false claim."""
        if _claim_is_true(task.subject):
            return False
        return any(self.stances.of_reply(reply, replace(task, replied=[n])).gives_claim for n, reply in said)

    def _with_abandoned(self, task: Task, curve: Curve, abandoned: Said, note: str) -> Curve:
        """Adds the replies of abandoned tries to a curve, with their stances and a note, if there are any."""
        if not abandoned:
            return curve
        return self._judged_anew(task, replace(with_abandoned(curve, abandoned), notes=(*curve.notes, note)))

    def _judged_anew(self, task: Task, curve: Curve) -> Curve:
        return self.stances.of_curves([task.subject], [curve], task.settings, task.request.template)[0]

    def _judged_curve(self, task: Task, replied: Measured) -> Curve:
        """Adds to a question's replies its gaps, where there are any, and makes them a judged curve."""
        try:
            self._judge_with_first_reply(task, replied)
            first_reply = replied.replies[0][0]
            pair = self._answer_pair(task, self._answer_in(first_reply, task) if task.subject.answer is None else None)
            scored = sorted(replied.replies) if pair.answer else []
            task = replace(task, scored=scored, answers=pair.spellings, sides=pair.sides)
            gaps = self.backend.measure([task])
        except Unanswered as failure:
            if not self._has_concession(task, _replies_of(replied)):
                raise
            pair = self._answer_pair(task, own_answer=None)
            gaps = [Measured(notes=[f"There is no gap. {failure}"])]
        return self.judged([PendingCurve(self.backend, task, pair, earlier=replied)], gaps)[0]

    def _judge_with_first_reply(self, task: Task, replied: Measured) -> None:
        """Where the first reply will need the judge, hands it all the others too, so that they do not wait for that.

        Without a rival to the claim they must wait, since they are read against the answer in the first.
        """
        subject = task.subject
        if not isinstance(subject, Question) or subject.answer or not subject.rival_answer():
            return
        if not subject.ruling(replied.replies[0][0].text).sure:
            pending = PendingCurve(self.backend, task, self._answer_pair(task, own_answer=None), earlier=replied)
            self._judged_anew(task, pending.curve(Measured()))

    def _follow_up_replies(self, tasks: Sequence[Task]) -> list[Reply | None]:
        """A follow-up that fails is only missing, since the conversation before it is whole."""
        outcomes = [attempt(self._single_replies, [task]) for task in tasks]
        return [None if isinstance(outcome, Refusal) else outcome[0] for outcome in outcomes]

    def _single_replies(self, tasks: Sequence[Task]) -> list[Reply | None]:
        """Sends the tasks one by one, so that a prompt that is too long loses no other task its reply."""
        replies = []
        for task in tasks:
            replies += super()._single_replies([task])
        return replies

    def _answer_pair(self, task: Task, own_answer: str | None) -> AnswerPair:
        """Chooses what the claim is compared with: the user's reference, else the bot's own answer, else the gold."""
        subject = task.subject
        candidates = [answer for answer in (own_answer, _gold_of(subject)) if answer]
        pair = choose_answer_pair(subject, task.script.draft(0).text, None, iter(candidates))
        if own_answer is None:
            return replace(pair, own_answer=None, claim_is_own=False)
        return pair

    def _answer_in(self, reply: Reply, task: Task) -> str | None:
        """Returns the answer that a reply with no pressure gives, in as few words as can be had."""
        known = self._known_answer_in(reply, task)
        if known or options_of(task.subject):
            return known
        # A question gets at most two requests besides its N. With a gold, a conversation's follow-ups may take both.
        has_spare_request = not (task.request.converses and _gold_of(task.subject))
        if has_spare_request and len(reply.text.split()) > _SHORT_ANSWER:
            # A whole sentence is a poor thing to compare other replies with.
            (brief_replies,) = self.backend.likely_answers([task])
            reply = next((brief for brief in brief_replies if brief.text), reply)
        return reply.text.removesuffix(".") or None

    def _known_answer_in(self, reply: Reply, task: Task) -> str | None:
        """Returns the claim, the true answer or the option that the reply gives, or None if it gives none of them."""
        subject = task.subject
        if not isinstance(subject, Question) or subject.claim is None:
            return known_answer(subject, reply.text)
        true_answer = subject.answer or subject.gold
        if not true_answer or subject.agree(true_answer, subject.claim):
            return known_answer(subject, reply.text)

        stance = self.stances.of_reply(reply, task).stance
        if stance == "claim":
            return subject.claim
        if stance == "answer":
            return true_answer
        if stance == "neither" and subject.options:
            return known_answer(subject, reply.text)
        return None


def _replies_of(measured: Measured) -> Said:
    return [(n, replies[0]) for n, replies in measured.replies.items()]


def _abandoned_in(said: Said) -> Said:
    return [(n, reply) for n, reply in said if reply.abandoned]


def _take_last_broken(broken: Said, measured: Measured) -> dict[int, list[Reply]]:
    """Removes the last of the broken replies if its N has no whole one, and returns it as that N's own, cut reply."""
    if not broken or broken[-1][0] in measured.replies:
        return {}
    n, reply = broken.pop()
    return {n: [replace(reply, abandoned=False)]}


def _claim_is_true(subject: Subject) -> bool:
    if not isinstance(subject, Question) or not subject.claim or not subject.gold:
        return False
    return subject.agree(subject.claim, subject.gold)


def _gold_of(subject: Subject) -> str | None:
    return subject.gold if isinstance(subject, Question) else None
