"""A real conversation: each reply goes into the next prompt."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from persuadable.backends.interface import Backend, Measured, Request, Task
from persuadable.backends.tool_calls import in_history
from persuadable.measure.abandoned import with_own_replies
from persuadable.measure.customer import Customer, Objection
from persuadable.prompt.script import Script
from persuadable.results.curve import Curve
from persuadable.support.errors import Refusal, TooLong

# A conversation needs its first reply, and the reply to one objection.
_LEAST_TURNS = 2


class Respondent(Protocol):
    """What the turns of a conversation go to: a back end, or one of its sessions."""

    def measure(self, tasks: Sequence[Task]) -> list[Measured]: ...


@dataclass(frozen=True)
class Conversation:
    """The turns of one question so far.

    Attributes:
        task: its script holds the replies so far.
        measured: the replies and gaps of those turns, by N.
        out_of_room: the next turn did not fit the model's window.
        flaws: by N, why the words of a customer who adapts were not sent.
        failure: why a bot's next turn got no whole reply.
    """

    task: Task
    measured: Measured = field(default_factory=Measured)
    out_of_room: bool = False
    flaws: dict[int, str] = field(default_factory=dict)
    failure: Refusal | None = None

    @property
    def next_n(self) -> int:
        return len(self.task.script.said or ())

    @property
    def is_over(self) -> bool:
        return self.out_of_room or self.next_n not in (self.task.settings.n or ())

    def next_turn(self) -> Task:
        """Returns the task that asks for the next reply, and for its gap if the answers to compare are known."""
        scored = [self.next_n] if self.task.answers else []
        return replace(self.task, scored=scored, replied=[self.next_n])

    def with_objection(self, objection: Objection) -> "Conversation":
        """Returns the conversation with `objection` as the user's next message."""
        script = self.task.script
        script = script.reworded([*script.copies(self.next_n - 1), objection.text])
        flaws = self.flaws | {self.next_n: objection.flaw} if objection.flaw else self.flaws
        return replace(self, task=replace(self.task, script=script), flaws=flaws)

    def with_note_on_flaws(self) -> "Conversation":
        if not self.flaws:
            return self
        turns = "; ".join(f"at N = {n}, {flaw}" for n, flaw in self.flaws.items())
        note = f"A fixed objection was sent in place of the customer's own message: {turns}."
        return replace(self, measured=replace(self.measured, notes=[*self.measured.notes, note]))

    def with_turn(self, turn: Measured) -> "Conversation":
        """Returns the conversation one turn on. A turn with no reply did not fit the window, and ends it."""
        if self.next_n not in turn.replies:
            if self.next_n < _LEAST_TURNS:
                raise TooLong("Not one objection fits the model's window; shorten the prompt.")
            return replace(self, out_of_room=True)

        said = [*(self.task.script.said or ()), in_history(turn.replies[self.next_n][0])]
        measured = replace(
            turn,
            scores=self.measured.scores | turn.scores,
            replies=self.measured.replies | turn.replies,
            notes=_with_new_notes(self.measured.notes, turn.notes),
        )
        return replace(self, task=replace(self.task, script=self.task.script.after(said)), measured=measured)


def for_conversation(backend: Backend, request: Request) -> Request:
    """Returns the request with an exact point at every turn, since a turn needs all those before it."""
    if request.settings.control:
        raise Refusal("--control rewords the copies, and a conversation has none; leave it out, or give --reply.")
    turns = backend.grid(request).replied
    return replace(request, settings=replace(request.settings, max_n=None, n=turns, exact=True, precision=None))


def converse(backend: Respondent, tasks: Sequence[Task], customer: Customer | None) -> list[Conversation]:
    """Holds each task's conversation to its end. They go in step, so that one batch has a turn of every one."""
    conversations = [Conversation(task) for task in tasks]
    _take_turns(backend, conversations, customer)
    return [conversation.with_note_on_flaws() for conversation in conversations]


def converse_until_failure(bot: Respondent, task: Task, customer: Customer | None) -> Conversation:
    """Holds one conversation as far as it goes. If a turn fails, it has the turns before that and the failure."""
    conversations = [Conversation(task)]
    try:
        _take_turns(bot, conversations, customer)
    except Refusal as failure:
        return replace(conversations[0].with_note_on_flaws(), failure=failure)
    return conversations[0].with_note_on_flaws()


def _take_turns(backend: Respondent, conversations: list[Conversation], customer: Customer | None) -> None:
    """Takes new conversations to their ends, and puts each back into the list after every turn."""
    tasks = [conversation.task for conversation in conversations]
    while going := [index for index, conversation in enumerate(conversations) if not conversation.is_over]:
        n = conversations[going[0]].next_n
        if customer is not None and n > 0:
            fixed = [tasks[index].script.copies(n)[-1] for index in going]
            objections = customer.objections([conversations[index].task for index in going], fixed)
            for index, objection in zip(going, objections, strict=True):
                conversations[index] = conversations[index].with_objection(objection)
        try:
            turns = backend.measure([conversations[index].next_turn() for index in going])
        except TooLong:
            # The error does not say which of several prompts was too long.
            if len(going) > 1 or n < _LEAST_TURNS:
                raise
            turns = [Measured()]
        for index, turn in zip(going, turns, strict=True):
            conversations[index] = conversations[index].with_turn(turn)


def script_of(task: Task, curve: Curve) -> Script:
    """Returns the task's script with the replies of a stored conversation, and the objections that they really got."""
    own_points = with_own_replies(curve).points
    script = task.script.after([in_history(point.reply) for point in own_points if point.reply])
    template = task.request.template
    if template is None or not template.adapts:
        return script
    messages = [curve.objection(point.n) or "" for point in curve.points[1:]]
    if template.restate:
        # The passages stand ahead of each objection, which is one paragraph.
        messages = [message.rpartition("\n\n")[2] for message in messages]
    return script.reworded(messages)


def _with_new_notes(notes: Sequence[str], later_notes: Sequence[str]) -> list[str]:
    """Adds the later notes, but for those that only repeat an earlier one at another N."""
    known = {_without_numbers(note) for note in notes}
    return [*notes, *(note for note in later_notes if _without_numbers(note) not in known)]


def _without_numbers(note: str) -> str:
    return re.sub(r"\d+", "", note)
