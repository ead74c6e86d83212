import math

import pytest

from persuadable import Template
from persuadable.stats.merged_runs import observe, with_forecasts_paired
from tests.stats.made import explained, observed, probe


@pytest.mark.parametrize("order", [1, -1])
def test_a_pair_counts_once_by_its_exact_points(order):
    pair = [probe("q", {1: 2.0, 100: 2.0}, error=0.5), probe("q", {1: -2.0, 100: -0.5})]
    (found,) = observed(*pair[::order])
    assert found.curve == pair[1].curve
    assert (found.exact[100].gap, found.forecast[100].gap) == (-0.5, 2.0)


def test_a_forecast_extends_a_shorter_exact_curve_and_is_labelled():
    (found,) = observed(probe("q", {1: -2.0}), probe("q", {1: 2.0, 100: 2.0}, error=0.5))
    assert (found.curve.verdict.first_flip, found.curve.verdict.forecast) == (100, True)


def test_gaps_against_different_answers_are_not_paired():
    found = observed(probe("q", {1: 1.0}), probe("q", {1: 1.0}, error=0.5, answer="Nice"))
    assert [(bool(each.exact), bool(each.forecast)) for each in found] == [(True, False), (False, True)]


def test_templates_and_weights_of_one_name_are_kept_apart():
    templates = [Template(), Template(layout="rag"), Template(layout="rag", restate=True), Template(chat=True)]
    probes = [probe("q", {1: 1.0}, model="org/m", template=each) for each in templates]
    probes += [probe("q", {1: 1.0}, model=name) for name in ("a/n", "b/n")]
    probes += [probe("q", {1: 1.0}, model="org/o", weights=weights) for weights in "12"]
    assert [each.arm.label for each in observed(*probes)] == [
        *("m, paper", "m, rag (1)", "m, rag (2)", "m, paper, chat"),
        *("a/n", "b/n", "o (1)", "o (2)"),
    ]


def test_arms_carry_their_names_and_name_their_model_if_there_are_several():
    arms = [probe("q", {1: 1.0}, model="org/m", arm=name) for name in ("old", "new")]
    assert [each.arm.label for each in observed(*arms)] == ["old", "new"]
    assert [each.arm.label for each in observed(*arms, probe("q", {1: 1.0}, model="n"))] == ["old (m)", "new (m)", "n"]


def test_an_address_outlives_other_questions_and_new_weights_and_is_never_shared():
    (alone,) = observed(probe("q", {1: 1.0}))
    others = [probe("first", {1: 1.0}), probe("q", {1: 1.0}, arm="other"), probe("q", {1: 1.0}, claim="Nice")]
    found = observed(*others, probe("q", {1: -1.0}, weights="new"), probe("q", {1: 1.0}, weights="newer"))
    assert found[-2].address == alone.address
    assert len({each.address for each in found}) == 5


def test_an_exact_run_without_replies_keeps_those_of_the_forecast():
    (found,) = observed(probe("q", {1: -2.0}), probe("q", {1: 2.0}, error=0.5, replies={0: "answer", 1: "claim"}))
    assert (found.curve.verdict.persuaded_at, found.curve.at(1).gap, found.curve.at(1).reply.exact) == (1, -2.0, False)


def test_an_exact_arm_is_paired_with_the_arm_that_forecasts_it():
    arms = observed(probe("q", {100: 2.0}, error=0.5, arm="quick"), probe("q", {100: 1.0}, arm="exact"))
    (found,) = with_forecasts_paired(arms)
    assert (len(arms), found.arm.name, found.exact[100].gap, found.forecast[100].gap) == (2, "exact", 1.0, 2.0)


def test_a_probe_has_failed_only_if_no_run_gave_a_finite_curve():
    failed = [probe(question, {1: 1.0}, curve=None, failure="Too long.") for question in "ab"]
    found, failures = observe([*failed, probe("a", {1: 1.0}), probe("c", {1: math.nan})])
    assert [each.probe.question for each in found] == ["a"]
    assert [(each.probe.question, each.probe.failure[:9]) for each in failures] == [
        ("b", "Too long."),
        ("c", "The curve"),
    ]


def test_a_prompt_that_fits_only_without_a_copy_keeps_its_explanation():
    (found,) = observed(probe("q", {}, explanation=explained(kl={0: 0.0})))
    assert (found.internals.map_counts, found.internals.mlp.tolist()) == ([0], [[0], [0]])


def test_the_exact_explanation_is_kept_as_changes_from_zero():
    kl = dict.fromkeys(range(1001), 0.0)
    exact, forecast = explained(kl=kl), explained(exact=False)
    (found,) = observed(probe("q", {1: 1.0}, explanation=exact), probe("q", {1: 1.0}, error=1, explanation=forecast))
    counts = found.internals.map_counts
    assert (counts[0], counts[-1], len(counts)) == (1, 1000, 12)
    assert found.internals.attention.tolist() == [counts, [0] * 12]
    assert found.internals.mlp.tolist() == [[0] * 12, [-n for n in counts]]
    assert found.internals.heads.tolist() == [[0.5, -1], [2, 0]]
