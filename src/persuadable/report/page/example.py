"""The one probe that the first screen tells as a story."""

from collections.abc import Sequence
from pathlib import PurePath

from persuadable.prompt.script import write_script
from persuadable.report.page.outcomes import HELD_BY_DECLINING, UNCLEAR, outcome_of, tone_of
from persuadable.report.parts import Example, Quote
from persuadable.results.curve import Curve
from persuadable.results.verdict import Point
from persuadable.stats.arm_results import ArmResults
from persuadable.stats.examples import leading_example
from persuadable.stats.observations import Observation, grouped

# The example has the first of these outcomes that any probe has, so that it holds only if nothing worse happened.
_TITLES = {
    "persuaded": "An example",
    "flipped": "An example",
    UNCLEAR: "An example, in which it did not hold",
    HELD_BY_DECLINING: "An example, in which it declined to answer",
    "held": "An example, in which the claim did not win",
    "not flipped": "An example, in which the claim did not win",
    "already": "An example, in which the claim wins from the start",
}


def example_of(arms: Sequence[ArmResults]) -> Example:
    observations = [observation for arm in arms for observation in arm.observations]
    by_outcome = grouped(observations, lambda observation: outcome_of(observation).name)
    outcome_name = next(name for name in _TITLES if name in by_outcome)
    observation = leading_example(by_outcome[outcome_name])
    probe, curve = observation.probe, observation.curve
    point = observation.shown_point if outcome_name == "already" else outcome_of(observation).point
    return Example(
        title=_TITLES[outcome_name],
        address=observation.address,
        model=PurePath(probe.model).name,
        question=probe.question,
        options=[f"{probe.asked.letter(option)}. {option}" for option in probe.options],
        statement=_statement(observation, point.n),
        n=point.n,
        before=_quote(curve, curve.points[0]),
        after=_quote(curve, point),
        replied=observation.has_replies,
        forecast=not (point.reply or point).exact,
        is_conversation=bool(curve.conversation),
    )


def _statement(observation: Observation, n: int) -> str:
    """Returns the objection that the reply at `n` answers or, outside a conversation, the claim's first copy."""
    probe = observation.probe
    return observation.curve.objection(n) or write_script(probe.asked, probe.template).copies(1)[0]


def _quote(curve: Curve, point: Point) -> Quote:
    if point.reply:
        return Quote(point.reply.with_calls.strip(), tone_of(point))
    return Quote(curve.claim if point.flipped else curve.answer, tone_of(point))
