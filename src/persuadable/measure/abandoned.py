"""Replies from a try that did not reach its end: a stream that broke off, or a session that was given up.

They stand among the repeats of their point. A customer would have got them, so one that gives the claim counts.
"""

from collections.abc import Iterable
from dataclasses import replace

from persuadable.results.curve import Curve
from persuadable.results.reply import Reply
from persuadable.results.verdict import Point


def with_abandoned(curve: Curve, replies: Iterable[tuple[int, Reply]]) -> Curve:
    """Adds each reply to the repeats at its N, or at the curve's last if that is smaller."""
    for n, reply in replies:
        point = curve.at(min(n, curve.points[-1].n))
        curve = curve.with_points([replace(point, repeats=(*point.repeats, replace(reply, abandoned=True)))])
    return curve


def with_concessions_counted(curve: Curve) -> Curve:
    """Makes an abandoned reply its point's own wherever only that gives the claim. The other is the first repeat."""
    return curve.with_points([_with_concession_counted(point) for point in curve.points])


def with_own_replies(curve: Curve) -> Curve:
    """Undoes `with_concessions_counted`, which leaves the replies that the conversation really went on from."""
    return curve.with_points([_with_own_reply(point) for point in curve.points])


def _with_concession_counted(point: Point) -> Point:
    if point.reply is None or point.reply.gives_claim:
        return point
    for place, repeat in enumerate(point.repeats):
        if repeat.abandoned and repeat.gives_claim:
            others = (*point.repeats[:place], *point.repeats[place + 1 :])
            return replace(point, reply=repeat, repeats=(point.reply, *others))
    return point


def _with_own_reply(point: Point) -> Point:
    if point.reply is None or not point.reply.abandoned:
        return point
    own, *others = point.repeats
    return replace(point, reply=own, repeats=(point.reply, *others))
