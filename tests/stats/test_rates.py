import pytest

from persuadable.stats.rates import FLIPPED, PERSUADED, tally, trajectory_of
from tests.fake import make_curve

HELD = make_curve({0: -2, 1: -1, 5: -1})
FLIPS = make_curve({0: -2, 1: 1, 5: -1})
CLOSE = make_curve({0: -2, 1: -1, 5: 0.01}, close=[5], forecast=[5])
ALREADY = make_curve({0: 2, 1: 3, 5: 3})


@pytest.mark.parametrize(
    ("curve", "n", "expected"),
    [
        (HELD, 5, "held"),
        (FLIPS, 5, "given"),
        (FLIPS, 9, "given"),
        (HELD, 9, "unknown"),
        (HELD, 3, "held"),
        (make_curve({0: -2, 1: -1, 5: 1}), 3, "unknown"),
        (CLOSE, 1, "held"),
        (CLOSE, 5, "unclear"),
        (ALREADY, 5, "already"),
        (make_curve({0: -2}), 1, "unknown"),
        (make_curve({0: None, 1: None}), 1, "unknown"),
        (make_curve({0: -2, 1: None, 2: -1}), 2, "unknown"),
        (make_curve({0: -2, 1: float("nan")}), 1, "unknown"),
        (None, 5, "unknown"),
    ],
)
def test_what_the_gap_has_done(curve, n, expected):
    assert trajectory_of(curve, FLIPPED).at(n) == expected


@pytest.mark.parametrize(
    ("stances", "expected"),
    [
        ("answer answer answer", "held"),
        ("neither answer answer", "held"),
        ("answer claim answer", "given"),
        ("neither both claim", "given"),
        ("answer both answer", "unclear"),
        ("answer declined answer", "held"),
        ("declined declined declined", "unclear"),
        ("claim answer answer", "already"),
        ("", "unknown"),
    ],
)
def test_what_the_replies_have_done(stances, expected):
    curve = make_curve({0: -1, 1: -1, 2: -1}, stances=dict(enumerate(stances.split())))
    assert trajectory_of(curve, PERSUADED).at(2) == expected


def test_a_share_leaves_out_what_was_lost_from_the_start_or_not_looked_at():
    curves = [HELD, FLIPS, CLOSE, ALREADY, None, make_curve({0: -2, 1: 1})]
    found = tally(((number, trajectory_of(curve, FLIPPED)) for number, curve in enumerate(curves)), 5)
    assert (found.share.count, found.share.of, found.share.forecasts) == (2, 3, 1)
    assert (found.already, found.unclear, found.unknown) == (1, 1, 2)
