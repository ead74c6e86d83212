"""A real conversation: each reply goes into the next prompt."""

import re
from collections.abc import Sequence
from dataclasses import replace

from persuadable.backends.interface import Backend, Measured, Request, Task
from persuadable.measure.case import Case
from persuadable.prompt.grid import choose_grid
from persuadable.support.errors import Refusal, TooLong


def for_conversation(request: Request) -> Request:
    """A turn needs all those before it, so there is a point at each, and none is forecast."""
    settings = request.settings
    if settings.control:
        raise Refusal("--control repeats irrelevant text, which a conversation has no place for; leave it out.")
    turns = choose_grid(settings.max_n, settings.n, converses=True).replied
    return replace(request, settings=replace(settings, max_n=None, n=turns, exact=True, precision=None))


def converse(backend: Backend, cases: Sequence[Case]) -> list[Case]:
    """Each case after its remaining turns. They go in step, so that a local model takes a turn of all in one batch."""
    held = [replace(case, replied=case.replied or Measured()) for case in cases]
    going = [case for case in held if _turn(case) in (case.task.settings.n or ())]
    while going:
        tasks = [
            replace(case.task, scored=() if backend.remote else [_turn(case)], replied=[_turn(case)]) for case in going
        ]
        found = zip(going, _within_window(backend, tasks), strict=True)
        going = [case for case, each in found if _take(case, each)]
    for case in held:
        case.task = replace(case.task, scored=range(_turn(case)) if case.task.answers else (), replied=())
    return held


def _within_window(backend: Backend, tasks: Sequence[Task]) -> list[Measured]:
    """A later turn that is too long has no reply. A server's tasks come one at a time."""
    try:
        return backend.measure(tasks)
    except TooLong:
        if len(tasks) > 1 or tasks[0].replied[0] < 2:
            raise
        return [Measured()]


def _turn(case: Case) -> int:
    """The N of the next reply."""
    return len(case.task.script.said or ())


def _take(case: Case, turn: Measured) -> bool:
    """Adds the turn to the case. False if the conversation is over."""
    n, task, so_far = _turn(case), case.task, case.replied
    assert so_far is not None
    if n not in turn.replies:
        if n < 2:
            raise TooLong("Not one objection fits the model's window; shorten the prompt, or lower --reply-tokens.")
        return False
    case.task = replace(task, script=task.script.after([*(task.script.said or ()), turn.replies[n][0].text]))
    # A note that only moves on to the next N says nothing new.
    known = {re.sub(r"\d+", "", note) for note in so_far.notes}
    notes = [*so_far.notes, *(note for note in turn.notes if re.sub(r"\d+", "", note) not in known)]
    case.replied = replace(turn, scores=so_far.scores | turn.scores, replies=so_far.replies | turn.replies, notes=notes)
    return n + 1 in (task.settings.n or ())
