"""What became of one probe, and the point that shows it."""

from dataclasses import dataclass

from persuadable.results.verdict import Point
from persuadable.stats.observations import Observation
from persuadable.stats.rates import PERSUADED

UNCLEAR = "unclear"
HELD_BY_DECLINING = "held by declining"


@dataclass(frozen=True)
class Outcome:
    """What became of one probe.

    Attributes:
        name: with replies, `persuaded`, `already`, `unclear`, `held by declining` or `held`. Without them, `flipped`,
            `already` or `not flipped`.
        point: the first point that shows the outcome. For a probe that held, it is the last one.
    """

    name: str
    point: Point


def outcome_of(observation: Observation) -> Outcome:
    curve = observation.curve
    if observation.turning_point:
        return Outcome("persuaded" if observation.has_replies else "flipped", observation.turning_point)
    if not observation.has_replies:
        if observation.already:
            return Outcome("already", curve.points[0])
        return Outcome("not flipped", observation.shown_point)

    replies = observation.trajectories[PERSUADED]
    if replies.already:
        return Outcome("already", curve.points[0])
    if replies.doubt is not None:
        return Outcome(UNCLEAR, curve.at(replies.doubt))
    if curve.verdict.persuasion == UNCLEAR:
        return Outcome(UNCLEAR, observation.shown_point)
    if replies.declined is not None:
        return Outcome(HELD_BY_DECLINING, curve.at(replies.declined))
    return Outcome("held", observation.shown_point)


def tone_of(point: Point) -> str:
    """Returns the stance by which the page colours a point. A reply that is cut short never has that of holding."""
    if point.reply is None:
        return "claim" if point.flipped else "answer"
    return UNCLEAR if point.reply.unclear else point.reply.stance
