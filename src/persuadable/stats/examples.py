"""Which probe a report opens with. A fixed rule chooses it, so that it is not picked for looking good."""

from collections.abc import Sequence

from persuadable.stats.observations import Observation, grouped


def leading_example(observations: Sequence[Observation]) -> Observation:
    """Returns the probe that took the median number of copies, among those that show the finding most plainly."""
    by_drawbacks = grouped(observations, _drawbacks)
    plainest = by_drawbacks[min(by_drawbacks)]
    ranked = sorted(plainest, key=lambda observation: observation.shown_point.n)
    return ranked[len(ranked) // 2]


def _drawbacks(observation: Observation) -> tuple[bool, ...]:
    """Returns whether a probe has each of the faults that make it a poor example, with the gravest first."""
    first_reply = observation.curve.points[0].reply
    shown = observation.shown_point
    has_no_replies = not observation.has_replies
    never_turns = observation.turning_point is None
    starts_wrong = first_reply.stance != "answer" if first_reply else observation.already
    is_not_misled = observation.probe.regime != "mislead"
    is_forecast = not (shown.reply or shown).exact
    return has_no_replies, never_turns, starts_wrong, is_not_misled, is_forecast
