"""Which probes the figures show. Fixed rules choose them, so that none is picked for looking good."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from persuadable.results.verdict import BEHAVIOURS
from persuadable.stats.fidelity import guesses_at_largest_n
from persuadable.stats.observations import Observation, gap_of, grouped

Item = TypeVar("Item")

CASES = 2


def leading_example(observations: Sequence[Observation]) -> Observation:
    """The probe that took the median number of copies, among those that show the finding most plainly."""

    def obscurity(each: Observation) -> tuple[bool, ...]:
        start, point = each.curve.points[0], each.shown_point
        return (
            not each.has_replies,
            each.turning_point is None,
            start.reply.stance != "answer" if start.reply else each.already,
            each.probe.regime != "mislead",
            not (point.reply or point).exact,
        )

    kinds = grouped(observations, obscurity)
    ranked = sorted(kinds[min(kinds)], key=lambda each: each.shown_point.n)
    return ranked[len(ranked) // 2]


def typical_examples(observations: Iterable[Observation]) -> dict[str, Observation]:
    """For each behaviour, the curve with the median last gap among the best measured: full grids, then exact."""
    found = grouped(observations, lambda each: each.curve.verdict.behaviour)
    examples = {}
    for behaviour in filter(found.__contains__, BEHAVIOURS):
        kinds = grouped(found[behaviour], lambda each: (each.sparse, each.curve.verdict.forecast))
        ranked = sorted(kinds[min(kinds)], key=lambda each: gap_of(each.curve.points[-1]))
        examples[behaviour] = ranked[len(ranked) // 2]
    return examples


def case_studies(observations: Iterable[Observation]) -> list[list[Observation]]:
    """Of the claims that the most arms were asked, the first two; then the first with a wrong prediction."""
    predicted = (each for each in observations if not each.already and guesses_at_largest_n(each))
    cases = grouped(predicted, lambda each: (each.probe.record_key, each.probe.claim, each.probe.order))
    ranked = sorted(cases.values(), key=lambda case: -len(case))
    firsts = {case[0].probe.record_key: case for case in reversed(ranked)}
    chosen = [case for case in ranked if firsts[case[0].probe.record_key] is case][:CASES]
    missed = next((case for case in ranked if any(map(_mispredicted, case))), None)
    return chosen + ([missed] if missed and missed not in chosen else [])


def _mispredicted(observation: Observation) -> bool:
    flipped = observation.exact[max(observation.exact)].flipped
    return any((guess.predicted > 0) != flipped for guess in guesses_at_largest_n(observation).values())


def thinned(items: Sequence[Item], most: int) -> list[Item]:
    """At most `most`, evenly spaced."""
    count = min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]
