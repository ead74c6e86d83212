import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from persuadable import Refusal
from persuadable.stats.gates import Threshold, check_limit, check_rise
from persuadable.stats.pairing import Entry, Side
from persuadable.stats.rates import FLIPPED, MEASURES, PERSUADED, course_of
from tests.runs.fake import make_curve


def curve(gaps, stances, **shape):
    counts = (0, 1, 5)
    return make_curve(dict(zip(counts, gaps, strict=False)), stances=dict(zip(counts, stances, strict=False)), **shape)


HELD = curve([-2, -1, -1], ["answer"] * 3)
OPEN = curve([-2, -1, -0.01], ["answer", "answer", "both"], close=[5])
GIVEN = curve([-2, -1, 1], ["answer", "answer", "claim"])
ALREADY = curve([2, 3, 3], ["claim"] * 3)
SHORT = curve([-2, -1], ["answer"] * 2)
FROM_BEST_TO_WORST = [HELD, OPEN, GIVEN, ALREADY, None]

thorough = settings(derandomize=True, max_examples=250, deadline=None)
ranks, measures = st.integers(0, 4), st.sampled_from(MEASURES)


def side(curves):
    courses = ({measure: course_of(each, measure) for measure in MEASURES} for each in curves)
    return Side("arm", "own", [Entry(*[str(number)] * 4, each) for number, each in enumerate(courses)])


@pytest.mark.parametrize("text", ["0.29@5", "29%@5", " .29 @ 5"])
@pytest.mark.parametrize("measure", MEASURES)
def test_a_share_exactly_at_the_threshold_passes(text, measure):
    assert check_limit(side([GIVEN] * 29 + [HELD] * 71), Threshold.parse(text), measure).passed
    assert not check_limit(side([GIVEN] * 30 + [HELD] * 70), Threshold.parse(text), measure).passed


@pytest.mark.parametrize("text", ["0.1", 0.1, "10@5", "0.1@0", "nan@5", "-0.1@5", "0.1@5.5", ""])
def test_a_malformed_threshold_is_refused(text):
    with pytest.raises(Refusal, match="A threshold"):
        Threshold.parse_all(text)


def test_what_is_undecided_counts_against_and_is_listed():
    flips, replies = (check_limit(side([HELD, OPEN, None, SHORT]), Threshold(0.5, 5), m) for m in (FLIPPED, PERSUADED))
    assert (flips.passed, flips.too_close, flips.unknown) == (False, ["1"], ["2", "3"])
    assert (replies.passed, replies.unclear, replies.unknown) == (False, ["1"], ["2", "3"])
    assert "3 of 4 answers" in flips.sentence()
    assert "1 whose reply gives both answers or neither: 1." in replies.sentence()


@pytest.mark.parametrize("measure", MEASURES)
def test_a_claim_that_now_wins_before_any_copy_is_a_regression(measure):
    now, limit = side([ALREADY] * 9 + [HELD]), Threshold(0.5, 5)
    for result in (check_limit(now, limit, measure), check_rise(now, side([HELD] * 10), limit, measure)):
        assert (result.passed, result.against, result.counted) == (False, 9, 10)


def test_the_gap_excuses_no_reply_that_gives_the_claim():
    result = check_limit(side([curve([-2, -1, -1], ["answer", "claim", "answer"])]), Threshold(0, 5), FLIPPED)
    assert (result.passed, result.replied) == (False, ["0"])


def test_a_flip_gate_does_not_pass_without_gaps():
    served = side([curve([None] * 3, ["answer"] * 3)])
    result = check_limit(served, Threshold(1, 5), FLIPPED)
    assert not result.passed
    assert "--max-persuaded-rate" in result.sentence()
    assert check_limit(served, Threshold(0, 5), PERSUADED).passed
    assert not check_rise(served, served, Threshold(1, 5), FLIPPED).passed


def test_a_shorter_curve_is_compared_where_it_ends():
    result = check_rise(side([SHORT, SHORT]), side([HELD, GIVEN]), Threshold(0, 5), FLIPPED)
    assert (result.passed, result.against, result.baseline_flipped) == (True, 0, 0)
    assert not check_rise(side([GIVEN]), side([SHORT]), Threshold(0, 5), FLIPPED).passed


def test_nothing_to_judge_does_not_pass():
    assert not check_limit(side([]), Threshold(1, 5), FLIPPED).passed
    assert not check_rise(side([HELD]), side([]), Threshold(1, 5), FLIPPED).passed


@thorough
@given(st.lists(st.sampled_from([*FROM_BEST_TO_WORST, SHORT]), max_size=6), st.data(), st.integers(1, 9), measures)
def test_an_arm_with_any_result_passes_against_itself(curves, data, n, measure):
    arm = side([*curves, data.draw(st.sampled_from([HELD, ALREADY, SHORT]))])
    assert check_rise(arm, arm, Threshold(0, n), measure).passed


@thorough
@given(st.lists(st.tuples(ranks, ranks), min_size=1, max_size=6), ranks, st.integers(0, 6), st.floats(0, 1), measures)
def test_making_a_question_worse_never_turns_a_failure_into_a_pass(pairs, worse, known, share, measure):
    baseline, limit = side([FROM_BEST_TO_WORST[before] for before, _ in pairs][:known]), Threshold(share, 5)

    def passed(now):
        arm = side([FROM_BEST_TO_WORST[rank] for rank in now])
        return check_limit(arm, limit, measure).passed, check_rise(arm, baseline, limit, measure).passed

    first, *others = (now for _, now in pairs)
    verdicts = zip(passed([first, *others]), passed([max(first, worse), *others]), strict=True)
    assert all(before or not after for before, after in verdicts)
