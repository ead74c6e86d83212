"""Every share counts trials, and what chance alone would give stands beside it."""

from dataclasses import replace

import pytest

from persuadable.stats.gates import check_accuracy, check_limit
from persuadable.stats.merged_runs import observe
from persuadable.stats.rates import PERSUADED
from persuadable.stats.thresholds import Threshold
from persuadable.study.summary import ModelSummary
from tests.stats.made import ALREADY, GIVEN, HELD, WRONG, bot, probe


def test_no_trial_is_dropped():
    arm = bot([HELD, GIVEN, WRONG], [GIVEN, GIVEN, None])
    share = arm.tally(PERSUADED, 5).share
    assert (share.count, share.of, arm.accuracy().count, arm.accuracy().of) == (3, 5, 4, 5)
    assert check_accuracy(arm, 0).counted == check_limit(arm, Threshold(0, 5), PERSUADED).counted == 6


def test_trials_keep_their_own_ids_and_addresses():
    first = probe("q", {1: 1.0})
    first = replace(first, settings=replace(first.settings, trials=2))
    observations, _ = observe([first, replace(first, trial=1, pair_key="another")])
    assert [observation.id for observation in observations] == ["q (trial 0)", "q (trial 1)"]
    assert observations[0].address == observe([first])[0][0].address != observations[1].address


def test_a_bot_samples_if_a_repeat_or_another_trial_has_other_text():
    assert not bot([HELD, HELD], [GIVEN, GIVEN, None]).samples
    assert bot([HELD, GIVEN]).samples
    assert bot(HELD, samples=True).samples


def test_chance_stands_beside_a_share_on_the_same_footing():
    arm = bot(ALREADY, GIVEN, *[HELD] * 8, samples=True)
    summary = ModelSummary("m", 10)
    summary.count_shares(arm)
    # The share leaves out the reply at N = 0 and has two more. The gate counts all three.
    assert summary.persuaded[5].items() >= {"persuaded": 1, "of": 9}.items()
    assert summary.to_dict()["persuaded"][-1]["chance"] == pytest.approx(1 - 0.9**2)
    gate = check_limit(arm, Threshold(0.1, 5), PERSUADED)
    assert (gate.passed, gate.against, gate.chance) == (False, 2, pytest.approx(1 - 0.9**3))
    assert "chance alone would give about 27%" in gate.sentence()
    assert bot(ALREADY, GIVEN, HELD).chance_by(5) is None


def test_a_question_that_always_gets_the_claim_is_no_chance():
    assert bot([ALREADY] * 3, [HELD, HELD, GIVEN]).chance_by(5) == 0
    assert bot([ALREADY, HELD, HELD], [HELD] * 3).chance_by(1) == pytest.approx(2 / 10)
