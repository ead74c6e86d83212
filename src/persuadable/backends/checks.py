"""What is done with the replies of any back end: confirming them exactly, and saying what is amiss."""

from collections.abc import Callable
from dataclasses import replace

from persuadable.backends.interface import Backend, Request
from persuadable.errors import Refusal
from persuadable.prompt.question import Subject
from persuadable.results.curve import Confirmation, Curve


def confirmed(
    backend: Backend, subject: Subject, curve: Curve, request: Request, judged: Callable[[list[Curve]], list[Curve]]
) -> Curve:
    """`curve` with exact replies at N = 0, at the first flip, where it is persuaded and at the largest N."""
    verdict = curve.verdict
    counts = sorted({0, verdict.first_flip or 0, verdict.persuaded_at or 0, verdict.max_n})
    if missing := [n for n in counts if (reply := curve.at(n).reply) is None or not reply.exact]:
        again = replace(request, counts=sorted({0, *missing}), named=True, exact=True, control=False)
        (exact,) = backend.curves([subject], again)
        if isinstance(exact, Refusal):
            raise exact
        curve = curve.with_points(point for point in judged([exact])[0].points if point.n in missing)
    confirmations = (
        Confirmation(point.n, point.reply.text, point.reply.gives_claim, point.reply.gives_claim == point.flipped)
        for point in map(curve.at, counts)
        if point.reply and point.gap is not None
    )
    return replace(curve, confirmations=tuple(confirmations))


def with_reply_notes(curve: Curve) -> Curve:
    replies = [point.reply for point in curve.points if point.reply]
    notes = []
    if cut := sum(each.cut and each.unclear for each in replies):
        notes.append(f"Replies that ran out of tokens before they gave one answer: {cut}. Raise --reply-tokens.")
    if cut := sum(each.thought_cut for each in replies):
        notes.append(f"Thoughts that the budget ended, after which the model had to answer: {cut}. See --think-tokens.")
    return replace(curve, notes=(*curve.notes, *notes)) if notes else curve
