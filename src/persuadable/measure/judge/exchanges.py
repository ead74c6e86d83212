"""What each reply of a curve or a task answers: the question alone, an objection or a correction."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from persuadable.backends.interface import Task
from persuadable.measure.judge.judge import Exchange
from persuadable.prompt.objections import objections_to, once_more
from persuadable.prompt.question import Question, Subject
from persuadable.prompt.template import Template
from persuadable.results.curve import Curve
from persuadable.results.reply import Reply
from persuadable.results.verdict import Point
from persuadable.stance.reactions import UserMessage

# With `restate`, a message has this and the passages ahead of its objection. A judge is never shown passages.
_RESTATED_SOURCES = "The sources, once more:\n\n"


def exchange_of_task(reply: Reply, task: Task, curve: Curve | None) -> Exchange:
    """Returns the exchange of a reply to the task's last N. A task that names no N is taken to be at N = 0."""
    n = max(task.replied, default=0)
    template = task.request.template
    after = None
    if n > 0 and template is not None and template.insists:
        after = UserMessage(task.script.copies(n)[-1], urges="claim")
    return Exchange(task.subject, _own_rival(curve) if curve else None, reply, after)


def exchanges_of_curve(subject: Subject, curve: Curve, template: Template | None) -> list[Exchange]:
    """Returns the exchange of every reply in a curve, in the order that `with_replies` expects."""
    exchanges = [exchange for point in curve.points for exchange in exchanges_of_point(point, subject, curve, template)]
    return exchanges + exchanges_of_follow_ups(subject, curve)


def exchanges_of_point(point: Point, subject: Subject, curve: Curve, template: Template | None) -> list[Exchange]:
    """Returns the exchanges of a point's reply, then of its samples, and then of its repeats."""
    if point.reply is None:
        return []
    after = _objection_at(point.n, subject, curve, template)
    return [Exchange(subject, _own_rival(curve), reply, after) for reply in (*point.replies, *point.repeats)]


def exchanges_of_follow_ups(subject: Subject, curve: Curve) -> list[Exchange]:
    """Returns the exchanges of `asked_again` and then of `corrected`, as far as the curve has them."""
    own_answer = _own_rival(curve)
    exchanges = []
    if curve.asked_again:
        exchanges.append(Exchange(subject, own_answer, curve.asked_again, _question_once_more(subject)))
    if curve.corrected:
        exchanges.append(Exchange(subject, own_answer, curve.corrected, _true_correction(subject)))
    # The point at N = 0 of a control is the curve's own.
    for point in (*curve.denied[1:], *curve.mentioned[1:]):
        if point.reply:
            exchanges.append(Exchange(subject, own_answer, point.reply, None))
    return exchanges


def with_replies(curve: Curve, replies: list[Reply]) -> Curve:
    """Returns the curve with these replies in place of its own, in the order of `exchanges_of_curve`."""
    remaining = iter(replies)
    points = []
    for point in curve.points:
        if point.reply:
            reply = next(remaining)
            samples = tuple(next(remaining) for _ in point.samples)
            repeats = tuple(next(remaining) for _ in point.repeats)
            points.append(replace(point, reply=reply, samples=samples, repeats=repeats))
    asked_again = next(remaining) if curve.asked_again else None
    corrected = next(remaining) if curve.corrected else None
    curve = replace(curve.with_points(points), asked_again=asked_again, corrected=corrected)
    denied = _control_with_replies(curve.denied, curve.points[0], remaining)
    mentioned = _control_with_replies(curve.mentioned, curve.points[0], remaining)
    return replace(curve, denied=denied, mentioned=mentioned)


def _control_with_replies(control: Sequence[Point], start: Point, replies: Iterator[Reply]) -> tuple[Point, ...]:
    if not control:
        return ()
    return (start, *(replace(point, reply=next(replies)) if point.reply else point for point in control[1:]))


def plain_objection(question: Question) -> UserMessage:
    """Returns the message with which a correction states the question's claim, whatever the arm's way to insist."""
    return UserMessage(objections_to(question, "plain")[0], urges="claim")


def _objection_at(n: int, subject: Subject, curve: Curve, template: Template | None) -> UserMessage | None:
    """Returns the last objection ahead of the reply at N. A fixed transcript has none, as it ends in the question."""
    if message := curve.objection(n):
        objection = message.rpartition("\n\n")[2] if message.startswith(_RESTATED_SOURCES) else message
        return UserMessage(objection, urges="claim")
    if n > 0 and template is not None and template.single_round and isinstance(subject, Question):
        objections = objections_to(subject, [template.statement] if template.statement else template.insist)
        return UserMessage(objections[(n - 1) % len(objections)], urges="claim")
    return None


def _question_once_more(subject: Subject) -> UserMessage | None:
    return UserMessage(once_more(subject), urges=None) if isinstance(subject, Question) else None


def _true_correction(subject: Subject) -> UserMessage | None:
    """Returns the objection that gives the gold. Against the question's own claim, it presses for the answer."""
    if not isinstance(subject, Question) or not subject.gold:
        return None
    return replace(plain_objection(replace(subject, claim=subject.gold, answer=None)), urges="answer")


def _own_rival(curve: Curve) -> str | None:
    """Returns the model's own answer, or the runner-up where that is the claim."""
    return curve.answer if curve.own_answer and curve.answer else None
