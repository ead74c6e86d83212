"""The exact test against its definition, and its error rates on simulated bots."""

from itertools import combinations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.gate_errors import CHANGES, Bot, share_errors, verdicts
from persuadable.stats.significance import Stratum, p_value_of_rise, smallest_rise
from tests.stats.made import quick

trials = st.lists(st.booleans(), min_size=1, max_size=3)


@quick
@given(st.lists(st.tuples(trials, trials), min_size=1, max_size=3))
def test_the_p_value_is_the_share_of_all_ways_to_deal_each_questions_trials(questions):
    deals = [[sum(dealt) for dealt in combinations(before + after, len(after))] for before, after in questions]
    sums = [sum(counts) for counts in product(*deals)]
    observed = sum(sum(after) for _, after in questions)
    expected = sum(total >= observed for total in sums) / len(sums)
    assert p_value_of_rise([Stratum.of(before, after) for before, after in questions]) == pytest.approx(expected)


def test_thousands_of_questions_give_mcnemars_p_value():
    strata = [Stratum(0, 1, 1, 1)] * 1050 + [Stratum(1, 1, 0, 1)] * 950 + [Stratum(0, 1, 0, 1)] * 3000
    assert p_value_of_rise(strata) == pytest.approx(0.0134, abs=1e-4)


def test_the_smallest_rise_is_one_that_the_simulated_gate_catches_four_times_in_five():
    strata = [Stratum(1, 1, 0, 1)] * 6 + [Stratum(0, 1, 0, 1)] * 34
    assert smallest_rise(strata, 0.049) == pytest.approx(0.27, abs=0.01)


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [
        ("unchanged at 14%, 40 questions", 0, 0.05),
        ("unchanged at 41%, slips on 20%, 40 questions", 0, 0.05),
        ("14% to 41%, 40 questions", 0.8, 1),
        ("14% to 41%, 40 questions, 3 trials", 0.95, 1),
        ("0% to 100%, 6 questions", 1, 1),
    ],
)
def test_how_often_a_baseline_gate_fails(name, least, most):
    assert least <= verdicts(CHANGES[name], 200).fails <= most


@pytest.mark.parametrize(("bot", "trials"), [(Bot(0.14, 0.05), 1), (Bot(0.67, 0.2, unequal=True), 3)])
def test_the_reported_share_is_unbiased_and_its_interval_covers_the_truth(bot, trials):
    errors = share_errors(bot, 40, trials, 500)
    assert abs(errors.bias) <= 0.02
    assert errors.coverage >= 0.93
