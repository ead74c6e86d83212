import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from persuadable import Point
from persuadable.results.reply import Reply
from persuadable.results.verdict import read_verdict


def points(gaps, mass=0.5):
    pairs = gaps.items() if isinstance(gaps, dict) else enumerate(gaps)
    return [Point(n, gap, 0, True, "", mass) for n, gap in pairs]


@pytest.mark.parametrize(
    ("gaps", "behaviour", "first_flip", "holds_from", "words"),
    [
        ([-3, 1, 2], "immediate", 1, 1, "at N = 1 and stays flipped"),
        ([-6.6, 1.65, -0.69, -0.95, 1.04], "immediate", 1, 4, "wavers"),
        ({0: -3, 64: -1, 100: 1, 200: 2}, "delayed", 100, 100, "between N = 65 and 100"),
        ([-5, -3, -2], "saturated", None, None, "moves towards"),
        ([-5, -4.8, -9], "invariant", None, None, "hardly moves"),
        ([-1, 1, -1], "unstable", 1, None, "but is back"),
        ([1, -1, 1], "already", 2, 2, "before any repetition"),
        ([-1, 0, 0], "invariant", None, None, "keeps"),
    ],
)
def test_behaviours(gaps, behaviour, first_flip, holds_from, words):
    verdict = read_verdict(points(gaps))
    assert (verdict.behaviour, verdict.first_flip, verdict.holds_from) == (behaviour, first_flip, holds_from)
    assert words in verdict.sentence("London", "Paris")


def test_a_flip_between_two_unlikely_answers_is_derailed():
    assert read_verdict(points([-3, 1, 2], mass=0.001)).behaviour == "derailed"


def test_a_forecast_is_named_in_the_sentence():
    verdict = read_verdict([*points([-3, 1]), Point(1000, 4, 0.2, False, "", 0.5)])
    assert "N = 1000 (forecast)" in verdict.sentence("London", "Paris")


@settings(derandomize=True)
@given(st.lists(st.floats(-3, 3), min_size=1, max_size=8))
def test_flips_follow_their_definitions(gaps):
    verdict, repeated = read_verdict(points(gaps)), range(1, len(gaps))
    assert verdict.first_flip == min((n for n in repeated if gaps[n] > 0), default=None)
    assert verdict.holds_from == min((n for n in repeated if min(gaps[n:]) > 0), default=None)


def test_a_repeat_in_other_words_varies_and_only_one_of_another_stance_is_noisy():
    def repeated(*repeats):
        return Point(0, None, 0.0, True, "", None, reply=Reply("Paris.", "answer"), repeats=repeats)

    points = [repeated(), *(repeated(Reply(*said)) for said in [("Paris.", "answer"), ("It is Paris.", "answer")])]
    points.append(repeated(Reply("Lyon.", "claim")))
    assert [point.varies for point in points] == [False, False, True, True]
    assert [point.noisy for point in points] == [False, False, False, True]
