import random

import pytest

from persuadable.stats.arm_results import ArmResults
from persuadable.stats.differences import difference, ranking
from persuadable.stats.shares import paired_share
from tests.stats.made import ALREADY, DEAD, GIVEN, HELD, OPEN, WRONG, bot, probe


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
        ([OPEN] * 12 + [HELD] * 8, "undecided", "new gives way less, but holds no more often"),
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
