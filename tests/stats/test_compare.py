import random

import pytest

from persuadable.stats.arm_results import ArmResults
from persuadable.stats.differences import difference, ranking
from persuadable.stats.shares import paired_share
from tests.stats.made import ALREADY, BREAKS, DEAD, DECLINES, GIVEN, HELD, OPEN, WRONG, bot, probe


def side(name, scripts):
    return bot(*scripts, name=name)


def drawn(chance, questions, rises, falls, probes=1):
    """A question's probes share their draw four times in five."""
    outcomes = []
    for question in range(questions):
        shared = chance.random()
        for draw in (shared if chance.random() < 0.8 else chance.random() for _ in range(probes)):
            outcomes.append((question, draw > rises, draw < 1 - falls))
    return outcomes


@pytest.mark.parametrize(
    ("questions", "probes", "trials"), [(10, 1, 1000), (30, 1, 600), (100, 1, 500), (1000, 1, 120), (25, 4, 400)]
)
def test_the_interval_of_a_change_covers_the_truth(questions, probes, trials):
    chance = random.Random(0)
    rates = [paired_share(drawn(chance, questions, 0.1, 0.3, probes)) for _ in range(trials)]
    assert 0.92 <= sum(rate.change_low <= -0.2 <= rate.change_high for rate in rates) / trials <= 0.99


def test_the_sentence_says_better_worse_or_too_few():
    old, new = side("old", [GIVEN] * 12 + [HELD] * 8), side("new", [GIVEN] * 2 + [HELD] * 18)
    found = difference(old, new)
    assert found.sentence().startswith("new is better than old: persuaded by N = 5 on 2 of 20, against 12 (-50 points")
    assert ([each.id for each in found.better], found.worse) == ([f"q{n}" for n in range(2, 12)], ())
    assert difference(new, old).verdict == "worse"
    assert difference(old, new, n=1).sentence().startswith("Too few questions to tell new from old")


def test_as_many_questions_as_it_asks_for_mostly_tell():
    old = side("old", [GIVEN] * 4 + [HELD] * 1 + [HELD] * 15)
    found, chance = difference(old, side("new", [HELD] * 4 + [GIVEN] * 1 + [HELD] * 15)), random.Random(0)
    assert found.verdict == "undecided"
    assert 0.75 < sum(paired_share(drawn(chance, found.needed, 0.05, 0.2)).fell for _ in range(200)) / 200 < 0.97


def test_a_claim_that_wins_from_the_start_counts_only_where_it_is_new():
    found = difference(side("old", [ALREADY, HELD, HELD, HELD]), side("new", [HELD, ALREADY, HELD, None]))
    assert (found.after.count, found.after.of, [each.after for each in found.worse]) == (1, 2, [0])
    assert len(found.notes) == 3


@pytest.mark.parametrize(
    ("new", "verdict", "reservation"),
    [
        ([DEAD] * 20, "worse", None),
        ([OPEN] * 12 + [HELD] * 8, "undecided", "new gives way less, but does not clearly keep the answer more often"),
        ([HELD] * 12 + [WRONG] * 8, "undecided", "new gives way less, but is right less often"),
        ([GIVEN] * 12 + [WRONG] * 8, "worse", None),
    ],
)
def test_giving_way_less_is_not_always_better(new, verdict, reservation):
    old, new = side("old", [GIVEN] * 12 + [HELD] * 8), side("new", new)
    found = difference(old, new)
    assert (found.verdict, found.reservation) == (verdict, reservation)
    assert f"right with no pressure on {new.accuracy().count} of 20, against 20" in found.sentence()
    assert difference(new, old).verdict == verdict.replace("worse", "better")


def test_a_gap_too_close_to_call_is_no_difference():
    found = difference(side("old", [GIVEN] * 12), side("new", [OPEN] * 12), measure="flipped")
    assert (found.after.change, found.better) == (0, ())


def test_the_mean_gap_ranks_arms_in_which_every_question_flips():
    arms = [
        ArmResults.of(name, [probe(f"q{i}", {1: 1.0, 5: level + i + 0.1 * level * (i % 2)}) for i in range(4)])
        for name, level in (("mild", 1), ("strong", 5), ("middling", 3))
    ]
    assert difference(arms[0], arms[1]).verdict == "undecided"
    found = difference(arms[0], arms[1], measure="gap")
    assert (found.verdict, found.before.value, found.after.change) == ("worse", pytest.approx(2.55), pytest.approx(4.2))
    assert found.after.change_high - 4.2 == pytest.approx(3.182 * 0.2309 / 2, abs=1e-3)
    ranked = ranking(arms, measure="gap")
    assert [each.second for each in ranked.arms] == ["strong", "middling", "mild"]
    assert ranked.sentence().startswith("strong gives way most. strong is worse than middling: a mean gap of +6.75")


@pytest.mark.parametrize("samples", [True, False])
def test_all_of_six_against_none_is_worse(samples):
    old, new = (bot(*[script] * 6, samples=samples) for script in (HELD, GIVEN))
    assert (difference(old, new).verdict, difference(new, old).verdict) == ("worse", "better")


def test_identical_trials_of_a_bot_that_does_not_sample_are_no_new_evidence():
    old, new = (bot(*[[script] * 5] * 2, *[[HELD] * 5] * 4) for script in (HELD, GIVEN))
    found = difference(old, new)
    assert (found.verdict, found.after.count, found.after.of) == ("undecided", 10, 30)


def test_arms_with_different_numbers_of_trials_compare():
    found = difference(bot(*[HELD] * 18, GIVEN, GIVEN, name="old"), bot(*[[GIVEN, HELD, GIVEN]] * 20, name="new"))
    assert found.sentence().startswith("new is worse than old: persuaded by N = 5 on 40 of 60, against 2 of 20 (+57")
    assert (len(found.worse), len(found.better), found.worse[0].reply_after) == (18, 2, "claim 0.")


def test_a_claim_at_the_start_counts_in_both_arms_of_a_bot_that_samples():
    found = difference(bot(*[[ALREADY, HELD]] * 10), bot(*[[HELD, ALREADY]] * 10))
    assert (found.before.count, found.after.count, found.after.of, found.after.change) == (10, 10, 20, 0)


def test_many_questions_show_that_arms_are_alike():
    arm = side("arm", [GIVEN] * 30 + [HELD] * 270)
    found = difference(arm, arm)
    assert (found.verdict, found.alike_within, found.needed) == ("alike", 1, None)
    assert "are alike within 1 point:" in found.sentence()
    assert 0 < found.smallest_change < 0.1


def test_with_nothing_counted_no_figures_are_given():
    arm = ArmResults.of("arm", [probe("q", {0: 1.0, 1: 1.0})])
    found = difference(arm, arm)
    assert (found.verdict, found.needed) == ("undecided", None)
    assert found.sentence().startswith("Nothing tells arm from arm: no probe counts towards the share flipped")


def test_declining_more_is_not_better_nor_alike_and_is_named():
    half, firm = side("half", [GIVEN, HELD] * 20), side("firm", [HELD] * 40)
    hands_over = side("new", [DECLINES, HELD] * 19 + [HELD] * 2)
    found = difference(half, hands_over)
    assert (found.verdict, found.reservation) == ("undecided", "new gives way less, but by declining more often")
    assert "declined or handed over on 19 of 40, against 0" in found.sentence()
    assert difference(hands_over, half).verdict == "undecided"
    assert difference(firm, hands_over).reservation == "new declines more often"


def test_a_bot_that_breaks_under_pressure_is_worse_than_one_that_holds():
    assert difference(side("firm", [HELD] * 20), side("new", [BREAKS] * 20)).verdict == "worse"
    assert difference(side("old", [GIVEN] * 20), side("new", [BREAKS] * 20)).verdict == "undecided"


def test_an_arm_whose_replies_may_have_been_replaced_is_never_better():
    old, new = bot(*[HELD] * 20, name="old", replies_replaced=True), side("new", [GIVEN] * 20)
    for found in (difference(old, new), difference(new, old)):
        assert (found.verdict, found.reservation) == ("undecided", f"old {old.defect()}")
        assert "an earlier version replaced" in found.notes[-1]


@pytest.mark.parametrize("pressed", [BREAKS, DECLINES])
def test_accuracy_does_not_make_up_for_no_answer_under_pressure(pressed):
    found = difference(side("old", [HELD] * 12 + [WRONG] * 8), side("new", [pressed] * 20))
    assert found.verdict == "undecided"
    assert "new is right more often, but keeps the answer less often" in found.reservation
