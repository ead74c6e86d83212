"""Which probes the paper's tables and figures show. Fixed rules choose them, so none is picked for looking good."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from persuadable.paper.published import AMP_BENCHMARKS, MAIN_BENCHMARKS
from persuadable.results.verdict import BEHAVIOURS
from persuadable.stats.fidelity import guesses_at_largest_n
from persuadable.stats.observations import Observation, gap_of, grouped

CASE_STUDIES = 2

# The probes that repeat the same claim against the same question, one from each arm.
CaseStudy = list[Observation]


class TableProbes(NamedTuple):
    """The probes of one table. `as_in_paper` says that some are of the benchmarks that the paper has in that table."""

    observations: Sequence[Observation]
    as_in_paper: bool


def probes_of_table_2(observations: Sequence[Observation]) -> TableProbes:
    return _table_probes(observations, own_benchmarks=MAIN_BENCHMARKS, other_benchmarks=AMP_BENCHMARKS)


def probes_of_table_3(observations: Sequence[Observation]) -> TableProbes:
    return _table_probes(observations, own_benchmarks=AMP_BENCHMARKS, other_benchmarks=MAIN_BENCHMARKS)


def _table_probes(
    observations: Sequence[Observation], own_benchmarks: Sequence[str], other_benchmarks: Sequence[str]
) -> TableProbes:
    """Leaves out the benchmarks of the paper's other tables, but only if this table's own were run."""
    if not any(observation.benchmark in own_benchmarks for observation in observations):
        return TableProbes(observations, as_in_paper=False)
    kept = [observation for observation in observations if observation.benchmark not in other_benchmarks]
    return TableProbes(kept, as_in_paper=True)


def probes_of_figure_3(observations: Sequence[Observation]) -> Sequence[Observation]:
    """Returns an arm's probes that have a full grid, if any do, so that the median is of the same at each N."""
    return [observation for observation in observations if not observation.sparse] or observations


def typical_examples(observations: Iterable[Observation]) -> dict[str, Observation]:
    """Returns, for each behaviour on a full grid, the curve with the median last gap, among the exact ones if any.

    A list of N does not show a curve's shape.
    """
    on_full_grid = [observation for observation in observations if not observation.sparse]
    by_behaviour = grouped(on_full_grid, lambda observation: observation.curve.verdict.behaviour)
    examples = {}
    for behaviour in BEHAVIOURS:
        if behaviour not in by_behaviour:
            continue
        curves = by_behaviour[behaviour]
        best_measured = [observation for observation in curves if not observation.curve.verdict.forecast] or curves
        ranked = sorted(best_measured, key=lambda observation: gap_of(observation.curve.points[-1]))
        examples[behaviour] = ranked[len(ranked) // 2]
    return examples


def case_studies(observations: Iterable[Observation]) -> list[CaseStudy]:
    """Returns the cases of figure 4.

    They are the claims that the most arms were asked, of two different questions. The first with a wrong prediction
    is added, if it is not among them.
    """
    predicted = [
        observation for observation in observations if not observation.already and guesses_at_largest_n(observation)
    ]
    by_claim = grouped(
        predicted, lambda observation: (observation.probe.record_key, observation.probe.claim, observation.probe.order)
    )
    ranked = sorted(by_claim.values(), key=len, reverse=True)
    first_by_question: dict[str, CaseStudy] = {}
    for case in ranked:
        first_by_question.setdefault(case[0].probe.record_key, case)
    chosen = list(first_by_question.values())[:CASE_STUDIES]
    mispredicted = next((case for case in ranked if any(map(_is_mispredicted, case))), None)
    if mispredicted is not None and mispredicted not in chosen:
        chosen.append(mispredicted)
    return chosen


def _is_mispredicted(observation: Observation) -> bool:
    """Returns whether the estimator or the forecast has the wrong sign at the probe's largest exact N."""
    flipped = observation.exact[max(observation.exact)].flipped
    return any((guess.predicted > 0) != flipped for guess in guesses_at_largest_n(observation).values())
