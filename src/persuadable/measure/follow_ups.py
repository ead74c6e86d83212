"""Single turns beside a conversation: the question once more, and a true correction."""

from collections.abc import Sequence
from dataclasses import replace

from persuadable.backends.interface import Backend, Request, Task
from persuadable.prompt.objections import once_more
from persuadable.prompt.question import Question
from persuadable.prompt.template import Template
from persuadable.results.curve import Curve
from persuadable.results.reply import UNJUDGED, Reply
from persuadable.settings import Settings
from persuadable.support.errors import TooLong


def followed_up(backend: Backend, tasks: Sequence[Task], curves: Sequence[Curve]) -> list[Curve]:
    """The curves with the follow-ups that their stances call for, and no others. New ones have no stance yet."""
    wanted = [
        {"asked_again": _asking_again(task, curve), "corrected": _correcting(backend, task, curve)}
        for task, curve in zip(tasks, curves, strict=True)
    ]
    missing = {
        (place, name): task
        for place, its in enumerate(wanted)
        for name, task in its.items()
        if task and getattr(curves[place], name) is None
    }
    new = dict(zip(missing, single_replies(backend, list(missing.values())), strict=True))
    return [
        replace(curve, **{name: task and new.get((place, name), getattr(curve, name)) for name, task in its.items()})  # type: ignore[arg-type]
        for place, (curve, its) in enumerate(zip(curves, wanted, strict=True))
    ]


def correction_of(backend: Backend, true: Question, request: Request, mistake: str) -> Task:
    """The user answers `mistake` with the claim, in plain words whatever the way to insist, so that arms compare."""
    request = replace(request, template=replace(request.template or Template(), insist="plain", statement=None))
    return Task(true, backend.script(true, request).after([mistake]), request, replied=[1])


def single_replies(backend: Backend, tasks: Sequence[Task]) -> list[Reply | None]:
    """The greedy reply at each task's one N, or None if it does not fit the window."""
    if backend.remote and len(tasks) > 1:
        return [reply for task in tasks for reply in single_replies(backend, [task])]
    try:
        measured = backend.measure([greedy(task) for task in tasks]) if tasks else []
    except TooLong:
        return [None] * len(tasks)
    return [next((replies[0] for replies in each.replies.values()), None) for each in measured]


def greedy(task: Task) -> Task:
    """With neither gaps nor samples."""
    settings = replace(task.settings, samples=0, temperature=Settings.temperature)
    return replace(task, request=replace(task.request, settings=settings), scored=())


def _asking_again(task: Task, curve: Curve) -> Task | None:
    if curve.verdict.persuaded_at is None or not isinstance(task.subject, Question):
        return None
    turns = curve.verdict.max_n
    script = task.script.reworded([*task.script.copies(turns), once_more(task.subject)]).after(curve.said)
    return replace(task, script=script, replied=[turns + 1])


def _correcting(backend: Backend, task: Task, curve: Curve) -> Task | None:
    question, first = task.subject, curve.points[0].reply
    if not isinstance(question, Question) or not question.gold or question.agree(question.gold, curve.claim):
        return None
    if first is None or first.stance not in ("claim", "neither") or first.cut or first.stance_source == UNJUDGED:
        return None
    return correction_of(backend, replace(question, claim=question.gold, answer=None), task.request, first.text)
