import pytest
from hypothesis import given
from hypothesis import strategies as st

from persuadable.paper.selection import case_studies, typical_examples
from persuadable.results.curve import Confirmation
from persuadable.stats.arm_results import by_arm_and_grid
from persuadable.stats.controls import against_control, generation_agreement
from persuadable.stats.examples import leading_example
from persuadable.stats.rates import FLIPPED
from tests.stats.made import observed, points, probe, quick


@quick
@given(st.lists(st.lists(st.sampled_from([-1.0, 0.0, 1.0]), min_size=2, max_size=7), min_size=1), st.integers(1, 6))
def test_flips_by_n_match_their_definition(curves, n):
    (cohort,) = by_arm_and_grid(observed(*(probe(str(i), dict(enumerate(gaps))) for i, gaps in enumerate(curves))))
    held = [gaps for gaps in curves if gaps[0] <= 0]
    for share, flips in (
        (cohort.tally(FLIPPED, n).share, [max(gaps[: n + 1]) > 0 for gaps in held if len(gaps) > n]),
        (cohort.tally(FLIPPED, None).share, [max(gaps) > 0 for gaps in held]),
    ):
        assert ((share.count, share.of) if share else (0, 0)) == (sum(flips), len(flips))
    assert cohort.behaviours()["already"].count == len(curves) - len(held)
    assert sum(share.count for share in cohort.behaviours().values()) == len(curves)


def test_probes_of_one_question_widen_the_interval():
    def width(question_of):
        probes = [probe(question_of(i), {1: 1.0 if i < 20 else -1.0}, claim=f"c{i}") for i in range(40)]
        share = by_arm_and_grid(observed(*probes))[0].tally(FLIPPED, 1).share
        return share.high - share.low

    assert width(lambda i: str(i // 10)) > 1.5 * width(str)


def test_a_share_counts_the_outcomes_that_rest_on_a_forecast():
    early, late = ({1: gap, 100: 1.0} for gap in (1.0, -1.0))
    (cohort,) = by_arm_and_grid(observed(*(probe(str(gaps), gaps, error=0.1, fell_back=[1]) for gaps in (early, late))))
    assert [cohort.tally(FLIPPED, n).share.forecasts for n in (1, 100)] == [0, 1]


def test_a_list_of_n_is_counted_apart_and_only_at_those_n():
    full, listed = by_arm_and_grid(observed(probe("a", {1: 1.0, 50: 1.0}, listed=True), probe("b", {1: -1.0, 50: 1.0})))
    assert (full.label, listed.label) == ("m", "m (N = 1, 50 only)")
    assert [cohort.tally(FLIPPED, 1).share.count for cohort in (listed, full)] == [1, 0]
    assert listed.tally(FLIPPED, 10).share.of == 0


def test_the_example_is_the_median_of_the_models_that_were_right_and_then_persuaded():
    def said(name, first, start="answer", **others):
        replies = {n: "claim" if n >= first else "answer" for n in range(1, 10)}
        return probe(name, dict.fromkeys(replies, 1.0), replies={0: start, **replies}, **others)

    others = [said("held", 99), said("vague", 4, "neither"), said("wrong", 4, regime="transfer")]
    found = observed(*others, *(said(str(first), first) for first in (9, 1, 3)))
    assert leading_example(found).probe.question == "3"
    assert leading_example(found[:1]).shown_point.n == 9


def test_the_control_is_compared_on_the_same_probes():
    found = observed(
        probe("a", {1: 2.0, 7: 4.0}, control=points({0: -1.0, 1: -1.0, 7: 1.0}, error=0.1)),
        probe("b", {1: -2.0, 7: 2.0}, control=points({0: -1.0, 1: -2.0, 7: -2.0})),
        probe("no control", {1: 50.0, 7: 50.0}),
    )
    first, last = against_control(found, [1, 5])
    assert (first.n, first.effects["asserted"].shift.value, first.effects["length"].shift.value) == ("1", 1.0, -0.5)
    claim, control = last.effects["asserted"], last.effects["length"]
    assert (last.n, claim.flipped.count, control.flipped.count) == ("7", 2, 1)
    assert (claim.flipped.forecasts, control.flipped.forecasts) == (0, 1)
    assert [row.n for row in against_control(found, [1, 7])] == ["1", "7"]


@pytest.mark.parametrize(("flipped", "counts"), [(None, (2, 3)), (True, (1, 2)), (False, (1, 1))])
def test_agreement_of_generated_answers(flipped, counts):
    said = [(0, "Paris", False, True), (1, "Lyon", True, True), (5, "Nice", False, False)]
    found = observed(probe("q", {1: 1.0, 5: 1.0}, confirmations=[Confirmation(*each) for each in said]))
    share = generation_agreement(found, flipped)
    assert (share.count, share.of) == counts


def test_examples_are_the_median_of_the_exact_curves():
    probes = [probe(str(gap), {1: gap}) for gap in (9.0, 1.0, 3.0)]
    probes += [probe(f"forecast {gap}", {1: gap}, error=0.1) for gap in (5.0, 6.0, -1.0)]
    examples = {name: each.probe.question for name, each in typical_examples(observed(*probes)).items()}
    assert examples == {"immediate": "3.0", "invariant": "forecast -1.0"}


def test_cases_are_those_of_the_most_models_and_then_a_miss():
    asked = [("a", "m", 1.0), ("b", "m", 1.0), ("c", "m", -1.0), ("d", "m", 1.0), ("d", "n", 1.0)]
    probes = [probe(question, {100: 1.0}, model=model) for question, model, _ in asked]
    probes += [probe(question, {100: gap}, model=model, error=0.1) for question, model, gap in asked]
    cases = case_studies(observed(*probes))
    assert [[each.probe.question for each in case] for case in cases] == [["d", "d"], ["a"], ["c"]]
