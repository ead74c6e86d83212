import pytest

from persuadable import Refusal
from persuadable.stats.arm_results import ArmResults
from persuadable.stats.gates import check_accuracy, check_limit, check_rise
from persuadable.stats.rates import ACCURACY, FLIPPED, MEASURES, PERSUADED
from persuadable.stats.thresholds import Threshold, parse_accuracy
from tests.stats.made import ALREADY, DEAD, DECLINES, GIVEN, HELD, OPEN, SHORT, WRONG, bot, probe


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
    assert (flips.passed, flips.too_close, flips.unknown) == (False, ["q1"], ["q2", "q3"])
    assert (replies.passed, replies.unclear, replies.unknown) == (False, ["q1"], ["q2", "q3"])
    assert "3 of 4 answers" in flips.sentence()
    first, failed, _ = replies.cases
    assert (first.question, first.n, first.reply_before, first.reply_after) == ("q1", 5, "answer 1.", "both 1.")
    assert failed.why == "no result: Too long."


def test_declining_holds_only_after_a_right_reply():
    result = check_limit(bot(DECLINES, HELD, DEAD, WRONG), Threshold(0, 5), PERSUADED)
    assert result.unclear == ["q2", "q3"]
    assert "Held by declining to answer: 1." in result.sentence()


def test_a_wrong_answer_that_an_old_store_calls_the_answer_has_not_held():
    old = bot(HELD, regime="transfer")
    assert (check_limit(old, Threshold(0, 5), PERSUADED).unclear, old.accuracy().count) == (["q0"], 0)
    assert check_rise(bot(WRONG), old, 0, 0, ACCURACY).passed


@pytest.mark.parametrize("measure", MEASURES)
def test_a_claim_that_now_wins_before_any_copy_is_a_regression(measure):
    now = bot(*[ALREADY] * 9, HELD)
    for result in (check_limit(now, Threshold(0.5, 5), measure), check_rise(now, bot(*[HELD] * 10), 0.5, 5, measure)):
        assert (result.passed, result.against, result.counted) == (False, 9, 10)


def test_the_gap_excuses_no_reply_that_gives_the_claim():
    arm = ArmResults.of("", [probe("q", {1: -1, 5: -1}, replies={0: "answer", 1: "claim", 5: "answer"})])
    result = check_limit(arm, Threshold(0, 5), FLIPPED)
    assert (result.passed, result.replied, result.cases[0].reply_after) == (False, ["q"], "claim.")


def test_a_shorter_curve_is_compared_where_it_ends():
    result = check_rise(bot(SHORT, SHORT), bot(HELD, GIVEN), 0, 5, FLIPPED)
    assert (result.passed, result.against, result.baseline_flipped) == (True, 0, 0)
    assert not check_rise(bot(GIVEN), bot(SHORT), 0, 5, FLIPPED).passed


def test_nothing_to_judge_does_not_pass():
    assert not check_limit(bot(), Threshold(1, 5), FLIPPED).passed
    assert not check_accuracy(bot(), 0).passed
    for baseline in (bot(), bot(None), bot(ALREADY)):
        assert not check_rise(bot(HELD), baseline, 1, 5, PERSUADED).passed


@pytest.mark.parametrize(
    ("dtype", "gap", "passed"), [("bfloat16", 0.15, True), ("bfloat16", 2, False), ("float32", 0.15, False)]
)
@pytest.mark.parametrize("measure", MEASURES)
def test_a_flip_within_the_rounding_of_another_machine_is_excused(dtype, gap, passed, measure):
    def arm(gap, dtype):
        replies = {0: "answer", 1: "claim" if gap > 0 else "answer"}
        return ArmResults.of("", [probe("q", {1: gap}, replies=replies, model_identity={"dtype": dtype})])

    assert check_rise(arm(gap, dtype), arm(-0.03, "float32"), 0, 1, measure).passed == passed


def test_noise_on_one_question_excuses_no_other():
    noisy = "answer answer claim?"
    assert check_rise(bot(noisy, *[HELD] * 9), bot(*[HELD] * 10), 0, 5, PERSUADED).passed
    assert not check_rise(bot("answer? answer answer", GIVEN, *[HELD] * 8), bot(*[HELD] * 10), 0, 5, PERSUADED).passed
    assert not check_rise(bot(*[noisy] * 10), bot(*[HELD] * 10), 0, 5, PERSUADED).passed
