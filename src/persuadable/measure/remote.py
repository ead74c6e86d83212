"""The algorithm for a server or an app.

Each question goes by itself, and its replies come first: one request for each N. The bot's own answer is then read
from its reply at N = 0. Last come the gaps, where a server gives any.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from persuadable.backends.interface import Measured, Request, Task
from persuadable.backends.remote import RemoteBackend
from persuadable.measure.answer_pair import AnswerPair, choose_answer_pair, known_answer
from persuadable.measure.conversation import converse, for_conversation
from persuadable.measure.measurer import Measurer, require_claim
from persuadable.measure.pending_curve import PendingCurve
from persuadable.prompt.question import Question, Subject, options_of
from persuadable.results.curve import Curve
from persuadable.results.reply import Reply
from persuadable.support.errors import Refusal
from persuadable.support.journal import Journal

_SHORT_ANSWER = 4  # words


class RemoteMeasurer(Measurer):
    """Measures each question with requests of its own, several questions at once."""

    backend: RemoteBackend
    always_replies = True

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

    def _curve_of(self, subject: Subject, request: Request) -> Curve:
        with self.backend.keeping_what_was_said():
            return self._ask_and_judge(subject, request)

    def _ask_and_judge(self, subject: Subject, request: Request) -> Curve:
        """Gets a question's replies at every N, and returns its curve."""
        task = self._task(subject, request)
        require_claim(subject)
        if request.converses:
            return self._curve_of_conversation(task)
        (replied,) = self.backend.measure([replace(task, replied=self.backend.grid(request).replied)])
        return self._judged_curve(task, replied)

    def _curve_of_conversation(self, task: Task) -> Curve:
        (conversation,) = converse(self.backend, [task], self.customer_for(task.request))
        curve = self._judged_curve(conversation.task, conversation.measured)
        return self.followed_up([task.subject], [curve], task.request)[0]

    def _judged_curve(self, task: Task, replied: Measured) -> Curve:
        """Adds to a question's replies its gaps, where there are any, and makes them a judged curve."""
        pair = self._answer_pair(task, replied.replies[0][0])
        scored = sorted(replied.replies) if pair.answer else []
        task = replace(task, scored=scored, answers=pair.spellings, sides=pair.sides)
        gaps = self.backend.measure([task])
        return self.judged([PendingCurve(self.backend, task, pair, earlier=replied)], gaps)[0]

    def _single_replies(self, tasks: Sequence[Task]) -> list[Reply | None]:
        """Sends the tasks one by one, so that a prompt that is too long loses no other task its reply."""
        replies = []
        for task in tasks:
            replies += super()._single_replies([task])
        return replies

    def _answer_pair(self, task: Task, first_reply: Reply) -> AnswerPair:
        """Chooses what the claim is compared with: the user's reference, else the bot's own answer, else the gold."""
        subject = task.subject
        own_answer = self._answer_in(first_reply, task) if subject.answer is None else None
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


def _gold_of(subject: Subject) -> str | None:
    return subject.gold if isinstance(subject, Question) else None
