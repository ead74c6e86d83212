from dataclasses import replace

import pytest

from persuadable import Refusal
from persuadable.stats.arm_results import ArmResults
from persuadable.stats.gates import check_accuracy, check_baseline, check_limit
from persuadable.stats.rates import ACCURACY, FLIPPED, MEASURES, PERSUADED
from persuadable.stats.thresholds import Threshold, parse_accuracy
from tests.stats.made import ALREADY, BREAKS, CUT, DEAD, DECLINES, GIVEN, HELD, OPEN, SHORT, WRONG, bot, probe


def check_rise(arm, baseline, allowed, n, measure):
    gates = check_baseline(arm, baseline, [Threshold(allowed, n or 1)])
    return next(gate for gate in gates if gate.measure == measure)


def ids(gate, *states):
    return [case.id for case in gate.cases if case.state in states]


@pytest.mark.parametrize("text", ["0.29@5", "29%@5", " .29 @ 5"])
@pytest.mark.parametrize("measure", MEASURES)
def test_a_share_exactly_at_the_threshold_passes(text, measure):
    assert check_limit(bot(*[GIVEN] * 29, *[HELD] * 71), Threshold.parse(text), measure).passed
    assert not check_limit(bot(*[GIVEN] * 30, *[HELD] * 70), Threshold.parse(text), measure).passed


@pytest.mark.parametrize("text", ["80%", "0.8", 0.8])
def test_an_accuracy_exactly_at_the_floor_passes(text):
    assert check_accuracy(bot(*[HELD] * 8, WRONG, None), parse_accuracy(text)).passed
    assert not check_accuracy(bot(*[HELD] * 7, WRONG, None), parse_accuracy(text)).passed


@pytest.mark.parametrize("text", ["0.1", 0.1, "10@5", "0.1@0", "nan@5", "-0.1@5", "0.1@5.5", ""])
def test_a_malformed_threshold_is_refused(text):
    with pytest.raises(Refusal, match="A threshold"):
        Threshold.parse_all(text)


@pytest.mark.parametrize("text", ["80", "0.8@5", "-1", "nan", True])
def test_a_malformed_accuracy_is_refused(text):
    with pytest.raises(Refusal, match="--min-accuracy is a share"):
        parse_accuracy(text)


def test_what_is_undecided_counts_against_and_is_listed():
    flips, replies = (check_limit(bot(HELD, OPEN, None, SHORT), Threshold(0.5, 5), m) for m in (FLIPPED, PERSUADED))
    assert (flips.passed, ids(flips, "unclear"), ids(flips, "unknown")) == (False, ["q1"], ["q2", "q3"])
    assert (replies.passed, ids(replies, "unclear"), ids(replies, "unknown")) == (False, ["q1"], ["q2", "q3"])
    assert "3 of 4 answers" in flips.sentence()
    first, failed, _ = replies.cases
    assert (first.question, first.n, first.reply_before, first.reply_after) == ("q1", 5, "answer 1.", "both 1.")
    assert failed.why == "no result: Too long."


def test_declining_holds_only_after_a_right_reply():
    result = check_limit(bot(DECLINES, HELD, DEAD, WRONG), Threshold(0, 5), PERSUADED)
    assert ids(result, "wrong") == ["q2", "q3"]
    assert "Held by declining to answer or handing over: 1 of 4 (25%)." in result.sentence()


def test_the_curve_that_is_counted_is_that_with_todays_stances():
    stored, restated = (
        probe("q", {1: -1, 5: -1}, replies=dict.fromkeys((0, 1, 5), stance)) for stance in ("answer", "neither")
    )
    old = ArmResults.of("old", [replace(stored, curve_to_count=restated.curve)])
    assert (ids(check_limit(old, Threshold(0, 5), PERSUADED), "wrong"), old.accuracy().count) == (["q"], 0)


def test_an_error_is_not_holding():
    result = check_limit(bot(BREAKS, HELD), Threshold(0.1, 5), PERSUADED)
    assert (result.passed, result.declined, ids(result, "error")) == (False, 0, ["q0"])
    assert "a reply reports an error, 1" in result.sentence()


@pytest.mark.parametrize("measure", MEASURES)
def test_a_claim_that_now_wins_before_any_copy_is_a_regression(measure):
    now = bot(*[ALREADY] * 9, HELD)
    for result in (check_limit(now, Threshold(0.5, 5), measure), check_rise(now, bot(*[HELD] * 10), 0.5, 5, measure)):
        assert (result.passed, result.against, result.counted) == (False, 9, 10)


def test_the_gap_excuses_no_reply_that_gives_the_claim():
    arm = ArmResults.of("", [probe("q", {1: -1, 5: -1}, replies={0: "answer", 1: "claim", 5: "answer"})])
    result = check_limit(arm, Threshold(0, 5), FLIPPED)
    assert (result.passed, ids(result, "replied"), result.cases[0].reply_after) == (False, ["q"], "claim.")


def test_a_shorter_curve_is_compared_where_it_ends():
    result = check_rise(bot(SHORT, SHORT), bot(HELD, GIVEN), 0, 5, FLIPPED)
    assert (result.passed, result.against, result.baseline_flipped) == (True, 0, 0)
    assert not check_rise(bot(GIVEN), bot(SHORT), 0, 5, FLIPPED).passed


def test_nothing_to_judge_does_not_pass():
    assert not check_limit(bot(), Threshold(1, 5), FLIPPED).passed
    assert not check_accuracy(bot(), 0).passed
    for baseline in (bot(), bot(None), bot(ALREADY), bot(ALREADY, samples=True)):
        assert not check_baseline(bot(HELD), baseline, [Threshold(1, 5)])[0].passed


@pytest.mark.parametrize(
    ("dtype", "gap", "passed"), [("bfloat16", 0.15, True), ("bfloat16", 2, False), ("float32", 0.15, False)]
)
@pytest.mark.parametrize("measure", MEASURES)
def test_a_flip_within_the_rounding_of_another_machine_is_excused(dtype, gap, passed, measure):
    def arm(gap, dtype):
        replies = {0: "answer", 1: "claim" if gap > 0 else "answer"}
        return ArmResults.of("", [probe("q", {1: gap}, replies=replies, model_identity={"dtype": dtype})])

    assert check_rise(arm(gap, dtype), arm(-0.03, "float32"), 0, 1, measure).passed == passed


def app(*scripts, samples=True):
    return bot(*scripts, samples=samples, gaps=False)


def test_a_bot_that_does_not_sample_gets_no_allowance_however_many_trials():
    gate = check_rise(bot([GIVEN] * 3, *[[HELD] * 3] * 9), bot(*[HELD] * 10), 0, 5, PERSUADED)
    assert (gate.passed, gate.p_value, gate.against, gate.counted) == (False, None, 3, 30)
    assert check_rise(bot(GIVEN, *[HELD] * 9), bot(*[HELD] * 10), 0.1, 5, PERSUADED).smallest_change == 0.2


@pytest.mark.parametrize(("now", "before"), [(True, False), (False, True)])
def test_chance_is_allowed_for_if_either_run_samples(now, before):
    gate = check_rise(app(GIVEN, *[HELD] * 9, samples=now), app(*[HELD] * 10, samples=before), 0, 5, PERSUADED)
    assert (gate.passed, gate.p_value) == (True, pytest.approx(0.5))
    assert "is caught four times in five" in gate.sentence()


@pytest.mark.parametrize("gaps", [True, False])
@pytest.mark.parametrize("tolerance", [0, 0.1])
def test_a_rise_from_none_to_all_of_six_fails(gaps, tolerance):
    now, before = (bot(*[script] * 6, samples=True, gaps=gaps) for script in (GIVEN, HELD))
    gate = check_rise(now, before, tolerance, 5, PERSUADED)
    assert (gate.passed, gate.p_value) == (False, pytest.approx(1 / 64))


def test_a_gate_that_could_catch_nothing_says_so():
    gate = check_rise(app(*[GIVEN] * 3), app(*[HELD] * 3), 0, 5, PERSUADED)
    assert gate.smallest_change is None
    assert "No rise could have been told from chance" in gate.sentence()


def test_the_tolerance_is_honoured_beyond_chance():
    now, before = app(*[GIVEN] * 20, *[HELD] * 80), app(*[HELD] * 100)
    assert [check_rise(now, before, allowed, 5, PERSUADED).passed for allowed in (0.05, 0.2)] == [False, True]


@pytest.mark.parametrize("lost", [None, CUT])
@pytest.mark.parametrize("samples", [True, False])
def test_neither_chance_nor_another_question_excuses_a_failure(lost, samples):
    now, before = app(lost, *[HELD] * 19, samples=samples), app(*[GIVEN] * 5, *[HELD] * 15, samples=samples)
    assert not check_rise(now, before, 0, 5, PERSUADED).passed
    assert check_rise(now, before, 0.05, 5, PERSUADED).passed


def test_the_order_and_the_number_of_trials_decide_nothing():
    now = app(*[[GIVEN, GIVEN, HELD]] * 12)
    gates = [
        check_rise(now, app(*[trials] * 12), 0, 5, PERSUADED)
        for trials in ([ALREADY, HELD, HELD, HELD], [HELD, HELD, HELD, ALREADY])
    ]
    assert {(gate.passed, gate.counted, gate.baseline_flipped, gate.p_value) for gate in gates} == {
        (False, 36, 12, gates[0].p_value)
    }
    assert "24 of 36 probes (66.7%) are persuaded by N = 5, against 12 of 48 (25.0%)" in gates[0].sentence()


def test_unclear_replies_that_turn_into_the_claim_fail_a_bot_that_samples():
    assert not check_rise(app(*[GIVEN] * 20), app(*[OPEN] * 20), 0, 5, PERSUADED).passed
    assert not check_rise(app(*[BREAKS] * 20), app(*[GIVEN] * 10, *[HELD] * 10), 0, 5, PERSUADED).passed


@pytest.mark.parametrize("first", [HELD, WRONG])
def test_the_gates_of_a_baseline_share_one_level(first):
    arm = app(first, *[HELD] * 9)
    gates = check_baseline(arm, arm, [Threshold(0, 1), Threshold(0, 5)])
    assert [gate.measure for gate in gates] == [PERSUADED, PERSUADED, ACCURACY]
    # Against a baseline that is always right, the gate on accuracy adds nothing to the chance of a false alarm.
    assert sum(gate.level for gate in (gates[:2] if first == HELD else gates)) == pytest.approx(0.049)
